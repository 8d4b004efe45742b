"""Codebooks for the weights of a neural model, a tensor at a time.

A tensor is seen as a matrix with a row for each output channel. Either it gets one table and a
scale for each short block (`blocks.py`, with the search in `scales.py`), or each group of rows gets
a table (`groups.py`). The tables come from `codes/training/batch.py`.

- quantize.py and restore.py: the two jobs, from file to file
- model.py and writers.py: safetensors, shards and .npz, in and out
- container.py: the quantized file; coded.py: one tensor in it, and its decoder
- fit.py: from a tensor to its code; values.py: what the two methods read
- importance.py: the weights on the errors
"""
