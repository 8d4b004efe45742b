"""The codes that could meet a bit budget. `choice.py` tries them.

A kind of code offers its own: write a function from a `Budget` to `Candidate`s, and list it in
`OFFERS`. It must keep to the options that the user has pinned.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vqdesign.codes.rotation import MOST_ROTATED
from vqdesign.codes.trellis import MOST_RATE
from vqdesign.effort import Effort
from vqdesign.formats.exports import EXPORT_FORMATS
from vqdesign.spec import Spec

ROWS_PER_CODEWORD = 32  # with fewer, a table fits its own rows much better than any others
_ROWS_PER_SUMMAND = 4  # the same, for each codeword of all the stages of a part
_BEAM_WORK = 128  # multiplications that take as long as a beam does over one codeword


class Candidate(NamedTuple):
    """One code, whose `spec` leaves nothing to choose."""

    spec: Spec
    codewords: int  # that its rows must train together, which sets the size of a fair trial
    work: float  # in a trial, for each row: about the multiplications of one encoding

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `design` that give it directly."""
        spec, shape = self.spec, self.spec.structure
        options = {
            "k": None if spec.bits else spec.k,
            "bits": spec.bits,
            "trellis": spec.trellis,
            "coarse": shape.coarse,
            "split": shape.parts > 1
            and (shape.parts if len(set(shape.widths)) == 1 else list(shape.widths)),
            "residual": shape.stages > 1 and shape.stages,
            "beam": spec.joint and shape.stages > 1 and shape.beam,
            "rotate": spec.rotate,
        }
        return {name: value for name, value in options.items() if value}

    def in_trial(self, effort: Effort, beam: int) -> Spec:
        """Return a cheaper specification of the same code."""
        shape = replace(self.spec.structure, beam=min(self.spec.structure.beam, beam))
        return replace(self.spec, effort=effort, epsilon=None, structure=shape)


@dataclass(frozen=True)
class Budget:
    """The user's `spec`, for vectors of length d, with so many distinct `rows` to train on."""

    spec: Spec
    d: int
    rows: int

    @property
    def bits(self) -> int:
        """The bits that any pinned coarse table leaves."""
        assert self.spec.bits is not None
        return self.spec.bits - self.spec.structure.coarse_bits

    def pins(self, *names: str) -> bool:
        return any(name in self.spec.pinned for name in names)

    def widest_index(self, stages: int = 1) -> int:
        """Return the bits of the largest tables that the rows can train and the effort can pay."""
        most = self.rows // max(ROWS_PER_CODEWORD, _ROWS_PER_SUMMAND * stages)
        return min(most.bit_length() - 1, self.spec.effort.pick(fast=10, normal=12, best=14))

    def settled(self, shape: dict[str, Any], **changes: Any) -> Spec:
        """Return the specification with these changes to its structure and to itself."""
        structure = replace(self.spec.structure, **shape)
        return replace(self.spec, structure=structure, pinned=(), for_format=None, **changes)


def trellis_codes(budget: Budget) -> Iterator[Candidate]:
    """A trellis alone, and behind coarse tables, which take out the clusters that it cannot see."""
    spec, d = budget.spec, budget.d
    if budget.pins("split", "residual", "beam", "step", "range", "rotate"):
        return
    states, widest = spec.effort.pick(fast=8, normal=256, best=256), budget.widest_index()
    # A coarse index takes whole bytes, so two of them must buy a much larger table.
    tried = [min(widest, 8)] * (widest >= 4 and budget.bits > 8)
    tried += [widest] * (widest >= 10 and budget.bits > 32)
    sizes = [0] + [1 << bits for bits in tried if d > 1]
    for coarse in [spec.structure.coarse] if budget.pins("coarse") else sizes:
        first = replace(spec.structure, coarse=coarse).coarse_bits
        bits = min(spec.bits or 0, first + MOST_RATE * d)
        own = budget.settled({"coarse": coarse}, bits=bits, trellis=states)
        yield Candidate(own, coarse, d * (coarse + 256))


