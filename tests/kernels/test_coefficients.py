import itertools

import numpy as np
import pytest

from tests.support.coefficients import naive_decode, random_coefficients
from vqdesign.codes.training.rate.tables import Histograms
from vqdesign.kernels.coefficients import class_sums, nearest_classes, tally, tally_rounded


@pytest.mark.parametrize("states", [1, 4, 8, 32, 256])
@pytest.mark.parametrize("classes", [1, 3])
def test_decoding_follows_the_trellis_and_the_escapes(states, classes):
    code, rng = random_coefficients(states, classes, 20), np.random.default_rng(1)
    indices = rng.integers(0, 15, (30, len(code.sizes)))
    indices[:, 0] %= classes if classes > 1 else 15
    indices[0, -3:] = 2**31 - 1, 2**31 - 2, 5
    wanted = [naive_decode(code, row) for row in indices.tolist()]
    assert np.allclose(code.decode(indices.astype(np.int32)), wanted, rtol=1e-15)


@pytest.mark.parametrize("states", [1, 4, 8, 256])
def test_the_search_finds_the_path_of_least_error_and_length(states):
    code = random_coefficients(states, 1, 4)
    paths = np.array(list(itertools.product(range(12), repeat=4)), np.int32)
    x = code.centres + np.random.default_rng(2).uniform(-2.2, 2.2, (83, 4))
    # The search takes every escape's excess to be three bits long.
    tables = code.model.tables_of(paths)
    symbols = code.model.starts[tables] + np.minimum(paths, code.model.lengths[tables] - 1)
    bits = (code.model.symbol_bits[symbols] + 3 * np.isin(symbols + 1, code.model.starts)).sum(1)
    costs = np.square(x[:, None] - code.decode(paths)).sum(axis=2) + code.multiplier * bits
    indices, errors = code.encoder()(x)
    chosen = costs[np.arange(len(x)), np.ravel_multi_index(indices.T, (12,) * 4)]
    # It skips the far level of a subset, which an uneven table can favour.
    assert np.isclose(chosen, costs.min(axis=1)).mean() > 0.9
    assert chosen.mean() < 1.005 * costs.min(axis=1).mean()
    assert np.allclose(errors, np.square(x - code.decode(indices)).sum(axis=1))
    assert np.array_equal(code.encoder()(x[5:8])[0], indices[5:8])


@pytest.mark.parametrize("count", [1, 2, 16, 21])
def test_classes_and_their_sums(count):
    rng = np.random.default_rng(count)
    x, weights = rng.normal(size=(200, 5)), rng.uniform(size=200)
    centres, factors, biases = *rng.normal(size=(2, count, 5)), rng.normal(size=count)
    wanted = (np.square((x[:, None] - centres) * factors).sum(axis=2) + biases).argmin(axis=1)
    classes, sums = nearest_classes(x, centres, factors, biases), np.zeros((count, 3, 5))
    assert np.array_equal(classes, wanted)
    class_sums(x, weights, classes, centres, sums)
    for own in range(count):
        gaps = x[classes == own] - centres[own]
        assert np.allclose(
            sums[own], weights[classes == own] @ np.array([gaps, gaps**2, abs(gaps)])
        )


def test_the_tally_bins_each_index_by_its_class_axis_and_state():
    code, rng = random_coefficients(8, 3, 5), np.random.default_rng(3)
    x, weights = rng.standard_t(1.5, (300, 5)), rng.uniform(size=300)
    indices = code.encoder()(x)[0]
    counted = Histograms(
        np.full((3, 5), 0.3), np.array([99.0, 1, 99]), code.model.steps[:, 1:] == 1
    )
    levels = code.levels._replace(spans=counted.spans)
    found, wanted = np.zeros((2, 2, *counted.sums.shape))
    tally(x, weights, indices, levels, found[0])
    tally_rounded(x, weights, indices[:, 0].copy(), levels, found[1])
    for row, weight, (own, *rest) in zip(x, weights, indices.tolist(), strict=True):
        state = 0
        for axis, index in enumerate(rest):
            even, reach, other, _, moves = counted.spans[own, axis]
            steps, odd = (index + 1) // 2 * (1 if index % 2 else -1), state % 2 * moves
            value = (row[axis] - code.centres[own, axis]) / code.step
            at = (other if odd else even) + np.clip(steps, -reach, reach)
            wanted[0, at] += weight, weight * (value - steps - odd / 2)
            for half, middle in enumerate([even, other][: 1 + moves]):
                wanted[1, middle + np.clip(round(value - half / 2), -reach, reach), 0] += weight
            state = code.model.transitions[state, index % 4] if moves else state
    assert np.allclose(found, wanted)
