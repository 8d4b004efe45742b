"""Design a product or residual code for a streamed set.

Each table is designed on as many rows as fit when only a band of the columns is held. Where that
is not every row, passes then move all the tables together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.tables import compose, recompose, structure_of
from vqdesign.codes.training.additive import initial_table, inlier_first, moved_table
from vqdesign.codes.training.codebook import train_table
from vqdesign.codes.training.parallel import each_part
from vqdesign.constraints import Constraints
from vqdesign.data.columns import spans_of, weights_in
from vqdesign.data.dataset import Nearest
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.formats.artifacts import Artifacts
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.wide import add_products, add_wide, exact_total, no_products
from vqdesign.spec import Spec, Structure
from vqdesign.streaming.coreset import Draw, draw_for, gathered, most_rows, wanted_rows
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.passes import Chunk, Job, Sums
from vqdesign.streaming.sums import Summing

_MOST_BANDS = 8  # each costs a pass for each stage


def train_streamed(data: StreamedSet, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Return a code of several tables."""
    shape, k = spec.structure, spec.k
    each = [spec.part(p).stage(s) for p in range(shape.parts) for s in range(shape.stages)]
    widest = max(*shape.widths, -(-data.d // _MOST_BANDS) if shape.stages == 1 else 0)
    draw = draw_for(data, k, min(wanted_rows(data, k, spec.effort), _room(spec, widest)))
    if spec.init and shape.stages > 1:
        tables = [initial_table(own) for own in each]
    else:
        bands = list(_bands(shape.widths, lambda width: _room(spec, width) >= draw.rows))
        tables = _by_stages(data, draw, bands, shape, each, artifacts)
    code = compose(tables, shape)
    if draw.needs is None and not spec.joint:
        return code
    return _polished(data, code, draw, [own.constraints for own in each], spec.effort)


def _room(spec: Spec, width: int) -> int:
    """Return how many rows of a band fit. Weighing its columns takes another copy."""
    return most_rows(width, spec.k) * (3 if spec.structure.column_weights is None else 2) // 3


def _bands(widths: tuple[int, ...], fits: Callable[[int], bool]) -> Iterator[range]:
    """Yield runs of parts, each as long as fits."""
    first = 0
    for stop in range(1, len(widths) + 1):
        if stop == len(widths) or not fits(sum(widths[first : stop + 1])):
            yield range(first, stop)
            first = stop


def _by_stages(
    data: StreamedSet,
    draw: Draw,
    bands: list[range],
    shape: Structure,
    each: list[Spec],
    artifacts: Artifacts | None,
) -> list[Floats]:
    spans, tables = spans_of(shape.widths), [list[Floats]() for _ in shape.widths]

    def design(rest: TrainingSet, first: int, stage: int, part: int) -> None:
        spec = each[part * shape.stages + stage]
        inside = slice(spans[part].start - first, spans[part].stop - first)
        table = train_table(rest, inside, spec, artifacts, pad=True)
        if stage == 0 and shape.stages > 1:
            table = inlier_first(table, rest.rows[:, inside], spec.structure.column_weights)
        tables[part].append(table)

    with progress.task("design", shape.stages * len(bands), "bands") as task:
        for stage in range(shape.stages):
            for band in bands:
                start, stop = spans[band[0]].start, spans[band[-1]].stop
                weights = weights_in(shape.column_weights, slice(start, stop))
                so_far = [table for part in band for table in tables[part]]
                code = compose(so_far, Structure((), stage, 1, weights)) if stage else None
                # Each stage draws other rows: those before it fit their own too well.
                view = _Residuals(start, stop, code)
                rest = gathered(data, replace(draw, salt=stage), view, stop - start)
                each_part("design", partial(design, rest, start, stage), band)
                del rest
                task.advance()
    return [table for own in tables for table in own]


@dataclass(frozen=True)
class _Residuals:
    """What the `code` of the stages so far leaves of a band of the columns."""

    start: int
    stop: int
    code: Code | None

    def __call__(self, rows: Floats) -> Floats:
        rows, code = rows[:, self.start : self.stop], self.code
        return rows if code is None else rows - code.decode(code.encoder()(rows)[0])


def _polished(
    data: StreamedSet, code: Code, draw: Draw, constraints: list[Constraints], effort: Effort
) -> Code:
    """Move each codeword by the mean of what the code leaves of its rows, while that gains."""
    # The most passes, and the share of the distortion that one must promise to gain.
    passes, tolerance = effort.pick(fast=(2, 2e-3), normal=(12, 3e-4), best=(60, 1e-5))
    scale, stride = draw.scale or float(np.sqrt(data.variance)) * 2.0**-10, 1.0
    best, least, pulls = code, np.inf, []
    for _ in range(passes):
        job = _Pulling(code, max(scale, 1e-150), data.survey.weight_unit)
        error, *state = data.run(job)
        if (distortion := data.per_vector(exact_total(error))) < least:
            gain, best, least, pulls = least - distortion, code, distortion, job.pulls(state)
        else:  # stages that move together can overshoot
            gain, stride = np.inf, stride / 2
        moves = [stride * pull for pull in pulls]
        code = recompose(best, map(moved_table, best.tables, moves, constraints))
        if gain <= tolerance * least or not least:
            break
    return best if code.kind == "residual" else code  # a product's step cannot lose


@dataclass(frozen=True)
class _Pulling(Job[Sums]):
    """A code's exact error, and then for each table the sums of what it leaves of the rows."""

    name = "sum"
    least_rows = 8192

    code: Code
    scale: float
    unit: float

    @cached_property
    def _tables(self) -> list[Summing]:
        zeros = map(np.zeros_like, self.code.tables)
        return [Summing(Nearest(z), z, np.full(len(z), self.scale), self.unit) for z in zeros]

    def start(self) -> Sums:
        return [no_products(), *(job.start()[0] for job in self._tables)]

    def add(self, state: Sums, chunk: Chunk) -> None:
        code, weights = self.code, self.code.column_weights
        indices, errors = code.encoder()(chunk.rows)
        add_products(state[0], errors, chunk.weights)
        gaps = chunk.rows - code.decode(indices)
        errors = errors if weights is None else errors / weights.min()
        for job, table, span, own in zip(
            self._tables, state[1:], structure_of(code).spans, indices.T, strict=True
        ):
            rows, farthest = np.ascontiguousarray(gaps[:, span]), np.zeros(len(table))
            job.add_coded(table, farthest, rows, chunk.weights, own.copy(), errors)

    def join(self, state: Sums, sums: Sums) -> None:
        for total, more in zip(state, sums, strict=True):
            add_wide(total, more)

    def pulls(self, state: Sums) -> list[Floats]:
        return [job.centroids(table) for job, table in zip(self._tables, state, strict=True)]
