"""Gain–shape quantization: one index for a vector's size, and an inner code for the rest."""

from dataclasses import dataclass, field

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import BLOCK_VALUES, Code, squared_lengths
from vqdesign.codes.composite import Build, check_nestable, nested_codes, nested_record
from vqdesign.codes.context import NO_CONTEXT, Context
from vqdesign.data.quantizer import Encoder
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record, stored_vector
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks


@dataclass(frozen=True, eq=False)
class GainShape(Code):
    """A vector is `centre + gains[its first index] × shape`, and `inner` codes the shape.

    The encoder takes the one of the ascending `gains` that is nearest to |(x − centre) × factors|.
    """

    centre: Floats = field(repr=False)
    factors: Floats = field(repr=False)
    gains: Floats = field(repr=False)
    inner: Code

    def __post_init__(self) -> None:
        check_nestable(self.inner)

    @property
    def kind(self) -> str:
        return self.inner.kind

    @property
    def d(self) -> int:
        return self.inner.d

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.gains), *self.inner.sizes)

    def describe(self) -> str:
        return f"one of {len(self.gains)} gains × {self.inner.describe()}"

    def encoder(self, slack: float = 0.0) -> Encoder:
        return self.weighted_encoder(None, slack)

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        encode_shapes = self.inner.weighted_encoder(column_weights, slack, exact_errors=False)

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            indices, errors = np.empty((len(rows), len(self.sizes)), np.int32), np.empty(len(rows))

            def work(a: int, b: int) -> None:
                offsets = np.subtract(rows[a:b], self.centre, order="C")
                indices[a:b, 0] = nearest_gains(lengths(offsets, self.factors), self.gains)
                gains = self.gains[indices[a:b, 0]]
                offsets /= gains[:, None]
                indices[a:b, 1:], errors[a:b] = encode_shapes(offsets)
                errors[a:b] *= gains * gains

            map_blocks(work, len(rows), BLOCK_VALUES // 4 // self.d + 32)
            return indices, self.errors(rows, indices, column_weights) if exact_errors else errors

        return encode

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        vectors = self.inner.decode(indices[:, 1:])
        vectors *= self.gains[indices[:, :1]]
        vectors += self.centre
        return vectors

    def weighted_tables(self) -> tuple[list[tuple[Floats, ...]], list[Floats]]:
        """Only a centre that is far from 0 can need more digits than float32 has."""
        return [(self.centre[None],)], [np.ones(self.d)]

    def c_decode(self, source: CSource, out: Place) -> Lines:
        gains, centre = source.constant(self.gains, "gains"), source.constant(self.centre, "centre")
        scaling = f"{out.value()} = {out.value()} * {gains}[{out.code_index()}] + {centre}[j_];"
        return self.inner.c_decode(source, out.after(indices=1)) + loop("j_", self.d, scaling)

    def record(self) -> Record:
        own = {"centre": self.centre, "factors": self.factors, "gains": self.gains}
        return nested_record("gain-shape", [self.inner.record()], **own)


def lengths(offsets: Floats, factors: Floats) -> Floats:
    with np.errstate(over="ignore"):  # an infinite length takes the largest gain
        return np.sqrt(squared_lengths(offsets * factors, None))


def nearest_gains(values: Floats, gains: Floats) -> Indices:
    return np.searchsorted((gains[1:] + gains[:-1]) / 2, values).astype(np.int32)


def from_record(record: Record, build: Build) -> Code:
    codes, gains = nested_codes(record, build), stored_vector(record, "gains")
    if len(codes) > 1 or gains[0] < 1e-30 or (np.diff(gains) < 0).any():
        raise InputError("is damaged: it needs one inner code, and positive gains that ascend")
    centre, factors = (stored_vector(record, name, codes[0].d) for name in ("centre", "factors"))
    return GainShape(centre, factors, gains, codes[0])
