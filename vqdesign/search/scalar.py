"""The optimal scalar quantizer, by a Lagrangian dynamic programme.

Optimal cells are runs of the sorted values. Instead of fixing K, charge a penalty λ (a Lagrange
multiplier) for each cell. The least cost of the first j values is then

    cost[j] = min over i < j of cost[i] + error(values[i:j]) + λ,

which takes one number per value whatever K is. The least error is convex in K, so some λ makes K
cells optimal, and `search_penalty` looks for it. See Aggarwal, Schieber and Tokuyama (1994),
and Grønlund et al., "Fast exact k-means, k-medians and Bregman divergence clustering in 1D" (2017).

`scalar_pass.py` solves the recurrence, and `scalar_rows.py` runs the search on many small sets.
"""

from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.simd import signed, unsigned
from vqdesign.search.scalar_pass import best_starts, pass_scratch

# The solutions that a search holds: the latest, and the nearest with too few and too many cells.
FOUND, _FEW, _MANY = range(3)
# The figures of each. The last row of `figures` has the next penalty, and whether it is a guess.
_CELLS, ERROR, PENALTY = range(3)
_NEXT, _IS_GUESS = 3, 0


class PenaltySearch(NamedTuple):
    """The state of a search for the penalty, and its scratch."""

    figures: Floats
    cuts: Ints  # a row for each solution: cell c is values[cuts[c] : cuts[c + 1]]
    starts: Indices
    scratch: Floats


class _Saved(NamedTuple):
    """The checkpoint of a search."""

    figures: Floats
    few: Ints
    many: Ints


class _Cuts(NamedTuple):
    """Cells that are optimal at this `penalty`."""

    cuts: Ints
    error: float
    penalty: float


def optimal_cuts(
    values: Floats, weights: Floats, k: int, guess: float | None = None
) -> tuple[Ints, float]:
    """Return the k + 1 boundaries of the best k cells, and a penalty at which they are optimal.

    `values` are distinct and ascending. `guess` is a penalty to try first.
    """
    best = _solve(values, weights, k, guess)
    return best.cuts, best.penalty


def cell_means(rows: Floats, weights: Floats, cuts: Ints) -> Floats:
    """Return the centroids of the (n, 1) `rows` between these cuts."""
    labels = np.repeat(np.arange(len(cuts) - 1, dtype=np.int32), np.diff(cuts))
    return centroids(rows, weights, labels, len(cuts) - 1)[0]


def central_penalty(values: Floats, weights: Floats, k: int) -> float:
    """Return a penalty well inside the range in which k codewords are optimal."""
    best = _solve(values, weights, k, None)
    if not 1 < k < len(values):
        return best.penalty
    fewer, more = (_solve(values, weights, size, best.penalty) for size in (k - 1, k + 1))
    return min((fewer.error - more.error) / 2, best.error)


def new_search(n: int) -> PenaltySearch:
    """Return room to search up to n values."""
    cuts, starts = np.empty((3, n + 1), np.int64), np.empty(n + 1, np.int32)
    return PenaltySearch(np.zeros((4, 3)), cuts, starts, pass_scratch(n))


def _solve(values: Floats, weights: Floats, k: int, guess: float | None) -> _Cuts:
    """Run the search a pass at a time, so that it shows progress and can be resumed."""
    search = new_search(len(values))
    figures, cuts = search.figures, search.cuts
    saved = Checkpoint("scalars", _Saved, values, weights, k, guess)
    if state := saved.resume():
        figures[:] = state.figures
        cuts[_FEW, : len(state.few)], cuts[_MANY, : len(state.many)] = state.few, state.many
    with progress.task("search", None, "passes") as task:
        while not search_penalty(values, weights, k, guess or 0.0, search):
            task.advance()
            few, many = (cuts[row, : int(figures[row, _CELLS]) + 1] for row in (_FEW, _MANY))
            saved.offer(_Saved(figures, few, many if len(many) <= len(values) else many[:0]))
    return _Cuts(cuts[FOUND, : k + 1].copy(), *figures[FOUND, ERROR:].tolist())


