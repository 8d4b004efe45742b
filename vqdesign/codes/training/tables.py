"""Design a code table by table: the parts of a product, or the stages of a residual code."""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign import progress
from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats
from vqdesign.codes.code import TableCode
from vqdesign.codes.encoders import subtract
from vqdesign.codes.training.additive import refine
from vqdesign.codes.training.table import design_table, distinct, each_part, without_fixed
from vqdesign.data.columns import spans_of, stretch, weights_in
from vqdesign.data.parts import part_of
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.formats.artifacts import Artifacts
from vqdesign.kernels.nearest import nearest
from vqdesign.search.constraints import Rules
from vqdesign.staging import Settings

_MEDIAN_ROWS = 256
_FAR = 2.0**26  # times the usual squared distance, which costs half the digits


@dataclass(frozen=True)
class Layout:
    """The code that is wanted. Each of its parts has one of the `widths`, and all the `stages`."""

    widths: tuple[int, ...]
    stages: int = 1
    beam: int | None = None  # with one, the stages are refined together
    column_weights: Floats | None = None
    init: tuple[Floats, ...] | None = None

    @property
    def kind(self) -> str:
        return "residual" if self.stages > 1 else "product" if len(self.widths) > 1 else "plain"

    def table_settings(self, settings: Settings, number: int) -> Settings:
        """Return the settings for one table, such that the code can give each fixed codeword."""
        rules, (part, stage) = settings.rules, divmod(number, self.stages)
        if rules.fixed is not None:
            own = distinct(rules.fixed[:, spans_of(self.widths)[part]])
            rules = replace(rules, fixed=np.zeros_like(own[:1]) if stage else own)
        start = without_fixed(self.init[number], settings.k, rules) if self.init else None
        return replace(settings, rules=rules, start=start)

    def part(self, number: int) -> "Layout":
        """Return the layout of one part, as if it were the whole code."""
        span, init = spans_of(self.widths)[number], self.init
        own = init and init[number * self.stages : (number + 1) * self.stages]
        weights = weights_in(self.column_weights, span)
        return Layout((self.widths[number],), self.stages, self.beam, weights, own)


def train(data: Data, settings: Settings, layout: Layout, artifacts: Artifacts | None) -> TableCode:
    """Return the code. Each table comes from a run of the pipeline."""
    spans = spans_of(layout.widths)

    def part(number: int) -> tuple[Floats, ...]:
        span, own = spans[number], layout.part(number)
        stages = [
            layout.table_settings(settings, number * own.stages + s) for s in range(own.stages)
        ]
        if own.stages == 1:
            pad = len(spans) > 1
            return (design_table(data, span, own.column_weights, stages[0], artifacts, pad),)
        assert isinstance(data, TrainingSet), "a source has no residuals: give its stand-ins"
        return _residual(part_of(data, span, None), stages, own, artifacts).tables

    tables = sum(each_part("design", part, range(len(spans))), ())
    if layout.stages == 1:
        return TableCode(layout.kind, tables, layout.column_weights)
    return TableCode(layout.kind, tables, layout.column_weights, layout.beam or 1, len(spans))


def _residual(
    data: TrainingSet, stages: list[Settings], layout: Layout, artifacts: Artifacts | None
) -> TableCode:
    weights, tables = layout.column_weights, []
    if layout.init:
        tables = [obeying(t, own) for t, own in zip(layout.init, stages, strict=True)]
    else:
        rest = data.rows.copy()
        with progress.task("design", len(stages), "stages") as task:
            for own in stages:
                if tables:
                    subtract(rest, tables[-1], nearest(rest, tables[-1], column_weights=weights)[0])
                left = training_set(rest, data.weights) if tables else data
                table = design_table(left, slice(None), weights, own, artifacts, pad=True)
                tables.append(table if tables else inlier_first(table, data.rows, weights))
                task.advance()
    code = TableCode("residual", tuple(tables), weights, layout.beam or 1)
    if layout.beam is None and not layout.init:
        return code
    return refine(data, code, [own.rules for own in stages], stages[0].effort)


def inlier_first(table: Floats, rows: Floats, weights: Floats | None) -> Floats:
    """Return a first stage that does not start with a far outlier, such as a fill value.

    A beam search measures every row from that codeword, and would lose all their digits.
    """
    some = rows[:: len(rows) // _MEDIAN_ROWS + 1]
    middle = np.median(some, axis=0)
    spreads, gaps = (np.square(stretch(p - middle, weights)).sum(axis=1) for p in (some, table))
    if not spreads.any() or gaps[0] <= _FAR * np.median(spreads[spreads > 0]):
        return table
    central = int(gaps.argmin())
    return np.vstack([table[central], np.delete(table, central, axis=0)])


def obeying(table: Floats, settings: Settings) -> Floats:
    rules: Rules = settings.rules
    return table if rules.free or settings.start is None else rules.join(rules.snap(settings.start))
