"""Balance a trained codebook on any kind of data, and say why if that falls short."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.facts import largest_cell
from vqdesign.codes.tables import recompose
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.data.sphere import directions
from vqdesign.data.tally import Tally
from vqdesign.kernels.nearest import nearest
from vqdesign.search.balance import balance_cells
from vqdesign.search.balance.cells import Problem, VoronoiCells
from vqdesign.spec import Spec

_MOST_PASSES, _PATIENCE = 32, 6
_COLUMNS_PER_PRIOR_ROW = 8
_NEARLY_ALL = 0.98  # of the rows; a larger sample counts as the whole


def balance_code(
    data: Dataset, code: Code, spec: Spec, measured: Measurement | None = None
) -> tuple[Code, Measurement]:
    """Return the code of one table with no cell above `spec.balance`, if that can be reached.

    Also return its measurement. `measured` is that of `code`, exact or not, if it is known.
    """
    assert spec.balance is not None, "no balance was asked for"
    if (held := data.in_memory) is None:
        return _through_coreset(data, code, spec, spec.balance, measured or data.measure(code))
    cells = _balanced(_cells(held.rows, held.weights, code, spec), spec.balance, spec)
    tally = Tally(code.sizes)
    tally.add(held.weights, cells.labels[:, None], cells.errors)
    return recompose(code, [cells.codebook]), tally.measurement(held.total_weight)


def _through_coreset(
    data: Dataset, code: Code, spec: Spec, factor: float, measured: Measurement
) -> tuple[Code, Measurement]:
    """Balance on a coreset, and measure on the whole data, until that is balanced too.

    Each round first scales the coreset's weights, cell by cell, to the true ones. That is
    post-stratification: the sampling error that remains is only in what the round changes.
    """

    def rank(pair: tuple[Code, Measurement]) -> tuple[bool, int, float]:
        counts = pair[1].counts
        excess = float(np.maximum(counts / counts.mean() - factor, 0).sum())
        return not pair[1].exact, int((counts == 0).sum()), excess

    if largest_cell(measured.counts) <= factor and not measured.exact:
        measured = data.measure(code)
    if largest_cell(measured.counts) <= factor and measured.counts.all():
        return code, measured
    rows, weights, share = data.large_coreset(
        spec.k, spec.effort.at_least_fast, measured.distortion
    )
    unseen = 0.0 if share > _NEARLY_ALL else 1 - share
    if unseen and not measured.exact:  # the search's counts are too rough to calibrate by
        measured = data.measure(code)
    cells = _cells(rows, weights, code, spec, unseen * data.d / _COLUMNS_PER_PRIOR_ROW)
    margin = min(0.01 + 0.04 * unseen, (factor - 1) / 4)
    best, stalls = (code, measured), 0
    with progress.task("balance", None, "passes") as task:
        for _ in range(_MOST_PASSES):
            if measured.exact:
                cells = _calibrated(cells, measured.counts, factor)
            cells = _balanced(cells, factor - margin, spec)
            if not (measured.exact and np.array_equal(cells.codebook, code.tables[0])):
                code = recompose(code, [cells.codebook])
                measured = data.measure(code)
            latest = code, measured
            task.advance()
            best, stalls = (latest, 0) if rank(latest) < rank(best) else (best, stalls + 1)
            if stalls == _PATIENCE or not rank(best)[2]:
                break
    return best


def _calibrated(cells: VoronoiCells, counts: Floats, factor: float) -> VoronoiCells:
    """Return the coreset's cells with their true weights, `counts`.

    A cell that needs splitting, and has too few rows for it, also gets their mirror images in its
    codeword (antithetic variates), drawn in so that they stay in the cell.
    """
    problem, labels, errors, k = cells.problem, cells.labels, cells.errors, len(counts)
    thin = (counts > factor * counts.mean()) & (np.bincount(labels, minlength=k) < 4)
    rows, weights = problem.rows, problem.weights
    if len(own := np.flatnonzero(thin[labels] & (errors > 0))):
        images = 1.25 * cells.codebook[labels[own]] - 0.25 * rows[own]
        images = images.astype(rows.dtype)
        found = nearest(images, cells.codebook, problem.column_weights)
        rows, weights = np.vstack([rows, images]), np.append(weights, weights[own])
        labels, errors = np.append(labels, found[0]), np.append(errors, found[1])
    # A source's estimate can miss a cell in which its coreset has a point.
    counts = np.maximum(counts, 1e-9 * counts.mean())
    weights = weights / np.bincount(labels, weights, k)[labels] * counts[labels]
    problem = replace(problem, rows=rows, weights=weights)
    return replace(cells, problem=problem, labels=labels, errors=errors)


def _cells(
    rows: Numbers, weights: Floats, code: Code, spec: Spec, prior_rows: float = 0.0
) -> VoronoiCells:
    codebook, constraints, metric = code.tables[0], spec.constraints, code.column_weights
    allowed: Callable[[Floats], Floats] = directions if code.cosine else constraints.snap
    fixed = np.zeros(len(codebook), np.bool_)
    if constraints.fixed is not None:
        fixed[nearest(constraints.fixed, codebook)[0]] = True
    problem = Problem(rows, weights, np.inf, metric, allowed, prior_rows)
    return VoronoiCells(problem, codebook, fixed, *nearest(rows, codebook, metric))


def _balanced(cells: VoronoiCells, factor: float, spec: Spec) -> VoronoiCells:
    """Where no codebook can meet the cap, the rest of the cells are still evened out."""
    weights, k = cells.problem.weights, len(cells.codebook)
    cap = factor * float(weights.sum()) / k * (1 + 2.0**-50)  # a cell may weigh just that
    weights = np.where(weights > cap, cap * 0.75, weights)
    problem = replace(cells.problem, weights=weights, cap=max(cap, _crowded(weights, k)[1]))
    return balance_cells(replace(cells, problem=problem), spec.effort)


def _crowded(weights: Floats, k: int) -> tuple[int, float]:
    """Return how many distinct rows some one of k cells must hold, and their least weight."""
    count = -(-len(weights) // k)
    return count, float(np.sort(weights)[:count].sum())


def balance_facts(data: Dataset, code: Code, measured: Measurement, spec: Spec) -> dict[str, Any]:
    """Return the report's fields: whether the first table is balanced and, if not, the cause."""
    if spec.balance is None:
        return {}
    counts = measured.counts[: code.sizes[0]]
    reached = largest_cell(counts) <= spec.balance
    cause = None if reached else _cause(data, counts, spec.balance, spec)
    return {"balanced": reached, "unbalanced_because": cause}


def _cause(data: Dataset, counts: Floats, factor: float, spec: Spec) -> str:
    k, mean = len(counts), float(counts.mean())
    weights = data.coreset(k, spec.effort.at_least_fast).weights
    if (heaviest := float(weights.max())) > factor * mean:
        return (
            f"one row, with its repeats, weighs {heaviest / mean:.4g} times the mean cell; remove "
            "its repeats, or use fewer codewords"
        )
    count, least = _crowded(weights, k)
    if data.in_memory and least > factor * mean:
        return (
            f"some cell must hold {count:,} distinct rows, which weigh at least {least / mean:.4g} "
            "times the mean cell; allow that much"
        )
    among = "" if spec.constraints.free else " among those that the constraints allow"
    return f"the search found no such codebook{among}; allow larger cells"
