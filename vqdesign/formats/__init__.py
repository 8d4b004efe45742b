"""Files to arrays and back. Nothing here is compiled.

To read vectors, in this order:

- reading.py turns paths (and folders.py, folders) into checked blocks of rows. stream.py opens the
  bytes, and detect.py picks a reader: text/, hdf5/, parquet.py, npy.py, npz.py, safetensors.py,
  raw.py, pictures/, or a refusal from foreign.py. The reader returns a `Table` (table.py).
- columns.py chooses the coordinates, identifiers.py refuses an id among them, and names.py matches
  them between inputs and with a code.
- arrow_columns.py makes matrices of the lists in Parquet, in text and in DataFrames (frames.py).
- shards.py reads sets too large to hold, and roles.py a network's columns.

To write:

- output.py writes any file whole or not at all. matrices.py, row_output.py and indices.py fill it.
- kept.py sets ids aside while `encode` reads, and table_output.py writes them with the indices.
- vqz.py is the compressed file of indices, and packed.py their bits at a fixed rate.
- code_file.py stores codes. exports.py lists other programs' forms: codec2.py, faiss_index.py, and
  C (c_header.py, c_functions.py, c_vqz.py).
- artifacts.py and checkpoints.py keep work between runs, as records.py stores it.
"""
