"""Turn a chunk of text into numbers, or say exactly where it is at fault."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.errors import option
from vqdesign.formats.table import Piece, column_label, pick
from vqdesign.formats.text.arrow import (
    as_matrix,
    has_empty_cell,
    holds_anything,
    holds_numbers,
    parse_cells,
    parse_csv,
    text_column,
)
from vqdesign.formats.text.cells import (
    BadQuotes,
    Row,
    exact_cells,
    has_spaced_mark,
    is_comment,
    is_missing,
    is_number_like,
    is_numeric_text,
    is_value,
    lines_of,
    number_pattern,
    split_cells,
    split_rows,
)
from vqdesign.formats.text.chunks import count_line_ends, unaligned
from vqdesign.formats.text.layout import EMPTY, TEXT, Layout
from vqdesign.wording import quoted

_WIDE = 1000
_SHORT = 1 << 14
_PLAIN = re.compile(r"[-+.0-9eE\r]*")
# In any language, these are in capitals.
_SHEET_ERROR = re.compile(r"#####*|#[^-+.#\da-z\s][^a-z\s]*")
_COLOUR = re.compile(r"#[\da-fA-F]{6}(?:[\da-fA-F]{2})?")
_SPACED_MARK_LINE = re.compile(rb"\n[ \t]*[#%/]+ .*")
_MARKED_LINE = re.compile(rb"\n[ \t]*[#%/].*")


@dataclass
class ParseError(Exception):
    """What is wrong at a line of a chunk, from 0. `advice` names an option that may help."""

    line: int
    cause: str
    advice: str | None = None


@dataclass
class Converter:
    """Parses the `columns` of each chunk by pyarrow, and falls back to Python for irregular text.

    `watched` are columns that were left out as text or empty. A number in one is an error.
    """

    layout: Layout
    columns: list[int]
    watched: list[int]
    texts: list[int]  # the columns that `cells` returns
    _regular: bool = True  # so far, each line has been a row

    def parse(self, chunk: bytes) -> tuple[Floats, int] | ParseError:
        """Return the numbers and the count of lines, or else the first fault."""
        if self._regular and 0 in self.columns and b'"' not in chunk:
            if (values := self._convert(chunk, self.layout.separator, blanks=False)) is not None:
                return values, len(values)
            self._regular = False
        lines = count_line_ends(chunk)
        attempts = (self._convert(text, self.layout.separator) for text in self._cleaned(chunk))
        values = None
        with suppress(ParseError):  # found again below, with its line
            values = next((values for values in attempts if values is not None), None)
        if values is not None and b'"' in chunk:
            # An open quote in a column that is not read would swallow rows unnoticed.
            ended = chunk.endswith((b"\n", b"\r"))
            values = values if len(values) == lines + (not ended) else None
        try:
            return (self._convert_irregular(chunk) if values is None else values), lines
        except ParseError as fault:
            return fault

    def cells(self, chunk: bytes, rows: int) -> dict[int, Any]:
        """Return the `texts` of a chunk that parsed into that many rows, as Arrow arrays."""
        separator, width = self.layout.separator, self.layout.width + self.layout.padding
        if separator != " " and f'{separator} "'.encode() not in chunk:
            table = parse_cells(chunk, width, separator, self.texts)
            if table is not None and table.num_rows == rows:  # else it took a comment for a row
                return {column: table[str(column)].combine_chunks() for column in self.texts}
        starts = list(accumulate(map(len, chunk.splitlines(keepends=True)), initial=0))
        found = [
            list(islice(exact_cells(chunk, starts[row.line], separator), max(self.texts) + 1))
            for row in self._rows(chunk)
        ]
        return {column: text_column([row[column] for row in found]) for column in self.texts}

    def piece(self, chunk: bytes, values: Floats, first_line: int) -> Piece:
        def place(row: int) -> str:
            try:
                line = next(islice(self._rows(chunk), row, None)).line
            except ParseError as fault:  # pyarrow takes a last row whose quote is never closed
                line = fault.line
            return f"line {first_line + line}"

        return Piece(values, place, cells=lambda at: [r.cells[at] for r in self._rows(chunk)])

    def empty_rows(self, chunk: bytes) -> Iterator[tuple[int, bool]]:
        """Yield the line of each row, and whether it is empty. A blank line is one empty cell."""
        for line, cells in self._rows(chunk, blanks=True):
            if len(cells) > 1 or self.layout.width == 1:
                yield line, not any(cells)

    def _cleaned(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the forms of `chunk` that the parser may take as they are, the cheapest first."""
        if any(mark in chunk for mark in (b"#", b"%", b"/")):
            # A comment could pass for a row, with its mark in a column that is not read.
            marked = _SPACED_MARK_LINE if self.layout.marked else _MARKED_LINE
            chunk = marked.sub(self._unless_comment, b"\n" + chunk.replace(b"\r", b"\n"))
        yield chunk
        if self.layout.separator == " ":
            yield unaligned(chunk)

    def _unless_comment(self, marked: re.Match[bytes]) -> bytes:
        line = marked[0][1:].decode(errors="replace")
        row = Row(0, split_cells(line, self.layout.separator))
        return b"\n" if is_comment(line) and not self._is_row(line, row) else marked[0]

    def _is_row(self, line: str, row: Row) -> bool:
        """Whether a line that starts as a comment does is a row. If it could be either, refuse."""
        cells, width, spaced = row.cells, self.layout.width, has_spaced_mark(line)
        valued, struck_out = any(map(is_value, cells[1:])), is_value(cells[0].lstrip("#%/ "))
        if 0 in self.columns:  # it is a row only in order to be refused, as #N/A is
            faulty = valued or _SHEET_ERROR.fullmatch(cells[0]) is not None
            return faulty and not spaced and not struck_out and len(cells) >= width
        if spaced and struck_out and self.layout.excluded.get(0) != TEXT:
            return False
        label = is_missing(cells[0]) or _COLOUR.fullmatch(cells[0])
        if not spaced and (label or (self.layout.marked and valued)):
            return True
        # A label of several words pushes the numbers to the right.
        shifts = (0, len(cells) - width - self.layout.padding) if len(cells) >= width else ()
        under = ([cells[column + shift] for column in self.columns] for shift in shifts)
        fits = any(all(is_number_like(c) or is_missing(c) or not c for c in own) for own in under)
        if valued and (fits or not spaced):
            raise ParseError(
                row.line,
                f": {quoted(line.strip())} could be a row or a comment; if it is a row, put its "
                'label in "quotes", and if it is a comment, remove it',
            )
        return False

    def _convert(self, chunk: bytes, separator: str, blanks: bool = True) -> Floats | None:
        """Return None unless every row is as the layout says."""
        layout = self.layout
        padding = range(layout.width, layout.width + layout.padding)
        if len(self.columns) == padding.stop > _WIDE and b'"' not in chunk:
            return self._convert_wide(chunk, separator.encode(), blanks)
        is_short = len(chunk) < _SHORT and self.columns
        if is_short and (values := self._convert_short(chunk, separator)) is not None:
            return values
        texts = [*self.watched, *padding, *([] if self.columns else self.texts)]
        table = parse_csv(
            chunk, padding.stop, separator, layout.decimal, self.columns, texts, blanks
        )
        if table is None or any(holds_anything(table[str(column)]) for column in padding):
            return None
        if any(holds_numbers(table[str(c)], layout.excluded[c] == EMPTY) for c in self.watched):
            return None
        if not self.columns and all(has_empty_cell(table[str(c)]) for c in self.texts):
            return None  # with no number to fail on, an empty row would count as a row
        return as_matrix(table, len(self.columns))

    def _convert_short(self, chunk: bytes, separator: str) -> Floats | None:
        """Read a few plain rows in less time than the parser takes to start."""
        rows = [line.split(separator) for line in chunk.decode(errors="replace").split("\n")]
        rows = rows[:-1] if rows[-1] == [""] else rows
        if {len(row) for row in rows} != {self.layout.width} or b'"' in chunk:
            return None
        if chunk.count(b"\r") != chunk.count(b"\r\n") or self.layout.decimal != ".":
            return None
        cells = [row[column] for row in rows for column in self.columns]
        strays = (
            self._is_stray_number(column, row[column].strip())
            for column in self.watched
            for row in rows
        )
        if _PLAIN.fullmatch("".join(cells)) and not any(strays):
            with suppress(ValueError):
                return np.array(list(map(float, cells))).reshape(len(rows), -1)
        return None

    def _convert_wide(self, chunk: bytes, separator: bytes, blanks: bool) -> Floats | None:
        """Parse the cells as one long column, because the parser is slow to set up each."""
        width, rows = self.layout.width, [row for row in chunk.splitlines() if row or not blanks]
        if any(row.count(separator) != width - 1 for row in rows):
            return None
        table = parse_csv(
            chunk.replace(separator, b"\n"), 1, "|", self.layout.decimal, [0], [], True
        )
        if table is None or table.num_rows != len(rows) * width:  # an empty cell makes no row
            return None
        return pick(as_matrix(table, 1).reshape(-1, width), self.columns)

    def _rows(self, chunk: bytes, blanks: bool = False) -> Iterator[Row]:
        try:
            lines = lines_of(chunk.decode(errors="replace"))
            yield from split_rows(lines, self.layout.separator, 0, self._is_row, blanks)
        except BadQuotes as error:
            raise ParseError(error.args[0], f": {BadQuotes.PROBLEM}") from None

    def _convert_irregular(self, chunk: bytes) -> Floats:
        """Drop comments, empty rows and alignment, and parse what is left."""
        rows, width = list(self._rows(chunk)), self.layout.width
        if not rows:
            return np.empty((0, len(self.columns)))
        if all(len(cells) >= width and not any(cells[width:]) for _, cells in rows):
            for column in set(range(width)) - set(self.columns):
                for _, cells in rows:
                    blank = "" if self.columns else "-"  # so that the row is not empty
                    cells[column] = "0" if self._is_stray_number(column, cells[column]) else blank
            end = "\t" * self.layout.padding + "\n"
            text = "".join("\t".join(cells[:width]) + end for _, cells in rows)
            values = self._convert(text.encode(), "\t") if '"' not in text else None
            if values is not None and len(values) == len(rows):
                return values
        raise self._first_fault(self._rows(chunk))

    def _is_stray_number(self, column: int, cell: str) -> bool:
        """Whether `cell` is a number in a column that was left out for having none."""
        return column in self.watched and (
            is_value(cell) or (self.layout.excluded[column] == EMPTY and is_numeric_text(cell))
        )

    def _first_fault(self, rows: Iterator[Row]) -> ParseError:
        layout, number = self.layout, number_pattern(self.layout.decimal)
        for line, cells in rows:
            if len(cells) < layout.width or any(cells[layout.width :]):
                count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
                row = quoted(layout.separator.join(cells))
                return ParseError(
                    line, f": has {count}, not {layout.width}, in {row}; correct the row"
                )
            for column in sorted(self.columns):
                if not number.fullmatch(cells[column]):
                    where = column_label(column, layout.names)
                    return self._no_number(line, f", {where}", cells[column])
            for column in self.watched:
                if self._is_stray_number(column, cells[column]):
                    return ParseError(
                        line,
                        f", {column_label(column, layout.names)}: {quoted(cells[column])} is a "
                        "number, but the cells above it are not; correct them, or leave the "
                        f"column out with {option('columns')}",
                    )
        return ParseError(0, ": the rows from here on cannot be parsed; save the file as plain CSV")

    def _no_number(self, line: int, where: str, cell: str) -> ParseError:
        if not cell:
            return ParseError(line, f"{where}: is empty; fill it in or remove the row")
        if is_value(cell):
            how = f"write numbers in this file like -1234{self.layout.decimal}5"
            return ParseError(line, f"{where}: {quoted(cell)} is not a plain number; {how}")
        hint = (
            f"see {option('columns')}"
            if self.layout.names
            else f"see {option('columns')} and {option('header', True)}"
        )
        advice = f"correct it, or leave it out ({hint})"
        return ParseError(line, f"{where}: {quoted(cell)} is not a number", advice)
