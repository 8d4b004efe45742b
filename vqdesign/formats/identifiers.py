"""Refuse a column that identifies, labels or counts the rows, and so is no coordinate."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import option
from vqdesign.formats.blocks import Block
from vqdesign.formats.columns import refuse_numeric_text
from vqdesign.formats.names import COMMENT_MARK, may_be_remark
from vqdesign.formats.options import NeedsOption
from vqdesign.formats.table import Table, column_label

# Matched against a heading's words, in lower case with one space between them.
_IDENTIFIER = re.compile(
    r"(?:.* )?(?:(?:[upg]|uu|user|item|row|obj|object|sample|doc|image|movie|customer|patient"
    r"|product|order|session|store|device|account|student|employee|player|track|node)?ids?"
    r"|identifier|idx|index|key|no|nr|number|serial|code|zip|unnamed|(?:class)?labels?|lbl|class"
    r"|classes|category|cluster|group|target|outcome|species|type|digit|subject|speaker|fold)"
    r"|(?:id|idx|label) .*|(?:row|line|record) ?num|name|user|item|patient|participant|#"
)
# Of those, the words that are as likely in a sentence.
_PROSE = {"code", "key", "name", "no", "number", "serial", "type"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|^#$")
_FIRST_ROWS = 64
COUNTS_ROWS = "counts the rows"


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
