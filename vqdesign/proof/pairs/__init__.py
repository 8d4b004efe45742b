"""The search for a pair bound: the dual of a semidefinite-type relaxation, for any dimension.

A cell's SSE is a sum over its pairs of rows, so a clustering is a matrix with 1 ÷ (the cell's
weight) for each pair in one cell. Its weighted row sums are 1, and it is positive semidefinite. The
dual has a multiplier b_i for each row's sum, and for the second constraint a matrix ⟨f_i, f_j⟩,
held as low-rank factors f_i (the Burer–Monteiro form). `check/pairs.py` has the formula.

Pairs are many, so the rows are dealt into groups, whose bounds add.

Reading order: `search.py` leads, `plan.py` chooses the groups and the rank, `ascent.py` optimises,
and `sums.py` has its kernels.
"""
