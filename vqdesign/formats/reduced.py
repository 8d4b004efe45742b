"""Recognise a table from `partition` or `reduce`, and gather what it says of the original rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import option
from vqdesign.formats.table import Piece, Table

CHECKSUM = "table_sha256"  # an attribute of a stage's HDF5 file


class Reduction(NamedTuple):
    """How points of this total `weight` stand for original rows, unless `unknown` says why not.

    `sse` is the rows' weighted squared distance from their points. `squares` is Σ weight × |point|²
    over the points that may have been rounded.
    """

    weight: float = 0.0
    sse: float = 0.0
    squares: float = 0.0
    are_centroids: bool = True
    unknown: str = ""

    @staticmethod
    def of_cells(centroids: Numbers, weights: Numbers, distortions: Numbers) -> "Reduction":
        """Describe a partition. A cell with no distortion is one row, which was not rounded."""
        weight, lengths = math.fsum(weights), np.square(centroids).sum(axis=1)
        squares = math.fsum((weights * lengths)[distortions > 0])
        return Reduction(weight, math.fsum(distortions) * weight, squares)


def joined(inputs: Sequence[Reduction | None]) -> Reduction | None:
    """Return the reduction of all inputs as one set. None stands for rows that are not reduced."""
    tables = [each for each in inputs if each is not None]
    if not tables:
        return None
    if len(tables) < len(inputs):
        return Reduction(unknown="some inputs are not tables from partition or reduce")
    weights, errors, squares, are_centroids, causes = zip(*tables, strict=True)
    sums = math.fsum(weights), math.fsum(errors), math.fsum(squares)
    return Reduction(*sums, all(are_centroids), next(filter(None, causes), ""))


def coordinate_count(table: Table) -> int:
    """Return d if the columns are x1 to xd, weight and perhaps distortion, and otherwise 0."""
    names = table.names or []
    d = len(names) - 1 - (names[-1:] == ["distortion"])
    is_ours = names[: d + 1] == [*(f"x{axis + 1}" for axis in range(d)), "weight"]
    return d if is_ours and len(names) == table.width else 0


def checksum(table: Numbers) -> str:
    return sha256(np.ascontiguousarray(table, "<f8").data).hexdigest()


class Watched:
    """A stage's `table`, which is summed up as it is read whole."""

    def __init__(self, table: Table, coordinates: Sequence[int], weight: int | None) -> None:
        self._given, self._d = table, coordinate_count(table)
        self._hash, self._parts = sha256(), list[Numbers]()
        self._unknown = ""
        if sorted(coordinates) != [*range(self._d)] or weight != self._d:
            self._unknown = f"give all its coordinates, and {option('weights', 'weight')}"
        elif table.excluded or (table.width == self._d + 1 and CHECKSUM not in table.attributes):
            self._unknown = "does not say how far any rows moved; use partition, or reduce to .h5"
        self.needs_reading = not self._unknown
        self.table = replace(table, read=self._read) if self.needs_reading else table

    def _read(self, columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        if run is not None:
            yield from self._given.read(columns, run)
            return
        for piece in self._given.read(range(self._given.width), None):
            values = np.ascontiguousarray(piece.values, "<f8")
            self._hash.update(values.data)
            if piece.values.dtype.kind == "f" and piece.values.dtype.itemsize < 8:
                self._unknown = "its numbers have been rounded since the stage wrote it"
            with np.errstate(over="ignore"):  # such values are refused next
                lengths = np.sqrt(np.square(values[:, : self._d]).sum(axis=1))
            self._parts.append(np.column_stack([lengths, values[:, self._d :]]))
            yield piece._replace(values=piece.values.take(columns, axis=1))

    def reduction(self) -> Reduction:
        """Call it after the table has been read, if it `needs_reading`."""
        if self._unknown:
            return Reduction(unknown=f"{self._given.name}: {self._unknown}")
        lengths, weights, *last = np.concatenate(self._parts).T
        stored, distortions = self._given.attributes, last[0] if last else np.ones(len(weights))
        is_intact = (
            ((distortions >= 0) & (distortions < 1e250)).all()
            and stored.get(CHECKSUM, digest := self._hash.hexdigest()) == digest
            and stored.get("cells", len(weights)) == len(weights)
        )
        if not is_intact:
            return Reduction(unknown=f"{self._given.name}: was changed after the stage wrote it")
        found = Reduction.of_cells(lengths[:, None], weights, distortions)
        if CHECKSUM not in stored:
            return found
        error = stored.get("reduction_error")
        if not (isinstance(error, float) and 0 <= error < math.inf):
            return Reduction(unknown=f"{self._given.name}: the stage could not bound its own error")
        are_centroids = bool(stored.get("are_centroids"))
        return found._replace(sse=error * found.weight, are_centroids=are_centroids)
