"""A code behind a transform, and the transforms."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import Code, Rounding
from vqdesign.codes.composite import check_nestable
from vqdesign.codes.context import NO_CONTEXT, Context
from vqdesign.codes.entropy_model import EntropyModel
from vqdesign.data.columns import weights_in
from vqdesign.data.quantizer import Encoder, Part
from vqdesign.errors import InputError
from vqdesign.formats.c_functions import CSource, Lines, Place
from vqdesign.formats.code_file import Record
from vqdesign.kernels.cached import cached_property
from vqdesign.spec import Structure


class Transform(ABC):
    """Changes how a code sees the vectors: their coordinates, or the metric between them."""

    adjective = "transformed"  # what a report calls a code behind it

    @abstractmethod
    def encoder(self, code: Code, slack: float, exact_errors: bool) -> Encoder:
        """Return the encoder of vectors as they are given, with their errors in its metric."""

    @abstractmethod
    def restore(self, decoded: Floats) -> Floats:
        """Return the inner code's outputs in the coordinates that the vectors were given in."""

    @abstractmethod
    def record(self, inner: Record) -> Record:
        """Return the file's contents, in a form that a reader without this transform refuses.

        That is a `code_file.nested_record` of a new kind, which `registry.KINDS` lists.
        """

    @property
    def column_weights(self) -> Floats | None:
        """Its metric, in the vectors' own coordinates. None is plain squared error."""
        return None

    def structure(self, inner: Structure) -> Structure | None:
        """Return the structure of the whole, if one can describe it."""
        return None

    def rounded(self, matrix: Rounding) -> "Transform":
        """Return it as an export will hold it."""
        return self

    def c_decode(self, code: Code, source: CSource, out: Place) -> Lines:
        """As `Code.c_decode`, for `code` behind it."""
        return Code.c_decode(Transformed(self, code), source, out)  # which refuses

    def c_encode(
        self, code: Code, source: CSource, vector: Place, weights: Floats | None
    ) -> Lines | None:
        """As `Code.c_encode`, for `code` behind it."""
        return None


@dataclass(frozen=True, eq=False)
class ColumnWeights(Transform):
    """A weight on each column's squared error. The codewords stay in the data's own units."""

    weights: Floats

    adjective = "weighted"

    @property
    def column_weights(self) -> Floats:
        return self.weights

    def encoder(self, code: Code, slack: float, exact_errors: bool) -> Encoder:
        return code.weighted_encoder(self.weights, slack, exact_errors)

    def restore(self, decoded: Floats) -> Floats:
        return decoded

    def record(self, inner: Record) -> Record:
        return inner._replace(arrays={**inner.arrays, "column_weights": self.weights})

    def structure(self, inner: Structure) -> Structure:
        return replace(inner, column_weights=self.weights)

    def c_decode(self, code: Code, source: CSource, out: Place) -> Lines:
        return code.c_decode(source, out)

    def c_encode(
        self, code: Code, source: CSource, vector: Place, weights: Floats | None
    ) -> Lines | None:
        return code.c_encode(source, vector, self.weights)


@dataclass(frozen=True, eq=False)
class Transformed(Code):
    """The `inner` code, applied through a `transform`."""

    transform: Transform
    inner: Code

    def __post_init__(self) -> None:
        check_nestable(self.inner)
        if (weights := self.column_weights) is not None and len(weights) != self.d:
            raise InputError(f"there are {len(weights)} column weights, but {self.d} columns")

    @property
    def kind(self) -> str:
        own = f"{self.transform.adjective} " if self.column_weights is None else ""
        return own + self.inner.kind

    def facts(self) -> dict[str, Any]:
        return self.inner.facts() | super().facts()

    def describe(self) -> str:
        if self.structure:
            return super().describe()
        return f"{self.inner.describe()}, {self.transform.adjective}"

    @property
    def d(self) -> int:
        return self.inner.d

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.inner.sizes

    @property
    def entropy_model(self) -> EntropyModel | None:
        return self.inner.entropy_model

    @property
    def k(self) -> int:
        return self.inner.k

    @property
    def coarse_size(self) -> int:
        return self.inner.coarse_size

    @cached_property
    def tables(self) -> tuple[Floats, ...]:
        return self.inner.tables

    @property
    def structure(self) -> Structure | None:
        return self.inner.structure and self.transform.structure(self.inner.structure)

    @property
    def column_weights(self) -> Floats | None:
        return self.transform.column_weights

    def parts(self) -> list[Part] | None:
        if self.structure is None or (parts := self.inner.parts()) is None:
            return None
        weights = self.column_weights
        return [part._replace(column_weights=weights_in(weights, part.span)) for part in parts]

    def encoder(self, slack: float = 0.0) -> Encoder:
        return self.transform.encoder(self.inner, slack, exact_errors=True)

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        if column_weights is None:
            return self.transform.encoder(self.inner, slack, exact_errors)
        return super().weighted_encoder(column_weights, slack)

    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        return self.transform.restore(self.inner.decode(indices))

    def record(self) -> Record:
        return self.transform.record(self.inner.record())

    def rounded(self, table: Rounding, matrix: Rounding) -> Code:
        inner = self.inner.rounded(table, matrix)
        return replace(self, transform=self.transform.rounded(matrix), inner=inner)

    def weighted_tables(self) -> tuple[list[tuple[Floats, ...]], list[Floats]]:
        return super().weighted_tables() if self.structure else self.inner.weighted_tables()

    def c_decode(self, source: CSource, out: Place) -> Lines:
        return self.transform.c_decode(self.inner, source, out)

    def c_encode(self, source: CSource, vector: Place, weights: Floats | None) -> Lines | None:
        return self.transform.c_encode(self.inner, source, vector, weights)
