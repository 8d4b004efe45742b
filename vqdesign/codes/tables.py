"""Compose a code from a flat list of tables, which is how files and other programs hold one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats, Numbers
from vqdesign.codes.additive import Additive
from vqdesign.codes.coarse import Coarse
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.cosine import Cosine, UnitLength
from vqdesign.codes.product import Product
from vqdesign.codes.transformed import ColumnWeights, Transformed
from vqdesign.data.validation import as_count, as_vectors
from vqdesign.errors import InputError, command, either, option
from vqdesign.formats.code_file import Record, table_names
from vqdesign.spec import Structure


def compose(tables: Iterable[Floats], structure: Structure) -> Code:
    """Return the code of these tables, listed part by part. They give the widths themselves."""
    codes: list[Code] = [Codebook(table) for table in tables]
    coarse = codes.pop(0) if structure.coarse else None
    if (stages := structure.stages) > 1:
        starts = range(0, len(codes), stages)
        codes = [
            Additive(tuple(codes[at : at + stages]), structure.beam, structure.icm) for at in starts
        ]
    elif structure.beam != 1:
        kind = "product" if len(codes) > 1 else "plain"
        raise InputError(f"{option('beam')} is for residual codes, and this one is {kind}")
    code = Product(tuple(codes)) if len(codes) > 1 else codes[0]
    code = code if coarse is None else Coarse((coarse, code))
    return transformed(code, structure.column_weights, structure.cosine)


def transformed(code: Code, column_weights: Floats | None, cosine: bool) -> Code:
    """Return the code behind the transform that these call for, if any."""
    if cosine:
        return Cosine(UnitLength(), code)
    return code if column_weights is None else Transformed(ColumnWeights(column_weights), code)


def under_cosine(code: Code, what: str) -> Code:
    """Return the code for rows of length 1. A plain codebook is scaled too."""
    from vqdesign.data.sphere import unit_rows  # here, so that decoding loads no compiler

    if code.structure is None:
        return replace(transformed(code, None, True), columns=code.columns)
    shape, (first, *rest) = code.structure, code.tables
    if shape.tables == 1:
        first = unit_rows(first, what)
    return replace(recompose(code, [first, *rest], replace(shape, cosine=True)), distortion=None)


def structure_of(code: Code, purpose: str = "this") -> Structure:
    """Return how the code's tables combine, or refuse a `purpose` that only tables can serve."""
    if code.structure is None:
        way_out = (
            f"give a codebook, such as one of its decoders' tables, which {command('export')} "
            f"writes with {option('format', 'csv')}"
            if code.roles
            else "that needs a plain, product or residual code made only of tables of codewords"
        )
        raise InputError(f"{code.noun} cannot be used for {purpose}; {way_out}")
    return code.structure


def recompose(
    code: Code, tables: Iterable[Floats] | None = None, structure: Structure | None = None
) -> Code:
    """Return the code with other tables or another structure, and the same column names."""
    new = compose(code.tables if tables is None else tables, structure or structure_of(code))
    return replace(new, columns=code.columns, distortion=code.distortion)


def with_beam(code: Code, beam: int) -> Code:
    """Return the code with another beam, also where its stages lie behind a rotation."""
    if code.structure is None and isinstance(code, Transformed):
        return replace(code, inner=with_beam(code.inner, beam))
    if code.structure is None and isinstance(code, Coarse):
        return replace(code, codes=(code.codes[0], with_beam(code.fine, beam)))
    return recompose(code, structure=replace(structure_of(code, "a beam"), beam=beam))


def permuted(code: Code, order: list[int]) -> Code | None:
    """Return the code with column order[j] in place j, or None if it is cut into parts."""
    if (structure := structure_of(code)).parts > 1:
        return None
    if structure.column_weights is not None:
        structure = replace(structure, column_weights=structure.column_weights[order])
    new = recompose(code, [table.take(order, axis=1) for table in code.tables], structure)
    return replace(new, columns=code.columns and tuple(code.columns[place] for place in order))


def code_of_tables(given: Sequence[ArrayLike] | Numbers, d: int | None) -> Code:
    """Return the code for vectors of length `d`, whose tables are parts or stages by width."""
    tables = [
        as_vectors(table, either(f"codebook[{number}]", f"table {number + 1}"))
        for number, table in enumerate(given)
    ]
    widths = [table.shape[1] for table in tables]
    stages = sum(widths) // d if d else 1
    if 1 < stages < len(tables) and np.array_equal(np.repeat(widths[::stages], stages), widths):
        return compose(tables, Structure(stages=stages, icm=False))
    if len(tables) == 1 or len(set(widths)) > 1 or sum(widths) == d:
        return compose(tables, Structure())
    if d is None:
        raise InputError(
            f"the {len(tables)} tables could be stages or parts; give "
            f"{either('vqdesign.load_code() ', '')}"
            f"{option('dim', widths[0])} if they "
            f"add up, or {option('dim', sum(widths))} if they stand side by side"
        )
    return compose(tables, Structure(stages=len(tables), icm=False))


def from_record(record: Record, _build: object) -> Code:
    """Read the kinds "plain", "product", "residual" and "product-residual"."""
    count = as_count(record.attributes.get("tables", 1), "the number of tables")
    names = table_names(record.kind, min(count, len(record.arrays) + 1))
    tables = [as_vectors(record.arrays[name], name) for name in names]
    beam = as_count(record.attributes.get("beam", 1), "the beam")
    parts = as_count(record.attributes.get("parts", 1), "the number of parts")
    in_stages = record.kind.endswith("residual")
    if len(tables) % parts or (parts > 1 and not in_stages):
        raise InputError(f"{len(tables)} tables do not make {parts} parts in stages")
    stages = len(tables) // parts if in_stages else 1
    # A beam changes nothing in a single stage, which faiss can write.
    beam = 1 if in_stages and stages == 1 else beam
    icm = "icm" in record.attributes
    return compose(tables, Structure(stages=stages, beam=beam, icm=icm))
