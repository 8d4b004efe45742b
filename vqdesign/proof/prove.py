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
from vqdesign.errors import command, either, option
from vqdesign.kernels.nearest import nearest
from vqdesign.proof.advice import with_way_out
from vqdesign.proof.attempts import BOX_DIMENSIONS, attempts
from vqdesign.proof.goal import FINEST, Goal


@dataclass(frozen=True, kw_only=True, eq=False)
class Proof(Verdict):
    """The verdict on a `codebook`, which is the one given or a better one that the search met.

    `net` holds the net points of the box bound; for the other bounds, the codewords.
    """

    codebook: Floats
    net: Floats


def prove(
    data: TrainingSet, codebook: Floats, epsilon: float, effort: str, *, improve: bool
) -> Proof:
    """Bound the least distortion from below, until the codebook is within 1 + epsilon of it.

    With `improve`, a better codebook found on the way takes the place of this one.
    """
    with progress.task("prove", None, "rounds") as task:
        goal = Goal(data, codebook, epsilon, effort, improve, task)
        # Extreme weights can overflow a search. The check then finds its bound to be poor.
        with np.errstate(all="ignore"):
            for _ in attempts(goal):
                if proves(goal.ceiling, data.bound_per_vector(goal.proven), epsilon):
                    break
    lower_bound = data.bound_per_vector(goal.proven)
    found = Claim(data.fingerprint, goal.codebook, goal.measured.distortion, lower_bound, None)
    return conclude(found, goal.ceiling, epsilon, goal.proof, partial(_advice, goal), goal.net)


def conclude(
    found: Claim,
    ceiling: float,
    epsilon: float,
    node: Step,
    advise: Callable[[float], str],
    net: Floats | None = None,
) -> Proof:
    """Return the proof of `found` by `node`, claiming `epsilon` too if `ceiling` is within it.

    If it is not, `advise` turns the proven ratio into a line on what would help.
    """
    verdict = judge(found, node, ceiling, epsilon)
    if not verdict.certified:
        verdict = replace(verdict, advice=advise(found.ratio))
    codebook = found.codebook
    return Proof(**vars(verdict), codebook=codebook, net=codebook if net is None else net)


def _advice(goal: Goal, proven: float) -> str:
    """Say in one line why the proof stopped at the ratio `proven`, and what would help."""
    distinct, design = len(goal.data.rows), either(command("design"), "design")
    if goal.measured.distortion < 1e-280:
        return "the errors are too small for float64: rescale the data"
    if len(goal.codebook) >= distinct:
        return (
            f"a codebook with no distortion exists: run {design}{either(' with', '')} "
            f"{option('k', distinct)}"
        )
    if goal.refuted:
        saving = 1 - goal.rival_sse / goal.sse
        cause = (
            f"a codebook with {100 * saving:.3g}% less distortion exists: run {design} to get it"
        )
    elif _rounding_loss(goal) > goal.epsilon * goal.rival_sse:
        cause = "float64 cannot hold codewords near enough their centroids: centre the data"
    elif proven < 1 + 2 * FINEST:
        cause = "rounding hides the rest of the gap: accept this ratio"
    elif goal.effort != "best" and (goal.exhausted or goal.data.d > BOX_DIMENSIONS):
        cause = f"the work allowed ran out: raise {option('effort')}"
    elif goal.data.d > BOX_DIMENSIONS:
        cause = f"bounds are loose in {goal.data.d} dimensions: use fewer columns"
    else:
        cause = "the bound stopped rising" + f": try {option('effort', 'best')}" * (
            goal.effort != "best"
        )
    return with_way_out(cause, proven)


def _rounding_loss(goal: Goal) -> float:
    """Return the rival's error that comes of centroids lying between adjacent floats."""
    data, words = goal.data, goal.rival
    labels, _ = nearest(data.rows, words)
    masses, loss = np.bincount(labels, data.weights, len(words)), 0.0
    for column, places in zip(data.rows.T, words.T, strict=True):
        pulls = np.bincount(labels, data.weights * (column - places[labels]), len(words))
        shifts = pulls / np.where(masses > 0, masses, 1)
        loss += float((pulls * shifts)[2 * np.abs(shifts) <= np.spacing(np.abs(places))].sum())
    return loss
