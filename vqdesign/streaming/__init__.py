"""Sets too large for memory, read in passes on threads or on Dask.

`dataset.py` is the set, `passes.py` runs a pass, and `solver.py` leads the design: search a
coreset, then run Lloyd's algorithm on every row. `verify` uses `bounds.py`.
"""
