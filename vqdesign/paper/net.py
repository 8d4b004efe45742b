"""Section IV-C: the data net C(Z), with its map ζ and its regions A_z."""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Flags, Floats, Ints
from vqdesign.kernels.ordering import lexicographic
from vqdesign.metric.boxtree import box_tree
from vqdesign.paper.clouds import distance_set, unit_cloud
from vqdesign.paper.partition import PaperPartition
from vqdesign.paper.sizes import check_net_points, construction_epsilon
from vqdesign.paper.snap import snap
from vqdesign.stages.results import Net


@dataclass(frozen=True)
class PaperNet(Net):
    """The `points` are distinct and in lexicographic order."""

    penalties: Floats  # π: 0 on Z, and εℓ in a cloud of parameter ℓ (the least, if in several)
    distances: Floats  # L
    epsilon: float

    @property
    def centres(self) -> Floats:
        """Z, the centroids of the cells."""
        return self.points[self.penalties == 0]


def net(partition: PaperPartition, epsilon: float) -> PaperNet:
    """Return the cells' centroids Z, and a cloud about each for every distance in L.

    Raises InputError if that is too many points.
    """
    epsilon, d = construction_epsilon(epsilon), partition.centroids.shape[1]
    order, is_first = sort_rows(partition.centroids)
    centres = partition.centroids[order[is_first]] + 0.0
    # With Δ̂ = 0 the centroids are the rows themselves, and no cloud can improve on them.
    distances = distance_set(centres) if partition.delta > 0 else np.empty(0)
    if not len(distances):
        return PaperNet(
            points=centres, penalties=np.zeros(len(centres)), distances=distances, epsilon=epsilon
        )
    check_net_points(len(centres), len(distances), d, epsilon)
    cloud = unit_cloud(d, epsilon)
    clouds = [(centres[:, None] + scale * cloud).reshape(-1, d) for scale in distances]
    points = np.vstack([centres, *clouds])
    penalties = np.repeat([0, *(epsilon * distances)], [len(centres), *map(len, clouds)])
    order, is_first = sort_rows(points)
    kept = order[is_first]
    return PaperNet(
        points=points[kept], penalties=penalties[kept], distances=distances, epsilon=epsilon
    )


def sort_rows(rows: Floats) -> tuple[Ints, Flags]:
    """Return the stable lexicographic order, and which places in it start a run of equal rows."""
    order = lexicographic(rows)
    ordered = rows[order]
    return order, np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))


def zeta(net: PaperNet, places: Floats) -> Floats:
    """Return ζ of each of the (n, d) `places`: the net point of least distance plus penalty."""
    return snap(places, net.centres, box_tree(net.centres), net.distances, net.epsilon)


def in_region(net: PaperNet, point: Floats, rows: Floats) -> Flags:
    """Return which of `rows` lie in A_z, for the net point z = `point` (Figure 7)."""
    centres, lengths = net.centres, _lengths(rows - point)
    away = _lengths(centres - point)
    if not away.all():
        return lengths <= away.min(initial=np.inf, where=away > 0) / 4
    nearest, first = centres[away.argmin()], away.min()
    half_space = lengths < _lengths(rows - nearest)
    beyond = _lengths(centres - nearest)
    second = beyond.min(initial=np.inf, where=beyond > 2 * net.epsilon * first)
    return half_space & (lengths <= max(first, second) / 4)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.square(vectors).sum(axis=1))
