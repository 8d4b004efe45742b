"""The probabilities with which a code's indices are entropy coded, as integer frequencies.

Each index is coded by one of several frequency tables. Which one depends on its column, on the
row's class (its first index), and on the state of a finite-state machine that follows the row's
earlier indices, as a trellis does. All of this is part of the .vqz format: see docs/vqz.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record
from vqdesign.kernels.cached import cached_property

PRECISION = 24
TOTAL = 1 << PRECISION  # what the frequencies of each table add up to
UNBOUNDED = 1 << 31  # the size of a column that can escape
_PREFIX = "entropy_"  # of its datasets in a code's file
_DIMENSIONS = {
    "frequencies": 1,
    "lengths": 1,
    "escapes": 1,
    "choice": 3,
    "steps": 2,
    "transitions": 2,
    "groups": 1,
}


@dataclass(frozen=True, eq=False)
class EntropyModel:
    """Frequency tables, and the rule that picks one for each index. `entropy_model` builds one.

    A row starts in state 0. Its class is its first index, or 0 if there is only one class. The
    index i in column j is coded by table `choice[class, j, groups[state]]`. Then, if
    `steps[class, j]`, the state becomes `transitions[state, i mod transitions.shape[1]]`.

    In a table that escapes, the last symbol, at position p, stands for any index i ≥ p. The Elias
    gamma code of i − p + 1 follows it, which takes 2⌊log₂(i − p + 1)⌋ + 1 bits.
    """

    frequencies: Ints = field(repr=False)  # of each table in turn
    lengths: Ints = field(repr=False)  # (tables,): how many symbols each has
    escapes: Ints = field(repr=False)  # (tables,): 0 or 1
    choice: Ints = field(repr=False)  # (classes, columns, groups)
    steps: Ints = field(repr=False)  # (classes, columns): 0 or 1
    transitions: Ints = field(repr=False)  # (states, period)
    groups: Ints = field(repr=False)  # (states,)

    def __post_init__(self) -> None:
        if fault := self._fault_in_tables() or self._fault_in_rule():
            raise InputError(f"is damaged: in its entropy model, {fault}")

    def _fault_in_tables(self) -> str | None:
        lengths, frequencies = self.lengths, self.frequencies
        if not _within(lengths, 1, TOTAL) or lengths.sum() != len(frequencies):
            return "the tables' lengths do not add up to the number of frequencies"
        if not _within(frequencies, 1, TOTAL):
            return f"a frequency is not from 1 to 2^{PRECISION}"
        if (np.add.reduceat(frequencies, self.starts[:-1]) != TOTAL).any():
            return f"a table's frequencies do not add up to 2^{PRECISION}"
        if self.escapes.shape != lengths.shape or not _within(self.escapes, 0, 1):
            return "each table must either escape or not"
        return None

    def _fault_in_rule(self) -> str | None:
        classes, _, groups = self.choice.shape
        if not _within(self.choice, 0, len(self.lengths) - 1):
            return "a column is given a table that is not there"
        if self.steps.shape != self.choice.shape[:2] or not _within(self.steps, 0, 1):
            return "each column of each class must either move the state or not"
        if not _within(self.transitions, 0, len(self.transitions) - 1):
            return "a transition leads to a state that is not there"
        if len(self.groups) != len(self.transitions) or not _within(self.groups, 0, groups - 1):
            return "each state must belong to one of the groups"
        first = self.choice[:, 0, self.groups[0]]
        if classes > 1 and ((first != first[0]).any() or self._limits[first[0]] != classes):
            return "the first column must have one table, with a symbol for each class"
        return None

    @cached_property
    def starts(self) -> Ints:
        """Where each table starts in `frequencies`, and where the last one stops."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def _limits(self) -> Ints:
        return np.where(self.escapes, UNBOUNDED, self.lengths)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """How many values each column can take, under the largest of its tables."""
        return tuple(self._limits[self.choice].max(axis=(0, 2)).tolist())

    @cached_property
    def symbol_bits(self) -> Floats:
        """The ideal code length of each entry of `frequencies`."""
        from vqdesign.kernels.elementary import binary_logarithms

        return PRECISION - binary_logarithms(self.frequencies.astype(np.float64))

    def tables_of(self, indices: Indices) -> Ints:
        """Return the number of the table that codes each of (n, columns) indices."""
        classes = indices[:, 0] if len(self.choice) > 1 else np.zeros(len(indices), np.int64)
        if len(self.groups) == 1:
            return self.choice[classes, :, self.groups[0]]
        tables, states = np.empty(indices.shape[::-1], np.int64), np.zeros(len(indices), np.int64)
        for j, column in enumerate(indices.T):
            tables[j] = self.choice[classes, j, self.groups[states]]
            moved = self.transitions[states, column % self.transitions.shape[1]]
            states = np.where(self.steps[classes, j], moved, states)
        return tables.T

    def bits(self, indices: Indices) -> Floats:
        """Return the ideal code length of each row. It is infinite if its tables cannot code it."""
        tables = self.tables_of(indices)
        last = self.lengths[tables] - 1
        bits = self.symbol_bits[self.starts[tables] + np.minimum(indices, last)]
        escaped = (indices >= last) & (self.escapes[tables] == 1)
        bits[escaped] += gamma_bits(indices[escaped] - last[escaped])
        bits[indices >= self._limits[tables]] = np.inf
        return np.ascontiguousarray(bits).sum(axis=1)

    def arrays(self) -> dict[str, Numbers]:
        """Return the datasets to add to its code's `Record`. `stored_model` reads them back."""
        return {_PREFIX + name: getattr(self, name).astype(np.int32) for name in _DIMENSIONS}


