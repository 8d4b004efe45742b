"""Find the interval that holds each value: the encoder of a scalar quantizer."""

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import unsigned

_TOGETHER = 1024  # values, which stay in the fastest cache
_MOST_COMPARED = 32  # thresholds; for more, a binary search is faster


@kernel
def count_below(thresholds: Floats, values: Floats, counts: Indices) -> None:
    """Count the ascending thresholds below each value, as `numpy.searchsorted` does.

    Many values take each step together, so that no load waits for the one before it.
    """
    for start in range(0, len(values), _TOGETHER):
        own, found = values[start : start + _TOGETHER], counts[start : start + _TOGETHER]
        for i in range(len(own)):
            found[i] = 0
        unsure = len(thresholds)
        if unsure <= _MOST_COMPARED:
            for threshold in thresholds:
                for i in range(len(own)):
                    found[i] += threshold < own[i]
            continue
        while unsure:
            half = (unsure + 1) // 2
            for i in range(len(own)):
                found[i] += half * (thresholds[unsigned(found[i] + half - 1)] < own[i])
            unsure -= half
