"""Train each kind of code. `design.py` leads; every table comes from a run of the pipeline."""
