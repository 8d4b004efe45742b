"""What every kind of code can do, and the kinds that are tables of codewords."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.data.columns import spans_of
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record, table_record
from vqdesign.formats.names import Names
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks

# From (n, d) rows in range, of any real type, to (n, len(sizes)) indices and n squared errors.
# A row's answer never depends on the other rows, so a set may be coded in any blocks.
Encoder = Callable[[Numbers], tuple[Indices, Floats]]

MOST_SURVIVORS = 1024
_BLOCK_VALUES = 1 << 19


class Code(ABC):
    """Turns each vector into a row of indices, and back."""

    kind: str
    column_weights: Floats | None = None
    columns: Names = None  # the names of the columns that it encodes, if it knows them
    distortion: float | None = None  # on the vectors that it was designed for, if known

    @property
    @abstractmethod
    def d(self) -> int:
        """The length of the vectors that it encodes."""

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, ...]:
        """How many values each of a vector's indices can take."""

    @abstractmethod
    def encoder(self, slack: float = 0.0) -> Encoder:
        """Prepare a search whose distances are within 1 + `slack` of the least."""

    @abstractmethod
    def decode(self, indices: Indices) -> Floats:
        """Return the vectors for (n, len(sizes)) indices that are in range."""

    @abstractmethod
    def record(self) -> Record:
        """Return what its file holds."""

    def decoded_columns(self, receiver: str | None = None) -> Names:
        """Return the names of the columns that decoding gives."""
        return self.columns

    @property
    def is_bare(self) -> bool:
        """Whether it is one table for plain squared error, which any matrix file can hold."""
        return self.kind == "plain" and self.column_weights is None

    def facts(self) -> dict[str, Any]:
        """Return the fields that a report gives about the code's shape."""
        return {"code": self.kind}


@dataclass(frozen=True, eq=False)
class TableCode(Code):
    """A "plain" codebook, a "product" of tables side by side, or "residual" stages that add up.

    `column_weights` multiply the components' squared errors. A residual code's search keeps the
    `beam` best partial sums after each stage. With several `parts`, it is a product of residual
    codes, and lists all the stages of one part before the next.
    """

    kind: str
    tables: tuple[Floats, ...]
    column_weights: Floats | None = None
    beam: int = 1
    parts: int = 1
    columns: Names = None
    distortion: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if len(self.tables) % self.parts or (self.parts > 1 and self.kind != "residual"):
            raise InputError(f"{len(self.tables)} tables do not make {self.parts} parts in stages")
        if self.widths != tuple(span.stop - span.start for span in self.spans):
            raise InputError(f"the stages have different widths, {self.widths}")
        if self.column_weights is not None and len(self.column_weights) != self.d:
            raise InputError(
                f"there are {len(self.column_weights)} column weights, but {self.d} columns"
            )
        if self.beam != 1 and self.kind != "residual":
            raise InputError(f"a beam is for residual codes, and this one is {self.kind}")
        if not 1 <= self.beam <= MOST_SURVIVORS:
            raise InputError(f"the beam must be from 1 to {MOST_SURVIVORS}, not {self.beam}")

    @cached_property
    def widths(self) -> tuple[int, ...]:
        return tuple(table.shape[1] for table in self.tables)

    @property
    def stages(self) -> int:
        """The number of tables that add up in each column."""
        return len(self.tables) // self.parts if self.kind == "residual" else 1

    @property
    def d(self) -> int:
        return sum(self.widths) // self.stages

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(table) for table in self.tables)

    @property
    def spans(self) -> list[slice]:
        """The columns that each table covers."""
        return [span for span in spans_of(self.widths[:: self.stages]) for _ in range(self.stages)]

    @property
    def codebook(self) -> "Floats | TableCode":
        """The (K, d) array of a plain code. No one array holds any other, so that is itself."""
        return self.tables[0] if self.kind == "plain" else self

    @property
    def rivals(self) -> dict[str, str]:
        """The report's field on which codes a proof compares it with, unless with all of size K."""
        if self.kind == "plain":
            return {}
        if self.kind == "product":
            return {"bound_among": f"product codes with these {len(self.tables)} parts"}
        return {"bound_among": f"all codebooks of {math.prod(self.sizes):,} codewords"}

    def permuted(self, order: list[int]) -> "TableCode | None":
        """Return the code with column order[j] in place j, or None if it is cut into parts."""
        if len(self.tables) > self.stages:
            return None
        return replace(
            self,
            tables=tuple(table.take(order, axis=1) for table in self.tables),
            column_weights=None if self.column_weights is None else self.column_weights[order],
            columns=self.columns and tuple(self.columns[place] for place in order),
        )

    def encoder(self, slack: float = 0.0) -> Encoder:
        from vqdesign.codes.encoders import table_encoder  # decoding needs no compiler

        return table_encoder(self.tables, self.stages, self.column_weights, self.beam, slack)

    @cached_property
    def _stacked(self) -> tuple[Floats, Ints]:
        """All codewords in one array, filled up to one width, and where each table starts."""
        starts = np.cumsum([0, *self.sizes])
        words = np.zeros((starts[-1], max(self.widths)))
        for start, table in zip(starts, self.tables, strict=False):
            words[start : start + len(table), : table.shape[1]] = table
        return words, starts[:-1]

    def decode(self, indices: Indices) -> Floats:
        words, starts = (self.tables[0], None) if len(self.tables) == 1 else self._stacked
        vectors = np.empty((len(indices), len(self.tables) // self.stages, words.shape[1]))

        def work(start: int, stop: int) -> None:
            chosen = indices[start:stop] if starts is None else indices[start:stop] + starts
            own, stages = vectors[start:stop], self.stages
            words.take(chosen[:, ::stages], 0, own, "clip")  # any other mode copies
            for stage in range(1, stages):
                own += words.take(chosen[:, stage::stages], 0)

        map_blocks(work, len(indices), _BLOCK_VALUES // self.d + 1)
        if len(set(self.widths)) > 1:
            used = np.arange(words.shape[1]) < np.array(self.widths[:: self.stages])[:, None]
            return vectors.reshape(len(vectors), used.size).compress(used.ravel(), axis=1)
        return vectors.reshape(len(vectors), self.d)

    def record(self) -> Record:
        record = table_record(self.kind, list(self.tables), self.beam, self.parts)
        record = record._replace(columns=self.columns)
        if self.column_weights is None:
            return record
        return record._replace(arrays={**record.arrays, "column_weights": self.column_weights})

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if self.kind != "plain":
            facts = {"code": self.kind, "tables": len(self.tables)}
        if self.kind == "residual":
            facts["beam"] = self.beam
        if self.kind == "product" or self.parts > 1:
            facts["widths"] = [*self.widths[:: self.stages]]
        if self.column_weights is not None:
            facts["column_weights"] = self.column_weights.tolist()
        return facts
