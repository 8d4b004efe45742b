"""Turn the search's means into a codebook that keeps the contract, and measure it."""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.constraints import FREE, Constraints
from vqdesign.data.quantizer import Measurement
from vqdesign.data.tally import Tally
from vqdesign.data.training import TrainingSet
from vqdesign.errors import TooManyCodewordsError
from vqdesign.kernels.ordering import lexicographic
from vqdesign.search.closest import closest, crowded


@dataclass(frozen=True)
class Found:
    """A codebook, and how it codes the training set."""

    codebook: Floats
    measured: Measurement


def finish(data: TrainingSet, words: Floats, constraints: Constraints = FREE) -> Found:
    """Join `words` to the fixed ones and sort them. An unused one moves to where it is needed."""
    words = constraints.snap(words) + 0.0
    while True:
        codebook = constraints.join(words)
        ranking = lexicographic(codebook)
        codebook = codebook[ranking]
        measured = _measure(data, codebook)
        unused = ranking[measured.counts == 0] - constraints.pinned
        if not (unused := unused[unused >= 0]).size:
            return Found(codebook, measured)
        rehouse(data, constraints.join(words), words, unused, constraints)


def _measure(data: TrainingSet, codebook: Floats) -> Measurement:
    if not crowded(data.rows, codebook):
        return data.measure_codebook(codebook)
    (labels, errors), tally = closest(data.rows, codebook), Tally((len(codebook),))
    tally.add(data.weights, labels[:, None], errors)
    return tally.measurement(data.total_weight)


def rehouse(
    data: TrainingSet, codebook: Floats, words: Floats, unused: Ints, constraints: Constraints
) -> None:
    """Move the `unused` ones of the free `words`, which end `codebook`, to the worst-coded rows.

    Any that this leaves without the rows it had moves too.
    """
    labels, errors = closest(data.rows, codebook)
    places = _neediest(data, errors, constraints, len(unused))
    if not len(places):
        raise TooManyCodewordsError(len(codebook), len(codebook) - len(unused))
    while len(places):
        words[unused[: len(places)]] = places
        had = np.bincount(labels, minlength=len(codebook))
        newcomers, gaps = closest(data.rows, places)
        won = gaps < errors
        labels[won], errors[won] = unused[newcomers[won]] + constraints.pinned, gaps[won]
        robbed = (had > 0) & (np.bincount(labels, minlength=len(codebook)) == 0)
        unused = np.flatnonzero(robbed[constraints.pinned :])
        places = _neediest(data, errors, constraints, len(unused)) if len(unused) else places[:0]


def _neediest(data: TrainingSet, errors: Floats, constraints: Constraints, count: int) -> Floats:
    """Return up to `count` distinct places, each of which would code some row better."""
    places = constraints.snap(data.rows)
    if constraints.step is not None:
        errors = errors * (1 - 1e-9) - ((places - data.rows) ** 2).sum(axis=1)
    needs = errors * data.weights
    least = (
        np.partition(needs, -count)[-count]
        if constraints.step is None and count < len(needs)
        else 0
    )
    needy = np.flatnonzero((errors > 0) & (needs >= least))
    needy = needy[np.argsort(-needs[needy], kind="stable")]
    if constraints.step is not None:
        needy = needy[np.sort(np.unique(places[needy], axis=0, return_index=True)[1])]
    return places[needy[:count]]
