"""The search of `--method paper`: the best K net points, a facility-location problem.

Reading order: `codebook.py` leads. `line.py` is the dynamic programme for d = 1. In more dimensions
`search.py` runs branch and bound, with the Lagrangian bound of `subproblem.py`, the ascent of
`multipliers.py`, the branching rule of `cut.py` and the upper bound of `incumbent.py`.

In the branch and bound, `members` are indices of net points, and `places` are their coordinates.
"""
