"""Gather some of a set's distinct rows, each with the exact sum of its weights."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vqdesign.arrays import Bits, Floats, Indices, Ints, Numbers
from vqdesign.data.hashing import hashes_of
from vqdesign.data.validation import as_doubles
from vqdesign.errors import InputError
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import prefetch, signed, unsigned
from vqdesign.streaming.passes import Chunk, PassJob, Sums

EVERY_HASH = 2**64 - 1
_DIGIT = 62  # a weight is two digits of this many bits: whole units, and a fraction of one
_BATCH = 1 << 16


class TooManyRows(InputError):
    """More distinct rows were chosen than may be held."""


class RowFilter(Protocol):
    def __call__(self, chunk: Chunk) -> tuple[Floats, Floats]:
        """Return the rows to keep, judging each alone. No weights means 1 for each."""


@dataclass(frozen=True)
class HashRange:
    """The rows whose hash is from `first` to `last`: a fair sample of the distinct rows."""

    first: int
    last: int

    @staticmethod
    def share(share: float) -> "HashRange":
        return HashRange(0, min(int(share * 2.0**64), EVERY_HASH))

    def __call__(self, chunk: Chunk) -> tuple[Floats, Floats]:
        if self.last - self.first == EVERY_HASH:
            return chunk.rows, chunk.weights
        inside = chunk.hashes - np.uint64(self.first) <= np.uint64(self.last - self.first)
        return chunk.only(np.flatnonzero(inside))


def as_digits(weights: Floats, count: int, unit: float) -> Ints:
    """Weights are rounded down, but only past the 124th bit of the set's total weight."""
    units = weights / unit if len(weights) else np.full(count, 1 / unit)
    digits = np.empty((count, 2), np.int64)
    digits[:, 0] = whole = np.floor(units)
    digits[:, 1] = (units - whole) * 2.0**_DIGIT
    return digits


def from_digits(digits: Ints, unit: float) -> Floats:
    return (digits[:, 0] + digits[:, 1] * 2.0**-_DIGIT) * unit


@inline
def add_digits(sums: Ints, place: int, digits: Ints, i: int) -> None:
    fraction = sums[place, 1] + digits[i, 1]
    sums[place, 0] += digits[i, 0] + (fraction >> _DIGIT)
    sums[place, 1] = fraction & (2**_DIGIT - 1)


class RowTable:
    """A hash table of distinct rows and their weights. Past `most` rows it raises TooManyRows.

    Rows are rounded to `dtype`.
    """

    def __init__(self, d: int, unit: float, most: int, dtype: str = "float64") -> None:
        self._rows, self._digits = np.empty((0, d), dtype), np.empty((0, 2), np.int64)
        self._slots: Indices = np.zeros(1024, np.int32)  # a row's number from 1, or 0
        self._count, self._unit, self._most = 0, unit, most

    def add(self, rows: Floats, weights: Floats) -> None:
        self.insert(rows, as_digits(weights, len(rows), self._unit))

    def insert(self, rows: Floats, digits: Ints) -> None:
        step = max(_BATCH // rows.shape[1], 256)
        for start in range(0, len(rows), step):
            batch = slice(start, start + step)
            rounded = rows[batch].astype(self._rows.dtype, copy=False)
            self._insert(as_doubles(rounded), digits[batch].copy())

    def _insert(self, rows: Floats, digits: Ints) -> None:
        need = self._count + len(rows)
        if need > len(self._rows):
            # Pages cost nothing until they are used, and a large table is never copied.
            room = (
                max(need, self._most + max(_BATCH // rows.shape[1], 256))
                if 16 * need > self._most
                else 2 * need
            )
            self._rows, self._digits = (_moved(array, room) for array in self.held())
        if 3 * need > 2 * len(self._slots):
            self._slots = np.zeros(1 << (3 * need // 2).bit_length(), np.int32)
            for start in range(0, self._count, _BATCH):
                held = self._rows[start : min(start + _BATCH, self._count)]
                _index(hashes_of(as_doubles(held)), start, self._slots)
        table = self._slots, self._rows, self._digits, self._count
        self._count = _insert(rows, hashes_of(rows), digits, *table)
        if self._count > self._most:
            raise TooManyRows(f"it takes over {self._most:,} rows in memory at once")

    def held(self) -> Sums:
        return [self._rows[: self._count], self._digits[: self._count]]

    def take(self) -> tuple[Floats, Floats]:
        """Return the rows and their weights, and let go of the table."""
        rows, digits = self.held()
        del self._slots, self._rows, self._digits
        return rows, from_digits(digits, self._unit)


def _moved(array: Numbers, room: int) -> Numbers:
    larger = np.empty((room, array.shape[1]), array.dtype)
    larger[: len(array)] = array
    return larger


@dataclass(frozen=True)
class Gathering(PassJob[RowTable]):
    """Collects the distinct rows that `choice` keeps, at most `most`, each of d values."""

    name = "collect"

    choice: RowFilter
    d: int
    unit: float
    most: int
    dtype: str = "float64"

    def start(self) -> RowTable:
        return RowTable(self.d, self.unit, self.most, self.dtype)

    def add(self, state: RowTable, chunk: Chunk) -> None:
        state.add(*self.choice(chunk))

    def join(self, state: RowTable, sums: Sums) -> None:
        state.insert(*sums)

    def sums(self, state: RowTable) -> Sums:
        return state.held()


class Merging(Gathering):
    """A gathering that keeps most rows, so each task must be small."""

    name = "deduplicate"
    task_values = 1 << 22


@kernel
def _index(hashes: Bits, first: int, slots: Indices) -> None:
    mask = unsigned(len(slots) - 1)
    for i in range(len(hashes)):
        prefetch(slots, signed(hashes[min(i + 16, len(hashes) - 1)] & mask))
        slot = hashes[i] & mask
        while slots[slot]:
            slot = (slot + unsigned(1)) & mask
        slots[slot] = first + i + 1


@kernel
def _insert(
    rows: Floats, hashes: Bits, digits: Ints, slots: Indices, held: Numbers, sums: Ints, count: int
) -> int:
    mask, d, last = unsigned(len(slots) - 1), rows.shape[1], len(rows) - 1
    for i in range(len(rows)):
        prefetch(slots, signed(hashes[min(i + 16, last)] & mask))
        soon = slots[hashes[min(i + 8, last)] & mask] - 1
        prefetch(held, soon * d)
        prefetch(sums, soon * 2)
        slot = hashes[i] & mask
        while slots[slot]:
            place, axis = unsigned(slots[slot] - 1), 0
            while axis < d and held[place, axis] == rows[i, axis]:
                axis += 1
            if axis == d:
                break
            slot = (slot + unsigned(1)) & mask
        if not slots[slot]:
            for axis in range(d):
                held[count, axis] = rows[i, axis] + 0.0
            sums[count, 0] = sums[count, 1] = 0
            count += 1
            slots[slot] = count
        add_digits(sums, unsigned(slots[slot] - 1), digits, i)
    return count
