"""The interface to whatever a code is designed for: rows in memory, files, or a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.data.quantizer import Codec, CodewordSums, Encoder, Measurement, Part, Quantizer
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option
from vqdesign.kernels.nearest import nearest

if TYPE_CHECKING:
    from vqdesign.data.training import TrainingSet


class Bounded(NamedTuple):
    """A measurement, and an upper bound on its distortion that allows for every rounding."""

    measured: Measurement
    ceiling: float


class WeightedRows(NamedTuple):
    """Distinct rows of any float type, in an order that their values fix."""

    rows: Numbers
    weights: Floats
    share: float  # about how much of the data's distinct rows they are; 0 of a distribution


class LowerBound(Protocol):
    """A proof about any k codewords. `check.step.Step` implements it."""

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a lower bound on the weighted sum of squared errors (SSE) of these rows."""

    def distortion_bound(self, data: "Dataset", k: int) -> float:
        """Return a lower bound on the distortion per vector of a dataset."""


class BandSampler(Protocol):
    """Draws coresets of a few adjacent columns (a band), which have room for more rows."""

    @property
    def keeps_all(self) -> bool:
        """Whether a coreset holds every row."""

    @property
    def scale(self) -> float | None:
        """About how far a row lies from its codeword, if that is known."""

    def fits(self, width: int) -> bool:
        """Whether a band of so many columns fits in memory."""

    def draw(self, view: Callable[[Floats], Floats], width: int, salt: int) -> "TrainingSet":
        """Return a coreset of the `width` columns that `view` makes. Each salt draws other rows."""


class Dataset(ABC):
    """Weighted vectors. No answer depends on their order, their files or the threads.

    The kinds are `TrainingSet` (rows in memory), `streaming.dataset.StreamedSet` (rows read in
    passes) and `distributions.source.Source` (a probability density).
    """

    fingerprint: str  # a hash of the vectors and their weights

    @property
    @abstractmethod
    def d(self) -> int:
        """The length of a vector."""

    @property
    @abstractmethod
    def variance(self) -> float:
        """The distortion of one codeword at the mean."""

    @abstractmethod
    def weighted_variance(self, column_weights: Floats) -> float:
        """Return the variance with a weight on each column."""

    @property
    def covariance(self) -> Floats | None:
        """The (d, d) covariance, where it is known without a pass."""
        return None

    def least_distortions(self, rates: Sequence[float]) -> list[float] | None:
        """Return Shannon's limit at each rate in bits per vector, if it has a formula."""
        return None

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """Return the fields that a report gives about the data."""

    def accuracy(self, measured: Measurement) -> dict[str, Any]:
        """Return the report's fields on how exact a measurement is. Rows need none."""
        return {}

    def check_size(self, k: int, stages: int = 1) -> None:  # noqa: B027
        """Refuse a number of codewords, in each of so many stages, that cannot be designed."""

    # Other views of the same vectors.

    @property
    def in_memory(self) -> "TrainingSet | None":
        """Every row, if they are all held in memory."""
        return None

    @abstractmethod
    def project(self, span: slice, column_weights: Floats | None = None) -> "Dataset":
        """Return some adjacent columns, each multiplied by the root of its weight."""

    @abstractmethod
    def sample(self, count: int) -> "TrainingSet":
        """Return rows in memory that show the data: all of them, or about `count`."""

    def fresh_sample(self, count: int) -> "TrainingSet | None":
        """Return about `count` rows that are independent of `sample`, if more can be drawn."""
        return None

    @abstractmethod
    def coreset(self, k: int, effort: Effort) -> "TrainingSet":
        """Return weighted rows in memory, on which k codewords have about their true distortion."""

    def large_coreset(self, k: int, effort: Effort, distortion: float) -> WeightedRows:
        """As `coreset`. To hold more rows, it may round them by far less than this distortion."""
        found = self.coreset(k, effort)
        return WeightedRows(found.rows, found.weights, float(found is self))

    def on_grid(self, snap: Callable[[Floats], Floats]) -> "Dataset":
        """Return data whose coreset shows every grid point that `snap` rounds a vector to."""
        return self

    @property
    def has_rows(self) -> bool:
        """Whether it is a finite set of rows, which `mapped` needs."""
        return False

    def mapped(self, view: Callable[[Floats], Floats]) -> "Dataset":
        """Return the rows that `view` makes of these: one of the same length for each."""
        raise NotImplementedError

    def on_sphere(self) -> "Dataset":
        """Return the vectors scaled to length 1. Any that are then equal have become one."""
        raise InputError(
            f"{option('cosine')} and its codes need rows: a source scaled to length 1 has no "
            "density to integrate; give a sample of it"
        )

    def band_sampler(self, k: int, effort: Effort, width: int, scaled: bool) -> BandSampler | None:
        """Return a sampler for bands of `width` columns or more, or None if `project` is cheap.

        `scaled` says that column weights will need a second copy of each band.
        """
        return None

    def solver(self) -> Any:
        """Return the `pipeline.Solver` for this kind of data, or None if the default serves."""
        return None

    # Measuring a code.

    @abstractmethod
    def measure(self, quantizer: Quantizer) -> Measurement:
        """Encode every vector, and sum up the errors and the use of each codeword."""

    @abstractmethod
    def codeword_sums(
        self, code: Codec, spans: Sequence[slice], scale: float | None = None
    ) -> CodewordSums:
        """Run the assignment step of Lloyd's algorithm: encode every vector, and sum by codeword.

        `spans` gives each table's columns. `scale` is about the length of a residual, if that is
        known: sums in fixed point choose their unit by it.
        """

    def measure_codebook(self, codebook: Floats) -> Measurement:
        """Measure a (K, d) array of codewords."""
        return self.measure(Nearest(codebook))

    # Rigorous bounds, which certificates rest on.

    @abstractmethod
    def bound_codebook(self, codebook: Floats, claimed: float | None = None) -> Bounded:
        """Measure a codebook and bound it from above. `claimed` is a certificate's figure."""

    @abstractmethod
    def bound_quantizer(self, quantizer: Quantizer, column_weights: Floats | None) -> Bounded:
        """As `bound_codebook`. The encoder must give an error above 0 to any row not exact."""

    @abstractmethod
    def bound_product(self, parts: Sequence[Part], proofs: Sequence[LowerBound]) -> float:
        """Return a lower bound on every product code of this shape, from a proof for each part."""

    def tolerance(self, measured: Measurement, claimed: float) -> float:
        """Return how far a true claim of a distortion can lie from this measurement of it."""
        return 0.0


@dataclass(frozen=True)
class Nearest:
    """A bare codebook as a `Quantizer`, and as a function from rows to labels and errors."""

    codebook: Floats

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.codebook),)

    def __call__(self, rows: Numbers) -> tuple[Indices, Floats]:
        return nearest(rows, self.codebook)

    def encoder(self) -> Encoder:
        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            labels, errors = self(rows)
            return labels[:, None], errors

        return encode

    def parts(self) -> list[Part]:
        return [Part(slice(None), None, self.codebook)]
