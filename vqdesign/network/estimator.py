"""Remote (noisy) source coding: estimate the target from the encoder's input.

Under squared error, the best encoder quantizes the conditional mean of the target (Wolf and Ziv,
1970). That is fitted by least squares, as an affine map in each of a few cells of the input.
"""

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.kernels.linalg import product, solve_normal_equations
from vqdesign.kernels.moments import centroids, moments
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_items
from vqdesign.network import ordinary
from vqdesign.network.code import Estimator
from vqdesign.network.observations import estimate, runs_near
from vqdesign.network.samples import Samples

_MOST_VALUES = 1 << 20
_RUNS_AT_ONCE = 1 << 22  # values in their sums


def by_input(samples: Samples) -> Estimator:
    """Return the mean of the source at each distinct input."""
    sites = samples.inputs.rows
    cells = nearest(samples.observed, sites)[0]
    values = centroids(samples.targets, samples.weights, cells, len(sites))[0]
    return Estimator(sites, values, np.zeros((*sites.shape, values.shape[1])))


def choose_sites(samples: Samples) -> Floats:
    """Return the sites of the 1, 4, 16... cells that predict best on rows left out of the fit."""
    width, best, least, failures = samples.width + 1, samples.observed[:1], np.inf, 0
    most = min(samples.count // (10 * width), _MOST_VALUES // (width * samples.joint.d), 1024)
    if most < 4 or (halves := samples.split()) is None:
        return best
    kept, held = halves
    whole = _whole(kept)
    for sites in ordinary.nested_cells(kept.inputs, most):
        estimates = estimate(held.observed, _refined(kept, whole, sites))
        error = float((np.square(estimates - held.targets).sum(axis=1) * held.weights).sum())
        if error < least * (1 - 3e-4):
            best, least, failures = sites, error, 0
        elif (failures := failures + 1) == 2:
            break
    return best


def fit(samples: Samples, sites: Floats) -> Estimator:
    """Return the least-squares map of each cell, shrunk a little towards the map for all rows."""
    return _refined(samples, _whole(samples), sites)


def _whole(samples: Samples) -> Estimator:
    """Return the one best affine map."""
    site, mean = (moments(a, samples.weights)[0][None] for a in (samples.observed, samples.targets))
    return _corrected(samples, Estimator(site, mean, np.zeros((1, site.size, mean.size))), 0.0)


def _refined(samples: Samples, whole: Estimator, sites: Floats) -> Estimator:
    if len(sites) == 1:
        return whole
    alike = Estimator(sites, estimate(sites, whole), whole.slopes.repeat(len(sites), axis=0))
    return _corrected(samples, alike, (samples.width + 2) / samples.count)


def _corrected(samples: Samples, start: Estimator, shrinkage: float) -> Estimator:
    """Add to each cell's map the ridge regression of its residuals.

    The ridge penalty is `shrinkage` times the normal equations of all the rows.
    """
    (sites, values, slopes), width = start, samples.width + 1

    def add_up(run: tuple[int, Ints]) -> Floats:
        cell, own = run
        lines = np.ones((len(own), width + values.shape[1]))
        np.subtract(samples.observed.take(own, axis=0), sites[cell], out=lines[:, 1:width])
        np.subtract(samples.targets.take(own, axis=0), values[cell], out=lines[:, width:])
        return product(lines[:, :width].T * samples.weights[own], lines)

    systems = np.zeros((len(sites), width, width + values.shape[1]))
    runs, step = runs_near(sites, samples.observed), max(_RUNS_AT_ONCE // systems[0].size, 2)
    for first in range(0, len(runs), step):
        batch = runs[first : first + step]
        for (cell, _), sums in zip(batch, map_items(add_up, batch), strict=True):
            systems[cell] += sums
    for system, known in zip(systems, slopes, strict=True):
        if known.any():
            system[:, width:] -= product(system[:, 1:width], known)
    systems[:, :, :width] += shrinkage * systems[:, :, :width].sum(axis=0)
    solve_normal_equations(systems)
    return Estimator(sites, values + systems[:, 0, width:], slopes + systems[:, 1:, width:])
