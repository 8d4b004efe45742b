"""Read vectors from files of any format: in blocks, in bounded memory, or all at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import LARGEST, Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.blocks import Block, BlockBuffer
from vqdesign.formats.columns import ColumnChoice, choose_columns
from vqdesign.formats.detect import Opener, open_table
from vqdesign.formats.folders import input_files
from vqdesign.formats.identifiers import without_identifiers
from vqdesign.formats.limits import check_room, check_shape
from vqdesign.formats.names import (
    COMMENT_MARK,
    Heading,
    as_names,
    column_order,
    may_be_remark,
    permutation,
)
from vqdesign.formats.options import NoRows, ReadOptions
from vqdesign.formats.pictures.layout import layout_of
from vqdesign.formats.reduced import Watched, coordinate_count
from vqdesign.formats.stamp import Stamp, stamp_of
from vqdesign.formats.stream import input_name, open_stream
from vqdesign.formats.suffixes import FilePath, is_picture_name
from vqdesign.formats.table import Piece, Table

Paths = Sequence[FilePath]

_DEFAULTS = ReadOptions()


class OpenInput(NamedTuple):
    """An opened input of about `length` vectors of `d` values.

    `blocks(None)` yields them all, once. If `grain` is not 0, the input is seekable: `length` is
    exact, and `blocks` also takes a range of vectors whose ends are multiples of `grain`. `linked`
    and `starts` are as in `Table`.
    """

    d: int
    length: int
    grain: int
    blocks: Callable[[range | None], Iterator[Block]]
    linked: Callable[[], tuple[Stamp, ...]] = tuple
    starts: tuple[int, ...] = ()
    watched: Watched | None = None  # if it is a table from `partition` or `reduce`


class InputColumns(NamedTuple):
    """The columns of one input, which later inputs must match.

    `labels` are its headings as written. `heading` has them only if they are true names.
    `axes` are those of its array after the first, before any cut into vectors.
    """

    file: str
    d: int
    labels: list[str] | None
    heading: Heading
    axes: tuple[int, ...]


def heading_of(earlier: Sequence[InputColumns]) -> Heading:
    """Return the names of the vectors' columns, for the inputs that were read so far."""
    if not earlier:
        return Heading()
    last = earlier[-1]
    # --dim may have cut the rows into vectors whose columns have no names.
    is_named = len(last.labels or ()) == last.d
    return (
        last.heading
        if is_named
        else Heading(picture=last.heading.picture, reduction=last.heading.reduction)
    )


def for_all(paths: Paths, options: ReadOptions, earlier: Sequence[InputColumns]) -> ReadOptions:
    """Return options under which pictures of several kinds, such as grey and colour, agree."""
    if like := options.like or layout_of(heading_of(earlier).names):
        return replace(options, like=like)
    # A pipe cannot be looked at first.
    pictures = [p for p in map(Path, paths) if is_picture_name(p) and p.is_file()]
    if len(pictures) < 2:
        return options
    from vqdesign.formats.pictures.reader import alike

    return alike(pictures, options)


class EmptyInputs:
    """Lets any of the inputs `paths` be empty, but not all of them."""

    def __init__(self, paths: Paths, notes: list[str] | None) -> None:
        self._left, self._notes = len(paths), [] if notes is None else notes

    @contextmanager
    def skipping(self) -> Iterator[None]:
        try:
            yield
        except NoRows as error:
            self._left -= 1
            if not self._left:
                raise
            self._notes.append(error.message)


def read_blocks(
    paths: Paths,
    options: ReadOptions = _DEFAULTS,
    notes: list[str] | None = None,
    earlier: list[InputColumns] | None = None,
    opener: Opener = open_table,
) -> Iterator[Block]:
    """Yield the rows of `paths` in order, a few megabytes at a time. "-" is standard input.

    What a user should know about how they were read is added to `notes`. Calls that share one
    list `earlier`, at first empty, check and order their columns as the files of one call do.
    """
    for block, _, _ in _all_blocks(paths, replace(options, every_row=True), notes, earlier, opener):
        yield block


