"""Work out from its first lines how a text file is laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from vqdesign.errors import InputError, option
from vqdesign.formats.options import NoRows, ReadOptions
from vqdesign.formats.table import NumericText
from vqdesign.formats.text.cells import (
    BadQuotes,
    Row,
    find_numeric_text,
    is_comment,
    is_missing,
    is_number_like,
    is_numeric_text,
    is_value,
    split_rows,
)
from vqdesign.formats.text.header import Preamble, split_preamble, starts_with_labels
from vqdesign.wording import quoted

SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 40_000
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?")
_LIBSVM = re.compile(
    r"[-+\d.,]*(?:\s+qid:\d+)?(?:\s+\d+:[-+\d.eE]+){2,}\s*(?:#|$)|\S+ \d+:-?\d+\.\d+\s*$"
)
_PHRASES = {" ": re.compile(r"(?=.*[^\d\s.,eE+-]).* .*[^,]$"), ",": re.compile(r"[\[({].*[\])}]$")}
_PLAIN_ROWS = re.compile(r"(?:-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?(?:[,\n]|\Z))+")
EMPTY = "it is empty"
TEXT = "it holds text"


@dataclass(frozen=True)
class Layout:
    """How to parse a text file. `excluded` maps a column to the reason for leaving it out."""

    separator: str
    decimal: str
    first_line: int  # of the data, from 1
    width: int  # cells in a row, without those after a trailing separator
    padding: int  # trailing separators
    names: list[str] | None
    excluded: dict[int, str]
    notes: list[str]
    marked: bool = False  # every row starts as a comment does, so none can be one
    maybe_remark: bool = False  # as in `Table`


def find_layout(
    name: str, lines: list[str], options: ReadOptions, separators: Sequence[str] = ()
) -> Layout:
    """Work out the separator, header and decimal mark from the first whole `lines` of a file.

    Any `separators` are the only ones to choose from.
    """
    if layout := _plain_layout(name, lines[:SAMPLE_ROWS], options):
        return layout
    samples = {
        separator: sample(lines, separator) for separator in separators or _separators(lines)
    }
    for row in samples.get(",", [])[:5]:
        if _LIBSVM.match(lines[row.line - 1]) and options.columns is None:
            raise InputError(
                f"{name}, line {row.line}: has index:value pairs, as libsvm does; convert it by "
                "numpy.save('x.npy', sklearn.datasets.load_svmlight_file(FILE)[0].toarray())"
            )
    separator = _best_separator(samples)
    rows = samples[separator]
    if separator == "," and _has_one_column_of_decimals(name, rows, options.header):
        separator, rows = ";", sample(lines, ";")
    if not any(is_number_like(cell) for row in rows for cell in row.cells):
        raise _no_numbers(name, lines)
    top = split_preamble(name, lines, rows, _usual_width(rows), separator, options)
    filled = (i + 1 for row in top.body for i, cell in enumerate(row.cells[: top.width]) if cell)
    width = max(*filled, len(top.names or ()), 1)
    excluded = _excluded(top, width)
    cells = [
        cell for row in top.body for i, cell in enumerate(row.cells) if i not in excluded and cell
    ]
    decimal = _decimal_mark(name, cells, separator, lines)
    notes = top.notes + ["commas are read as decimal marks"] * any("," in cell for cell in cells)
    padding = max(0, top.width - width)
    marked = all(is_comment(lines[row.line - 1]) for row in top.body)
    cut = separator, decimal, top.first_line, width, padding
    return Layout(*cut, top.names, excluded, notes, marked, top.maybe_remark)


def _plain_layout(name: str, lines: list[str], options: ReadOptions) -> Layout | None:
    """Recognise the usual file at once: numbers between commas, below any line of names."""
    lines = lines[: max(12, _SAMPLE_CHARACTERS // len(lines[0]))] if lines else lines
    if options.header is not None or len(lines) < 2:
        return None
    rows = [Row(line, text.rstrip("\n").split(",")) for line, text in enumerate(lines, 1)]
    first, body = rows[0].cells, "".join(lines[1:])
    if {len(row.cells) for row in rows} != {len(first)} or not _PLAIN_ROWS.fullmatch(body):
        return None
    if len(first) < 3 and "." not in body:  # the commas may be decimal marks
        return None
    if all(c.isidentifier() and not (is_missing(c) or is_number_like(c)) for c in first):
        return Layout(",", ".", 2, len(first), 0, first, {}, [])
    numeric = list(range(len(first)))
    if _PLAIN_ROWS.fullmatch(lines[0]) and not starts_with_labels(name, rows, numeric, None):
        return Layout(",", ".", 1, len(first), 0, None, {}, [])
    return None


def _separators(lines: list[str]) -> list[str]:
    """A file of one column is read as if it had commas, and a space stands for tabs too."""
    text = "".join(lines) + ","
    return [mark for mark in "\t;|, " if mark in text or (mark == " " and "\t" in text)]


def _no_numbers(name: str, lines: list[str]) -> InputError:
    try:
        filled = (row for row in split_rows(lines, ",") if "".join(row.cells).strip(';|\t"'))
        rows = list(islice(filled, 2))
    except BadQuotes as error:
        return InputError(f"{name}, line {error.args[0]}: {BadQuotes.PROBLEM}")
    seen = f" (line {rows[-1].line} is {quoted(lines[rows[-1].line - 1].strip())})" if rows else ""
    cells = [cell for row in rows for cell in re.split(r"[,;\t|]", lines[row.line - 1].strip())]
    if len(rows) < 2 and not any(is_numeric_text(cell) or is_missing(cell) for cell in cells):
        return NoRows(f"{name}: has no rows of numbers{seen}")  # a header at most
    return InputError(f"{name}: has no rows of numbers{seen}; save plain numbers, one to a cell")


def sample(lines: list[str], separator: str) -> list[Row]:
    rows: list[Row] = []
    size = 0
    with suppress(BadQuotes):
        for row in islice(split_rows(lines, separator), SAMPLE_ROWS):
            rows.append(row)
            size += len(lines[row.line - 1])
            if size > _SAMPLE_CHARACTERS and len(rows) >= 12:
                break
    return rows


def _usual_width(rows: list[Row]) -> int:
    """Return the commonest number of cells. Rows of numbers count most, so titles cannot win."""
    votes: Counter[int] = Counter()
    for row in rows:
        marks = [is_number_like(cell) for cell in row.cells[:50] if cell]
        votes[len(row.cells)] += any(marks) + (any(marks) and marks[-1]) + 2 * all(marks)
    return votes.most_common(1)[0][0] if votes else 0


def _best_separator(samples: dict[str, list[Row]]) -> str:
    """Choose the separator that yields the most numbers.

    `samples` holds the first rows as each candidate splits them. A space or a comma is ruled out
    where it lies inside cells such as "Room 12" or "[1, 2]".
    """
    marks, spaced = list(samples), samples.get(" ")
    for rows in (samples[mark] for mark in marks if spaced and len(spaced[0].cells) == 1):
        widths = {len(row.cells) for row in rows}
        if len(widths) == 1 and widths != {1} and not any(map(is_value, rows[0].cells)):
            marks = [mark for mark in marks if mark != " "]  # the header has no space
    for rows in (samples[mark] for mark in "\t;|" if mark in samples):
        valued = [row.cells for row in rows if row.cells[1:] and any(map(is_value, row.cells))]
        for inner, phrase in _PHRASES.items():
            if 2 * sum(any(map(phrase.match, cells)) for cells in valued) > len(rows):
                marks = [mark for mark in marks if mark != inner]
    return max(marks, key=lambda mark: len(marks) > 1 and _fit(samples[mark], mark))


def _fit(rows: list[Row], separator: str) -> float:
    """Count the cells that are numbers when `separator` splits the rows."""
    width = _usual_width(rows)
    marks = [is_number_like(cell) for row in rows if len(row.cells) == width for cell in row.cells]
    if width == 1 and separator != ",":
        return -1
    if separator in " \t":  # "1,5 2,5" has two numbers, but "Room 12,5" has one
        numbers = [row for row in rows if len(row.cells) == width and is_number_like(row.cells[-1])]
        return sum(marks) + 0.5 * all(all(map(is_number_like, row.cells)) for row in numbers)
    return sum(marks)


def _has_one_column_of_decimals(name: str, rows: list[Row], header: bool | None) -> bool:
    """Lines such as 1,5 are two whole numbers, unless something speaks for a decimal comma."""
    texts = [",".join(row.cells) for row in rows]
    titled = bool(rows) and len(rows[0].cells) == 1 and not is_number_like(texts[0])
    body = texts[titled:]
    if not all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", text) for text in body):
        return False
    if not any("," in text for text in body):
        return False
    if any(re.match(r"-0,", text) for text in body) or (titled and header):
        return True
    padded = [text for text in body if re.search(r",0\d", text)]
    if padded and titled and header is None:
        return True
    if padded and header is None:
        raise InputError(
            f"{name}: {quoted(padded[0])} could be two numbers, or one with a decimal comma; "
            f"add a header line that names the columns, or give {option('header', False)} for two"
        )
    if titled and header is None and rows[1].line == rows[0].line + 1:
        raise InputError(
            f"{name}, line {rows[0].line}: {quoted(texts[0])} could name one column with decimal "
            f"commas (give {option('header', True)}), or be a title above two columns (give "
            f"{option('header', False)})"
        )
    return False


def _excluded(top: Preamble, width: int) -> dict[int, str]:
    unnamed = list(takewhile(_INDEX_NAME.fullmatch, top.names or ())) if width > 1 else []
    excluded = dict.fromkeys(range(len(unnamed)), "it is an unnamed index")
    for column in range(len(unnamed), width):
        cells = [row.cells[column] for row in top.body if column < len(row.cells)]
        if any(map(is_value, cells)):
            continue
        words = [
            cell for cell in cells if cell and not is_missing(cell) and not is_number_like(cell)
        ]
        if words:
            excluded[column] = NumericText(cell) if (cell := find_numeric_text(words)) else TEXT
        elif cells and not (any(cells) and all(map(is_number_like, filter(None, cells)))):
            excluded[column] = EMPTY
    return excluded


def _decimal_mark(name: str, cells: list[str], separator: str, lines: list[str]) -> str:
    commas = [cell for cell in cells if "," in cell]
    points = [cell for cell in cells if "." in cell and "," not in cell]
    if not commas and not points and separator == ";":  # whole numbers so far
        return "." if any(re.search(r"\d\.\d+\s*(;|$)", line) for line in lines) else ","
    mark, marked = (",", commas) if len(commas) > len(points) else (".", points)
    # Semicolons go with decimal commas, so there a point beside whole numbers is the doubtful mark.
    foreign = mark == "," if separator != ";" else mark == "." and len(points) < len(cells)
    if foreign and all(map(_THOUSANDS.fullmatch, marked)):
        raise InputError(
            f"{name}: the {mark!r} in {quoted(marked[0])} could mark decimals or thousands; save "
            "it with commas between the cells, decimal points and no thousands separators"
        )
    return mark
