"""Load a code from its file or files, and give the bytes that save it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats, Numbers
from vqdesign.codec.code import Code, TableCode
from vqdesign.errors import InputError
from vqdesign.formats.code_file import STACK, Record, read_record, record_bytes, table_names
from vqdesign.formats.matrices import matrix_bytes
from vqdesign.formats.stream import input_name
from vqdesign.formats.suffixes import FilePath, matrix_format
from vqdesign.sources.columns import as_column_weights
from vqdesign.sources.validation import as_count, as_vectors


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
    from vqdesign.codec.network import from_record  # here, as the other kinds need no compiler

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
    tables: list[Floats] = []
    for path, code in zip(paths, codes, strict=True):
        if not isinstance(code, TableCode) or not code.is_bare:
            raise InputError(f"{input_name(path)}: holds a whole code; give it alone")
        tables += code.tables
    return code_of_tables(tables, d)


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
        return KINDS[record.kind](record)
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
