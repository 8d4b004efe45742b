"""The jobs whose results are pinned. They use only the public functions.

A case returns the things to pin, by name. Keep each well under a second.
"""

from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import vqdesign as vq
from tests.release.data import PENTAGONS, bell, blobs, streaming, tails, weights, whole

CASES = {}
EFFORTS = ("draft", "fast", "normal", "best")
ARRAYS = ("points", "weights", "distortions", "indices", "distances", "orders", "codebooks")


def case(name, function, *args, **options):
    assert name not in CASES
    CASES[name] = partial(function, *args, **options)


def outcome(result):
    """Return a result's report and arrays."""
    found = {f"report.{key}": value for key, value in result.report().items()}
    found |= {key: getattr(result, key, None) for key in ARRAYS}
    if isinstance(getattr(result, "codebook", None), np.ndarray):
        found["codebook"] = result.codebook
    if getattr(result, "certificate", None) is not None:
        found["certificate"] = result.certificate.to_bytes()
    return found


def call(function, *args, **options):
    return outcome(getattr(vq, function)(*args, **options))


def coded(function, x, *args, **options):
    """Design a code. Then encode, decode and measure other rows, and verify any certificate."""
    result = getattr(vq, function)(x, *args, **options)
    code, found = result.code, outcome(result)
    probes = blobs(300, found["report.d"], seed=2) / 2
    found["tables"] = (
        code.tables
        if code.kind.startswith(("coarse", "rotated"))
        else vq.export(code, "npy").contents
    )
    found["indices"] = indices = vq.encode(probes, code)
    given = {key: options[key] for key in ("weights", "side", "target") if key in options}
    decoder = {"side": options["side"][:300]} if "side" in options else {}
    if function == "broadcast":
        decoder["receiver"] = "far"
    found["vectors"] = vq.decode(indices, code, **decoder)
    if isinstance(x, np.ndarray):
        found["evaluated"] = vq.evaluate(x, code, **given).distortion
    if "certificate" in found:
        verified = vq.verify(x, found["certificate"], **given)
        found["verified"] = verified.distortion, verified.lower_bound
    return found


design = partial(coded, "design")


def budgeted(x, **options):
    result = vq.design(x, **options)
    indices = vq.encode(blobs(300, result.code.d, seed=2) / 2, result)
    return outcome(result) | {"indices": indices, "vectors": vq.decode(indices, result)}


def picture(samples, block, **options):
    result = vq.design(vq.read_picture(samples, block=block), 8, **options)
    packed = vq.encode(vq.read_picture(samples[1:], codebook=result), result, format="vqz")
    return outcome(result) | {"file": packed, "pixels": vq.decode_picture(packed, result)}


def streamed(function, *args, **options):
    with streaming():
        found = function(*args, **options)
    assert found["report.streamed"]
    return found


def on_source(function, name, dim, *args, **options):
    return function(vq.source(name, dim), *args, **options)


# Plain codebooks. Each width and size of K reaches other kernels.
for effort in EFFORTS:
    for n, d, k in ((5000, 1, 12), (6000, 2, 24), (3000, 7, 40), (1200, 40, 16)):
        case(f"plain/{effort}/d{d}", design, blobs(n, d), k, effort=effort)
    case(f"plain/{effort}/tails", design, tails(8000, 3), 37, effort=effort)
for effort in EFFORTS[:3]:
    case(f"plain/{effort}/long", design, blobs(70_000, 3), 16, effort=effort)
    case(f"plain/{effort}/many-codewords", design, blobs(9000, 4), 600, effort=effort)
case("plain/fast/long-d1", design, tails(70_000, 1), 20, effort="fast")
case("plain/fast/d200", design, blobs(800, 200), 70, effort="fast")
for effort in EFFORTS[:3]:
    case(f"plain/{effort}/hierarchy", design, blobs(5000, 33), 1024, effort=effort)
