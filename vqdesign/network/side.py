"""Turn side information, which is labels or numbers, into levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.data.validation import as_vectors
from vqdesign.errors import InputError, element, option
from vqdesign.wording import listed, quoted

MOST_LEVELS = 256
USUAL_LEVELS = 16


@dataclass(frozen=True, eq=False)
class SideLevels:
    """Level y is labels[y], in ascending order, or else the numbers nearest to codebook[y]."""

    labels: Numbers | None = None
    codebook: Floats | None = None

    def __len__(self) -> int:
        return len(self.codebook if self.labels is None else self.labels)  # type: ignore[arg-type]

    @property
    def is_text(self) -> bool:
        return self.labels is not None and self.labels.dtype.kind == "U"

    @property
    def text_labels(self) -> set[str] | None:
        return set(self.labels.tolist()) if self.labels is not None and self.is_text else None

    def levels(self, side: ArrayLike) -> Indices:
        """Return the level of each row of side information."""
        values = as_side(side)
        if self.labels is None:
            from vqdesign.kernels.nearest import nearest  # labels need no compiler

            assert self.codebook is not None
            if values.dtype.kind == "U" or values.shape[1] != self.codebook.shape[1]:
                raise InputError(
                    f"{option('side')}: this code needs {self.codebook.shape[1]} column(s) of "
                    "numbers; give the ones that it was designed with"
                )
            return nearest(values, self.codebook)[0]
        if values.shape[1] != 1:
            raise InputError(f"{option('side')}: need one column of labels, not {values.shape[1]}")
        given = values[:, 0]
        if self.is_text and given.dtype.kind != "U":
            given = np.array([f"{value:.17g}" for value in given.tolist()])
        if not self.is_text and given.dtype.kind == "U":
            raise InputError(f"{option('side')}: is text, but the code's labels are numbers")
        levels = np.minimum(np.searchsorted(self.labels, given), len(self) - 1)
        for row in np.flatnonzero(self.labels[levels] != given)[:1]:
            advice = "" if self.is_text else f"; for numbers, design with {option('side_levels')}"
            raise InputError(
                f"{element(option('side'), row)}: {_shown(given[row])} is none of the code's "
                f"labels ({listed(list(map(_shown, self.labels)))}){advice}"
            )
        return levels.astype(np.int32)


def _shown(label: Any) -> str:
    return quoted(str(label)) if isinstance(label, str) else f"{label:.17g}"


def as_side(side: ArrayLike, rows: int | None = None) -> Numbers:
    """Return a checked matrix of numbers, or one column of text."""
    try:
        values = np.asarray(side)
    except ValueError as error:
        raise InputError(f"{option('side')}: need rows of equal length") from error
    if values.dtype.kind == "O" and all(isinstance(value, str) for value in values.flat):
        values = values.astype(str)
    if values.dtype.kind not in "US":
        values = as_vectors(side, option("side"))
    elif values.ndim == 1 or values.shape[1:] == (1,):
        values = values.astype(str).reshape(-1, 1)
    else:
        raise InputError(f"{option('side')}: need one column of labels, not shape {values.shape}")
    if rows not in (None, len(values)):
        raise InputError(f"{option('side')}: has {len(values):,} rows, but the input has {rows:,}")
    return values
