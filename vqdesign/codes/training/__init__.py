"""Train each kind of code."""
