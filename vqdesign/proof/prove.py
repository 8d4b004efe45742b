"""Prove how near the optimum a codebook is, with whichever bound suits the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.check.claim import Claim, proves
from vqdesign.check.step import Step
from vqdesign.check.verdict import Verdict, judge
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.errors import command, either, option
from vqdesign.kernels.nearest import nearest
from vqdesign.proof.advice import with_forecast, with_way_out
from vqdesign.proof.attempts import attempts
from vqdesign.proof.context import BOX_DIMENSIONS, MIN_EPSILON, ProofContext

_SLIGHT = 0.02  # of the gap


@dataclass(frozen=True, kw_only=True, eq=False)
class Proof(Verdict):
    """The verdict on a `codebook`, which is the one given or a better one that the search met.

    `net` holds the net points of the box bound; for the other bounds, the codewords.
    """

    codebook: Floats
    net: Floats


def prove(
    data: TrainingSet, codebook: Floats, epsilon: float, effort: Effort, *, improve: bool
) -> Proof:
    """Bound the least distortion from below, until the codebook is within 1 + epsilon of it.

    With `improve`, a better codebook found on the way takes the place of this one.
    """
    with progress.task("prove", None, "rounds") as task:
        context = ProofContext(data, codebook, epsilon, effort, improve, task)
        # Extreme weights can overflow a search. The check then finds its bound to be poor.
        with np.errstate(all="ignore"):
            for _ in attempts(context):
                if proves(context.ceiling, data.bound_per_vector(context.proven), epsilon):
                    break
    lower_bound = data.bound_per_vector(context.proven)
    found = Claim(
        data.fingerprint, context.codebook, context.measured.distortion, lower_bound, None
    )
    return conclude(
        found, context.ceiling, epsilon, context.proof, partial(_advice, context), context.net
    )


def conclude(
    found: Claim,
    ceiling: float,
    epsilon: float,
    step: Step,
    advise: Callable[[float], str],
    net: Floats | None = None,
) -> Proof:
    """Return the verdict on the claim `found`, which `step` proves.

    `ceiling` is an upper bound on its distortion. If that is not within 1 + epsilon of the lower
    bound, `advise` turns the proven ratio into a line on what would help.
    """
    verdict = judge(found, step, ceiling, epsilon)
    if not verdict.certified:
        verdict = replace(verdict, advice=advise(found.ratio))
    codebook = found.codebook
    return Proof(**vars(verdict), codebook=codebook, net=codebook if net is None else net)


def _advice(context: ProofContext, proven: float) -> str:
    """Say in one line why the proof stopped at the ratio `proven`, and what would help."""
    distinct, design = len(context.data.rows), either(command("design"), "design")
    if context.measured.distortion < 1e-280:
        return "the errors are too small for float64: rescale the data"
    if len(context.codebook) >= distinct:
        return (
            f"a codebook with no distortion exists: run {design}{either(' with', '')} "
            f"{option('k', distinct)}"
        )
    if context.refuted:
        saving = 1 - context.incumbent_sse / context.sse
        cause = (
            f"a codebook with {100 * saving:.3g}% less distortion exists: run {design}, with no "
            "constraints, to get it"
        )
    elif _rounding_loss(context) > context.epsilon * context.incumbent_sse:
        cause = "float64 cannot hold codewords near enough their centroids: centre the data"
    elif proven < 1 + 2 * MIN_EPSILON:
        cause = "rounding hides the rest of the gap: accept this ratio"
    else:
        cause = _stop_cause(context)
    return with_way_out(cause, proven)


def _stop_cause(context: ProofContext) -> str:
    """Say why a search stopped short, and what more effort is forecast to buy."""
    many = context.data.d > BOX_DIMENSIONS
    if context.effort is Effort.BEST:
        loose = f"bounds are loose in {context.data.d} dimensions: use fewer columns"
        return loose if many else "the bound stopped rising"
    if context.gave_up:
        cause = f"twice the work would gain under {context.worthwhile:.0%}"
    elif context.exhausted or many:
        cause = "the work allowed ran out"
    else:
        cause = "the bound stopped rising"
    if not context.outlook:
        return f"{cause}: raise {option('effort')}"
    if (
        context.outlook - context.proven < _SLIGHT * (context.sse - context.proven)
        and not context.exhausted
    ):
        return f"more {option('effort')} is forecast to gain little: accept this ratio"
    foreseen = context.sse / max(context.outlook, context.proven)
    return with_forecast(f"{cause}: raise {option('effort')}", foreseen)


def _rounding_loss(context: ProofContext) -> float:
    """Return the incumbent's error that comes of centroids lying between adjacent floats."""
    data, codewords = context.data, context.incumbent
    labels, _ = nearest(data.rows, codewords)
    masses, loss = np.bincount(labels, data.weights, len(codewords)), 0.0
    for column, places in zip(data.rows.T, codewords.T, strict=True):
        pulls = np.bincount(labels, data.weights * (column - places[labels]), len(codewords))
        shifts = pulls / np.where(masses > 0, masses, 1)
        loss += float((pulls * shifts)[2 * np.abs(shifts) <= np.spacing(np.abs(places))].sum())
    return loss
