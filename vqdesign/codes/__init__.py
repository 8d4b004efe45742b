"""Codes: each kind is a module that implements `code.Code`, and is listed in `registry.py`."""
