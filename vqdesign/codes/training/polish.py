"""Lloyd's algorithm for the tables of any code, on any kind of data."""

from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.tables import recompose, structure_of
from vqdesign.constraints import Constraints
from vqdesign.data.dataset import Dataset
from vqdesign.effort import Effort
from vqdesign.kernels.nearest import nearest
from vqdesign.search.lloyd import Lloyd


def polish_tables(
    data: Dataset,
    code: Code,
    constraints: list[Constraints],
    effort: Effort,
    scale: float | None = None,
) -> Code:
    """Move every codeword by the mean residual of its vectors, while that gains.

    `constraints` has an entry for each table, and `scale` is as in `Dataset.codeword_sums`. Stages
    that move together can overshoot, so a round that loses is tried again at half the stride.
    """
    rounds, tolerance = effort.pick(fast=(2, 2e-3), normal=(12, 3e-4), best=(60, 1e-5))
    structure = structure_of(code)
    # Stages of one codeword all have the same mean residual, so they must share the move.
    stride = 1 / structure.stages if max(code.sizes) == 1 else 1.0
    with Lloyd[Code]("refine", rounds, tolerance, step_back=True, stride=stride) as lloyd:
        while lloyd.running:
            sums = data.codeword_sums(code, structure.spans, scale)
            lloyd.record(code, sums.distortion)
            if lloyd.improved:
                residuals = sums.mean_residuals
            moves = [lloyd.stride * mean for mean in residuals]
            code = recompose(lloyd.best, map(moved_table, lloyd.best.tables, moves, constraints))
    return lloyd.best if code.kind == "residual" else code  # a product's step cannot lose


def moved_table(table: Floats, moves: Floats, constraints: Constraints) -> Floats:
    """Return the codewords after these moves, as far as the constraints allow them."""
    moved = constraints.snap(table + moves)
    if constraints.fixed is not None:
        fixed = nearest(constraints.fixed, table)[0]
        moved[fixed] = table[fixed]
    return moved
