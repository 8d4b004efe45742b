"""Train a coarse quantizer, and then any code on its residuals."""

from collections.abc import Callable

from vqdesign.codes.coarse import Coarse
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.tables import transformed
from vqdesign.codes.transformed import Transformed
from vqdesign.data.dataset import Dataset
from vqdesign.data.training import training_set
from vqdesign.errors import option, renaming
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
    first.subtract(residuals, first.encoder()(rows.rows)[0])
    left = training_set(residuals, rows.weights)
    del residuals, rows
    fine = train(left, rest)
    if isinstance(fine, Transformed) and fine.column_weights is not None:
        fine = fine.inner  # the weights go around the whole
    return transformed(
        Coarse((Codebook(first.tables[0]), fine)), shape.column_weights, shape.cosine
    )
