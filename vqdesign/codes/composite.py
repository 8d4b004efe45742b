"""What the codes that are made of other codes share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import BLOCK_VALUES, Code, Rounding
from vqdesign.codes.context import NO_CONTEXT, Context
from vqdesign.codes.lookup import Lookup
from vqdesign.data.columns import spans_of
from vqdesign.data.quantizer import Encoder
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place, loop
from vqdesign.formats.code_file import Record, nested_record, table_record
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks

Build = Callable[[Record], Code]  # reads a code of any kind: `registry.build`


@dataclass(frozen=True, eq=False)
class Composite(Code):
    """A vector's indices are those of each of its `codes` in turn."""

    codes: tuple[Code, ...]

    def __post_init__(self) -> None:
        for code in self.codes:
            check_nestable(code)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for code in self.codes for size in code.sizes)

    @cached_property
    def tables(self) -> tuple[Floats, ...]:
        return tuple(table for code in self.codes for table in code.tables)

    @cached_property
    def index_spans(self) -> list[slice]:
        """Where each code's indices stand in a row of them."""
        return spans_of(tuple(len(code.sizes) for code in self.codes))

    def encoder(self, slack: float = 0.0) -> Encoder:
        return self.weighted_encoder(None, slack)

    @abstractmethod
    def decode_into(self, indices: Indices, out: Floats) -> None:
        """Write the vectors of a block of indices into `out`, code by code."""

    @cached_property
    def _lookup(self) -> Lookup | None:
        structure = self.structure
        return Lookup(self.tables, structure) if structure and Lookup.pays(structure) else None

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        vectors, fill = np.empty((len(indices), self.d)), self._lookup or self.decode_into

        def work(start: int, stop: int) -> None:
            fill(indices[start:stop], vectors[start:stop])

        map_blocks(work, len(indices), BLOCK_VALUES // 4 // self.d + 1)
        return vectors

    def record(self) -> Record:
        """Codebooks are stored as a flat list of tables, and other codes as nested records."""
        if (structure := self.structure) is None:
            return nested_record(f"{self.kind}-of-codes", [code.record() for code in self.codes])
        parts = structure.parts if structure.stages > 1 else 1
        icm = structure.icm and structure.stages > 1
        return table_record(structure.kind, list(self.tables), structure.beam, parts, icm)

    def rounded(self, table: Rounding, matrix: Rounding) -> Code:
        return replace(self, codes=tuple(code.rounded(table, matrix) for code in self.codes))

    def c_sum(self, source: CSource, out: Place) -> Lines:
        """Return the C statements that add up what its codes decode to."""
        declaration, term = source.scratch(self.d, out)
        lines = [declaration] * (len(self.codes) > 1) + self.codes[0].c_decode(source, out)
        for code, span in zip(self.codes[1:], self.index_spans[1:], strict=True):
            lines += code.c_decode(source, term.after(indices=span.start))
            lines += loop("j_", self.d, f"{out.value()} += {term.value()};")
        return lines

    @classmethod
    def from_record(cls, record: Record, build: Build) -> Code:
        return cls(nested_codes(record, build))


def check_nestable(code: Code) -> None:
    """Refuse an inner code with a measure of error of its own: figures and bounds would miss it."""
    if code.column_weights is not None:
        raise InputError("column weights belong to the whole code, not to a code inside it")
    if code.cosine:
        raise InputError("scaling to length 1 belongs to the whole code, not to a code inside it")
    if code.roles is not None:
        raise InputError(f"{code.noun} cannot be part of another code")


def nested_codes(record: Record, build: Build) -> tuple[Code, ...]:
    """Return the codes in a record that `nested_record` wrote."""

    def inner(number: int) -> Code:
        prefix = f"code{number}."
        arrays, attributes = (
            {k.removeprefix(prefix): v for k, v in fields.items() if k.startswith(prefix)}
            for fields in (record.arrays, record.attributes)
        )
        return build(Record(str(record.attributes[f"{prefix}code"]), arrays, attributes))

    count = as_count(record.attributes["codes"], "the number of codes")
    if f"code{count + 1}.code" in record.attributes:
        raise InputError(f"is damaged: it counts {count} codes, but holds more")
    return tuple(map(inner, range(1, count + 1)))
