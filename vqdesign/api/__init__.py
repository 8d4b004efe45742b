"""The public functions: they check their arguments, and the layers below compute.

Read `design.py` and `results.py` first. `datasets.py`, `codes.py`, `columns.py` and `spec.py` turn
a caller's arguments into a `Dataset`, a `Code` and a `Spec`. The other modules hold the functions
that they are named for. `docstrings.py` has the text of the parameters that they share.
"""