def read_vectors(
    paths: Paths,
    options: ReadOptions = _DEFAULTS,
    notes: list[str] | None = None,
    earlier: list[InputColumns] | None = None,
) -> Block:
    """Return all the rows of `paths` as one contiguous block, holding no second copy.

    Rows that the job's memory cannot hold are refused.
    """
    buffer = BlockBuffer()
    with progress.task("read", unit="rows") as task:
        for block, name, expected in _all_blocks(paths, options, notes, earlier):
            check_room(name, buffer.count + expected, block.rows.shape[1])
            buffer.add(block, expected)
            task.advance(len(block.rows))
    return buffer.whole()


def _all_blocks(
    paths: Paths,
    options: ReadOptions,
    notes: list[str] | None,
    earlier: list[InputColumns] | None,
    opener: Opener = open_table,
) -> Iterator[tuple[Block, str, int]]:
    """Yield each block, its input's name, and how many rows to make room for."""
    paths = input_files(paths)
    earlier, empties = [] if earlier is None else earlier, EmptyInputs(paths, notes)
    options = for_all(paths, options, earlier)
    for path in paths:
        stamp = stamp_of(path)
        with empties.skipping(), open_rows(path, options, notes, earlier, stamp, opener) as rows:
            for number, block in enumerate(rows.blocks(None)):
                yield block, input_name(path), max(len(block.rows), 0 if number else rows.length)


