"""Runs of rows with their weights, and how they are joined without a second copy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.errors import InputError


class Block(NamedTuple):
    """(n, d) finite rows of their stored type, and n weights that are not negative, or None.

    The arrays may be read-only, and need not be contiguous.
    """

    rows: Numbers
    weights: Floats | None

    def part(self, start: int, stop: int) -> "Block":
        weights = None if self.weights is None else self.weights[start:stop]
        return Block(self.rows[start:stop], weights)

    def refuse_zeros(self, place: Callable[[int], str]) -> None:
        """Refuse the first row of zeros, unless its weight is 0. `place` names a row."""
        zeros = ~self.rows.any(axis=1)
        if self.weights is not None:
            zeros &= self.weights > 0
        if zeros.any():
            where = place(int(zeros.argmax()))
            raise InputError(
                f"{where}: is all zeros, so it has no direction for a cosine; remove it"
            )


class BlockBuffer:
    """Appends blocks into one contiguous block, without holding a second copy."""

    def __init__(self) -> None:
        self._rows, self._weights = _GrowingArray(), _GrowingArray()

    @property
    def count(self) -> int:
        return self._rows.count

    def add(self, block: Block, expected: int = 0) -> None:
        """`expected` rows, those of `block` included, are likely to come."""
        self._rows.add(block.rows, expected)
        if block.weights is not None:
            self._weights.add(block.weights, expected)

    def whole(self) -> Block:
        return Block(self._rows.whole(), self._weights.whole() if self._weights.count else None)


class _GrowingArray:
    """An array that grows in place: the allocator moves its pages instead of copying them."""

    def __init__(self) -> None:
        self._array: Numbers = np.empty(0)
        self.count = 0

    def add(self, block: Numbers, expected: int) -> None:
        if not self.count:
            self._array = np.empty((expected, *block.shape[1:]), block.dtype.newbyteorder("="))
        if (dtype := np.result_type(self._array, block)) != self._array.dtype:
            self._array = self._array[: self.count].astype(dtype)
        if self.count + len(block) > len(self._array):
            self._resize(self.count + max(len(block), expected))
        self._array[self.count : self.count + len(block)] = block
        self.count += len(block)

    def whole(self) -> Numbers:
        self._resize(self.count)
        return self._array

    def _resize(self, rows: int) -> None:
        self._array.resize((rows, *self._array.shape[1:]), refcheck=False)
