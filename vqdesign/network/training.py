"""Design a network code: model what the encoder sees, search on a coreset, refine on all rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.kernels.cached import cached_property
from vqdesign.network import estimator, exhaustive, ordinary
from vqdesign.network.baseline import Baseline
from vqdesign.network.code import NetworkCode
from vqdesign.network.encoder import DecoderErrors, NetworkEncoder
from vqdesign.network.groups import DecoderGroup, groups_of
from vqdesign.network.lloyd import LloydPoints, Solution, generalised_lloyd, update_step
from vqdesign.network.model import Network
from vqdesign.network.observation_model import ModelledSamples, model_samples, plain_points
from vqdesign.network.samples import Samples, take
from vqdesign.network.search import EncoderSearch
from vqdesign.network.side import SideLevels
from vqdesign.network.transitions import EffectiveCentroids
from vqdesign.paper.pipeline import PaperPipeline
from vqdesign.spec import Spec

_FEWEST_CELLS, _MOST_CELLS = 1024, 1 << 17
_FEW_INPUTS = 16  # so few that each is a cell of its own
_ROWS_PER_CELL = 64  # with side information, so that its distribution is not memorised
_MOST_SIDE_CELLS = 1 << 14
_FEW_ENCODERS = 1 << 20  # so few that all are tried


class Trained(NamedTuple):
    """`held_out` is the distortion, on a fifth of the rows, of the code for the other four."""

    code: NetworkCode
    measured: DecoderErrors
    held_out: float | None


def train(
    network: Network,
    samples: Samples,
    side: SideLevels | None,
    effort: Effort,
    epsilon: float | None,
) -> Trained:
    """Design on most rows and measure on the rest, then finish on all of them.

    With `epsilon`, the tables are instead the best points of the paper's data net.
    """
    network.check_size(samples.level_count)
    halves, trial, held_out = None if epsilon else samples.split(), None, None
    with progress.task("search", None, "passes") as task:
        if halves is not None:
            first = NetworkTraining(network, halves[0], side, effort, task)
            # Only an estimated source often loses to a constant, and the check costs a pass.
            code = first.finished[0] if samples.remote else first.code
            trial = NetworkEncoder(code, first.groups)
            held_out = trial.measure(halves[1:]).distortion
            del halves, first
        final = NetworkTraining(network, samples, side, effort, task, trial, epsilon)
        return Trained(*final.finished, held_out)


@dataclass(frozen=True, eq=False)
class NetworkTraining:
    """One design. A `trial` design, made for most of these rows, supplies its cells and a start.

    With `epsilon`, it is the exhaustive method of Effros and Schulman.
    """

    network: Network
    samples: Samples
    side: SideLevels | None
    effort: Effort
    task: progress.Task
    trial: NetworkEncoder | None = None
    epsilon: float | None = None

    @cached_property
    def groups(self) -> list[DecoderGroup]:
        return self.trial.groups if self.trial else groups_of(self.network)

    @cached_property
    def finished(self) -> tuple[NetworkCode, DecoderErrors]:
        """The code and its figures. The paper's tables must stay on the net, which has no mean."""
        if not self.epsilon:
            return Baseline(self.modelled, self.groups, self.task).enforce(self.code)
        encoder = NetworkEncoder(self.code, self.groups)
        return self.code, encoder.measure([self.samples], self.modelled.observations)

    @cached_property
    def code(self) -> NetworkCode:
        tables: dict[int, Floats] = {}
        for group in self.groups if self.epsilon else ():
            self._check_paper(group)
        for number, group in enumerate(self.groups):
            known = [self.trial.effective[number]] if self.trial else []
            tables |= group.unstacked(self._tables(group, known))
        ordered = tuple(tables[number] for number in sorted(tables))
        models = self.modelled.estimator, self.modelled.observations.side_model
        return NetworkCode(self.network, ordered, self.samples.width, *models, self.side)

    @cached_property
    def modelled(self) -> ModelledSamples:
        samples, trial, fitted, sites = self.samples, self.trial and self.trial.code, None, None
        if not samples.remote and samples.level_count == 1:
            return model_samples(samples, None, None)
        # Enough repeats of each input show its side levels and its mean outright.
        inputs = len(samples.inputs.rows)
        known = self.epsilon or inputs <= _FEW_INPUTS or inputs <= min(self._most_side_cells, 1024)
        if samples.remote and known:
            fitted = estimator.by_input(samples)
        elif samples.remote:
            earlier = trial and trial.estimator
            sites = earlier.sites if earlier and self._large else estimator.choose_sites(samples)
            fitted = estimator.fit(samples, sites)
        if samples.level_count == 1:
            sites = None
        elif known:
            sites = samples.inputs.rows
        elif trial and trial.side_model and self._large:
            sites = trial.side_model.sites
        else:
            entries = self._most_indices * min(samples.level_count, 8)
            wanted = min(self._cell_count(entries), _MOST_SIDE_CELLS)
            sites = ordinary.cells(samples.inputs, max(min(wanted, self._most_side_cells), 4))[0]
        return model_samples(samples, fitted, sites, smooth=not known)

    @property
    def _most_indices(self) -> int:
        return max(self.network.sent(parts) for parts, _ in self.network.groups())

    @property
    def _most_side_cells(self) -> int:
        return self.samples.count // _ROWS_PER_CELL

    @property
    def _large(self) -> bool:
        """Whether a fifth of the rows would change a design too little to make it again."""
        return len(self.samples.weights) >= max(4 * _FEWEST_CELLS, 32 * self._most_indices)

    def _cell_count(self, entries: int) -> int:
        per_entry = self.effort.pick(fast=24, normal=48, best=128)
        return min(max(per_entry * entries, _FEWEST_CELLS), max(_MOST_CELLS, 4 * entries))

    def _distinct(self, group: DecoderGroup) -> TrainingSet:
        """Return the encoder's estimates of the group's columns."""
        estimates = take(self.modelled.observations.estimates, group.columns)
        if estimates is self.samples.observed:
            return self.samples.inputs
        return training_set(estimates, self.samples.weights)

    def _tables(self, group: DecoderGroup, known: list[EffectiveCentroids]) -> Floats:
        """Return the group's stacked tables. `known` has the trial's solution, if there is one."""
        transitions, samples = group.transitions, self.samples
        passes, tolerance = self.effort.pick(fast=(8, 1e-3), normal=(24, 5e-5), best=(200, 1e-6))
        if self.epsilon:
            return self._paper_tables(group)
        settled = bool(known) and self._large  # the trial needs only refining
        if transitions.k == 1:
            rows = self.modelled.rows(group)
            return update_step(rows, transitions, np.zeros(len(rows.masses), np.int32)).tables
        if group.is_plain and samples.level_count == 1 and not (settled and samples.remote):
            data = self._distinct(group)
            codewords = ordinary.codebook(data, transitions.k, self.effort)
            codewords = codewords[np.minimum(np.arange(transitions.k), len(codewords) - 1), None]
            known = [EffectiveCentroids(codewords, np.zeros((transitions.k, 1)))]
            settled = len(data.rows) > _FEW_INPUTS
            if settled and not samples.remote:
                return codewords
        if not settled:
            known = [self._searched(group, known).effective]
        elif samples.level_count > 1:
            cells = self.modelled.cells(group)
            labels = cells.assign(known[0])
            known = [
                generalised_lloyd(
                    cells, transitions, labels, passes, tolerance, self.task
                ).effective
            ]
        passes //= 2 if self._large and self.trial is None else 1
        rows = self.modelled.rows(group)
        return generalised_lloyd(
            rows, transitions, rows.assign(known[0]), passes, tolerance, self.task
        ).tables

    def _cells(self, group: DecoderGroup, count: int) -> LloydPoints:
        if self.samples.level_count > 1:
            return self.modelled.cells(group)
        scale, data = np.sqrt(group.transitions.column_weights), self._distinct(group)
        if (scale == 1).all() or count >= len(data.rows):
            return plain_points(*ordinary.cells(data, count), group)
        centres, weights = ordinary.cells(training_set(data.rows * scale, data.weights), count)
        return plain_points(centres / scale, weights, group)

    def _searched(self, group: DecoderGroup, known: list[EffectiveCentroids]) -> Solution:
        transitions = group.transitions
        cells = self._cells(group, self._cell_count(group.transitions.k))
        search = EncoderSearch(cells, transitions, _part_weights(group), self.effort, self.task)
        count, scalar = len(cells.merged[1]), self._is_scalar(group)
        if count <= 64 and exhaustive.count_encoders(count, transitions.k, scalar) <= _FEW_ENCODERS:
            start = update_step(cells, transitions, np.zeros(count, np.int32))
            return update_step(
                cells, transitions, exhaustive.best_labels(cells, transitions, start, [], scalar)
            )
        return search.run(known)

    def _is_scalar(self, group: DecoderGroup) -> bool:
        return len(group.columns) == 1 and self.samples.level_count == 1

    def _check_paper(self, group: DecoderGroup) -> None:
        inputs = self.samples.inputs if self.samples.level_count > 1 else None
        count = len((inputs or self._distinct(group)).rows)
        exhaustive.check_encoders(count, group.transitions.k, self._is_scalar(group))

    def _paper_tables(self, group: DecoderGroup) -> Floats:
        """Theorems 8 to 14: a net for each source, sized for the decoder that tells most apart."""
        network, transitions, nets = self.network, group.transitions, []
        k = max(map(network.distinguished, network.decoders)) * self.samples.level_count
        for source in network.sources:
            if source[0] in group.columns:
                data = training_set(take(self.samples.targets, source), self.samples.weights)
                # With a codeword for each row the net would be the rows, and miss their means.
                settings = Spec(max(min(k, len(data.rows) - 1), 2), self.epsilon)
                net = PaperPipeline(data, settings, None).net.points
                nets.append(([group.columns.index(column) for column in source], net))
        cells = self._cells(group, len(self.samples.weights))
        start = update_step(cells, transitions, np.zeros(len(cells.merged[1]), np.int32))
        if transitions.k > 1:
            start = EncoderSearch(
                cells, transitions, _part_weights(group), Effort.FAST, self.task
            ).run([])
        labels = exhaustive.best_labels(cells, transitions, start, nets, self._is_scalar(group))
        return exhaustive.snapped(update_step(cells, transitions, labels).tables, nets)


def _part_weights(group: DecoderGroup) -> list[Floats]:
    """Return, for each part, how much the decoders that receive it want each column."""
    gets = np.array([[part in own.parts for own in group.decoders] for part in group.parts])
    part_weights = [group.transitions.weights[row].sum(axis=0) for row in gets]
    return [want / want.max() for want in part_weights]
