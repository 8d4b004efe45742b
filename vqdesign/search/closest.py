"""The exact nearest codewords, also where there are nearly as many of them as rows."""

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.nearest import nearest
from vqdesign.metric.boxsearch import search_boxes, typical_work
from vqdesign.metric.boxtree import box_tree

_MANY_WORDS, _FEW_ROWS = 8192, 8
_WORDS_PER_STEP = 128  # `nearest` tries about so many in the time of one step in a tree


def crowded(rows: Floats, words: Floats) -> bool:
    """Return whether too few rows go to each codeword to share the work in `nearest`."""
    return len(words) >= _MANY_WORDS and len(rows) <= _FEW_ROWS * len(words)


def closest(rows: Floats, words: Floats) -> tuple[Indices, Floats]:
    """Return what `nearest` does, bit for bit, but from a k-d tree where that is quicker."""
    if crowded(rows, words):
        tree = box_tree(words)
        if typical_work(tree, words, 0.0) * _WORDS_PER_STEP < len(words):
            return search_boxes(tree, rows)
    return nearest(rows, words)
