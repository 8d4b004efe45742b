"""Train a product code: its parts' errors add, so each part is trained alone."""

from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.tables import compose
from vqdesign.codes.training.additive import train_stages
from vqdesign.codes.training.codebook import train_table
from vqdesign.codes.training.parallel import each_part
from vqdesign.data.dataset import Dataset
from vqdesign.formats.artifacts import Artifacts
from vqdesign.spec import Spec


def train_parts(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Return a code of one or more parts, each a codebook or a sum of stages."""
    structure = spec.structure
    # Residuals are computed row by row, so a distribution gives a sample.
    rows = data.coreset(spec.k * structure.stages, spec.effort) if structure.stages > 1 else None

    def train(number: int) -> tuple[Floats, ...]:
        span, own = structure.spans[number * structure.stages], spec.part(number)
        if rows is not None:
            return train_stages(rows.project(span), own, artifacts).tables
        return (train_table(data, span, own, artifacts, pad=structure.parts > 1 or spec.padded),)

    return compose(sum(each_part("design", train, range(structure.parts)), ()), structure)
