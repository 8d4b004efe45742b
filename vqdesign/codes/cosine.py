"""Cosine similarity: a code sees each vector scaled to length 1, and decodes to that scale."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.composite import Build
from vqdesign.codes.transformed import Transform, Transformed
from vqdesign.data.quantizer import Encoder
from vqdesign.effort import Effort
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record, cosine_record
from vqdesign.spec import Structure

if TYPE_CHECKING:
    from vqdesign.check.verdict import Verdict
    from vqdesign.data.dataset import Dataset

_SLAB_VALUES = 1 << 24  # scaled at a time, as they are copied to float64


@dataclass(frozen=True)
class UnitLength(Transform):
    """Scales each vector to length 1. The lengths are lost, so decoding does not restore them."""

    adjective = "by cosine"

    def encoder(self, code: Code, slack: float, exact_errors: bool) -> Encoder:
        from vqdesign.data.sphere import unit_rows

        inner, step = code.weighted_encoder(None, slack, exact_errors), _SLAB_VALUES // code.d

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            found = [inner(unit_rows(rows[at : at + step])) for at in range(0, len(rows), step)]
            indices, errors = zip(*found, strict=True)
            return np.concatenate(indices), np.concatenate(errors)

        return encode

    def restore(self, decoded: Floats) -> Floats:
        return decoded

    def record(self, inner: Record) -> Record:
        return cosine_record(inner)

    def structure(self, inner: Structure) -> Structure:
        return replace(inner, cosine=True)

    def c_decode(self, code: Code, source: CSource, out: Place) -> Lines:
        return code.c_decode(source, out)

    def c_encode(
        self, code: Code, source: CSource, vector: Place, weights: Floats | None
    ) -> Lines | None:
        declaration, unit = source.scratch(code.d, vector, "double")
        if (search := code.c_encode(source, unit, weights)) is None:
            return None
        source.includes.append("math.h")
        return [
            declaration,
            "double length_ = 0;",
            *loop("j_", code.d, f"length_ = hypot(length_, {vector.value()});"),
            *loop("j_", code.d, f"{unit.value()} = {vector.value()} / length_;"),
            *search,
        ]


@dataclass(frozen=True, eq=False)
class Cosine(Transformed):
    """A code behind `UnitLength`. What it is measured or proven on has been scaled already."""

    @property
    def kind(self) -> str:
        return self.inner.kind

    @property
    def cosine(self) -> bool:
        return True

    def facts(self) -> dict[str, Any]:
        return self.inner.facts() | {"cosine": True}

    def parts(self) -> None:
        """Its cells are cones, which no codebook of the given columns describes."""

    @property
    def bound_among(self) -> str:
        from vqdesign.data.sphere import are_unit

        unit = " of length 1" * (self.is_one_table and are_unit(self.tables[0]))
        codes = self.inner.bound_among or f"any {self.k:,} codewords{unit}"
        return f"{codes}, on the rows scaled to length 1"

    def prove(
        self, data: "Dataset", epsilon: float, effort: Effort, *, improve: bool = False
    ) -> "tuple[Code, Verdict]":
        from vqdesign.codes.proofs import on_unit_rows

        inner, verdict = on_unit_rows(self.inner, data, epsilon, effort, improve)
        return replace(self, inner=inner), replace(verdict, among=self.bound_among)


def from_record(record: Record, build: Build) -> Code:
    inner = Record(str(record.attributes["inner_code"]), record.arrays, record.attributes)
    return Cosine(UnitLength(), build(inner))
