"""Design many small codebooks in one call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.docstrings import shared_parameters
from vqdesign.arrays import LARGEST, SMALLEST, Floats, Indices, Numbers
from vqdesign.codes.training.batch import train_tables
from vqdesign.data.validation import as_count, as_reals
from vqdesign.errors import InputError, option
from vqdesign.formats.limits import check_codebook_size
from vqdesign.kernels.pool import using_threads

_COREML_BITS = (1, 2, 3, 4, 6, 8)


@dataclass(frozen=True, eq=False)
class Batch:
    """What `design_batch` returns: a table for each of m rows.

    Attributes
    ----------
    codebooks : array of shape (m, k, d)
        Each is sorted. Codewords that a row has no use for repeat its last.
    indices : array of shape (m, n)
        The nearest codeword to each value or vector, in its own row's table.
    distortions : array of shape (m,)
        Each row's mean squared error per vector, weighted if there are weights.

    Examples
    --------
    >>> tables = vqdesign.design_batch([[0, 2, 9], [5, 5, 5]], 2)
    >>> np.take_along_axis(tables.codebooks[:, :, 0], tables.indices, axis=1).tolist()
    [[1.0, 1.0, 9.0], [5.0, 5.0, 5.0]]
    """

    codebooks: Floats = field(repr=False)
    indices: Indices = field(repr=False)
    distortions: Floats


@shared_parameters
def design_batch(
    x: ArrayLike, k: int, *, weights: ArrayLike | None = None, threads: int | None = None
) -> Batch:
    """Design a table of K codewords for each row, such as each channel of a layer's weights.

    Scalar tables are exactly optimal, and vector tables are those of `design`. Each table depends
    on its own row alone. A row with at most K distinct values is coded without error.

    Parameters
    ----------
    x : array of shape (m, n) or (m, n, d)
        m rows, each of n values or of n vectors, of any real type. They are never changed.
    k : int
        The number of codewords in each table.
    weights : array of shape (m, n), or (n,) for all rows alike, optional
        A non-negative weight for each value or vector. A row with only zeros gets equal weights.
    {threads}

    Returns
    -------
    Batch

    Examples
    --------
    >>> tables = vqdesign.design_batch([[0, 2, 10, 12], [1, 1, 1, 7]], 2)
    >>> tables.codebooks[:, :, 0].tolist(), tables.distortions.tolist()
    ([[1.0, 11.0], [1.0, 7.0]], [1.0, 0.0])
    """
    k, rows = as_count(k, option("k")), as_reals(x, "x")
    if rows.ndim not in (2, 3) or 0 in rows.shape[1:]:
        raise InputError(
            f"x: need an (m, n) or (m, n, d) array with no empty row, not shape {rows.shape}"
        )
    _check_between(rows, -LARGEST, "x")
    sets = rows if rows.ndim == 3 else rows[:, :, None]
    check_codebook_size(k, sets.shape[2])
    masses = None if weights is None else _as_weights(weights, rows.shape[:2])
    with using_threads(threads):
        return Batch(*train_tables(sets, k, masses))


def _as_weights(weights: ArrayLike, shape: tuple[int, ...]) -> Numbers:
    given = as_reals(weights, "weights")
    if given.shape not in (shape, shape[1:], (1, shape[1])):
        raise InputError(f"weights: need shape {shape} or {shape[1:]}, not {given.shape}")
    _check_between(given, 0, "weights")
    masses = np.broadcast_to(given, shape)
    largest = masses.max(axis=1).astype(np.float64)
    if (faint := np.flatnonzero((largest > 0) & (largest < SMALLEST))).size:
        raise InputError(f"weights: all for x[{faint[0]}] are below {SMALLEST:g}; rescale them")
    return masses


def _check_between(values: Numbers, low: float, name: str) -> None:
    if values.dtype == np.float16:  # NumPy compares these one at a time
        values = values.astype(np.float32)
    if not values.size or (float(values.min()) >= low and float(values.max()) <= LARGEST):
        return
    place = np.argwhere(~((values >= np.float64(low)) & (values <= np.float64(LARGEST))))[0]
    raise InputError(
        f"{name}{place.tolist()}: {values[tuple(place)]} is not a number between {low:g} and "
        f"{LARGEST:g}; correct it"
    )


def coreml_lut(bits: int) -> Callable[[Numbers], tuple[Numbers, Numbers]]:
    """Return a `lut_function` that gives coremltools the optimal palette for each weight.

    Pass it as `OpPalettizerConfig(mode="custom", lut_function=vqdesign.coreml_lut(4))`. It works
    for each tensor or each group of channels, but only for scalar palettes (`cluster_dim=1`).

    Parameters
    ----------
    bits : {1, 2, 3, 4, 6, 8}
        The bits of one index. These are the widths that Core ML has.

    Returns
    -------
    function
        It takes an array of any shape. It returns a table of 2 ** bits values, of the array's
        type, and a flat uint8 array with each value's index.

    Examples
    --------
    >>> table, indices = vqdesign.coreml_lut(1)(np.float16([[0, 2], [10, 12]]))
    >>> table.tolist(), indices.tolist()
    ([1.0, 11.0], [0, 0, 1, 1])
    """
    if as_count(bits, option("bits")) not in _COREML_BITS:
        raise InputError(f"{option('bits')} must be 1, 2, 3, 4, 6 or 8 for Core ML, not {bits}")
    return partial(_palette, k=1 << int(bits))  # unlike a closure, it can be pickled


def _palette(weight: Numbers, k: int) -> tuple[Numbers, Numbers]:
    values = as_reals(weight, "weight")
    kind = values.dtype
    if kind == np.float16:
        return _half_palette(values, k)
    _check_between(values, -LARGEST, "weight")
    tables = design_batch(values.reshape(1, -1), k)
    table = tables.codebooks.ravel()
    rounded = table if kind.kind == "f" else np.rint(table)
    return rounded.astype(kind), tables.indices[0].astype(np.uint8)


def _half_palette(values: Numbers, k: int) -> tuple[Numbers, Numbers]:
    """There are only 65,536 float16 values, so design on their counts, and sort none."""
    patterns = values.ravel().view(np.uint16)
    counts = np.bincount(patterns)
    present = np.flatnonzero(counts)
    distinct = present.astype(np.uint16).view(np.float16).astype(np.float64)
    if not np.isfinite(distinct).all():
        _check_between(values, -LARGEST, "weight")
    tables = design_batch(distinct[None], k, weights=counts[present])
    table, indices = tables.codebooks.ravel().astype(np.float16), np.empty(len(counts), np.uint8)
    # Rounding moved the codewords, so a value near a border may now be nearer to another.
    indices[present] = np.searchsorted((table[:-1].astype(np.float64) + table[1:]) / 2, distinct)
    return table, indices[patterns]
