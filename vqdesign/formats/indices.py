"""Streams of indices, one row for each vector: as a matrix, raw int32, or packed bits."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from vqdesign.arrays import Indices, Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.options import NoRows, ReadOptions, without_options
from vqdesign.formats.packed import Order, pack, row_bytes, unpack
from vqdesign.formats.raw import fixed_width_rows
from vqdesign.formats.reading import read_blocks
from vqdesign.formats.row_output import write_rows
from vqdesign.formats.stream import input_name, open_stream

_ORDERS: dict[str, Order] = {"packed-lsb": "little", "packed-msb": "big"}


def write_indices(
    path: str, kind: str, layout: str | None, blocks: Iterable[Indices], sizes: tuple[int, ...]
) -> int:
    """Write the indices of tables of these sizes in a file of this kind, and count the vectors."""
    if layout not in _ORDERS:
        none = np.empty((0, len(sizes)) if len(sizes) > 1 else 0, np.int32)
        return write_rows(path, kind, chain(blocks, [none]), "indices")
    packed = (pack(block.reshape(len(block), -1), sizes, _ORDERS[layout]) for block in blocks)
    return write_rows(path, kind, chain(packed, [np.empty((0, row_bytes(sizes)), "u1")]), "indices")


def read_indices(
    path: str, is_raw: bool, layout: str | None, sizes: tuple[int, ...]
) -> Iterator[Numbers]:
    """Yield rows of indices whose range is not yet checked."""
    dtype, width = ("uint8", row_bytes(sizes)) if layout in _ORDERS else ("int32", len(sizes))
    with suppress(NoRows):
        for rows in _raw_rows(path, dtype, width) if is_raw else _matrix_rows(path):
            order = _ORDERS.get(layout or "")
            yield _unpacked(input_name(path), rows, sizes, order) if order else rows


def _raw_rows(path: str, dtype: str, width: int) -> Iterator[Numbers]:
    zipped = path.lower().endswith(".gz")  # indices can spell gzip's signature by chance
    with open_stream(path, zipped) as stream:
        yield from fixed_width_rows(stream, np.dtype(dtype), width, f"rows of {width} {dtype}")


def _matrix_rows(path: str) -> Iterator[Numbers]:
    advice = (
        f"text must hold only indices, with no header; else give the {option('format')} that "
        "encode used"
    )
    with without_options(advice):
        yield from (block.rows for block in read_blocks([path], ReadOptions(header=False)))


def _unpacked(name: str, packed: Numbers, sizes: tuple[int, ...], order: Order) -> Numbers:
    if packed.dtype != np.uint8 or packed.shape[1] != row_bytes(sizes):
        raise InputError(
            f"{name}: has rows of {packed.shape[1]} {packed.dtype}, but packed indices of this "
            f"code are {row_bytes(sizes)} uint8; leave out {option('format')} if they are not "
            "packed"
        )
    indices = unpack(packed, sizes, order)
    if not np.array_equal(pack(indices, sizes, order), packed):
        raise InputError(
            f"{name}: has bits set that no index uses; it is in another format, "
            "or for another codebook"
        )
    return indices
