"""Polish a codebook by Lloyd's algorithm on every row of a streamed set, at one pass a round."""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.constraints import Constraints
from vqdesign.data.dataset import Nearest
from vqdesign.data.quantizer import Measurement
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.errors import InputError, TooFewRowsError, option
from vqdesign.kernels.ordering import lexicographic
from vqdesign.search.finish import MeasuredCodebook, relocate_unused
from vqdesign.search.lloyd import HeavyBall, Lloyd
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.sums import UNEVEN_WEIGHTS


def check_step(sample: TrainingSet, k: int, constraints: Constraints) -> None:
    """Refuse a K that the sample has too few grid points for."""
    if constraints.snaps:
        places = len(training_set(constraints.join(constraints.snap(sample.rows))).rows)
        if k > places:
            raise TooFewRowsError(
                f"{option('k')} is {k}, but the sample of this streamed set has only {places} "
                f"distinct rows once {constraints.describe_snap()}; lower {option('k')}"
            )


def polish_streamed(
    data: StreamedSet,
    sample: TrainingSet,
    rough: MeasuredCodebook,
    given: Floats | None,
    effort: Effort,
    constraints: Constraints,
) -> MeasuredCodebook:
    """Return the best codebook that a pass measured: sorted, within the constraints, and all used.

    `rough` is the search's result on a coreset. An unused codeword moves to one of the rows in
    `sample`. The result is no worse than the free codewords `given`.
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
    codewords: Floats,
    scale: float,
    effort: Effort,
    constraints: Constraints,
) -> MeasuredCodebook:
    """Start from these free `codewords`, whose root mean squared error is about `scale`."""
    passes, tolerance = effort.pick(
        draft=(1, 0.0), fast=(2, 2e-3), normal=(12, 2e-4), best=(60, 5e-6)
    )
    if len(codewords) == 1 and not constraints.n_fixed:
        passes, tolerance = 2, 0.0  # one pass finds the mean, which is optimal, and one measures it
    momentum = HeavyBall()
    with Lloyd[MeasuredCodebook]("refine", passes, tolerance) as lloyd:
        while lloyd.running:
            order = lexicographic(joined := constraints.join(codewords))
            codebook, free = joined[order], np.argsort(order)[constraints.n_fixed :]
            sums = data.sum_cells(Nearest(codebook), codebook, np.full(len(codebook), scale))
            centroids = sums.centroids[free]
            allowed = constraints.snap(centroids) + 0.0
            if (unused := np.flatnonzero(sums.farthest[free] < 0)).size:
                if lloyd.rounds > 1 and lloyd.least == np.inf:  # the others need not wait for it
                    codewords, lloyd.rounds = allowed, lloyd.rounds - 1
                relocate_unused(sample, constraints.join(codewords), codewords, unused, constraints)
                momentum = HeavyBall()
                continue
            if sums.light_error > sums.error / 100:
                raise InputError(UNEVEN_WEIGHTS)
            measured = Measurement(data.per_vector(sums.error), sums.masses)
            # A cell's error is its weight × |codeword − centroid|², plus a constant.
            savings = np.square(codewords - centroids) - np.square(allowed - centroids)
            gain = float((sums.masses[free] * savings.sum(axis=1)).sum()) / data.total_weight
            lloyd.record(MeasuredCodebook(codebook, measured), measured.distortion, gain=gain)
            codewords = momentum(allowed, lloyd.improved and not constraints.snaps)
            scale = float(np.sqrt(measured.distortion))
    return lloyd.best