@contextmanager
def open_rows(
    path: FilePath,
    options: ReadOptions,
    notes: list[str] | None,
    earlier: list[InputColumns],
    stamp: Stamp | None,
    opener: Opener = open_table,
) -> Iterator[OpenInput]:
    """Open one input, which must agree with the `earlier` ones and keep to its `stamp`."""
    with stamp.unchanged() if stamp else nullcontext(), open_stream(path) as stream:
        table = opener(stream, options)
        choice = choose_columns(table, options)
        if notes is not None:
            about = getattr(path, "folder", table.name)
            said = [f"{about}: {note}" for note in table.notes + choice.notes]
            notes += [note for note in said if note not in notes]
        width = len(choice.coordinates)
        d = options.dim if options.dim and not table.cut else width
        length, rest = divmod(table.length * width, d)
        check_shape(table.name, length, d)
        labels = None if options.by_position else column_labels(table, choice.coordinates)
        is_whole = table.picture and d == width and [*choice.coordinates] == [*range(table.width)]
        heading = Heading(as_names(labels), False, table.name, table.picture if is_whole else None)
        own = InputColumns(table.name, d, labels, heading, _axes(table, width))
        if earlier:
            choice = _reordered(choice, own, earlier[-1])
        if (reference := _reference(earlier[-1], own) if earlier else own) not in earlier[-1:]:
            earlier.append(reference)

        watched = None
        if coordinate_count(table):
            watched = Watched(table, choice.coordinates if d == width else (), choice.weight)
            table = watched.table

        def blocks(run: range | None) -> Iterator[Block]:
            stored = run and range(run.start * d // width, run.stop * d // width)
            checked = checked_blocks(table, choice, stored, options.directions and d == width)
            is_list = choice.coordinates[0] >= table.width
            if options.columns is None and not (is_list or (stored and stored.start)):
                checked = without_identifiers(table, choice.coordinates, checked)
            return checked if d == width else _recut(table.name, checked, d)

        seekable = table.seekable and stream.path is not None and length and not rest
        grain = width // math.gcd(width, d) if seekable else 0
        starts = tuple(row * width // d for row in table.starts if not row * width % d)
        yield OpenInput(d, length, grain, blocks, table.linked, starts, watched)


def _axes(table: Table, width: int) -> tuple[int, ...]:
    return table.shape[1:] if table.shape and width == table.width else (width,)


def column_labels(table: Table, columns: Sequence[int]) -> list[str] | None:
    names = [COMMENT_MARK * table.maybe_remark + name for name in table.names or ()]
    return [names[column] for column in columns] if names and max(columns) < len(names) else None


def _reference(first: InputColumns, own: InputColumns) -> InputColumns:
    """Return the input that later ones follow: the first with names, or else with any labels."""
    ours, theirs = own.heading.names, first.heading.names
    if ours and theirs and permutation(ours, theirs) is None:  # a remark, which counts as no names
        named = own if may_be_remark(theirs) and not may_be_remark(ours) else first
    elif bool(theirs) == bool(ours):
        return own if own.labels and not first.labels else first
    else:
        named = first if theirs else own
    return named._replace(heading=named.heading._replace(partial=True))


def _reordered(choice: ColumnChoice, own: InputColumns, first: InputColumns) -> ColumnChoice:
    """Put the columns of a later file in the order of the `first`."""
    if own.d != first.d:
        raise InputError(
            f"{own.file}: has vectors of length {own.d}, but {first.file} has length {first.d}; "
            "all inputs must agree"
        )
    # Among inputs, even headings that only number the columns show an order.
    order = own.labels and first.labels and permutation(own.labels, first.labels)
    order = order or column_order(own.heading.names, first.heading.names, own.file, first.file)
    if not order or order == sorted(order):
        return choice
    return choice._replace(coordinates=[choice.coordinates[place] for place in order])


def checked_blocks(
    table: Table, choice: ColumnChoice, run: range | None, nonzero: bool = False
) -> Iterator[Block]:
    """Yield the chosen columns. Refuse numbers out of range and, if `nonzero`, rows of zeros."""
    columns, d = choice.coordinates, len(choice.coordinates)
    empty = True
    for piece in table.read(columns if choice.weight is None else [*columns, choice.weight], run):
        if not len(piece.values):
            continue
        rows = piece.values[:, :d]
        if rows.dtype.kind == "V":  # bfloat16, which NumPy does not count among its floats
            rows = rows.astype(np.float32)
        if rows.dtype.kind == "f" and not _is_within(rows, -LARGEST):
            row, column = np.argwhere(~(np.abs(rows, dtype=np.longdouble) <= LARGEST))[0]
            raise _refusal(_where(table, piece, row, columns[column]), rows[row, column], -LARGEST)
        weights = piece.weights if choice.weight is None else piece.values[:, d]
        if weights is not None and not _is_within(weights := weights.astype(np.float64), 0):
            row = np.argmin((weights >= 0) & (weights <= LARGEST))
            raise _refusal(_where(table, piece, row, choice.weight), weights[row], 0)
        if nonzero:
            Block(rows, weights).refuse_zeros(partial(_where, table, piece, column=None))
        empty = False
        yield Block(rows, weights)
    if empty:
        raise NoRows(f"{table.name}: has no rows of numbers")


def _is_within(values: Numbers, least: float) -> bool:
    return float(values.min()) >= least and float(values.max()) <= LARGEST


def _refusal(where: str, value: float, least: float) -> InputError:
    if not np.isfinite(value):
        return InputError(f"{where}: {value} is not a finite number; correct it or remove the row")
    what, way = ("", "rescale the data") if least else ("the weight ", "correct it")
    return InputError(
        f"{where}: {what}{value:g} is not between {least:g} and {LARGEST:g}; "
        f"{way} or remove the row"
    )


def _where(table: Table, piece: Piece, row: Any, column: int | None) -> str:
    label = "" if column is None else f", {table.label(column)}"
    return f"{table.name}, {piece.place(int(row))}{label}"


def _recut(name: str, blocks: Iterator[Block], d: int) -> Iterator[Block]:
    """Regroup the values, read row by row, into vectors of length `d`."""
    rest, total = np.empty(0), 0
    for rows, weights in blocks:
        if weights is not None:
            raise InputError(
                f"{name}: {option('dim', d)} cuts across its rows, so they cannot have weights"
            )
        total += rows.size
        values = np.concatenate([rest, rows.ravel()]) if len(rest) else rows.ravel()
        whole = len(values) - len(values) % d
        rest = values[whole:]
        if whole:
            yield Block(values[:whole].reshape(-1, d), None)
    if len(rest):
        raise InputError(
            f"{name}: its {total:,} values do not divide into vectors of {option('dim', d)} "
            f"({len(rest)} left over); trim it or choose another length"
        )
