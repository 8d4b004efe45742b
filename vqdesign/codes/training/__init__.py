"""Train each kind of code. Every table comes from a run of the pipeline.

`design.py` leads. `codebook.py` trains one table, with `weighted.py` for column weights.
`product.py` trains parts side by side, and `additive.py` stages in turn. `banded.py` does both for
data that does not fit in memory, and ends with `polish.py`, Lloyd's algorithm on all the tables.
`spherical.py` gives codewords of length 1, and `coarse.py` puts a codebook before any other code.
`curve.py` trains codebooks of many sizes.
`rotated.py` learns a rotation; it and `additive.py` take steps on the batches of `minibatch.py`.
"""
