"""The interface that every kind of code implements.

A new kind needs only the six abstract members. The rest have defaults that suit it, and are grouped
by what they are for.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.context import NO_CONTEXT, Context, Roles
from vqdesign.data.quantizer import Encoder, Measurement, Part
from vqdesign.data.validation import as_matrix
from vqdesign.effort import Effort
from vqdesign.errors import InputError, command, element, option
from vqdesign.formats.c_functions import CSource, Lines, Place
from vqdesign.formats.code_file import Record
from vqdesign.formats.names import Names
from vqdesign.formats.packed import row_bytes
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.pool import map_blocks
from vqdesign.spec import Structure

if TYPE_CHECKING:
    from vqdesign.check.claim import Claim
    from vqdesign.check.step import Step
    from vqdesign.check.verdict import Verdict
    from vqdesign.codes.entropy_model import EntropyModel
    from vqdesign.codes.export import ExportOptions, Written
    from vqdesign.data.dataset import Dataset

Rounding = Callable[[Floats], Floats]

BLOCK_VALUES = 1 << 19  # decoded at a time: few enough to stay in the cache


@dataclass(frozen=True, eq=False)
class Code(ABC):
    """Turns each vector into a row of indices, and back.

    A result's `code` is one, and `load_code` returns one. Pass it to `encode`, `decode`,
    `evaluate`, `save_code` or `export`.

    Attributes
    ----------
    kind : str
        Such as "plain", "product", "residual", "coarse", "trellis" or "network".
    d : int
        The length of the vectors that it encodes.
    sizes : tuple of int
        How many values each of a vector's indices can take.
    tables : tuple of arrays
        Its codewords, part by part, and within a part stage by stage. A coarse table is first.
    codebook : array of shape (k, d), or Code
        The one table of a plain code. For any other, the code itself.
    column_weights : array of shape (d,), or None
        The weight on each column's squared error.
    cosine : bool
        Whether it scales each vector to length 1 before encoding it.
    columns : tuple of str, or None
        The names of the columns that it was designed for.
    distortion : float or None
        Its distortion in training, where that is known.

    Examples
    --------
    >>> code = vqdesign.design([[0, 0], [0, 2], [9, 0], [9, 2]], 2, split=2).code
    >>> code.kind, code.d, code.sizes
    ('product', 2, (2, 2))
    >>> code.tables[1].tolist()
    [[0.0], [2.0]]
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
    def decode(self, indices: Indices, context: Context = NO_CONTEXT) -> Floats:
        """Return the (n, d) vectors for (n, len(sizes)) indices that are in range.

        A code that has no use for the `context` ignores it: `decode_blocks` has refused it.
        """

    @abstractmethod
    def record(self) -> Record:
        """Return what its file holds. `registry.KINDS` names the function that reads it back."""

    # Encoding.

    def weighted_encoder(
        self, column_weights: Floats | None, slack: float = 0.0, exact_errors: bool = True
    ) -> Encoder:
        """As `encoder`, with a weight on each column's squared error.

        A code that does not override this keeps its own search, and only weighs the errors.
        Without `exact_errors`, they may be the search's running ones, which cost nothing more.
        """
        encode = self.encoder(slack)
        if column_weights is None:
            return encode

        def weighed(rows: Numbers) -> tuple[Indices, Floats]:
            indices = encode(rows)[0]
            return indices, self.errors(rows, indices, column_weights)

        return weighed

    def errors(self, rows: Numbers, indices: Indices, column_weights: Floats | None) -> Floats:
        """Return each row's squared error from what its indices decode to."""
        errors = np.empty(len(rows))

        def work(a: int, b: int) -> None:
            gaps = np.subtract(rows[a:b], self.decode(indices[a:b]), order="C")
            errors[a:b] = squared_lengths(gaps, column_weights)

        map_blocks(work, len(rows), BLOCK_VALUES // 4 // self.d + 32)
        return errors

    def subtract(self, rows: Floats, indices: Indices) -> None:
        """Take from each row, in place, what its indices decode to."""

        def work(start: int, stop: int) -> None:
            rows[start:stop] -= self.decode(indices[start:stop])

        map_blocks(work, len(rows), BLOCK_VALUES // 16 // self.d + 1)

    @property
    def entropy_model(self) -> "EntropyModel | None":
        """The probabilities with which its indices are entropy coded, or None at a fixed rate."""
        return None

    # Reports.

    def facts(self) -> dict[str, Any]:
        """Return the fields that a report gives about the code's shape."""
        if self.structure:
            return self.structure.facts()
        weights = self.column_weights
        coarse = {"coarse": self.coarse_size} if self.coarse_size else {}
        return {"code": self.kind, **coarse} | (
            {} if weights is None else {"column_weights": weights.tolist()}
        )

    def outline(self) -> dict[str, Any]:
        """Return the fields that describe it in a report that measures nothing."""
        facts = {"d": self.d, "k": self.k, **self.facts()}
        # K alone would pass a trellis, say, for a codebook of that size.
        return facts if self.structure or self.roles else facts | {"structure": self.describe()}

    @property
    def noun(self) -> str:
        """Its kind as a message names it, such as "a plain code"."""
        return f"{'an' if self.kind[0] in 'aeiou' else 'a'} {self.kind} code"

    def describe(self) -> str:
        """Return its shape in one line, which a report gives as `structure`."""
        sizes = self._fine_sizes if len(set(self._fine_sizes)) > 1 else self._fine_sizes[:1]
        codewords = ", ".join(map(str, sizes)) + (" codeword" if sizes == (1,) else " codewords")
        if self.structure:
            return self.structure.describe(codewords)
        tables = f"{len(self.sizes)} tables of " * (len(self.sizes) > 1)
        return f"{self.kind} code, {tables}{codewords}"

    def measure(self, data: "Dataset") -> Measurement:
        """As `Dataset.measure`, but with the mean code length if it is entropy coded."""
        if self.entropy_model is None:
            return data.measure(self)
        from vqdesign.codes.entropy_coded import measure_with_length

        return measure_with_length(data, self)

    def evaluate(self, data: "Dataset") -> tuple[Measurement, dict[str, Any]]:
        """Measure it on the data from `join_context`. Also return the fields of the report."""
        from vqdesign.codes.facts import figures

        measured = self.measure(data)
        return measured, data.facts() | figures(data, self, measured)

    # Decoding for a caller. A code that takes a context overrides these.

    @property
    def roles(self) -> Roles | None:
        """Which columns of a file it reads for what, unless all of them are its input."""
        return None

    def decoded_width(self, context: Context = NO_CONTEXT) -> int:
        """Return the length of the vectors that decoding gives."""
        return self.d

    def decoded_columns(self, context: Context = NO_CONTEXT) -> Names:
        """Return the names of the columns that decoding gives."""
        return self.columns

    def decode_blocks(
        self,
        blocks: Iterable[ArrayLike],
        context: Context,
        name: str = "indices",
        in_pieces: bool = True,
    ) -> Iterator[Floats]:
        """Check a caller's blocks of indices, which messages call `name`, and decode them.

        Yields the vectors of each block or, `in_pieces`, a few megabytes of them at a time.
        """
        context.refuse(self.kind)
        done = 0
        for block in blocks:
            indices = _checked(block, self.sizes, name, done)
            done += len(indices)
            step = piece_rows(self.d) if in_pieces else len(indices)
            for start in range(0, len(indices), step):
                yield self.decode(indices[start : start + step], context)

    def join_context(
        self, x: Any, weights: ArrayLike | None, context: Context
    ) -> tuple[Any, ArrayLike | None]:
        """Return a caller's vectors and weights, with any columns that measuring it also needs."""
        context.refuse(self.kind)
        return x, weights

    # Export.

    def export(self, options: "ExportOptions") -> "Written":
        """Return its files in another program's format."""
        from vqdesign.codes.export import write

        return write(self, options)

    def rounded(self, table: Rounding, matrix: Rounding) -> "Code":
        """Return it with each of its `tables`, and any rotation, as an export will hold them."""
        return self

    def c_decode(self, source: CSource, out: Place) -> Lines:
        """Return the C statements that decode its indices into `out`."""
        raise InputError(f"the format c cannot hold {self.noun}; {choose_for('c')}")

    def c_encode(self, source: CSource, vector: Place, weights: Floats | None) -> Lines | None:
        """Return those that encode a vector under these column weights, if they are simple."""
        return None

    def weighted_tables(self) -> tuple[list[tuple[Floats, ...]], list[Floats]]:
        """Return the values that rounding to float32 could harm, as `float32_harms` takes them.

        These are the tables of each part, and the weight of an error in each of its columns.
        """
        shape = self.structure
        if shape is None:
            return [(table,) for table in self.tables], [np.ones(t.shape[1]) for t in self.tables]
        coarse, tables = self.tables[: bool(shape.coarse)], self.tables[bool(shape.coarse) :]
        starts, spans = range(0, len(tables), shape.stages), shape.fine.spans
        weights = np.ones(self.d) if self.column_weights is None else self.column_weights
        parts = [
            (*(table[:, spans[start]] for table in coarse), *tables[start : start + shape.stages])
            for start in starts
        ]
        return parts, [weights[spans[start]] for start in starts]

    # Proofs.

    def check_same(self, k: int | None, wanted: "Code | None") -> None:
        """Raise InputError unless this code, from a certificate, has that K and is `wanted`."""
        from vqdesign.codes.matching import check_same_tables

        check_same_tables(self, k, wanted)

    def verify(
        self, data: "Dataset", claim: "Claim", proof: "Step", epsilon: float | None
    ) -> "tuple[Claim, dict[str, Any]]":
        """Recompute a claim about this code, as `check` does. Also return the report's fields."""
        from vqdesign.check.claim import check
        from vqdesign.codes.facts import figures

        confirmed, measured = check(data, claim, proof, epsilon)
        return confirmed, data.facts() | figures(data, self, measured)

    @property
    def bound_among(self) -> str | None:
        """The class of codes that its bound covers, unless that is all codebooks of size K."""
        if (parts := self.parts()) is None:
            count = math.prod(self.sizes)  # Python refuses to print one of thousands of digits
            size = f"{count:,}" if count.bit_length() <= 4096 else "as many"
            return f"all codebooks of {size} codewords"
        return f"product codes with these {len(parts)} parts" if len(parts) > 1 else None

    def prove(
        self, data: "Dataset", epsilon: float, effort: Effort, *, improve: bool = False
    ) -> "tuple[Code, Verdict]":
        """Bound its distance from the optimum. With `improve`, a better code may take its place."""
        from vqdesign.codes import proofs

        if self.entropy_model is not None:
            raise InputError(
                "an entropy-coded code has no proof, since the bounds are for a number of "
                f"codewords and not for a rate; {command('evaluate')} measures it"
            )
        if self.parts():
            return proofs.among_products(self, data, epsilon, effort, improve)
        return self, proofs.among_codebooks(self, data, epsilon, effort)

    # Its shape. Most of these tell only of a code that is made of codebooks.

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
    def cosine(self) -> bool:
        """Whether it scales each vector to length 1. It is then measured on rows so scaled."""
        return False

    @property
    def coarse_size(self) -> int:
        """How many codewords its coarse stage has, or 0 without one."""
        return 0

    @property
    def k(self) -> int:
        """The K of its report: the size of its largest table, leaving aside a coarse one."""
        return max(self._fine_sizes)

    @property
    def _fine_sizes(self) -> tuple[int, ...]:
        return self.sizes[1:] if self.coarse_size else self.sizes

    @property
    def packed_sizes(self) -> tuple[int, ...]:
        """`sizes`, as bits are packed. A coarse index fills whole bytes, as it does in faiss."""
        if not self.coarse_size:
            return self.sizes
        return (256 ** row_bytes(self.sizes[:1]), *self.sizes[1:])

    @property
    def is_one_table(self) -> bool:
        """Whether it is a plain codebook, with or without column weights."""
        return self.structure is not None and self.structure.tables == 1

    @property
    def is_bare(self) -> bool:
        """Whether it is one table for plain squared error, which any matrix file can hold."""
        return self.structure is not None and self.structure.is_bare

    @property
    def codebook(self) -> "Floats | Code":
        """The (K, d) array of a plain code. No one array holds any other, so that is itself."""
        return self.tables[0] if self.is_one_table else self

    def parts(self) -> list[Part] | None:
        """Return its parts, if each is encoded by the nearest codeword of one codebook."""
        return None


def _checked(values: ArrayLike, sizes: tuple[int, ...], name: str, before: int) -> Indices:
    """Return indices that are in range. Messages count rows on from `before`."""
    given = as_matrix(values, name)
    if given.shape[1] != len(sizes):
        raise InputError(
            f"{name}: has {given.shape[1]} to a row, but the code needs {len(sizes)}: "
            "one index for each of its tables"
        )
    if given.dtype.kind != "f" and given.min() >= 0 and given.max() < min(sizes):
        return given.astype(np.int32, copy=False)
    valid = (given >= 0) & (given < sizes)
    if given.dtype.kind == "f":
        valid &= given == np.floor(given)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        where = element(name, before + row, column, len(sizes))
        raise InputError(
            f"{where}: {given[row, column]:.15g} "
            f"is not an index from 0 to {sizes[column] - 1}; use the codebook that encoded it"
        )
    return given.astype(np.int32)


def choose_for(format: str) -> str:
    """Return the advice for a code that an export format cannot carry."""
    return f"design with {option('bits')} and {option('for_format', format)} to get one that fits"


def squared_lengths(rows: Floats, column_weights: Floats | None) -> Floats:
    squares = rows * rows
    return (squares if column_weights is None else squares * column_weights).sum(axis=1)
