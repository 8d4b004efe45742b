"""A distribution: a mixture of components, each with independent coordinates in its own axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.distributions.shapes import Shape
from vqdesign.errors import InputError
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.eigen import principal_axes
from vqdesign.kernels.products import product

MOST_DIMENSIONS = 256
MOST_CODEWORDS = 1 << 16
# For each d, the greatest K at which boxes still measure a codebook closely.
BOX_LIMITS = {1: math.inf, 2: math.inf, 3: 4096, 4: 256}
_FLATTEST = 1e-13


@dataclass(frozen=True, eq=False)
class Component:
    """The vector `mean` + Σ t_j · `scales`[j] · `axes`[j], for independent standard t_j.

    `axes` is None for the coordinate axes. They and the scales come from `covariance`, and their
    rounding moves the vector by a root mean square of at most `misfit`.
    """

    weight: float
    mean: Floats
    covariance: Floats
    scales: Floats
    axes: Floats | None
    misfit: float

    @cached_property
    def steps(self) -> Floats:
        """Row j is what one unit of t_j adds to the vector."""
        return np.diag(self.scales) if self.axes is None else self.scales[:, None] * self.axes

    @cached_property
    def powers(self) -> Floats:
        """The squared length of each step."""
        return np.square(self.steps).sum(axis=1)

    def place(self, standard: Floats) -> Floats:
        """Return the vectors that have these (n, d) standard coordinates."""
        turned = standard * self.scales if self.axes is None else product(standard, self.steps)
        return turned + self.mean


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A continuous distribution, to give in place of training vectors."""

    name: str
    shape: Shape
    components: tuple[Component, ...]
    fingerprint: str

    def __repr__(self) -> str:
        return f"source({self.name!r}, dim={self.d})"

    @property
    def d(self) -> int:
        return len(self.components[0].mean)

    @cached_property
    def mean(self) -> Floats:
        return np.sum([part.weight * part.mean for part in self.components], axis=0)

    @cached_property
    def variances(self) -> Floats:
        """The variance of each coordinate."""
        total = np.zeros(self.d)
        for part in self.components:
            own = self.shape.variance * np.square(part.steps).sum(axis=0)
            total += part.weight * (own + np.square(part.mean - self.mean))
        return total

    @property
    def variance(self) -> float:
        """The distortion of one codeword at the mean."""
        return float(self.variances.sum())

    def fits_boxes(self, k: int) -> bool:
        """Whether k codewords are measured by integrals. If not, their figures are estimates."""
        return k <= BOX_LIMITS.get(self.d, 0)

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
            replace(part, misfit=8 * part.misfit + 2.0**-49 * float(np.abs(part.mean).sum()))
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
            parts.append(_component(float(weights[i]) / total, means[i] + 0.0, spreads[i]))
        except InputError as error:
            raise InputError(f"component {i + 1}: {error}" if len(table) > 1 else error) from None
    digest = sha256(
        f"{shape.name} {means.shape[1]}".encode() + table[order].astype("<f8").tobytes()
    )
    return Source(name, shape, tuple(parts), digest.hexdigest()[:16])


def _component(weight: float, mean: Floats, covariance: Floats) -> Component:
    d, variances, axes = len(mean), covariance.diagonal(), None
    if variances.min() <= 0:
        raise InputError(f"a variance is {variances.min():g}; each must be above 0")
    if (covariance != np.diag(variances)).any():
        variances, axes = principal_axes(covariance)
        if variances[-1] <= _FLATTEST * variances[0]:
            raise InputError(
                "the covariance is not positive definite, or only just; weaken the correlation"
            )
    scales = np.sqrt(variances)
    if scales.max() < 1e-9 * np.abs(mean).max():
        raise InputError("its spread is lost in the rounding of its mean; move it nearer to 0")
    if axes is None:
        return Component(weight, mean, covariance, scales, None, 2.0**-52 * float(scales.sum()))
    # Two Gaussians can be coupled to within the trace norm of their covariances' difference.
    steps = scales[:, None] * axes
    residue = np.abs(product(steps.T, steps) - covariance).sum()
    rounding = (2 * d + 4) * 2.0**-52 * d * variances.sum()
    return Component(weight, mean, covariance, scales, axes, math.sqrt(2 * (residue + rounding)))
