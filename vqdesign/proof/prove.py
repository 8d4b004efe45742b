"""Prove how near the optimum a codebook is, with whichever bound suits the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.check.certificate import Certificate
from vqdesign.check.claim import Claim, Node, per_vector, proves, ratio
from vqdesign.data.training import TrainingSet
from vqdesign.kernels.nearest import nearest
from vqdesign.proof.advice import with_way_out
from vqdesign.proof.attempts import BOX_DIMENSIONS, attempts
from vqdesign.proof.goal import FINEST, Goal


@dataclass(frozen=True, eq=False)
class Proof:
    """`distortion` and `lower_bound` are per vector. `advice` is empty when `certified`.

    `net` holds the net points of the box bound; for the other bounds, the codewords.
    """

    codebook: Floats
    distortion: float
    lower_bound: float
    certified: bool
    advice: str
    net: Floats
    certificate_bytes: bytes

    @property
    def ratio(self) -> float:
        return ratio(self.distortion, self.lower_bound)

    @property
    def certificate(self) -> Certificate:
        return Certificate.from_bytes(self.certificate_bytes)

    def verdict(self) -> dict[str, Any]:
        """Return the fields that a result and its report take from a proof."""
        outcome = {"certified": self.certified, "advice": self.advice or None}
        return {"lower_bound": self.lower_bound, "ratio": self.ratio, **outcome}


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
                if proves(goal.ceiling, per_vector(data, goal.proven), epsilon):
                    break
    lower_bound = per_vector(data, goal.proven)
    found = Claim(data.fingerprint, goal.codebook, goal.measured.distortion, lower_bound, None)
    return conclude(found, goal.ceiling, epsilon, goal.proof, partial(_advice, goal), goal.net)


def conclude(
    found: Claim,
    ceiling: float,
    epsilon: float,
    node: Node,
    advise: Callable[[float], str],
    net: Floats | None = None,
) -> Proof:
    """Return the proof of `found` by `node`, claiming `epsilon` too if `ceiling` is within it.

    If it is not, `advise` turns the proven ratio into a line on what would help.
    """
    certified = proves(ceiling, found.lower_bound, epsilon)
    claim = replace(found, epsilon=epsilon if certified else None)
    return Proof(
        claim.codebook,
        claim.distortion,
        claim.lower_bound,
        certified,
        "" if certified else advise(claim.ratio),
        claim.codebook if net is None else net,
        Certificate(claim, node).to_bytes(),
    )


def _advice(goal: Goal, proven: float) -> str:
    """Say in one line why the proof stopped at the ratio `proven`, and what would help."""
    distinct = len(goal.data.rows)
    if goal.measured.distortion < 1e-280:
        return "the errors are too small for float64: rescale the data"
    if len(goal.codebook) >= distinct:
        return f"a codebook with no distortion exists: run design -k {distinct}"
    if goal.refuted:
        saving = 1 - goal.rival_sse / goal.sse
        cause = f"a codebook with {100 * saving:.3g}% less distortion exists: run design to get it"
    elif _rounding_loss(goal) > goal.epsilon * goal.rival_sse:
        cause = "float64 cannot hold codewords near enough their centroids: centre the data"
    elif proven < 1 + 2 * FINEST:
        cause = "rounding hides the rest of the gap: accept this ratio"
    elif goal.effort != "best" and (goal.exhausted or goal.data.d > BOX_DIMENSIONS):
        cause = "the work allowed ran out: raise --effort"
    elif goal.data.d > BOX_DIMENSIONS:
        cause = f"bounds are loose in {goal.data.d} dimensions: use fewer columns"
    else:
        cause = "the bound stopped rising" + ": try --effort best" * (goal.effort != "best")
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
