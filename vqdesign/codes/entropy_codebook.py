"""Entropy-constrained codebooks: K codewords, each with its own code length.

`EntropyCodebook` has those alone. The other two can also code what lies far from all of them.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import Code, Rounding
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.context import NO_CONTEXT, Context
from vqdesign.codes.entropy_coded import EntropyCoded, stored_number
from vqdesign.codes.entropy_model import (
    TOTAL,
    UNBOUNDED,
    entropy_model,
    gamma_bits,
    integer_frequencies,
    stored_model,
)
from vqdesign.data.quantizer import Encoder
from vqdesign.data.validation import as_vectors
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record
from vqdesign.kernels.cached import cached_property

_FARTHEST = (UNBOUNDED - TOTAL) // 2  # in steps: the indices end here
ESCAPES_BEYOND = 0.75  # steps: for d = 1, a value this near to a level keeps to it
_REFINED_BEYOND = 2.0  # steps: about where the error that is saved pays for 26 bits


@dataclass(frozen=True, eq=False)
class EntropyCodebook(EntropyCoded):
    """One index, which names one of the (K, d) `codewords`. A tie goes to the lowest."""

    codewords: Floats = field(repr=False)

    @property
    def kind(self) -> str:
        return "entropy-coded"

    @property
    def d(self) -> int:
        return int(self.codewords.shape[1])

    @property
    def k(self) -> int:
        return len(self.codewords)

    @property
    def cells(self) -> int:
        return self.k

    @cached_property
    def tables(self) -> tuple[Floats, ...]:
        return (self.codewords,)

    def describe(self) -> str:
        return f"{self.k} entropy-coded codeword" + "s" * (self.k > 1)

    @property
    def biases(self) -> Floats:
        """λ × each codeword's length."""
        return self.multiplier * self.model.symbol_bits[: self.k]

    def coarsened(self, factor: float) -> Self:
        return replace(self, multiplier=self.multiplier * factor * factor)

    def encoder(self, slack: float = 0.0) -> Encoder:
        """The search is exact whatever the slack."""
        from vqdesign.kernels.nearest import NearestSearch

        search = NearestSearch(self.codewords, bias=self.biases)
        return lambda rows: self._indices(rows, *search(rows))

    def _indices(self, rows: Numbers, labels: Indices, errors: Floats) -> tuple[Indices, Floats]:
        """Return the rows' indices and errors, given their best codewords."""
        return labels[:, None], errors

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        return Codebook(self.codewords).decode(indices)

    def rounded(self, table: Rounding, matrix: Rounding) -> Code:
        return replace(self, codewords=table(self.codewords))

    def c_decode(self, source: CSource, out: Place) -> Lines:
        return Codebook(self.codewords).c_decode(source, out)

    def record(self) -> Record:
        return self._record({"codebook": self.codewords})


@dataclass(frozen=True, eq=False)
class _Extended(EntropyCodebook):
    step: float

    def record(self) -> Record:
        return self._record({"codebook": self.codewords}, outer_step=self.step)


@dataclass(frozen=True, eq=False)
class ExtendedLevels(_Extended):
    """Levels for d = 1, with a uniform grid for the values that fall between or beyond them.

    Index K + 2m is m + 1 times `step` above the first of the likeliest levels, and K + 2m + 1 is as
    far below it.
    """

    @cached_property
    def _origin(self) -> int:
        return int(self.model.frequencies[: self.k].argmax())

    def _indices(self, rows: Numbers, labels: Indices, errors: Floats) -> tuple[Indices, Floats]:
        far = np.flatnonzero(errors > ESCAPES_BEYOND * ESCAPES_BEYOND * self.step * self.step)
        x = rows[far, 0].astype(np.float64)
        excess = grid_indices(x - self.codewords[self._origin, 0], self.step)
        gaps = x - self._on_grid(excess)
        bits = self.model.symbol_bits[self.k] + gamma_bits(excess)
        better = gaps * gaps + self.multiplier * bits <= errors[far] + self.biases[labels[far]]
        labels[far[better]], errors[far[better]] = self.k + excess[better], gaps[better] ** 2
        return labels[:, None], errors

    def _on_grid(self, excess: Indices) -> Floats:
        steps = np.where(excess & 1, -(excess >> 1) - 1, (excess >> 1) + 1)
        return self.codewords[self._origin, 0] + self.step * steps

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        vectors, escaped = super().decode(indices), np.flatnonzero(indices[:, 0] >= self.k)
        vectors[escaped, 0] = self._on_grid(indices[escaped, 0] - self.k)
        return vectors

    def c_decode(self, source: CSource, out: Place) -> Lines:
        k, level = self.k, source.codeword(self.codewords, "i_")
        return [
            "{",
            f"    long e_ = {out.code_index()} - {k}L, j_ = 0;",
            f"    long i_ = e_ < 0 ? e_ + {k} : {self._origin};",
            "    long steps_ = e_ < 0 ? 0 : e_ & 1 ? -(e_ / 2 + 1) : e_ / 2 + 1;",
            f"    {out.value()} = {level} + {self.step!r} * steps_;",
            "}",
        ]


