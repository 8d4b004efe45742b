"""The specification of a design. `api/spec.py` builds and checks one from a caller's arguments."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.constraints import FREE, Constraints
from vqdesign.data.columns import spans_of, weights_in
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option
from vqdesign.formats.packed import row_bytes


@dataclass(frozen=True)
class Structure:
    """The shape of a code made of codebooks: parts side by side, each a sum of `stages`.

    Its tables are listed part by part. With no `widths`, one part covers every column. A `coarse`
    table comes before them all, and they code its residuals.
    """

    widths: tuple[int, ...] = ()
    stages: int = 1
    beam: int = 1  # partial sums that the encoder keeps after each stage
    column_weights: Floats | None = None
    cosine: bool = False  # whether vectors are scaled to length 1 first
    coarse: int = 0  # the codewords in a coarse table, if there is one
    icm: bool = True  # whether iterated conditional modes follow a beam; not so in 0.2.0 or faiss

    def __post_init__(self) -> None:
        if self.cosine and self.column_weights is not None:
            raise InputError(
                f"{option('cosine')} takes no {option('column_weights')}, as a row's length could "
                "be meant with them or without; scale the columns yourself"
            )

    @property
    def kind(self) -> str:
        """Its name in reports, files and messages."""
        if self.coarse:
            return "coarse"
        return "residual" if self.stages > 1 else "product" if self.parts > 1 else "plain"

    @property
    def parts(self) -> int:
        return max(len(self.widths), 1)

    @property
    def tables(self) -> int:
        return self.parts * self.stages + bool(self.coarse)

    @property
    def coarse_bits(self) -> int:
        """What any coarse index takes of a budget: it is packed in whole bytes."""
        return 8 * row_bytes((self.coarse,)) if self.coarse else 0

    @property
    def fine(self) -> "Structure":
        """The code behind any scaling to length 1, and after any coarse table."""
        return replace(self, cosine=False, coarse=0)

    @property
    def is_bare(self) -> bool:
        """Whether it is one codebook for plain squared error, which any matrix file can hold."""
        return self.tables == 1 and self.column_weights is None and not self.cosine

    @property
    def spans(self) -> list[slice]:
        """The columns that each table covers."""
        parts = spans_of(self.widths) or [slice(None)]
        whole = [slice(0, parts[-1].stop)] if self.coarse else []
        return whole + [span for span in parts for _ in range(self.stages)]

    def part(self, number: int) -> "Structure":
        """Return one part, as if it were the whole code."""
        weights = weights_in(self.column_weights, self.spans[number * self.stages])
        return replace(self, widths=self.widths[number : number + 1], column_weights=weights)

    def describe(self, codewords: str) -> str:
        """Return it in one line. `codewords` words the size of a table."""
        parts = f"{self.parts} parts of " * (self.parts > 1)
        stages = f"{self.stages} stages of " * (self.stages > 1)
        beam = f", beam {self.beam}" * (self.beam > 1)
        weights = ", with column weights" * (self.column_weights is not None)
        coarse = f"{self.coarse} coarse codewords, then " * bool(self.coarse)
        return coarse + parts + stages + codewords + beam + weights + ", by cosine" * self.cosine

    def facts(self) -> dict[str, Any]:
        """Return the fields that a report gives about it."""
        facts: dict[str, Any] = {}
        if self.tables > 1:
            facts = {"code": self.kind, "tables": self.tables}
        if self.coarse:
            facts["coarse"] = self.coarse
        if self.cosine:
            facts["cosine"] = True
        if self.stages > 1:
            facts["beam"] = self.beam
        if self.beam > 1 and self.icm:
            facts["icm"] = True
        if self.parts > 1:
            facts["widths"] = [*self.widths]
        if self.column_weights is not None:
            facts["column_weights"] = self.column_weights.tolist()
        return facts


@dataclass(frozen=True)
class Spec:
    """What is wanted: k codewords in each table of a code, found with this effort.

    With `bits` or `rate`, that budget takes the place of k, which is then 1 until a code is chosen.
    """

    k: int
    epsilon: float | None = None
    effort: Effort = Effort.NORMAL
    method: str = "adaptive"
    constraints: Constraints = FREE
    structure: Structure = Structure()
    joint: bool = False  # whether the stages of a residual code are refined together
    init: tuple[Floats, ...] | None = None  # tables to improve
    measure: bool = True  # or else an upper bound on the distortion will do
    balance: float | None = None  # the greatest weight ÷ the mean of a cell of the first table
    at_most: bool = False  # whether fewer than k codewords will do, if the rows need no more
    bits: int | None = None  # the most that one vector's indices may take
    rate: float | None = None  # or the most that they may take on average, once entropy coded
    most_codewords: int | None = None  # with a rate, the user's k
    trellis: int | None = None  # its states, if the code is a trellis
    rotate: bool = False  # whether to learn a rotation before the parts
    pinned: tuple[str, ...] = ()  # the options that were given, which the choice of a code keeps
    for_format: str | None = None  # the export format that must carry the chosen code
    padded: bool = False  # whether a table may repeat codewords, if the rows need fewer than k

    @property
    def start(self) -> Floats | None:
        """Of one table, the initial codewords that may move.

        Of k, those nearest to the fixed codewords give way to them.
        """
        words, fixed = self.init[0] if self.init else None, self.constraints.fixed
        if words is None or fixed is None or len(words) < self.k:
            return words
        kept = np.ones(self.k, np.bool_)
        for gaps in sorted((((words - word) ** 2).sum(axis=1) for word in fixed), key=np.min):
            kept[np.where(kept, gaps, np.inf).argmin()] = False
        return words[kept]

    @property
    def improvable(self) -> bool:
        """Whether a better codebook that a proof comes upon may take the place of the one found."""
        return self.constraints.free and self.method == "adaptive" and self.balance is None

    def coarse_stage(self) -> "Spec":
        """Return the specification of the coarse table, which holds any fixed codewords.

        Under cosine its codewords stay centroids, which leave smaller residuals than unit ones.
        """
        shape = self.structure
        plain = Structure((sum(shape.widths),), 1, 1, shape.column_weights)
        init = self.init and self.init[:1]
        return replace(self, k=shape.coarse, structure=plain, init=init, bits=None, trellis=None)

    def fine_stage(self) -> "Spec":
        """Return that of the code for the coarse table's residuals."""
        constraints, init = replace(self.constraints, fixed=None), self.init and self.init[1:]
        spent = self.structure.coarse_bits
        if self.bits is not None and self.bits <= spent:
            raise InputError(
                f"{option('bits')} is {self.bits}, but the index of {option('coarse')} alone takes "
                f"{spent}; raise it"
            )
        bits, shape = self.bits and self.bits - spent, self.structure.fine
        return replace(
            self,
            constraints=constraints,
            structure=shape,
            init=init,
            bits=bits,
            padded=True,
            balance=None,
        )

    def part(self, number: int) -> "Spec":
        """Return the specification of one part of a product code."""
        stages = self.structure.stages
        constraints = self.constraints.of_columns(self.structure.spans[number * stages])
        init = self.init and self.init[number * stages : (number + 1) * stages]
        return replace(
            self, constraints=constraints, structure=self.structure.part(number), init=init
        )

    def stage(self, number: int) -> "Spec":
        """Return that of one stage. Later ones hold 0, so the sum can give each fixed codeword."""
        constraints = self.constraints
        if constraints.fixed is not None and number:
            constraints = replace(constraints, fixed=np.zeros_like(constraints.fixed[:1]))
        structure = replace(self.structure, stages=1, beam=1)
        init = self.init and self.init[number : number + 1]
        return replace(self, constraints=constraints, structure=structure, init=init)

    def facts(self) -> dict[str, Any]:
        """Return the settings that every report gives."""
        effort = self.effort.value
        facts = {"k": self.k, "epsilon": self.epsilon, "effort": effort, "method": self.method}
        facts |= {} if self.balance is None else {"balance": self.balance}
        budget = {"bits": self.bits, "trellis": self.trellis, "for_format": self.for_format}
        facts |= {} if self.rate is None else {"target_rate": self.rate}
        return facts | {key: value for key, value in budget.items() if value}
