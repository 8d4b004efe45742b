"""What a codebook must obey besides its size."""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats


@dataclass(frozen=True)
class Constraints:
    """Codewords that are given (`fix`), and a grid (`step`) and limits (`range`) for the others."""

    fixed: Floats | None = None  # (n_fixed, d): distinct codewords that must be in the codebook
    step: float | Floats | None = None  # the grid's spacing: one number, or one for each column
    # (2,) or (2, d): the least and the greatest value. With a step, `within` puts them on its grid.
    limits: Floats | None = None

    @property
    def n_fixed(self) -> int:
        return 0 if self.fixed is None else len(self.fixed)

    @property
    def snaps(self) -> bool:
        """Whether a codeword may have to lie elsewhere than at its centroid."""
        return self.step is not None or self.limits is not None

    @property
    def free(self) -> bool:
        """Whether nothing is constrained."""
        return not self.n_fixed and not self.snaps

    @property
    def only_fixed(self) -> "Constraints":
        return Constraints(self.fixed)

    @property
    def allows_residuals(self) -> bool:
        """Whether values may have both signs, as those of a later stage need."""
        limits = self.limits
        return limits is None or bool((limits[0] < 0).all() and (limits[1] > 0).all())

    def describe_snap(self) -> str:
        """Say what `snap` does, as in "the rows, once …"."""
        rounded = ["rounded to the step"] * (self.step is not None)
        return " and ".join(rounded + ["clipped to the range"] * (self.limits is not None))

    def within(self, low: float, high: float) -> "Constraints":
        """Add limits. Those of a column end up crossed if no grid point lies between them."""
        if self.step is None:
            return replace(self, limits=np.array([low, high]))
        ends = np.array([[low], [high]]) if np.ndim(self.step) else np.array([low, high])
        nearest, inward = self._rounded(ends), np.reshape([1, -1], ends.shape)
        # 3 × 1.1 exceeds 3.3 only by rounding, so that grid point counts as the limit itself.
        is_end = np.isclose(nearest, ends, rtol=1e-14, atol=0)
        outside = inward * nearest < inward * ends
        inner = np.where(outside, self._rounded(nearest + inward * self.step), nearest)
        return replace(self, limits=np.where(is_end, ends, inner))

    def of_columns(self, span: slice) -> "Constraints":
        """Return those of one part of a product code."""
        fixed, step, limits = self.fixed, self.step, self.limits
        return Constraints(
            fixed if fixed is None else np.unique(fixed[:, span] + 0.0, axis=0),
            step[span] if isinstance(step, np.ndarray) else step,
            limits[:, span] if limits is not None and limits.ndim == 2 else limits,
        )

    def scaled(self, factors: Floats) -> "Constraints":
        """Return those for columns that are multiplied by these (d,) positive factors."""
        fixed, step, limits = self.fixed, self.step, self.limits
        return Constraints(
            fixed if fixed is None else fixed * factors,
            step if step is None else step * factors,
            limits if limits is None else limits.reshape(2, -1) * factors,
        )

    def snap(self, points: Floats) -> Floats:
        """Return the allowed points nearest to the (n, d) `points`.

        The columns' errors add, so each value is rounded alone. For a centroid, the result is the
        best allowed codeword of its cell.
        """
        rounded = self._rounded(points)
        return rounded if self.limits is None else np.clip(rounded, *self.limits)

    def _rounded(self, points: Floats) -> Floats:
        if self.step is None:
            return points
        steps, per_unit = np.rint(points / self.step) + 0.0, 1 / np.asarray(self.step)
        # 3 ÷ 10 is the 0.3 that a user means, and 3 × 0.1 is not.
        return np.where(per_unit % 1 == 0, steps / per_unit, steps * self.step)

    def without_fixed(self, codebook: Floats) -> Floats:
        """Return the codewords that are not fixed."""
        fixed = set() if self.fixed is None else set(map(tuple, self.fixed.tolist()))
        return codebook[[tuple(codeword) not in fixed for codeword in codebook.tolist()]]

    def join(self, codewords: Floats) -> Floats:
        """Return the fixed codewords, then `codewords`."""
        return codewords if self.fixed is None else np.vstack([self.fixed, codewords])


FREE = Constraints()
