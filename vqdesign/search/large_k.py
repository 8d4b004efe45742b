"""The exact nearest codewords, also where there are nearly as many of them as rows."""

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.nearest import nearest
from vqdesign.metric.boxsearch import search_boxes, typical_work
from vqdesign.metric.boxtree import box_tree

_MANY_CODEWORDS, _FEW_ROWS = 8192, 8
_CODEWORDS_PER_STEP = 128  # `nearest` tries about so many in the time of one step in a tree


def is_large_k(rows: Floats, codewords: Floats) -> bool:
    """Return whether too few rows go to each codeword to share the work in `nearest`."""
    return len(codewords) >= _MANY_CODEWORDS and len(rows) <= _FEW_ROWS * len(codewords)


def nearest_for_large_k(rows: Floats, codewords: Floats) -> tuple[Indices, Floats]:
    """Return what `nearest` does, bit for bit, but from a k-d tree where that is quicker."""
    if is_large_k(rows, codewords):
        tree = box_tree(codewords)
        if typical_work(tree, codewords, 0.0) * _CODEWORDS_PER_STEP < len(codewords):
            return search_boxes(tree, rows)
    return nearest(rows, codewords)
