"""Train a product code: its parts' errors add, so each part is trained alone."""

from dataclasses import replace

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.tables import compose
from vqdesign.codes.training.additive import train_stages
from vqdesign.codes.training.codebook import train_table
from vqdesign.codes.training.minibatch import batches
from vqdesign.codes.training.parallel import each_part, quietly
from vqdesign.data.dataset import Dataset
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.formats.artifacts import Artifacts
from vqdesign.spec import Spec

_ROWS_PER_CODEWORD = 256  # in the sample of a long set
_FEWEST_SAMPLED = 1 << 14


def train_parts(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Return a code of one or more parts, each a codebook or a sum of stages."""
    structure = spec.structure
    if data.in_memory and structure.parts > 1 and structure.stages == 1:
        data = _sample_if_long(data.in_memory, spec)
    # Residuals are computed row by row, so a distribution gives a sample.
    rows = data.coreset(spec.k * structure.stages, spec.effort) if structure.stages > 1 else None

    def train(number: int) -> tuple[Floats, ...]:
        span, own = structure.spans[number * structure.stages], spec.part(number)
        if rows is not None:
            return train_stages(rows.project(span), own, artifacts).tables
        return (train_table(data, span, own, artifacts, pad=structure.parts > 1 or spec.padded),)

    return compose(sum(each_part("design", train, range(structure.parts)), ()), structure)


def _sample_if_long(data: TrainingSet, spec: Spec) -> TrainingSet:
    """Below normal effort, spare each part the sorting and searching of all the rows.

    A uniform sample would miss rare far rows. So a rough code is tried on every row first, and the
    rows that it serves worst are drawn most.
    """
    size = max(_ROWS_PER_CODEWORD * spec.k, _FEWEST_SAMPLED)
    is_quick = spec.effort.at_least_fast is Effort.FAST
    if not is_quick or spec.init or not spec.constraints.free or len(data.rows) < 3 * size:
        return data

    def sample(count: int, errors: Floats | None) -> TrainingSet:
        rows, shares = next(batches(data, count, errors))
        return training_set(rows, shares * data.total_weight)

    with quietly():
        rough = train_parts(sample(size // 16, None), replace(spec, effort=Effort.DRAFT), None)
    encode, slabs = rough.encoder(), range(0, len(data.rows), _FEWEST_SAMPLED)
    errors = [encode(data.rows[start : start + _FEWEST_SAMPLED])[1] for start in slabs]
    return sample(size, np.concatenate(errors))
