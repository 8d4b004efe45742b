"""A transform that makes column weights plain squared error, for a code that cannot use them."""

from dataclasses import dataclass, field

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.composite import Build, nested_codes, nested_record
from vqdesign.codes.transformed import Transform, Transformed
from vqdesign.data.quantizer import Encoder
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record, stored_vector


@dataclass(frozen=True, eq=False)
class Scaling(Transform):
    """The inner code sees each column times its positive factor."""

    factors: Floats = field(repr=False)

    adjective = "scaled"

    def encoder(self, code: Code, slack: float, exact_errors: bool) -> Encoder:
        encode_inner, whole = code.weighted_encoder(None, slack, False), Transformed(self, code)

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            indices = encode_inner(rows * self.factors)[0]
            return indices, whole.errors(rows, indices, None)

        return encode

    def restore(self, decoded: Floats) -> Floats:
        return decoded / self.factors

    def c_decode(self, code: Code, source: CSource, out: Place) -> Lines:
        scaling = f"{out.value()} /= {source.constant(self.factors, 'factors')}[j_];"
        return code.c_decode(source, out) + loop("j_", code.d, scaling)

    def c_encode(
        self, code: Code, source: CSource, vector: Place, weights: Floats | None
    ) -> Lines | None:
        """The factors stand for the column weights, so the inner code has none."""
        declaration, scaled = source.scratch(code.d, vector, "double")
        if (search := code.c_encode(source, scaled, None)) is None:
            return None
        value = f"{vector.value()} * {source.constant(self.factors, 'factors')}[j_]"
        return [declaration, *loop("j_", code.d, f"{scaled.value()} = {value};"), *search]

    def record(self, inner: Record) -> Record:
        return nested_record("scaled", [inner], factors=self.factors)


def from_record(record: Record, build: Build) -> Code:
    codes = nested_codes(record, build)
    factors = stored_vector(record, "factors", codes[0].d)
    if len(codes) > 1 or factors.min() <= 0:
        raise InputError("is damaged: it needs one inner code, and positive factors")
    return Transformed(Scaling(factors), codes[0])
