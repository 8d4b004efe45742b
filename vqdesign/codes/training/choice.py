"""Choose the best code for a bit budget, by successive halving (Jamieson and Talwalkar, 2016).

Every candidate is trained on a few rows and measured on held-out ones. The better half goes on to
four times the rows, and so on. The work is counted, so the choice depends on no clock.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.codes.code import Code
from vqdesign.codes.export import ExportOptions, export_code
from vqdesign.codes.training.candidates import OFFERS, ROWS_PER_CODEWORD, Budget, Candidate
from vqdesign.codes.training.parallel import quietly
from vqdesign.data.dataset import Dataset
from vqdesign.data.holdout import Sample, split
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.errors import InputError, UnfitCodeError, option
from vqdesign.kernels.nearest import nearest
from vqdesign.spec import Spec

Train = Callable[[Dataset, Spec], Code]

_FIRST_ROWS = 4096
_LEAST_ROWS_PER_CODEWORD = 4  # in a trial
_HOPELESS = 1.05  # times the best held-out distortion, for a forecast to be dropped at once
_BEATEN = 1.08  # times another's held-out distortion and its forecast, likewise
_CLEAR = 0.9  # of every other forecast, for a code that still trails to win before the last round
_AHEAD = 0.98  # the same, for one that leads already
_CLOSE = 0.998  # a later candidate must come below this share of the best so far
_MOST_REPEATED = 1 << 16


class Trial(NamedTuple):
    """A candidate's distortion on the `rows` that it was trained on, and on the held-out ones."""

    candidate: Candidate
    rows: int
    trained: float
    held_out: float

    def forecast(self, rows: int) -> float:
        """Estimate the held-out distortion after training on this many rows.

        The two distortions close in on one limit from either side, about as 1 / rows.
        """
        gap = max(self.held_out - self.trained, 0.0)
        return self.held_out - gap / 2 * max(1 - self.rows / rows, 0.0)

    def facts(self) -> dict[str, Any]:
        options = self.candidate.options
        return {"options": options, "rows": self.rows, "held_out_distortion": self.held_out}


class Choice(NamedTuple):
    spec: Spec
    facts: dict[str, Any]  # for the report


