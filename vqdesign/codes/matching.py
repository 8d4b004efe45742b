"""Check that a certificate is about the code that the caller has in mind."""

from typing import Any

import numpy as np

from vqdesign.codes.code import Code
from vqdesign.codes.cosine import Cosine
from vqdesign.codes.rotation import Rotated
from vqdesign.codes.tables import permuted, transformed
from vqdesign.errors import InputError, command, option
from vqdesign.formats.names import column_order


def check_same_tables(own: Code, k: int | None, wanted: Code | None) -> None:
    """Raise InputError unless `own` has this K, and the codewords of `wanted` in any order."""

    def contents(code: Code) -> list[Any]:
        return [sorted(table.tolist()) for table in code.tables]

    if wanted is not None and None in (own.structure, wanted.structure):
        own, wanted = _behind_same_rotation(own, wanted)
    elif wanted and (order := column_order(wanted.columns, own.columns, "codebook", "it")):
        wanted = permuted(wanted, order) or wanted
    for size in (k, None if wanted is None else wanted.sizes[0]):
        if size not in (None, own.sizes[0]):
            raise InputError(f"it is for K = {own.sizes[0]}, not K = {size}")
    if wanted is None:
        return
    if wanted.cosine and not own.cosine:
        raise InputError(f"it is for the rows as they are, and not for {option('cosine')}")
    if own.cosine and not wanted.cosine:
        raise InputError(f"it is for {option('cosine')}, and this code is for the rows as they are")
    if contents(own) != contents(wanted):
        raise InputError(f"it is for another codebook; prove this one with {command('certify')}")
    if own.facts() != wanted.facts():
        raise InputError(
            f"it is for other column weights; prove this code with {command('certify')}"
        )


def _behind_same_rotation(own: Code, wanted: Code) -> tuple[Code, Code]:
    """Return both codes without their rotation, or raise InputError unless they share one."""
    first, second = (code.inner if isinstance(code, Cosine) else code for code in (own, wanted))
    if not (isinstance(first, Rotated) and isinstance(second, Rotated)):
        raise InputError(f"it is not for a {wanted.kind} code")
    moved = column_order(wanted.columns, own.columns, "codebook", "it")
    if moved or not np.array_equal(first.transform.matrix, second.transform.matrix):
        raise InputError(f"it is for another rotation; prove this one with {command('certify')}")
    return transformed(first.inner, None, own.cosine), transformed(
        second.inner, None, wanted.cosine
    )
