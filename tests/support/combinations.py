"""Design with any set of options, and check every promise that the result makes."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import vqdesign
from tests.support.streaming import blobs
from vqdesign.formats.exports import EXPORT_FORMATS
from vqdesign.formats.packed import pack, unpack

D, K = 4, 4
_FIXED = np.array([[0.0, 1.0, 0.0, 0.0]])
_OF_A_PROOF = {"lower_bound", "ratio", "certified"}

# What sizes the code. Each is tried with the options below.
BUDGETS: dict[str, dict[str, Any]] = {
    "k": {"k": K},
    "bits": {"bits": 12},
    "rate": {"rate": 5.0},
    "k+rate": {"k": 2 * K, "rate": 2.0},
}
# An option that needs another brings it along. None stands for a value that depends on the data.
OPTIONS: dict[str, dict[str, Any]] = {
    "cosine": {"cosine": True},
    "coarse": {"coarse": 3},
    "balance": {"balance": 1.2},
    "no-measure": {"measure": False},
    "rotate": {"rotate": True},
    "opq": {"rotate": True, "split": 2},
    "beam": {"residual": 2, "beam": 3},
    "trellis": {"trellis": 4},
    "for-faiss": {"for_format": "faiss"},
    "for-c": {"for_format": "c"},
    "for-csv": {"for_format": "csv"},
    "range": {"range": (-1.0, 1.5)},
    "at-most": {"at_most": True},
    "split": {"split": 2},
    "widths": {"split": [1, 3]},
    "residual": {"residual": 2},
    "step": {"step": 0.25},
    "steps": {"step": [0.5, 0.25, 0.5, 0.125]},
    "column-weights": {"column_weights": [1.0, 4.0, 0.5, 2.0]},
    "epsilon": {"epsilon": 3.0},
    "paper": {"method": "paper", "epsilon": 3.0},
    "draft": {"effort": "draft"},
    "fix": {"fix": _FIXED},
    "weights": {"weights": None},
    "validate": {"validate": None},
    "init": {"init": None},
    "artifacts": {"artifacts": None},
}


@dataclass(frozen=True)
class Data:
    """What to design for, and `rows` by which to judge the result: for a source, a sample."""

    rows: np.ndarray
    source: Any = None

    @property
    def weights(self):
        return 1.0 + np.arange(len(self.rows)) % 3

    @property
    def unseen(self):
        return self.rows[:50] * 0.9 + 0.1


def rows(n):
    return Data(blobs(n, D).astype(float) / 4)


def few_rows():
    return Data(np.repeat(rows(3).rows, 40, axis=0))


def gaussian():
    sample = np.random.default_rng(0).normal(size=(20_000, D))
    return Data(sample, vqdesign.source("gaussian", D))


def keywords(data, names, folder):
    """Return the arguments of `design`, or None if two of the names set one differently."""
    given: dict[str, Any] = {}
    for name in names:
        for key, value in (BUDGETS | OPTIONS)[name].items():
            if given.setdefault(key, value) is not value and given[key] != value:
                return None
    made = {"weights": data.weights, "validate": data.unseen, "artifacts": Path(folder) / "saved"}
    given = {"effort": "fast"} | given | {key: made[key] for key in made.keys() & given}
    if "init" in given:
        shape = {key: given[key] for key in given.keys() & {"split", "residual", "coarse"}}
        given["init"] = vqdesign.design(data.unseen + _NOISE, K, effort="draft", **shape).code
    return given


_NOISE = np.random.default_rng(1).normal(size=(50, D)) / 4


def designed(data, given):
    return vqdesign.design(data.rows if data.source is None else data.source, **given, threads=1)


def stored(code):
    record = code.record()
    return code.describe(), {name: array.tobytes() for name, array in record.arrays.items()}


def check_result(data, given, result, folder):
    json.dumps(result.report())
    indices = np.asarray(vqdesign.encode(data.rows, result)).reshape(len(data.rows), -1)
    _check_distortion(data, given, result)
    _check_size(data, given, result, indices)
    _check_constraints(data, given, result, indices)
    _check_files(data, given, result, indices, Path(folder))
    _check_proof(data, given, result)


def check_same_bytes(data, given, result, shared):
    """With other threads and another order of the rows, from its own or `shared` artifacts."""
    order = np.random.default_rng(2).permutation(len(data.rows))
    again = given | ({"weights": given["weights"][order]} if "weights" in given else {})
    x = data.rows[order] if data.source is None else data.source
    other = vqdesign.design(x, **{"artifacts": shared} | again, threads=3)
    assert stored(other.code) == stored(result.code), "other bytes"
    assert other.facts == result.facts, "another report"


def _true_distortion(x, given, code, weights=None):
    if given.get("cosine"):
        x = x / np.linalg.norm(x, axis=1, keepdims=True)
    errors = (vqdesign.decode(vqdesign.encode(x, code), code) - x) ** 2
    return np.average(errors @ given.get("column_weights", np.ones(D)), weights=weights)


def _close(data, value):
    return pytest.approx(value, rel=1e-9 if data.source is None else 0.05, abs=1e-20)


def _check_distortion(data, given, result):
    true = _true_distortion(data.rows, given, result.code, given.get("weights"))
    if given.get("measure", True):
        assert result.distortion == result.facts["distortion"] == _close(data, true), "distortion"
    else:
        assert result.distortion is None, "measured"
        assert true <= result.distortion_upper_bound + 1e-20 <= 1.5 * true + 2e-20, "upper bound"
    if "validate" in given:
        unseen = _true_distortion(data.unseen, given, result.code)
        assert result.held_out_distortion == pytest.approx(unseen), "held-out distortion"
    if "init" in given and not given.keys() & {"step", "range", "fix", "balance"}:
        measure = {key: given[key] for key in given.keys() & {"cosine", "column_weights"}}
        before = vqdesign.evaluate(
            data.rows, given["init"], weights=given.get("weights"), **measure
        )
        assert true <= before.distortion or true == _close(data, before.distortion), "than init"


def _check_size(data, given, result, indices):
    code, report, n = result.code, result.facts, len(data.rows)
    if "rate" in given:
        assert report["rate"] <= given["rate"] + 1e-9, "over the rate"
        assert code.k <= given.get("k", math.inf), "over k"
        repeats = given.get("weights", np.ones(n)).astype(int)
        file = vqdesign.encode(np.repeat(data.rows, repeats, axis=0), code, format="vqz")
        promised = report["rate"] * repeats.sum() / 8
        assert 0.98 * promised - 8 <= len(file) <= 1.02 * promised + 200, "size of the file"
        return
    assert report["rate"] == pytest.approx(sum(map(math.log2, code.sizes))), "rate"
    packed = pack(indices, code.packed_sizes, "little")
    assert packed.shape[1] == report["code_bytes"], "code_bytes"
    assert np.array_equal(unpack(packed, code.packed_sizes, "little"), indices), "packed"
    if "bits" in given:
        assert report["rate"] <= given["bits"], "over the bits"
        assert report["code_bytes"] <= math.ceil(given["bits"] / 8), "over the bytes"
    else:
        assert code.k <= given["k"] if given.get("at_most") else code.k == given["k"], "k"
    if data.source is None and given.get("measure", True):
        columns = zip(indices.T, code.sizes, strict=True)
        counts = [np.bincount(own, given.get("weights"), size).tolist() for own, size in columns]
        assert report["counts"] == (counts if counts[1:] else counts[0]), "counts"


def _check_constraints(data, given, result, indices):
    code, report = result.code, result.facts
    assert code.cosine == given.get("cosine", False), "cosine"
    assert np.array_equal(code.column_weights, given.get("column_weights")), "column weights"
    if "coarse" in given:
        assert code.coarse_size == given["coarse"] or given.get("at_most"), "coarse"
    if "split" in given:
        assert report["widths"] == ([2, 2] if given["split"] == 2 else given["split"]), "split"
    if "residual" in given:
        parts = len(report.get("widths", [D]))
        assert len(code.sizes) == parts * given["residual"] + bool(code.coarse_size), "residual"
    if "beam" in given:
        assert report["beam"] == given["beam"], "beam"
    if "rotate" in given:
        assert ("rotated" in report["structure"]) != ("unrotated_because" in report), "rotate"
    if "trellis" in given:
        assert f"{given['trellis']} states" in report["structure"], "trellis"
    if code.cosine and code.is_one_table and "rate" not in given:
        assert np.linalg.norm(code.tables[0], axis=1) == pytest.approx(1), "unit codewords"
    if given.keys() & {"step", "range"}:
        low, high = given.get("range", (-math.inf, math.inf))
        for table, span in zip(code.tables, code.structure.spans, strict=True):
            assert low <= table.min() and table.max() <= high, "range"
            if "step" in given:
                assert not (table % np.broadcast_to(given["step"], D)[span]).any(), "step"
    if "fix" in given:
        table = code.tables[0]
        assert _FIXED[0, : table.shape[1]].tolist() in table.tolist(), "fix"
    if "balance" in given:
        counts = np.bincount(indices[:, 0], given.get("weights"), code.sizes[0])
        slack = 1e-12 if data.source is None else 0.05
        if result.balanced:
            assert counts.max() / counts.mean() <= given["balance"] + slack, "balance"
        else:
            assert report["unbalanced_because"], "no reason for the imbalance"


def _check_files(data, given, result, indices, folder):
    x, code = data.rows[:200], result.code
    vqdesign.save_code(folder / "code.h5", result)
    loaded = vqdesign.load_code(folder / "code.h5")
    assert stored(loaded) == stored(code), "loaded"
    decoded = vqdesign.decode(indices[:200], code)
    file = vqdesign.encode(x, loaded, format="vqz")
    assert np.array_equal(vqdesign.decode(file, code), decoded), "through .vqz"
    own = data.rows if data.source is None else data.source
    again = vqdesign.evaluate(own, loaded, weights=given.get("weights")).facts
    for key in again.keys() & result.facts.keys() - _OF_A_PROOF:
        value = pytest.approx(again[key]) if isinstance(again[key], float) else again[key]
        assert result.facts[key] == value or "measure" in given, f"evaluate gives another {key}"
    for format in EXPORT_FORMATS:
        try:
            exported = vqdesign.export(loaded, format)
        except vqdesign.InputError as refusal:
            assert format not in ("h5", given.get("for_format")), f"not exported: {refusal}"
            continue
        if not exported.warnings:
            there = vqdesign.decode(vqdesign.encode(x, exported.code), exported.code)
            assert np.mean(np.abs(there - decoded).max(axis=1) > 1e-4) < 0.02, f"as {format}"


def _check_proof(data, given, result):
    if "epsilon" not in given:
        return
    if result.lower_bound is None:
        assert result.advice and not result.certified, "no reason for the lack of a bound"
        return
    assert 0 <= result.lower_bound <= result.distortion * (1 + 1e-9), "lower bound"
    if result.certificate is not None:
        x = data.rows if data.source is None else data.source
        verified = vqdesign.verify(x, result.certificate, weights=given.get("weights"))
        assert verified.lower_bound == pytest.approx(result.lower_bound), "verified"
