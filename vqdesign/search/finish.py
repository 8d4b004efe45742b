"""Turn the search's codewords into the final codebook: sorted, all in use, measured exactly."""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.constraints import FREE, Constraints
from vqdesign.data.quantizer import Measurement
from vqdesign.data.tally import Tally
from vqdesign.data.training import TrainingSet
from vqdesign.errors import TooManyCodewordsError
from vqdesign.kernels.ordering import lexicographic
from vqdesign.search.large_k import is_large_k, nearest_for_large_k


@dataclass(frozen=True)
class MeasuredCodebook:
    """A (K, d) codebook, with its distortion and counts on the data."""

    codebook: Floats
    measured: Measurement


def finish(
    data: TrainingSet, codewords: Floats, constraints: Constraints = FREE
) -> MeasuredCodebook:
    """Add the fixed codewords, sort, and measure. A codeword that no row uses is moved to one."""
    codewords = constraints.snap(codewords) + 0.0
    while True:
        codebook = constraints.join(codewords)
        ranking = lexicographic(codebook)
        codebook = codebook[ranking]
        measured = _measure(data, codebook)
        unused = ranking[measured.counts == 0] - constraints.n_fixed
        if not (unused := unused[unused >= 0]).size:
            return MeasuredCodebook(codebook, measured)
        relocate_unused(data, constraints.join(codewords), codewords, unused, constraints)


def _measure(data: TrainingSet, codebook: Floats) -> Measurement:
    if not is_large_k(data.rows, codebook):
        return data.measure_codebook(codebook)
    (labels, errors), tally = nearest_for_large_k(data.rows, codebook), Tally((len(codebook),))
    tally.add(data.weights, labels[:, None], errors)
    return tally.measurement(data.total_weight)


def relocate_unused(
    data: TrainingSet, codebook: Floats, codewords: Floats, unused: Ints, constraints: Constraints
) -> None:
    """Move codewords[unused], in place, onto the rows of greatest error.

    `codebook` is the fixed codewords followed by `codewords`. Any codeword that this leaves without
    rows is moved too.
    """
    labels, errors = nearest_for_large_k(data.rows, codebook)
    sites = _worst_coded_sites(data, errors, constraints, len(unused))
    if not len(sites):
        raise TooManyCodewordsError(len(codebook), len(codebook) - len(unused))
    while len(sites):
        codewords[unused[: len(sites)]] = sites
        had = np.bincount(labels, minlength=len(codebook))
        newcomers, gaps = nearest_for_large_k(data.rows, sites)
        won = gaps < errors
        labels[won], errors[won] = unused[newcomers[won]] + constraints.n_fixed, gaps[won]
        emptied = (had > 0) & (np.bincount(labels, minlength=len(codebook)) == 0)
        unused = np.flatnonzero(emptied[constraints.n_fixed :])
        sites = (
            _worst_coded_sites(data, errors, constraints, len(unused)) if len(unused) else sites[:0]
        )


def _worst_coded_sites(
    data: TrainingSet, errors: Floats, constraints: Constraints, count: int
) -> Floats:
    """Return up to `count` distinct points for new codewords: the rows that would gain most.

    With a grid, they are the grid points nearest to such rows.
    """
    sites = constraints.snap(data.rows)
    if constraints.snaps:
        errors = errors * (1 - 1e-9) - ((sites - data.rows) ** 2).sum(axis=1)
    gains = errors * data.weights
    least = (
        np.partition(gains, -count)[-count] if not constraints.snaps and count < len(gains) else 0
    )
    ranked = np.flatnonzero((errors > 0) & (gains >= least))
    ranked = ranked[np.argsort(-gains[ranked], kind="stable")]
    if constraints.snaps:
        ranked = ranked[np.sort(np.unique(sites[ranked], axis=0, return_index=True)[1])]
    return sites[ranked[:count]]