def grid_indices(offsets: Floats, step: float) -> Indices:
    """Return 0, 1, 2, 3… for offsets that are nearest to 1, −1, 2, −2… steps."""
    steps = np.rint(np.abs(offsets).clip(step, _FARTHEST * step) / step)
    return 2 * steps.astype(np.int32) - 2 + (offsets < 0)


@dataclass(frozen=True, eq=False)
class RefinedCodebook(_Extended):
    """A codeword, then an index for each column: 0, 1, 2, 3… adds 0, 1, −1, 2… times `step`.

    Those are 0, and all but free, except where the codeword is more than two steps away.
    """

    def _indices(self, rows: Numbers, labels: Indices, errors: Floats) -> tuple[Indices, Floats]:
        indices = np.zeros((len(rows), self.d + 1), np.int32)
        indices[:, 0] = labels
        far = np.flatnonzero(np.sqrt(errors) > _REFINED_BEYOND * self.step)
        gaps = (rows[far] - self.codewords[labels[far]]) / self.step
        steps = np.rint(np.abs(gaps)).clip(0, _FARTHEST).astype(np.int32)
        indices[far, 1:] = (2 * steps - (gaps > 0)) * (np.abs(gaps) > _REFINED_BEYOND)
        if len(far):
            errors[far] = self.errors(rows[far], indices[far], None)
        return indices, errors

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        own = indices[:, 1:]
        return super().decode(indices) + self.step * np.where(own & 1, own // 2 + 1, -(own // 2))

    def c_decode(self, source: CSource, out: Place) -> Lines:
        return loop(
            "j_",
            self.d,
            f"long i_ = {out.code_index('1 + j_')}, steps_ = i_ & 1 ? i_ / 2 + 1 : -(i_ / 2);",
            f"{out.value()} = {source.codeword(self.codewords, out.code_index())} + "
            f"{self.step!r} * steps_;",
        )


def entropy_codebook(
    codewords: Floats, counts: Floats, multiplier: float, step: float = 0.0, escapes: float = 0.0
) -> EntropyCodebook:
    """Return the code of codewords that occur `counts` times. A `step` lets it reach past them.

    For d = 1, `escapes` is how often it is expected to.
    """
    d = codewords.shape[1]
    if not step:
        return EntropyCodebook(entropy_model([integer_frequencies(counts)]), multiplier, codewords)
    if d == 1:
        model = entropy_model([integer_frequencies(np.append(counts, escapes))], escapes=True)
        return ExtendedLevels(model, multiplier, codewords, step)
    tables = [integer_frequencies(counts), integer_frequencies([1, 0])]
    model = entropy_model(tables, [0] + [1] * d, escapes=[False, True])
    return RefinedCodebook(model, multiplier, codewords, step)


def from_record(record: Record, _build: object) -> Code:
    codewords, model = as_vectors(record.arrays["codebook"], "codebook"), stored_model(record)
    step = stored_number(record, "outer_step") if "outer_step" in record.attributes else 0.0
    if len(codewords) > model.lengths[0]:
        raise InputError("is damaged: it has more codewords than frequencies")
    multiplier = stored_number(record, "multiplier")
    code = entropy_codebook(codewords, np.ones(len(codewords)), multiplier, step)
    shape = "lengths", "escapes", "choice", "transitions"
    if not all(np.array_equal(getattr(model, name), getattr(code.model, name)) for name in shape):
        raise InputError("is damaged: its entropy model does not fit its codewords")
    return replace(code, model=model)
