"""Find a lower bound on the least distortion of any K codewords. No certificate rests on it.

Every bound is a formula that holds for any values of some free variables, mostly Lagrange
multipliers. This package searches for values that make it high, and packs them in a `Step`. The
checker in `check/` then evaluates the step, and only its figure is ever reported. `prove` tries the
bounds from the cheapest to the dearest, and stops when one is within 1 + epsilon of the codebook,
or when its counted work runs out. The relaxed solutions also suggest better codebooks on the way.

Reading order:

    prove.py     the entry point
    attempts.py  which bounds to try
    context.py   what all attempts share: the incumbent, the best bound, the work left
    resumable.py how such an object goes into a checkpoint
    scalar.py    d = 1: the Lagrangian dual of the limit on K, which is exact
    boxes/       few dimensions: the dual of the facility-location LP, with branch and bound
    pairs/       any dimension: a semidefinite-type bound from the distances between rows
    spectral.py  few codewords in many dimensions: the eigenvalues of the scatter matrix
    moments.py   the fourth-moment bound

`estimate` has a quicker bound of its own, which no checker sees, so it does have to be trusted:
bracket.py leads, and neighbours.py computes it.

SSE is the weighted sum of squared errors. docs/proof.md and docs/bounds.md derive the bounds.
"""
