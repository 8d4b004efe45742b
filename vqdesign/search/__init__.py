"""Find a codebook: k-means by local search, from a good start and with swaps.

The stages (`stages/`) have cut the rows into a binary tree of cells by principal-direction
bisection. The best K nodes of that tree give the first codewords. The search then runs twice: first
on the reduced set, which has one weighted row for each leaf and so is cheap, and then on all rows.
Each run is a descent by Hartigan's method, which is Lloyd's iteration with a sharper test for
moving a row. To leave a local optimum it tries swaps, as breathing k-means does: insert some
codewords where the error is great, descend, remove as many where they are missed least, descend
again, and keep the result if it is better.

The passes are fast because near rows are stored together, and are compared in float32 with only the
codewords near them. They are therefore approximate, so the codewords are finally set to exact
centroids, and measured on every row with the exact nearest codeword. Scalars need none of this: a
dynamic programme finds their optimum.

Read in this order:

- local.py: the whole search; plans.py: how much of it each effort buys
- descent.py and passes.py: the loop of passes; state.py: its arrays
- assignment.py and update.py: the two steps of a pass
- swaps.py: leaving a local optimum
- finish.py: the exact measurement, which uses large_k.py where K is near n
- tiles.py, candidates.py and scan.py: what makes the assignment step fast
- lloyd.py: the plain Lloyd loop, which streamed sets, sources and codes of several tables use
- hierarchy/: the search for a large K, which uses none of the above but finish.py
- balance/: a cap on the weight of every cell, once a codebook is found
- scalar.py, scalar_pass.py and scalar_rows.py: the special case d = 1
- draft.py: the special case `Effort.DRAFT`
"""
