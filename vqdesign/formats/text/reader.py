"""Read text, a chunk of whole lines at a time."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from vqdesign.errors import InputError, option
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import Piece, Table
from vqdesign.formats.text import arff
from vqdesign.formats.text.cells import lines_of, split_cells
from vqdesign.formats.text.chunks import count_line_ends, cut_chunks, map_ahead
from vqdesign.formats.text.convert import Converter, ParseError
from vqdesign.formats.text.layout import EMPTY, TEXT, Layout, find_layout
from vqdesign.formats.text.words import mark_words, word_rows
from vqdesign.wording import quoted

_TOTALS = re.compile(r'"?(?:(?:grand )?totals?|sum|mean|average):?"?', re.IGNORECASE)
_BARE = re.compile(rb'[\r\n][,;|\t "]+[\r\n]')
_FILLED = re.compile(rb'[\r\n][,;|\t "]*(?![#%/]+ )[^,;|\s"]')
_LINE_END = re.compile(rb"\r\n?|\n")


def text_table(stream: Stream, options: ReadOptions) -> Table:
    chunks = cut_chunks(stream)
    top = next(chunks).removeprefix(codecs.BOM_UTF8)
    declared = arff.START.match(top) is not None
    while not _shows_layout(top, declared) and (more := next(chunks, None)):
        top += more
    if (worded := word_rows(top)) is not None:
        top, chunks = mark_words(worded), map(mark_words, chunks)
    lines = lines_of(top.decode(errors="replace"))
    name = stream.name
    layout = arff.arff_layout(name, lines) if declared else find_layout(name, lines, options)
    above = islice(_LINE_END.finditer(top), layout.first_line - 1)
    first = top[max((end.end() for end in above), default=0) :]

    def read(columns: Sequence[int], _run: range | None) -> Iterator[Piece]:
        dropped = [c for c, why in layout.excluded.items() if why in (TEXT, EMPTY)]
        watched = [] if options.columns else [c for c in dropped if c not in columns]
        converter = Converter(layout, list(columns), watched)
        line, last, gap = layout.first_line, (first, layout.first_line), 0
        for chunk, parsed in map_ahead(converter.parse, chain([first], chunks)):
            if isinstance(parsed, ParseError):
                cause = f"{stream.name}, line {line + parsed.line}{parsed.cause}"
                raise NeedsOption(cause, parsed.advice) if parsed.advice else InputError(cause)
            if options.every_row and (gap or _may_skip(chunk, len(parsed[0]), parsed[1], layout)):
                for offset, is_empty in converter.empty_rows(chunk):
                    if gap and not is_empty:
                        raise InputError(
                            f"{name}, line {gap}: is an empty row, so the output would be out of "
                            "step with the input; fill it in or remove it"
                        )
                    gap = gap or is_empty * (line + offset)
            yield converter.piece(chunk, parsed[0], line)
            last = (chunk, line) if len(parsed[0]) else last
            line += parsed[1]
        if watched:
            _refuse_totals(stream.name, *last, layout.separator)

    length = int(1.05 * stream.size * len(lines) / len(top))
    table = Table(stream.name, layout.width, read, layout.names, layout.excluded)
    table.notes, table.length, table.maybe_remark = layout.notes, length, layout.maybe_remark
    return table


def _shows_layout(top: bytes, declared: bool) -> bool:
    """Whether `top` holds a few rows, however long they or the lines above them are."""
    start = (arff.DATA if declared else _FILLED).search(b"\n" + top)
    return start is not None and len(list(islice(_FILLED.finditer(top, start.start()), 4))) == 4


def _may_skip(chunk: bytes, rows: int, lines: int, layout: Layout) -> bool:
    """A quick test for empty rows, which leaves most chunks with comments unsplit."""
    if rows >= lines + (not chunk.endswith((b"\n", b"\r"))):
        return False
    return layout.width == 1 or _BARE.search(b"\n" + chunk + b"\n") is not None


def _refuse_totals(name: str, chunk: bytes, first_line: int, separator: str) -> None:
    """A spreadsheet's last row of sums has a label like any other row, but it is no vector."""
    chunk = chunk.rstrip(b"\r\n\t ,;|")
    start = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
    label = next(filter(None, split_cells(chunk[start:].decode(errors="replace"), separator)), "")
    if _TOTALS.fullmatch(label) and label.encode() not in chunk[:start]:  # else it is a class
        raise InputError(
            f"{name}, line {first_line + count_line_ends(chunk[:start])}: {quoted(label)} looks "
            "like a row of totals; remove it, or keep it by listing the coordinates with "
            f"{option('columns')}"
        )
