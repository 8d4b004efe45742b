"""Settle which columns of a table are coordinates, and which holds the weights."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from vqdesign.errors import InputError, option
from vqdesign.formats.blocks import Block
from vqdesign.formats.identifiers import ShuffledCounters, find_identifier
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.table import Disguised, Table, column_label
from vqdesign.wording import listed, quoted


class Choice(NamedTuple):
    coordinates: Sequence[int]
    weight: int | None
    notes: list[str]


def choose_columns(table: Table, options: ReadOptions) -> Choice:
    if not (table.names or table.unwanted or options.weights or options.columns is not None):
        return Choice(range(table.width), None, [])  # a row of pictures is too wide to list
    weight = None
    if options.weights is not None and not table.weighted:
        weight = _find(table, options.weights.strip(), option("weights"))
    if options.columns is not None:
        chosen = [column for column in _listed_columns(table, options.columns) if column != weight]
        notes = []
    else:
        unwanted = table.unwanted | _cell_distortion(table)
        refuse_disguised(table)
        chosen = [c for c in range(table.width) if c != weight and c not in unwanted]
        notes = [
            f"left out {column_label(column, table.names)}: {why}"
            for column, why in sorted(unwanted.items())
            if column != weight
        ]
        for column in set(_named(table, "weight")) & set(chosen):
            label = column_label(column, table.names)
            raise NeedsOption(
                f"{table.name}: {label} could be the rows' weights or a coordinate",
                f"give {option('weights', 'weight')}, or list the coordinates with "
                f"{option('columns')}",
            )
    if not chosen:
        raise InputError(f"{table.name}: has no column of numbers left to take as coordinates")
    return Choice(chosen, weight, notes)


def refuse_disguised(table: Table) -> None:
    for column, cell in table.unwanted.items():
        if isinstance(cell, Disguised):
            raise NeedsOption(
                f"{table.name}: {column_label(column, table.names)} holds numbers that are "
                f"written as text, such as {quoted(cell)}",
                "save each as a plain number in a column of its own, or leave it out by "
                f"listing the coordinates with {option('columns')}",
            )


def without_identifiers(
    table: Table, columns: Sequence[int], blocks: Iterable[Block]
) -> Iterator[Block]:
    """Yield `blocks`, the rows of `columns`, refusing a column that identifies or counts them."""
    given, counters = table.names or [], None
    names = [given[column] if column < len(given) else "" for column in columns] if given else None
    for block in blocks:
        if counters is None:
            refuse_disguised(table)
            refuse_identifier(table, columns, find_identifier(block.rows, names))
            counters = ShuffledCounters(block.rows)
        counters.add(block.rows)
        yield block
    refuse_identifier(table, columns, counters.found() if counters else None)


def refuse_identifier(table: Table, columns: Sequence[int], found: tuple[int, str] | None) -> None:
    """`found` is the identifier's place among `columns`, and what gives it away."""
    if found:
        place, why = found
        others = _spans([*columns[:place], *columns[place + 1 :]])
        ways = [f"{others} leaves it out"] * bool(others) + [f"{_spans(columns)} keeps it"]
        raise NeedsOption(
            f"{table.name}: {column_label(columns[place], table.names)} {why}",
            f"list the coordinates with {option('columns')}: {', and '.join(ways)}",
        )


def _spans(columns: Sequence[int]) -> str:
    """Return columns as --columns takes them."""
    runs = [
        [c + 1 for _, c in run] for _, run in groupby(enumerate(columns), lambda p: p[1] - p[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _cell_distortion(table: Table) -> dict[int, str]:
    """The output of `partition` ends with a column that is neither coordinate nor weight."""
    written = [*(f"x{axis + 1}" for axis in range(table.width - 2)), "weight", "distortion"]
    return {table.width - 1: "it is each cell's distortion"} if table.names == written else {}


def _listed_columns(table: Table, text: str) -> list[int]:
    columns: list[int] = []
    for item in [text] if _named(table, text) else map(str.strip, text.split(",")):
        if (span := re.fullmatch(r"(\d+)-(\d*)", item)) and not _named(table, item):
            first = _find(table, span[1], option("columns"))
            last = _find(table, span[2], option("columns")) if span[2] else table.width - 1
            if last < first:
                raise InputError(f"{option('columns')}: the range {item} runs backwards")
            columns += range(first, last + 1)
        else:
            columns.append(_find(table, item, option("columns")))
    if len(set(columns)) < len(columns):
        raise InputError(f"{option('columns')}: {quoted(text)} names a column twice")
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
