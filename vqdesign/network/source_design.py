"""Design a network code for a distribution: on fine cells, and for scalars then by integrals."""

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.data.training import training_set
from vqdesign.distributions.cells import fine_cells
from vqdesign.distributions.sobol import sobol_points
from vqdesign.distributions.source import Source
from vqdesign.effort import Effort
from vqdesign.network.code import NetworkCode
from vqdesign.network.groups import groups_of
from vqdesign.network.lloyd import generalised_lloyd
from vqdesign.network.model import Network
from vqdesign.network.observation_model import plain_points
from vqdesign.network.observed_source import ObservedSource, interval_cells, own_network
from vqdesign.network.samples import Samples
from vqdesign.network.training import NetworkTraining
from vqdesign.pipeline import Pipeline
from vqdesign.spec import Spec

_MOST_VALUES = 1 << 22  # in what the encoder sees of the training points
_LINE_PASSES = 400


def design_on(data: ObservedSource, network: Network, effort: Effort) -> NetworkCode:
    """Design each group on its columns or, if `data.coded` is unknown, all on Sobol points."""
    network.check_size()
    source, coded, tables = data.source, data.coded, dict[int, Floats]()
    with progress.task("search", None, "passes") as task:
        if coded is None:
            count = _count(source, network.sent(tuple(range(len(network.sizes)))), effort)
            joint = training_set(*sobol_points(source, count, "train", data.noise))
            training = NetworkTraining(network, Samples(joint, source.d), None, effort, task)
            return training.finished[0]
        for group in groups_of(network):
            own = _design_group(own_network(group), coded.marginal(group.columns), effort, task)
            tables |= zip(group.members, own, strict=True)
    return NetworkCode(network, tuple(tables[n] for n in sorted(tables)), source.d, data.estimator)


def _count(source: Source, k: int, effort: Effort) -> int:
    """Return how many cells or points to train on."""
    wanted = effort.pick(fast=1 << 14, normal=1 << 16, best=1 << 18)
    return max(min(wanted, _MOST_VALUES // source.d), min(16 * k, 1 << 20))


def _design_group(
    network: Network, source: Source, effort: Effort, task: progress.Task
) -> list[Floats]:
    (group,) = groups_of(network)
    transitions = group.transitions
    if not group.parts:
        return [source.mean[None, None]]
    if group.is_plain:
        return [Pipeline(source, Spec(transitions.k, None, effort)).found.codebook[:, None]]
    count = _count(source, transitions.k, effort)
    cells = fine_cells(source, max(count // 4, 16 * transitions.k) if source.d == 1 else count)
    samples = Samples(training_set(cells.centroids, cells.weights), source.d)
    effective = transitions.effective_centroids(
        group.stacked(NetworkTraining(network, samples, None, effort, task).code.tables)
    )
    rows = plain_points(samples.observed, samples.weights, group)
    passes = _LINE_PASSES // (1 if source.d == 1 else 8)
    found = generalised_lloyd(rows, transitions, rows.assign(effective), passes, 1e-9, task)
    tables, effective = found.tables, found.effective
    for _ in range(passes // 4 if source.d == 1 else 0):
        exact = plain_points(*interval_cells(source, effective)[:2], group)
        tables = transitions.best_tables(*exact.gather(exact.assign(effective), transitions.k))[0]
        effective = transitions.effective_centroids(tables)
        task.advance()
    return list(group.unstacked(tables).values())
