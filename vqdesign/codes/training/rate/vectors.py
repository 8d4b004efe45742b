"""Entropy-constrained vector quantization (Chou, Lookabaugh and Gray, 1989).

It is Lloyd's algorithm with λ × code length added to each distance. It starts from a k-means
codebook that is larger than the rate needs, and λ rises until the entropy has come down to it.
"""

import math

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices
from vqdesign.codes.entropy_codebook import EntropyCodebook, entropy_codebook
from vqdesign.codes.entropy_coded import UNIFORM_SLOPE
from vqdesign.codes.facts import entropy
from vqdesign.codes.training.codebook import pipeline_for
from vqdesign.codes.training.parallel import quietly
from vqdesign.data.holdout import Sample
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.kernels.elementary import binary_logarithms, power_of_2
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.ordering import lexicographic
from vqdesign.spec import Spec

_MOST_CODEWORDS = 1 << 12  # unless the user's cap is higher
_MOST_REPEATED = 1 << 16
_SPARE = 12  # times 2^R codewords to start from: the rare ones in the tails cost few bits
_LAG = 3  # rounds
_TWO_LN_2 = 1.3863  # at high rates, λ is this times the error in one dimension


def fits_whole(weights: Floats, rate: float, most: int | None) -> bool:
    """Whether rows of these weights recur so often that they can be their own codebook."""
    recur = (
        weights.min() >= 2 and weights.mean() >= 8 and np.array_equal(weights, np.floor(weights))
    )
    return bool(recur and len(weights) <= (most or _MOST_REPEATED) and entropy(weights) <= rate)


def starting_size(sample: Sample, rate: float, most: int | None) -> int:
    """Return how many codewords to start from."""
    n, count = len(sample.rows), float(sample.weights.sum())
    if n <= min(most or n, 64) or fits_whole(sample.weights, rate, most):
        return n
    wanted = int(_SPARE * (4 if most else 1) * power_of_2(min(rate, 24))) + 3
    return min(wanted, n, most or min(max(int(count) // 16, 64), _MOST_CODEWORDS))


def fit_vectors(
    sample: Sample, rate: float, most: int | None, effort: Effort, rounds: int
) -> EntropyCodebook:
    """Return a code whose entropy on the sample is near `rate`. With a cap, it has no escape."""
    rows, shares = np.ascontiguousarray(sample.rows), sample.weights / sample.weights.sum()
    data, d = training_set(rows, sample.weights), rows.shape[1]
    if (size := starting_size(sample, rate, most)) >= len(data.rows):
        codewords = data.rows
    else:
        with quietly():
            start = Spec(size, effort=Effort.FAST if effort is Effort.BEST else Effort.DRAFT)
            codewords = pipeline_for(data, start, None).found.codebook
    labels, errors = nearest(rows, codewords)
    codewords, masses = _used_centroids(rows, shares, labels, len(codewords))
    excess, error = entropy(masses) - rate, float((errors * shares).sum())
    # λ must come from below, since a codeword that has lost its rows never returns.
    usual = error or data.variance * power_of_2(-2 * entropy(masses) / d) / 16
    typical = _TWO_LN_2 * usual / d * power_of_2(max(excess / d, 0))
    multiplier, rounds = (typical, rounds) if excess > 1e-12 else (0.0, 0)
    with progress.task("refine", rounds, "rounds") as task:
        for left in reversed(range(rounds)):
            labels, errors = nearest(rows, codewords, bias=-multiplier * binary_logarithms(masses))
            codewords, masses = _used_centroids(rows, shares, labels, len(codewords))
            last, excess, typical = excess, entropy(masses) - rate, multiplier
            # The entropy lags behind λ, so steer by where it is heading.
            heading = excess + min(left, _LAG) * (excess - last)
            dimensions = min(_TWO_LN_2 * float((errors * shares).sum()) / multiplier, d, rate / 2)
            change = heading / max(dimensions, 1) / min(math.sqrt(rate), 1) * bool(left)
            multiplier *= power_of_2(min(max(change, -0.25), 0.5))
            task.advance()
    order, step = lexicographic(codewords), max(math.sqrt(typical / UNIFORM_SLOPE), 1e-150)
    return entropy_codebook(codewords[order], masses[order], multiplier, 0 if most else step)


def _used_centroids(rows: Floats, shares: Floats, labels: Indices, k: int) -> tuple[Floats, Floats]:
    means, masses = centroids(rows, shares, labels, k)
    return means[masses > 0], masses[masses > 0]
