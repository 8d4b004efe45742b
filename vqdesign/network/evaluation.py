"""Prepare a caller's data for a network code, measure the code on it, and report the figures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import whole_if_possible
from vqdesign.codes.context import Context
from vqdesign.codes.facts import cell_balance, entropy, overview, rate, snr_db
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.data.validation import as_matrix, as_vectors, as_weights
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError, either, option
from vqdesign.formats.shards import Shards
from vqdesign.network.code import NetworkCode
from vqdesign.network.decoder import check_needed
from vqdesign.network.encoder import DecoderErrors, NetworkEncoder
from vqdesign.network.observed_source import ObservedSource
from vqdesign.network.samples import Samples
from vqdesign.network.side import SideLevels, as_side

NO_COLUMNS = (
    f"a source has no columns for {option('side')}, {option('target')} or {option('weights')}; "
    f"give {either('rows', 'a file')}"
)


def joint_rows(
    x: Any, weights: ArrayLike | None, levels: SideLevels | None, context: Context
) -> TrainingSet:
    """Join the rows with their targets and side levels, as `Samples.joint` holds them."""
    side, target = context.side, context.target
    if levels is None and target is None:
        return training_set(x, weights)
    columns = [as_vectors(x)]
    count = len(columns[0])
    if target is not None:
        columns.append(as_vectors(target, option("target")))
        if len(columns[1]) != count:
            raise InputError(
                f"{option('target')}: has {len(columns[1]):,} rows, but the input has {count:,}"
            )
    if levels is not None:
        assert side is not None
        values, own = as_side(side, count), np.zeros((count, 1))
        kept = slice(None) if weights is None else as_weights(weights, count) > 0
        own[kept, 0] = levels.levels(values[kept])
        columns += [own] * (len(levels) > 1)
    return training_set(np.hstack(columns), weights)


def in_memory(data: Dataset) -> TrainingSet:
    if data.in_memory is None:
        raise InputError("a network needs its rows in memory; give them as an array")
    return data.in_memory


def figures(
    code: NetworkCode, data: Samples | ObservedSource, measured: DecoderErrors
) -> tuple[Measurement, dict[str, Any]]:
    """Return the weighted distortion with each part's counts in turn, and the report's fields."""
    network, distortion = code.network, measured.distortion
    wanted = {decoder.columns for decoder in network.decoders}
    spreads = {columns: data.variance(columns) for columns in wanted}
    variance = network.objective([spreads[decoder.columns] for decoder in network.decoders])
    width = network.objective([len(decoder.columns) for decoder in network.decoders])
    counts = [[whole_if_possible(count) for count in part.tolist()] for part in measured.counts]
    each = list(zip(network.decoders, measured.distortions, measured.unused, strict=True))
    facts = {
        **data.facts(code),
        **code.facts(),
        "side_levels": len(code.side) if code.side else None,
        "distortion": distortion,
        "distortion_per_sample": distortion / width,
        "snr_db": snr_db(variance, distortion),
        "rate": rate(code),
        "entropy": sum(map(entropy, measured.counts)),
        "counts": counts if len(counts) > 1 else counts[0],
        **cell_balance(measured.counts),
        **overview(code),
        "unused": sum(part.count(0) for part in counts),
        "decoders": [
            {"name": decoder.name, "weight": decoder.weight, "distortion": error, "unused": unused}
            for decoder, error, unused in each
        ],
    }
    return Measurement(distortion, np.concatenate(measured.counts)), facts


def join_context(
    code: NetworkCode, x: Any, weights: ArrayLike | None, context: Context
) -> tuple[Any, ArrayLike | None]:
    """As `Code.join_context`. `x` is named rows, an array, files or a dataset."""
    side, target = context.side, context.target
    if isinstance(x, Source):
        if weights is not None or side is not None or target is not None:
            raise InputError(NO_COLUMNS)
        if code.side or (code.estimator and not code.layout.get("noise")):
            raise InputError("this code needs side or target columns, which a source lacks")
    else:
        check_needed(side, code.side, option("side"))
        check_needed(target, code.estimator, option("target"))
    is_array = not isinstance(x, Dataset | Shards)
    if (d := as_matrix(x).shape[1] if is_array else x.d) != code.d:
        raise InputError(f"the code has {code.d} columns, but the vectors have {d}")
    if not is_array:
        if side is not None or target is not None:
            raise InputError("with side information or a target, give the rows as an array")
        return x, weights
    joint = joint_rows(x, weights, code.side, context)
    if code.estimator:
        given, needed = joint.d - d - (code.level_count > 1), code.estimator.values.shape[1]
        if given != needed:
            raise InputError(f"the target has {given} columns, but needs {needed}")
    return joint, None


def measure(code: NetworkCode, data: Dataset) -> tuple[Samples | ObservedSource, DecoderErrors]:
    """Return the data from `join_context` with the roles of its columns, and the code's errors."""
    if isinstance(data, Source):
        observed = ObservedSource(data, float(code.layout.get("noise", 0)))
        return observed, observed.measure(code)
    samples = Samples(in_memory(data), code.width, code.level_count)
    return samples, NetworkEncoder(code).measure([samples])
