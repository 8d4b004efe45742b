"""Load a code from its file or files, and give the bytes that save it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from vqdesign.codes import registry
from vqdesign.codes.code import Code
from vqdesign.codes.tables import code_of_tables, recompose, structure_of
from vqdesign.errors import InputError, about
from vqdesign.formats.code_file import STACK, read_record, record_bytes
from vqdesign.formats.matrices import matrix_bytes
from vqdesign.formats.names import column_order
from vqdesign.formats.stream import input_name
from vqdesign.formats.suffixes import FilePath, matrix_format


def load(paths: Sequence[FilePath], d: int | None, dtype: str | None, notes: list[str]) -> Code:
    """Return the code in one file, or the one that has a table in each of several."""
    codes = [_load_one(path, d, dtype, notes) for path in paths]
    if len(codes) == 1:
        return codes[0]
    for path, code in zip(paths, codes, strict=True):
        if not code.is_bare:
            raise InputError(f"{input_name(path)}: holds a whole code; give it alone")
    return _with_names(code_of_tables([code.tables[0] for code in codes], d), codes, paths)


def _with_names(whole: Code, given: list[Code], paths: Sequence[FilePath]) -> Code:
    """Put each part's stages in the order of the first that has names, and join those names."""
    tables, names, count = list(whole.tables), list[str](), structure_of(whole).stages
    for start in range(0, len(given), count):
        stages = range(start, start + count)
        first = next((t for t in stages if given[t].columns), start)
        for t in stages:
            files = input_name(paths[t]), input_name(paths[first])
            if order := column_order(given[t].columns, given[first].columns, *files, renamed=True):
                tables[t] = tables[t].take(order, axis=1)
        names += given[first].columns or ()
    # Parts that repeat a heading, such as c0,c1 in every file, do not name the vector's columns.
    columns = tuple(names) if len(set(names)) == whole.d else None
    return replace(recompose(whole, tables), columns=columns)


def _load_one(path: FilePath, d: int | None, dtype: str | None, notes: list[str]) -> Code:
    record, name = read_record(path, d, dtype, notes), input_name(path)
    if record.kind == STACK:
        return code_of_tables(record.arrays[STACK], d)
    with about(name):
        return registry.build(record)


def hdf5_file(code: Code, report: Mapping[str, Any]) -> bytes:
    """Return our own file of a code, with the names of its columns and its design's report."""
    return record_bytes(code.record()._replace(columns=code.columns), report)


def code_bytes(path: FilePath, code: Code, report: Mapping[str, Any]) -> bytes:
    """Return the file that the extension names. Only HDF5 holds more than one table."""
    if matrix_format(path) == "h5":
        return hdf5_file(code, report)
    if not code.is_one_table:
        raise InputError(f"{path}: cannot hold {code.noun}; name a file that ends in .h5")
    return matrix_bytes(path, code.tables[0], report)
