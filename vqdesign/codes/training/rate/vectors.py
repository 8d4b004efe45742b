"""Entropy-constrained vector quantization (Chou, Lookabaugh and Gray, 1989).

It is Lloyd's algorithm with λ × code length added to each distance. It starts from a k-means
codebook that is larger than the rate needs, and λ rises until the entropy has come down to it.
Where the entropy jumps past it, as on a uniform cube, a descent that holds the rate takes over.
"""

import math
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices
from vqdesign.codes.entropy_codebook import EntropyCodebook, entropy_codebook
from vqdesign.codes.entropy_coded import UNIFORM_SLOPE
from vqdesign.codes.entropy_model import TOTAL
from vqdesign.codes.facts import entropy
from vqdesign.codes.training.codebook import pipeline_for
from vqdesign.codes.training.levels import mean_of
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
_SPARE = 48  # times 2^R codewords to start from: the rare ones in the tails cost few bits
_LAG = 3  # rounds
_TWO_LN_2 = 1.3863  # at high rates, λ is this times the error in one dimension
_BELOW, _ABOVE = 0.03, 0.005  # shares of the rate: so far from it, a result is near enough
_DESCENT_ROWS, _DESCENT_ROUNDS, _BISECTIONS = 1 << 14, 12, 9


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
    wanted = int(_SPARE * power_of_2(min(rate, 24))) + 3
    return min(wanted, n, most or min(max(int(count) // 16, 64), _MOST_CODEWORDS))


class _State(NamedTuple):
    """Codewords, their shares of the weight, and the λ and mean error of the last assignment."""

    codewords: Floats
    masses: Floats
    multiplier: float
    error: float


class _Lloyd(NamedTuple):
    rows: Floats
    weights: Floats
    shares: Floats

    def assigned(self, state: _State, multiplier: float) -> tuple[Indices, Floats]:
        bias = -multiplier * binary_logarithms(state.masses) if multiplier else None
        return nearest(self.rows, state.codewords, bias=bias)

    def round(self, state: _State, multiplier: float) -> _State:
        """An assignment step and an update step. A codeword with no rows is dropped."""
        labels, errors = self.assigned(state, multiplier)
        means, masses = centroids(self.rows, self.shares, labels, len(state.codewords))
        used = masses > 0
        return _State(means[used], masses[used], multiplier, float((errors * self.shares).sum()))

    def from_k_means(self, size: int, effort: Effort) -> _State:
        data = training_set(self.rows, self.weights)
        if size >= len(data.rows):
            codewords = data.rows
        else:
            with quietly():
                start = Spec(size, effort=Effort.FAST if effort is Effort.BEST else Effort.DRAFT)
                codewords = pipeline_for(data, start, None).found.codebook
        return self.round(_State(codewords, np.ones(len(codewords)), 0.0, 0.0), 0.0)

    def steered(self, state: _State, multiplier: float, rate: float, rounds: int) -> _State:
        """Run from this λ, and steer it so that the entropy ends near the rate.

        On few rows it moves in jumps, so the result is the best state that was within the rate.
        """
        excess, d, within = entropy(state.masses) - rate, self.rows.shape[1], list[_State]()
        with progress.task("refine", rounds, "rounds") as task:
            for left in reversed(range(rounds)):
                state = self.round(state, multiplier)
                last, excess = excess, entropy(state.masses) - rate
                within += [state] * (excess <= _ABOVE * rate)
                # The entropy lags behind λ, so steer by where it is heading.
                heading = excess + min(left, _LAG) * (excess - last)
                dimensions = min(_TWO_LN_2 * state.error / multiplier, d, rate / 2)
                change = heading / max(dimensions, 1) / min(math.sqrt(rate), 1)
                multiplier *= power_of_2(min(max(change, -0.25), 0.5))
                task.advance()

        def cost(own: _State) -> float:
            """λ alone will adjust its rate, which loses more and gains less than training does."""
            excess = entropy(own.masses) - rate
            return own.error + state.multiplier * max(4 * excess, excess / 2)

        return min(within[::-1] or [state], key=cost)

    def held_to(self, state: _State, rate: float) -> _State:
        """Let each round take the least λ whose mean length is within the rate.

        So the error never rises. At first one codeword is so cheap that some λ is sure to do.
        """
        scale = state.error + _spread(state) / 64
        favoured = np.arange(len(state.masses)) == state.masses.argmax()
        share = power_of_2(-0.9 * rate)
        if entropy(state.masses) > rate:
            state = state._replace(masses=(1 - share) * state.masses + share * favoured)
        for _ in range(_DESCENT_ROUNDS):
            bits, low, high = -binary_logarithms(state.masses), 0.0, 1.0
            for _ in range(_BISECTIONS):  # λ is the scale × t ÷ (1 − t), for t from 0 to 1
                middle = (low + high) / 2
                labels = self.assigned(state, scale * middle / (1 - middle))[0]
                is_within = (bits[labels] * self.shares).sum() <= rate
                low, high = (low, middle) if is_within else (middle, high)
            state = self.round(state, scale * high / max(1 - high, 2.0**-40))
        return state


def _lloyd(sample: Sample) -> _Lloyd:
    rows, weights = np.ascontiguousarray(sample.rows), sample.weights
    return _Lloyd(rows, weights, weights / weights.sum())


def fit_vectors(
    sample: Sample, rate: float, most: int | None, effort: Effort, rounds: int
) -> EntropyCodebook:
    """Return a code whose entropy on the sample is near `rate`. With a cap, it has no escape."""
    lloyd, size, d = _lloyd(sample), starting_size(sample, rate, most), sample.rows.shape[1]
    state = lloyd.from_k_means(size, effort)
    excess = entropy(state.masses) - rate
    # λ must come from below, since a codeword that has lost its rows never returns.
    usual = state.error or _spread(state) * power_of_2(-2 * entropy(state.masses) / d) / 16
    multiplier = _TWO_LN_2 * usual / d * power_of_2(max(excess / d, 0))
    if excess <= 1e-12:
        return _code(state, multiplier, most)
    state = lloyd.steered(state, multiplier, rate, rounds)
    if not _is_near(state, rate):
        some, fitting = _lloyd(sample.thinned(_DESCENT_ROWS)), int(power_of_2(rate))
        tried = [state] * (entropy(state.masses) < rate)
        for own in sorted({min(each, size) for each in (fitting, fitting + 1, 2 * fitting + 2)}):
            found = some.held_to(some.from_k_means(own, effort), rate)
            tried.append(lloyd.round(found, found.multiplier))
        state = min(tried, key=lambda each: each.error)
    return _code(state, state.multiplier, most)


def refit_vectors(
    sample: Sample, code: EntropyCodebook, rate: float, rounds: int
) -> EntropyCodebook | None:
    """Go on from a code of `fit_vectors` with no cap, on more rows. None says that it strayed."""
    if not code.multiplier:
        return None
    masses = code.model.frequencies[: code.k] / TOTAL
    state = _State(code.codewords, masses, code.multiplier, 0.0)
    state = _lloyd(sample).steered(state, code.multiplier, rate, rounds)
    return _code(state, state.multiplier, None) if _is_near(state, rate) else None


def _is_near(state: _State, rate: float) -> bool:
    return -_BELOW <= entropy(state.masses) / rate - 1 <= _ABOVE


def _spread(state: _State) -> float:
    """Return the variance of the codewords."""
    gaps = state.codewords - mean_of(state.codewords, state.masses)
    return float(((gaps * gaps).sum(axis=1) * state.masses).sum())


def _code(state: _State, typical: float, most: int | None) -> EntropyCodebook:
    """The escape has the step that suits a `typical` λ, or the codebook's error if that is more."""
    typical = max(typical, _TWO_LN_2 * state.error / state.codewords.shape[1], 1e-280)
    order, step = lexicographic(state.codewords), 0 if most else math.sqrt(typical / UNIFORM_SLOPE)
    return entropy_codebook(state.codewords[order], state.masses[order], state.multiplier, step)
