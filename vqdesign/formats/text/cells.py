"""Split text into cells, and tell numbers from words. Slower than pyarrow, but lenient."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

# What is meant as a number, even if it cannot be read as one: 1,234.5, (3), 12%, −4 or [1.
# A column of these is refused, never dropped as text. Valid for both `re` and pyarrow.
NUMBER_LIKE_PATTERN = (
    r"""^[-+−–(\[{'"$€£\s]*"""
    r"(?:\d+(?:[.,'’ \xa0" + "\u202f" + r"]\d{3})*(?:\.\d*|,\d+)?|[.,]\d+)(?:[eEdD][-+]?\d+)?"
    r"""[-)\]}'";%$€£\s]*$"""
)
_NUMBER_LIKE = re.compile(NUMBER_LIKE_PATTERN + r"|^[-+]?(?:nan|inf|infinity)$", re.IGNORECASE)
_MISSING = re.compile(
    r"n[/.]?[ad]\.?|null|nil|none|missing|unknown|[-–—?.*]+|\\n|<na>|#(?:n/a|[a-z/0]+[!?])", re.I
)
_DIGITS = r"[-+−]?(?:\d[\d.,]*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMERIC_TEXT_FORMS = (
    rf"^(?:[^\w#]*|[A-Z]{{3}} |[A-Z]{{1,2}}\$ ?|(?:kr|Rs)\.? ?){_DIGITS}(?<![.,])"  # <5, USD 5
    r"\s*(?:[^\d\s._-][^\d\s]{0,11}|[a-zµ/^]{0,6}[m^][23])?$",  # 5 kg, 5°, 5 m/s^2
    r"(?<![\w.,:/])(?<![a-zA-Z]-)\d+[.,]\d+(?![.,]?\d|\.\w)",  # any fraction that stands alone
    rf"^[\w.]+ ?[(=]\[?{_DIGITS}[\])]*$",  # int64(5), x=5
    rf"[\[(]\s*{_DIGITS}[\s,]+{_DIGITS}|^{_DIGITS}(?:[\s;|]+{_DIGITS})+$",  # a list
    rf"^\d+:(?![0-5]\d$){_DIGITS}$",  # 3:0.5, but not a time of day
    r"^\w+:-?\d+\.\d+$",  # height:1.5
    r"^(?i:true|false)$",  # every other format reads these as 1 and 0
    r"^(?:\d+/\d+|0x[\da-fA-F]+|\d{1,3}(?:_\d{3})+|\(?-?\d+[-+]\d+[ij]\)?)$",
)
_NUMERIC_TEXT = re.compile("|".join(_NUMERIC_TEXT_FORMS))
_DATE = re.compile(r"\d+(?:\.\d+){2,}|\d+ ?(?:st|nd|rd|th|[ap]m|[AP]M)")  # or a version, or a rank
_ITEM = r"(?:[-+\d.,\s…]++|[eE](?=[-+\d])|-?(?:nan|inf|NaN|Infinity)|NULL|None|np\.\w+\([^()]*\))"
_LIST = re.compile(
    r"\s*(?:\[(.*)\]|\{(.*)\}|\((.*, .*)\)|(?:array|tensor)\(\[(.*)\](?:,\s*\w+=[^,]+)*\))\s*", re.S
)
_ITEMS = re.compile(rf"(?=.*\d){_ITEM}*+", re.S)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_COMMENT = re.compile(r"\s*(?:#|%|//)")


class Row(NamedTuple):
    """A row's cells, and the number of the line where it starts."""

    line: int
    cells: list[str]


class BadQuotes(Exception):
    """A quoted cell never ends. The argument is the line where its row starts."""

    PROBLEM = "a quote is opened and not closed; correct it"


@lru_cache(1 << 14)  # working out a layout asks about each cell several times
def is_number_like(cell: str) -> bool:
    return _NUMBER_LIKE.match(cell) is not None


def is_value(cell: str) -> bool:
    """Like `is_number_like`, but False for "nan" and "inf", which may be words in a text column."""
    return is_number_like(cell) and not cell[-1].isalpha()


def is_numeric_text(cell: str) -> bool:
    """Whether `cell` is numbers that are written as text. Dates and names such as S1 are not."""
    return _NUMERIC_TEXT.search(cell[:100]) is not None and not _DATE.fullmatch(cell)


def find_numeric_text(cells: list[str]) -> str | None:
    """Return a cell that shows a column of text to be mostly numbers, if it is."""
    words = [cell for cell in cells if cell and not is_missing(cell)]
    found = list(filter(is_numeric_text, words))
    return found[0] if 2 * len(found) > len(words) else None


def list_items(cell: str) -> list[str]:
    """Split a cell such as [1, 2], {1,2} or NumPy's [1. 2.]. Any other cell has no items."""
    found = _LIST.fullmatch(cell)
    inner = _NUMPY_SCALAR.sub(r"\1", found[found.lastindex or 0]) if found else ""
    return [item.strip() for item in inner.split(",")] if "," in inner else inner.split()


def is_list(cell: str) -> bool:
    """Whether `cell` is meant as a list of numbers, even if some are missing.

    A footnote such as [1], or R's row label [1,], is not.
    """
    found = _LIST.fullmatch(cell)
    inner = found[found.lastindex or 0] if found else ""
    return _ITEMS.fullmatch(inner) is not None and not inner.strip(", ").isdecimal()


def is_missing(cell: str) -> bool:
    """Whether `cell` is what some program writes in place of a number."""
    return _MISSING.fullmatch(cell) is not None


def is_comment(line: str) -> bool:
    """Whether `line` starts as a comment does. So do rows that start with #N/A or #ff0000."""
    return _COMMENT.match(line) is not None


def has_spaced_mark(line: str) -> bool:
    """Whether a comment marker stands alone, as in "# note" but not "#N/A"."""
    return not line.split(maxsplit=1)[0].strip("#%/")


def number_pattern(decimal: str) -> re.Pattern[str]:
    """Match the finite numbers that the parser reads."""
    return re.compile(rf"[-+]?(?:\d+[{decimal}]?\d*|[{decimal}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def lines_of(text: str) -> list[str]:
    return io.StringIO(text, newline=None).readlines()


def split_cells(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]


def split_rows(
    lines: list[str],
    separator: str,
    first_line: int = 1,
    is_row: Callable[[str, Row], bool] = lambda line, _: not has_spaced_mark(line),
    blanks: bool = False,
) -> Iterator[Row]:
    """Yield each row that is no comment, with its cells stripped. Empty rows need `blanks`.

    A `separator` of " " stands for any run of white space. `is_row` tells whether a line that
    starts as a comment does is a row: by default, unless a space follows its mark.
    """
    numbered = enumerate(lines, first_line)
    for number, line in numbered:
        cells = split_cells(line, separator)
        if is_comment(line) and not is_row(line, Row(number, cells)):
            continue
        if '"' in line:
            cells = [cell.strip() for cell in _quoted_cells(number, line, numbered, separator)]
        if blanks or any(cells) or line.strip() == '""':  # how pandas writes a lone missing value
            yield Row(number, cells)


def exact_cells(chunk: bytes, start: int, separator: str) -> Iterator[bytes | None]:
    """Yield the cells of the row at `start`, unstripped. An empty one with no quotes is None."""
    mark = re.escape(separator.encode())
    lead, stop = (rb"[ \t]*", rb"\s") if separator == " " else (b"", mark + rb"\r\n")
    cell = re.compile(rb'%s(?: *"((?:[^"]++|"")*+)")?([^%s]*)' % (lead, stop))
    while found := cell.match(chunk, start):
        yield (found[2] or None) if found[1] is None else found[1].replace(b'""', b'"') + found[2]
        start = found.end() + 1


def _quoted_cells(
    number: int, line: str, later: Iterator[tuple[int, str]], separator: str
) -> list[str]:
    """Split `line`, which takes in `later` lines while a quoted cell is open."""
    taken = [line.strip() + "\n" if separator == " " else line]

    def source() -> Iterator[str]:
        yield taken[0]
        for _, more in later:
            taken.append(more)
            yield more
        raise BadQuotes(number)

    try:
        cells = next(csv.reader(source(), delimiter=separator, skipinitialspace=True))
        if len(taken) > 1:  # two stray quotes must not swallow the rows between them
            next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise BadQuotes(number) from error
    return cells
