"""The hierarchical search on a streamed set, whose first level is regions that each fit in memory.

One pass rounds the rows to int16 and sends each to its region: to a temporary file or, on Dask, to
a worker. Each region is then searched alone, for its share of the codewords. Most sets are one
region, as a rounded row takes a quarter of the room.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.data.hashing import hashes_of
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.formats.spool import Spool
from vqdesign.kernels.nearest import nearest
from vqdesign.search.finish import MeasuredCodebook
from vqdesign.search.hierarchy.codebook import Grown, grow_codewords, joined, round_set, unit_above
from vqdesign.search.hierarchy.plans import hierarchy_plan, needs_hierarchy
from vqdesign.search.hierarchy.seeding import share_out
from vqdesign.search.hierarchy.vectors import LINE, width_for
from vqdesign.stages.tree import grow, root_tree
from vqdesign.streaming import coreset
from vqdesign.streaming.coreset import SamplingRule
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.passes import Chunk, PassJob, Sums, map_shards
from vqdesign.streaming.rounded import RoundedTable, round_piece

REGION_VALUES = 1 << 27  # int16, with a line more in each row for its labels and weight
_SITES = 24  # for each region
_PILOT_ROWS = 256  # for each site
_TOO_FEW = 64  # rows for each codeword in a coreset, in 32 dimensions or more
_LEAST_GAIN = 2.5  # in rows, for this search to beat the flat one on a coreset


def wants_regions(data: StreamedSet, k: int) -> bool:
    """Return whether the flat search would be slow, or its coreset too thin for k codewords.

    A search overfits such a coreset, and Lloyd's algorithm on all rows does not undo that.
    """
    room, few = coreset.most_rows(data.d, k), _TOO_FEW * min(max(32 // data.d, 1), 8) * k
    thin = data.d > 1 and room < few and data.statistics.distinct > _LEAST_GAIN * room
    return thin or needs_hierarchy(data.d, k)


class Regions(NamedTuple):
    """A row belongs to the region of its nearest site."""

    sites: Floats
    site_regions: Indices
    origins: Floats  # (regions, d): near the mean of each
    codewords: Ints  # how many each gets
    rows: Ints  # about how many it keeps


@dataclass(frozen=True)
class _Dealing(PassJob[list[Any]]):
    """Rounds the rows that `rule` keeps. The state is a list of pieces for each region."""

    name = "round"
    task_values = 1 << 21

    regions: Regions
    rule: SamplingRule
    unit: float  # no row is further from an origin
    weight_unit: float
    effort: Effort
    spherical: bool
    waiting: tuple[int, ...]  # the regions that have yet to be searched

    @property
    def least_rows(self) -> int:  # type: ignore[override]
        return 256 if len(self.regions.origins) == 1 else 1 << 14

    def start(self) -> list[Any]:
        return [[] for _ in self.waiting]

    def add(self, state: list[Any], chunk: Chunk) -> None:
        if self.rule.sensitivity is not None:
            chunk = Chunk(*self.rule(chunk), chunk.name, chunk.start)
        if not len(chunk.rows):
            return
        sites, site_regions, origins, *_ = self.regions
        labels = site_regions[nearest(chunk.rows, sites)[0]] if len(origins) > 1 else None
        for pieces, region in zip(state, self.waiting, strict=True):
            own = chunk.rows, chunk.weights
            rows, weights = own if labels is None else chunk.only(np.flatnonzero(labels == region))
            if len(rows):
                pieces.append(
                    round_piece(rows, weights, hashes_of(rows), origins[region], self.unit)
                )

    def join(self, state: list[Any], sums: Sums) -> None:
        for pieces, more in zip(state, sums, strict=True):
            pieces.extend(more)

    def table(self, region: int) -> RoundedTable:
        return RoundedTable(
            self.regions.origins.shape[1], int(self.regions.rows[region]), self.weight_unit
        )

    def search(self, region: int, table: RoundedTable) -> Grown | None:
        """Return the region's codewords, or None if its rows are too few or some too light."""
        rows, k = (
            table.take(self.regions.origins[region], self.unit),
            int(self.regions.codewords[region]),
        )
        if len(rows.order) < k or not rows.weights.all():
            return None
        return grow_codewords(rows, k, self.effort, self.spherical, region)

    def finish(self, place: int, pieces: Iterable[Sums]) -> Grown | None:
        """Search the region at this place in `waiting`, given all its pieces."""
        table = self.table(self.waiting[place])
        for piece in pieces:
            table.add(piece)
        return self.search(self.waiting[place], table)


