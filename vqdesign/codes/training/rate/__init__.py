"""Design an entropy-constrained code: the least distortion at a mean code length of R or less.

`design.py` is the whole job. For d = 1 it calls `scalar.py`. Otherwise `trials.py` chooses between
a codebook (`vectors.py`) and the kinds of transform code (`transform.py`, with its `classes.py` and
`tables.py`). `meeting.py` then brings the measured rate to its target.
"""
