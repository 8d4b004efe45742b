"""Codebooks of many sizes from one run of the stages."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.codes.training.parallel import each_part
from vqdesign.codes.training.spherical import polish_spherical
from vqdesign.data.dataset import Dataset
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.pipeline import Pipeline
from vqdesign.search.finish import MeasuredCodebook, finish
from vqdesign.search.local import improve
from vqdesign.spec import Spec
from vqdesign.stages.tree import best_cut

_LONG_LINE = 1 << 17
_CELLS_PER_CODEWORD = 128
_UNSEEN = 0.005  # of the distortion


def codebooks(data: Dataset, spec: Spec, sizes: list[int]) -> list[MeasuredCodebook]:
    """Return a codebook for each ascending size, up to spec.k. None is worse than the last."""
    run = Pipeline(data, spec)
    if run.solver.uses_hierarchy(spec):  # which has no stages for the smaller sizes to share
        small = [k for k in sizes if not run.solver.uses_hierarchy(replace(spec, k=k))]
        shared = codebooks(data, replace(spec, k=small[-1]), small) if small else []
        return _one_by_one(data, spec, sizes, dict(zip(small, shared, strict=True)))
    if data.in_memory:
        return _on_rows(run, sizes)
    if not run.solver.shares_coreset:
        return _one_by_one(data, spec, sizes, {})
    sample = run.coreset.rows
    rough = dict(zip(sizes, _on_rows(Pipeline(sample, spec), sizes), strict=True))

    def polish(k: int, start: Floats | None = None) -> MeasuredCodebook:
        effort = spec.effort.at_least_fast if k == spec.k and start is None else Effort.FAST
        own = Spec(k, effort=effort, init=None if start is None else (start,))
        return run.solver.polish(sample, rough[k], own)

    return _never_worse(map(polish, sizes), lambda codewords: polish(len(codewords), codewords))


def on_sphere(data: Dataset, spec: Spec, found: list[MeasuredCodebook]) -> list[MeasuredCodebook]:
    """Turn the result of `codebooks` into codewords of length 1, by spherical k-means."""

    def polish(codewords: Floats) -> MeasuredCodebook:
        return polish_spherical(data, codewords, spec)

    return _never_worse((polish(each.codebook) for each in found), polish)


def _never_worse(
    found: Iterable[MeasuredCodebook], improved: Callable[[Floats], MeasuredCodebook]
) -> list[MeasuredCodebook]:
    """Where a smaller codebook wins, repeat its codewords up to the next size, and improve that."""

    def better(last: MeasuredCodebook, own: MeasuredCodebook) -> MeasuredCodebook:
        if own.measured.distortion <= last.measured.distortion:
            return own
        return improved(np.resize(last.codebook, own.codebook.shape))

    return list(accumulate(found, better))


def _on_rows(run: Pipeline, sizes: list[int]) -> list[MeasuredCodebook]:
    """The largest size gets the full search. The others reuse its stages, with a lighter polish."""
    largest, search, effort, data = run.found, run.search, run.spec.effort, run.coreset.rows
    long_line = data.d == 1 and len(data.rows) >= _LONG_LINE and effort is not Effort.BEST
    coarse = {k for k in sizes[:-1] if _cells_suffice(run, k)}
    cells = training_set(search.reduced.rows, search.reduced.weights) if coarse else data

    def find(k: int) -> MeasuredCodebook:
        if k in coarse:
            return finish(data, Pipeline(cells, replace(run.spec, k=k)).found.codebook)
        # With so many cells, the optimum on them is that on the rows to about five digits.
        on_cells = long_line and len(search.reduced.rows) >= _CELLS_PER_CODEWORD * k
        return search.find(Effort.FAST if on_cells else effort, k=k)

    def improved(codewords: Floats) -> MeasuredCodebook:
        grown = finish(data, codewords).codebook  # moves each repeat to where it is needed
        better = improve(data, grown, effort.at_least_fast)
        return MeasuredCodebook(better, data.measure_codebook(better))

    smaller = each_part("curve", find, sizes[-2::-1])  # the slowest first
    return _never_worse([*smaller[::-1], largest], improved)


def _cells_suffice(run: Pipeline, k: int) -> bool:
    """Whether the cells are far fewer than the rows, yet hide almost nothing from k codewords."""
    data, reduced, tree = run.coreset.rows, run.centroids, run.cells.tree
    if 1 in (k, data.d) or run.spec.effort is Effort.BEST or 8 * len(reduced.rows) > len(data.rows):
        return False
    return bool(reduced.errors.sum() < _UNSEEN * tree.errors[best_cut(tree, k)].sum())


def _one_by_one(
    data: Dataset, spec: Spec, sizes: list[int], known: dict[int, MeasuredCodebook]
) -> list[MeasuredCodebook]:
    def find(k: int, start: Floats | None = None) -> MeasuredCodebook:
        return Pipeline(data, replace(spec, k=k, init=None if start is None else (start,))).found

    found = []
    with progress.task("curve", len(sizes), "sizes") as task:
        for k in sizes:
            found.append(known.get(k) or find(k))
            task.advance()
    return _never_worse(found, lambda codewords: find(len(codewords), codewords))
