"""Codes: what turns vectors into indices and back.

Read `code.py` (the interface) and `codebook.py` first. The other kinds are:

- codes made of other codes (`composite.py`): `product.py`, `coarse.py`, and `additive.py` with its
  searches, `beam.py` and `icm.py`. `tables.py` builds these from a flat list of tables.
- a code behind a transform (`transformed.py`): column weights, `cosine.py`, `rotation.py` and
  `scaling.py`.
- for a budget of bits: `trellis.py`, and `gain.py` in front of it.
- for a mean rate (`entropy_coded.py`, `entropy_model.py`): `entropy_codebook.py` and
  `coefficients.py`.

For every kind, `files.py` and `registry.py` load and save it, `export.py` writes other programs'
formats, `compressed.py` stores its indices, `facts.py` reports on it, `proofs.py` bounds it, and
`training/` designs it.

A new kind is a frozen dataclass that implements the six abstract members of `Code`, and one line
in `registry.py`; `tests/codes/toy.py` is a whole example. Decoding loads no compiler, so a code
imports its kernels inside `encoder`.
"""
