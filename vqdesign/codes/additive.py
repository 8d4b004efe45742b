"""Residual (multi-stage) quantization: a vector is the sum of one output from each stage."""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import squared_lengths
from vqdesign.codes.composite import Composite
from vqdesign.data.quantizer import Encoder
from vqdesign.errors import InputError, option
from vqdesign.formats.c_functions import CSource, Lines, Place
from vqdesign.kernels.cached import cached_property
from vqdesign.spec import Structure

WIDEST_BEAM = 1024


@dataclass(frozen=True, eq=False)
class Additive(Composite):
    """Each of the `codes` encodes what those before it leave.

    The search is greedy or, if the stages are codebooks, keeps the `beam` best partial sums. With
    `icm`, iterated conditional modes then improve the better of that result and the greedy one.
    """

    beam: int = 1
    icm: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(widths := {code.d for code in self.codes}) > 1:
            raise InputError(f"the stages have different widths, {tuple(sorted(widths))}")
        if not 1 <= self.beam <= WIDEST_BEAM:
            raise InputError(f"{option('beam')} must be from 1 to {WIDEST_BEAM}, not {self.beam}")
        if self.beam > 1 and self.structure is None:
            raise InputError("a beam is for stages that are codebooks")

    @property
    def kind(self) -> str:
        return "residual"

    @property
    def d(self) -> int:
        return self.codes[0].d

    @cached_property
    def structure(self) -> Structure | None:
        are_codebooks = all(code.is_bare for code in self.codes)
        shape = Structure((self.d,), len(self.codes), self.beam, icm=self.icm)
        return shape if are_codebooks else None

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        from vqdesign.codes.beam import Beam
        from vqdesign.codes.icm import ConditionalModes
        from vqdesign.codes.sums import SumErrors

        if slack:
            raise InputError(
                f"{option('slack')} bounds nothing in a residual code; lower {option('beam')} for "
                "speed"
            )
        if self.beam > 1:
            beam = Beam(self.tables, column_weights, self.beam).search
            if not self.icm:
                return beam
            greedy = replace(self, beam=1).weighted_encoder(column_weights)
            return ConditionalModes(self.tables, column_weights, (beam, greedy)).search
        encoders = [
            code.weighted_encoder(column_weights, exact_errors=False) for code in self.codes
        ]
        errors_of = (
            SumErrors(self.tables, column_weights) if self.structure and exact_errors else None
        )

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            residuals, chosen = np.array(rows, np.float64, order="C"), list[Indices]()
            for stage, encode_stage in enumerate(encoders):
                if stage:
                    self.codes[stage - 1].subtract(residuals, chosen[-1])
                labels, errors = encode_stage(residuals)
                chosen.append(labels)
            indices = np.hstack(chosen)
            if not exact_errors:
                return indices, errors
            if errors_of is not None:
                residuals[:] = rows  # spares another float64 copy
                return indices, errors_of(residuals, indices)
            return indices, squared_lengths(rows - self.decode(indices), column_weights)

        return encode

    def c_decode(self, source: CSource, out: Place) -> Lines:
        return self.c_sum(source, out)

    def decode_into(self, indices: Indices, out: Floats) -> None:
        (first, own), *later = zip(self.codes, self.index_spans, strict=True)
        out[:] = first.decode(indices[:, own])
        for code, span in later:
            out += code.decode(indices[:, span])
