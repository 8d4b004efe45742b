"""The compile decorator, the thread pool, and loops that several layers share.

To follow a kernel from Python to machine code, read jit.py (the decorators), signature.py, cache.py
and loader.py; then the compiler, internals.py and entry.py. To compile before a call, ahead.py
hands what registry.py lists to workers.py. simd.py has the explicit vectors.

The shared loops are the nearest codeword (nearest/, columns.py, intervals.py), arithmetic with the
same bits on any machine (linalg.py, eigen.py, procrustes.py, elementary.py, exact_sums.py), and the
encoders of the codes in `codes/` (viterbi.py, coefficients.py, index_coding.py).
"""
