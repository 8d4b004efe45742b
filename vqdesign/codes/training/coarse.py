"""Train a coarse quantizer, and then any code on its residuals."""

from collections.abc import Callable

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.coarse import Coarse
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.tables import transformed
from vqdesign.codes.transformed import Transformed
from vqdesign.data.dataset import Dataset
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import option, renaming
from vqdesign.kernels.nearest import nearest
from vqdesign.spec import Spec


def train_coarse(data: Dataset, spec: Spec, train: Callable[[Dataset, Spec], Code]) -> Code:
    """Return the whole code. `train` trains whatever a specification describes.

    The coarse codebook is the one that a plain design gives. The residuals are those of a coreset,
    so a streamed set pays for the large search once, and not again in each pass of the rest.
    """
    rest, shape = spec.fine_stage(), spec.structure
    with renaming("k", option("coarse")):
        first = train(data, spec.coarse_stage())
    rows = data.coreset(max(spec.k * shape.stages, first.sizes[0]), spec.effort)
    residuals = rows.rows.copy()
    lists = first.encoder()(rows.rows)[0]
    first.subtract(residuals, lists)
    if spec.trellis:
        _as_if_unseen(residuals, rows, lists[:, 0], first.tables[0])
    left = training_set(residuals, rows.weights)
    del residuals, rows
    fine = train(left, rest)
    if isinstance(fine, Transformed) and fine.column_weights is not None:
        fine = fine.inner  # the weights go around the whole
    return transformed(
        Coarse((Codebook(first.tables[0]), fine)), shape.column_weights, shape.cosine
    )


def _as_if_unseen(residuals: Floats, data: TrainingSet, lists: Indices, table: Floats) -> None:
    """Make them leave-one-out residuals: each row has pulled its own codeword towards it.

    An outlier often has a codeword to itself. The next one will not, and a trellis that was fitted
    to the smaller residuals would clip it.
    """
    counts = np.bincount(lists, minlength=len(table))
    residuals *= (counts / np.maximum(counts - 1, 1))[lists, None]
    if len(alone := data.rows[counts[lists] == 1]) and len(shared := table[counts > 1]):
        residuals[counts[lists] == 1] = alone - shared[nearest(alone, shared)[0]]
