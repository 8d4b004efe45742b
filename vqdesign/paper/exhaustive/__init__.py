"""The search of `--method paper`, over all choices of K net points. `codebook.py` leads it."""
