"""Polish a codebook on every row of a streamed set, by Lloyd passes with momentum."""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.constraints import Constraints
from vqdesign.data.dataset import Nearest
from vqdesign.data.quantizer import Measurement
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import InputError, TooFewRowsError, option
from vqdesign.kernels.ordering import lexicographic
from vqdesign.search.finish import MeasuredCodebook, relocate_unused
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.sums import UNEVEN_WEIGHTS

# The most passes, and the share of the distortion that a pass must promise to gain.
_PLANS = {"draft": (1, 0.0), "fast": (2, 2e-3), "normal": (12, 2e-4), "best": (60, 5e-6)}
_MOMENTUM = 0.8


def check_step(sample: TrainingSet, k: int, constraints: Constraints) -> None:
    """Refuse a K that the sample has too few grid points for."""
    if constraints.step is not None:
        places = len(training_set(constraints.join(constraints.snap(sample.rows))).rows)
        if k > places:
            raise TooFewRowsError(
                f"{option('k')} is {k}, but the sample of this streamed set has only {places} "
                f"distinct rows once rounded to the step; lower {option('k')}"
            )


def polish_streamed(
    data: StreamedSet,
    sample: TrainingSet,
    rough: MeasuredCodebook,
    given: Floats | None,
    effort: str,
    constraints: Constraints,
) -> MeasuredCodebook:
    """Return the best codebook that a pass measured. It keeps the contract, as `finish` does.

    `rough` was found on other rows, and `sample` holds some of this set's own. The result is no
    worse than the free codewords `given`.
    """
    scale = float(np.sqrt(rough.measured.distortion))
    found = _polish(
        data, sample, constraints.without_fixed(rough.codebook), scale, effort, constraints
    )
    if given is not None:
        given = constraints.snap(given) + 0.0
        if data.measure_codebook(constraints.join(given)).distortion < found.measured.distortion:
            return _polish(data, sample, given, scale, effort, constraints)
    return found


def _polish(
    data: StreamedSet,
    sample: TrainingSet,
    words: Floats,
    scale: float,
    effort: str,
    constraints: Constraints,
) -> MeasuredCodebook:
    passes, tolerance = _PLANS[effort]
    last_means, best = None, None
    while True:
        ranking = lexicographic(constraints.join(words))
        codebook, places = (
            constraints.join(words)[ranking],
            np.argsort(ranking)[constraints.n_fixed :],
        )
        sums = data.sum_cells(Nearest(codebook), codebook, np.full(len(codebook), scale))
        if (unused := np.flatnonzero(sums.farthest[places] < 0)).size:
            if passes > 1 and best is None:  # the others need not wait for it
                words, passes = constraints.snap(sums.centroids[places]) + 0.0, passes - 1
            relocate_unused(sample, constraints.join(words), words, unused, constraints)
            last_means = None
            continue
        if sums.unweighed > sums.error / 100:
            raise InputError(UNEVEN_WEIGHTS)
        found = MeasuredCodebook(codebook, Measurement(data.per_vector(sums.error), sums.masses))
        gained = best is None or found.measured.distortion < best.measured.distortion
        best = found if gained or best is None else best
        means, passes = sums.centroids[places], passes - 1
        gains = np.square(words - means) - np.square(constraints.snap(means) - means)
        promise = float((sums.masses[places] * gains.sum(axis=1)).sum()) / data.total_weight
        if not passes or promise <= tolerance * found.measured.distortion:
            return best
        words = constraints.snap(means) + 0.0
        if gained and last_means is not None and constraints.step is None:
            words += _MOMENTUM * (means - last_means)
        last_means, scale = means, float(np.sqrt(found.measured.distortion))
