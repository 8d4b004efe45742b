"""Search region by region, where one sample has too few rows for each codeword.

A search fits such a sample too well, and polishing does not undo that. So a rough codebook only
shares out the codewords, and each region's are found afresh on a whole sample of its own.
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
from vqdesign.streaming.coreset import draw_for, gathered, most_rows
from vqdesign.streaming.dataset import StreamedSet

_TOO_FEW = 64  # sampled rows for each codeword, in 32 dimensions or more
_LEAST_GAIN = 2.5  # in sampled rows, for regions to win back what their borders lose
_MOST_REGIONS = 8  # each takes a pass


@dataclass(frozen=True)
class Regions:
    """A row belongs to the owner of its nearest mark."""

    marks: Floats
    owners: Indices
    words: Floats  # a rough codebook
    homes: Indices  # the region of each of its codewords
    sampled: Ints  # how many rows the first sample has in each region


class _RegionsDone(NamedTuple):
    """The checkpoint of `search_regions`: how many regions are done, and the codebook so far."""

    done: int
    codebook: Floats


def region_count(data: StreamedSet, k: int) -> int:
    """Return how many regions to search. 1 means the whole, on one sample."""
    room, few = most_rows(data.d, k), _too_few(data.d) * k
    gain = min(data.survey.distinct, 4 * few) / room
    worth = data.d > 1 and room < few and gain > _LEAST_GAIN
    return min(int(gain) + 1, _MOST_REGIONS, k) if worth else 1


def _too_few(d: int) -> int:
    """In fewer dimensions, borders lose less and a sample's noise costs more."""
    return _TOO_FEW * min(max(32 // d, 1), 8)


def divide(sample: TrainingSet, k: int, count: int, effort: Effort) -> Regions:
    """Borders between the rough codewords' cells lose less, but cost more to find rows by."""
    words, centres = (_searched(sample, size, Effort.FAST) for size in (k, count))
    homes = nearest(words, centres)[0]
    marks, owners = (
        (centres, np.arange(count, dtype=np.int32)) if effort is Effort.FAST else (words, homes)
    )
    sampled = np.bincount(owners[nearest(sample.rows, marks)[0]], minlength=count)
    return Regions(marks, owners, words, homes, sampled)


def search_regions(data: StreamedSet, regions: Regions, effort: Effort) -> Floats:
    """Return as many codewords as the rough codebook has."""
    k, saved = len(regions.words), Checkpoint("regions", _RegionsDone, regions)
    room = most_rows(data.d, k)
    draw, (first, words) = draw_for(data, k, room), saved.resume() or (0, regions.words.copy())
    with progress.task("search", len(regions.sampled) - first, "regions") as task:
        for region in range(first, len(regions.sampled)):
            own, sampled = np.flatnonzero(regions.homes == region), int(regions.sampled[region])
            if 0 < len(own) <= sampled:
                wanted = max(min(room, 6 * _too_few(data.d) * len(own)), sampled)
                inside = _Inside(regions.marks, regions.owners == region)
                denser = replace(draw.thinned(sampled / wanted), within=inside)
                rows = gathered(data, denser, None, data.d)
                if len(own) <= len(rows.rows):
                    words[own] = _searched(rows, len(own), effort)
                del rows
            saved.offer(_RegionsDone(region + 1, words))
            task.advance()
    saved.settle(_RegionsDone(len(regions.sampled), words))
    return words


def _searched(rows: TrainingSet, k: int, effort: Effort) -> Floats:
    return (
        CodebookSearch.from_estimate(rows, adaptive.estimate(rows, k), k, effort)
        .find(effort)
        .codebook
    )


@dataclass(frozen=True)
class _Inside:
    marks: Floats
    flags: Flags

    def __call__(self, rows: Floats) -> Flags:
        return self.flags[nearest(rows, self.marks)[0]]
