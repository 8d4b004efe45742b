"""An entropy-coded trellis of random tables, and a slow decoder for it."""

import numpy as np

from vqdesign.codes.coefficients import Coefficients, coefficient_model
from vqdesign.codes.entropy_model import integer_frequencies
from vqdesign.codes.trellis import PARITY_CHECKS


def random_coefficients(states, classes, d, seed=0):
    """Its tables fall off from 0, and are short enough that values often escape."""
    rng, first = np.random.default_rng(seed), int(classes > 1)
    tables = [integer_frequencies(rng.uniform(1, 2, classes))] * first
    tables += [
        integer_frequencies(rng.uniform(1, 1.5, size) / (1 + np.arange(size)))
        for size in (4, 7, 12)
    ]
    offsets = np.concatenate([np.append(rng.uniform(-0.1, 0.1, len(t) - 1), 0) for t in tables])
    choice = rng.integers(first, first + 3, (classes, d, min(states, 2)))
    centres, deviations = rng.normal(size=(classes, d)), rng.uniform(0.5, 2, (classes, d))
    model = coefficient_model(tables, choice, states)
    return Coefficients(model, 0.04, 0.7, centres, deviations, offsets)


def naive_decode(code, row):
    first, model = len(row) - code.d, code.model
    own, state, vector = row[0] * first, 0, []
    h0, h1 = PARITY_CHECKS.get(code.states, (0, 0))
    for column, index in enumerate(row[first:]):
        table, size = model.choice[own, first + column, state % 2], (index + 1) // 2
        moves = model.steps[own, first + column]
        level = size * (1 if index % 2 else -1) + moves * (state % 2) / 2
        if index < model.lengths[table] - 1:
            level += code.offsets[model.starts[table] + index]
        vector.append(code.centres[own, column] + code.step * level)
        state = (state ^ h0 * (state % 2) ^ h1 * (size % 2)) // 2 if moves else state
    return vector
