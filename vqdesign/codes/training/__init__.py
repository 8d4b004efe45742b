"""Train each kind of code. Every table comes from a run of the pipeline.

`design.py` leads. `codebook.py` trains one table, with `weighted.py` for column weights.
`product.py` trains parts side by side, and `additive.py` stages in turn. `banded.py` does both for
data that does not fit in memory, and ends with `polish.py`, Lloyd's algorithm on all the tables.
`curve.py` trains codebooks of many sizes.
"""
