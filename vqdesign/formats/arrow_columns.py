"""Arrow's columns as matrices: numbers, lists of numbers, and lists that are written as text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as compute

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.table import Table, pick
from vqdesign.formats.text.cells import find_numeric_text, is_list, list_items, number_pattern
from vqdesign.wording import quoted

_SPARK_VECTOR = ["type", "size", "indices", "values"]  # pyspark.ml.linalg.VectorUDT
_NUMBER = number_pattern(".")
_MISSING = "is missing (null); fill it in or remove the row"


@dataclass
class BadCell(Exception):
    """What is wrong in a `row` of a column, counted from 0, and perhaps at a `value` of a list."""

    row: int
    problem: str
    value: int | None = None


def plain(column: pa.Array) -> pa.Array:
    """Return the values behind an extension type or a dictionary, and text in one layout."""
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if pa.types.is_dictionary(column.type):
        return plain(column.cast(column.type.value_type))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def holds_numbers(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def list_width(first: pa.Array) -> int | None:
    """Return the length of the lists in a column with these `first` rows, if it holds lists."""
    first = plain(first)
    if _is_spark_vector(first.type):
        first = first.field("values")
    if is_text(first.type):
        cells = [cell for cell in _texts(first) if cell and cell.strip()]
        lists = list(filter(is_list, cells))
        return max(1, len(list_items(lists[0]))) if 2 * len(lists) > len(cells) else None
    if not (hasattr(first, "value_lengths") and holds_numbers(first.values.type)):
        return None
    return next(filter(None, first.value_lengths().to_pylist()), 1)


def hidden_numbers(first: pa.Array) -> str | None:
    """Return a cell of text that shows these `first` rows of a column to be numbers after all."""
    first = plain(first)
    if is_text(first.type):
        return find_numeric_text([cell for cell in _texts(first) if cell])
    return None


def nests_fractions(kind: pa.DataType) -> bool:
    """Whether floats lie somewhere within a type, as in a list of lists."""
    kind = getattr(kind, "storage_type", kind)
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_floating(kind) or any(map(nests_fractions, inner))


def as_numbers(column: pa.Array) -> Numbers:
    """Return a column of numbers in its own type, with no copy where it has a NumPy type."""
    column = plain(column)
    if column.null_count:
        raise BadCell(_first_null(column), _MISSING)
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    elif pa.types.is_decimal(column.type):  # only the parser of text rounds correctly
        column = column.cast(pa.string()).cast(pa.float64())
    letter = "f" if pa.types.is_floating(column.type) else str(column.type)[0]
    dtype = np.dtype(f"{letter}{column.type.byte_width}")
    # Its own `to_numpy` would take 0.3 s to import pandas.
    data = column.buffers()[1] or b""
    return np.frombuffer(data, dtype, len(column), column.offset * dtype.itemsize)


def from_numpy(values: Any) -> pa.Array:
    """Return a flat array as Arrow's. Bytes are taken for text."""
    values = values.astype(np.float32) if values.dtype.name == "bfloat16" else values
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype.kind in "iuf":  # `pa.array` would import pandas
        kind = pa.from_numpy_dtype(values.dtype)
        return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
    if values.dtype.kind in "SO":
        return pa.array(values.tolist(), pa.binary()).view(pa.string())
    return pa.array(values)


