"""A whole new kind of code. With one line in `registry.KINDS`, it works everywhere:

"uniform": "tests.codes.toy:from_record",
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.codes.code import Code
from vqdesign.data.validation import as_count, as_vectors
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record


@dataclass(frozen=True, eq=False)
class Uniform(Code):
    """A uniform scalar quantizer: index i of column j stands for low[j] + i × step[j]."""

    low: np.ndarray
    step: np.ndarray
    levels: int

    kind = "uniform"

    @property
    def d(self):
        return len(self.low)

    @property
    def sizes(self):
        return (self.levels,) * self.d

    def encoder(self, slack=0.0):
        def encode(rows):
            nearest = np.rint((rows - self.low) / self.step)
            indices = nearest.clip(0, self.levels - 1).astype(np.int32)
            return indices, np.square(rows - self.decode(indices)).sum(axis=1)

        return encode

    def decode(self, indices, context=None):
        return self.low + indices * self.step

    def record(self):
        return Record(self.kind, {"grid": np.stack([self.low, self.step])}, {"levels": self.levels})


def from_record(record, build):
    grid = as_vectors(record.arrays["grid"], "grid")
    if len(grid) != 2 or grid[1].min() <= 0:
        raise InputError("is damaged: its grid is not a row of lows and a row of positive steps")
    return Uniform(*grid, as_count(record.attributes["levels"], "levels"))
