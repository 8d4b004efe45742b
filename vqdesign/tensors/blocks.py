"""One table for a tensor, and a float16 scale for each block.

On a sample of the blocks, the best table for the scaled values alternates with the best scales for
the table. Then every block gets its scale, and its indices for that scale as it is stored.
"""

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.codes.training.batch import train_tables
from vqdesign.kernels.pool import map_blocks
from vqdesign.tensors.coded import Coded, Layout, packed
from vqdesign.tensors.scales import ScalarScales, VectorScales, divided, peaks, root_mean_squares
from vqdesign.tensors.values import RUN, Values, Weighted, assign

_ROUNDS, _BINS = 10, 1 << 13
_SAMPLE, _PER_CODEWORD, _LARGEST_SAMPLE = 1 << 17, 64, 1 << 21  # values; vectors; values
# Scales are about 1 at most, whatever the tensor's magnitude, which the table carries. This moves
# them to the top of float16, so that blocks 2²⁸ times smaller still have all their digits.
_LIFT = 2.0**14
_HALF_MAX = float(np.finfo(np.float16).max)


def fit_blocks(values: Values, layout: Layout) -> Coded:
    block, dim = layout.block or 0, layout.dim
    scales = np.ones(-(-len(values) // block), np.float16)
    indices = np.empty(len(scales) * block // dim, np.min_scalar_type(layout.k - 1))
    table, search, lift = values.few_distinct(dim, layout.k), None, 1.0
    if table is None:
        size = min(max(_SAMPLE, _PER_CODEWORD * layout.k * dim), _LARGEST_SAMPLE)
        learned = _learn(values.sample(block, max(size // block, 16)), layout)
        table = learned.astype(np.float32).astype(np.float64)
        lift = _LIFT if values.unit > 1e-300 else 1.0  # or the table would underflow
        search = _search(table)

    def work(start: int, stop: int) -> None:
        blocks, own = values.rows(start, stop, block), slice(start // block, -(-stop // block))
        if search:
            scales[own] = np.clip(search(blocks) * lift, -_HALF_MAX, _HALF_MAX)
        vectors = divided(blocks.values, scales[own].astype(np.float64) / lift).reshape(-1, dim)
        weights = blocks.weights.reshape(-1, dim) if search and values.weigh else None
        indices[start // dim :][: len(vectors)] = assign(vectors, table, weights)

    map_blocks(work, len(values), max(RUN // block, 1) * block)
    return Coded(
        packed(indices[: layout.vectors], layout), table[None] / lift * values.unit, scales
    )


def _search(table: Floats) -> ScalarScales | VectorScales:
    return ScalarScales(table) if table.shape[1] == 1 else VectorScales(table)


def _learn(sample: Weighted, layout: Layout) -> Floats:
    """Return a (k, dim) table, in the units that its search for scales expects."""
    scalar = layout.dim == 1
    sizes = peaks(sample.values) if scalar else root_mean_squares(sample)
    live = np.abs(sizes) > 1e-30  # the scales of the others will be 0
    sample, sizes = Weighted(sample.values[live], sample.weights[live]), sizes[live]
    table = _best_table(sample, sizes, layout)
    shares = sample.weights.sum(axis=1) * sizes * sizes
    for _ in range(_ROUNDS if scalar else 1):
        scales = _scales(sample, table)
        # Only the product of table and scale is fixed, so keep the two from drifting apart.
        scales *= shares.sum() / (shares * np.abs(scales / sizes)).sum()
        table = _best_table(sample, scales, layout)
    return table


def _scales(sample: Weighted, table: Floats) -> Floats:
    search, (count, block) = _search(table), sample.values.shape

    def work(start: int, stop: int) -> Numbers:
        return search(Weighted(sample.values[start:stop], sample.weights[start:stop]))

    return np.concatenate(map_blocks(work, count, max(RUN // 4 // block, 1)))


def _best_table(sample: Weighted, scales: Floats, layout: Layout) -> Floats:
    """An error in a scaled value counts by the square of its scale."""
    vectors = divided(sample.values, scales).reshape(1, -1, layout.dim)
    weights = (sample.weights * (scales * scales)[:, None]).reshape(vectors.shape).mean(axis=2)
    if layout.dim == 1:
        vectors, weights = _binned(vectors.ravel(), weights.ravel(), max(_BINS, 32 * layout.k))
    return train_tables(vectors, layout.k, weights).codebooks[0]


def _binned(values: Floats, weights: Floats, bins: int) -> tuple[Floats, Numbers]:
    """Return one set with the centroid and weight of each narrow bin. That saves sorting them."""
    places = ((np.clip(values, -2, 2) + 2) * (bins / 4)).astype(np.intp)
    masses, moments = np.bincount(places, weights), np.bincount(places, weights * values)
    used = masses > 0
    return (moments[used] / masses[used])[None, :, None], masses[None, used]
