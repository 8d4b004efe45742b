"""Section IV-A: a first estimate of the least distortion Δ, from K-center."""

from vqdesign.data.training import TrainingSet
from vqdesign.metric.kcenter import k_center
from vqdesign.stages.results import Estimate


def estimate(data: TrainingSet, k: int) -> Estimate:
    """Return Lemma 1's bracket: `upper_bound` is Δ̂₀ = r², and `lower_bound` is Δ̂₀ ÷ 4n.

    r is the radius of farthest-first K-center, and n is 1 ÷ the least share of the weight.
    """
    radius = k_center(data.rows, k).radius
    square = radius * radius
    # K + 1 rows are r apart and two share a codeword: that proves twice this, so rounding is safe.
    least_share = float(data.weights.min()) / data.total_weight
    return Estimate(lower_bound=square * least_share / 4, upper_bound=square * (1 + 1e-12))
