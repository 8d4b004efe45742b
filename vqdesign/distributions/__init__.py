"""Probability densities as data: what `--source` names.

`source.py` is the dataset, which is measured by integrals over boxes or, in more than four
dimensions, estimated on a quasi-Monte Carlo sample. `solver.py` leads the design. `bounds.py` and
`measure.py` are the parts that `verify` trusts.
"""
