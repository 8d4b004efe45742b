"""From rows to a codebook, with a bound on its distortion that needs no exact pass."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices
from vqdesign.data.canonical import block_rows
from vqdesign.data.hashing import shuffled_order
from vqdesign.data.quantizer import RoughMeasurement
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.kernels.ordering import lexicographic
from vqdesign.kernels.pool import map_blocks
from vqdesign.search.finish import MeasuredCodebook, finish
from vqdesign.search.hierarchy.levels import grow_levels
from vqdesign.search.hierarchy.plans import hierarchy_plan
from vqdesign.search.hierarchy.sphere import settle_on_sphere
from vqdesign.search.hierarchy.vectors import Vectors, new_vectors, round_rows
from vqdesign.spec import Spec

_LIGHT = 1e-12  # of the total weight; lighter rows could lie so far out that float32 fails
_MOST_ROUNDING = 0.002  # the greatest share of the error that rounding the rows may come to


class RoundedRows(NamedTuple):
    """Distinct rows, of which row i is about origin + unit × vectors[i], with |vectors[i]| ≤ 1."""

    vectors: Vectors
    weights: Floats
    order: Indices  # pseudo-random, and fixed by the rows' values
    origin: Floats  # near their mean
    unit: float


class Grown(NamedTuple):
    """The result of the search on some rows, in the cells that it left them in."""

    codewords: Floats
    masses: Floats
    error: float  # weighted and squared, of the rounded rows
    rounding: float  # at least Σ weight × |row − rounded row|²


def unit_above(distance: float) -> float:
    """Return a power of two that exceeds `distance`."""
    return math.ldexp(1.0, math.frexp(distance)[1])


def search_rows(data: TrainingSet, spec: Spec) -> MeasuredCodebook | None:
    """Return the codebook for rows in memory, or None as `joined` does."""
    grown = grow_codewords(round_set(data), spec.k, spec.effort, spec.structure.cosine)
    rough = joined([grown], data.total_weight)
    return finish(data, rough.codebook) if rough and spec.measure else rough


def round_set(data: TrainingSet) -> RoundedRows:
    (n, d), (origin, error) = data.rows.shape, data.moments
    if (lightest := float(data.weights.min())) > _LIGHT * data.total_weight:
        unit = unit_above(math.sqrt(error) / math.sqrt(lightest))  # as if one row had all the error
    else:
        unit = unit_above(math.sqrt(d) * float(np.ptp(data.rows, axis=0).max()))
    vectors = new_vectors(n, d)
    map_blocks(
        lambda a, b: round_rows(data.rows[a:b], origin, 1 / unit, vectors, a), n, 4 * block_rows(d)
    )
    return RoundedRows(vectors, data.weights, shuffled_order(n), origin, unit)


def grow_codewords(
    rows: RoundedRows, k: int, effort: Effort, spherical: bool = False, name: object = None
) -> Grown:
    """Return k codewords for at least as many rows, of length 1 if `spherical`.

    `name` tells apart the parts of one set.
    """
    vectors, weights, order, origin, unit = rows
    d = len(origin)
    plan = hierarchy_plan(effort, d)
    with progress.task("search", None, "passes") as task:
        level = grow_levels(vectors, weights, order, k, d, plan, task, name)
        on_sphere = settle_on_sphere(level, origin, unit, plan) if spherical else None
    codewords = level.means.points[:, :d].astype(np.float64)
    codewords *= unit
    codewords += origin
    # A value is off by at most half a step, and float32 adds a little. So does the codeword's sum.
    steps = vectors.scales[order].astype(np.float64) * unit
    last_bits = float(np.abs(origin).max()) + unit * float(np.abs(level.means.points).max())
    gaps = steps * (0.51 * math.sqrt(d)) + last_bits * math.sqrt(d) * 2.0**-52
    if on_sphere is not None:  # the level holds them rounded to float32
        gaps += math.sqrt(float(np.square(on_sphere - codewords).sum(axis=1).max()))
        codewords = on_sphere
    error = float(level.errors().sum()) * unit * unit
    return Grown(codewords, level.means.masses, error, float((gaps * gaps * weights[order]).sum()))


def joined(parts: Sequence[Grown], total_weight: float) -> MeasuredCodebook | None:
    """Return the sorted codebook, with an upper bound as its distortion, or None if too rough.

    That is where cells are tiny beside their distance from the origin, so that int16 cannot show
    them. By the triangle inequality, the true error is at most (√error + √rounding)².
    """
    error, rounding = sum(part.error for part in parts), sum(part.rounding for part in parts)
    if not rounding <= _MOST_ROUNDING * error:
        return None
    codewords = parts[0].codewords if len(parts) == 1 else np.vstack([p.codewords for p in parts])
    error *= 1 + (codewords.shape[1] + 256) * 2.0**-24  # for the sums in float32
    root, ranking = math.sqrt(error) + math.sqrt(rounding), lexicographic(codewords)
    counts = np.concatenate([part.masses for part in parts])[ranking]
    bound = RoughMeasurement(root * root / total_weight, counts)
    return MeasuredCodebook(codewords[ranking], bound)
