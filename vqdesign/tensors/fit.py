"""From one tensor to its code, and the error of that code as it is stored."""

import math
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Numbers
from vqdesign.errors import InputError, option
from vqdesign.kernels.pool import map_blocks
from vqdesign.tensors.blocks import fit_blocks
from vqdesign.tensors.coded import Coded, Layout, decode_run
from vqdesign.tensors.groups import fit_groups
from vqdesign.tensors.importance import guessed_weights, weigher
from vqdesign.tensors.values import RUN, Values, widened

# Mask values are a few magnitudes, such as 10⁴ and 3.4e38, that are far above all the others.
_MOST_MASKS, _LEAST_MASK, _MASK_GAP = 4, 8192, 256


class Fitted(NamedTuple):
    """A code, with sums of squares over the values that are not masked, in `unit`."""

    coded: Coded
    energy: float
    error: float
    unit: float


def fit(flat: Numbers, layout: Layout, weights: Numbers | None, name: str) -> Fitted:
    """Code a tensor's values `in_rows`. Its mask values are overwritten.

    `weights` are in the same order, for one row or for all.
    """
    largest = _largest_below(flat, None)
    if not math.isfinite(largest):
        raise _not_finite(flat, layout, name)
    mask = masked = None
    values, ordinary = Values(flat, _unit(largest)), _largest_ordinary(flat, largest)
    # Masks among zeros need no bits of their own if the table has room for all their patterns.
    if ordinary < largest and (ordinary or values.few_distinct(layout.dim, layout.k) is None):
        mask, masked = _take_masks(flat, ordinary)
        values = Values(flat, _unit(ordinary))
    if (weights := guessed_weights(values, layout) if weights is None else weights) is not None:
        values = Values(flat, values.unit, weigher(weights))
    coded = (fit_groups if layout.group else fit_blocks)(values, layout)
    coded = coded._replace(tables=_narrowest(coded.tables), mask=mask, masked=masked)

    def squares(start: int, stop: int) -> tuple[float, float]:
        given = flat[start:stop].astype(np.float64) / values.unit
        errors = decode_run(coded, layout, start, stop).astype(np.float64) / values.unit - given
        if mask is not None:
            own = np.unpackbits(mask[start // 8 :], count=stop - start, bitorder="little")
            errors[own.view(bool)] = 0
        return float((given * given).sum()), float((errors * errors).sum())

    energy, error = map(math.fsum, zip(*map_blocks(squares, len(flat), layout.run), strict=True))
    return Fitted(coded, energy, error, values.unit)


def _unit(largest: float) -> float:
    return math.ldexp(1, min(math.frexp(largest)[1], 1023))


def _largest_below(flat: Numbers, limit: float | None) -> float:
    """Return the greatest magnitude below any limit. Without one, it may be NaN."""

    def work(start: int, stop: int) -> float:
        sizes = np.abs(widened(flat[start:stop]))
        return float(sizes.max(initial=0, where=True if limit is None else sizes < limit))

    return float(np.max(map_blocks(work, len(flat), 4 * RUN)))


def _not_finite(flat: Numbers, layout: Layout, name: str) -> InputError:
    others = np.delete(layout.shape, layout.axis)
    tensor = np.moveaxis(flat.reshape(-1, *others), 0, layout.axis)
    place = np.unravel_index(np.argmin(np.isfinite(tensor)), layout.shape)
    return InputError(
        f"{name}, at {list(map(int, place))}: {float(tensor[place])} cannot be quantized; "
        f"correct it, or have the tensor copied by {option('exclude')}"
    )


def _largest_ordinary(flat: Numbers, largest: float) -> float:
    """Return the greatest magnitude that is no mask's. Masks would leave the rest no precision."""
    ordinary = size = largest
    for _ in range(_MOST_MASKS):
        if size < _LEAST_MASK:
            break
        size, above = _largest_below(flat, size), size
        if size < above / _MASK_GAP:
            ordinary = size
    return ordinary


def _take_masks(flat: Numbers, ordinary: float) -> tuple[Numbers, Numbers]:
    """Put zeros in place of the greater magnitudes. Returns a bit for each value, and those."""

    def work(start: int, stop: int) -> Flags:
        return np.abs(widened(flat[start:stop])) > ordinary

    mask = np.concatenate(map_blocks(work, len(flat), RUN))
    masked, flat[mask] = flat[mask], 0
    masked = masked[:1] if (masked == masked[0]).all() else masked
    return np.packbits(mask, bitorder="little"), _narrowest(masked)


def _narrowest(values: Numbers) -> Numbers:
    """Return the values in the narrowest of float16, 32 and 64 that holds them exactly."""
    values = widened(values)
    with np.errstate(over="ignore"):
        for dtype in (np.float16, np.float32):
            if np.array_equal(narrow := values.astype(dtype), values):
                return narrow
    return values
