"""Carry columns such as ids past the encoder, exactly as they are stored."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from vqdesign.errors import InputError, option
from vqdesign.formats.arrow_columns import from_numpy
from vqdesign.formats.bundles import check_beside
from vqdesign.formats.columns import listed_columns
from vqdesign.formats.detect import open_table
from vqdesign.formats.indices import kept_names
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import Piece, RowCursor, StoredArray, Table
from vqdesign.formats.table_output import defused
from vqdesign.wording import listed, quoted


class Keeper:
    """Opens inputs so that the columns that `text` lists are set aside as the rows are read.

    `pieces` gains the input's name and an Arrow array for each of the `names`, for each block of
    rows that is read. The columns are no coordinates, unless --columns lists them too, or one is
    the only column of lists.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._headings: list[str] | None = None
        self.names = [item.strip() for item in text.split(",")]  # until an input has rows
        self.pieces: deque[tuple[str, list[pa.Array]]] = deque()
        self.formulas = Counter[str]()  # by column, the cells that `take` has marked as text

    def take(self, as_text: bool) -> tuple[str, list[pa.Array]]:
        """Return the oldest of the `pieces`: `as_text`, so that a spreadsheet runs none of it."""
        name, columns = self.pieces.popleft()
        for place, heading in enumerate(self.names if as_text else ()):
            columns[place], count = defused(columns[place])
            self.formulas += Counter({heading: count})
        return name, columns

    def open_table(self, stream: Stream, options: ReadOptions) -> Table:
        table = open_table(stream, options)
        wanted, headings = self._find(table)
        self._check_headings(table, headings, wanted, options)
        columns = [each for each in wanted if isinstance(each, int)]
        table.reserved += columns
        # The columns of a matrix share one type, so they can be read with the coordinates.
        extra = [] if table.mixed else columns
        table.kept += columns if table.mixed else []

        def read(chosen: Sequence[int], run: range | None) -> Iterator[Piece]:
            d = len(chosen) - (options.weights is not None and not table.weighted)
            if options.dim not in (None, d) and not table.cut:
                raise InputError(
                    f"{table.name}: {option('dim', options.dim)} cuts across its rows, so "
                    f"{option('keep')} has no value for each vector"
                )
            rows = range(table.length)
            sources = [w if isinstance(w, int) else RowCursor(w.blocks(rows)) for w in wanted]
            for piece in table.read([*chosen, *extra] if extra else chosen, run):
                if count := len(piece.values):
                    own = iter(piece.values[:, len(chosen) :].T if extra else piece.kept)
                    arrays = [next(own) if isinstance(s, int) else s.take(count) for s in sources]
                    self.pieces.append((table.name, [_as_arrow(table, a) for a in arrays]))
                    yield piece._replace(values=piece.values[:, : len(chosen)])

        return replace(table, read=read)

    def renamings(self) -> list[str]:
        """Return a note for each column that the output has under another name."""
        return [
            f"the kept column {quoted(name)} is written as {quoted(new)}"
            for name, new in zip(self.names, kept_names(self.names), strict=True)
            if new != name
        ]

    def _find(self, table: Table) -> tuple[list[int | StoredArray], list[str]]:
        """Return each column's number, or the array of that name, and each one's heading."""
        names, items = table.names or [], [item.strip() for item in self._text.split(",")]
        arrays = {item: table.beside(item) for item in items if item and item not in names}
        wanted: list[int | StoredArray] = []
        headings: list[str] = []
        for item in items if any(arrays.values()) else [self._text]:
            if array := arrays.get(item):
                check_beside(table, "keep", item, array)
                wanted.append(array)
                headings.append(item)
            else:
                wanted += (columns := listed_columns(table, item, "keep"))
                headings += [names[column] if column < len(names) else "" for column in columns]
        return wanted, headings

    def _check_headings(
        self, table: Table, own: list[str], wanted: list[Any], options: ReadOptions
    ) -> None:
        """Columns that are listed by number must be the same ones in every input."""
        if self._headings is None:
            self._headings = own
            self.names = [name or f"column{at + 1}" for name, at in zip(own, wanted, strict=True)]
        pairs = zip(own, self._headings, strict=False)
        renamed = any(a and b and a.casefold() != b.casefold() for a, b in pairs)
        if len(own) != len(self.names) or (renamed and not options.by_position):
            raise InputError(
                f"{table.name}: {option('keep')} gives {listed(list(map(quoted, own)))} here, but "
                f"{listed(list(map(quoted, self.names)))} in the first input; list them by name"
            )


def _as_arrow(table: Table, values: Any) -> pa.Array:
    try:
        return values if isinstance(values, pa.Array) else from_numpy(values)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(
            f"{table.name}: {option('keep')} cannot copy values of type {values.dtype}"
        ) from error
