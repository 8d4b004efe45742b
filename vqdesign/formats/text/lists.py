"""Find the cells that hold a whole vector, such as [1,2,3] from pgvector or pandas."""

import re
from dataclasses import replace
from typing import NamedTuple

from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.text.cells import Row, is_list, is_missing, lines_of, list_items
from vqdesign.formats.text.layout import Layout, find_layout, sample

# A cell in quotes, or one in brackets. Matching the first kind passes over the brackets inside it.
_QUOTED = rb'(?<![^,;|\s])"((?:[^"]++|"")*+)"'  # the mark in 5" opens no cell
_BRACKETED = rb'([\[{][^\]}\[{"\r\n]*+[\]}]|\([^()"\r\n]*+\))'
_CELL = re.compile(rb"%s|(?<![^,;|\s])%s(?![^,;|\s])" % (_QUOTED, _BRACKETED))
_MAY_HOLD_LISTS = re.compile(rb"[\[{(]")
_STAND_IN = "-987654321e98"  # a number with no decimal mark, so that it suggests no layout


class ListLayout(NamedTuple):
    """A layout, the length of the lists in each column of them, and the lines that it rests on.

    If `bare`, lists that hold the separator have no quotes, and `quote_lists` must add them.
    """

    layout: Layout
    widths: dict[int, int]
    lines: int
    bare: bool


def find_lists(name: str, top: bytes, options: ReadOptions) -> ListLayout | None:
    """Work out the layout as if each list in `top` were one number, if a column holds lists."""
    lists: list[str] = []
    bare: list[str] = []

    def hidden(cell: re.Match[bytes]) -> bytes:
        if not is_list(text := (cell[1] or cell[2] or b"").decode(errors="replace")):
            return cell[0]
        lists.append(text)
        bare.extend([text] if cell[2] else [])
        return f"{_STAND_IN}{len(lists) - 1}".encode()

    shown = _CELL.sub(hidden, top) if _MAY_HOLD_LISTS.search(top) else top
    if not lists:
        return None
    lines = lines_of(shown.decode(errors="replace"))
    try:
        layout = find_layout(name, lines, options, _even_separators(lines))
    except InputError as error:
        if _STAND_IN not in error.message:
            raise
        raise InputError(re.sub(rf"{_STAND_IN}\d+", "[...]", error.message.marked)) from None
    rows, widths = sample(lines[layout.first_line - 1 :], layout.separator), {}
    for column in range(layout.width):
        cells = [cell for row in rows for cell in row.cells[column : column + 1]]
        cells = [cell for cell in cells if cell and not is_missing(cell)]
        found = [number for cell in cells if (number := cell.removeprefix(_STAND_IN)) != cell]
        if found and 2 * len(found) >= len(cells) and found[0].isdecimal():
            widths[column] = len(list_items(lists[int(found[0])]))
    layout = replace(layout, excluded={c: w for c, w in layout.excluded.items() if c not in widths})
    quoting = any(layout.separator in text for text in bare)
    return ListLayout(layout, widths, len(lines), quoting) if widths else None


def _even_separators(lines: list[str]) -> list[str]:
    """Return the first mark, if any, that gives each row as many cells, with a list as one of them.

    The usual test, which counts numbers, could prefer the spaces of a column of prose.
    """

    def is_even(rows: list[Row]) -> bool:
        whole = any(
            cell.removeprefix(_STAND_IN).isdecimal() for cell in rows[-1].cells if _STAND_IN in cell
        )
        return whole and len(rows[0].cells) > 1 and len({len(row.cells) for row in rows}) == 1

    return [mark for mark in "\t;|," if (rows := sample(lines, mark)) and is_even(rows)][:1]


def quote_lists(chunk: bytes, separator: str) -> bytes:
    """Put quotes around each cell that is all in brackets."""
    edge = rb"[^\s]" if separator == " " else rb"[^\r\n%s]" % re.escape(separator.encode())
    padded = _BRACKETED if separator == " " else rb" *%s *" % _BRACKETED
    cells = rb"%s|(?<!%s)%s(?!%s)" % (_QUOTED, edge, padded, edge)
    return re.sub(cells, lambda cell: b'"%s"' % cell[2] if cell[2] else cell[0], chunk)
