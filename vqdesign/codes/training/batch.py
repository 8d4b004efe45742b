"""Train many small codebooks, each on its own set of vectors."""

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Numbers
from vqdesign.codes.training.parallel import each_part
from vqdesign.kernels.pool import map_blocks
from vqdesign.search.scalar_rows import Tables, design_scalars

_TASK_VALUES = 1 << 16


def train_tables(x: Numbers, k: int, weights: Numbers | None = None) -> Tables:
    """Design k codewords for each of the (m, n, d) sets. Any that are not needed repeat the last.

    The values are finite. A set whose (m, n) `weights` are all 0 gets equal ones.
    """
    m, n, d = x.shape
    out = Tables(np.empty((m, k, d)), np.empty((m, n), np.int32), np.empty(m))
    (_scalar_tables if d == 1 else _vector_tables)(x, weights, out)
    return out


def _scalar_tables(x: Numbers, weights: Numbers | None, out: Tables) -> None:
    with progress.task("design", len(x), "tables") as task:

        def work(start: int, stop: int) -> None:
            own = None if weights is None else weights[start:stop]
            part = Tables._make(each[start:stop] for each in out)
            design_scalars(x[start:stop, :, 0], own, part)
            task.advance(stop - start)

        map_blocks(work, len(x), max(_TASK_VALUES // x.shape[1], 1))


def _vector_tables(x: Numbers, weights: Numbers | None, out: Tables) -> None:
    """Each set is designed as a part of a product code is."""
    # Scalar tables need none of these, which take long to import.
    from vqdesign.codes.training.codebook import train_table
    from vqdesign.data.training import training_set
    from vqdesign.kernels.nearest import nearest
    from vqdesign.spec import Spec

    spec = Spec(out.codebooks.shape[1])

    def work(row: int) -> None:
        own = None if weights is None or not weights[row].any() else weights[row]
        data = source = training_set(x[row], own)
        if len(data.rows) < spec.k and len((every := training_set(x[row])).rows) <= spec.k:
            source = every  # there are codewords to spare for the vectors of no weight
        out.codebooks[row] = table = train_table(source, slice(None), spec, None, pad=True)
        out.indices[row] = nearest(x[row], table)[0]
        out.distortions[row] = data.measure_codebook(table).distortion

    each_part("design", work, range(len(x)))