def list_matrix(column: pa.Array, width: int) -> Numbers:
    """Return a column of lists as (rows, `width`), refusing nulls and other lengths."""
    column = plain(column)
    if column.null_count:
        raise BadCell(_first_null(column), _MISSING)
    if _is_spark_vector(column.type):
        for row in np.flatnonzero(as_numbers(column.field("type")) == 0)[:1].tolist():
            raise BadCell(row, "is a sparse vector of Spark; save it with vector_to_array")
        column = column.field("values")
    if is_text(column.type):
        column = _parsed(column)
    lengths = as_numbers(column.value_lengths())
    for row in np.flatnonzero(lengths != width)[:1].tolist():
        other = f", but the first list has {width}" * bool(lengths[row])
        count = f"{lengths[row]} value{'s' * int(lengths[row] != 1)}"
        raise BadCell(row, f"has {count}{other}; all vectors must have one length")
    try:
        return as_numbers(column.flatten()).reshape(-1, width)
    except BadCell as fault:
        raise BadCell(fault.row // width, fault.problem, fault.row % width) from None


def _is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_VECTOR


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _texts(column: pa.Array) -> list[Any]:
    cells = column.cast(pa.large_binary()).to_pylist()
    return [cell and cell.decode(errors="replace") for cell in cells]


def _first_null(column: pa.Array) -> int:
    return int(as_numbers(column.is_null()).argmax())


def _parsed(cells: pa.Array) -> pa.Array:
    """Turn cells such as "[1, 2]", "{1,2}" or "[1. 2.]" into lists of float64."""
    try:
        cells = compute.ascii_trim_whitespace(cells)
        for start, end in ("[]", "{}", "()"):
            closed = compute.and_(compute.starts_with(cells, start), compute.ends_with(cells, end))
            if closed.true_count == len(cells):
                inner = compute.binary_slice(cells.cast(pa.large_binary()), 1, -1)
                inner = compute.ascii_trim_whitespace(inner.view(pa.large_string()))
                if compute.match_substring(inner, ",").true_count:
                    items = compute.split_pattern(inner, ",")
                else:
                    items = compute.ascii_split_whitespace(inner)
                values = compute.ascii_trim_whitespace(items.values).cast(pa.float64())
                return pa.ListArray.from_arrays(items.offsets, values)
    except pa.ArrowInvalid:
        pass
    # Rarer spellings are read, and faults are found, a cell at a time.
    return pa.array(
        [_parsed_cell(*each) for each in enumerate(_texts(cells))], pa.list_(pa.float64())
    )


def _parsed_cell(row: int, cell: str) -> list[float]:
    if not cell:
        raise BadCell(row, "is empty; fill it in or remove the row")
    if "..." in cell or "…" in cell:
        raise BadCell(
            row,
            "is abbreviated by '...', so most of its values were never saved; save the vectors "
            "again, as Parquet or as lists (tolist)",
        )
    if not (items := list_items(cell)):
        raise BadCell(row, f"{quoted(cell)} is not a whole list of numbers; correct it")
    for value, item in enumerate(items):
        if not _NUMBER.fullmatch(item):
            raise BadCell(row, f"{quoted(item)} is not a number; correct it", value)
    return list(map(float, items))


def gather(
    table: Table,
    arrays: Mapping[int, Any],
    columns: Sequence[int],
    place: Callable[[int], str],
) -> Numbers:
    """Return these `columns` of a table, from an Arrow or NumPy array for each stored column."""
    matrices = []
    for column in (stored := table.stored(columns)):
        try:
            if column in table.lists:
                matrices.append(list_matrix(arrays[column], len(table.lists[column])))
            else:
                array = arrays[column]
                matrices.append(
                    (as_numbers(array) if isinstance(array, pa.Array) else array)[:, None]
                )
        except BadCell as fault:
            values = table.lists.get(column, ())  # a list at fault may be longer than the first
            at = (
                column if fault.value is None or fault.value >= len(values) else values[fault.value]
            )
            where = f"{table.name}, {place(fault.row)}, {table.label(at)}"
            raise InputError(f"{where}: {fault.problem}") from None
    if len(matrices) == 1:
        joined = matrices[0]
    elif table.lists.keys().isdisjoint(stored):
        joined = np.concatenate([matrix.T for matrix in matrices]).T  # each copy is contiguous
    else:
        joined = np.concatenate(matrices, axis=1)
    places = {column: place for place, column in enumerate(table.expanded(stored))}
    return pick(joined, [places[column] for column in columns])
