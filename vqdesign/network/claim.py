"""What the certificate of a network code claims. network/bound.py evaluates it."""

from dataclasses import dataclass

import numpy as np

from vqdesign.check.claim import Claim
from vqdesign.check.step import require
from vqdesign.formats.code_file import Record


@dataclass(frozen=True)
class NetworkClaim(Claim, own_field="network"):
    """As `Claim`, but among all codes for one network, with the same levels of side information.

    `codebook` is empty. The code is held as in its own file: a description and named arrays.
    """

    network: str
    names: tuple[str, ...]
    arrays: tuple[np.ndarray, ...]

    holds_codebook = False

    def record(self) -> Record:
        for items, kind in ((self.names, str), (self.arrays, np.ndarray)):
            fits = isinstance(items, tuple) and all(isinstance(item, kind) for item in items)
            require(fits and len(items) == len(self.names), "a name for each array of its code")
        arrays = dict(zip(self.names, self.arrays, strict=True))
        return Record("network", arrays, {"network": self.network})
