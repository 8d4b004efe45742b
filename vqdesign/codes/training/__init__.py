"""Design each kind of code.

`design.py` leads: it chooses a code for a budget (`choice.py`, among `candidates.py`), has it
trained, and proves and measures it. A mean rate has a design of its own, in `rate/`.

`train.py` hands each feature of a code to its module:

- `codebook.py` trains one table by the pipeline, with `weighted.py` for column weights.
  `spherical.py` gives codewords of length 1, and `balanced.py` limits the cells.
- `product.py` trains parts side by side, and `additive.py` stages in turn. `banded.py` does both
  for data that does not fit in memory, and ends with `polish.py`, Lloyd's algorithm on all tables.
- `rotated.py` learns a rotation; it and `additive.py` take steps on the batches of `minibatch.py`.
- `coarse.py` puts a codebook before any other code.
- `trellis.py` trains a trellis-coded quantizer, with `levels.py`.

Apart from those, `curve.py` trains codebooks of many sizes, and `batch.py` many small ones.
"""
