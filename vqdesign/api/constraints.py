"""Check the arguments that constrain a codebook: `step`, `range` and `fix`."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from vqdesign.api.arguments import as_number
from vqdesign.arrays import LARGEST, SMALLEST, Floats
from vqdesign.codes.code import Code
from vqdesign.constraints import Constraints
from vqdesign.errors import InputError, either, element, option
from vqdesign.formats.names import Names
from vqdesign.formats.pictures.layout import per_column


def as_step(step: Any, d: int, columns: Names, moved: bool) -> float | Floats | None:
    """Return one number if all columns have it, and otherwise one for each.

    `moved` means that the columns were put in the order of an initial code.
    """
    if step is None:
        return None
    wanted = f"a number from {SMALLEST:g} to {LARGEST:g}"
    given = [
        as_number(each, option("step"), wanted, lambda s: SMALLEST <= s <= LARGEST)
        for each in _items(step)
    ]
    if len(given := per_column(given, columns)) not in (1, d):
        raise InputError(
            f"{option('step')} has {len(given)} numbers, but the vectors have {d} columns; give "
            "one number, or one for each column"
        )
    if len(set(given)) == 1:
        return given[0]
    if moved:
        raise InputError(
            f"the vectors and {option('init')} have their columns in different orders, so "
            f"{option('step')} could follow either; put the vectors in the code's order"
        )
    return np.array(given)


def as_range(limits: Any) -> tuple[float, float] | None:
    if limits is None:
        return None
    ends = _items(limits)
    if len(ends) == 2 and all(isinstance(end, Real) for end in ends):
        low, high = (float(end) + 0.0 for end in ends)
        if low <= high and low <= LARGEST and high >= -LARGEST:
            # No value is past LARGEST, and a limit that is could overflow when it is scaled.
            return (low if low >= -LARGEST else -np.inf), (high if high <= LARGEST else np.inf)
    raise InputError(
        f"{option('range')} must be a low and then a high limit, as in "
        f"{either('(0, 255)', '0,255')}, not {limits!r}"
    )


def _items(given: Any) -> list[Any]:
    is_list = isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 1
    return list(given) if is_list else [given]


def as_constraints(
    k: int, step: float | Floats | None, limits: tuple[float, float] | None, fix: Code | None
) -> Constraints:
    """Join the results of `as_step` and `as_range`, and any fixed codewords, which must obey."""
    allowed = grid = Constraints(None, step)
    if limits is not None:
        allowed = grid.within(*limits)
        least, most = np.asarray(allowed.limits)
        for crossed in np.extract(least > most, np.asarray(step))[:1]:
            raise InputError(
                f"no multiple of the step, {crossed:g}, lies from {limits[0]:g} to {limits[1]:g}; "
                f"widen {option('range')}"
            )
    if fix is None:
        return allowed
    if not fix.is_one_table:
        raise InputError(f"{option('fix')}: need a list of codewords, not {fix.noun}")
    codewords = fix.tables[0]

    def value(row: int, column: int) -> str:
        where = element(option("fix"), row, column, codewords.shape[1])
        return f"{where}: {codewords[row, column]}"

    low, high = limits or (-np.inf, np.inf)
    for row, column in np.argwhere((codewords < low) | (codewords > high))[:1]:
        raise InputError(
            f"{value(row, column)} is not from {low:g} to {high:g}; widen {option('range')}"
        )
    off_grid = np.abs(grid.snap(codewords) - codewords) > 1e-14 * np.abs(codewords)
    for row, column in np.argwhere(off_grid)[:1]:
        own = np.broadcast_to(np.asarray(step), fix.d)[column]
        raise InputError(
            f"{value(row, column)} is not a multiple of the step, {own:g}; move it onto the grid"
        )
    if len(fixed := np.unique(codewords + 0.0, axis=0)) > k:
        raise InputError(
            f"{option('k')} is {k}, but there are {len(fixed)} fixed codewords; raise {option('k')}"
        )
    return replace(allowed, fixed=fixed)
