import numpy as np
import pytest

from tests.support.naive import rows_of, squared_distances
from vqdesign.data.training import training_set
from vqdesign.stages.tree import grow, root_tree
from vqdesign.stages.tree.route import route, split_planes


@pytest.mark.parametrize("shape", ["normal", "tiny", "huge"])
@pytest.mark.parametrize("d", [1, 2, 4, 19])
def test_routes_match_naive_twin(shape, d):
    data = training_set(rows_of(shape, 3001, d))
    tree = grow(data, root_tree(data), 20)
    chosen = np.arange(3001, dtype=np.int32)
    nodes = (chosen // 1010).astype(np.int32)  # runs that start at the root and below it
    distances, expected = squared_distances(data.rows, tree.centroids), nodes.copy()
    for i in chosen:
        while first := tree.children[expected[i]]:
            expected[i] = first + distances[i, first : first + 2].argmin()
    route(split_planes(tree.children, tree.centroids), data.rows, chosen, nodes)
    assert np.array_equal(nodes, expected)
