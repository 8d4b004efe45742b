"""Apply the encoder's observation model to rows: estimate each target, and find each cell."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.linalg import product
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_items
from vqdesign.network.assignment import PlainAssignment, SideAssignment, by_cell
from vqdesign.network.code import Estimator, SideModel
from vqdesign.network.groups import DecoderGroup
from vqdesign.network.samples import take

_RUN_VALUES = 1 << 18


class Observations(NamedTuple):
    """What the encoder infers of n rows: `estimates` of their targets, (n, columns).

    With side information, `cells` also has each row's cell in the `side_model`.
    """

    estimates: Floats
    side_model: SideModel | None = None
    cells: Indices | None = None

    def assignment(self, group: DecoderGroup) -> PlainAssignment | SideAssignment:
        """Return the assignment step for these rows."""
        column_weights, columns = group.transitions.column_weights, group.columns
        if self.side_model is None or self.cells is None:
            return PlainAssignment(take(self.estimates, columns), column_weights)
        distribution = self.side_model.distribution
        shifts = self.estimates - self.side_model.mean_estimates[self.cells]
        distribution = distribution._replace(means=take(distribution.means, columns))
        return SideAssignment(distribution, self.cells, take(shifts, columns), column_weights)


def observe(
    observed: Floats, estimator: Estimator | None, side_model: SideModel | None
) -> Observations:
    estimates = observed if estimator is None else estimate(observed, estimator)
    if side_model is None:
        return Observations(estimates)
    return Observations(estimates, side_model, nearest(observed, side_model.sites)[0])


def estimate(observed: Floats, estimator: Estimator) -> Floats:
    sites, values, slopes = estimator
    estimates = np.empty((len(observed), values.shape[1]))

    def work(run: tuple[int, Ints]) -> None:
        cell, own = run
        gaps = observed.take(own, axis=0) - sites[cell]
        estimates[own] = product(gaps, slopes[cell], values[cell])

    map_items(work, runs_near(sites, observed))
    return estimates


def runs_near(sites: Floats, rows: Floats) -> list[tuple[int, Ints]]:
    """Return each site's number with the rows nearest to it, in runs that fit the cache."""
    order, firsts = by_cell(nearest(rows, sites)[0], len(sites))
    step = max(_RUN_VALUES // rows.shape[1], 1024)
    return [
        (cell, order[start : min(start + step, stop)])
        for cell, (first, stop) in enumerate(pairwise(firsts.tolist()))
        for start in range(first, stop, step)
    ]
