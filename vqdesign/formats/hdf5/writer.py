"""Write our own HDF5 files, and check their version on the way back in."""

import io
import json
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import h5py
import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError

VERSION = 1
SETTLED_BYTES = 1 << 16  # a dataset this large starts at the same place whatever its size


def hdf5_bytes(
    arrays: Mapping[str, Numbers],
    attributes: Mapping[str, Any],
    columns: Mapping[str, list[str]] | None = None,
) -> bytes:
    """Return a file of `arrays`, the same bytes for the same arguments.

    `attributes` holds JSON values: None is left out, and a nested one is stored as JSON text.
    `columns` names the columns of some of the arrays.
    """
    buffer = io.BytesIO()
    with new_hdf5(buffer, attributes) as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, track_times=False)
        for key, names in (columns or {}).items():
            file[key].attrs["columns"] = names
    return buffer.getvalue()


def around_dataset(
    name: str, shape: tuple[int, ...], dtype: np.dtype, columns: Sequence[str] | None
) -> tuple[bytes, bytes]:
    """Return the bytes before and after the values, in a file of one dataset.

    They come from a scratch file in which the values are a hole, which takes no room or time.
    """
    with tempfile.TemporaryFile() as scratch:
        with new_hdf5(scratch, {}) as file:
            dataset = file.create_dataset(name, shape, dtype, track_times=False)
            if columns:
                dataset.attrs["columns"] = list(columns)
            if size := math.prod(shape) * dtype.itemsize:
                dataset[(0,) * len(shape)] = 0  # HDF5 places the values when one is written
            start = dataset.id.get_offset() if size else 0
        scratch.seek(0)
        before = scratch.read(start)
        scratch.seek(start + size)
        return before, scratch.read()


@contextmanager
def new_hdf5(target: IO[bytes], attributes: Mapping[str, Any]) -> Iterator[h5py.File]:
    """Yield an empty file, which gets our version and `attributes` once it has its datasets."""
    # The 1.8 layout is the oldest that allows an attribute above 64 KiB.
    with h5py.File(target, "w", libver=("v108", "v108")) as file:
        yield file
        for key, value in {"format": "vqdesign", "format_version": VERSION, **attributes}.items():
            if value is not None:
                file.attrs[key] = _storable(value)


def _storable(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    if isinstance(value, str) or all(isinstance(item, int | float) for item in items):
        array = np.asarray(value)
        return array.astype(np.float64) if array.dtype.hasobject else value
    return value if isinstance(value, np.ndarray | np.generic) else json.dumps(value)


def check_version(name: str, file: h5py.File) -> None:
    """Refuse a file that a later release wrote in a layout that this one does not know."""
    ours = str(file.attrs.get("format")) == "vqdesign"
    if ours and file.attrs.get("format_version", VERSION) > VERSION:
        raise InputError(
            f"{name}: has format version {file.attrs['format_version']}, and this release reads "
            f"up to {VERSION}; upgrade vqdesign"
        )
