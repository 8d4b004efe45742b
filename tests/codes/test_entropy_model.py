"""The entropy model: its code lengths, its frequencies and its checks of a file."""

import math

import numpy as np
import pytest

from tests.codes.models import MODELS, drawn, falling
from vqdesign.codes.entropy_model import TOTAL, entropy_model, integer_frequencies, stored_model
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record


def naive_bits(model, row):
    state, bits, kind = 0, 0.0, row[0] if len(model.choice) > 1 else 0
    for j, index in enumerate(row):
        t = model.choice[kind, j, model.groups[state]]
        table = model.frequencies[model.starts[t] : model.starts[t + 1]]
        bits -= math.log2(table[min(index, len(table) - 1)] / TOTAL)
        if model.escapes[t] and index >= len(table) - 1:
            bits += 2 * (index - len(table) + 2).bit_length() - 1
        if model.steps[kind, j]:
            state = model.transitions[state, index % model.transitions.shape[1]]
    return bits


@pytest.mark.parametrize("name", MODELS)
def test_bits_match_a_walk_along_each_row_also_after_saving(name):
    rows = drawn(MODELS[name], 100)
    model = stored_model(Record("any", MODELS[name].arrays(), {}))
    expected = [naive_bits(MODELS[name], row) for row in rows.tolist()]
    assert model.bits(rows) == pytest.approx(expected, abs=1e-9)


def test_the_largest_index_escapes_and_one_beyond_a_table_cannot_be_coded():
    model = entropy_model([[TOTAL], [TOTAL // 2] * 2], escapes=[True, False])
    assert model.sizes == (2**31, 2)
    rows = np.array([[0, 1], [2**31 - 1, 0], [0, 2]], np.int32)
    assert model.bits(rows).tolist() == [2, 64, math.inf]


@pytest.mark.parametrize("counts", [[5], [0, 0, 0], [1e308, 1e308, 1e-300, 0], range(70000)])
def test_frequencies_are_positive_and_in_proportion(counts):
    table, shares = integer_frequencies(counts), np.array(counts, float) + (max(counts) == 0)
    shares /= shares.max()
    assert table.min() >= 1
    assert table.sum() == TOTAL
    assert np.abs(table - 1 - shares / shares.sum() * (TOTAL - len(table))).max() <= 1


@pytest.mark.parametrize("name", MODELS["trellis"].arrays())
@pytest.mark.parametrize(
    "damage", [lambda a: a[:-1], lambda a: a - 1, lambda a: a + 1, lambda a: a * 1.0, np.sum]
)
def test_a_damaged_dataset_is_refused(name, damage):
    arrays = MODELS["trellis"].arrays()
    with pytest.raises(InputError, match="is damaged"):
        stored_model(Record("any", arrays | {name: damage(arrays[name])}, {}))


def test_a_class_index_needs_one_symbol_for_each_class():
    with pytest.raises(InputError, match="a symbol for each class"):
        entropy_model([falling(3)], np.zeros((2, 1, 1), int))
