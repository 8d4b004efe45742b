"""A density: a mixture of components, each with independent coordinates in its own axes."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.distributions.shapes import Shape
from vqdesign.errors import InputError
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.eigen import symmetric_eigen
from vqdesign.kernels.linalg import principal_axes, product

# For each d, the greatest K at which boxes still measure a codebook closely.
BOX_LIMITS = {1: math.inf, 2: math.inf, 3: 4096, 4: 256}
_FLATTEST = 1e-13
_JACOBI = 256  # dimensions, up to which the slower and more accurate eigensolver is used


@dataclass(frozen=True, eq=False)
class Component:
    """The vector `mean` + Σ t_j · `scales`[j] · `axes`[j], for independent standard t_j.

    `axes` is None for the coordinate axes. They and the scales come from `covariance`, and their
    rounding moves the vector by a root mean square of at most `rounding_error`.
    """

    weight: float
    mean: Floats
    covariance: Floats
    scales: Floats
    axes: Floats | None
    rounding_error: float

    @cached_property
    def steps(self) -> Floats:
        """Row j is what one unit of t_j adds to the vector."""
        return np.diag(self.scales) if self.axes is None else self.scales[:, None] * self.axes

    @cached_property
    def squared_steps(self) -> Floats:
        """The squared length of each step."""
        return np.square(self.steps).sum(axis=1)

    def place(self, standard: Floats) -> Floats:
        """Return the vectors that have these (n, d) standard coordinates."""
        turned = standard * self.scales if self.axes is None else product(standard, self.steps)
        return turned + self.mean


@dataclass(frozen=True, eq=False)
class Mixture:
    shape: Shape  # the density of every standard coordinate
    components: tuple[Component, ...]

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
        return float(self.variances.sum())

    def fits_boxes(self, k: int) -> bool:
        """Whether k codewords are measured by integrals. If not, their figures are estimates."""
        return k <= BOX_LIMITS.get(self.d, 0)


def component(weight: float, mean: Floats, covariance: Floats) -> Component:
    """Return the component of this covariance, or refuse one that float64 cannot serve."""
    d, variances, axes = len(mean), covariance.diagonal(), None
    if variances.min() <= 0:
        raise InputError(f"a variance is {variances.min():g}; each must be above 0")
    if (covariance != np.diag(variances)).any():
        variances, axes = (principal_axes if d <= _JACOBI else symmetric_eigen)(covariance)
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
