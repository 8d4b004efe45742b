"""What `at_most` does when the data has fewer distinct rows than K."""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.tables import compose
from vqdesign.codes.training.codebook import train_table
from vqdesign.constraints import Constraints
from vqdesign.data.dataset import Dataset
from vqdesign.spec import Spec


def smaller_codebook(data: Dataset, spec: Spec) -> Code:
    """Return the distinct rows, within any step and range, together with any fixed codewords."""
    constraints = spec.constraints
    rows = data.on_grid(_Rounded(constraints)) if constraints.snaps else data
    table = np.unique(train_table(rows, slice(None), spec, None, pad=True), axis=0)
    # A row halfway between two grid points may leave the one that it rounds to unused.
    used = table[data.measure(compose([table], spec.structure)).counts > 0]
    return compose([np.unique(constraints.join(used), axis=0)], spec.structure)


def smaller_tables(data: Dataset, spec: Spec) -> Spec:
    """Lower the K of a product or residual code to a size that codes every row as well."""
    if (held := data.in_memory) is None:
        return spec
    enough = len(held.rows) + spec.constraints.n_fixed
    return spec if enough >= spec.k else replace(spec, k=enough, init=None)


@dataclass(frozen=True)
class _Rounded:
    constraints: Constraints

    def __call__(self, rows: Floats) -> Floats:
        return self.constraints.snap(rows)
