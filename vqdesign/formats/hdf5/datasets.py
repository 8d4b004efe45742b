"""Attributes and runs of rows, as every HDF5 layout needs them."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.stream import reason
from vqdesign.formats.table import piece_rows

_LARGEST_RUN_BYTES = 1 << 27
_ALL = slice(None)
_BUILT_IN_FILTERS = (*range(1, 7), h5py.h5z.FILTER_LZF)


def text_attribute(node: Any, key: str) -> str | None:
    """Read attributes by name only: h5py fails on some that pandas writes."""
    value = node.attrs.get(key)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else None


def slices(
    name: str, datasets: list[h5py.Dataset], run: range, axis: int = 0
) -> list[Iterator[Numbers]]:
    """Cut the `run` along `axis` of each of `datasets` into the same pieces."""
    length = datasets[0].shape[axis]
    row_bytes = sum(dataset.nbytes for dataset in datasets) // max(1, length)
    step = piece_rows(row_bytes // max(2, min(8, datasets[0].dtype.itemsize)))
    # A run that ends inside a chunk would have that chunk decompressed again.
    if (chunks := datasets[0].chunks) and chunks[axis] * row_bytes <= _LARGEST_RUN_BYTES:
        step = max(1, step // chunks[axis]) * chunks[axis]
    elif chunks:
        step = max(step, _LARGEST_RUN_BYTES // row_bytes)

    def runs(dataset: h5py.Dataset) -> Iterator[Numbers]:
        for start in range(run.start - run.start % step, run.stop, step):
            piece = slice(max(start, run.start), min(start + step, run.stop))
            yield read_run(name, dataset, axis, piece)

    return [runs(dataset) for dataset in datasets]


def read_run(name: str, dataset: h5py.Dataset, axis: int = 0, run: slice = _ALL) -> Numbers:
    try:
        if not dataset.dtype.hasobject and dataset.id.get_type().detect_class(h5py.h5t.BITFIELD):
            return _read_bits(dataset, axis, run)
        return dataset[*(_ALL,) * axis, run]
    except OSError as error:
        raise InputError(f"{name}: {_why_unreadable(dataset, error)}") from error


def _read_bits(dataset: h5py.Dataset, axis: int, run: slice) -> Numbers:
    """pandas stores booleans as bit fields, which h5py cannot convert, so read them as stored."""
    start, shape, rows = [0] * dataset.ndim, list(dataset.shape), range(dataset.shape[axis])[run]
    start[axis], shape[axis] = rows.start, len(rows)
    block, selection = np.empty(shape, dataset.dtype), dataset.id.get_space()
    selection.select_hyperslab(tuple(start), block.shape)
    dataset.id.read(h5py.h5s.create_simple(block.shape), selection, block, dataset.id.get_type())
    return block


def _why_unreadable(dataset: h5py.Dataset, error: OSError) -> str:
    settings = dataset.id.get_create_plist()
    for code, _, _, label in map(settings.get_filter, range(settings.get_nfilters())):
        if code not in _BUILT_IN_FILTERS:
            return (
                f"is compressed by {label.decode(errors='replace') or code!r}, which needs an HDF5 "
                "plugin; set HDF5_PLUGIN_PATH, or save it with gzip (zlib) compression"
            )
    return f"cannot be read: {reason(error)}"
