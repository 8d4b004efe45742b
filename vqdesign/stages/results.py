"""What the stages give, whatever the method. Distortions are per vector."""

from dataclasses import dataclass

from vqdesign.arrays import Floats

SPAN = 3.0  # `estimate` works on until its upper end is within this factor of its lower


def cells_for_bracket(d: int) -> int:
    """Return how many cells for each codeword can stand for the data in a bracket, if d ≤ 4."""
    return (64, 256, 512, 1024)[d - 1]


@dataclass(frozen=True)
class UpperEnd:
    """A quickly designed codebook. The optimum is at most `ceiling`."""

    codebook: Floats
    ceiling: float


@dataclass(frozen=True)
class Estimate:
    """A bracket on Δ, the least distortion of any K codewords."""

    lower_bound: float
    upper_bound: float


@dataclass(frozen=True)
class Partition:
    """The (m, d) centroids of m cells, their weights, and their parts of the distortion.

    The weights are in the input's units: without any, they count rows.
    """

    centroids: Floats
    weights: Floats
    distortions: Floats


@dataclass(frozen=True)
class Net:
    """The (m, d) candidate points for codewords."""

    points: Floats


@dataclass(frozen=True)
class Reduced:
    """A small set of (m, d) rows with (m,) weights, to search in place of the training set."""

    rows: Floats
    weights: Floats
