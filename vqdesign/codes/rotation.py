"""An orthogonal transform before a code."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import BLOCK_VALUES, Code, Rounding, squared_lengths
from vqdesign.codes.composite import Build, nested_codes
from vqdesign.codes.transformed import Transform, Transformed
from vqdesign.data.quantizer import Encoder
from vqdesign.data.validation import as_vectors
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record, rotated_record
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks

if TYPE_CHECKING:
    from vqdesign.check.verdict import Verdict
    from vqdesign.data.dataset import Dataset

MOST_ROTATED = 2048  # columns: a rotation holds d² numbers, and takes d³ steps to find


@dataclass(frozen=True, eq=False)
class Rotation(Transform):
    """The inner code sees `matrix` @ x. The matrix's rows are the new axes, and are orthonormal."""

    matrix: Floats = field(repr=False)

    adjective = "rotated"

    @cached_property
    def _panels(self) -> tuple[Floats, Floats]:
        from vqdesign.kernels.linalg import pack_panels

        return pack_panels(self.matrix), pack_panels(self.matrix.T)

    def apply(self, rows: Numbers) -> Floats:
        """Return the (n, d) rows in the new axes."""
        return _multiplied(rows, self._panels[0])

    def restore(self, decoded: Floats) -> Floats:
        return _multiplied(decoded, self._panels[1])

    def encoder(self, code: Code, slack: float, exact_errors: bool) -> Encoder:
        """A rotation keeps distances, but for rounding: exact errors need the way back too."""
        encode_inner, d = code.weighted_encoder(None, slack, exact_errors=False), code.d

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            indices, errors = np.empty((len(rows), len(code.sizes)), np.int32), np.empty(len(rows))

            def work(a: int, b: int) -> None:
                indices[a:b], errors[a:b] = encode_inner(self.apply(rows[a:b]))
                if exact_errors:
                    decoded = self.restore(code.decode(indices[a:b]))
                    errors[a:b] = squared_lengths(rows[a:b] - decoded, None)

            map_blocks(work, len(rows), max(BLOCK_VALUES // d, 1024))
            return indices, errors

        return encode

    def rounded(self, matrix: Rounding) -> "Rotation":
        return Rotation(matrix(self.matrix))

    def c_decode(self, code: Code, source: CSource, out: Place) -> Lines:
        declaration, turned = source.scratch(code.d, out)
        restoring = self._c_product(source, f"i_ * {code.d} + j_", turned, out)
        return [declaration, *code.c_decode(source, turned), *restoring]

    def c_encode(
        self, code: Code, source: CSource, vector: Place, weights: Floats | None
    ) -> Lines | None:
        declaration, turned = source.scratch(code.d, vector, "double")
        if (search := code.c_encode(source, turned, None)) is None:
            return None
        turning = self._c_product(source, f"j_ * {code.d} + i_", vector, turned)
        return [declaration, *turning, *search]

    def _c_product(self, source: CSource, entry: str, given: Place, out: Place) -> Lines:
        d, matrix = len(self.matrix), source.constant(self.matrix, "rotation", source.real)
        terms = loop("i_", d, f"sum_ += (double){given.value('i_')} * {matrix}[{entry}];")
        return loop("j_", d, "double sum_ = 0;", *terms, f"{out.value()} = sum_;")

    def record(self, inner: Record) -> Record:
        return rotated_record(inner, self.matrix)


@dataclass(frozen=True, eq=False)
class Rotated(Transformed):
    """A code that is made of tables, behind a `Rotation`."""

    transform: Rotation

    @property
    def _fine_sizes(self) -> tuple[int, ...]:
        return self.inner._fine_sizes

    @property
    def packed_sizes(self) -> tuple[int, ...]:
        return self.inner.packed_sizes

    def facts(self) -> dict[str, Any]:
        return self.inner.facts() | {"rotated": True}

    @property
    def bound_among(self) -> str | None:
        among = self.inner.bound_among
        return f"{among}, under this rotation" if among and self.inner.parts() else among

    def prove(
        self, data: "Dataset", epsilon: float, effort: Effort, *, improve: bool = False
    ) -> "tuple[Code, Verdict]":
        from vqdesign.codes.proofs import under_rotation

        return under_rotation(self, data, epsilon, effort, improve)


def _multiplied(rows: Numbers, panels: Floats) -> Floats:
    from vqdesign.kernels.linalg import panel_product

    out, d = np.empty(rows.shape), rows.shape[1]

    def work(a: int, b: int) -> None:
        out[a:b] = panel_product(np.require(rows[a:b], float, ["C", "W", "A"]), panels)[:, :d]

    map_blocks(work, len(rows), max(BLOCK_VALUES // 8 // d, 64))
    return out


def from_record(record: Record, build: Build) -> Code:
    matrix, codes = as_vectors(record.arrays["rotation"], "rotation"), nested_codes(record, build)
    if len(codes) != 1 or matrix.shape != (codes[0].d,) * 2:
        raise InputError("is damaged: its rotation does not fit the code inside it")
    # A round trip of one vector finds a damaged entry, at far less cost than MᵀM.
    probe = 1 + np.arange(len(matrix)) / len(matrix)
    back = (matrix.T * (matrix * probe).sum(axis=1)).sum(axis=1)
    if np.abs(matrix).max() > 2 or not np.allclose(back, probe, rtol=1e-3):
        raise InputError("is damaged: its rotation is not orthogonal")
    return (Rotated if codes[0].structure else Transformed)(Rotation(matrix), codes[0])
