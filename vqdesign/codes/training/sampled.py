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
from vqdesign.codes.code import TableCode
from vqdesign.codes.training.additive import moved_table
from vqdesign.codes.training.table import design_table, each_part
from vqdesign.codes.training.tables import Layout, inlier_first, obeying
from vqdesign.data.columns import spans_of, weights_in
from vqdesign.data.training import TrainingSet
from vqdesign.formats.artifacts import Artifacts
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.wide import add_products, add_wide, exact_total, no_products
from vqdesign.search.constraints import Rules
from vqdesign.staging import Settings
from vqdesign.streaming.coreset import Draw, draw_for, gathered, most_rows, wanted_rows
from vqdesign.streaming.dataset import Nearest, StreamedSet
from vqdesign.streaming.passes import Chunk, Job, Sums
from vqdesign.streaming.sums import Summing

_MOST_BANDS = 8  # each costs a pass for each stage
# The most passes, and the share of the distortion that one must promise to gain.
_PLANS = {"fast": (2, 2e-3), "normal": (12, 3e-4), "best": (60, 1e-5)}


def train_streamed(
    data: StreamedSet, settings: Settings, layout: Layout, artifacts: Artifacts | None
) -> TableCode:
    """As `train`, for a code of several tables."""
    count, stages = len(layout.widths), layout.stages
    each = [layout.table_settings(settings, number) for number in range(count * stages)]
    room = partial(_room, settings.k, layout)
    wide = max(*layout.widths, -(-data.d // _MOST_BANDS)) if stages == 1 else max(layout.widths)
    draw = draw_for(
        data, settings.k, min(wanted_rows(data, settings.k, settings.search_effort), room(wide))
    )
    if layout.init and stages > 1:
        code = _code(layout, [*map(obeying, layout.init, each)])
    else:
        bands = list(_bands(layout.widths, lambda width: room(width) >= draw.rows))
        code = _by_stages(data, draw, bands, layout, each, artifacts)
    if draw.needs is None and layout.beam is None and not layout.init:
        return code
    return _polished(data, code, draw, [own.rules for own in each], settings.effort)


def _room(k: int, layout: Layout, width: int) -> int:
    """Return how many rows of a band fit. Weighing its columns takes another copy."""
    return most_rows(width, k) * (3 if layout.column_weights is None else 2) // 3


def _bands(widths: tuple[int, ...], fits: Callable[[int], bool]) -> Iterator[range]:
    """Yield runs of parts, each as long as fits."""
    first = 0
    for stop in range(1, len(widths) + 1):
        if stop == len(widths) or not fits(sum(widths[first : stop + 1])):
            yield range(first, stop)
            first = stop


def _code(layout: Layout, tables: list[Floats]) -> TableCode:
    parts = len(layout.widths) if layout.stages > 1 else 1
    return TableCode(layout.kind, tuple(tables), layout.column_weights, layout.beam or 1, parts)


def _by_stages(
    data: StreamedSet,
    draw: Draw,
    bands: list[range],
    layout: Layout,
    each: list[Settings],
    artifacts: Artifacts | None,
) -> TableCode:
    spans, tables = spans_of(layout.widths), [list[Floats]() for _ in layout.widths]

    def design(rest: TrainingSet, first: int, stage: int, part: int) -> None:
        span, own = spans[part], each[part * layout.stages + stage]
        weights, inside = (
            weights_in(layout.column_weights, span),
            slice(span.start - first, span.stop - first),
        )
        table = design_table(rest, inside, weights, own, artifacts, pad=True)
        if stage == 0 and layout.stages > 1:
            table = inlier_first(table, rest.rows[:, inside], weights)
        tables[part].append(table)

    with progress.task("design", layout.stages * len(bands), "bands") as task:
        for stage in range(layout.stages):
            for band in bands:
                start, stop = spans[band[0]].start, spans[band[-1]].stop
                weights = weights_in(layout.column_weights, slice(start, stop))
                view = _Rest(start, stop, tuple(tuple(tables[part]) for part in band), weights)
                # Each stage draws other rows: those before it fit their own too well.
                rest = gathered(data, replace(draw, salt=stage), view, stop - start)
                each_part("design", partial(design, rest, start, stage), band)
                del rest
                task.advance()
    return _code(layout, [table for own in tables for table in own])


@dataclass(frozen=True)
class _Rest:
    """What each part's `tables` leave of a band of the columns."""

    start: int
    stop: int
    tables: tuple[tuple[Floats, ...], ...]
    column_weights: Floats | None

    def __call__(self, rows: Floats) -> Floats:
        rows = rows[:, self.start : self.stop]
        if not self.tables[0]:
            return rows
        code = TableCode("residual", sum(self.tables, ()), self.column_weights, 1, len(self.tables))
        return rows - code.decode(code.encoder()(rows)[0])


def _polished(
    data: StreamedSet, code: TableCode, draw: Draw, rules: list[Rules], effort: str
) -> TableCode:
    """Move each codeword by the mean of what the code leaves of its rows, while that gains."""
    passes, tolerance = _PLANS[effort]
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
        code = replace(best, tables=tuple(map(moved_table, best.tables, moves, rules)))
        if gain <= tolerance * least or not least:
            break
    return best if code.kind == "residual" else code  # a product's step cannot lose


@dataclass(frozen=True)
class _Pulling(Job[Sums]):
    """A code's exact error, and then for each table the sums of what it leaves of the rows."""

    name = "sum"
    least_rows = 8192

    code: TableCode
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
            self._tables, state[1:], code.spans, indices.T, strict=True
        ):
            rows, farthest = np.ascontiguousarray(gaps[:, span]), np.zeros(len(table))
            job.add_coded(table, farthest, rows, chunk.weights, own.copy(), errors)

    def join(self, state: Sums, sums: Sums) -> None:
        for total, more in zip(state, sums, strict=True):
            add_wide(total, more)

    def pulls(self, state: Sums) -> list[Floats]:
        return [job.centroids(table) for job, table in zip(self._tables, state, strict=True)]
