"""Noisy channels, as transition matrices: row i has the probability of each symbol if i is sent."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats
from vqdesign.data.validation import as_vectors
from vqdesign.errors import InputError, option, position
from vqdesign.network.model import Network

MOST_SYMBOLS = 2048
_ROUNDING = 1e-4  # lets pass probabilities typed to a few digits


def as_probability(value: Any, what: str) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{what} must be a probability from 0 to 1, not {value!r}")
    return float(value)


def as_probabilities(rows: Floats, what: str) -> Floats:
    """Return rows of probabilities, scaled to remove the rounding in their sums."""
    sums = rows.sum(axis=1)
    for row in np.flatnonzero((rows < 0).any(axis=1) | (np.abs(sums - 1) > _ROUNDING))[:1]:
        where = f"{what}, row {position(row)}" if len(rows) > 1 else what
        problem = "include a negative one" if rows[row].min() < 0 else f"sum to {sums[row]:.6g}"
        raise InputError(f"{where}: the probabilities {problem}; they must sum to 1")
    return rows / sums[:, None]


@dataclass(frozen=True, eq=False)
class Channel:
    """A binary symmetric channel of error rate `ber`, after any Gray coding, or else `matrix`."""

    ber: float | None = None
    matrix: ArrayLike | None = None
    gray: bool = False

    def __post_init__(self) -> None:
        if self.ber is not None and self.matrix is not None:
            raise InputError(f"give {option('ber')} or {option('matrix')}, not both")
        if self.gray and self.ber is None:
            raise InputError(f"{option('gray', True)} needs {option('ber')}")

    @property
    def given(self) -> bool:
        return self.ber is not None or self.matrix is not None

    def for_size(self, k: int) -> Floats | None:
        """Return the matrix for an index of k values, or None if it arrives intact."""
        if self.matrix is not None:
            matrix = as_vectors(self.matrix, option("matrix"))
            if len(matrix) != k:
                raise InputError(
                    f"{option('matrix')} has {len(matrix)} rows, but the index has {k} values; "
                    "give a row for each value sent, and a column for each received"
                )
            matrix = as_probabilities(matrix, option("matrix"))
            return None if np.array_equal(matrix, np.eye(k, dtype=bool)) else matrix
        if self.ber is None or as_probability(self.ber, option("ber")) == 0 or k == 1:
            return None
        if k > MOST_SYMBOLS:
            raise InputError(f"a noisy index has {k:,} values, and the limit is {MOST_SYMBOLS:,}")
        matrix, flip = np.ones((1, 1)), float(self.ber)
        for _ in range((k - 1).bit_length()):
            matrix = np.kron(matrix, [[1 - flip, flip], [flip, 1 - flip]]).astype(float)
        patterns = np.arange(len(matrix))
        patterns = patterns ^ (patterns >> 1) if self.gray else patterns
        return np.ascontiguousarray(matrix[patterns[:k]][:, patterns])

    def carrying(self, network: Network) -> Network:
        """Return the network with each part of its index sent over this channel."""
        network.check_size()  # before any matrix is built
        return replace(network, channels=tuple(map(self.for_size, network.sizes)))
