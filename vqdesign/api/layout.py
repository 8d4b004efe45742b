"""Check the arguments that shape a code: its parts, stages, grid, and given codewords."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.codes import Codebook, ColumnWeights, as_code, as_tables
from vqdesign.api.columns import in_order, names_of, sized, weights_for
from vqdesign.api.datasets import Data, Vectors, as_data
from vqdesign.arrays import LARGEST, SMALLEST
from vqdesign.codes.code import MOST_SURVIVORS, TableCode
from vqdesign.codes.training.table import distinct
from vqdesign.codes.training.tables import Layout
from vqdesign.data.columns import as_column_weights
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError
from vqdesign.formats.names import Names, column_order
from vqdesign.search.constraints import Rules
from vqdesign.staging import Settings

_MOST_STAGES = 256


class LinedUp(NamedTuple):
    """The arguments of a design, with their columns in one order, which `columns` names."""

    x: Any
    columns: Names
    init: TableCode | None
    fix: TableCode | None
    column_weights: ArrayLike | None


def lined_up(
    x: Vectors, init: Codebook | None, fix: Codebook | None, column_weights: ColumnWeights | None
) -> LinedUp:
    """The order is that of `x`, unless `init` has parts: those cannot be rearranged."""
    rows = sized(x)
    own = columns = names_of(rows)
    codes: list[TableCode | None] = []
    for what, codebook in (("init", init), ("fix", fix)):
        code = None if codebook is None else _given(codebook, rows.d, what, columns)
        if code is not None:
            if order := column_order(code.columns, columns, what, "the vectors"):
                code = code.permuted(order) or code
            columns = code.columns if order or not columns else columns
        codes.append(code)
    if column_weights is not None:
        moved = column_order(own, columns, "vectors", "init") is not None
        column_weights = weights_for(column_weights, rows.d, columns, moved)
    return LinedUp(in_order(rows, columns), columns, codes[0], codes[1], column_weights)


def as_rules(d: int, k: int, step: float | None, fix: Codebook | None) -> Rules:
    if step is not None and not (isinstance(step, Real) and SMALLEST <= step <= LARGEST):
        raise InputError(f"step must be a number from {SMALLEST:g} to {LARGEST:g}, not {step!r}")
    grid = Rules(None, None if step is None else float(step))
    if fix is None:
        return grid
    code = _given(fix, d, "fix")
    if code.kind != "plain":
        raise InputError(f"fix: need a list of codewords, not a {code.kind} code")
    words = code.tables[0]
    for row, column in np.argwhere(np.abs(grid.snap(words) - words) > 1e-14 * np.abs(words))[:1]:
        raise InputError(
            f"fix, row {row + 1}, column {column + 1}: {words[row, column]} is not a multiple of "
            f"the step, {step:g}; move it onto the grid"
        )
    if len(fixed := distinct(words)) > k:
        raise InputError(f"K is {k}, but there are {len(fixed)} fixed codewords; raise K")
    return Rules(fixed, grid.step)


def as_layout(
    d: int,
    settings: Settings,
    split: int | Sequence[int] | None,
    residual: int | None,
    beam: int | None,
    column_weights: ArrayLike | None,
    init: Codebook | None,
) -> Layout:
    """Whatever is not given follows `init`."""
    start = None if init is None else _given(init, d, "init")
    if start is not None:
        split = start.widths[:: start.stages] if split is None else split
        if start.kind == "residual":
            residual, beam = residual or start.stages, beam or start.beam
        column_weights = start.column_weights if column_weights is None else column_weights
    widths = (d,) if split is None else _as_widths(split, d)
    stages = 1 if residual is None else as_count(residual, "residual")
    if stages > _MOST_STAGES:
        raise InputError(f"a residual code may have up to {_MOST_STAGES} stages, not {stages}")
    if beam is not None and residual is None:
        raise InputError("a beam is for residual codes; give the number of stages too")
    if beam is not None and as_count(beam, "the beam") > MOST_SURVIVORS:
        raise InputError(f"the beam must be from 1 to {MOST_SURVIVORS}, not {beam}")
    weights = None if column_weights is None else as_column_weights(column_weights, d)
    layout = Layout(widths, stages, beam and int(beam), weights, start.tables if start else None)
    if start is not None:
        _check_start(start, layout, settings.k, settings.rules)
    return layout


def _as_widths(split: int | Sequence[int], d: int) -> tuple[int, ...]:
    if np.ndim(split):
        widths = tuple(as_count(width, "each part's width") for width in np.ravel(split).tolist())
        if sum(widths) != d:
            raise InputError(f"split: the widths add up to {sum(widths)}, but d is {d}")
        return widths
    parts = as_count(split, "split")
    if d % parts:
        uneven = ",".join(str((d + part) // parts) for part in range(parts)) if parts < d else ""
        example = f", or list the widths, as in {uneven}" if 0 < len(uneven) < 40 else ""
        raise InputError(
            f"split: {d} columns do not make {parts} equal parts; use a divisor{example}"
        )
    return (d // parts,) * parts


def _given(codebook: Codebook, d: int, what: str, columns: Names = None) -> TableCode:
    try:
        return as_tables(as_code(codebook, d, tables_for="design", columns=columns), "design")
    except InputError as error:
        raise InputError(f"{what}: {error}") from error


def _check_start(start: TableCode, layout: Layout, k: int, rules: Rules) -> None:
    widths = np.repeat(layout.widths, layout.stages).tolist()
    if list(start.widths) != widths:
        raise InputError(
            f"init: its tables have the widths {list(start.widths)}, but this {layout.kind} code's "
            f"have {widths}; give a code of the same shape"
        )
    allowed = {k, k - rules.pinned} if layout.kind == "plain" else {k}
    if wrong := set(start.sizes) - allowed:
        size = max(wrong)
        raise InputError(f"init: has {size} codewords, but K is {k}; set K to {size}")


def as_held_out(rows: Vectors, d: int, columns: Names) -> Data:
    rows = in_order(rows, columns, "validate", "the training set")
    try:
        held_out = as_data(rows)
    except InputError as error:
        raise InputError(f"validate: {error}") from error
    if held_out.d != d:
        raise InputError(f"validate: has {held_out.d} columns, but the training vectors have {d}")
    return held_out
