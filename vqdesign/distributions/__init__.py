"""Probability densities as data: the sources.

A source is measured by integrals over boxes or, in more than four dimensions, estimated on a
quasi-Monte Carlo sample. Read in this order:

- `shapes.py` has the standard densities, `mixture.py` places them, and `source.py` is the dataset.
- `cells.py` cuts a source into boxes, and `sobol.py` draws the sample.
- `voronoi.py` integrates over a codebook's cells, by `line.py` for d = 1 and otherwise by `walk.py`
  and `subboxes.py`. `measurement.py` chooses how finely.
- `solver.py` leads a design, through `stages.py` and `polish.py`.
- `prove.py` finds a lower bound, and `bounds.py` checks it for `verify`.
"""
