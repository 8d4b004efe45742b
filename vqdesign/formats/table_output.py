"""Write named columns of any type as they come, in bounded memory: as Parquet, CSV or TSV."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as compute

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.arrow_columns import as_numbers, from_numpy, is_text, plain
from vqdesign.formats.names import Names, header_line
from vqdesign.formats.output import revisable, write_all, writing, zipping
from vqdesign.formats.suffixes import SEPARATORS, FilePath
from vqdesign.wording import quoted

_GROUP_ROWS, _GROUP_VALUES, _GROUP_BYTES = 1 << 17, 1 << 22, 1 << 26
# Text that a spreadsheet would run. A sign before one word or number, as ids have, calls nothing.
_FORMULA, _SIGNED_WORD = r"^\s*(=|[-+@].)", r"^\s*[-+@]([\w.,-]|[\d.][eE]\+)*\s*$"

# A table, and the name of the input that it came from.
Batch = tuple[str, pa.Table]


def write_tables(path: FilePath, kind: str, batches: Iterable[Batch], width: int = 1) -> int:
    """Write at least one table, even of no rows, and return the number of rows.

    `width` is about how many values a row has.
    """
    first = next(batches := iter(batches))  # sooner than the header: refused input leaves none
    with writing(path) as file:
        if kind == "parquet":
            with revisable(file) as file:  # so that no pipe gets the footer of a part
                return _write_parquet(file, first[1].schema, chain([first], batches), width)
        with zipping(path, file) as file:
            write_all(file, header_line(first[1].column_names, SEPARATORS[kind]))
            count = 0
            for _, table in chain([first], batches):
                for batch in filter(len, table.to_batches()):
                    write_all(file, _lines(batch.columns, SEPARATORS[kind]))
                count += len(table)
            return count


def defused(column: pa.Array) -> tuple[pa.Array, int]:
    """Put ' before each text that a spreadsheet would run as a formula, and count them."""
    if not is_text((text := plain(column)).type):
        return column, 0
    cells = text.cast(pa.large_string()).view(pa.large_binary())
    runs = compute.match_substring_regex(cells, _FORMULA)
    if runs.true_count:
        runs = compute.and_not(runs, compute.match_substring_regex(cells, _SIGNED_WORD))
    if not runs.true_count:
        return column, 0
    marked = compute.binary_join_element_wise(_constant("'"), cells, _constant(""))
    return compute.if_else(runs, marked, cells).view(pa.large_string()), runs.true_count


def write_vectors(path: FilePath, blocks: Iterable[Numbers], names: Names) -> int:
    """Write Parquet with a column for each of the `names`, or else one of lists, `vector`."""

    def table(rows: Numbers) -> Batch:
        if names:
            return "", pa.Table.from_arrays(list(map(from_numpy, rows.T)), list(names))
        lists = pa.FixedSizeListArray.from_arrays(from_numpy(rows.ravel()), rows.shape[1])
        return "", pa.Table.from_arrays([lists], ["vector"])

    first = next(blocks := iter(blocks))
    return write_tables(path, "parquet", map(table, chain([first], blocks)), first.shape[1])


def _write_parquet(file: Any, schema: pa.Schema, batches: Iterable[Batch], width: int) -> int:
    from pyarrow import parquet

    size, count = min(_GROUP_ROWS, _GROUP_VALUES // width + 1), 0
    tables = (_conformed(name, table, schema) for name, table in batches if len(table))
    with parquet.ParquetWriter(file, schema) as writer:
        for group in _row_groups(tables, size):
            writer.write_table(group.combine_chunks(), len(group))
            count += len(group)
    return count


def _row_groups(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Regroup rows by `size`, so that the bytes do not depend on how the input was cut.

    Only rows with very long text make smaller groups.
    """
    held = None
    for table in tables:
        held = table if held is None else pa.concat_tables([held, table])
        while len(held) >= size or (len(held) and held.nbytes > _GROUP_BYTES):
            yield held.slice(0, size)
            held = held.slice(min(size, len(held)))
    if held:
        yield held


def _conformed(name: str, table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give a table the types of the first, where that changes no value."""
    columns = []
    for column, field in zip(table.columns, schema, strict=True):
        where = f"{name}: column {quoted(field.name)}"
        try:
            column.validate(full=True)
        except pa.ArrowInvalid as error:
            raise InputError(f"{where} is not UTF-8, as Parquet needs; write CSV") from error
        if column.type != field.type and (column := _cast(own := column, field.type)) is None:
            raise InputError(
                f"{where} holds {own.type}, but {field.type} in the first input; "
                "write CSV, or give both one type"
            )
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=schema)


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), kind)])
    try:
        cast = column.cast(kind)
        same = cast.cast(column.type).equals(column) and is_text(kind) == is_text(column.type)
    except pa.ArrowException:
        return None
    return cast if same else None


def _lines(columns: list[pa.Array], separator: str) -> Any:
    """Return the rows as text. A null is an empty cell, and empty text is two quotes."""
    cells = [compute.fill_null(_cells(c, separator), _constant("")) for c in columns]
    rows = compute.binary_join_element_wise(*cells, _constant(separator))
    lines = compute.binary_join_element_wise(rows, _constant(""), _constant("\n"))
    return lines.buffers()[2][: int(as_numbers(compute.binary_length(lines)).sum())]


def _cells(column: pa.Array, separator: str) -> pa.Array:
    """Spell each value so that it reads back the same, in quotes only where it needs them."""
    is_uuid = getattr(column.type, "extension_name", None) == "arrow.uuid"  # spelled with dashes
    column = column if is_uuid else plain(column)
    kind = column.type
    if is_text(kind) or pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
        cells = column.cast(pa.large_string()).view(pa.large_binary())
    else:
        cells = pa.array(map(_spelled, column.to_pylist()), pa.large_binary())
    if pa.types.is_primitive(kind):
        return cells
    special = compute.match_substring_regex(cells, rf'["\r\n{separator}]|^$|^[\s#%/]|\s$')
    if not special.true_count:
        return cells
    mark, escaped = _constant('"'), compute.replace_substring(cells, '"', '""')
    inside = compute.binary_join_element_wise(mark, escaped, mark, _constant(""))
    return compute.if_else(special, inside, cells)


def _spelled(value: Any) -> str | None:
    """Bytes are written in hexadecimal, and lists and records as JSON."""
    if isinstance(value, list | dict):
        return json.dumps(value, default=_spelled, ensure_ascii=False)
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _constant(text: str) -> pa.Scalar:
    """Made from a buffer, as `pa.scalar` would import pandas."""
    data = pa.py_buffer(text.encode())
    return pa.Array.from_buffers(pa.binary(len(text)), 1, [None, data]).cast(pa.large_binary())[0]