def product_codes(budget: Budget) -> Iterator[Candidate]:
    """A plain codebook is the product code of one part."""
    if budget.spec.structure.stages == 1 and budget.spec.structure.beam == 1:
        for widths, bits in _layouts(budget, 1, budget.widest_index()):
            own = budget.settled({"widths": widths}, k=1 << bits, bits=None)
            yield Candidate(own, own.k, budget.d * own.k)


def additive_codes(budget: Budget) -> Iterator[Candidate]:
    """Parts of 2, 4, 8… stages, and one part with all the stages."""
    spec, shape = budget.spec, budget.spec.structure
    if not spec.constraints.allows_residuals:
        return
    most = spec.effort.pick(fast=4, normal=8, best=16)
    counts = {2, 4, 8, 16, -(-budget.bits // 8)}
    tried = [shape.stages] if budget.pins("residual") else sorted(s for s in counts if s <= most)
    has_beam = spec.for_format is None or EXPORT_FORMATS[spec.for_format].search
    beam = spec.effort.pick(fast=4, normal=32, best=64) if has_beam else 1
    for stages in (count for count in tried if count > 1):
        widest = budget.widest_index(stages)
        widest = widest if budget.pins("split") else min(widest, 8)
        for widths, bits in _layouts(budget, stages, widest):
            kept = shape.beam if budget.pins("beam") else min(beam, 1 << bits * (stages - 1))
            changes = {"widths": widths, "stages": stages, "beam": kept}
            own = budget.settled(changes, k=1 << bits, bits=None, joint=True)
            codewords = own.k * stages
            yield Candidate(own, codewords, codewords * (budget.d + _BEAM_WORK * len(widths)))


def rotated_codes(budget: Budget) -> Iterator[Candidate]:
    """A rotation is slow to learn, so below the best effort only one code is offered it."""
    if budget.pins("step", "range", "rotate") or budget.d > MOST_ROTATED:
        return  # under a pinned rotation, every code has one
    codes = [*product_codes(budget), *additive_codes(budget)]
    in_parts = [each for each in codes if each.spec.structure.parts > 1]
    for each in in_parts[: budget.spec.effort.pick(fast=1, normal=1, best=len(codes))]:
        work = 3 * each.work + 8 * budget.d**2
        yield each._replace(spec=replace(each.spec, rotate=True), work=work)


def inverted_files(budget: Budget) -> Iterator[Candidate]:
    """An IVF index needs lists, so its tables go behind a coarse one whose index fills a byte."""
    spec, bits = budget.spec, min(budget.widest_index(), 8)
    if (
        spec.for_format == "faiss-ivf"
        and not budget.pins("coarse")
        and budget.bits > 8
        and bits > 0
    ):
        listed = replace(spec, structure=replace(spec.structure, coarse=1 << bits))
        for offer in (product_codes, rotated_codes, additive_codes):
            yield from offer(replace(budget, spec=listed))


def _layouts(budget: Budget, stages: int, widest: int) -> list[tuple[tuple[int, ...], int]]:
    """Return a few good pairs of the parts' widths and the bits of each index.

    They are the best of all, the best with indices that fit a byte, and that with equal parts too.
    Wide indices waste more of the budget, but each of their bits is worth a little more.
    """
    d, total = budget.d, budget.bits
    counts = [budget.spec.structure.parts] if budget.pins("split") else range(1, min(d, total) + 1)

    def best(most: int, equal: bool) -> tuple[int, int] | None:
        pairs = [(parts, min(most, total // (parts * stages))) for parts in counts]
        fitting = [(parts, bits) for parts, bits in pairs if bits > 0 and not (equal and d % parts)]
        return max(fitting, key=lambda pair: pair[0] * pair[1] * (50 + pair[1]), default=None)

    def widths(parts: int) -> tuple[int, ...]:
        even = tuple((d + part) // parts for part in range(parts))
        return budget.spec.structure.widths if budget.pins("split") else even

    byte = min(widest, 8)
    found = dict.fromkeys([best(byte, True), best(byte, False), best(widest, False)])
    return [(widths(parts), bits) for parts, bits in filter(None, found)]


# In a tie, the earlier code wins. When the effort cannot pay for all trials, the later ones go.
OFFERS: list[Callable[[Budget], Iterator[Candidate]]] = [
    inverted_files,
    product_codes,
    trellis_codes,
    rotated_codes,
    additive_codes,
]
