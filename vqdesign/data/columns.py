"""Runs of adjacent columns, and weights on the columns' squared errors."""

from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats
from vqdesign.data.validation import as_doubles, as_matrix
from vqdesign.errors import InputError, option, position

_LEAST, _MOST = 1e-30, 1e30


def spans_of(widths: tuple[int, ...]) -> list[slice]:
    """Return adjacent runs of columns of these widths."""
    return [slice(end - width, end) for end, width in zip(accumulate(widths), widths, strict=True)]


def as_column_weights(values: ArrayLike, d: int) -> Floats:
    """Return one checked, positive weight for each of d columns."""
    weights = as_doubles(as_matrix(values, option("column_weights"))).flatten()
    if len(weights) != d:
        raise InputError(
            f"{option('column_weights')} has {len(weights)} values, but the vectors have {d} "
            "columns"
        )
    for column in np.flatnonzero(~((weights >= _LEAST) & (weights <= _MOST)))[:1]:
        raise InputError(
            f"{option('column_weights')}: the weight of column {position(column)}, "
            f"{weights[column]:g}, is not between {_LEAST:g} and {_MOST:g}; to ignore a column, "
            "leave it out of the vectors"
        )
    return weights


def weights_in(column_weights: Floats | None, span: slice) -> Floats | None:
    return None if column_weights is None else column_weights[span].copy()


def scale_columns(points: Floats, column_weights: Floats | None) -> Floats:
    """Multiply each column by the root of its weight, so that plain distances are weighted."""
    return points if column_weights is None else points * np.sqrt(column_weights)
