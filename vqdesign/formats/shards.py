"""Inputs that are too large to hold: runs of rows that can be read again, in any order."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.errors import InputError
from vqdesign.formats.blocks import Block, BlockBuffer
from vqdesign.formats.folders import input_files
from vqdesign.formats.limits import check_codebook_size, check_shape, held_rows
from vqdesign.formats.names import Heading, Named
from vqdesign.formats.options import NoRows, ReadOptions
from vqdesign.formats.reading import EmptyInputs, InputColumns, Paths, for_all, open_rows
from vqdesign.formats.reduced import Reduction, joined
from vqdesign.formats.spool import Spool
from vqdesign.formats.stamp import Stamp, stamp_of
from vqdesign.formats.stream import input_name
from vqdesign.formats.suffixes import FilePath
from vqdesign.formats.table import piece_rows


@dataclass(frozen=True)
class FileShard:
    """A run of a file's vectors. With no run, a file that can only be read from its start."""

    name: str
    run: range | None
    stamp: Stamp
    options: ReadOptions
    earlier: tuple[InputColumns, ...]
    grain: int = 1  # a run starts at a multiple of this
    starts: tuple[int, ...] = ()  # if given, a run from any other row must read its way there

    def blocks(self) -> Iterator[Block]:
        path, earlier = self.stamp.path, list(self.earlier)
        with suppress(NoRows), open_rows(path, self.options, None, earlier, self.stamp) as rows:
            yield from rows.blocks(self.run)

    def identity(self) -> Any:
        return self


@dataclass(frozen=True)
class ArrayShard:
    """A run of the rows of an array in memory. It has no `identity` to key artifacts by."""

    name: str
    run: range
    whole: Block
    grain: int = 1
    starts: tuple[int, ...] = ()

    def blocks(self) -> Iterator[Block]:
        yield self.whole.part(self.run.start, self.run.stop)

    def identity(self) -> Any:
        return None


@dataclass(frozen=True)
class SpooledShard:
    """A run of rows that were parsed once and kept. `pieces` start at the rows `offsets`."""

    name: str
    run: range
    stamp: Stamp | None
    options: ReadOptions
    spool: Spool
    offsets: list[int]
    pieces: list[tuple[Any, Any]]
    grain: int = 1
    starts: tuple[int, ...] = ()

    def blocks(self) -> Iterator[Block]:
        """A piece belongs to the run that holds its first row."""
        first, last = np.searchsorted(self.offsets, [self.run.start, self.run.stop])
        for rows, weights in self.pieces[first:last]:
            yield Block(self.spool.read(*rows), weights and self.spool.read(*weights))

    def identity(self) -> Any:
        return self.stamp and (self.run, self.stamp, self.options, self.offsets)

    def add(self, block: Block) -> None:
        """Append rows. `offsets` ends with the number of rows so far."""
        step = piece_rows(block.rows.shape[1])
        for start in range(0, len(block.rows), step):
            rows, weights = block.part(start, start + step)
            kept = None if weights is None else self.spool.write(weights)
            self.pieces.append((self.spool.write(rows), kept))
            self.offsets.append(self.offsets[-1] + len(rows))


View = Callable[[Floats], Floats]  # a frozen dataclass that treats each row alone
Shard = FileShard | ArrayShard | SpooledShard


