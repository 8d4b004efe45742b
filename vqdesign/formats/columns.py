"""Settle which columns of a table are coordinates, and which holds the weights."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from vqdesign.errors import InputError, option
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.reduced import coordinate_count
from vqdesign.formats.table import NestedNumbers, NumericText, Table, column_label
from vqdesign.wording import listed, quoted

_WEIGHT = re.compile(
    r"(?:(?:sample|sampling|row|instance|case|obs|observation|survey|freq|frequency)[ _.-]?)?"
    r"weights?",
    re.IGNORECASE,
)


class ColumnChoice(NamedTuple):
    """The coordinates' columns in order, the weights' column, and notes on those left out."""

    coordinates: Sequence[int]
    weight: int | None
    notes: list[str]


def choose_columns(table: Table, options: ReadOptions) -> ColumnChoice:
    """Take the columns that the user lists, or else the only column of lists, or else all that
    the reader did not exclude.
    """
    described = table.names or table.excluded or table.lists or table.reserved
    if not (described or options.weights or options.columns is not None):
        return ColumnChoice(range(table.width), None, [])  # a row of pictures is too wide to list
    weight = None
    if options.weights is not None and not table.weighted:
        weight = _find(table, options.weights.strip(), option("weights"))
        if weight in table.lists:
            raise InputError(f"{table.name}: {table.label(weight)} holds lists, not weights")
    if options.columns is not None:
        chosen = [column for column in listed_columns(table, options.columns) if column != weight]
        notes = []
    else:
        excluded = table.excluded | _cell_distortion(table)
        taken = {weight, *table.reserved}
        free = [column for column in range(table.width) if column not in taken]
        numbers = [column for column in free if column not in excluded]
        if chosen := _only_list(table):
            left = [column_label(column, table.names) for column in free if column not in chosen]
            note = f"the vectors are {table.label(chosen[0])}; left out {listed(left)}"
            notes = [note] * bool(left)
        else:
            refuse_numeric_text(table)
            chosen = numbers
            notes = [
                f"left out {column_label(column, table.names)}: {why}"
                for column, why in sorted(excluded.items())
                if column not in taken
            ]
        for column in sorted(set(weight_columns(table.names)) & set(numbers) - set(table.lists)):
            label, heading = column_label(column, table.names), (table.names or [])[column]
            named = column + 1 if " " in heading else heading.lower()
            raise NeedsOption(
                f"{table.name}: {label} could be the rows' weights or a coordinate",
                f"give {option('weights', named)}, or list the coordinates with "
                f"{option('columns')}",
            )
    if not chosen:
        way = f"; a kept column is one only if {option('columns')} lists it" * bool(table.kept)
        raise InputError(f"{table.name}: has no column of numbers left to take as coordinates{way}")
    return ColumnChoice(table.expanded(chosen), weight, notes)


def _only_list(table: Table) -> list[int]:
    """Return the column of lists, if there is one. Several are refused."""
    every = [column for column in table.lists if column not in table.excluded]
    if len(every) == 1 and every[0] in table.kept:  # as a design on the same file saw it
        return every
    lists = [column for column in every if column not in table.reserved]
    if lists[1:]:
        raise NeedsOption(
            f"{table.name}: {listed(list(map(table.label, lists)))} all hold lists of numbers",
            f"choose the vectors with {option('columns')}",
        )
    return lists


def weight_columns(names: Sequence[str] | None) -> list[int]:
    """Return the columns that are headed as the rows' weights, such as `sample_weight`."""
    return [column for column, name in enumerate(names or ()) if _WEIGHT.fullmatch(name)]


def refuse_numeric_text(table: Table) -> None:
    for column, cell in table.excluded.items():
        if column in table.reserved:
            continue
        if isinstance(cell, NestedNumbers):
            raise NeedsOption(
                f"{table.name}: {table.label(column)} holds nested numbers, {quoted(cell)}",
                f"save each vector as one flat list, or choose others with {option('columns')}",
            )
        if isinstance(cell, NumericText):
            raise NeedsOption(
                f"{table.name}: {column_label(column, table.names)} holds numbers that are "
                f"written as text, such as {quoted(cell)}",
                "save each as a plain number in a column of its own, or leave it out by "
                f"listing the coordinates with {option('columns')}",
            )


def _cell_distortion(table: Table) -> dict[int, str]:
    """The output of `partition` ends with a column that is neither coordinate nor weight."""
    is_partition = 0 < coordinate_count(table) == table.width - 2
    return {table.width - 1: "it is each cell's distortion"} if is_partition else {}


def listed_columns(table: Table, text: str, name: str = "columns") -> list[int]:
    """Return the stored columns that `text` lists, which is the value of the option `name`."""
    columns: list[int] = []
    for item in [text] if _named(table, text) else map(str.strip, text.split(",")):
        if (span := re.fullmatch(r"(\d+)-(\d*)", item)) and not _named(table, item):
            first = _find(table, span[1], option(name))
            last = _find(table, span[2], option(name)) if span[2] else table.width - 1
            if last < first:
                raise InputError(f"{option(name)}: the range {item} runs backwards")
            columns += range(first, last + 1)
        else:
            columns.append(_find(table, item, option(name)))
    if len(set(columns)) < len(columns):
        raise InputError(f"{option(name)}: {quoted(text)} names a column twice")
    return columns


def _named(table: Table, name: str) -> list[int]:
    names = list(enumerate(table.names or ())) if name else []
    exact = [column for column, label in names if label == name]
    return exact or [column for column, label in names if label.casefold() == name.casefold()]


def _find(table: Table, item: str, parameter: str) -> int:
    """A number counts columns from 1, even where the headings are numbers too."""
    if item.isdecimal() and len(item) < 20 and 1 <= int(item) <= table.width:
        return int(item) - 1
    matches = _named(table, item) if item != "0" else []
    if len(matches) > 1:
        raise InputError(
            f"{table.name}: {parameter}: several columns are named {quoted(item)}; give a number"
        )
    if not matches:
        names = f", named {listed(list(map(quoted, table.names)))}" if table.names else ""
        raise InputError(
            f"{table.name}: {parameter}: has no column {quoted(item)}; "
            f"its columns are numbered 1 to {table.width}{names}"
        )
    return matches[0]