case("plain/no-measure", design, blobs(5000, 33), 1024, effort="draft", measure=False)
case("cosine/hierarchy", design, blobs(5000, 33), 1024, effort="fast", cosine=True, measure=False)
case("plain/float32", design, blobs(2000, 5).astype(np.float32), 16)
case("plain/repeated-rows", design, whole((5000, 3), 8, 1).astype(np.uint8), 20)
case("plain/far-from-zero", design, blobs(1000, 3) + 1e9, 10)
case("plain/one-codeword", design, blobs(500, 3), 1, epsilon=0.01)
case("plain/few-rows", design, blobs(12, 2), 3)
case("plain/k-near-n", design, blobs(300, 4), 290)
case("plain/k-is-n", design, blobs(30, 2), 30, epsilon=0.1)
case("plain/validate", design, blobs(1000, 3), 8, validate=blobs(200, 3, seed=3))
case("paper/d1", design, blobs(40, 1), 3, method="paper", epsilon=0.5)
case("paper/d2", design, blobs(14, 2), 2, method="paper", epsilon=0.5)

# Every kind of code, on rows in memory, on a streamed set and on a source.
KINDS = {
    "plain": {},
    "init": {"init": bell(8, 4)},
    "fix": {"fix": bell(2, 4)},
    "step": {"step": 0.25},
    "range": {"step": [0.25, 0.5, 0.25, 0.125], "range": (-1.1, 1.6)},
    "column-weights": {"column_weights": [1, 2, 0.5, 3]},
    "product": {"split": 2},
    "product-unequal": {"split": [1, 3]},
    "residual": {"residual": 2},
    "residual-beam": {"residual": 3, "beam": 4},
    "product-residual": {"split": 2, "residual": 2, "beam": 2},
    "residual-shaped": {"residual": 2, "beam": 2, "step": 0.125, "column_weights": [1, 2, 1, 3]},
}
SLANTED = blobs(9000, 4).cumsum(axis=1)
for kind, options in KINDS.items():
    case(f"rows/{kind}", design, blobs(1500, 4), 8, **options)
    case(f"streamed/{kind}", streamed, design, blobs(9000, 4), 8, **options)
    case(f"source/{kind}", on_source, design, "gauss-markov:0.5", 4, 8, effort="fast", **options)
for kind, options in {
    "balance": {"balance": 1.5, "epsilon": 0.5},
    "balance-tight": {"balance": 1.05, "column_weights": [1, 2, 0.5, 3]},
    "balance-coarse-cosine": {"balance": 1.1, "coarse": 12, "split": 2, "cosine": True},
    "cosine": {"cosine": True, "epsilon": 0.5},
    "coarse": {"coarse": 5, "split": 2},
    "coarse-cosine": {"coarse": 5, "residual": 2, "beam": 2, "cosine": True},
}.items():
    case(f"rows/{kind}", design, blobs(1500, 4), 8, **options)
    case(f"streamed/{kind}", streamed, design, blobs(9000, 4), 8, **options)
for name, options in {"product": {"epsilon": 0.5}, "residual": {"residual": 2}}.items():
    options = {"split": 2, "rotate": True, "effort": "fast", **options}
    case(f"rotated/{name}/rows", design, SLANTED[:800], 4, **options)
    case(f"rotated/{name}/streamed", streamed, design, SLANTED, 4, **options)
    case(f"rotated/{name}/source", on_source, design, "gauss-markov:0.9", 4, 4, **options)
