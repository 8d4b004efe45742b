"""Streams of indices, one row for each vector: as a matrix, raw int32, or packed bits."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, takewhile
from typing import TYPE_CHECKING

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.detect import open_table
from vqdesign.formats.options import NoRows, ReadOptions, without_options
from vqdesign.formats.packed import Order, pack, row_bytes, unpack
from vqdesign.formats.raw import fixed_width_rows
from vqdesign.formats.reading import read_blocks
from vqdesign.formats.row_output import write_rows
from vqdesign.formats.stream import Stream, input_name, open_stream
from vqdesign.formats.table import Piece, Table
from vqdesign.formats.text.layout import Layout

if TYPE_CHECKING:
    from vqdesign.formats.kept import Keeper

_ORDERS: dict[str, Order] = {"packed-lsb": "little", "packed-msb": "big"}
_RESULT = re.compile(r"index\d*|squared_error", re.IGNORECASE)


def result_columns(indices: Indices, errors: Floats | None) -> dict[str, Numbers]:
    """Return the named columns that an encoder adds to a table."""
    several = {f"index{t}": each for t, each in enumerate(indices.T, 1)} if indices.ndim > 1 else {}
    columns: dict[str, Numbers] = several or {"index": indices}
    return columns if errors is None else columns | {"squared_error": errors}


def kept_names(names: Sequence[str]) -> list[str]:
    """Put "input_" before each name that is taken, or could pass for one of `result_columns`."""
    chosen: list[str] = []
    for name in names:
        new = name
        while _RESULT.fullmatch(new.strip()) or new in chosen or (new != name and new in names):
            new = f"input_{new}"
        chosen.append(new)
    return chosen


def index_columns(names: Sequence[str]) -> list[int]:
    """Return where index1, index2, ... stand among `names`, or else where index does."""
    numbered = list(takewhile(names.__contains__, (f"index{table}" for table in count(1))))
    return [names.index(name) for name in numbered or ["index"] if name in names]


def write_index_table(
    path: str,
    kind: str,
    blocks: Iterable[tuple[Indices, Floats | None]],
    sizes: tuple[int, ...],
    distances: bool,
    keeper: "Keeper | None",
) -> int:
    """Write indices and errors with a header, each row after its columns from a `Keeper`."""
    import pyarrow as pa

    from vqdesign.formats.arrow_columns import from_numpy
    from vqdesign.formats.table_output import Batch, write_tables

    def table(block: tuple[Indices, Floats | None]) -> Batch:
        results, names = result_columns(*block), kept_names(keeper.names) if keeper else []
        name, kept = "", [pa.nulls(0, pa.string())] * len(names)
        if keeper and len(block[0]):
            name, kept = keeper.take(as_text=kind != "parquet")
        arrays = [*kept, *map(from_numpy, results.values())]
        return name, pa.Table.from_arrays(arrays, [*names, *results])

    nothing = _no_indices(sizes), np.empty(0) if distances else None  # for an empty input's header
    return write_tables(path, kind, map(table, chain(blocks, [nothing])))


def write_indices(
    path: str, kind: str, format: str | None, blocks: Iterable[Indices], sizes: tuple[int, ...]
) -> int:
    """Write the indices of tables of these sizes in a file of this kind, and count the vectors."""
    if format not in _ORDERS:
        return write_rows(path, kind, chain(blocks, [_no_indices(sizes)]), "indices")
    packed = (pack(block.reshape(len(block), -1), sizes, _ORDERS[format]) for block in blocks)
    return write_rows(path, kind, chain(packed, [np.empty((0, row_bytes(sizes)), "u1")]), "indices")


def _no_indices(sizes: tuple[int, ...]) -> Indices:
    return np.empty((0, len(sizes)) if len(sizes) > 1 else 0, np.int32)


def read_indices(
    path: str, is_raw: bool, format: str | None, sizes: tuple[int, ...]
) -> Iterator[Numbers]:
    """Yield rows of indices whose range is not yet checked."""
    dtype, width = ("uint8", row_bytes(sizes)) if format in _ORDERS else ("int32", len(sizes))
    with suppress(NoRows):
        for rows in _raw_rows(path, dtype, width) if is_raw else _matrix_rows(path):
            order = _ORDERS.get(format or "")
            yield _unpacked(input_name(path), rows, sizes, order) if order else rows


def _raw_rows(path: str, dtype: str, width: int) -> Iterator[Numbers]:
    zipped = path.lower().endswith(".gz")  # indices can spell gzip's signature by chance
    with open_stream(path, zipped) as stream:
        yield from fixed_width_rows(stream, np.dtype(dtype), width, f"rows of {width} {dtype}")


def _matrix_rows(path: str) -> Iterator[Numbers]:
    advice = (
        f"text must hold only indices, or name their columns; else give the {option('format')} "
        "that encode used"
    )
    with without_options(advice):
        blocks = read_blocks([path], ReadOptions(header=False), opener=_open_indices)
        yield from (block.rows for block in blocks)


def _open_indices(stream: Stream, options: ReadOptions) -> Table:
    """Open a table as only its columns of indices, if it names them."""
    if layout := _own_layout(stream):
        from vqdesign.formats.text.reader import text_table

        table = text_table(stream, options, layout)
    else:
        table = open_table(stream, options)
    if not (columns := index_columns(table.names or ())):
        return table

    def read(_all: Sequence[int], run: range | None) -> Iterator[Piece]:
        return table.read(columns, run)

    return Table(table.name, len(columns), read)


def _own_layout(stream: Stream) -> Layout | None:
    """Recognise our own header, so that no layout is guessed from the text of kept columns."""
    text = stream.head.decode("utf-8-sig", "replace")
    for separator in ",\t;" if "index" in text and "\0" not in text else "":
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator)
        if index_columns(names := next(rows)):
            return Layout(separator, ".", rows.line_num + 1, len(names), 0, names, {}, [])
    return None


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
