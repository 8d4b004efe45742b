"""Spherical k-means on the last level: Lloyd's algorithm with codewords of length 1.

As in the other passes, a row meets only the neighbours of its codeword.
"""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.sphere import directions
from vqdesign.search.hierarchy.cells import Level
from vqdesign.search.hierarchy.levels import ROUND
from vqdesign.search.hierarchy.plans import HierarchyPlan


def settle_on_sphere(level: Level, origin: Floats, unit: float, plan: HierarchyPlan) -> Floats:
    """Return codewords of length 1. The level is left with their cells and the rows' errors.

    Its means must be up to date. A point p of the level stands for origin + unit × p.
    """

    def project() -> Floats:
        points = level.means.points[:, : len(origin)]
        codewords = directions(origin + unit * points.astype(np.float64))
        points[:] = (codewords - origin) / unit
        return codewords

    passes, breadth = plan.spherical.passes, plan.spherical.breadth
    for number in range(passes):
        project()
        if number % ROUND == 0:
            graph = level.graph(breadth, max(plan.cousins, 4 * breadth), hartigan=False)
        level.reassign(graph, breadth)
        level.recentre()
    codewords = project()
    level.remeasure()
    return codewords