case("rows/balance-wide", design, tails(3000, 48), 200, balance=1.5, effort="fast")
case("source/balance", on_source, design, "laplacian", 2, 12, balance=1.2, effort="fast")
case("rows/weights", design, blobs(1500, 4), 8, weights=weights(1500))
case("rows/weights-d1", design, blobs(1500, 1), 8, weights=weights(1500))
case("picture/blocks", picture, whole((23, 31, 3), 256, 1).astype(np.uint8), "2x3", split=2)
case("rows/step-d1", design, blobs(1500, 1), 8, step=1)
case("rows/product-wide", design, blobs(1000, 32), 64, split=4, effort="fast")
case("rows/product-long", design, blobs(50_000, 4), 8, split=2, effort="fast")
case("rows/residual-wide", design, blobs(1000, 24), 64, residual=2, beam=5, effort="fast")
case("streamed/weights", streamed, design, blobs(9000, 4), 8, weights=weights(9000))
case("streamed/regions", streamed, design, blobs(30_000, 6), 60, effort="fast")
for effort in EFFORTS:
    case(f"streamed/{effort}/d1", streamed, design, blobs(15_000, 1), 6, effort=effort)
    case(f"streamed/{effort}/d12", streamed, design, tails(2000, 12), 6, effort=effort)

# Trellis codes. Their tables cannot be exported, so the indices and vectors pin them.
for states in (4, 256):
    case(f"trellis/{states}", budgeted, blobs(1500, 12), bits=29, trellis=states)
case("trellis/high-rate", budgeted, tails(1500, 6), bits=47, trellis=8, weights=weights(1500))
case("trellis/streamed", streamed, budgeted, tails(9000, 4), bits=3, trellis=8, effort="fast")
case("trellis/source", on_source, budgeted, "laplacian", 8, bits=16, trellis=32, effort="fast")

case("rate/exact", budgeted, tails(300, 1), rate=2.5, weights=weights(300))
case("rate/runs", budgeted, tails(5000, 1), rate=3)
case("rate/capped", budgeted, blobs(1500, 3), k=40, rate=4.2, effort="fast")
case("rate/rows", budgeted, blobs(2500, 6), rate=11, effort="fast")
case("rate/trellis", budgeted, tails(1500, 12), rate=20, trellis=32, rotate=True, effort="fast")
case("rate/streamed", streamed, budgeted, tails(9000, 4), rate=3, effort="fast")
case("rate/source", on_source, budgeted, "laplacian", 1, rate=1.5)

case("bits/rows", budgeted, blobs(1500, 6), bits=13, effort="fast")
case("bits/for-faiss", budgeted, tails(1500, 8), bits=20, effort="fast", for_format="faiss")


def compressed(n, **options):
    """A file of several chunks, and what it gives back."""
    code = vq.design(blobs(1500, 4), effort="fast", **options)
    file = vq.encode(blobs(n, 4, seed=2).reshape(-1, 5, 4), code, format="vqz")
    return {"file": file, "vectors": vq.decode(file, code)}


case("vqz/product", compressed, 100_000, k=11, split=2)

MIXTURE = {
    "weights": [0.75, 0.25],
    "means": [[0, 0], [3, 1]],
    "covariances": [[[1, 0.8], [0.8, 1]], [[0.5, -0.3], [-0.3, 1]]],
}
for name in ("gaussian", "laplacian", "uniform"):
    case(f"source/{name}-d1", on_source, design, name, 1, 6, epsilon=0.001)
    case(f"source/{name}-d2", on_source, design, name, 2, 5, epsilon=0.2)
case("source/mixture", on_source, design, MIXTURE, 2, 6, epsilon=0.2)
case("source/estimated", on_source, design, "gaussian", 9, 8, effort="fast")
case("source/paper", on_source, design, "gaussian", 1, 3, method="paper", epsilon=0.5)

