"""Train the code that a specification describes, by handing each feature to its own module.

A feature that wraps another code, such as a coarse table or a rotation, gets `train` to call for
the code inside.
"""

from dataclasses import replace
from functools import partial

from vqdesign.codes.code import Code
from vqdesign.codes.facts import largest_cell
from vqdesign.codes.tables import compose, transformed
from vqdesign.codes.training.at_most import smaller_codebook, smaller_tables
from vqdesign.codes.training.balanced import balance_code
from vqdesign.codes.training.banded import band_sampler, train_in_bands
from vqdesign.codes.training.coarse import train_coarse
from vqdesign.codes.training.codebook import check_size, pipeline_for
from vqdesign.codes.training.product import train_parts
from vqdesign.codes.training.spherical import train_spherical
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.errors import TooFewRowsError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.limits import check_code_size
from vqdesign.spec import Spec
from vqdesign.stopwatch import Stopwatch

# A code, and its measurement if training has made one on the way.
Trained = tuple[Code, Measurement | None]


def train(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Return the code. It is no worse than any that the specification gives to start from."""
    return train_measured(data, spec, artifacts, Stopwatch())[0]


def train_measured(
    data: Dataset, spec: Spec, artifacts: Artifacts | None, watch: Stopwatch
) -> Trained:
    """As `train`. The features come in order, from the outermost."""
    structure = spec.structure
    if structure.coarse:
        code = train_coarse(data, spec, partial(_train_stage, artifacts=artifacts))
        return _or_initial(data, spec, code), None
    if spec.balance is not None:
        return _train_balanced(data, spec, artifacts, watch)
    if structure.cosine and structure.tables == 1 and not spec.bits:
        found = train_spherical(data, spec, artifacts)
        return compose([found.codebook], structure), found.measured
    if structure.cosine:
        inner = train(data, replace(spec, structure=structure.fine), artifacts)
        return transformed(inner, None, cosine=True), None
    if spec.trellis:
        from vqdesign.codes.training.trellis import train_trellis  # few runs need it

        return train_trellis(data, spec), None
    if data.in_memory is None:
        data.check_size(spec.k, structure.stages)
    if spec.rotate:
        from vqdesign.codes.training.rotated import train_rotated  # likewise

        return train_rotated(data, spec, partial(train, artifacts=artifacts)), None
    return _train_tables(data, spec, artifacts), None


def _train_balanced(
    data: Dataset, spec: Spec, artifacts: Artifacts | None, watch: Stopwatch
) -> Trained:
    """Train one table, and balance it. That measures it, so the training need not."""
    plain = replace(spec, balance=None, measure=False)
    rough: Measurement | None
    if spec.structure.is_bare:
        check_size(data, spec.k, spec.constraints)
        found = pipeline_for(data, plain, artifacts).found
        code, rough = compose([found.codebook], spec.structure), found.measured
    else:
        code, rough = train_measured(data, plain, artifacts, watch)
    watch.lap("search")
    code, measured = balance_code(data, code, spec, rough)
    watch.lap("balance")
    # The initial code may win, and a proof needs the very figure that `Dataset.measure` gives.
    is_final = spec.init is None and spec.epsilon is None
    return _or_initial(data, spec, code), measured if is_final else None


def _train_tables(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Train a plain, product or residual code."""
    structure, held = spec.structure, data.in_memory
    if structure.tables == 1:
        return train_parts(data, spec, artifacts)
    width, rows = data.d + structure.parts, len(held.rows) if held else None
    check_code_size(spec.k, structure.stages, width, structure.beam, rows)
    if sampler := band_sampler(data, spec):
        code = train_in_bands(data, sampler, spec, artifacts)
    else:
        code = train_parts(data, spec, artifacts)
    return code if held else _or_initial(data, spec, code)


def _train_stage(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Code:
    """As `train`, for the coarse table or for the code behind it."""
    if spec.at_most and spec.padded:
        spec = smaller_tables(data, spec)
    try:
        return train(data, spec, artifacts)
    except TooFewRowsError:
        if not spec.at_most:
            raise
    return smaller_codebook(data, spec)


def _or_initial(data: Dataset, spec: Spec, code: Code) -> Code:
    """What is better on a sample, or stage by stage, need not be better on the whole."""
    if spec.init is None or not spec.constraints.free:
        return code

    def rank(each: Code) -> tuple[float, float]:
        """Balance comes first, as far as it is asked for."""
        measured = data.measure(each)
        largest = largest_cell(measured.counts[: each.sizes[0]])
        return max(largest, spec.balance) if spec.balance else 0, measured.distortion

    return min(code, compose(spec.init, spec.structure), key=rank)
