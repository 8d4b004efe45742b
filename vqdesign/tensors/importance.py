"""Weights on the squared errors of a tensor: one for each input channel, or for each value."""

import math

import numpy as np

from vqdesign.arrays import Flags, Floats, Numbers
from vqdesign.errors import InputError
from vqdesign.tensors.coded import Layout
from vqdesign.tensors.model import Tensor, is_floating, numpy_type
from vqdesign.tensors.values import RUN, Values, Weigh, in_rows, widened

# Added to each weight, as a share of the mean. Inputs that a calibration never met still count.
_DAMPING = 1e-3
_LEAST_ROWS = 64  # with fewer, the columns' sizes differ by chance
_MOST_ODD = 4.0  # the greatest ratio of mean squares that a guess heeds


def spread_shape(given: Tensor, layout: Layout, name: str) -> tuple[int, ...]:
    """Return the shape, with an axis for each of the tensor's, in which the weights broadcast."""
    if not is_floating(given.kind) and numpy_type(given.kind).kind not in "biu":
        raise InputError(f"{name}: has the type {given.kind}; save real numbers")
    shape, axis = layout.shape, layout.axis
    others = [own for own in range(len(shape)) if own != axis]
    # The input channels stand beside the outputs: second in PyTorch, and last but one in Keras.
    inputs = others[-1] if axis == len(shape) - 1 else others[0]
    by_channel = tuple(length if own == inputs else 1 for own, length in enumerate(shape))
    by_column = tuple(1 if own == axis else length for own, length in enumerate(shape))
    for fitting in (by_channel, by_column):
        if given.shape in (fitting, (math.prod(fitting),)):
            return fitting
    if given.shape != shape:
        raise InputError(
            f"{name}: has the shape {given.shape}; give ({shape[inputs]},) for the input channels "
            f"if the outputs are on axis {axis}, or {shape} for every value"
        )
    return shape


def read_weights(given: Tensor, layout: Layout, name: str) -> Numbers:
    """Return the checked weights in the order of the rows: for one row, or for all."""
    weights = given.read()
    if not _sound(weights).all():
        place = np.unravel_index(np.argmin(_sound(weights)), weights.shape)
        raise InputError(
            f"{name}, at {list(map(int, place))}: {weights[place]} is not a finite number of at "
            "least 0; correct it"
        )
    spread, shape = spread_shape(given, layout, name), list(layout.shape)
    shape[layout.axis] = spread[layout.axis]
    return in_rows(np.broadcast_to(weights.reshape(spread), shape), layout.axis)


def _sound(weights: Numbers) -> Flags:
    return np.isfinite(weights) & (weights >= 0)


def guessed_weights(values: Values, layout: Layout) -> Floats | None:
    """Return a weight for each input channel of a matrix with scalar blocks, from its values alone.

    In a trained network, the channels with very large inputs tend to have unusual weights: small
    ones that make up for the input, or large ones that pass it on. So a column counts by the square
    of the factor between its mean square and the median one's, on either side.
    """
    rows = layout.shape[layout.axis]
    if len(layout.shape) != 2 or rows < _LEAST_ROWS or layout.group or layout.dim > 1:
        return None
    matrix = values.flat.reshape(rows, -1)
    squares, step = np.zeros(matrix.shape[1]), max(RUN // matrix.shape[1], 1)
    for start in range(0, rows, step):
        squares += np.square(matrix[start : start + step].astype(np.float64) / values.unit).sum(0)
    if (median := float(np.median(squares))) < 1e-200:
        return None
    ratios = np.clip(squares / median, 1 / _MOST_ODD, _MOST_ODD)
    return np.square(np.maximum(ratios, 1 / ratios))


def weigher(weights: Numbers) -> Weigh | None:
    """Return what gives any run of values their weights, or None if all are alike."""
    runs = np.array_split(weights, len(weights) // RUN + 1)
    most = max(float(widened(run).max()) for run in runs)
    if all((widened(run) == most).all() for run in runs):
        return None
    mean = math.fsum((run.astype(np.float64) / most).sum() for run in runs) / len(weights)

    def scaled(own: Numbers) -> Floats:
        return own.astype(np.float64) / most / mean + _DAMPING

    def weigh(start: int, stop: int) -> Floats:
        head = weights[start % len(weights) :][: stop - start]
        rest = stop - start - len(head)
        return np.concatenate([scaled(head), np.resize(scaled(weights[:rest]), rest)])

    return weigh
