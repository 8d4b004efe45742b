"""Settle which columns of a table are coordinates, and which holds the weights."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.blocks import Block
from vqdesign.formats.names import COMMENT_MARK, may_be_remark
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.reduced import coordinate_count
from vqdesign.formats.table import NestedNumbers, NumericText, Table, column_label
from vqdesign.wording import listed, quoted

# Matched against a heading's words, in lower case with one space between them.
_IDENTIFIER = re.compile(
    r"(?:.* )?(?:(?:[upg]|uu|user|item|row|obj|object|sample|doc|image|movie|customer|patient"
    r"|product|order|session|store|device|account|student|employee|player|track|node)?ids?"
    r"|identifier|idx|index|key|no|nr|number|serial|code|zip|unnamed|(?:class)?labels?|lbl|class"
    r"|classes|category|cluster|group|target|outcome|species|type|digit|subject|speaker|fold)"
    r"|(?:id|idx|label) .*|(?:row|line|record) ?num|name|user|item|patient|participant|#"
)
_WEIGHT = re.compile(
    r"(?:(?:sample|sampling|row|instance|case|obs|observation|survey|freq|frequency)[ _.-]?)?"
    r"weights?",
    re.IGNORECASE,
)
# Of those, the words that are as likely in a sentence.
_PROSE = {"code", "key", "name", "no", "number", "serial", "type"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|^#$")
_FIRST_ROWS = 64
COUNTS_ROWS = "counts the rows"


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


def without_identifiers(
    table: Table, columns: Sequence[int], blocks: Iterable[Block]
) -> Iterator[Block]:
    """Yield `blocks`, the rows of `columns`, refusing a column that identifies or counts them."""
    given, counters = table.names or [], None
    names = [given[column] if column < len(given) else "" for column in columns] if given else None
    names = names and [COMMENT_MARK * table.maybe_remark + name for name in names]
    for block in blocks:
        if counters is None:
            refuse_numeric_text(table)
            refuse_identifier(table, columns, find_identifier(block.rows, names))
            counters = ShuffledCounters(block.rows)
        counters.add(block.rows)
        yield block
    refuse_identifier(table, columns, counters.found() if counters else None)


def _without_prose(remark: Sequence[str], rows: Numbers) -> list[str]:
    """Blank the words of a comment such as "# test code", where nothing shows them to be names.

    A column of whole numbers beside fractions shows it, and so does a word such as x or f1.
    """
    words = [name.removeprefix(COMMENT_MARK) for name in remark]
    are_words = all(len(word) > 1 and word.replace(" ", "").isalpha() for word in words)
    if not (are_words and _are_whole(rows).all()):
        return words
    return ["" if word.split()[-1].lower() in _PROSE else word for word in words]


def refuse_identifier(table: Table, columns: Sequence[int], found: tuple[int, str] | None) -> None:
    """`found` is the identifier's place among `columns`, and what gives it away."""
    if found:
        place, why = found
        others = _column_ranges([*columns[:place], *columns[place + 1 :]])
        ways = [f"{others} leaves it out"] * bool(others) + [f"{_column_ranges(columns)} keeps it"]
        raise NeedsOption(
            f"{table.name}: {column_label(columns[place], table.names)} {why}",
            f"list the coordinates with {option('columns')}: {', and '.join(ways)}",
        )


def _column_ranges(columns: Sequence[int]) -> str:
    """Return columns as --columns takes them."""
    runs = [
        [c + 1 for _, c in run] for _, run in groupby(enumerate(columns), lambda p: p[1] - p[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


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


def find_identifier(rows: Numbers, names: Sequence[str] | None) -> tuple[int, str] | None:
    """Return the first column of `rows` that labels or counts them, and the reason to think so."""
    may_count = rows.dtype.kind == "f" and len(rows) > 2
    if not (names or may_count):
        return None
    if names and may_be_remark(tuple(names)):
        names = _without_prose(names, rows)
    first = rows[:_FIRST_ROWS]
    whole = np.flatnonzero(_are_whole(first))
    if names and all(name == f"x{axis}" for axis, name in enumerate(names, 1)):
        return None  # a stage's table
    for column, name in ((c, names[c]) for c in whole.tolist() if names):
        heading = " ".join(_WORDS.findall(name)).lower()
        if _IDENTIFIER.fullmatch(heading) and _are_whole(rows[:, column]):
            return column, "could be an identifier or a label"
    if not (may_count and len(whole)):
        return None
    ordered = np.sort(first[:, whole], axis=0)
    for column in whole[(ordered[1:] > ordered[:-1]).all(axis=0)].tolist():
        if _counts(rows[:, column].astype(np.float64)) and not _are_whole(rows).all():
            return column, COUNTS_ROWS
    return None


def _are_whole(values: Numbers) -> Numbers:
    return np.all(values == (np.floor(values) if values.dtype.kind == "f" else values), axis=0)


def _counts(values: Numbers) -> bool:
    """Whether they are consecutive, or rise mostly by 1, as after some rows were dropped."""
    steps = np.diff(values)
    if len(values) < 8:  # a few are consecutive by chance, unless they are also in order
        return bool((steps == 1).all() and (len(values) > 3 or values[0] in (0, 1)))
    rising = steps.min() > 0 and np.median(steps) == 1
    return bool(rising or (np.diff(np.sort(values)) == 1).all())


class ShuffledCounters:
    """Finds a column that counts the rows in any order, which no single block can show.

    It follows the columns whose `first` rows are distinct whole numbers beside fractions. They
    count the rows if their range and their sum are those of consecutive numbers.
    """

    def __init__(self, first: Numbers) -> None:
        first = first[:_FIRST_ROWS]
        whole = _are_whole(first)
        columns = [] if whole.all() else np.flatnonzero(whole).tolist()
        self._summaries = {  # the least, the greatest and the sum
            column: (math.inf, -math.inf, 0.0)
            for column in columns
            if len(set(first[:, column].tolist())) == len(first)
        }
        self._count = 0

    def add(self, rows: Numbers) -> None:
        self._count += len(rows)
        for column, (low, high, total) in self._summaries.items():
            own = rows[:, column].astype(np.float64)
            self._summaries[column] = min(low, own.min()), max(high, own.max()), total + own.sum()

    def found(self) -> tuple[int, str] | None:
        for column, (low, high, total) in self._summaries.items():
            mean = total / self._count
            if high - low + 1 == self._count >= 8 and math.isclose(mean, (low + high) / 2):
                return column, COUNTS_ROWS
        return None