def search_regions(
    data: StreamedSet, k: int, effort: Effort, spherical: bool
) -> tuple[MeasuredCodebook | None, bool]:
    """Return what `joined` makes of the regions, and whether its figures cover every row."""
    rule = coreset.sampling_rule(data, k, hierarchy_plan(effort, data.d).most_rows * k)
    regions, statistics = _divide(data, k, rule.rows), data.statistics
    saved = [Checkpoint("region", Grown, regions, region) for region in range(len(regions.rows))]
    found = [each.resume() for each in saved]
    waiting = tuple(region for region, own in enumerate(found) if own is None)
    widths = statistics.high - statistics.low
    unit = unit_above(math.sqrt(float((widths * widths).sum())))
    weight_unit = rule.weight_unit(statistics.weight_unit)
    job = _Dealing(regions, rule, unit, weight_unit, effort, spherical, waiting)

    def receive(place: int, grown: Grown | None) -> None:
        found[waiting[place]] = grown
        if grown is not None and len(found) > 1:
            saved[waiting[place]].settle(grown)

    if waiting and data.shards.scheduler is not None:
        from vqdesign.streaming.cluster import connected

        with connected(data.shards.scheduler) as cluster:
            cluster.shuffle(data.shards, job, len(waiting), receive)
    elif waiting:
        _search_here(data, job, receive)
    parts = [own for own in found if own is not None]
    whole = joined(parts, data.total_weight) if len(parts) == len(found) else None
    return whole, rule.sensitivity is None


def _search_here(
    data: StreamedSet, job: _Dealing, receive: Callable[[int, Grown | None], None]
) -> None:
    """The first region is gathered in memory, and the others wait in a file."""
    table, spool = job.table(job.waiting[0]), Spool()
    spooled: list[list[Any]] = job.start()

    def keep(sums: Any) -> None:
        for piece in sums[0]:
            table.add(piece)
        for places, pieces in zip(spooled[1:], sums[1:], strict=True):
            places.extend([spool.write(array) for array in piece] for piece in pieces)

    def read(place: int) -> Iterator[Sums]:
        return ([spool.read(*array) for array in piece] for piece in spooled[place])

    map_shards(data.shards, job, keep)
    receive(0, job.search(job.waiting[0], table))
    for place in range(1, len(job.waiting)):
        receive(place, job.finish(place, read(place)))


def _divide(data: StreamedSet, k: int, rows: int) -> Regions:
    """Cut space into regions that have about equal parts of so many `rows`, and share k among them.

    The sites are a codebook for a pilot sample, so the borders follow gaps in the data. In the
    order of a split tree's leaves, each run of sites is a compact region.
    """
    count = min(-(-rows * (width_for(data.d) + LINE) // REGION_VALUES), k // (2 * _SITES))
    if count <= 1:
        mean = data.column_moments.means[None]
        return Regions(mean, np.zeros(1, np.int32), mean, np.array([k]), np.array([rows]))
    pilot = data.sample(
        min(_PILOT_ROWS * _SITES * count, coreset.most_rows(data.d, _SITES * count) // 2)
    )
    sites = grow_codewords(
        round_set(pilot), min(_SITES * count, len(pilot.rows)), Effort.FAST, name="sites"
    ).codewords
    points = training_set(sites)
    sites = points.rows[grow(points, root_tree(points), len(points.rows)).order]
    labels, gaps = nearest(pilot.rows, sites)
    used, cells, members = np.unique(labels, return_inverse=True, return_counts=True)
    sites, sizes = sites[used], members * (rows / len(labels))
    errors = np.bincount(cells, gaps * pilot.weights).astype(np.float64)
    shares = share_out(k, errors, np.ceil(sizes / 2).astype(np.int64), data.d)
    runs = np.floor((np.cumsum(sizes) - sizes / 2) * (count / rows))
    _, starts, site_regions = np.unique(runs, return_index=True, return_inverse=True)
    kept = np.add.reduceat(sizes, starts)
    origins = np.add.reduceat(sites * sizes[:, None], starts) / kept[:, None]
    codewords = np.add.reduceat(shares, starts)
    return Regions(sites, site_regions.astype(np.int32), origins, codewords, kept.astype(np.int64))
