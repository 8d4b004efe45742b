"""The `Dataset` interface, and its simplest kind: rows in memory.

Read in this order:

- dataset.py: what any data must offer; quantizer.py: what it needs from a code
- training.py: `TrainingSet`, the rows in memory; named.py adds the columns' names
- canonical.py and hashing.py: the order and the fingerprint, which ignore the input's order
- validation.py, columns.py, tally.py and rounding.py: helpers
"""