def entropy_model(
    tables: Sequence[ArrayLike],
    choice: ArrayLike | None = None,
    *,
    escapes: ArrayLike = False,
    transitions: ArrayLike = ((0,),),
    groups: ArrayLike = (0,),
    steps: ArrayLike = True,
) -> EntropyModel:
    """Return a model of these frequency tables. By default, table j codes column j.

    `choice` is (columns,), (columns, groups) or (classes, columns, groups). `escapes` is broadcast
    over the tables, and `steps` over (classes, columns).
    """
    chosen = np.arange(len(tables)) if choice is None else np.asarray(choice)
    chosen = chosen[None, :, None] if chosen.ndim == 1 else np.array(chosen, ndmin=3)
    arrays = (
        np.concatenate([np.asarray(table) for table in tables]),
        [np.size(table) for table in tables],
        np.broadcast_to(escapes, len(tables)),
        chosen,
        np.broadcast_to(steps, chosen.shape[:2]),
        transitions,
        groups,
    )
    return EntropyModel(*(np.array(array, np.int64, order="C") for array in arrays))


def stored_model(record: Record) -> EntropyModel:
    """Return the model among a code's datasets, or raise InputError with the cause."""
    arrays = {name: np.asarray(record.arrays[_PREFIX + name]) for name in _DIMENSIONS}
    for name, array in arrays.items():
        if array.dtype.kind not in "iu" or array.ndim != _DIMENSIONS[name] or not array.size:
            raise InputError(
                f"is damaged: its dataset {_PREFIX + name!r} is not a "
                f"{_DIMENSIONS[name]}-dimensional array of integers"
            )
    return EntropyModel(**{name: a.astype(np.int64, order="C") for name, a in arrays.items()})


def integer_frequencies(counts: ArrayLike) -> Ints:
    """Return a frequency table in proportion to counts or probabilities, with no entry below 1."""
    shares = np.asarray(counts, np.float64)
    if not (0 < len(shares) <= TOTAL and np.isfinite(shares).all() and shares.min() >= 0):
        raise ValueError(f"expected from 1 to {TOTAL} finite counts, none of them negative")
    # Each symbol gets 1. Rounding the running sum shares out the rest, and keeps the total exact.
    running = np.cumsum(shares / shares.max() if shares.any() else np.ones(len(shares)))
    edges = np.rint(running / running[-1] * (TOTAL - len(shares))).astype(np.int64)
    return np.diff(edges, prepend=0) + 1


def gamma_bits(excess: Numbers) -> Ints:
    """Return the bits that follow an escape, for indices this far beyond its position."""
    return 2 * np.frexp(excess + 1.0)[1].astype(np.int64) - 1


def _within(values: Ints, low: int, high: int) -> bool:
    return bool(values.size and low <= values.min() and values.max() <= high)
