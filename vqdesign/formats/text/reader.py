"""Read text, a chunk of whole lines at a time."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from vqdesign.arrays import Floats, Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.read_ahead import map_ahead
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import Piece, Table
from vqdesign.formats.text import arff
from vqdesign.formats.text.arrow import text_column
from vqdesign.formats.text.cells import lines_of, split_cells
from vqdesign.formats.text.chunks import count_line_ends, cut_chunks
from vqdesign.formats.text.convert import Converter, ParseError
from vqdesign.formats.text.layout import EMPTY, TEXT, Layout, find_layout
from vqdesign.formats.text.lists import find_lists, quote_lists
from vqdesign.formats.text.words import mark_words, word_rows, words_of
from vqdesign.wording import quoted

_TOTALS = re.compile(r'"?(?:(?:grand )?totals?|sum|mean|average):?"?', re.IGNORECASE)
_BARE = re.compile(rb'[\r\n][,;|\t "]+[\r\n]')
_FILLED = re.compile(rb'[\r\n][,;|\t "]*(?![#%/]+ )[^,;|\s"]')
_LINE_END = re.compile(rb"\r\n?|\n")


class _Parsed(NamedTuple):
    """A chunk as it was parsed, its numbers or its first fault, and its cells of text."""

    chunk: bytes
    numbers: tuple[Floats, int] | ParseError
    cells: dict[int, Any]
    values: Numbers | None = None  # the numbers joined with any lists, if those are sound


class _Start(NamedTuple):
    """What the first lines of a text show."""

    layout: Layout
    rows: bytes  # those lines, less any header
    rows_per_byte: float
    widths: dict[int, int]  # of the lists in each column that holds them
    prepare: Callable[[bytes], bytes] | None  # rewrites each chunk so that it parses as CSV


def text_table(stream: Stream, options: ReadOptions, known: Layout | None = None) -> Table:
    """Open text, whose layout is worked out from its first lines unless it is `known`."""
    name, chunks = stream.name, cut_chunks(stream)
    layout, first, rows_per_byte, widths, prepare = _open(name, chunks, options, known)

    def read(columns: Sequence[int], _run: range | None) -> Iterator[Piece]:
        numbers = [column for column in columns if column < layout.width]
        lists = table.stored(column for column in columns if column >= layout.width)
        dropped = [c for c, why in layout.excluded.items() if why in (TEXT, EMPTY)]
        watched = [c for c in dropped if c not in (*numbers, *table.kept)]
        watched = [] if options.columns or lists else watched
        converter = Converter(layout, numbers, watched, sorted({*lists, *table.kept}))

        def joined(values: Floats, cells: dict[int, Any], place: Callable[[int], str]) -> Numbers:
            from vqdesign.formats.arrow_columns import gather

            return gather(table, cells | dict(zip(numbers, values.T, strict=True)), columns, place)

        def parse(written: bytes) -> _Parsed:
            chunk = prepare(written) if prepare else written
            parsed = converter.parse(chunk)
            if isinstance(parsed, ParseError) or not (converter.texts and len(parsed[0])):
                return _Parsed(chunk, parsed, {})
            cells = converter.cells(chunk, len(parsed[0]))
            if prepare is mark_words and 0 in cells:
                cells[0] = text_column(words_of(written, layout.width - 1))
            with suppress(InputError):  # raised again below, where its line is known
                return _Parsed(
                    chunk, parsed, cells, joined(parsed[0], cells, str) if lists else None
                )
            return _Parsed(chunk, parsed, cells)

        line, last, gap = layout.first_line, (first, layout.first_line), 0
        for chunk, parsed, cells, values in map_ahead(parse, chain([first], chunks)):
            if isinstance(parsed, ParseError):
                cause = f"{name}, line {line + parsed.line}{parsed.cause}"
                raise NeedsOption(cause, parsed.advice) if parsed.advice else InputError(cause)
            if options.every_row and (gap or _may_skip(chunk, len(parsed[0]), parsed[1], layout)):
                for offset, is_empty in converter.empty_rows(chunk):
                    if gap and not is_empty:
                        raise InputError(
                            f"{name}, line {gap}: is an empty row, so the output would be out of "
                            "step with the input; fill it in or remove it"
                        )
                    gap = gap or is_empty * (line + offset)
            piece = converter.piece(chunk, parsed[0], line)
            if cells:
                if values is None:
                    values = joined(parsed[0], cells, piece.place) if lists else parsed[0]
                piece = piece._replace(values=values, kept=[cells[c] for c in table.kept])
            yield piece
            last = (chunk, line) if len(parsed[0]) else last
            line += parsed[1]
        if not options.columns and not lists and set(dropped) - set(numbers):
            _refuse_totals(name, *last, layout.separator)

    table = Table(name, layout.width, read, layout.names, layout.excluded, mixed=True)
    table.notes, table.length = layout.notes, int(1.05 * stream.size * rows_per_byte)
    table.maybe_remark = layout.maybe_remark
    for column, width in widths.items():
        table.add_list(column, width)
    return table


def _open(name: str, chunks: Iterator[bytes], options: ReadOptions, known: Layout | None) -> _Start:
    """Read as many chunks as show the layout: plain, ARFF, word vectors, or lists in cells."""
    top = next(chunks).removeprefix(codecs.BOM_UTF8)
    declared = arff.START.match(top) is not None
    while not _shows_layout(top, declared) and (more := next(chunks, None)):
        top += more
    worded = None if known else word_rows(top)
    prepare: Callable[[bytes], bytes] | None = None if worded is None else mark_words
    top = top if worded is None else worded
    widths: dict[int, int] = {}
    if not (known or declared or prepare) and (found := find_lists(name, top, options)):
        layout, widths, count, bare = found
        prepare = partial(quote_lists, separator=layout.separator) if bare else None
    else:
        lines = lines_of((prepare(top) if prepare else top).decode(errors="replace"))
        count = len(lines)
        layout = known or (
            arff.arff_layout(name, lines) if declared else find_layout(name, lines, options)
        )
    above = islice(_LINE_END.finditer(top), layout.first_line - 1)
    first = top[max((end.end() for end in above), default=0) :]
    return _Start(layout, first, count / len(top), widths, prepare)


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
