"""The fields of a report that describe the data, and how well a code codes it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.data.columns import spans_of, stretch
from vqdesign.data.measurement import Measurement
from vqdesign.data.training import TrainingSet
from vqdesign.distributions.source import Source
from vqdesign.kernels.elementary import binary_logarithms, logarithm
from vqdesign.kernels.moments import moments
from vqdesign.streaming.dataset import StreamedSet


def describe(data: Data) -> dict[str, Any]:
    """Return the report's fields about the training set or source."""
    if isinstance(data, Source):
        return {"source": data.name, "n": None, "d": data.d, "fingerprint": data.fingerprint}
    return {
        "n": plain(data.total_weight),
        **(
            {"streamed": True}
            if isinstance(data, StreamedSet)
            else {"distinct_rows": len(data.rows)}
        ),
        "d": data.d,
        "fingerprint": data.fingerprint,
    }


def figures(data: Data, code: Code, measured: Measurement) -> dict[str, Any]:
    """Return the report's fields about a code. Of several tables, each has a list in `counts`."""
    distortion, error = measured.distortion, measured.distortion_error
    accuracy = {"estimated": error is None, "distortion_error": error}
    facts = {
        "k": max(code.sizes),
        "distortion": distortion,
        **(accuracy if isinstance(data, Source) else {}),
        "distortion_per_sample": distortion / data.d,
        "snr_db": snr_db(_variance(data, code.column_weights), distortion),
        "rate": rate(code),
        "entropy": entropy(measured.counts),
        "counts": plain(measured.counts),
        **code.facts(),
    }
    if code.kind == "plain":
        return facts
    tables = len(code.sizes)
    return facts | {
        # The joined counts are those of an index that first names a table, each equally often.
        "entropy": max(tables * (facts["entropy"] - logarithm(tables, 2)), 0.0),
        "counts": [facts["counts"][span] for span in spans_of(code.sizes)],
        "unused": int((measured.counts == 0).sum()),
    }


def snr_db(variance: float, distortion: float) -> float | None:
    return 10 * logarithm(variance, 10, over=distortion) if variance and distortion else None


def rate(code: Code) -> float:
    """Return the bits per vector."""
    return sum(logarithm(size, 2) for size in code.sizes)


def entropy(counts: Floats) -> float:
    """Return the entropy in bits of an index that occurs `counts` times."""
    shares = counts / counts.sum()
    shares = shares[shares > 0]
    return 0.0 - float((shares * binary_logarithms(shares)).sum())


def plain(weights: ArrayLike) -> Any:
    """Return a weight or a list of them, as integers if all are whole."""
    values = np.asarray(weights, np.float64)
    whole = ((values == np.floor(values)) & (values < 2**63)).all()
    return (values.astype(np.int64) if whole else values).tolist()


def _variance(data: Data, column_weights: Floats | None) -> float:
    if column_weights is None:
        return data.variance
    if not isinstance(data, TrainingSet):
        return float((data.variances * column_weights).sum())
    spread = moments(stretch(data.rows - data.rows[0], column_weights), data.weights)[1]
    return spread / data.total_weight
