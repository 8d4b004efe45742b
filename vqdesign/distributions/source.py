"""A distribution as a `Dataset`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import starmap
from typing import Any

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.columns import scale_columns
from vqdesign.data.dataset import Bounded, Dataset, LowerBound
from vqdesign.data.quantizer import Codec, CodewordSums, Measurement, Part, Quantizer
from vqdesign.data.rounding import above, below
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.data.water import water_level
from vqdesign.distributions import measurement
from vqdesign.distributions.mixture import Mixture, component
from vqdesign.distributions.shapes import GAUSSIAN, Shape
from vqdesign.distributions.sobol import sobol_points
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option, position
from vqdesign.formats.limits import check_source_stages

MOST_DIMENSIONS = 1024
MOST_MIXED_DIMENSIONS = 256  # of a mixture, which has a covariance for each component
MOST_CODEWORDS = 1 << 16
MOST_VALUES = 1 << 24  # in a coreset
COARSEST = 0.01  # the share by which boxes may overstate a distortion


def points_per_codeword(effort: Effort) -> int:
    """Return how many boxes or Sobol points a coreset has for each codeword."""
    return effort.pick(fast=64, normal=256, best=1024)


@dataclass(frozen=True, eq=False, repr=False)
class Source(Mixture, Dataset):
    """A continuous distribution, to give in place of training vectors."""

    name: str
    fingerprint: str

    def __repr__(self) -> str:
        return f"source({self.name!r}, dim={self.d})"

    def weighted_variance(self, column_weights: Floats) -> float:
        return float((self.variances * column_weights).sum())

    @property
    def covariance(self) -> Floats:
        total = np.zeros((self.d, self.d))
        for part in self.components:
            offset = part.mean - self.mean
            total += part.weight * (
                self.shape.variance * part.covariance + np.outer(offset, offset)
            )
        return total

    def least_distortions(self, rates: Sequence[float]) -> list[float] | None:
        """Only one Gaussian has a formula."""
        if self.shape is not GAUSSIAN or len(self.components) > 1:
            return None
        variances = self.components[0].squared_steps
        levels = (water_level(variances, np.ones(self.d), rate) for rate in rates)
        return [math.fsum(np.minimum(variances, level)) for level in levels]

    def facts(self) -> dict[str, Any]:
        return {"source": self.name, "n": None, "d": self.d, "fingerprint": self.fingerprint}

    def accuracy(self, measured: Measurement) -> dict[str, Any]:
        error = measured.distortion_error
        return {"estimated": error is None, "distortion_error": error}

    def check_size(self, k: int, stages: int = 1) -> None:
        if k > MOST_CODEWORDS:
            raise InputError(
                f"{option('k')} is {k}, but a source takes at most {MOST_CODEWORDS}; lower "
                f"{option('k')}"
            )
        check_source_stages(k, stages)

    def project(self, span: slice, column_weights: Floats | None = None) -> "Source":
        return self.marginal(range(self.d)[span], column_weights)

    def sample(self, count: int) -> TrainingSet:
        return training_set(*sobol_points(self, count))

    def fresh_sample(self, count: int) -> TrainingSet:
        return training_set(*sobol_points(self, count, "hold out"))

    def coreset(self, k: int, effort: Effort) -> TrainingSet:
        """Return a quasi-Monte Carlo sample: Sobol points, mapped to the distribution."""
        count = points_per_codeword(effort) * max(2 * k, min(8 * k, 2048), 256)
        return self.sample(max(min(count, MOST_VALUES // self.d), 4 * k))

    def solver(self) -> Any:
        from vqdesign.distributions.solver import SourceSolver  # here: `verify` loads no search

        return SourceSolver(self)

    def measure(self, quantizer: Quantizer) -> Measurement:
        if (parts := quantizer.parts()) is None:
            return measurement.estimated(self, quantizer)
        return measurement.total(
            [measurement.of_codebook(*part) for part in self._marginals(parts)]
        )

    def codeword_sums(
        self, code: Codec, spans: Sequence[slice], scale: float | None = None
    ) -> CodewordSums:
        """Integrate over the Voronoi cells or, where boxes cannot, sum over Sobol points."""
        parts = code.parts()
        marginals = self._marginals(parts or ())
        if parts is None or not all(own.fits_boxes(len(table)) for own, table in marginals):
            return self.coreset(max(code.sizes), Effort.BEST).codeword_sums(code, spans)
        found = list(starmap(measurement.integrated, marginals))
        roots = [1 if weights is None else np.sqrt(weights) for _, weights, _ in parts]
        return CodewordSums(
            math.fsum(cells.distortion for cells in found),
            [cells.masses.copy() for cells in found],
            [cells.mean_residuals / root for cells, root in zip(found, roots, strict=True)],
        )

    def bound_codebook(self, codebook: Floats, claimed: float | None = None) -> Bounded:
        found = measurement.bounded(self, codebook)
        if claimed is None or found.measured.distortion <= claimed:
            return found
        return measurement.bounded(self, codebook, finest=True)  # as the claim's release may have

    def bound_quantizer(self, quantizer: Quantizer, column_weights: Floats | None) -> Bounded:
        parts = quantizer.parts()
        assert parts is not None, "other cells cannot be integrated"
        measured, ceilings = zip(*starmap(measurement.bounded, self._marginals(parts)), strict=True)
        return Bounded(measurement.total(measured), above(math.fsum(ceilings), 8))

    def bound_product(self, parts: Sequence[Part], proofs: Sequence[LowerBound]) -> float:
        pairs = zip(self._marginals(parts), proofs, strict=True)
        bounds = (proof.distortion_bound(part, len(table)) for (part, table), proof in pairs)
        return below(math.fsum(bounds), 1)

    def tolerance(self, measured: Measurement, claimed: float) -> float:
        """The claim's release may have integrated over coarser boxes, which overstates."""
        coarser = min(claimed - measured.distortion, COARSEST * claimed)
        return max(measured.distortion_error or 0.0, coarser)

    def _marginals(self, parts: Sequence[Part]) -> "list[tuple[Source, Floats]]":
        """Return the source that each part sees, and its codebook, both scaled by the weights."""
        return [(self.project(span, own), scale_columns(table, own)) for span, own, table in parts]

    def marginal(self, columns: Sequence[int], column_weights: Floats | None = None) -> "Source":
        """Return the distribution of some columns, each times the root of its weight."""
        if len(columns) == self.d and column_weights is None:
            return self
        own, parts = list(columns), self.components
        roots = np.ones(len(own)) if column_weights is None else np.sqrt(column_weights)
        means = np.array([part.mean[own] for part in parts]) * roots
        spreads = np.array([p.covariance[np.ix_(own, own)] for p in parts]) * np.outer(roots, roots)
        shares = np.array([part.weight for part in parts])
        try:
            found = mixture(self.name, self.shape, shares, means, spreads)
        except InputError as error:
            if column_weights is None:
                raise
            raise InputError("the column weights are too far apart for this source") from error
        return found if column_weights is None else found.rounded()

    def rounded(self) -> "Source":
        """Return it with an allowance for a few roundings in each mean and covariance."""
        parts = (
            replace(
                part,
                rounding_error=8 * part.rounding_error + 2.0**-49 * float(np.abs(part.mean).sum()),
            )
            for part in self.components
        )
        return replace(self, components=tuple(parts))


def mixture(name: str, shape: Shape, weights: Floats, means: Floats, spreads: Floats) -> Source:
    """Return a source from (m,) weights, (m, d) means and (m, d, d) covariances.

    Those are the covariances that it would have if `shape` had unit variance.
    """
    table = np.column_stack([weights, means, spreads.reshape(len(weights), -1)]) + 0.0
    order = sorted(np.flatnonzero(weights).tolist(), key=lambda i: table[i].astype(">f8").tobytes())
    total, parts = math.fsum(weights.tolist()), []
    for i in order:
        try:
            parts.append(component(float(weights[i]) / total, means[i] + 0.0, spreads[i]))
        except InputError as error:
            raise InputError(f"component {position(i)}: " * (len(table) > 1) + str(error)) from None
    digest = sha256(
        f"{shape.name} {means.shape[1]}".encode() + table[order].astype("<f8").tobytes()
    )
    return Source(shape, tuple(parts), name, digest.hexdigest()[:16])
