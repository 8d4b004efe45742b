"""NumPy's .npy files. Nothing is ever unpickled."""

import io
import math
from collections.abc import Iterator
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import StoredArray, Table, array_table, piece_rows

SIGNATURE = npy.MAGIC_PREFIX
_LARGEST_HEADER = 1 << 22


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype
    offset: int  # of the first value


def npy_header(stream: Stream) -> Header:
    try:
        version = npy.read_magic(io.BytesIO(stream.read(npy.MAGIC_LEN)))
        field = stream.read(2 if version == (1, 0) else 4)
        size = min(int.from_bytes(field, "little"), _LARGEST_HEADER)
        # NumPy has no public reader for version 3, which differs from 2 only in being UTF-8.
        text = stream.read(size).decode("utf-8" if version == (3, 0) else "latin-1")
        escaped = text.encode("ascii", "backslashreplace")
        header = io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
        described = npy.read_array_header_2_0(header, max_header_size=len(escaped))
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"{stream.name}: the .npy header is damaged; save it again") from error
    return Header(*described, npy.MAGIC_LEN + len(field) + size)


def npy_table(stream: Stream, options: ReadOptions) -> Table:
    return array_table(stream.name, *npy_array(stream), options.dim, options.dtype)


def npy_array(stream: Stream) -> StoredArray:
    """Describe the array in `stream`. Its blocks can be read once."""
    shape, by_columns, dtype, offset = npy_header(stream)
    offset *= stream.path is not None  # the copy of a pipe starts after the header
    if dtype.hasobject:
        raise InputError(f"{stream.name}: holds Python objects; save a matrix of real numbers")
    width = math.prod(shape[1:])
    step = piece_rows(width * max(1, dtype.itemsize // 8))
    wrong_size = InputError(
        f"{stream.name}: its size does not fit its shape, {shape}; "
        "it is cut short, or holds more than one array"
    )

    if stream.path and stream.size != offset + math.prod(shape) * dtype.itemsize:
        raise wrong_size

    def row_major(run: range) -> Iterator[Numbers]:
        stream.skip(run.start * width * dtype.itemsize)
        for start in run[::step]:
            size = min(step, run.stop - start) * width * dtype.itemsize
            if len(data := stream.read(size)) < size:
                raise wrong_size
            yield np.frombuffer(data, dtype)
        if run.stop == shape[0] and stream.read(1):
            raise wrong_size

    def column_major(run: range) -> Iterator[Numbers]:
        path = stream.path
        with path.open("rb") if path else stream.spooled() as file:
            if file.seek(0, io.SEEK_END) != offset + shape[0] * width * dtype.itemsize:
                raise wrong_size
            for start in run[::step]:
                block = np.empty((width, min(step, run.stop - start)), dtype)
                for column, values in enumerate(block):
                    file.seek(offset + (column * shape[0] + start) * dtype.itemsize)
                    values[:] = np.frombuffer(file.read(values.nbytes), dtype)
                yield block.reshape(*shape[:0:-1], -1).T

    return StoredArray(shape, dtype, column_major if by_columns else row_major)


def npy_bytes(array: Numbers) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()
