"""Gather rows as int16, for the hierarchical search. Repeats are merged as they come."""

import numpy as np

from vqdesign.arrays import Bits, Floats, Indices, Ints
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import prefetch, signed, unsigned
from vqdesign.search.hierarchy.codebook import RoundedRows
from vqdesign.search.hierarchy.vectors import Vectors, new_vectors, round_rows
from vqdesign.streaming.gather import add_digits, as_digits, from_digits
from vqdesign.streaming.passes import Sums


def round_piece(rows: Floats, weights: Floats, hashes: Bits, origin: Floats, unit: float) -> Sums:
    """Return the arrays that `RoundedTable.add` takes. No weights means 1 for each row."""
    vectors = new_vectors(*rows.shape)
    round_rows(rows, origin, 1 / unit, vectors, 0)
    return [*vectors, hashes, weights.copy()]


class RoundedTable:
    """A hash table of about `expected` distinct rows of d values, with exact sums of weights."""

    def __init__(self, d: int, expected: int, weight_unit: float) -> None:
        self._count, self._weight_unit = 0, weight_unit
        self._make_room(expected + expected // 4 + 64, d)

    def _make_room(self, room: int, d: int) -> None:
        """Pages cost nothing until they are used."""
        self._vectors, self._hashes = new_vectors(room, d), np.empty(room, np.uint64)
        self._digits = np.zeros((room, 2), np.int64)
        self._slots = np.zeros(1 << (3 * room // 2).bit_length(), np.int32)

    def _held(self) -> tuple[Vectors, Bits, Ints]:
        count = self._count
        vectors = Vectors._make(array[:count] for array in self._vectors)
        return vectors, self._hashes[:count], self._digits[:count]

    def add(self, piece: Sums) -> None:
        values, scales, norms, hashes, weights = piece
        if (need := self._count + len(hashes)) > len(self._hashes):
            held, self._count = self._held(), 0
            self._make_room(need + need // 2, values.shape[1])
            self._insert(*held)
        digits = as_digits(weights.astype(np.float64), len(hashes), self._weight_unit)
        self._insert(Vectors(values, scales, norms), hashes, digits)

    def _insert(self, vectors: Vectors, hashes: Bits, digits: Ints) -> None:
        table = self._slots, self._vectors, self._hashes, self._digits, self._count
        self._count = _insert(vectors, hashes, digits, *table)

    def take(self, origin: Floats, unit: float) -> RoundedRows:
        """Return the rows, ordered by their hashes and then their values, and let go of them."""
        vectors, hashes, digits = self._held()
        del self._vectors, self._hashes, self._digits, self._slots
        order = np.argsort(hashes)
        if not np.diff(hashes[order]).all():
            order = np.lexsort((*vectors.values.T, vectors.scales, hashes))
        weights = from_digits(digits, self._weight_unit)
        return RoundedRows(vectors, weights, order.astype(np.int32), origin, unit)


@kernel
def _insert(
    new: Vectors,
    new_hashes: Bits,
    new_digits: Ints,
    slots: Indices,
    held: Vectors,
    hashes: Bits,
    digits: Ints,
    count: int,
) -> int:
    """A slot holds a row's number from 1, or 0. Returns how many rows are now held."""
    mask, last = unsigned(len(slots) - 1), len(new_hashes) - 1
    for i in range(len(new_hashes)):
        prefetch(slots, signed(new_hashes[min(i + 8, last)] & mask))
        slot, row = new_hashes[i] & mask, new.values[i]
        while slots[slot]:
            place = slots[slot] - 1
            if hashes[place] == new_hashes[i] and held.scales[place] == new.scales[i]:
                differences, other = 0, held.values[place]
                for axis in range(len(row)):
                    differences |= row[axis] ^ other[axis]
                if not differences:
                    break
            slot = (slot + unsigned(1)) & mask
        if not slots[slot]:
            copy = held.values[count]
            for axis in range(len(row)):
                copy[axis] = row[axis]
            held.scales[count], held.norms[count] = new.scales[i], new.norms[i]
            hashes[count] = new_hashes[i]
            count += 1
            slots[slot] = count
        add_digits(digits, slots[slot] - 1, new_digits, i)
    return count