@kernel
def search_penalty(
    values: Floats, weights: Floats, k: int, guess: float, search: PenaltySearch
) -> bool:
    """Make one more pass, and return whether the solution FOUND is now the best of k cells.

    The search starts anew, from any positive `guess`, when its figures are zero. The next penalty
    comes from the high-resolution law λ ∝ 1/K³ while that narrows the interval, and otherwise is
    the slope of the chord between its ends. If the chord finds nothing new, they tie.
    """
    n, figures, cuts = len(values), search.figures, search.cuts
    found, few, many, plan = figures[FOUND], figures[_FEW], figures[_MANY], figures[_NEXT]
    if k == n:
        _one_value_each(cuts[FOUND], n)
        found[_CELLS], found[ERROR], found[PENALTY] = n, 0.0, 0.0
        return True
    if few[_CELLS] == 0:
        cuts[FOUND, 0], cuts[FOUND, 1] = 0, n
        found[_CELLS], found[ERROR] = 1, 0.0
        if k == 1 or guess <= 0:  # a good guess never needs the error of one cell
            found[PENALTY] = found[ERROR] = _error(values, weights, cuts[FOUND], signed(1))
        if k == 1:
            return True
        _copy(search, FOUND, _FEW)
        few[PENALTY], many[_CELLS] = np.inf, n  # those cuts are listed only if they are needed
        plan[PENALTY], plan[_IS_GUESS] = guess if guess > 0 else few[ERROR] / (float(k) * k * k), 1
    penalty = plan[PENALTY]
    by_chord = not (plan[_IS_GUESS] and many[PENALTY] < penalty < few[PENALTY])
    if by_chord:
        if few[_CELLS] == 1:
            few[ERROR] = _error(values, weights, cuts[_FEW], signed(1))
        penalty = (few[ERROR] - many[ERROR]) / (many[_CELLS] - few[_CELLS])
    cells = _penalised(values, weights, penalty, search, signed(FOUND))
    if cells == k:
        # Beside a far greater penalty the error loses its digits, so solve again at a lower one.
        # One more codeword cannot save twice the error, so the number of codewords stays.
        while found[PENALTY] > 16 * found[ERROR] > 0:
            if _penalised(values, weights, 2 * found[ERROR], search, signed(_MANY)) != k:
                break
            _copy(search, _MANY, FOUND)
        return True
    plan[_IS_GUESS] = few[_CELLS] < cells < many[_CELLS]
    if by_chord and not plan[_IS_GUESS]:
        if many[_CELLS] == n:
            _one_value_each(cuts[_MANY], n)
        _splice(cuts[_FEW], cuts[_MANY], k - int(few[_CELLS]), k, cuts[FOUND])
        found[_CELLS], found[ERROR] = k, _error(values, weights, cuts[FOUND], k)
        return True
    if few[_CELLS] <= cells <= many[_CELLS]:
        _copy(search, FOUND, _FEW if cells < k else _MANY)
    excess = cells / k
    plan[PENALTY] = penalty * (excess * excess * excess)
    return False


@inline
def _one_value_each(cuts: Ints, n: int) -> None:
    for i in range(n + 1):
        cuts[unsigned(i)] = i


@inline
def _copy(search: PenaltySearch, source: int, target: int) -> None:
    for figure in range(3):
        search.figures[target, figure] = search.figures[source, figure]
    for i in range(int(search.figures[source, _CELLS]) + 1):
        search.cuts[target, i] = search.cuts[source, i]


@inline
def _splice(few: Ints, many: Ints, shift: int, k: int, joined: Ints) -> None:
    """Join two solutions that tie at one penalty into a third, of k cells, that ties too.

    `few` has k − `shift` cells. The join is where a cell of `many` lies inside one of them.
    """
    nested = 0
    while many[nested + shift + 1] > few[nested + 1]:
        nested += 1
    for i in range(k + 1):
        joined[i] = many[i] if i <= nested + shift else few[i - shift]


@kernel
def _penalised(
    values: Floats, weights: Floats, penalty: float, search: PenaltySearch, row: int
) -> int:
    """Solve the dynamic programme at one penalty, into this row. Returns the number of cells."""
    starts, cuts, figures = search.starts, search.cuts[row], search.figures[row]
    best_starts(values, weights, penalty, starts, search.scratch)
    cells, end = 0, len(values)
    while end:
        cells, end = cells + 1, starts[end]
    cuts[cells] = len(values)
    for cell in range(cells, 0, -1):
        cuts[cell - 1] = starts[cuts[cell]]
    figures[_CELLS], figures[PENALTY] = cells, penalty
    figures[ERROR] = _error(values, weights, cuts, cells)
    return cells


@inline
def cell_offset(values: Floats, weights: Floats, start: int, stop: int) -> float:
    """Return the centroid of a cell less its first value. The difference keeps its digits."""
    anchor, mass, moment = values[start], 0.0, 0.0
    for i in range(unsigned(start), unsigned(stop)):
        mass += weights[i]
        moment += weights[i] * (values[i] - anchor)
    return moment / mass


@kernel
def _error(values: Floats, weights: Floats, cuts: Ints, cells: int) -> float:
    error = 0.0
    for cell in range(cells):
        anchor = values[cuts[cell]]
        offset = cell_offset(values, weights, cuts[cell], cuts[cell + 1])
        for i in range(unsigned(cuts[cell]), unsigned(cuts[cell + 1])):
            gap = values[i] - anchor - offset
            error += weights[i] * gap * gap
    return error