# Proofs
case("proof/d1", design, blobs(800, 1), 7, epsilon=1e-6)
case("proof/d2", design, blobs(1500, 2), 12, epsilon=0.03)
case("proof/d4", design, blobs(600, 4), 10, epsilon=0.1)
case("proof/d12", design, blobs(400, 12), 12, epsilon=0.3)
case("proof/short", design, bell(400, 12), 12, epsilon=0.02, effort="fast")
case("proof/d40", design, bell(300, 40), 4, epsilon=0.2)
case("proof/moments", design, bell(4000, 20), 8, epsilon=0.16, effort="fast")
case("proof/lattice", design, bell(2500, 6), 8, epsilon=0.15, effort="fast")
case("proof/loose", design, blobs(400, 3), 4, epsilon=1000)
case("proof/branches", design, PENTAGONS, 5, epsilon=0.001)
case("proof/weights", design, blobs(500, 2), 6, epsilon=0.05, weights=weights(500))
case("proof/column-weights", design, blobs(500, 2), 6, epsilon=0.05, column_weights=[1, 5])
case("proof/product", design, blobs(500, 3), 6, epsilon=0.05, split=[1, 2])
case("proof/residual", design, blobs(300, 2), 3, epsilon=0.5, residual=2)
case("proof/certify", call, "certify", blobs(500, 2), blobs(6, 2), 0.5, effort="fast")
case("proof/streamed-grid", streamed, design, blobs(8000, 2), 6, epsilon=0.1)
case("proof/streamed-groups", streamed, design, blobs(3000, 6), 6, epsilon=0.3, effort="fast")
case("proof/streamed-variance", streamed, design, blobs(8000, 2), 1, epsilon=0.01)
case("proof/streamed-product", streamed, design, blobs(8000, 4), 4, epsilon=0.2, split=2)
case("proof/source-product", on_source, design, "laplacian", 3, 4, epsilon=0.2, split=[1, 2])

# The stages, curves and measurements
for stage in ("estimate", "partition", "net", "reduce"):
    run = partial(call, stage)
    case(f"{stage}/rows", run, blobs(3000, 3), 8)
    case(f"{stage}/epsilon", run, blobs(600, 2), 4, epsilon=0.3, weights=weights(600))
    case(f"{stage}/paper", run, blobs(40, 2), 2, epsilon=0.5, method="paper")
    case(f"{stage}/streamed", streamed, run, blobs(9000, 3), 8)
    case(f"{stage}/source", on_source, run, "laplacian", 2, 4, effort="fast")
for d in (1, 21):
    case(f"estimate/d{d}", call, "estimate", blobs(3000, d), 12)
curve = partial(call, "curve")
case("curve/rows", curve, blobs(2000, 3), [1, 2, 5, 16], validate=blobs(100, 3, seed=3))
case("curve/d1", curve, blobs(2000, 1), [2, 5, 16])
case("curve/proven", curve, blobs(400, 2), [2, 6], epsilon=0.1)
case("curve/streamed", streamed, curve, blobs(9000, 3), [2, 8])
case("curve/source", on_source, curve, "gaussian", 2, [2, 5], effort="fast")
evaluate = partial(call, "evaluate")
case("evaluate/rows", evaluate, blobs(4000, 9), blobs(1200, 9, seed=3))
case("evaluate/streamed", streamed, evaluate, blobs(9000, 3), blobs(20, 3))
case("evaluate/source", on_source, evaluate, MIXTURE, 2, bell(7, 2))

# Network quantizers
X = blobs(1000, 2)
SIDE, TARGET = X[:, 0] + bell(1000, 1, seed=4)[:, 0], X * X + bell(1000, 2, seed=5)
SPEC = {
    "sources": {"a": [1], "b": [2]},
    "parts": {"common": 3, "extra": 2},
    "receivers": {
        "near": {"receives": ["common", "extra"], "wants": ["a", "b"]},
        "far": {"receives": ["common"], "wants": ["a"], "weight": 2},
    },
}
ERASURES = [[0.875, 0, 0, 0.125], [0, 0.875, 0, 0.125], [0.25, 0, 0.625, 0.125]]
SCENARIOS = {
    "multiresolution": partial(coded, "multiresolution", k=[2, 3], mix=[1, 2]),
    "descriptions": partial(coded, "descriptions", k=[3, 3], loss=0.1),
    "broadcast": partial(coded, "broadcast", spec=SPEC),
    "channel": partial(coded, "channel", k=8, ber=0.02),
    "channel-gray": partial(coded, "channel", k=6, ber=0.05, gray=True),
    "channel-matrix": partial(coded, "channel", k=3, matrix=ERASURES),
}
for name, run in SCENARIOS.items():
    case(f"network/{name}/rows", run, X)
    case(f"network/{name}/source", on_source, run, "gauss-markov:0.5", 2, effort="fast")