def choose(data: Dataset, spec: Spec, train: Train) -> Choice:
    """Return the specification of the best code found. `train` trains any code."""
    values = spec.effort.pick(fast=1 << 22, normal=1 << 25, best=1 << 26)
    most = min(max(values // data.d, 1024), spec.effort.pick(fast=1, normal=4, best=16) << 14)
    held = data.in_memory
    budget = Budget(spec, data.d, len(held.rows) if held else 4 * most)
    every_row = _every_row(held, budget) if held else None
    if every_row and not every_row.held_out:
        return _chosen([every_row])
    _, training, held_out = split(data, most, min(max((1 << 20) // data.d, 1024), most // 8))
    judge = _Judge(training, held_out if len(held_out.rows) else training, spec.for_format, train)
    candidates = list(chain.from_iterable(offer(budget) for offer in OFFERS))
    ranked = _halve(candidates, judge, budget)
    if every_row:
        wins = not ranked or every_row.held_out < ranked[0].held_out
        ranked.insert(0 if wins else len(ranked), every_row)
    if not ranked:
        raise InputError(_why_none(budget, judge.refusal))
    return _chosen(ranked)


def _chosen(ranked: list[Trial]) -> Choice:
    best = ranked[0].candidate
    return Choice(best.spec, {"options": best.options, "trials": [t.facts() for t in ranked]})


def _halve(candidates: list[Candidate], judge: "_Judge", budget: Budget) -> list[Trial]:
    """Return each candidate's last trial: the winner first, then those that lasted longest."""
    count, dropped = _FIRST_ROWS, list[Trial]()
    while True:
        is_last = 3 * count > 2 * len(judge.training.rows)
        trials = _round(candidates, judge, budget, None if is_last else count)
        kept = _best(trials, budget.rows) if is_last else _better_half(trials, budget.rows)
        if count > _FIRST_ROWS and len(kept) > 1:
            kept = _clear_winner(kept, budget.rows) or kept
        going_on = [trial.candidate for trial in kept]
        others = [t for t in trials if not any(t is own for own in kept)]
        dropped = sorted(others, key=lambda trial: trial.held_out) + dropped
        if len(kept) <= 1:
            return kept + dropped
        candidates, count = going_on, 4 * count


def _round(
    candidates: list[Candidate], judge: "_Judge", budget: Budget, count: int | None
) -> list[Trial]:
    """Run the trials that the effort pays for, on about `count` rows or, at last, on them all."""
    available, trials, spent = len(judge.training.rows), list[Trial](), 0.0
    allowed = budget.spec.effort.pick(fast=1e10, normal=3e10, best=1e12) * (1 if count else 3)
    quality = (Effort.DRAFT, 4) if count else (Effort.FAST, 8)
    with progress.task("choose", len(candidates), "trials") as task, quietly(task):
        for candidate in candidates:
            wanted = max(count or available, _LEAST_ROWS_PER_CODEWORD * candidate.codewords)
            rows = min(wanted, available)
            task.advance(0, f"on {rows:,} rows")
            is_paid = len(trials) < 2 or spent + rows * candidate.work <= allowed
            if (
                is_paid
                and not _is_too_deep(candidate, trials, budget.rows)
                and (trial := judge(candidate, candidate.in_trial(*quality), rows))
            ):
                trials.append(trial)
                spent += rows * candidate.work
            task.advance()
    return trials


def _is_too_deep(candidate: Candidate, trials: list[Trial], rows: int) -> bool:
    """Whether more stages of such tables have begun to hurt. The deepest trials cost the most."""

    def kind(own: Candidate) -> tuple[int, int, bool]:
        return own.spec.k, own.spec.structure.coarse, own.spec.rotate

    stages = candidate.spec.structure.stages
    alike = {
        trial.candidate.spec.structure.stages: trial
        for trial in sorted(trials, key=lambda trial: -trial.held_out)  # the best is kept
        if kind(trial.candidate) == kind(candidate)
    }
    if len(fewer := [alike[count] for count in sorted(alike) if count < stages]) < 2:
        return False
    return _beats(fewer[-2], fewer[-1], rows)


def _beats(own: Trial, other: Trial, rows: int) -> bool:
    """Whether a trial is well ahead of another, both as it is and in its forecast."""
    is_ahead = other.held_out > _BEATEN * own.held_out
    return is_ahead and other.forecast(rows) > _BEATEN * own.forecast(rows)


def _best(trials: list[Trial], rows: int) -> list[Trial]:
    best = trials[:1]
    for trial in trials[1:]:
        best = [trial] if trial.forecast(rows) < _CLOSE * best[0].forecast(rows) else best
    return best


def _better_half(trials: list[Trial], rows: int) -> list[Trial]:
    """Few rows flatter small codes, and forecasts flatter large ones, so each ranking has a say."""
    by_result = sorted(range(len(trials)), key=lambda i: trials[i].held_out)
    by_forecast = sorted(range(len(trials)), key=lambda i: trials[i].forecast(rows))
    ranked = dict.fromkeys(chain.from_iterable(zip(by_result, by_forecast, strict=True)))
    bar = _HOPELESS * min((trial.held_out for trial in trials), default=0.0)

    def is_hopeful(own: Trial) -> bool:
        return own.forecast(rows) <= bar and not any(_beats(other, own, rows) for other in trials)

    hopeful = [trials[i] for i in ranked if is_hopeful(trials[i])]
    return hopeful[: max((len(trials) + 1) // 2, 2)]


def _clear_winner(trials: list[Trial], rows: int) -> list[Trial]:
    """Return the trial, if any, whose lead another round would only confirm."""
    best, *others = sorted(trials, key=lambda trial: trial.forecast(rows))
    for other in others:
        share = _AHEAD if best.held_out <= other.held_out else _CLEAR
        if best.forecast(rows) > share * other.forecast(rows):
            return []
    return [best]


class _Judge:
    """Runs a trial. A candidate that cannot be trained or exported has none."""

    def __init__(self, training: Sample, held_out: Sample, format: str | None, train: Train):
        self.training, self._format, self._train = training, format, train
        self._held_out = training_set(held_out.rows, held_out.weights)
        self._sets: dict[int, tuple[TrainingSet, TrainingSet]] = {}
        self.refusal = ""

    def __call__(self, candidate: Candidate, spec: Spec, count: int) -> Trial | None:
        rows, some = self._rows(count)
        try:
            code = self._train(rows, spec)
            if self._format is not None:
                export_code(code, ExportOptions(self._format))
        except UnfitCodeError:  # its advice is to choose for the format, as is being done
            return None
        except InputError as error:
            self.refusal = error.message.marked
            return None
        distortions = (own.measure(code).distortion for own in (some, self._held_out))
        return Trial(candidate, len(rows.rows), *distortions)

    def _rows(self, count: int) -> tuple[TrainingSet, TrainingSet]:
        """Return the rows to train on, and enough of them to measure by."""
        if count not in self._sets:
            rows = self.training.thinned(count)
            some = rows.thinned(len(self._held_out.rows))
            self._sets = {count: (training_set(*rows[:2]), training_set(*some[:2]))}
        return self._sets[count]


def _every_row(data: TrainingSet, budget: Budget) -> Trial | None:
    """A few rows that occur often are their own codebook. Holding some out would hide it.

    As in the Good–Turing estimate, the rows that occur once stand for those not yet seen.
    """
    k, counts = len(data.rows), data.weights
    recur = counts.mean() >= ROWS_PER_CODEWORD
    fits = k <= _MOST_REPEATED and (k - 1).bit_length() <= budget.bits and not budget.spec.pinned
    if not (recur and fits and np.array_equal(counts, np.floor(counts))):
        return None
    once, weights, unseen = counts == 1, budget.spec.structure.column_weights, 0.0
    if once.any():
        unseen = float(nearest(data.rows[once], data.rows[~once], column_weights=weights)[1].sum())
    candidate = Candidate(replace(budget.settled({}), k=k, bits=None), k, 0)
    return Trial(candidate, k, 0.0, unseen / data.total_weight)


def _why_none(budget: Budget, refusal: str) -> str:
    spec = budget.spec
    if budget.widest_index(spec.structure.stages) < 1:
        return f"{budget.rows} distinct rows are too few to choose tables by; give {option('k')}"
    if refusal:
        return f"no code fits these options: {refusal}"
    given = " and ".join(map(option, spec.pinned))
    if spec.for_format:
        changes = f"raise {option('bits')}" + f", or leave out {given}" * bool(given)
        return (
            f"no code of {spec.bits} bits fits {option('for_format', spec.for_format)}; {changes}"
        )
    return f"{option('bits')} is {spec.bits}, too few for the tables of {given}; raise it"
