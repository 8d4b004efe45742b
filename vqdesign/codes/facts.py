"""The fields of a report that say how well a code codes the data."""

from collections.abc import Sequence
from typing import Any

from vqdesign.arrays import Floats, whole_if_possible
from vqdesign.codes.code import Code
from vqdesign.codes.entropy_coded import innermost
from vqdesign.data.columns import spans_of
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.errors import Message, option
from vqdesign.formats.packed import row_bytes
from vqdesign.kernels.elementary import binary_logarithms, logarithm


def figures(data: Dataset, code: Code, measured: Measurement) -> dict[str, Any]:
    """Return the report's fields about a code. Of several tables, each has a list in `counts`."""
    distortion, weights, tables = measured.distortion, code.column_weights, len(code.sizes)
    variance = data.variance if weights is None else data.weighted_variance(weights)
    facts = {
        "k": code.k,
        "distortion": distortion,
        **data.accuracy(measured),
        "distortion_per_sample": distortion / data.d,
        "snr_db": snr_db(variance, distortion),
    }
    if measured.code_length is not None:
        return facts | _entropy_coded(code, measured)
    facts |= {
        "rate": rate(code),
        "entropy": entropy(measured.counts),
        "counts": whole_if_possible(measured.counts),
        **cell_balance([measured.counts[span] for span in spans_of(code.sizes)]),
        **overview(code),
        **code.facts(),
    }
    if tables == 1:
        return facts
    return facts | {
        # The joined counts are those of an index that first names a table, each equally often.
        "entropy": max(tables * (facts["entropy"] - logarithm(tables, 2)), 0.0),
        "counts": [facts["counts"][span] for span in spans_of(code.sizes)],
        "unused": int((measured.counts == 0).sum()),
    }


def _entropy_coded(code: Code, measured: Measurement) -> dict[str, Any]:
    """The counts are those of its codewords, or else of its classes."""
    counts = measured.counts
    return {
        "rate": measured.code_length,
        "entropy": entropy(counts) if code.tables and counts.any() else None,
        "counts": whole_if_possible(counts) if code.tables or len(counts) > 1 else None,
        "structure": code.describe(),
        "multiplier": innermost(code).multiplier,
        **code.facts(),
    }


def held_out_facts(held_out: Dataset, code: Code) -> dict[str, Any]:
    """Return the code's distortion on rows that it was not trained on, and any mean code length."""
    measured = code.measure(held_out)
    rate = {} if measured.code_length is None else {"held_out_rate": measured.code_length}
    return {"held_out_distortion": measured.distortion, **rate}


def overview(code: Code) -> dict[str, Any]:
    """Return the code in one line, and the bytes that a vector's packed indices take."""
    return {"structure": code.describe(), "code_bytes": row_bytes(code.packed_sizes)}


def table_bytes(code: Code) -> int:
    """Return the size of all the arrays that its file holds, which an encoder keeps in memory."""
    return sum(array.nbytes for array in code.record().arrays.values())


def rotation_facts(code: Code) -> dict[str, Any]:
    """Say why a rotation that was asked for is not in the code."""
    if code.facts().get("rotated"):
        return {}
    why = "no rotation was found that lowers the distortion"
    if code.structure is not None and code.structure.parts == 1:
        why = f"only a code in parts can gain from a rotation; give {option('split')}"
    return {"unrotated_because": Message(why)}


def cell_balance(counts: Sequence[Floats]) -> dict[str, Any]:
    """Return how uneven each table's cells are. Both figures are 1 if the cells are equal.

    `imbalance` is K Σ share², as in faiss: the factor by which the work of scanning a random
    vector's cell exceeds that with equal cells.
    """
    shares = [own / own.sum() for own in counts]
    facts = {
        "imbalance": [max(len(own) * float((own * own).sum()), 1.0) for own in shares],
        "largest_cell": [largest_cell(own) for own in counts],
    }
    return {key: each if len(each) > 1 else each[0] for key, each in facts.items()}


def largest_cell(counts: Floats) -> float:
    """Return the greatest of one table's counts ÷ their mean."""
    return max(float(counts.max() * len(counts) / counts.sum()), 1.0)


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
