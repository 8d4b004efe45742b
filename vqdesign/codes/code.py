"""The interface that every kind of code implements."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from vqdesign.arrays import Floats, Indices
from vqdesign.data.quantizer import Encoder, Part
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record
from vqdesign.formats.names import Names
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks
from vqdesign.spec import Structure

if TYPE_CHECKING:
    from vqdesign.check.verdict import Verdict
    from vqdesign.data.dataset import Dataset

BLOCK_VALUES = 1 << 19  # decoded at a time: few enough to stay in the cache


@dataclass(frozen=True, eq=False)
class Code(ABC):
    """Turns each vector into a row of indices, and back.

    A new kind is a frozen dataclass that implements the six abstract members. It then encodes,
    decodes, saves, streams, is measured and is bounded like any other. Decoding loads no compiler,
    so a code imports its kernels inside `encoder`.
    """

    # The names of the columns that it encodes, and its distortion in training, where known.
    columns: Names = field(default=None, kw_only=True, repr=False)
    distortion: float | None = field(default=None, kw_only=True, repr=False)

    @property
    @abstractmethod
    def kind(self) -> str:
        """Its name in reports and messages."""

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
        """Return the (n, d) vectors for (n, len(sizes)) indices that are in range."""

    @abstractmethod
    def record(self) -> Record:
        """Return what its file holds. `registry.KINDS` names the function that reads it back."""

    def subtract(self, rows: Floats, indices: Indices) -> None:
        """Take from each row, in place, what its indices decode to."""

        def work(start: int, stop: int) -> None:
            rows[start:stop] -= self.decode(indices[start:stop])

        map_blocks(work, len(rows), BLOCK_VALUES // 16 // self.d + 1)

    def facts(self) -> dict[str, Any]:
        """Return the fields that a report gives about the code's shape."""
        return self.structure.facts() if self.structure else {"code": self.kind}

    def decoded_columns(self, receiver: str | None = None) -> Names:
        """Return the names of the columns that decoding gives."""
        return self.columns

    @property
    def bound_among(self) -> str | None:
        """The class of codes that its bound covers, unless that is all codebooks of size K."""
        if (parts := self.parts()) is None:
            return f"all codebooks of {math.prod(self.sizes):,} codewords"
        return f"product codes with these {len(parts)} parts" if len(parts) > 1 else None

    def prove(
        self, data: "Dataset", epsilon: float, effort: Effort, *, improve: bool = False
    ) -> "tuple[Code, Verdict]":
        """Bound its distance from the optimum. With `improve`, a better code may take its place."""
        from vqdesign.codes import proofs

        if self.parts():
            return proofs.among_products(self, data, epsilon, effort, improve)
        return self, proofs.among_codebooks(self, data, epsilon, effort)

    # What a code that is made of codebooks can also tell.

    @property
    def structure(self) -> Structure | None:
        """How its `tables` combine, if parts and stages describe that. Export formats need it."""
        return None

    @cached_property
    def tables(self) -> tuple[Floats, ...]:
        """Its arrays of codewords, one for each index."""
        return ()

    @property
    def column_weights(self) -> Floats | None:
        """The weight on each column's squared error, or None if they count alike."""
        return None

    @property
    def is_bare(self) -> bool:
        """Whether it is one table for plain squared error, which any matrix file can hold."""
        return self.structure is not None and self.structure.is_bare

    @property
    def codebook(self) -> "Floats | Code":
        """The (K, d) array of a plain code. No one array holds any other, so that is itself."""
        return self.tables[0] if self.kind == "plain" else self

    def parts(self) -> list[Part] | None:
        """Return its parts, if each is encoded by the nearest codeword of one codebook."""
        return None

    def weighted_encoder(self, column_weights: Floats | None, slack: float = 0.0) -> Encoder:
        """As `encoder`, for the squared error with a weight on each column."""
        if column_weights is not None:
            raise InputError(f"a {self.kind} code cannot take column weights; leave them out")
        return self.encoder(slack)
