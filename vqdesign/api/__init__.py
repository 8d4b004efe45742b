"""The public functions: they check their arguments, and the layers below compute.

Read `design.py` and `results.py` first. `vqdesign/__init__.pyi` lists the module of each public
name. The other modules serve those:

- `datasets.py`, `codes.py` and `spec.py` turn a caller's arguments into a `Dataset`, a `Code` and
  a `Spec`, with `columns.py`, `budget.py`, `constraints.py` and `arguments.py`.
- `compressed.py` is the .vqz file of `encode` and `decode`, and `encoded.py` their DataFrames.
- `docstrings.py` has the text of the parameters that several functions share.
"""
