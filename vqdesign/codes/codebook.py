"""The plain vector quantizer: one table, and the index of the nearest codeword."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import BLOCK_VALUES, Code, Rounding
from vqdesign.codes.context import NO_CONTEXT, Context
from vqdesign.data.columns import scale_columns
from vqdesign.data.quantizer import Encoder, Part
from vqdesign.data.validation import as_doubles
from vqdesign.effort import Effort
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record, table_record
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks
from vqdesign.spec import Structure

if TYPE_CHECKING:
    from vqdesign.check.verdict import Verdict
    from vqdesign.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Codebook(Code):
    """K codewords, as a (K, d) array. A tie goes to the lowest index."""

    codewords: Floats = field(repr=False)

    @property
    def kind(self) -> str:
        return "plain"

    @property
    def d(self) -> int:
        return int(self.codewords.shape[1])

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.codewords),)

    @property
    def structure(self) -> Structure:
        return Structure((self.d,))

    @cached_property
    def tables(self) -> tuple[Floats, ...]:
        return (self.codewords,)

    def parts(self) -> list[Part]:
        return [Part(slice(0, self.d), None, self.codewords)]

    def encoder(self, slack: float = 0.0) -> Encoder:
        return self.weighted_encoder(None, slack)

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        from vqdesign.kernels.nearest import NearestSearch

        search, tree = NearestSearch(self.codewords, column_weights), None
        if slack:
            from vqdesign.metric.neighbours import Neighbours

            tree = Neighbours(scale_columns(self.codewords, column_weights), slack)

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            if tree is None or not tree.prunes:
                labels, errors = search(rows)
            else:
                labels, errors = tree.search(scale_columns(as_doubles(rows), column_weights))
            return labels[:, None], errors

        return encode

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        vectors = np.empty((len(indices), self.d))

        def work(start: int, stop: int) -> None:
            # Any mode but "clip" would write to a copy first.
            self.codewords.take(indices[start:stop, 0], 0, vectors[start:stop], "clip")

        map_blocks(work, len(indices), BLOCK_VALUES // self.d + 1)
        return vectors

    def record(self) -> Record:
        return table_record(self.kind, [self.codewords])

    def rounded(self, table: Rounding, matrix: Rounding) -> Code:
        return replace(self, codewords=table(self.codewords))

    def c_decode(self, source: CSource, out: Place) -> Lines:
        return loop(
            "j_", self.d, f"{out.value()} = {source.codeword(self.codewords, out.code_index())};"
        )

    def c_encode(self, source: CSource, vector: Place, weights: Floats | None) -> Lines:
        return source.nearest(self.codewords, weights, vector)

    def prove(
        self, data: "Dataset", epsilon: float, effort: Effort, *, improve: bool = False
    ) -> "tuple[Code, Verdict]":
        from vqdesign.pipeline import solver_for

        proof = solver_for(data).prove(self.codewords.copy(), epsilon, effort, improve=improve)
        return replace(self, codewords=proof.codebook), proof
