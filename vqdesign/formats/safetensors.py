"""safetensors: named arrays behind a JSON header, which its own library checks and reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import safetensors

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.bundles import bundle_table
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import StoredArray, Table, bfloat16, piece_rows

_TYPES = {"BOOL": "?", "C64": "c8"} | {
    f"{letter}{8 * size}": f"{letter.lower()}{size}"
    for letter, sizes in (("F", (2, 4, 8)), ("I", (1, 2, 4, 8)), ("U", (1, 2, 4, 8)))
    for size in sizes
}


def safetensors_table(stream: Stream, options: ReadOptions) -> Table:
    return bundle_table(stream.name, stored_tensors(stream), options)


def stored_tensors(stream: Stream) -> dict[str, StoredArray]:
    """Describe each tensor, and read none. A type that NumPy lacks, such as float8, is void."""
    path = stream.seekable_path()

    def blocks(key: str, shape: tuple[int, ...], run: range) -> Iterator[Numbers]:
        step = piece_rows(int(np.prod(shape[1:])))
        for start in run[::step]:
            # The library maps the file. Closing it gives the pages back, so memory stays bounded.
            with _opened(stream.name, path) as file:
                block = file.get_slice(key)[start : min(start + step, run.stop)]
            yield block

    tensors = {}
    with _opened(stream.name, path) as file:
        for key in file.keys():  # noqa: SIM118
            tensor = file.get_slice(key)
            shape, kind = tuple(tensor.get_shape()), tensor.get_dtype()
            dtype = bfloat16() if kind == "BF16" else np.dtype(_TYPES.get(kind, "V1"))
            tensors[key] = StoredArray(shape, dtype, partial(blocks, key, shape))
    return tensors


@contextmanager
def _opened(name: str, path: str) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{name}: the safetensors file is damaged or cut short ({error})"
        ) from error
