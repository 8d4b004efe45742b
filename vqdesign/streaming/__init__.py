"""Sets too large for memory, read in passes on threads or on Dask.

A pass reads every row once and adds up integers, so no order of the rows changes its result. Read
in this order:

- `passes.py` runs a `PassJob` over the shards, and `cluster.py` does so on Dask.
- `statistics.py`, `variances.py`, `sums.py` and `gather.py` are the jobs.
- `dataset.py` is the `Dataset` that they make up.
- `solver.py` leads a design: draw a coreset (`coreset.py`, with `router.py`), search it, and run
  Lloyd's algorithm on every row (`polish.py`). `scalar.py` serves d = 1, and `cells.py` the
  commands for single stages. A large K takes `regions.py`, with `rounded.py`, instead.
- `prove.py` finds a lower bound, and `bounds.py` checks it for `verify`.
"""
