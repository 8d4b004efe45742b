"""Files to arrays and back. Nothing here is compiled.

Read in this order:

- reading.py turns paths into checked blocks of rows. On the way, stream.py opens the bytes,
  detect.py picks a reader (text/, hdf5/, parquet.py, npy.py, npz.py, safetensors.py, raw.py,
  pictures/, or a refusal from foreign.py), the reader returns a `Table` (table.py), columns.py
  chooses the coordinates, and names.py matches them.
- arrow_columns.py makes matrices of the lists in Parquet, in text and in DataFrames (frames.py).
  kept.py sets ids aside while `encode` reads, and table_output.py writes them with the indices.
- shards.py does the same for sets too large to hold, and roles.py for a network's columns.
- output.py writes any file whole or not at all. matrices.py, row_output.py and indices.py fill it.
- code_file.py stores codes. c_header.py, codec2.py and faiss_index.py are other programs' forms.
- artifacts.py and checkpoints.py cache work between runs.
"""
