"""safetensors: named arrays behind a JSON header, which its own library checks and reads."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import safetensors

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.bundles import bundle_table
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.output import write_all
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import StoredArray, Table, bfloat16, piece_rows

_TYPES = {"BOOL": "?", "C64": "c8"} | {
    f"{letter}{8 * size}": f"{letter.lower()}{size}"
    for letter, sizes in (("F", (2, 4, 8)), ("I", (1, 2, 4, 8)), ("U", (1, 2, 4, 8)))
    for size in sizes
}


class Entry(NamedTuple):
    """A tensor in the header. `kind` is the format's name for its type, such as "BF16"."""

    kind: str
    shape: tuple[int, ...]
    size: int  # in bytes


def dtype_of(kind: str) -> np.dtype:
    """A type that NumPy lacks, such as float8, is void."""
    return bfloat16() if kind == "BF16" else np.dtype(_TYPES.get(kind, "V1"))


def kind_of(dtype: np.dtype) -> str | None:
    """Return the name of one of NumPy's own types, if the format has it."""
    return next((kind for kind, own in _TYPES.items() if dtype == own), None)


def safetensors_table(stream: Stream, options: ReadOptions) -> Table:
    return bundle_table(stream.name, stored_tensors(stream), options)


def stored_tensors(stream: Stream) -> dict[str, StoredArray]:
    """Describe each tensor, and read none."""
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
            shape, dtype = tuple(tensor.get_shape()), dtype_of(tensor.get_dtype())
            tensors[key] = StoredArray(shape, dtype, partial(blocks, key, shape))
    return tensors


def read_header(name: str, path: str) -> tuple[dict[str, tuple[Entry, int]], dict[str, str] | None]:
    """Return each tensor with its offset in the file, and the metadata.

    The library checks the header, but gives no offsets, and no bytes of a type that NumPy lacks.
    """
    with _opened(name, path), open(path, "rb") as file:  # noqa: PTH123
        file.seek(0)  # a copy of a pipe may share its position
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
    metadata, entries = header.pop("__metadata__", None), {}
    for key, each in header.items():
        start, stop = each["data_offsets"]
        entries[key] = Entry(each["dtype"], tuple(each["shape"]), stop - start), 8 + length + start
    return entries, metadata


def write_header(
    file: IO[bytes], entries: Mapping[str, Entry], metadata: Mapping[str, str] | None
) -> Iterable[str]:
    """Write the header, and return the names in the order in which their bytes must follow.

    The library's writer wants every tensor in memory at once. As there, the widest types come
    first, so that every tensor is aligned.
    """
    order = sorted(entries, key=lambda key: (-dtype_of(entries[key].kind).itemsize, key))
    header: dict[str, Any] = {}
    if metadata is not None:
        header["__metadata__"] = dict(sorted(metadata.items()))
    start = 0
    for key in order:
        kind, shape, size = entries[key]
        header[key] = {"dtype": kind, "shape": shape, "data_offsets": [start, start + size]}
        start += size
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    write_all(file, len(text).to_bytes(8, "little") + text)
    return order


@contextmanager
def _opened(name: str, path: str) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{name}: the safetensors file is damaged or cut short ({error})"
        ) from error
