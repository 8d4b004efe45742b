"""`evaluate` for a network code, and the figures that its design and its proof also report."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from vqdesign.api.codes import as_code
from vqdesign.api.datasets import as_dataset
from vqdesign.api.facts import entropy, rate, snr_db
from vqdesign.api.network_coding import check_needed, in_role
from vqdesign.api.results import Evaluation, proof_facts
from vqdesign.arrays import whole_if_possible
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.data.validation import as_vectors, as_weights
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError
from vqdesign.formats.shards import Shards
from vqdesign.kernels.moments import moments
from vqdesign.network.encoder import Measured, NetworkEncoder
from vqdesign.network.observed import Observed
from vqdesign.network.record import Networked
from vqdesign.network.samples import Samples, take
from vqdesign.network.side import Side, as_side
from vqdesign.streaming.dataset import StreamedSet

NO_COLUMNS = "a source has no columns for --side, --target or --weights; give a file"


@dataclass(frozen=True, kw_only=True, eq=False)
class NetworkEvaluation(Evaluation):
    """`distortion` weighs the `distortions` of the decoders. `counts` has each part's in turn."""

    distortions: dict[str, float]


def as_samples(x: Any, weights: Any, levels: Side | None, side: Any, target: Any) -> Samples:
    """Join the rows with their targets and side levels, in canonical form."""
    if levels is None and target is None:
        listed = isinstance(x, Shards | StreamedSet | str)
        data = as_dataset(x, weights) if listed else training_set(x, weights)
        if not isinstance(data, TrainingSet):
            raise InputError("a network needs its rows in memory; give them as an array")
        return Samples(data, data.d)
    columns = [as_vectors(x)]
    count, width = columns[0].shape
    if target is not None:
        columns.append(as_vectors(target, "target"))
        if len(columns[1]) != count:
            raise InputError(f"target: has {len(columns[1]):,} rows, but the input has {count:,}")
    if levels is not None:
        values, own = as_side(side, count), np.zeros((count, 1))
        kept = slice(None) if weights is None else as_weights(weights, count) > 0
        own[kept, 0] = levels.levels(values[kept])
        columns += [own] * (len(levels) > 1)
    return Samples(training_set(np.hstack(columns), weights), width, len(levels) if levels else 1)


def network_figures(
    code: Networked, data: Samples | Observed, measured: Measured
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the fields of a `NetworkEvaluation`, and those of its report."""
    network, distortion = code.network, measured.distortion
    wanted = {decoder.columns for decoder in network.decoders}
    if isinstance(data, Observed):
        head = {**data.source.facts(), "estimated": not data.integrates(code)}
        head |= {"noise": data.noise} if data.noise else {}
        spreads = {columns: float(data.source.variances[list(columns)].sum()) for columns in wanted}
    else:
        head, total = {**data.joint.facts(), "d": code.width}, data.joint.total_weight
        spreads = {c: moments(take(data.wanted, c), data.weights)[1] / total for c in wanted}
    variance = network.objective([spreads[decoder.columns] for decoder in network.decoders])
    width = network.objective([len(decoder.columns) for decoder in network.decoders])
    counts = [[whole_if_possible(count) for count in part.tolist()] for part in measured.counts]
    each = list(zip(network.decoders, measured.distortions, measured.unused, strict=True))
    facts = {
        **head,
        **code.facts(),
        "side_levels": len(code.side) if code.side else None,
        "distortion": distortion,
        "distortion_per_sample": distortion / width,
        "snr_db": snr_db(variance, distortion),
        "rate": rate(code),
        "entropy": sum(map(entropy, measured.counts)),
        "counts": counts if len(counts) > 1 else counts[0],
        "unused": sum(part.count(0) for part in counts),
        "decoders": [
            {"name": decoder.name, "weight": decoder.weight, "distortion": error, "unused": unused}
            for decoder, error, unused in each
        ],
    }
    named = {decoder.name: error for decoder, error, _ in each}
    return {
        "distortion": distortion,
        "distortions": named,
        "counts": np.concatenate(measured.counts),
    }, facts


def as_given(x: Any, code: Networked, weights: Any, side: Any, target: Any) -> Samples | Observed:
    """Return the rows or the source, with the columns that the code needs."""
    if isinstance(x, Source):
        if weights is not None or side is not None or target is not None:
            raise InputError(NO_COLUMNS)
        data, width = Observed(x, float(code.layout.get("noise", 0))), x.d
        if code.side or (code.estimator and not data.noise):
            raise InputError("this code needs side or target columns, which a source lacks")
        as_code(code, width)
        return data
    check_needed(side, code.side, "--side")
    check_needed(target, code.estimator, "--target")
    if isinstance(x, TrainingSet) and (side is not None or target is not None):
        raise InputError("with side information or a target, give the rows as an array")
    side, target = in_role(side, code, "side"), in_role(target, code, "target")
    samples = as_samples(x, weights, code.side, side, target)
    as_code(code, samples.width)
    width = code.estimator.values.shape[1] if code.estimator else code.width
    if samples.wanted.shape[1] != width:
        raise InputError(f"the target has {samples.wanted.shape[1]} columns, but needs {width}")
    return samples


def measure_on(data: Samples | Observed, code: Networked) -> Measured:
    return (
        data.measure(code) if isinstance(data, Observed) else NetworkEncoder(code).measure([data])
    )


def evaluate_network(
    x: Any, code: Networked, weights: Any, side: Any, target: Any
) -> NetworkEvaluation:
    started, data = time.perf_counter(), as_given(x, code, weights, side, target)
    fields, facts = network_figures(code, data, measure_on(data, code))
    seconds = {"evaluate": time.perf_counter() - started}
    return NetworkEvaluation(**fields, facts=facts | proof_facts(None), stage_seconds=seconds)
