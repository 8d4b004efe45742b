"""Build the specification of a design from a caller's arguments, and check it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.arguments import METHODS, as_choice, as_effort, as_epsilon, as_number
from vqdesign.api.codes import CodeLike, WeightsLike, as_code
from vqdesign.api.columns import in_order, names_of, sized, weights_for
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.arrays import Floats
from vqdesign.codes.additive import WIDEST_BEAM
from vqdesign.codes.code import Code
from vqdesign.codes.rotation import MOST_ROTATED
from vqdesign.codes.tables import compose, permuted, structure_of, under_cosine
from vqdesign.data.columns import as_column_weights
from vqdesign.data.dataset import Dataset
from vqdesign.data.validation import as_count, as_matrix, check_range
from vqdesign.errors import VECTORS, InputError, about, either, element, option
from vqdesign.formats.blocks import Block
from vqdesign.formats.names import Names, column_order
from vqdesign.formats.shards import Shards
from vqdesign.spec import Spec, Structure

_MOST_STAGES = 256


def as_spec(k: int, epsilon: float | None, effort: str, method: str = "adaptive") -> Spec:
    """Return the specification of a plain codebook. No row need be read to check it."""
    return Spec(
        as_count(k, option("k")),
        None if epsilon is None else as_epsilon(epsilon),
        as_effort(effort),
        as_choice(method, METHODS, "method"),
    )


class LinedUp(NamedTuple):
    """The arguments of a design, with their columns in one order, which `columns` names."""

    x: Any
    columns: Names
    init: Code | None
    fix: Code | None
    column_weights: ArrayLike | None
    moved: bool  # whether the order is no longer that of the caller's `x`


def lined_up(
    x: Vectors, init: CodeLike | None, fix: CodeLike | None, column_weights: WeightsLike | None
) -> LinedUp:
    """The order is that of `x`, unless `init` has parts: those cannot be rearranged."""
    rows = sized(x)
    own = columns = names_of(rows)
    codes: list[Code | None] = []
    for what, codebook in ((option("init"), init), (option("fix"), fix)):
        code = None if codebook is None else _given(codebook, rows.d, what, columns)
        if code is not None:
            if order := column_order(code.columns, columns, what, "the vectors"):
                code = permuted(code, order) or code
            columns = code.columns if order or not columns else columns
        codes.append(code)
    moved = column_order(own, columns, VECTORS, option("init")) is not None
    if column_weights is not None:
        column_weights = weights_for(column_weights, rows.d, columns, moved)
    return LinedUp(in_order(rows, columns), columns, codes[0], codes[1], column_weights, moved)


def front_of_code(
    coarse: int | None, cosine: bool, init: Code | None, fix: Code | None
) -> tuple[int, bool, Code | None, Code | None]:
    """Return the size of any coarse table, and `cosine`, which both follow `init` if not given.

    Also return `init` and `fix`, scaled as `cosine` needs.
    """
    given = Structure() if init is None else structure_of(init)
    size = given.coarse if coarse is None else as_count(coarse, option("coarse"))
    if cosine := bool(cosine) or given.cosine:
        init = init and under_cosine(init, option("init"))
        fix = fix and under_cosine(fix, option("fix"))
    return size, cosine, init, fix


def with_structure(
    spec: Spec,
    d: int,
    split: int | Sequence[int] | None,
    residual: int | None,
    beam: int | None,
    column_weights: ArrayLike | None,
    init: Code | None,
    coarse: int = 0,
    cosine: bool = False,
) -> Spec:
    """Add the shape of the code. Whatever is not given follows `init`."""
    if init is not None:
        given = structure_of(init)
        split = given.widths if split is None else split
        if given.stages > 1:
            residual, beam = residual or given.stages, beam or given.beam
        column_weights = given.column_weights if column_weights is None else column_weights
    widths = (d,) if split is None else _as_widths(split, d)
    stages = 1 if residual is None else as_count(residual, option("residual"))
    if stages > _MOST_STAGES:
        raise InputError(f"{option('residual')} must be from 1 to {_MOST_STAGES}, not {stages}")
    if beam is not None and residual is None and not spec.bits:
        raise InputError(f"{option('beam')} is for residual codes; give {option('residual')} too")
    if beam is not None and as_count(beam, option("beam")) > WIDEST_BEAM:
        raise InputError(f"{option('beam')} must be from 1 to {WIDEST_BEAM}, not {beam}")
    weights = None if column_weights is None else as_column_weights(column_weights, d)
    kept = int(beam or 1) if stages > 1 or residual is None else 1  # a budget chooses the stages
    structure = Structure(widths, stages, kept, weights, cosine, coarse)
    if (stages > 1 or coarse) and not spec.constraints.allows_residuals:
        raise InputError(
            f"{option('range')} limits each table, and a later stage codes errors of both signs; "
            f"give a range around 0, or leave out {option('coarse' if coarse else 'residual')}"
        )
    if cosine and structure.tables == 1:
        _check_spherical(spec)
    spec = replace(spec, structure=structure, joint=beam is not None or init is not None)
    return spec if init is None else replace(spec, init=_checked_tables(init, spec))


def with_rotation(spec: Spec, d: int) -> Spec:
    if not spec.constraints.free:
        raise InputError(
            f"{option('rotate')} would turn the codewords off the grid of {option('step')}, out "
            f"of {option('range')}, and away from those of {option('fix')}; leave out one or "
            "the other"
        )
    if d > MOST_ROTATED:
        raise InputError(f"{option('rotate')} takes up to {MOST_ROTATED:,} columns, not {d:,}")
    return replace(spec, rotate=True)


def _check_spherical(spec: Spec) -> None:
    why = f"{option('cosine')} scales the codewords to length 1, which"
    if spec.constraints.step is not None:
        raise InputError(f"{why} takes them off the grid; leave out {option('step')}")
    if spec.constraints.limits is not None:
        raise InputError(f"{why} may take them out of the range; leave out {option('range')}")
    if spec.method == "paper":
        raise InputError(f"{why} the paper's method cannot; use {option('method', 'adaptive')}")


def _as_widths(split: int | Sequence[int], d: int) -> tuple[int, ...]:
    if np.ndim(split):
        widths = tuple(
            as_count(width, f"each width in {option('split')}")
            for width in np.ravel(split).tolist()
        )
        if sum(widths) != d:
            raise InputError(
                f"{option('split')}: the widths add up to {sum(widths)}, but the vectors have {d} "
                "columns"
            )
        return widths
    parts = as_count(split, option("split"))
    if d % parts:
        uneven = ",".join(str((d + part) // parts) for part in range(parts)) if parts < d else ""
        example = (
            f", or list the widths, as in {either(f'[{uneven}]', uneven)}"
            if 0 < len(uneven) < 40
            else ""
        )
        raise InputError(
            f"{option('split')}: {d} columns do not make {parts} equal parts; use a "
            f"divisor{example}"
        )
    return (d // parts,) * parts


def _given(codebook: CodeLike, d: int, what: str, columns: Names = None) -> Code:
    with about(what):
        return as_code(codebook, d, tables_for="design", columns=columns)


def _checked_tables(init: Code, spec: Spec) -> tuple[Floats, ...]:
    k, shape = spec.k, spec.structure
    if (has := structure_of(init).coarse) != shape.coarse:
        raise InputError(
            f"{option('init')}: has {f'a coarse table of {has}' if has else 'no coarse table'}, "
            f"but {option('coarse')} is {shape.coarse}; give a code of the same shape, or keep "
            f"coarse codewords with {option('fix')}"
        )
    if has:
        fine = compose(init.tables[1:], structure_of(init).fine)
        return (init.tables[0], *_checked_tables(fine, spec.fine_stage()))
    given, widths = (
        [t.shape[1] for t in init.tables],
        np.repeat(shape.widths, shape.stages).tolist(),
    )
    if given != widths:
        raise InputError(
            f"{option('init')}: its tables have the widths {given}, but this {shape.kind} code's "
            f"have {widths}; give a code of the same shape"
        )
    allowed = {k, k - spec.constraints.n_fixed} if shape.tables == 1 else {k}
    if spec.at_most and max(init.sizes) < k and not set(init.sizes) <= allowed:
        # An earlier design may have come out smaller. The search finds a use for the repeats.
        return tuple(np.pad(table, [(0, k - len(table)), (0, 0)], "edge") for table in init.tables)
    if wrong := set(init.sizes) - allowed:
        size = max(wrong)
        raise InputError(
            f"{option('init')}: has {size} codewords, but {option('k')} is {k}; set {option('k')} "
            f"to {size}"
        )
    return init.tables


def as_held_out(rows: Vectors, d: int, columns: Names, cosine: bool = False) -> Dataset:
    rows = in_order(rows, columns, option("validate"), "the training set")
    if not isinstance(rows, str | Dataset | Shards):  # so that a message does not call them x
        rows = as_matrix(rows, option("validate"))
        check_range(rows, what=option("validate"))
        if cosine:
            Block(rows, None).refuse_zeros(partial(element, option("validate")))
    with about(option("validate")):
        held_out = as_dataset(rows, cosine=cosine)
    if held_out.d != d:
        raise InputError(
            f"{option('validate')}: has {held_out.d} columns, but the training vectors have {d}"
        )
    return held_out


def with_measure(spec: Spec, data: Dataset, measure: bool) -> Spec:
    """Refuse to skip the final exact pass where something rests on it."""
    if measure:
        return spec
    skip = option("measure", False)
    if spec.epsilon is not None:
        raise InputError(
            f"a proof needs the exact distortion; leave out {skip} or {option('epsilon')}"
        )
    if spec.balance is not None:
        raise InputError(f"{option('balance')} needs the exact counts; leave out {skip}")
    if "source" in data.facts():
        raise InputError(f"a source has no rows whose errors could give a bound; leave out {skip}")
    return replace(spec, measure=False)


def with_balance(spec: Spec, balance: float | None) -> Spec:
    """Add a cap on the cells of a plain codebook, or of a coarse table."""
    if balance is None:
        return spec
    name, shape = option("balance"), spec.structure
    balance = as_number(balance, name, "a number of at least 1, such as 1.5", lambda b: b >= 1)
    if not shape.coarse and (shape.tables > 1 or spec.bits or spec.rotate):
        raise InputError(
            f"{name} is for the cells of one codebook, and this code has none; put one in front "
            f"of it with {option('coarse')}"
        )
    return replace(spec, balance=balance)
