"""Train a product or residual code on data that does not fit in memory.

A band is a run of adjacent parts. Holding only its columns leaves room for more rows, so each table
is trained on a coreset of its band. Unless that has every row, Lloyd's algorithm on the whole data
then moves all the tables together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.tables import compose
from vqdesign.codes.training.additive import anneal, initial_table, inlier_first
from vqdesign.codes.training.codebook import train_table
from vqdesign.codes.training.parallel import each_part
from vqdesign.codes.training.polish import polish_tables
from vqdesign.data.columns import spans_of, weights_in
from vqdesign.data.dataset import BandSampler, Dataset
from vqdesign.data.training import TrainingSet
from vqdesign.formats.artifacts import Artifacts
from vqdesign.spec import Spec, Structure

_MOST_BANDS = 8  # each costs a pass for each stage


def band_sampler(data: Dataset, spec: Spec) -> BandSampler | None:
    """Return the sampler that `train_in_bands` needs, or None if the data needs no bands."""
    shape = spec.structure
    widest = max(*shape.widths, -(-data.d // _MOST_BANDS) if shape.stages == 1 else 0)
    return data.band_sampler(spec.k, spec.effort, widest, shape.column_weights is not None)


def train_in_bands(
    data: Dataset, sampler: BandSampler, spec: Spec, artifacts: Artifacts | None
) -> Code:
    """Return a code of several tables."""
    shape = spec.structure
    each = [spec.part(p).stage(s) for p in range(shape.parts) for s in range(shape.stages)]
    if spec.init and shape.stages > 1:
        tables = [initial_table(own) for own in each]
    else:
        bands = list(_bands(shape.widths, sampler.fits))
        tables = _by_stages(sampler, bands, shape, each, artifacts)
        if shape.beam > 1:
            tables = _annealed(sampler, bands, spec, tables)
    code = compose(tables, shape)
    if sampler.keeps_all and not spec.joint:
        return code
    return polish_tables(data, code, [own.constraints for own in each], spec.effort, sampler.scale)


def _bands(widths: tuple[int, ...], fits: Callable[[int], bool]) -> Iterator[range]:
    """Yield the bands, as ranges of parts, each as wide as fits."""
    first = 0
    for stop in range(1, len(widths) + 1):
        if stop == len(widths) or not fits(sum(widths[first : stop + 1])):
            yield range(first, stop)
            first = stop


def _by_stages(
    sampler: BandSampler,
    bands: list[range],
    shape: Structure,
    each: list[Spec],
    artifacts: Artifacts | None,
) -> list[Floats]:
    """Train each stage greedily, band by band. `each` has the specification of every table."""
    spans, tables = spans_of(shape.widths), [list[Floats]() for _ in shape.widths]

    def design(rest: TrainingSet, first: int, stage: int, part: int) -> None:
        spec = each[part * shape.stages + stage]
        inside = slice(spans[part].start - first, spans[part].stop - first)
        table = train_table(rest, inside, spec, artifacts, pad=True)
        if stage == 0 and shape.stages > 1:
            table = inlier_first(table, rest.rows[:, inside], spec.structure.column_weights)
        tables[part].append(table)

    with progress.task("design", shape.stages * len(bands), "steps") as task:
        for stage in range(shape.stages):
            for band in bands:
                start, stop = spans[band[0]].start, spans[band[-1]].stop
                weights = weights_in(shape.column_weights, slice(start, stop))
                so_far = [table for part in band for table in tables[part]]
                code = compose(so_far, Structure((), stage, 1, weights)) if stage else None
                # Each stage draws other rows: those before it fit their own too well.
                view = _Residuals(start, stop, code)
                rest = sampler.draw(view, stop - start, salt=stage)
                each_part("design", partial(design, rest, start, stage), band)
                del rest
                task.advance()
    return [table for own in tables for table in own]


def _annealed(
    sampler: BandSampler, bands: list[range], spec: Spec, tables: list[Floats]
) -> list[Floats]:
    """Train each part's stages as an additive code, on a fresh coreset of its band."""
    spans, stages = spans_of(spec.structure.widths), spec.structure.stages

    def train(rows: TrainingSet, first: int, part: int) -> tuple[Floats, ...]:
        own = rows.project(slice(spans[part].start - first, spans[part].stop - first))
        return anneal(own, tuple(tables[part * stages : (part + 1) * stages]), spec.part(part))

    found: list[tuple[Floats, ...]] = []
    for band in bands:
        start, stop = spans[band[0]].start, spans[band[-1]].stop
        rows = sampler.draw(_Residuals(start, stop, None), stop - start, salt=stages)
        found += each_part("design", partial(train, rows, start), band)
        del rows
    return [table for own in found for table in own]


@dataclass(frozen=True)
class _Residuals:
    """What the `code` of the stages so far leaves of a band of the columns."""

    start: int
    stop: int
    code: Code | None

    def __call__(self, rows: Floats) -> Floats:
        rows, code = rows[:, self.start : self.stop], self.code
        return rows if code is None else rows - code.decode(code.encoder()(rows)[0])
