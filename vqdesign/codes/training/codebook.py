"""Train one codebook, alone or as a table of a larger code."""

from dataclasses import replace

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.codes.training.weighted import in_data_units, relocate_tied, scaled_spec
from vqdesign.constraints import Constraints
from vqdesign.data.dataset import Dataset
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import TooFewRowsError, TooManyCodewordsError, option
from vqdesign.formats.artifacts import Artifacts
from vqdesign.pipeline import Pipeline
from vqdesign.search.local import EXACT_FOR_SCALARS
from vqdesign.search.scalar_rows import optimal_table
from vqdesign.spec import Spec

_BATCH_ROWS = 1 << 20  # more take long enough to want progress and checkpoints


def pipeline_for(data: Dataset, spec: Spec, artifacts: Artifacts | None = None) -> Pipeline:
    """Return the stages of the method that `spec` names."""
    if spec.method == "paper":
        from vqdesign.paper.pipeline import PaperPipeline  # few runs need it

        return PaperPipeline(data, spec, artifacts)
    return Pipeline(data, spec, artifacts)


def check_size(data: Dataset, k: int, constraints: Constraints) -> None:
    """Refuse a K that would need a repeated or an unused codeword."""
    if constraints.free or data.in_memory is None:
        data.check_size(k)
    elif k > (most := len(_lossless(data.in_memory, constraints))):
        what = "distinct rows" + f" once {constraints.describe_snap()}" * constraints.snaps
        fixed = ", the fixed codewords included" if constraints.n_fixed else ""
        raise TooFewRowsError(
            f"{option('k')} is {k}, but the data has only {most} {what}{fixed}; lower {option('k')}"
        )


def train_table(
    data: Dataset, span: slice, spec: Spec, artifacts: Artifacts | None, pad: bool
) -> Floats:
    """Return K codewords for these columns. With `pad`, any that are not needed repeat the last."""
    weights = spec.structure.column_weights
    part, scaled = data.project(span, weights), scaled_spec(spec)
    if not pad:
        check_size(part, spec.k, scaled.constraints)
    if (
        pad
        and part.in_memory
        and len(enough := _lossless(part.in_memory, scaled.constraints)) <= spec.k
    ):
        codewords = np.unique(enough + 0.0, axis=0)
    elif pad and part.in_memory and _suits_batch(part.in_memory, scaled):
        codewords = optimal_table(part.in_memory.rows, part.in_memory.weights, spec.k)
    else:
        codewords = _search(part, scaled, artifacts, pad)
    codewords = in_data_units(codewords, data, span, weights, spec)
    held = data.in_memory
    if not pad and weights is not None and spec.constraints.snaps and held is not None:
        codewords = relocate_tied(codewords, held.rows[:, span].copy(), weights, spec.constraints)
    return np.vstack([codewords, np.repeat(codewords[-1:], spec.k - len(codewords), axis=0)])


def _suits_batch(data: TrainingSet, spec: Spec) -> bool:
    """Whether the stages would only reach the optimal scalar table more slowly."""
    plain = spec.constraints.free and spec.init is None and spec.k > 1 and spec.method == "adaptive"
    return (
        plain and data.d == 1 and len(data.rows) <= _BATCH_ROWS and spec.effort in EXACT_FOR_SCALARS
    )


def _lossless(data: TrainingSet, constraints: Constraints) -> Floats:
    """Return the codebook to which no further codeword could add anything."""
    return (
        data.rows
        if constraints.free
        else training_set(constraints.join(constraints.snap(data.rows))).rows
    )


def _search(data: Dataset, spec: Spec, artifacts: Artifacts | None, pad: bool) -> Floats:
    while True:
        try:
            return pipeline_for(data, spec, artifacts).found.codebook
        except TooManyCodewordsError as error:
            # Rows halfway between grid points can be served as well by fewer codewords.
            if not pad:
                raise
            spec = replace(spec, k=error.enough, init=None)