layers, packets, side_info, remote = (
    partial(coded, name) for name in ("multiresolution", "descriptions", "side_info", "remote")
)
case("network/multiresolution/proven", layers, X[:400], [2, 2], epsilon=0.3)
case("network/multiresolution/source-d1", on_source, layers, "gaussian", 1, [2, 2], epsilon=0.3)
case("network/multiresolution/paper", layers, X[:8], [2, 2], method="paper", epsilon=0.5)
case("network/descriptions/noisy", packets, X, [2, 4], [0.1, 0.3], ber=0.01, weights=weights(1000))
case("network/descriptions/d12", packets, blobs(600, 12), [4, 4], 0.05, effort="fast")
case("network/descriptions/few-rows", packets, X[:6], [2, 2], 0.1)
case("network/channel/best", coded, "channel", X[:200], 4, 0.02, effort="best")
case("network/channel/side", SCENARIOS["channel"], X, side=SIDE, side_levels=3)
case("network/side-info/numbers", side_info, X, 4, side=SIDE, side_levels=4)
case("network/side-info/labels", side_info, X, 3, side=np.where(SIDE > 0, "a", "b"), epsilon=0.5)
case("network/remote/rows", remote, X, 6, target=TARGET)
case("network/remote/source", on_source, remote, "gaussian", 1, 4, noise=0.5, epsilon=0.1)
case(
    "network/remote/source-estimated", on_source, remote, "uniform", 2, 4, noise=0.1, effort="fast"
)
case("network/reorder/rows", call, "reorder", blobs(16, 2), X, ber=0.02)
case("network/reorder/alone", call, "reorder", blobs(16, 2), ber=0.02, gray=True)

# Many tables at once


def batch(x, k, **options):
    return vars(vq.design_batch(x, k, **options))


case("batch/scalars", batch, tails(900, 4).T, 8)
case("batch/weighted-ties", batch, whole((3, 900), 200, 1), 5, weights=weights(900) / 7)
case("batch/vectors", batch, blobs(600, 2).reshape(3, 200, 2), 4)


def tensors(bits, weighted=False, **options):
    model = {"wide": tails(300, 500).astype(np.float32), "half": bell(7, 45).astype(np.float16)}
    with TemporaryDirectory() as folder, chdir(folder):
        np.savez("model.npz", **model)
        np.savez("importance.npz", wide=weights(500))
        importance = "importance.npz" if weighted else None
        result = vq.quantize_tensors("model.npz", "small", bits, importance=importance, **options)
        vq.restore_tensors("small", "again")
        files = {name: Path(name).read_bytes() for name in ("small", "again")}
    return {"relative_error": result.relative_error, **files}


case("tensors/blocks", tensors, 4)
case("tensors/importance", tensors, 3, weighted=True, block=20)
case("tensors/groups", tensors, 4, group=2, axis=1)
case("tensors/vectors", tensors, 4, weighted=True, dim=3)

# Metric tools
for d in (2, 7):
    rows, queries = blobs(3000, d), blobs(200, d, seed=3)
    case(f"metric/rnet/d{d}", call, "rnet", rows, 0.25 * d, counts=True)
    case(f"metric/dimension/d{d}", call, "dimension", rows)
    for way in ("farthest", "prune"):
        case(f"metric/kcenter/{way}-d{d}", call, "kcenter", rows, 30, algorithm=way)
    for way in ("boxes", "net-tree"):
        case(f"metric/nearest/{way}-d{d}", call, "nearest", rows, queries, algorithm=way)
        case(
            f"metric/nearest/{way}-slack-d{d}",
            call,
            "nearest",
            rows,
            queries,
            slack=0.5,
            algorithm=way,
        )
for ranges in ("halfspaces", "balls", "boxes"):
    case(f"metric/hit/{ranges}", call, "hit", blobs(5000, 2), ranges, 0.3, weights=weights(5000))
