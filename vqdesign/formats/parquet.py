"""Parquet: columns of numbers or of lists, read a batch at a time from any row group."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats import arrow_columns
from vqdesign.formats.folders import PartFile, partition_keys
from vqdesign.formats.options import NoRows, ReadOptions
from vqdesign.formats.read_ahead import map_ahead, prefetched
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import (
    NestedNumbers,
    NumericText,
    Piece,
    StoredArray,
    Table,
    counting_from,
    piece_rows,
)
from vqdesign.kernels.pool import thread_count
from vqdesign.wording import listed, quoted

_FIRST_ROWS = 16
# Row groups up to this size are decoded whole, several at a time. Larger ones come in batches.
_WHOLE_GROUP_VALUES = 1 << 23
_MOST_KEPT_ROWS = 1 << 14  # in a batch, as a kept cell may be a long text


def parquet_table(stream: Stream, _options: ReadOptions) -> Table:
    source = stream.resources.enter_context(pa.OSFile(stream.seekable_path()))
    with _explained(stream.name):
        file = _open(source)
        metadata, schema = file.metadata, file.schema_arrow
        if not metadata.num_rows:
            raise NoRows(f"{stream.name}: has no rows")
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        starts = list(accumulate((group.num_rows for group in groups), initial=0))
    leaves = list(accumulate(map(_leaf_count, schema.types), initial=0))

    def batches(fields: list[int], group: int, size: int, threads: bool) -> Iterator[Any]:
        """Yield the rows of a group, as a list with an array for each of the sorted `fields`."""
        chosen = [leaf for field in fields for leaf in range(*leaves[field : field + 2])]
        reader = _open(source, metadata).reader  # by number, since names may repeat or hold dots
        with _explained(stream.name):
            for batch in reader.iter_batches(size, [group], chosen, use_threads=threads):
                yield batch.columns

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        fields = sorted({*table.stored(columns), *table.kept})
        for field in set(table.stored(columns)) & set(others) - set(table.lists):
            raise InputError(f"{table.name}: {table.label(field)} does not hold real numbers")
        width = len(table.expanded(fields))
        size = min(piece_rows(width), _MOST_KEPT_ROWS) if table.kept else piece_rows(width)
        rows = run or range(table.length)
        wanted = range(bisect_right(starts, rows.start) - 1, bisect_left(starts, rows.stop))
        largest = max(starts[group + 1] - starts[group] for group in wanted)
        ahead = not (run or table.kept) and wanted[1:] and largest * width <= _WHOLE_GROUP_VALUES
        threads = not (run or ahead) and thread_count() > 1

        def pieces(group: int) -> Iterator[Piece]:
            start = starts[group]
            for arrays in batches(fields, group, size, threads):
                skip, count = max(0, rows.start - start), len(arrays[0])
                if skip < count:
                    own = {
                        f: a[skip : rows.stop - start] for f, a in zip(fields, arrays, strict=True)
                    }
                    place = counting_from(start + skip + 1)
                    values = arrow_columns.gather(table, own, columns, place)
                    yield Piece(values, place, kept=[own[field] for field in table.kept])
                if (start := start + count) >= rows.stop:
                    return

        if ahead:
            return chain.from_iterable(map_ahead(list, map(pieces, wanted)))
        in_turn = chain.from_iterable(map(pieces, wanted))
        return prefetched(in_turn) if threads else in_turn

    table = Table(stream.name, len(schema), read, schema.names, length=starts[-1], seekable=True)
    table.starts, table.mixed = tuple(starts[:-1]), True
    others = [c for c, field in enumerate(schema) if not arrow_columns.holds_numbers(field.type)]
    if others:
        first = next(batches(others, bisect_right(starts, 0) - 1, _FIRST_ROWS, False))
        _describe(table, zip(others, first, strict=True))
    keys = partition_keys(stream.name)
    for key in keys.keys() & schema.names:  # polars stores them in the files too; pandas does not
        table.excluded.setdefault(schema.names.index(key), "it is a partition key")
    keys = {key: value for key, value in keys.items() if key not in schema.names}
    beside = {key: _repeated(value, table.length) for key, value in keys.items()}
    if keys and isinstance(stream.name, PartFile):
        table.notes.append(f"its partition keys are no coordinates: {listed([*map(quoted, keys)])}")
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if index in schema.names:
            table.excluded[schema.names.index(index)] = "it is part of the index"
        elif isinstance(index, dict) and index.get("kind") == "range":
            beside[index["name"]] = _range_index(index)
    table.beside = beside.get
    return table


def _range_index(index: dict[str, Any]) -> StoredArray:
    """pandas stores an index of evenly spaced ids as no column, but only as their range."""
    ids = range(index["start"], index["stop"], index["step"])

    def blocks(run: range) -> Iterator[Numbers]:
        for start in run[::_MOST_KEPT_ROWS]:
            yield np.array(ids[start : min(start + _MOST_KEPT_ROWS, run.stop)], np.int64)

    return StoredArray((len(ids),), np.dtype(np.int64), blocks)


def _repeated(text: str | None, length: int) -> StoredArray:
    def blocks(run: range) -> Iterator[Numbers]:
        for start in run[::_MOST_KEPT_ROWS]:
            yield np.full(min(_MOST_KEPT_ROWS, run.stop - start), text, object)

    return StoredArray((length,), np.dtype(object), blocks)


def _open(source: Any, metadata: Any = None) -> Any:
    """With a buffer and no read-ahead, memory holds a page of each column, not a row group."""
    return pa.parquet.ParquetFile(
        source,
        metadata=metadata,
        buffer_size=1 << 16,
        pre_buffer=False,
        page_checksum_verification=True,
    )


def _leaf_count(kind: pa.DataType) -> int:
    """Parquet stores a nested field as one column for each leaf of its type."""
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _describe(table: Table, columns: Iterable[tuple[int, pa.Array]]) -> None:
    """Tell from their first rows what the columns hold that are not plain numbers."""
    for column, first in columns:
        if width := arrow_columns.list_width(first):
            table.add_list(column, width)
        elif arrow_columns.nests_fractions(first.type):
            table.excluded[column] = NestedNumbers(first.type)
        elif cell := arrow_columns.hidden_numbers(first):
            table.excluded[column] = NumericText(cell)
        else:
            table.excluded[column] = "it does not hold real numbers"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = " ".join(str(error).split())[:200]
        is_sound = isinstance(error, pa.ArrowNotImplementedError)
        fault = "holds what pyarrow cannot read" if is_sound else "is damaged or cut short"
        raise InputError(f"{name}: the Parquet file {fault} ({cause})") from error
