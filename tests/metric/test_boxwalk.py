import numpy as np
import pytest

from tests.support.shapes import SHAPES, squares
from vqdesign.kernels.jit import kernel
from vqdesign.metric.boxtree import box_tree
from vqdesign.metric.boxwalk import nearest_between, new_stack

between = kernel(nearest_between.py_func)


@pytest.mark.parametrize("name", SHAPES)
def test_the_nearest_between_two_limits_matches_naive_twin(name):
    rows = SHAPES[name]
    tree, table = box_tree(rows, 8), squares(rows[:20], rows)
    for i, gaps in enumerate(table):
        for above, below in ((-1.0, np.inf), (0.0, np.inf), np.quantile(gaps, [0.1, 0.2])):
            found, square = between(tree, rows, rows, i, above, below, new_stack(tree))
            assert square == gaps[(above < gaps) & (gaps < below)].min(initial=below)
            assert found == -1 if square == below else gaps[found] == square
