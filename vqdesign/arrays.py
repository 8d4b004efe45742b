"""The arrays that the package passes around, and the limits on their values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# All but Numbers are C-contiguous.
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Indices = NDArray[np.int32]
Bits = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Numbers = NDArray[Any]  # of any type and layout, as a file or a caller gave them

# Up to this, a weighted sum of squared differences does not overflow.
LARGEST = 1e100
# Above this, it does not vanish.
SMALLEST = 1e-100


def whole_if_possible(weights: ArrayLike) -> Any:
    """Return a weight or a list of them for a report, as integers if all are whole."""
    values = np.asarray(weights, np.float64)
    whole = ((values == np.floor(values)) & (values < 2**63)).all()
    return (values.astype(np.int64) if whole else values).tolist()
