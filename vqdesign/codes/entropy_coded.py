"""What the entropy-constrained codes share, and how their mean code length is measured.

Each encodes by the least squared error + λ × code length (Chou, Lookabaugh and Gray, 1989).
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import BLOCK_VALUES, Code
from vqdesign.codes.entropy_model import EntropyModel
from vqdesign.codes.transformed import Transformed
from vqdesign.data.quantizer import Encoder, Measurement
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record
from vqdesign.kernels.pool import map_blocks

if TYPE_CHECKING:
    from vqdesign.data.dataset import Dataset

# λ ÷ step² for a fine uniform quantizer: its error, step² ÷ 12, falls by a factor of 4 per bit.
UNIFORM_SLOPE = 0.1155
_DIGITS, _LONGEST_INDEX = 6, 88  # bytes for a row's length; bits of a symbol and its escape


@dataclass(frozen=True, eq=False)
class EntropyCoded(Code):
    """`multiplier` is λ: the squared error that one bit is worth."""

    model: EntropyModel = field(repr=False)
    multiplier: float

    @property
    def entropy_model(self) -> EntropyModel:
        return self.model

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.model.sizes

    @property
    @abstractmethod
    def cells(self) -> int:
        """How many codewords or classes the first index names. A report counts their use."""

    @abstractmethod
    def coarsened(self, factor: float) -> Self:
        """Return it with λ times factor², which lowers its rate, and with the same frequencies."""

    def _record(self, arrays: dict[str, Numbers], **attributes: Any) -> Record:
        attributes["multiplier"] = self.multiplier
        return Record(self.kind, arrays | self.model.arrays(), attributes)


def stored_number(record: Record, name: str) -> float:
    """Return an attribute that must be a finite number of at least 0."""
    value = record.attributes[name]
    if not (isinstance(value, Real) and 0 <= float(value) < 1e290):
        raise InputError(f"is damaged: its {name} is not a finite number of at least 0")
    return float(value)


def innermost(code: Code) -> EntropyCoded:
    """Return the entropy-constrained code that lies behind any transforms."""
    while isinstance(code, Transformed):
        code = code.inner
    assert isinstance(code, EntropyCoded)
    return code


def measure_with_length(data: "Dataset", code: Code) -> Measurement:
    """Measure its distortion, its mean code length and the use of its `cells`, in one pass."""
    metered = _Metered(code, innermost(code).cells)
    found = data.measure(metered)
    counts, digits = np.split(found.counts, [metered.sizes[0]])
    values = np.arange(256) * np.ldexp(1.0, 8 * np.arange(_DIGITS) - metered.places)[:, None]
    length = math.fsum(digits * values.ravel()) / math.fsum(counts)
    return Measurement(found.distortion, counts[:-1], found.distortion_error, length)


@dataclass(frozen=True)
class _Metered:
    """A `Quantizer` whose indices are a row's cell, then the bytes of its length in fixed point.

    Every kind of `Dataset` sums the weight of each index, and the mean length follows from that.
    """

    code: Code
    cells: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.cells + 1, *(256,) * _DIGITS)  # the last cell is for the escapes

    @property
    def places(self) -> int:
        """The binary places after the point."""
        return 8 * _DIGITS - (_LONGEST_INDEX * len(self.code.sizes)).bit_length()

    def parts(self) -> None:
        """No codebook describes its cells."""

    def encoder(self) -> Encoder:
        encode, inner = self.code.encoder(), innermost(self.code)
        has_cells, unit = len(inner.sizes) > inner.d or bool(inner.tables), 2.0**self.places

        def metered(rows: Numbers) -> tuple[Indices, Floats]:
            found, errors = np.empty((len(rows), len(self.sizes)), np.int32), np.empty(len(rows))

            def work(a: int, b: int) -> None:
                indices, errors[a:b] = encode(rows[a:b])
                lengths = (inner.model.bits(indices) * unit).astype("<i8")
                found[a:b, 0] = np.minimum(indices[:, 0], self.cells) if has_cells else 0
                found[a:b, 1:] = lengths.view(np.uint8).reshape(-1, 8)[:, :_DIGITS]

            map_blocks(work, len(rows), max(BLOCK_VALUES // (inner.d + 7), 512))
            return found, errors

        return metered
