"""The search for a box bound: the Lagrangian dual of the facility-location LP relaxation.

Choosing K codewords is a facility-location problem, with a possible facility at every point z. Its
linear relaxation opens a fraction y(z) of a codeword at each, K in all, and each row x of weight w
must be served once. Relax that constraint with a multiplier λ for each row. For any λ ≥ 0,

    SSE  ≥  Σ w λ − K · max S(z),    where  S(z) = Σ w (λ − |x − z|²)₊

S(z) is the saving of a codeword at z. The search raises this bound over a finite net of points, and
then proves the maximum over all of space with a cover of boxes. Where fractions leave a gap, it
branches on the number of codewords in a region.

Reading order:

    branching.py          the entry point, and branch and bound
    annealing.py          the schedule of temperatures at the root
    dual.py               one node's solver: a round of ascent, and turning it into a proof
    ascent.py             gradient ascent on the dual, with log-sum-exp smoothing
    column_generation.py  which points are in the net
    cover.py              the boxes
    lattice.py            a lattice in their place, for smooth sets in 6 dimensions or more
    lp_rounding.py        from fractions to a codebook
    coreset.py, tiles.py  the rows as the ascent sees them
"""
