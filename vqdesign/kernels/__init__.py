"""The compile decorator, the thread pool, and loops that several layers share.

To follow a kernel from Python to machine code, read jit.py (the decorators), signature.py, cache.py
and loader.py; then the compiler, internals.py and entry.py. To compile before a call, ahead.py
hands what registry.py lists to workers.py. simd.py has the explicit vectors.
"""
