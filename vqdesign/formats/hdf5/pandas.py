"""Frames and series that pandas saved by `to_hdf`. Nothing is ever unpickled."""

import pickletools
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import h5py

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.hdf5.datasets import read_run, slices, text_attribute
from vqdesign.formats.table import NumericText, Table, check_text_field, columnar_table, is_real
from vqdesign.formats.text.cells import is_numeric_text

_LABEL_OPCODES = ("UNICODE", "STRING", "INT", "LONG", "FLOAT")
_NUMBER_TYPES = ("int", "uint", "float", "bool")


def pandas_table(name: str, group: h5py.Group) -> Table:
    layout = text_attribute(group, "pandas_type")
    try:
        table = _table_layout if layout in ("frame_table", "series_table") else _fixed_layout
        return table(name, group)
    except InputError:
        raise
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{name}: this pandas layout cannot be read; "
            "save a frame that has rows, and one level of distinct column labels"
        ) from error


def _fixed_layout(name: str, group: h5py.Group) -> Table:
    """pandas regroups columns into one block for each type; `axis0` has their true order."""
    if text_attribute(group, "pandas_type") == "series":
        names, locations, index = [""], {"": ("values", 0)}, "index"
    else:
        names, index = _labels(name, group["axis0"]), "axis1"
        locations = {
            label: (f"block{block}_values", place)
            for block in range(int(group.attrs["nblocks"]))
            for place, label in enumerate(_labels(name, group[f"block{block}_items"]))
        }
    cells = _in_order(names, locations)
    # Dates are stored as integers, and an empty block as one placeholder, with a `value_type`.
    numeric = {
        key: group[key]
        for key, _ in cells
        if isinstance(group[key], h5py.Dataset)
        and is_real(group[key].dtype)
        and "value_type" not in group[key].attrs
    }
    length = len(next(iter(numeric.values())) if numeric else group[index])

    @cache
    def pickled_number(key: str, width: int) -> str | None:
        if text_attribute(group[key], "PSEUDOATOM") != "object":
            return None
        return _number_in_pickle(read_run(name, group[key])[0].tobytes(), width)

    def parts(keys: set[str], run: range) -> Iterator[dict[str, Numbers]]:
        for column in () if run.start else unreadable:
            key = cells[column][0]
            if cell := pickled_number(key, sum(other == key for other, _ in cells)):
                table.excluded[column] = NumericText(cell)
        runs = slices(name, [numeric[key] for key in keys], run)
        return (dict(zip(keys, arrays, strict=True)) for arrays in zip(*runs, strict=True))

    unreadable = [column for column, (key, _) in enumerate(cells) if key not in numeric]
    table = columnar_table(name, names, cells, unreadable, length, parts)
    return table


def _number_in_pickle(pickled: bytes, width: int) -> str | None:
    """Return a cell that shows one of a block's `width` columns of objects to be numbers."""
    opcodes = [(op.name, value) for op, value, _ in islice(pickletools.genops(pickled), 2000)]
    kinds = [kind for kind, _ in opcodes]
    items = opcodes[kinds.index("EMPTY_LIST") + 1 :] if "EMPTY_LIST" in kinds else []
    if kinds.count("BUILD") > 2:  # the block and its type take one each
        return "array([...])"
    texts = [str(value) for kind, value in items if any(k in kind for k in _LABEL_OPCODES)]
    found = list(filter(is_numeric_text, texts))
    return found[0] if 2 * width * len(found) > len(texts) else None


def _table_layout(name: str, group: h5py.Group) -> Table:
    """One record for each row. The column labels exist only inside pickles."""
    records = group["table"]
    fields = [field for field in records.dtype.names if field != "index"]
    locations = {
        label: (field, place)
        for field in fields
        for place, label in enumerate(_pickled_labels(records.attrs[f"{field}_kind"]))
    }
    names = _pickled_labels(group.attrs["non_index_axes"])[1:]  # after the number of the axis
    cells = _in_order(names, locations)
    numeric = {
        field
        for field in fields
        if (text_attribute(records, f"{field}_dtype") or "").startswith(_NUMBER_TYPES)
        and text_attribute(records, f"{field}_meta") != "category"
    }
    # The levels of a row index are stored as columns.
    levels = _pickled_labels(levels) if isinstance(levels := group.attrs["levels"], bytes) else []

    def parts(keys: set[str], run: range) -> Iterator[dict[str, Numbers]]:
        return ({key: block[key] for key in keys} for block in slices(name, [records], run)[0])

    unreadable = [column for column, (field, _) in enumerate(cells) if field not in numeric]
    texts = [field for field in fields if records.dtype[field].base.kind == "S"]
    table = columnar_table(name, names, cells, unreadable, len(records), parts, texts)
    for column in unreadable if len(records) else ():
        if names[column] not in levels:
            check_text_field(table, column, read_run(name, records, 0, slice(200)), *cells[column])
    table.excluded |= {names.index(level): "it is part of the index" for level in levels}
    return table


def _in_order(names: list[str], locations: dict[str, tuple[str, int]]) -> list[tuple[str, int]]:
    if sorted(names) != sorted(locations):
        raise ValueError("the labels do not match the stored columns")
    return [locations[label] for label in names]


def _labels(name: str, dataset: h5py.Dataset) -> list[str]:
    return [_as_label(label) for label in read_run(name, dataset).tolist()]


def _pickled_labels(pickled: bytes) -> list[str]:
    """Return the strings and numbers in a pickle, by reading its opcodes without running them."""
    return [
        _as_label(value)
        for opcode, value, _ in pickletools.genops(bytes(pickled))
        if any(kind in opcode.name for kind in _LABEL_OPCODES)
    ]


def _as_label(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
