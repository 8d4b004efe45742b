"""Codebooks of many sizes from one run of the stages."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from vqdesign import progress
from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats
from vqdesign.codes.training.table import each_part
from vqdesign.data.measurement import measure
from vqdesign.data.training import training_set
from vqdesign.distributions.solver import OnSource
from vqdesign.distributions.source import Source
from vqdesign.pipeline import Adaptive
from vqdesign.search.constraints import FREE
from vqdesign.search.finish import Found, finish
from vqdesign.search.local import improve
from vqdesign.stages.tree import best_cut
from vqdesign.staging import Settings
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.polish import polish_streamed
from vqdesign.streaming.solver import Streamed

_LONG_LINE = 1 << 17
_CELLS_PER_CODEWORD = 128
_UNSEEN = 0.005  # of the distortion


def codebooks(data: Data, settings: Settings, sizes: list[int]) -> list[Found]:
    """Return a codebook for each ascending size, up to settings.k. None is worse than the last."""
    if isinstance(data, Source):
        return _on_source(data, settings, sizes)
    if isinstance(data, StreamedSet):
        return _on_stream(Streamed(data, settings, None), sizes)
    return _on_rows(Adaptive(data, settings, None), sizes)


def _never_worse(found: Iterable[Found], improved: Callable[[Floats], Found]) -> list[Found]:
    """Where a smaller codebook wins, repeat its words up to the next size, and improve that."""

    def better(last: Found, own: Found) -> Found:
        if own.measured.distortion <= last.measured.distortion:
            return own
        return improved(np.resize(last.codebook, own.codebook.shape))

    return list(accumulate(found, better))


def _on_rows(stages: Adaptive, sizes: list[int]) -> list[Found]:
    largest, search, effort = stages.found, stages.search, stages.settings.search_effort
    long_line = stages.data.d == 1 and len(stages.data.rows) >= _LONG_LINE and effort != "best"

    coarse = {k for k in sizes[:-1] if _cells_suffice(stages, k)}
    cells = training_set(search.reduced.rows, search.reduced.weights) if coarse else stages.data

    def find(k: int) -> Found:
        if k in coarse:
            words = Adaptive(cells, replace(stages.settings, k=k), None).found.codebook
            return finish(stages.data, words)
        # With so many cells, the optimum on them is that on the rows to about five digits.
        on_cells = long_line and len(search.reduced.rows) >= _CELLS_PER_CODEWORD * k
        return search.find("fast" if on_cells else effort, k=k)

    def improved(words: Floats) -> Found:
        grown = finish(stages.data, words).codebook  # moves each repeat to where it is needed
        better = improve(stages.data, grown, stages.settings.effort)
        return Found(better, measure(stages.data, better))

    smaller = each_part("curve", find, sizes[-2::-1])  # the slowest first
    return _never_worse([*smaller[::-1], largest], improved)


def _cells_suffice(stages: Adaptive, k: int) -> bool:
    """Whether the cells are far fewer than the rows, yet hide almost nothing from k codewords."""
    data, reduced, tree = stages.data, stages.search.reduced, stages.search.cells.tree
    if (
        1 in (k, data.d)
        or stages.settings.effort == "best"
        or 8 * len(reduced.rows) > len(data.rows)
    ):
        return False
    return bool(reduced.errors.sum() < _UNSEEN * tree.errors[best_cut(tree, k)].sum())


def _on_source(source: Source, settings: Settings, sizes: list[int]) -> list[Found]:
    """Design each size in full: the cost of a source's cells grows with the size."""

    def find(k: int, start: Floats | None = None) -> Found:
        return OnSource(source, replace(settings, k=k, start=start), None).found

    found = []
    with progress.task("curve", len(sizes), "sizes") as task:
        for k in sizes:
            found.append(find(k))
            task.advance()
    return _never_worse(found, lambda words: find(len(words), words))


def _on_stream(stages: Streamed, sizes: list[int]) -> list[Found]:
    """Search the sample for every size, and polish each on every row."""
    rough = dict(zip(sizes, _on_rows(stages.inner, sizes), strict=True))

    def polish(k: int, start: Floats | None = None) -> Found:
        effort = stages.settings.effort if k == stages.k and start is None else "fast"
        return polish_streamed(stages.data, stages.sample, rough[k], start, effort, FREE)

    return _never_worse(map(polish, sizes), lambda words: polish(len(words), words))
