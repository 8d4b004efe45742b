"""What a codebook must obey besides its size."""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats


@dataclass(frozen=True)
class Constraints:
    """Codewords that are given (`fix`), and a grid for the others (`step`)."""

    fixed: Floats | None = None  # (n_fixed, d): distinct codewords that must be in the codebook
    step: float | Floats | None = None  # the grid's spacing: one number, or one for each column

    @property
    def n_fixed(self) -> int:
        return 0 if self.fixed is None else len(self.fixed)

    @property
    def free(self) -> bool:
        """Whether nothing is constrained."""
        return not self.n_fixed and self.step is None

    def snap(self, points: Floats) -> Floats:
        """Return the grid points nearest to the (n, d) `points`, or those if there is no grid."""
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
