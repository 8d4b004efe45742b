"""Reverse water-filling: how Gaussian axes best share a rate (Cover and Thomas, section 10.3.3).

Each axis is left with the same error, the water level, unless its variance is below that.
"""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.elementary import binary_logarithms, power_of_2


def water_level(variances: Floats, shares: Floats, rate: float) -> float:
    """Return the level for `rate` bits per vector. An axis is in this share of the vectors."""
    order = np.argsort(-variances, kind="stable")
    logs, shares = binary_logarithms(variances[order].clip(1e-280)), shares[order]
    # With the first m axes coded, log₂ of the level is their mean less twice the bits of each.
    levels = (np.cumsum(shares * logs) - 2 * rate) / np.cumsum(shares)
    return power_of_2(max(float(levels.max()), -1100))
