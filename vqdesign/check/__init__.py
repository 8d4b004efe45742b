"""The certificate, and the code that checks it. It imports nothing from the search for a proof.

A certificate is a `Claim` (a codebook, its distortion and a lower bound) and a `Step`, which holds
the free variables of a bound, such as Lagrange multipliers. Each step's formula is a true lower
bound for any values of its fields, so it does not matter how they were found: poor ones only give a
poor bound. `check` measures the codebook on the data, evaluates the step with every rounding error
taken against it, and compares both with the claim. `judge` makes a `Verdict` of a new proof.

The names of the fields of every step and claim are the file format, and never change.

Reading order:

    step.py, claim.py        the two interfaces, and `check`
    verdict.py               the outcome
    certificate.py           the file
    spread.py, scalar.py     exact bounds, for K = 1 and for d = 1
    boxes.py                 the dual of the facility-location LP; saving.py and walk.py evaluate it
    pairs.py, near_pairs.py  the semidefinite-type pair bound
    spectral.py, moments.py  the spectral and fourth-moment bounds
    parts.py                 product codes; rotated.py and sphere.py add a rotation and `cosine`
    reference.py             all of this again, slowly, in one file

SSE is the weighted sum of squared errors. docs/proof.md and docs/bounds.md derive the bounds.
"""
