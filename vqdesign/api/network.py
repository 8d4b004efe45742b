"""Design a quantizer for a network."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.arguments import METHODS, as_choice, as_effort, as_epsilon
from vqdesign.api.codes import CodeLike, as_code
from vqdesign.api.columns import in_order, names_of, sized
from vqdesign.api.datasets import as_dataset
from vqdesign.api.results import Design, Result, proof_facts
from vqdesign.arrays import LARGEST, Ints
from vqdesign.check.verdict import Verdict
from vqdesign.codes.code import Code
from vqdesign.codes.context import Context
from vqdesign.data.dataset import Dataset
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.data.validation import as_matrix, as_weights
from vqdesign.distributions.sobol import sobol_points
from vqdesign.distributions.source import Source
from vqdesign.errors import SOURCE, InputError, option
from vqdesign.formats.shards import Shards
from vqdesign.kernels.pool import using_threads
from vqdesign.network import reordering, scenarios
from vqdesign.network.channels import Channel
from vqdesign.network.evaluation import NO_COLUMNS, figures, in_memory, joint_rows
from vqdesign.network.model import Network
from vqdesign.network.observation_model import choose_levels
from vqdesign.network.observed_source import ObservedSource
from vqdesign.network.proof import prove_network
from vqdesign.network.samples import Samples
from vqdesign.network.side import as_side
from vqdesign.network.source_design import design_on
from vqdesign.network.training import train

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = """

    x: the (n, d) rows that the encoder sees, or a source. Every scenario also takes:
    side: what the decoders know of each row: n labels, or numbers to quantize to `side_levels`.
    target: the (n, m) rows to rebuild, if not `x`; or, for a source, `noise`: the deviation of
        the Gaussian noise through which the encoder sees it.
    ber, gray, matrix: the channel that each part of the index crosses, as for `channel`.
    weights, epsilon, effort, method, threads: as for `design`.

    Raises InputError, a ValueError, for input that cannot be used.
    """


def _scenario(function: Function) -> Function:
    function.__doc__ = f"{(function.__doc__ or '').rstrip()}{_OPTIONS}"
    return function


@_scenario
def multiresolution(x: Any, k: Any, mix: ArrayLike | None = None, **options: Any) -> Design:
    """Design layers of the sizes `k`. Decoder n gets the first n, and has the weight mix[n]."""
    return _design(partial(scenarios.multiresolution, k, mix), x, **options)


@_scenario
def descriptions(x: Any, k: Any, loss: Any, **options: Any) -> Design:
    """Design packets of the sizes `k`, any of which may be lost.

    loss: a packet's chance of loss; one for each packet; or a table, each row of which has 1
        (received) or 0 (lost) for each packet, then that pattern's probability.
    """
    return _design(partial(scenarios.descriptions, k, loss), x, **options)


@_scenario
def side_info(x: Any, k: int, side: ArrayLike, **options: Any) -> Design:
    """Design k indices for a decoder that also knows `side`, which the encoder never sees."""
    if side is None:
        raise InputError(f"side information needs {option('side')}")
    return _design(partial(scenarios.single, "side-info", k), x, side=side, **options)


@_scenario
def broadcast(x: Any, spec: Mapping[str, Any], **options: Any) -> Design:
    """Design one description, in parts, for receivers that each get some and want some columns.

    spec: such as {"sources": {"a": [1, 2], "b": [3]}, "parts": {"common": 4, "own": 8},
        "receivers": {"one": {"receives": ["common", "own"], "wants": ["a"], "weight": 2}, ...}}.
    """
    return _design(partial(scenarios.broadcast, spec), x, **options)


@_scenario
def channel(x: Any, k: int, ber: float | None = None, **options: Any) -> Design:
    """Design k indices for a channel that flips each bit with the chance `ber`.

    gray: the indices are Gray-coded before they are sent.
    matrix: in place of `ber`, the chance that index i arrives as j, in row i and column j.
    """
    if ber is None and options.get("matrix") is None:
        raise InputError(f"a channel needs {option('ber')} or {option('matrix')}")
    return _design(partial(scenarios.single, "channel", k), x, ber=ber, **options)


@_scenario
def remote(x: Any, k: int, target: ArrayLike | None = None, **options: Any) -> Design:
    """Design k indices for an encoder that sees `x`, and a decoder that wants `target`."""
    if target is None and options.get("noise") is None:
        raise InputError(
            f"a remote source needs {option('target')}, or {option('noise')} with {SOURCE}"
        )
    return _design(partial(scenarios.single, "remote", k), x, target=target, **options)


def _design(
    build: Callable[[int], Network],
    x: Any,
    *,
    weights: ArrayLike | None = None,
    side: ArrayLike | None = None,
    side_levels: int | None = None,
    target: ArrayLike | None = None,
    noise: float | None = None,
    ber: float | None = None,
    gray: bool = False,
    matrix: ArrayLike | None = None,
    epsilon: float | None = None,
    effort: str = "normal",
    method: str = "adaptive",
    threads: int | None = None,
    layout: Mapping[str, Any] | None = None,
) -> Design:
    epsilon = None if epsilon is None else as_epsilon(epsilon)
    level = as_effort(effort).at_least_fast
    paper, carrier = as_choice(method, METHODS, "method") == "paper", Channel(ber, matrix, gray)
    _check_kinds(x, paper, epsilon, noise, side, side_levels, (weights, side, target))
    started, layout = time.perf_counter(), dict(layout or {})
    for role, values in (("side", side), ("target", target)):
        layout |= {f"{role}_columns": names} if (names := names_of(values)) else {}
    data: Samples | ObservedSource
    with using_threads(threads):
        if isinstance(x, Source):
            network, data = carrier.carrying(build(x.d)), ObservedSource(x, float(noise or 0))
            made, held_out = design_on(data, network, level), None
            measured, layout["noise"] = data.measure(made), data.noise
        else:
            levels = None
            if side is not None:
                count = len(as_matrix(x))
                masses = None if weights is None else as_weights(weights, count)
                levels = choose_levels(side := as_side(side, count), masses, side_levels)
            if levels is None and target is None and isinstance(x, Dataset | Shards | str):
                joint = in_memory(as_dataset(x, weights))
                data = Samples(joint, joint.d)
            else:
                joint = joint_rows(x, weights, levels, Context(side=side, target=target))
                data = Samples(joint, as_matrix(x).shape[1], len(levels) if levels else 1)
            network = carrier.carrying(build(data.targets.shape[1]))
            made, measured, held_out = train(
                network, data, levels, level, epsilon if paper else None
            )
        code = replace(made, layout=layout, columns=names_of(x), distortion=measured.distortion)
        overall, facts = figures(code, data, measured)
        facts |= {"epsilon": epsilon, "effort": effort, "method": method}
        facts["held_out_distortion"] = held_out
        seconds, verdict = {"search": time.perf_counter() - started}, None
        if epsilon is not None and facts.get("estimated"):
            advice = f"here the distortion is only an estimate: leave out {option('epsilon')}"
            verdict = Verdict(distortion=measured.distortion, lower_bound=None, advice=advice)
        elif epsilon is not None:
            verdict = prove_network(code, data, measured, epsilon, level)
            seconds["prove"] = time.perf_counter() - started - seconds["search"]
    facts |= proof_facts(verdict)
    return Design(
        code=code,
        **vars(overall),
        held_out_distortion=held_out,
        verdict=verdict,
        facts=facts,
        stage_seconds=seconds,
    )


def _check_kinds(
    x: Any, paper: bool, epsilon: Any, noise: Any, side: Any, side_levels: Any, columns: tuple
) -> None:
    if paper and epsilon is None:
        raise InputError(f"{option('method', 'paper')} needs {option('epsilon')}, such as 0.5")
    if side is None and side_levels is not None:
        raise InputError(f"{option('side_levels')} needs {option('side')}")
    if noise is not None and not (isinstance(noise, Real) and 0 <= float(noise) <= LARGEST):
        raise InputError(f"{option('noise')} must be a number of at least 0, not {noise!r}")
    if not isinstance(x, Source) and noise is not None:
        raise InputError(
            f"{option('noise')} needs {SOURCE}; for rows, give the clean ones as {option('target')}"
        )
    if isinstance(x, Source) and any(column is not None for column in columns):
        raise InputError(NO_COLUMNS)
    if isinstance(x, Source) and paper:
        raise InputError(
            f"{option('method', 'paper')} needs a tiny set of rows for a network; use "
            f"{option('method', 'adaptive')}"
        )


_POINTS, _MOST_VALUES = 1 << 18, 1 << 23  # that stand for a source


@dataclass(frozen=True, kw_only=True, eq=False)
class Reordered(Result):
    """orders[t][i] is the old index of the codeword that now has index i in table t."""

    code: Code = field(repr=False)
    orders: list[Ints] = field(repr=False)
    distortion: float
    distortion_before: float


def reorder(
    codebook: CodeLike,
    x: Any = None,
    *,
    ber: float | None = None,
    gray: bool = False,
    matrix: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    effort: str = "normal",
    threads: int | None = None,
) -> Reordered:
    """Renumber each table's codewords so that a channel's errors cost least. None is changed.

    x: rows or a source that show how often each is sent. Without them all count alike, and the
        distortion is only what the channel adds.
    ber, gray, matrix: as for `channel`.
    """
    started, carrier = time.perf_counter(), Channel(ber, matrix, gray)
    if not carrier.given:
        raise InputError(f"a channel needs {option('ber')} or {option('matrix')}")
    with using_threads(threads):
        x = None if x is None else sized(x)
        code = as_code(codebook, None if x is None else x.d, columns=names_of(x))
        x = in_order(x, code.columns)
        data = None if x is None or isinstance(x, Source) else training_set(x, weights)
        head = data.facts() if data else {}
        if isinstance(x, Source):
            points = sobol_points(x, min(_POINTS, _MOST_VALUES // x.d), "measure")
            data, head = TrainingSet(*points, ""), {**x.facts(), "estimated": True}
        if code.structure is None:
            raise InputError("a network code's indices already suit its network; design it again")
        found = reordering.reorder(code, data, carrier, as_effort(effort).at_least_fast)
    figures: dict[str, Any] = {"distortion": found.after, "distortion_before": found.before}
    facts = {
        **head,
        "d": code.d,
        "k": max(code.sizes),
        **code.facts(),
        **figures,
        **proof_facts(None),
    }
    facts["noiseless_distortion"] = found.noiseless if data else None
    facts["orders"] = [np.asarray(order).tolist() for order in found.orders]
    seconds = {"reorder": time.perf_counter() - started}
    return Reordered(
        code=found.code, orders=found.orders, **figures, facts=facts, stage_seconds=seconds
    )
