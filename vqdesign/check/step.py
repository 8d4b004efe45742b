"""A step of a proof, and the checks on the form of its fields."""

from typing import Any, ClassVar

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.dataset import Dataset
from vqdesign.errors import InputError

STEPS: "dict[str, type[Step]]" = {}


class Step:
    """A frozen dataclass of numbers, arrays and other steps, from which a lower bound follows.

    `class BoxBound(Step, kind="boxes")` lets certificates hold one. That name and the names of the
    fields are part of the file format. Any values of the fields give a true bound or an InputError.
    """

    kind: ClassVar[str]
    for_distribution: ClassVar[bool] = False

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            STEPS.setdefault(kind, cls)  # a later class cannot replace a trusted one

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a rigorous lower bound on the weighted SSE of any k codewords on these rows."""
        raise malformed("a step for rows in memory")

    def distortion_bound(self, data: Dataset, k: int) -> float:
        """Return a rigorous lower bound on the distortion of any k codewords."""
        if (held := data.in_memory) is None:
            raise malformed("a step for a streamed set or a source")
        return held.bound_per_vector(self.bound(held.rows, held.weights, k))


def malformed(need: str) -> InputError:
    return InputError(f"the proof is malformed: it needs {need}")


def require(condition: Any, need: str) -> None:
    """Refuse a proof unless `condition` holds."""
    if not condition:
        raise malformed(need)


def is_array(value: Any, dtype: type, shape: tuple[int | None, ...]) -> bool:
    """Return whether `value` is an array of this type and shape. None stands for any length."""
    return (
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == len(shape)
        and all(wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True))
    )
