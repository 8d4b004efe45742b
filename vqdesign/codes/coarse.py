"""A coarse quantizer before any code, as in an inverted file (IVF) index."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.composite import Composite
from vqdesign.data.quantizer import Encoder
from vqdesign.errors import InputError, option
from vqdesign.formats.c_functions import CSource, Lines, Place
from vqdesign.formats.code_file import Record, nested_record
from vqdesign.kernels.cached import cached_property
from vqdesign.spec import Structure

_SLAB_VALUES = 1 << 24  # residuals that are held at a time


@dataclass(frozen=True, eq=False)
class Coarse(Composite):
    """The first of two `codes` is a codebook. The second codes what its nearest codeword leaves.

    The first index is a vector's list in an index, so no beam ever trades it for a closer sum.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.codes) != 2 or not self.codes[0].is_bare or self.fine.d != self.d:
            raise InputError("a coarse code needs one codebook, and then one code as wide")

    @property
    def fine(self) -> Code:
        """The code of the residuals."""
        return self.codes[1]

    @property
    def kind(self) -> str:
        return "coarse"

    @property
    def coarse_size(self) -> int:
        return self.sizes[0]

    @property
    def d(self) -> int:
        return self.codes[0].d

    @cached_property
    def structure(self) -> Structure | None:
        fine = self.fine.structure
        return replace(fine, coarse=self.sizes[0]) if fine and not fine.coarse else None

    def facts(self) -> dict[str, Any]:
        fine = self.fine.facts()
        return fine | super().facts() | ({"tables": len(self.sizes)} if "tables" in fine else {})

    def describe(self) -> str:
        return f"{self.sizes[0]} coarse codewords, then {self.fine.describe()}"

    @property
    def _lookup(self) -> None:
        return None

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        if slack:
            raise InputError(f"{option('slack')} bounds nothing in a coarse code; leave it out")
        first, second = (code.weighted_encoder(column_weights, 0.0, False) for code in self.codes)
        step = _SLAB_VALUES // self.d

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            indices, errors = np.empty((len(rows), len(self.sizes)), np.int32), np.empty(len(rows))
            for start in range(0, len(rows), step):
                slab = slice(start, start + step)
                residuals = np.array(rows[slab], np.float64, order="C")
                indices[slab, :1] = lists = first(residuals)[0]
                self.codes[0].subtract(residuals, lists)
                indices[slab, 1:], errors[slab] = second(residuals)
            # Beside a huge value, the decoded sum rounds differently from the residual.
            return indices, self.errors(rows, indices, column_weights) if exact_errors else errors

        return encode

    def c_decode(self, source: CSource, out: Place) -> Lines:
        return self.c_sum(source, out)

    def decode_into(self, indices: Indices, out: Floats) -> None:
        np.add(self.codes[0].decode(indices[:, :1]), self.fine.decode(indices[:, 1:]), out=out)

    def record(self) -> Record:
        return nested_record(self.kind, [code.record() for code in self.codes])
