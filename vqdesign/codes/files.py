"""Load a code from its file or files, and give the bytes that save it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Numbers
from vqdesign.codes.code import Code, TableCode
from vqdesign.data.columns import as_column_weights
from vqdesign.data.validation import as_count, as_vectors
from vqdesign.errors import InputError
from vqdesign.formats.code_file import STACK, Record, read_record, record_bytes, table_names
from vqdesign.formats.matrices import matrix_bytes
from vqdesign.formats.names import column_order
from vqdesign.formats.stream import input_name
from vqdesign.formats.suffixes import FilePath, matrix_format


def _table_code(record: Record) -> TableCode:
    count = as_count(record.attributes.get("tables", 1), "the number of tables")
    names = table_names(record.kind, min(count, len(record.arrays) + 1))
    tables = tuple(as_vectors(record.arrays[name], name) for name in names)
    beam = as_count(record.attributes.get("beam", 1), "the beam")
    parts = as_count(record.attributes.get("parts", 1), "the number of parts")
    code = TableCode(record.kind.removeprefix("product-"), tables, None, beam, parts)
    if (weights := record.arrays.get("column_weights")) is None:
        return code
    return replace(code, column_weights=as_column_weights(weights, code.d))


def _network_code(record: Record) -> Code:
    from vqdesign.network.record import from_record  # here, as the other kinds need no compiler

    return from_record(record)


# These names are part of the file format. Each builds a code, checking what it reads.
KINDS: dict[str, Callable[[Record], Code]] = {
    "plain": _table_code,
    "product": _table_code,
    "residual": _table_code,
    "product-residual": _table_code,
    "network": _network_code,
}


def load(paths: Sequence[FilePath], d: int | None, dtype: str | None, notes: list[str]) -> Code:
    """Return the code in one file, or the one that has a table in each of several."""
    codes = [_load_one(path, d, dtype, notes) for path in paths]
    if len(codes) == 1:
        return codes[0]
    given: list[TableCode] = []
    for path, code in zip(paths, codes, strict=True):
        if not isinstance(code, TableCode) or not code.is_bare:
            raise InputError(f"{input_name(path)}: holds a whole code; give it alone")
        given.append(code)
    return _with_names(code_of_tables([code.tables[0] for code in given], d), given, paths)


def _with_names(whole: TableCode, given: list[TableCode], paths: Sequence[FilePath]) -> TableCode:
    """Put each part's stages in the order of the first that has names, and join those names."""
    tables, names = list(whole.tables), list[str]()
    for start in range(0, len(given), whole.stages):
        stages = range(start, start + whole.stages)
        first = next((t for t in stages if given[t].columns), start)
        for t in stages:
            files = input_name(paths[t]), input_name(paths[first])
            if order := column_order(given[t].columns, given[first].columns, *files, renamed=True):
                tables[t] = tables[t].take(order, axis=1)
        names += given[first].columns or ()
    # Parts that repeat a heading, such as c0,c1 in every file, do not name the vector's columns.
    columns = tuple(names) if len(set(names)) == whole.d else None
    return replace(whole, tables=tuple(tables), columns=columns)


def code_of_tables(given: Sequence[ArrayLike] | Numbers, d: int | None) -> TableCode:
    """Return the code for vectors of length `d`, whose tables are parts or stages by width."""
    tables = [as_vectors(table, f"table {number + 1}") for number, table in enumerate(given)]
    if len(tables) == 1:
        return TableCode("plain", tuple(tables))
    widths = [table.shape[1] for table in tables]
    stages = sum(widths) // d if d else 1
    if 1 < stages < len(tables) and np.array_equal(np.repeat(widths[::stages], stages), widths):
        return TableCode("residual", tuple(tables), parts=len(tables) // stages)
    if len(set(widths)) > 1 or sum(widths) == d:
        return TableCode("product", tuple(tables))
    if d is None:
        raise InputError(
            f"the {len(tables)} tables could be stages or parts; give --dim {widths[0]} if they "
            f"add up, or --dim {sum(widths)} if they stand side by side (in Python, "
            "load_code(tables, dim=...))"
        )
    return TableCode("residual", tuple(tables))


def _load_one(path: FilePath, d: int | None, dtype: str | None, notes: list[str]) -> Code:
    record, name = read_record(path, d, dtype, notes), input_name(path)
    if record.kind == STACK:
        return code_of_tables(record.arrays[STACK], d)
    if record.kind not in KINDS:
        raise InputError(f"{name}: holds a code of kind {record.kind!r}; upgrade vqdesign")
    try:
        code: Any = KINDS[record.kind](record)
        if record.columns and len(record.columns) != code.d:
            raise InputError(f"is damaged: it names {len(record.columns)} of {code.d} columns")
        distortion = record.attributes.get("distortion")
        distortion = float(distortion) if isinstance(distortion, Real) else None
        return replace(code, columns=record.columns, distortion=distortion)
    except KeyError as error:
        raise InputError(f"{name}: is damaged: its {record.kind} code lacks {error}") from error
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def code_bytes(path: FilePath, code: Code, report: Mapping[str, Any]) -> bytes:
    """Return the file that the extension names. Only HDF5 holds more than one table."""
    if matrix_format(path) == "h5":
        return record_bytes(code.record(), report)
    if not isinstance(code, TableCode) or code.kind != "plain":
        raise InputError(f"{path}: cannot hold a {code.kind} code; name a file that ends in .h5")
    return matrix_bytes(path, code.tables[0], report)
