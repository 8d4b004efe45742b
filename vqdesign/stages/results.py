"""What the stages give, whatever the method. Distortions are per vector."""

from dataclasses import dataclass

from vqdesign.arrays import Floats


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
