"""Trellis-coded quantization (Marcellin and Fischer, 1990).

A column of R bits has 2^(R+1) ascending levels, twice as many as its index can name. The columns
are coded in turn, and a state, 0 at first, says which half is on offer: index i stands for level
2i in an even state, and for level 2i + 1 in an odd one. Then, with the polynomials h₀ and h₁,

    state′ = (state ⊕ h₀ × (state mod 2) ⊕ h₁ × (i mod 2)) ÷ 2.

So the branch that level j takes depends on j mod 4, its subset. The encoder finds the best path.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.codes.code import Code, squared_lengths
from vqdesign.codes.context import NO_CONTEXT, Context
from vqdesign.data.quantizer import Encoder
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record, stored_vector
from vqdesign.kernels.cached import cached_property

if TYPE_CHECKING:
    from vqdesign.kernels.viterbi import Viterbi

# Ungerboeck's (h₀, h₁) for each number of states. They are part of the file format.
PARITY_CHECKS = {4: (0o5, 0o2), 8: (0o13, 0o4), 32: (0o45, 0o10), 256: (0o515, 0o362)}
MOST_RATE = 16  # bits for one column


@dataclass(frozen=True, eq=False)
class Trellis(Code):
    """Column j decodes to `centres[j] + scales[j] × level`, for one of `levels[rates[j]]`.

    `rates` holds each column's bits. A column with none has no index, and decodes to its centre.
    """

    states: int
    rates: Ints = field(repr=False)
    centres: Floats = field(repr=False)
    scales: Floats = field(repr=False)
    levels: Mapping[int, Floats] = field(repr=False)

    @property
    def kind(self) -> str:
        return "trellis"

    @property
    def d(self) -> int:
        return len(self.rates)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(1 << rate for rate in self.rates.tolist() if rate)

    def describe(self) -> str:
        low, high = self.rates[self.rates > 0].min(), self.rates.max()
        bits = f"{low} to " * int(low < high) + f"{high} bit" + "s" * int(high > 1)
        return f"trellis of {self.states} states, {bits} on {len(self.sizes)} of {self.d} axes"

    @cached_property
    def all_levels(self) -> Floats:
        """The levels of each rate in turn, lowest rate first."""
        return np.concatenate([self.levels[rate] for rate in sorted(self.levels)])

    @cached_property
    def spans(self) -> Ints:
        """For each index, where its levels start and stop in `all_levels`."""
        counts, rates = np.zeros(MOST_RATE + 1, np.int64), self.rates[self.rates > 0]
        counts[rates] = 2 << rates
        stops = np.cumsum(counts)[rates]
        return np.column_stack([stops - counts[rates], stops])

    @cached_property
    def viterbi(self) -> "Viterbi":
        from vqdesign.kernels.viterbi import Viterbi

        axes = np.flatnonzero(self.rates)
        own = self.centres[axes], self.scales[axes], self.all_levels, self.spans
        return Viterbi(PARITY_CHECKS[self.states], axes, *own)

    def encoder(self, slack: float = 0.0) -> Encoder:
        return self.weighted_encoder(None, slack)

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        """The search is exact whatever the slack. Column weights need a `Scaling` to steer it."""
        uncoded = np.flatnonzero(self.rates == 0)

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            indices, errors = self.viterbi.search(rows, 1)
            if exact_errors or column_weights is not None:
                return indices, self.errors(rows, indices, column_weights)
            gaps = np.subtract(rows.take(uncoded, 1), self.centres[uncoded], order="C")
            return indices, errors + squared_lengths(gaps, None)

        return encode

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        vectors = np.empty((len(indices), self.d))
        if len(self.sizes) < self.d:
            vectors[:] = self.centres
        self.viterbi.follow(indices, vectors)
        return vectors

    def weighted_tables(self) -> tuple[list[tuple[Floats, ...]], list[Floats]]:
        """Only a centre that is far from 0 can need more digits than float32 has."""
        return [(self.centres[None],)], [np.ones(self.d)]

    def c_decode(self, source: CSource, out: Place) -> Lines:
        arrays: dict[str, Numbers] = {
            "centres": self.centres,
            "scales": self.scales,
            "levels": self.all_levels,
        }
        arrays |= {"axes": np.flatnonzero(self.rates), "starts": self.spans[:, 0]}
        centres, scales, levels, axes, starts = (source.constant(a, n) for n, a in arrays.items())
        h0, h1 = PARITY_CHECKS[self.states]
        return [
            *loop("j_", self.d, f"{out.value()} = {centres}[j_];"),
            f"for (long t_ = 0, state_ = 0; t_ < {len(self.sizes)}; t_++) {{",
            f"    long i_ = {out.code_index('t_')}, j_ = {axes}[t_], odd_ = state_ & 1;",
            f"    double level_ = {levels}[{starts}[t_] + 2 * i_ + odd_];",
            f"    {out.value()} = {centres}[j_] + {scales}[j_] * level_;",
            f"    state_ = (state_ ^ ({h0} * odd_) ^ ({h1} * (i_ & 1))) >> 1;",
            "}",
        ]

    def record(self) -> Record:
        columns = {"rates": self.rates, "centres": self.centres, "scales": self.scales}
        return Record(self.kind, {**columns, "levels": self.all_levels}, {"states": self.states})


def from_record(record: Record, _build: object) -> Code:
    states, given = as_count(record.attributes["states"], "states"), stored_vector(record, "rates")
    if states not in PARITY_CHECKS:
        raise InputError(f"holds a trellis of {states} states; upgrade vqdesign")
    if not (np.isin(given, range(MOST_RATE + 1)).all() and given.any()):
        raise InputError(f"is damaged: its rates are not whole numbers of bits up to {MOST_RATE}")
    rates = given.astype(np.int64)
    used = np.unique(rates[rates > 0])
    centres, scales = (stored_vector(record, name, len(rates)) for name in ("centres", "scales"))
    stops = np.cumsum(2 << used)
    levels = np.split(stored_vector(record, "levels", stops[-1]), stops[:-1])
    if scales.min() < 1e-300 or any((np.diff(own) < 0).any() for own in levels):
        raise InputError("is damaged: its scales must be positive, and its levels ascend")
    return Trellis(states, rates, centres, scales, dict(zip(used.tolist(), levels, strict=True)))
