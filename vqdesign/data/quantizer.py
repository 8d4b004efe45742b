"""What a dataset needs to know about a code in order to measure it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from vqdesign.arrays import Floats, Indices, Numbers

# From (n, d) rows in range, of any real type, to (n, tables) indices and n squared errors.
# A row's answer never depends on the other rows, so a set may be encoded in any blocks.
Encoder = Callable[[Numbers], tuple[Indices, Floats]]


class Part(NamedTuple):
    """Adjacent columns that are encoded by their nearest codeword, whatever the others hold."""

    span: slice
    column_weights: Floats | None
    codebook: Floats


class Quantizer(Protocol):
    """A code, seen from the data. It is a dataclass, so that it can be sent to a worker."""

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many values each of a vector's indices can take."""

    def encoder(self) -> Encoder:
        """Prepare the search, and return the function that runs it."""

    def parts(self) -> list[Part] | None:
        """Return its parts if its cells are products of Voronoi cells, and otherwise None."""


class Codec(Quantizer, Protocol):
    """A quantizer that can also decode."""

    @property
    def column_weights(self) -> Floats | None:
        """The weight on each column's squared error, or None if they count alike."""

    def decode(self, indices: Indices) -> Floats:
        """Return the (n, d) vectors for (n, tables) indices."""


class CodewordSums(NamedTuple):
    """What the update step of Lloyd's algorithm needs. Each list has an entry for each table."""

    distortion: float
    weights: list[Floats]  # (K,): of the vectors that chose each codeword
    # (K, width): their mean of x − decode(encode(x)), in the table's columns; 0 if there are none.
    # In a plain or product code, a codeword plus its mean residual is its cell's centroid.
    mean_residuals: list[Floats]


@dataclass(frozen=True)
class Measurement:
    """`distortion` is the mean squared error per vector; `counts`, each codeword's weight.

    With several tables, `counts` runs through them in turn. On a distribution, the true
    distortion may be lower by `distortion_error`; None marks an estimate.
    """

    distortion: float
    counts: Floats
    distortion_error: float | None = 0.0
    code_length: float | None = None  # in bits per vector on average, if it is entropy coded

    exact = True


class RoughMeasurement(Measurement):
    """That of a search's own cells. A row may have a nearer codeword, so it is an upper bound."""

    exact = False
