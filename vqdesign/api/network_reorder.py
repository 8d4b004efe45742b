"""Reorder a code's indices for a noisy channel."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.arguments import as_effort
from vqdesign.api.codes import CodeLike, as_code
from vqdesign.api.columns import in_order, names_of, sized
from vqdesign.api.results import Result, proof_facts
from vqdesign.arrays import Ints
from vqdesign.codes.code import Code
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.distributions.sobol import sobol_points
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError
from vqdesign.kernels.pool import using_threads
from vqdesign.network import renumber as reordering
from vqdesign.network.channels import Channel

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
        raise InputError("a channel needs --ber or --matrix")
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
