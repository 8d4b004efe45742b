"""The exact nearest codeword from a k-d tree, for codebooks nearly as large as the data.

`kernels.nearest` prunes once for a group of near rows. With only a few rows to a codeword that
saves little, and its time grows as n × K.
"""

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.nearest import nearest
from vqdesign.metric.boxsearch import search_boxes, typical_work
from vqdesign.metric.boxtree import box_tree

_MANY_CODEWORDS, _FEW_ROWS = 8192, 8
_CODEWORDS_PER_STEP = 128  # `nearest` tries about so many in the time of one step in a tree


def is_large_k(rows: Floats, codewords: Floats) -> bool:
    """Return whether the codewords are so many, for these rows, that a tree may be quicker."""
    return len(codewords) >= _MANY_CODEWORDS and len(rows) <= _FEW_ROWS * len(codewords)


def nearest_for_large_k(rows: Floats, codewords: Floats) -> tuple[Indices, Floats]:
    """Return the labels and squared errors that `nearest` gives, bit for bit.

    A few trial searches decide whether a k-d tree prunes well enough to be used instead.
    """
    if is_large_k(rows, codewords):
        tree = box_tree(codewords)
        if typical_work(tree, codewords, 0.0) * _CODEWORDS_PER_STEP < len(codewords):
            return search_boxes(tree, rows)
    return nearest(rows, codewords)
