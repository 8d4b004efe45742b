"""One pass over every row: map a job over the shards, and join its sums in any order."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Bits, Floats, Ints, Numbers
from vqdesign.data.hashing import hashes_of
from vqdesign.data.validation import as_doubles, check_range
from vqdesign.formats.blocks import Block
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.formats.shards import Shard, Shards, View
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_items, thread_count

Sums = list[Numbers]
State = TypeVar("State")

UNWEIGHTED = np.empty(0)

_CHUNK_VALUES, _MOST_CHUNK_VALUES = 1 << 17, 1 << 21
_LEAST_TASK_VALUES = 1 << 21
_TASKS_PER_THREAD = 12


@dataclass
class Chunk:
    """A run of rows from row `start` of the file `name`. Empty `weights` means 1 for each."""

    rows: Floats
    weights: Floats
    name: str
    start: int

    @cached_property
    def hashes(self) -> Bits:
        return hashes_of(self.rows)

    def only(self, chosen: Ints) -> tuple[Floats, Floats]:
        """Return the chosen rows and their weights."""
        weights = self.weights[chosen] if len(self.weights) else self.weights
        return self.rows.take(chosen, axis=0), weights


class PassJob(ABC, Generic[State]):
    """What a pass computes, as a frozen dataclass. It must not depend on the order of the rows."""

    name = ""
    task_values = 1 << 26  # the most that one task reads
    least_rows = 256  # in a chunk, to repay the job's set-up

    @abstractmethod
    def start(self) -> State:
        """Return the state for no rows."""

    @abstractmethod
    def add(self, state: State, chunk: Chunk) -> None:
        """Add some rows to the state."""

    @abstractmethod
    def join(self, state: State, sums: Sums) -> None:
        """Add the sums of other rows."""

    def sums(self, state: Any) -> Sums:
        """Return the state as it is sent and saved."""
        return state


@dataclass
class _Wrapping(PassJob[Any]):
    """A job that wraps `first`, and takes its name and sizes."""

    first: PassJob[Any]

    def __post_init__(self) -> None:
        self.name, self.task_values = self.first.name, self.first.task_values
        self.least_rows = self.first.least_rows


@dataclass
class _Viewing(_Wrapping):
    """Runs a job on what `view` makes of the rows, such as some of their columns."""

    view: View

    def start(self) -> Any:
        return self.first.start()

    def add(self, state: Any, chunk: Chunk) -> None:
        self.first.add(state, replace(chunk, rows=as_doubles(self.view(chunk.rows))))

    def join(self, state: Any, sums: Sums) -> None:
        self.first.join(state, sums)

    def sums(self, state: Any) -> Sums:
        return self.first.sums(state)


@dataclass
class JobPair(_Wrapping):
    """Two jobs in one pass. The second has one array of sums."""

    second: PassJob[Sums]

    def start(self) -> tuple[Any, Any]:
        return self.first.start(), self.second.start()

    def add(self, state: tuple[Any, Any], chunk: Chunk) -> None:
        self.first.add(state[0], chunk)
        self.second.add(state[1], chunk)

    def join(self, state: tuple[Any, Any], sums: Sums) -> None:
        self.first.join(state[0], sums[:-1])
        self.second.join(state[1], sums[-1:])

    def sums(self, state: tuple[Any, Any]) -> Sums:
        return [*self.first.sums(state[0]), *state[1]]


def sum_shard(job: PassJob[Any], shard: Shard) -> Sums:
    """Run `job` on one shard. This is all that a thread or a worker does."""
    state = job.start()
    for chunk in _chunks(shard, job.least_rows):
        job.add(state, chunk)
    return job.sums(state)


def _chunks(shard: Shard, least_rows: int) -> Iterator[Chunk]:
    done = shard.run.start if shard.run else 0
    for rows, weights in _runs(shard.blocks(), least_rows):
        start, done = done, done + len(rows)
        masses = UNWEIGHTED if weights is None else as_doubles(weights)
        if not masses.all():
            check_range(rows, start, shard.name)
            rows, masses = rows[masses > 0], masses[masses > 0]
        if len(rows):
            yield Chunk(rows, masses, shard.name, start)


def _runs(blocks: Iterator[Block], least_rows: int) -> Iterator[Block]:
    """Yield the blocks' rows as float64, in runs of one length. Each overwrites the last."""
    count, weighted = 0, False
    rows = weights = np.empty(0)
    for block in blocks:
        if not len(rows):
            d, weighted = block.rows.shape[1], block.weights is not None
            size = max(_CHUNK_VALUES // d, min(least_rows, _MOST_CHUNK_VALUES // d), 1)
            rows, weights = np.empty((size, d)), np.empty(size)
        while len(block.rows):
            head, block = block.part(0, size - count), block.part(size - count, len(block.rows))
            place = slice(count, count := count + len(head.rows))
            rows[place] = head.rows
            if weighted:
                weights[place] = head.weights
            if count == size:
                yield Block(rows, weights if weighted else None)
                count = 0
    if count:
        yield Block(rows[:count], weights[:count] if weighted else None)


class _WholePass(NamedTuple):
    """The checkpoint of a finished pass."""

    sums: Sums


class _PartialPass(NamedTuple):
    """The checkpoint inside a pass: the sums of the shards `done`, each cut to `rows` rows."""

    rows: int
    done: list[int]
    sums: Sums | None


def viewing(shards: Shards, job: PassJob[State]) -> PassJob[State]:
    """Return the job as it must run on the files' own rows."""
    return job if shards.view is None else _Viewing(job, shards.view)


def task_rows(shards: Shards, most_values: int, threads: int) -> int:
    """Return how many rows one task should read."""
    values = max(shards.rows * shards.d // (_TASKS_PER_THREAD * threads), _LEAST_TASK_VALUES)
    return max(min(values, most_values) // shards.d, 1)


def map_shards(shards: Shards, job: PassJob[Any], receive: Callable[[Sums], None]) -> None:
    """Make a pass on this machine, and hand over each task's sums instead of joining them."""
    parts = shards.cut(task_rows(shards, job.task_values, thread_count()))
    with progress.task(job.name, len(parts), "parts") as task:

        def count(_: int, sums: Sums) -> None:
            receive(sums)
            task.advance()

        _on_threads(viewing(shards, job), parts, count)


def run_pass(shards: Shards, job: PassJob[State], fingerprint: str | None) -> State:
    """Return the job's state for all rows. With no `fingerprint`, the files name the data."""
    known = [part.identity() for part in shards.parts]
    job = viewing(shards, job)
    nameable = fingerprint is not None or None not in known
    whole = Checkpoint(job.name, _WholePass, fingerprint or known, job) if nameable else None
    state = job.start()
    if whole and (finished := whole.resume()):
        job.join(state, finished.sums)
        return state
    if shards.scheduler is None:
        partial = _sum_all(shards, job, state, thread_count(), _on_threads)
    else:
        from vqdesign.streaming.cluster import connected

        with connected(shards.scheduler) as cluster:
            partial = _sum_all(shards, job, state, cluster.threads, cluster.map)
    if whole:
        whole.settle(_WholePass(job.sums(state)))
    if partial:
        partial.discard()
    return state


Mapper = Callable[[PassJob[Any], Sequence[Shard], Callable[[int, Sums], None]], None]


def _sum_all(
    shards: Shards, job: PassJob[State], state: State, threads: int, mapper: Mapper
) -> Checkpoint[_PartialPass] | None:
    """Add every row to `state`, and return the checkpoint of the pass so far."""
    rows = task_rows(shards, job.task_values, threads)
    known = [part.identity() for part in shards.parts]
    saved = None if None in known else Checkpoint(f"{job.name}-part", _PartialPass, known, job)
    # A resumed pass keeps its first cut, however many threads or workers it has now.
    rows, done, sums = (saved.resume() if saved else None) or _PartialPass(rows, [], None)
    if sums is not None:
        job.join(state, sums)
    del sums
    parts = shards.cut(rows)
    waiting = sorted(set(range(len(parts))) - set(done))
    by_rows = all(part.run for part in parts)
    sizes = [len(parts[number].run or ()) if by_rows else 1 for number in waiting]
    with progress.task(job.name, sum(sizes), "rows" if by_rows else "files") as task:

        def receive(place: int, sums: Sums) -> None:
            job.join(state, sums)
            done.append(waiting[place])
            if saved and saved.due:
                saved.offer(_PartialPass(rows, done, job.sums(state)))
            task.advance(sizes[place])

        mapper(job, [parts[number] for number in waiting], receive)
    return saved


def _on_threads(
    job: PassJob[Any], parts: Sequence[Shard], receive: Callable[[int, Sums], None]
) -> None:
    lock = threading.Lock()

    def work(place: int) -> None:
        sums = sum_shard(job, parts[place])
        with lock:
            receive(place, sums)

    map_items(work, range(len(parts)))
