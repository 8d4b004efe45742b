"""Codes: what turns vectors into indices and back.

Read `code.py` (the interface) and `codebook.py` first. `product.py`, `additive.py`, `coarse.py`,
`transformed.py` and `cosine.py` make codes of other codes. `tables.py` builds those from a flat
list of tables, `files.py` and `registry.py` load and save them, `export.py` writes other programs'
formats, `proofs.py` bounds them, and `training/` designs them.

A new kind is a frozen dataclass that implements the six abstract members of `Code`, and one line
in `registry.py`; `tests/codes/toy.py` is a whole example. Decoding loads no compiler, so a code
imports its kernels inside `encoder`.
"""
