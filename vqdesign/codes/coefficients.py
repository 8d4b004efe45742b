"""Entropy-coded quantization of each column, alone or along a trellis, with one step for all.

Behind a `Rotation`, it is a transform code. A vector's first index is its class, if there are
several. That selects a centre, and frequency tables, for every column. Then each column has an
index i. Indices 0, 1, 2, 3, 4… stand for 0, 1, −1, 2, −2… steps from the centre, without end. Each
symbol of a table adds an offset to that, which moves the level to its cell's centroid.

On a trellis (Fischer and Wang, 1992), an odd state adds half a step, and has another table. The
state moves as in `trellis.py`, by the parity of the steps. Each class leaves off the trellis the
columns that are nearly always 0, since an odd state has no level there.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.context import NO_CONTEXT, Context
from vqdesign.codes.entropy_coded import EntropyCoded, stored_number
from vqdesign.codes.entropy_model import EntropyModel, entropy_model, stored_model
from vqdesign.codes.trellis import PARITY_CHECKS
from vqdesign.data.quantizer import Encoder
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place
from vqdesign.formats.code_file import Record, stored_vector
from vqdesign.kernels.cached import cached_property

if TYPE_CHECKING:
    from vqdesign.kernels.coefficients import Levels

_USUAL_EXCESS = 3.0  # the bits that the search expects after an escape
_ROOT_HALF_LOG2_E = 0.8493218002880191


def likeliest_classes(rows: Numbers, centres: Floats, deviations: Floats, bits: Floats) -> Indices:
    """Return each row's class, under Gaussians of these (classes, d) centres and deviations.

    `bits` is what it costs to name each. With no variance below the water level, the result is
    also the class in which an ideal quantizer has the least squared error + λ × code length.
    """
    from vqdesign.kernels.coefficients import nearest_classes
    from vqdesign.kernels.elementary import binary_logarithms

    biases = bits + binary_logarithms(deviations).sum(axis=1)
    return nearest_classes(rows, centres, _ROOT_HALF_LOG2_E / deviations, biases)


@dataclass(frozen=True, eq=False)
class Coefficients(EntropyCoded):
    """`centres` and `deviations` are (classes, d). `offsets` runs beside the model's frequencies.

    The deviations serve only to choose a class.
    """

    step: float
    centres: Floats = field(repr=False)
    deviations: Floats = field(repr=False)
    offsets: Floats = field(repr=False)

    @property
    def kind(self) -> str:
        return "entropy-coded " + ("trellis" if self.states > 1 else "scalar")

    @property
    def d(self) -> int:
        return int(self.centres.shape[1])

    @property
    def states(self) -> int:
        """Those of its trellis, or 1 without one."""
        return len(self.model.transitions)

    @property
    def cells(self) -> int:
        return len(self.centres)

    @property
    def k(self) -> int:
        """The most levels that a table names without its escape."""
        return int(self._spans[:, :, 1:4:2].max())

    def describe(self) -> str:
        tables = len(self.model.lengths) - (self.cells > 1)
        each = f"trellis of {self.states} states" if self.states > 1 else "scalar quantizers"
        classes = f"one of {self.cells} classes, then " * (self.cells > 1)
        return f"{classes}entropy-coded {each}, {tables} table" + "s" * (tables > 1)

    @cached_property
    def _spans(self) -> Ints:
        tables = self.model.choice[:, -self.d :][:, :, [0, -1]]
        spans = np.stack([self.model.starts[tables], self.model.lengths[tables] - 1], axis=-1)
        return np.dstack(
            [spans.reshape(self.cells, self.d, 4), self.model.steps[:, -self.d :]]
        ).copy()

    @cached_property
    def levels(self) -> "Levels":
        from vqdesign.kernels.coefficients import Levels

        checks = PARITY_CHECKS.get(self.states, (0, 0))
        return Levels(self.centres, self.step, self._spans, self.offsets, *checks)

    @cached_property
    def _costs(self) -> Floats:
        bits = self.model.symbol_bits.copy()
        bits[self.model.starts[1:] - 1] += _USUAL_EXCESS
        return self.multiplier / self.step / self.step * bits

    def coarsened(self, factor: float) -> Self:
        """Its step grows with λ, since λ alone has little effect at high rates."""
        return replace(self, step=self.step * factor, multiplier=self.multiplier * factor * factor)

    def classes_of(self, rows: Numbers) -> Indices:
        bits = self.model.symbol_bits[: self.cells]
        return likeliest_classes(rows, self.centres, self.deviations, bits)

    def indices_of(self, rows: Numbers, classes: Indices) -> Indices:
        from vqdesign.kernels.coefficients import search

        indices = np.empty((len(rows), len(self.sizes)), np.int32)
        indices[:, 0] = classes
        search(rows, classes, self.levels, self._costs, indices)
        return indices

    def encoder(self, slack: float = 0.0) -> Encoder:
        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            indices = self.indices_of(rows, self.classes_of(rows))
            return indices, self.errors(rows, indices, None)

        return encode

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        from vqdesign.kernels.coefficients import follow

        return follow(indices, self.levels)

    def weighted_tables(self) -> tuple[list[tuple[Floats, ...]], list[Floats]]:
        """Only a centre that is far from 0 can need more digits than float32 has."""
        return [(self.centres,)], [np.ones(self.d)]

    def c_decode(self, source: CSource, out: Place) -> Lines:
        centres, spans, offsets = (
            source.constant(array, name)
            for name, array in (
                ("centres", self.centres),
                ("spans", self._spans.reshape(-1, 5)),
                ("offsets", self.offsets),
            )
        )
        first, (h0, h1) = int(self.cells > 1), PARITY_CHECKS.get(self.states, (0, 0))
        column = f"{out.code_index()} * {self.d}L + j_" if first else "j_"
        return [
            f"for (long j_ = 0, state_ = 0; j_ < {self.d}; j_++) {{",
            f"    long i_ = {out.after(indices=first).code_index('j_')}, at_ = {column};",
            f"    const long *span_ = {spans} + 5 * at_;",
            "    long steps_ = i_ & 1 ? i_ / 2 + 1 : -(i_ / 2), odd_ = state_ & span_[4];",
            "    long start_ = span_[2 * odd_], last_ = span_[2 * odd_ + 1];",
            f"    double offset_ = {offsets}[start_ + (i_ < last_ ? i_ : last_)];",
            "    double level_ = steps_ + 0.5 * odd_ + offset_;",
            f"    {out.value()} = {centres}[at_] + {self.step!r} * level_;",
            "    if (span_[4])",
            f"        state_ = (state_ ^ ({h0} * odd_) ^ (steps_ % 2 ? {h1} : 0)) >> 1;",
            "}",
        ]

    def record(self) -> Record:
        classes = {"centres": self.centres.ravel(), "deviations": self.deviations.ravel()}
        return self._record({**classes, "offsets": self.offsets}, level_step=self.step)._replace(
            kind="coefficients"
        )


def coefficient_model(tables: list[Ints], choice: Ints, states: int) -> EntropyModel:
    """Return the model in which `choice[class, column, parity of the state]` names a table.

    With several classes, table 0 is theirs. A column with one table for both is off the trellis.
    """
    has_classes, (h0, h1) = len(choice) > 1, PARITY_CHECKS.get(states, (0, 0))
    state, choice = (
        np.arange(states)[:, None],
        np.pad(choice, [(0, 0), (int(has_classes), 0), (0, 0)]),
    )
    return entropy_model(
        tables,
        choice,
        escapes=np.arange(len(tables)) >= has_classes,
        transitions=(state ^ h0 * (state & 1) ^ h1 * np.array([0, 1, 1, 0])) >> 1,
        groups=state[:, 0] & 1,
        steps=choice[:, :, 0] != choice[:, :, -1],
    )


def from_record(record: Record, _build: object) -> Code:
    model = stored_model(record)
    (count, columns, groups), states = model.choice.shape, len(model.transitions)
    if states > 1 and states not in PARITY_CHECKS:
        raise InputError(f"holds a trellis of {states} states; upgrade vqdesign")
    first = int(count > 1)
    choice, d = model.choice[:, first:], columns - first
    fits = d and groups == min(states, 2) and choice.min() >= first
    if fits and (count == 1 or model.lengths[0] == count):
        own = coefficient_model(np.split(model.frequencies, model.starts[1:-1]), choice, states)
        fits = all(map(np.array_equal, own.arrays().values(), model.arrays().values()))
    else:
        fits = False
    if not fits:
        raise InputError("is damaged: its entropy model is not that of its classes and its trellis")
    centres, deviations = (
        stored_vector(record, name, count * d).reshape(count, d)
        for name in ("centres", "deviations")
    )
    step, offsets = stored_number(record, "level_step"), stored_vector(record, "offsets")
    if min(step, deviations.min()) < 1e-150 or len(offsets) != len(model.frequencies):
        raise InputError("is damaged: it needs a positive step and deviations, and all its offsets")
    multiplier = stored_number(record, "multiplier")
    return Coefficients(model, multiplier, step, centres, deviations, offsets)
