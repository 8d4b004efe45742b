"""Product (split) quantization: each run of adjacent columns has a code of its own."""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import BLOCK_VALUES, Code
from vqdesign.codes.composite import Composite
from vqdesign.data.columns import spans_of, weights_in
from vqdesign.data.quantizer import Encoder, Part
from vqdesign.formats.c_functions import CSource, Lines, Place
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks, thread_count
from vqdesign.spec import Structure

_LEAST_WORK = 1 << 22  # multiplications that repay another thread


@dataclass(frozen=True, eq=False)
class Product(Composite):
    """The `codes` stand side by side. Their errors add, so each is searched alone."""

    @property
    def kind(self) -> str:
        return self.structure.kind if self.structure else "product"

    @cached_property
    def widths(self) -> tuple[int, ...]:
        return tuple(code.d for code in self.codes)

    @property
    def d(self) -> int:
        return sum(self.widths)

    @cached_property
    def structure(self) -> Structure | None:
        """It has one if its parts are alike: all codebooks, or all sums of as many."""
        shapes = [code.structure for code in self.codes]
        flat = [s for s in shapes if s and s.parts == 1 and not s.coarse]
        if len(flat) < len(shapes) or len({(s.stages, s.beam, s.icm) for s in flat}) > 1:
            return None
        return replace(flat[0], widths=self.widths)

    def parts(self) -> list[Part] | None:
        if self.structure is None or self.structure.stages > 1:
            return None
        return [Part(s, None, t) for s, t in zip(self.structure.spans, self.tables, strict=True)]

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        """Go by blocks of rows, which stay in the cache and bound the memory of residuals."""
        parts = [
            (code.weighted_encoder(weights_in(column_weights, span), slack, exact_errors), span)
            for code, span in zip(self.codes, spans_of(self.widths), strict=True)
        ]
        d, tables, k = self.d, len(self.sizes), max(self.sizes)

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            n = len(rows)
            indices, errors = np.empty((n, tables), np.int32), np.empty(n)

            def work(a: int, b: int) -> None:
                labels, squares = zip(*(part(rows[a:b, span]) for part, span in parts), strict=True)
                np.concatenate(labels, axis=1, out=indices[a:b])
                errors[a:b] = sum(squares[1:], squares[0])

            threads = thread_count() if n * k * d > _LEAST_WORK else 1
            block = max(2 * BLOCK_VALUES // (d + tables), 8192, 4 * k)
            map_blocks(work, n, n // (threads * (n // (block * threads) + 1)) + 1)
            return indices, errors

        return encode

    def _places(self, whole: Place) -> list[tuple[Code, Place]]:
        each = zip(self.codes, spans_of(self.widths), self.index_spans, strict=True)
        return [(code, whole.after(columns.start, own.start)) for code, columns, own in each]

    def c_decode(self, source: CSource, out: Place) -> Lines:
        return [line for code, own in self._places(out) for line in code.c_decode(source, own)]

    def c_encode(self, source: CSource, vector: Place, weights: Floats | None) -> Lines | None:
        parts = [code.c_encode(source, own, weights) for code, own in self._places(vector)]
        return None if None in parts else [line for part in parts for line in part or ()]

    def decode_into(self, indices: Indices, out: Floats) -> None:
        for code, columns, own in zip(
            self.codes, spans_of(self.widths), self.index_spans, strict=True
        ):
            out[:, columns] = code.decode(indices[:, own])
