"""The `Dataset` interface, and its simplest kind: rows in memory.

Read in this order:

- dataset.py: what any data must offer; quantizer.py: what it needs from a code
- training.py: `TrainingSet`, the rows in memory; named.py adds the columns' names
- canonical.py and hashing.py: the order and the fingerprint, which ignore the input's order
- sphere.py: rows scaled to length 1; holdout.py: rows set aside to judge a choice
- reduction.py: bounds on the rows behind a reduced set
- validation.py, columns.py, tally.py and rounding.py: helpers
"""
