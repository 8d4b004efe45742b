"""Design a quantizer for a network: a function for each scenario, and `_design` for them all.

Scenarios combine, so each function takes every option. They spell them out for `help` to show.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from vqdesign.api.arguments import METHODS, as_choice, as_effort, as_epsilon, as_number
from vqdesign.api.columns import names_of
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.results import Design, proof_facts
from vqdesign.arrays import LARGEST
from vqdesign.check.verdict import Verdict
from vqdesign.codes.context import Context
from vqdesign.data.dataset import Dataset
from vqdesign.data.validation import as_matrix, as_weights
from vqdesign.distributions.source import Source
from vqdesign.errors import SOURCE, InputError, option
from vqdesign.formats.shards import Shards
from vqdesign.kernels.pool import using_threads
from vqdesign.network import scenarios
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
from vqdesign.stopwatch import Stopwatch

Sizes = int | Sequence[int]


def _shared(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that `_design` takes by name."""
    _build, _x, *names = inspect.signature(_design).parameters
    return {name: arguments[name] for name in names}


@shared_parameters
def multiresolution(
    x: Vectors,
    k: Sizes,
    mix: ArrayLike | None = None,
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
    """Design a code in layers, any first few of which can be decoded (successive refinement).

    Parameters
    ----------
    {network_x}
    k : list of int
        The size of each layer. Decoder n gets the first n layers.
    mix : list of float, optional
        The weight of each decoder in the distortion. By default, they are equal.
    {hidden_from_encoder}
    {channel}
    {weights}
    {epsilon}
    {effort}
    {method}
    {threads}
    {layout}

    Returns
    -------
    {network_design}

    Examples
    --------
    >>> x = np.arange(8.0)[:, None]
    >>> result = vqdesign.multiresolution(x, [2, 2])
    >>> result.distortions
    {'layer 1': 1.25, 'layer 2': 0.25}
    >>> vqdesign.decode(vqdesign.encode([[7.0]], result), result, layers=1).tolist()
    [[5.5]]
    """
    return _design(partial(scenarios.multiresolution, k, mix), x, **_shared(locals()))


@shared_parameters
def descriptions(
    x: Vectors,
    k: Sizes,
    loss: ArrayLike,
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
    """Design a code in packets, any of which may be lost (multiple descriptions).

    Parameters
    ----------
    {network_x}
    k : list of int
        The size of each packet. There is a decoder for each set of packets that may arrive.
    loss : float, list of float, or array of shape (patterns, packets + 1)
        The probability that a packet is lost, for all or for each. Or a table, each row of which
        has 1 (received) or 0 (lost) for each packet, then the probability of that pattern.
    {hidden_from_encoder}
    {channel}
    {weights}
    {epsilon}
    {effort}
    {method}
    {threads}
    {layout}

    Returns
    -------
    {network_design}

    Examples
    --------
    >>> x = np.arange(8.0)[:, None]
    >>> result = vqdesign.descriptions(x, [2, 2], loss=0.1)
    >>> list(result.distortions)
    ['packets 1+2', 'packets 1', 'packets 2', 'no packets']
    >>> vqdesign.decode([[-1, -1]], result).tolist()  # with both lost, the mean
    [[3.5]]
    """
    return _design(partial(scenarios.descriptions, k, loss), x, **_shared(locals()))


@shared_parameters
def side_info(
    x: Vectors,
    k: int,
    side: ArrayLike,
    *,
    weights: ArrayLike | None = None,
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
    """Design a code for a decoder that knows something the encoder does not (Wyner–Ziv coding).

    Parameters
    ----------
    {network_x}
    k : int
        The number of indices.
    {hidden_from_encoder}
    {channel}
    {weights}
    {epsilon}
    {effort}
    {method}
    {threads}
    {layout}

    Returns
    -------
    {network_design}

    Examples
    --------
    >>> x = np.arange(8.0)[:, None]
    >>> side = ["low"] * 4 + ["high"] * 4
    >>> result = vqdesign.side_info(x, 2, side)
    >>> vqdesign.decode(vqdesign.encode(x, result), result, side=side).ravel().tolist()
    [0.5, 0.5, 2.5, 2.5, 4.5, 4.5, 6.5, 6.5]
    """
    if side is None:
        raise InputError(f"side information needs {option('side')}")
    return _design(partial(scenarios.single, "side-info", k), x, **_shared(locals()))


@shared_parameters
def broadcast(
    x: Vectors,
    spec: Mapping[str, Any],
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
    """Design an index in parts, for receivers that each get some parts and want some columns.

    Parameters
    ----------
    {network_x}
    spec : mapping
        "sources" maps names to columns, counted from 1, and "parts" maps names to sizes.
        "receivers" maps each name to the parts that it "receives", the sources that it "wants",
        and its "weight", which is 1 by default.
    {hidden_from_encoder}
    {channel}
    {weights}
    {epsilon}
    {effort}
    {method}
    {threads}
    {layout}

    Returns
    -------
    {network_design}

    Examples
    --------
    >>> x = [[0, 0], [0, 4], [2, 0], [2, 4]]
    >>> spec = {
    ...     "sources": {"a": [1], "b": [2]},
    ...     "parts": {"common": 2, "extra": 2},
    ...     "receivers": {
    ...         "near": {"receives": ["common", "extra"], "wants": ["a", "b"]},
    ...         "far": {"receives": ["common"], "wants": ["b"]},
    ...     },
    ... }
    >>> result = vqdesign.broadcast(x, spec)
    >>> vqdesign.decode(vqdesign.encode(x, result), result, receiver="far").tolist()
    [[0.0], [4.0], [0.0], [4.0]]
    """
    return _design(partial(scenarios.broadcast, spec), x, **_shared(locals()))


@shared_parameters
def channel(
    x: Vectors,
    k: int,
    ber: float | None = None,
    *,
    weights: ArrayLike | None = None,
    side: ArrayLike | None = None,
    side_levels: int | None = None,
    target: ArrayLike | None = None,
    noise: float | None = None,
    gray: bool = False,
    matrix: ArrayLike | None = None,
    epsilon: float | None = None,
    effort: str = "normal",
    method: str = "adaptive",
    threads: int | None = None,
    layout: Mapping[str, Any] | None = None,
) -> Design:
    """Design a code whose index crosses a noisy channel (channel-optimised VQ).

    Give `ber` or `matrix`.

    Parameters
    ----------
    {network_x}
    k : int
        The number of indices. On a bad channel, the best code leaves some unused.
    {hidden_from_encoder}
    {channel}
    {weights}
    {epsilon}
    {effort}
    {method}
    {threads}
    {layout}

    Returns
    -------
    {network_design}

    Examples
    --------
    >>> result = vqdesign.channel([[-1.0], [1.0]], 2, ber=0.1)
    >>> vqdesign.decode(vqdesign.encode([[1.0]], result), result).round(6).tolist()  # it hedges
    [[0.8]]
    """
    if ber is None and matrix is None:
        raise InputError(f"a channel needs {option('ber')} or {option('matrix')}")
    return _design(partial(scenarios.single, "channel", k), x, **_shared(locals()))


@shared_parameters
def remote(
    x: Vectors,
    k: int,
    target: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    side: ArrayLike | None = None,
    side_levels: int | None = None,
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
    """Design a code for an encoder that sees only a noisy copy of what the decoder wants.

    This is remote, or noisy, source coding. Give `target` with rows, or `noise` with a source.

    Parameters
    ----------
    {network_x}
    k : int
        The number of indices.
    {hidden_from_encoder}
    {channel}
    {weights}
    {epsilon}
    {effort}
    {method}
    {threads}
    {layout}

    Returns
    -------
    {network_design}

    Examples
    --------
    >>> result = vqdesign.remote([[0], [0], [1], [1]], 2, target=[[10], [12], [20], [22]])
    >>> vqdesign.decode(vqdesign.encode([[0], [1]], result), result).tolist()
    [[11.0], [21.0]]
    """
    if target is None and noise is None:
        raise InputError(
            f"a remote source needs {option('target')}, or {option('noise')} with {SOURCE}"
        )
    return _design(partial(scenarios.single, "remote", k), x, **_shared(locals()))


def _design(
    build: Callable[[int], Network],
    x: Any,
    *,
    weights: ArrayLike | None,
    side: ArrayLike | None,
    side_levels: int | None,
    target: ArrayLike | None,
    noise: float | None,
    ber: float | None,
    gray: bool,
    matrix: ArrayLike | None,
    epsilon: float | None,
    effort: str,
    method: str,
    threads: int | None,
    layout: Mapping[str, Any] | None,
) -> Design:
    """Design, measure and prove. `build` gives the network for a target of that many columns."""
    epsilon = None if epsilon is None else as_epsilon(epsilon)
    level = as_effort(effort).at_least_fast
    paper, carrier = as_choice(method, METHODS, "method") == "paper", Channel(ber, matrix, gray)
    _check_kinds(x, paper, epsilon, noise, side, side_levels, (weights, side, target))
    watch, layout = Stopwatch(), dict(layout or {})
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
        watch.lap("search")
        verdict = None
        if epsilon is not None and facts.get("estimated"):
            advice = f"here the distortion is only an estimate: leave out {option('epsilon')}"
            verdict = Verdict.unproven(measured.distortion, advice)
        elif epsilon is not None:
            verdict = prove_network(code, data, measured, epsilon, level)
            watch.lap("prove")
    facts |= proof_facts(verdict)
    return Design(
        code=code,
        **vars(overall),
        held_out_distortion=held_out,
        verdict=verdict,
        facts=facts,
        stage_seconds=watch.seconds,
    )


def _check_kinds(
    x: Any, paper: bool, epsilon: Any, noise: Any, side: Any, side_levels: Any, columns: tuple
) -> None:
    if paper and epsilon is None:
        raise InputError(f"{option('method', 'paper')} needs {option('epsilon')}, such as 0.5")
    if side is None and side_levels is not None:
        raise InputError(f"{option('side_levels')} needs {option('side')}")
    if noise is not None:
        as_number(noise, option("noise"), "a number of at least 0", lambda n: 0 <= n <= LARGEST)
    if not isinstance(x, Source):
        if noise is not None:
            raise InputError(
                f"{option('noise')} needs {SOURCE}; for rows, give the clean ones as "
                f"{option('target')}"
            )
    elif any(column is not None for column in columns):
        raise InputError(NO_COLUMNS)
    elif paper:
        raise InputError(
            f"{option('method', 'paper')} needs a tiny set of rows for a network; use "
            f"{option('method', 'adaptive')}"
        )