@dataclass(frozen=True)
class Shards:
    """The inputs of one training set, as shards: runs of rows that can be read again.

    With a `scheduler`, Dask's workers read them. A `view` transforms each row as it is read, and
    `d` is the length after that.
    """

    parts: tuple[Shard, ...]
    d: int
    scheduler: Any = None
    view: View | None = None

    def __post_init__(self) -> None:
        check_shape(self.name, self.rows, self.d)

    @property
    def name(self) -> str:
        return self.parts[0].name + " and the other inputs" * (len(self.parts) > 1)

    @property
    def rows(self) -> int:
        """The number of rows, but for those of files that have not been read through."""
        return sum(len(part.run or ()) for part in self.parts)

    def viewed(self, view: View, d: int) -> "Shards":
        """Return the d columns that `view` makes of the rows, after any view that they have."""
        return replace(self, d=d, view=view if self.view is None else _Chained(self.view, view))

    def cut(self, rows: int) -> list[Shard]:
        """Return the inputs in runs of about that many rows, where they can be cut."""
        cut: list[Shard] = []
        for part in self.parts:
            if part.run is None:
                cut.append(part)
                continue
            even = -(-len(part.run) // -(-len(part.run) // rows))
            step = -(-even // part.grain) * part.grain
            ends = [*part.run[::step], part.run.stop]
            if part.starts:
                ends = _moved_to_starts(ends, part.starts)
            cut += [replace(part, run=range(*pair)) for pair in pairwise(ends)]
        return cut

    def whole(self) -> Block:
        if len(self.parts) == 1 and isinstance(self.parts[0], ArrayShard):
            return next(self.parts[0].blocks())
        buffer = BlockBuffer()
        for part in self.parts:
            for block in part.blocks():
                buffer.add(block, self.rows - buffer.count)
        return buffer.whole()


def _moved_to_starts(ends: list[int], starts: tuple[int, ...]) -> list[int]:
    """Move each cut on to the next of the `starts`, so that no row group is decoded twice."""
    later = (bisect_left(starts, end) for end in ends[1:-1])
    inner = {starts[i] for i in later if i < len(starts) and starts[i] < ends[-1]}
    return [ends[0], *sorted(inner), ends[-1]]


@dataclass(frozen=True)
class _Chained:
    first: View
    second: View

    def __call__(self, rows: Floats) -> Floats:
        return self.second(self.first(rows))


@dataclass(frozen=True)
class NamedShards(Shards, Named):
    heading: Heading = Heading()  # noqa: RUF009

    def take(self, order: list[int]) -> Shards:
        parts: Any = [
            _Reordered(p.name, p.run, p.grain, p.starts, p, tuple(order)) for p in self.parts
        ]
        return Shards(tuple(parts), self.d, self.scheduler)


@dataclass(frozen=True)
class _Reordered:
    """A shard that yields the `run` of another's rows, with the columns in this `order`."""

    name: str
    run: Any
    grain: int
    starts: tuple[int, ...]
    shard: Shard
    order: tuple[int, ...]

    def blocks(self) -> Iterator[Block]:
        for rows, weights in replace(self.shard, run=self.run).blocks():
            yield Block(rows.take(self.order, axis=1), weights)

    def identity(self) -> Any:
        own = replace(self.shard, run=self.run).identity()
        return own and (own, self.order)


def open_shards(
    paths: Paths,
    options: ReadOptions,
    notes: list[str] | None = None,
    earlier: list[InputColumns] | None = None,
    scheduler: Any = None,
    k: int = 1,
) -> Block | Shards:
    """Return all the rows if they are few enough to hold, and otherwise a way to read them again.

    Text, gzip and pipes are parsed once, into a temporary file. For a scheduler, only
    the tables of `partition` and `reduce` are read. The last of `earlier` gets their `Reduction`.
    A `k` past the limit is refused as soon as the length of a vector is known.
    """
    with progress.task("read", unit="rows") as task:
        paths, earlier = input_files(paths), [] if earlier is None else earlier
        opener = _Opener(for_all(paths, options, earlier), notes, earlier, task)
        if scheduler is not None:
            opener.buffer = None
        empties = EmptyInputs(paths, notes)
        for path in paths:
            with empties.skipping():
                opener.add(path, scheduler is not None, k)
    heading = earlier[-1].heading._replace(reduction=joined(opener.reductions))
    earlier[-1] = earlier[-1]._replace(heading=heading)
    if opener.buffer is not None:
        return opener.buffer.whole()
    return Shards(tuple(part for part in opener.parts if part.run != range(0)), opener.d, scheduler)


class _Opener:
    """Reads inputs into memory for as long as they fit, and records how to read each again."""

    def __init__(
        self,
        options: ReadOptions,
        notes: list[str] | None,
        earlier: list[InputColumns],
        task: progress.Task,
    ) -> None:
        self._options, self._notes, self._earlier, self._task = options, notes, earlier, task
        self.parts: list[Shard] = []
        self.buffer: BlockBuffer | None = BlockBuffer()
        self.d, self._spool = 0, Spool()
        self.reductions: list[Reduction | None] = []

    def add(self, path: FilePath, remote: bool, k: int) -> None:
        name, stamp, before = input_name(path), stamp_of(path), tuple(self._earlier)
        if remote and stamp is None and (path == "-" or os.path.exists(path)):  # noqa: PTH110
            raise InputError(f"{name}: workers can read only files; save it where they can see it")
        with open_rows(path, self._options, self._notes, self._earlier, stamp) as rows:
            check_codebook_size(k, rows.d)
            stamp = stamp and replace(stamp, linked=rows.linked())
            self.d = rows.d
            if stamp is not None and (remote or rows.grain):
                run = range(rows.length) if rows.grain else None
                buffer = self._room_for(rows.length)
                self.parts.append(
                    FileShard(name, run, stamp, self._options, before, rows.grain, rows.starts)
                )
                is_read = buffer is not None or (rows.watched and rows.watched.needs_reading)
                for number, block in enumerate(rows.blocks(None) if is_read else ()):
                    self._keep(block, 0 if number else rows.length)
                self.reductions.append(rows.watched.reduction() if rows.watched else None)
                return
            part = SpooledShard(name, range(0), stamp, self._options, self._spool, [0], [])
            self.parts.append(part)
            expected, count = min(rows.length, held_rows(self.d)), 0
            for block in rows.blocks(None):
                if self._room_for(len(block.rows)) is None:
                    part.add(block)
                self._keep(block, 0 if count else expected)
                count += len(block.rows)
                self.parts[-1] = replace(part, run=range(count))
            self.reductions.append(rows.watched.reduction() if rows.watched else None)

    def _keep(self, block: Block, expected: int) -> None:
        if self.buffer is not None:
            self.buffer.add(block, expected)
        self._task.advance(len(block.rows))

    def _room_for(self, rows: int) -> BlockBuffer | None:
        """Return the buffer if `rows` more fit in it. Otherwise spill it to the spool."""
        if self.buffer is not None and self.buffer.count + rows > held_rows(self.d):
            held, self.buffer, start = self.buffer.whole(), None, 0
            for part in self.parts:
                stop = start + len(part.run or ())
                if isinstance(part, SpooledShard) and part.run:
                    part.add(held.part(start, stop))
                start = stop
        return self.buffer
