"""Search region by region, where one coreset has too few rows for each codeword.

A search overfits such a coreset, and Lloyd's algorithm on all rows does not undo that. So a rough
codebook only decides how many codewords each region of space gets. They are then found afresh, on a
full-sized coreset of that region alone.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.nearest import nearest
from vqdesign.search.local import CodebookSearch
from vqdesign.stages import adaptive
from vqdesign.streaming.coreset import draw_coreset, most_rows, sampling_rule
from vqdesign.streaming.dataset import StreamedSet

_TOO_FEW = 64  # sampled rows for each codeword, in 32 dimensions or more
_LEAST_GAIN = 2.5  # in sampled rows, for regions to win back what their borders lose
_MOST_REGIONS = 8  # each takes a pass


@dataclass(frozen=True)
class RegionPlan:
    """A row belongs to the region of its nearest site."""

    sites: Floats
    site_regions: Indices  # the region of each site
    codewords: Floats  # a rough codebook
    codeword_regions: Indices  # the region of each of its codewords
    sampled: Ints  # how many rows the first sample has in each region


class _RegionsDone(NamedTuple):
    """The checkpoint of `search_regions`: how many regions are done, and the codebook so far."""

    done: int
    codebook: Floats


def region_count(data: StreamedSet, k: int) -> int:
    """Return how many regions to search. 1 means the whole, on one sample."""
    room, few = most_rows(data.d, k), _too_few(data.d) * k
    gain = min(data.statistics.distinct, 4 * few) / room
    worth = data.d > 1 and room < few and gain > _LEAST_GAIN
    return min(int(gain) + 1, _MOST_REGIONS, k) if worth else 1


def _too_few(d: int) -> int:
    """Return the rows per codeword below which regions pay. That is more in few dimensions."""
    return _TOO_FEW * min(max(32 // d, 1), 8)


def divide(sample: TrainingSet, k: int, count: int, effort: Effort) -> RegionPlan:
    """Cut space into `count` regions, and share a rough codebook's k codewords among them.

    At `fast` the sites are the regions' centres. Otherwise they are the rough codewords: those
    borders lose less, but it costs more to find a row's region.
    """
    codewords, centres = (_searched(sample, size, Effort.FAST) for size in (k, count))
    codeword_regions = nearest(codewords, centres)[0]
    sites, site_regions = (
        (centres, np.arange(count, dtype=np.int32))
        if effort is Effort.FAST
        else (codewords, codeword_regions)
    )
    sampled = np.bincount(site_regions[nearest(sample.rows, sites)[0]], minlength=count)
    return RegionPlan(sites, site_regions, codewords, codeword_regions, sampled)


def search_regions(data: StreamedSet, regions: RegionPlan, effort: Effort) -> Floats:
    """Return as many codewords as the rough codebook has."""
    k, saved = len(regions.codewords), Checkpoint("regions", _RegionsDone, regions)
    room = most_rows(data.d, k)
    rule, (first, codewords) = (
        sampling_rule(data, k, room),
        saved.resume() or (0, regions.codewords.copy()),
    )
    with progress.task("search", len(regions.sampled) - first, "regions") as task:
        for region in range(first, len(regions.sampled)):
            own, sampled = (
                np.flatnonzero(regions.codeword_regions == region),
                int(regions.sampled[region]),
            )
            if 0 < len(own) <= sampled:
                wanted = max(min(room, 6 * _too_few(data.d) * len(own)), sampled)
                inside = _InRegion(regions.sites, regions.site_regions == region)
                denser = replace(rule.thinned(sampled / wanted), within=inside)
                rows = draw_coreset(data, denser, None, data.d)
                if len(own) <= len(rows.rows):
                    codewords[own] = _searched(rows, len(own), effort)
                del rows
            saved.offer(_RegionsDone(region + 1, codewords))
            task.advance()
    saved.settle(_RegionsDone(len(regions.sampled), codewords))
    return codewords


def _searched(rows: TrainingSet, k: int, effort: Effort) -> Floats:
    return (
        CodebookSearch.from_estimate(rows, adaptive.estimate(rows, k), k, effort)
        .find(effort)
        .codebook
    )


@dataclass(frozen=True)
class _InRegion:
    sites: Floats
    flags: Flags

    def __call__(self, rows: Floats) -> Flags:
        return self.flags[nearest(rows, self.sites)[0]]
