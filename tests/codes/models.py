"""Entropy models made by hand, and rows of indices drawn from them."""

import numpy as np

from vqdesign.codes.entropy_model import TOTAL, entropy_model, integer_frequencies
from vqdesign.codes.trellis import PARITY_CHECKS


def falling(size, ratio=0.6):
    return integer_frequencies(np.cumprod(np.full(size, ratio)))


def trellis_model(states=8, columns=6, classes=3):
    """A class index, then columns with a table for each class and each union of subsets."""
    (h0, h1), state = PARITY_CHECKS[states], np.arange(states)
    moves = np.column_stack([(state ^ h0 * (state & 1) ^ h1 * bit) >> 1 for bit in (0, 1)])
    count = classes * columns * 2
    tables = [falling(classes), *(falling(1 + t % 11, 0.3 + t % 7 / 10) for t in range(count))]
    choice = np.zeros((classes, columns + 1, 2), int)
    choice[:, 1:] = 1 + np.arange(count).reshape(classes, columns, 2)
    escapes, steps = np.arange(count + 1) % 3 == 1, np.arange(columns + 1) > 0
    return entropy_model(
        tables, choice, escapes=escapes, transitions=moves, groups=state & 1, steps=steps
    )


MODELS = {
    "one table": entropy_model([falling(9)]),
    "certain": entropy_model([[TOTAL]], [0, 0]),
    "nearly certain": entropy_model([[1, TOTAL - 2, 1]]),
    "large": entropy_model([falling(5000, 0.999), falling(2)]),
    "escapes": entropy_model([falling(4), [TOTAL], falling(3)], escapes=[1, 1, 0]),
    "trellis": trellis_model(),
    "256 states": trellis_model(256, 20, 1),
}


def drawn(model, n, seed=0):
    """Return n rows with the model's own probabilities, and escapes of every length."""
    rng, columns = np.random.default_rng(seed), model.choice.shape[1]
    rows, edges = np.zeros((n, columns), np.int32), np.cumsum(model.frequencies)
    classes, states = np.zeros(n, int), np.zeros(n, int)
    for j in range(columns):
        tables = model.choice[classes, j, model.groups[states]]
        slots = tables * TOTAL + rng.integers(TOTAL, size=n)
        symbols = np.searchsorted(edges, slots, "right") - model.starts[tables]
        escaped = model.escapes[tables] * (symbols == model.lengths[tables] - 1)
        excess = rng.integers(1 << 31, size=n) >> np.maximum(32 - rng.geometric(0.15, n), 0)
        rows[:, j] = np.minimum(symbols + escaped * excess, (1 << 31) - 1)
        if j == 0 and len(model.choice) > 1:
            classes = rows[:, 0]
        moved = model.transitions[states, rows[:, j] % model.transitions.shape[1]]
        states = np.where(model.steps[classes, j], moved, states)
    return rows
