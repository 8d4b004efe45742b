"""Codes for a budget of bits or a mean rate, and .vqz files.

Losses are distortions on held-out rows, at the same number of bits.
"""

import zlib
from collections.abc import Iterator
from functools import partial

import faiss
import numpy as np

import vqdesign
from benchmarks.peers import faiss_index
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import distortion, held_out, path, rows

PARTS = {"bands24d": 4, "patches100d": 10, "embed768d": 16}
# Rows × d², beyond which faiss's OPQ takes minutes.
MOST_OPQ_WORK = 1e9

_TRAIN = """
import faiss, numpy as np
x = np.load({file!r})
index = faiss.index_factory(x.shape[1], {factory!r})
index.train(x)
faiss.write_index(index, "theirs.faiss")
"""
_COMPRESS = """
import faiss, numpy as np, zlib
codes = faiss.read_index("rival.faiss").sa_encode(np.load({file!r}))
open("theirs.z", "wb").write(zlib.compress(codes, 1))
"""
_DECOMPRESS = """
import faiss, numpy as np, zlib
index = faiss.read_index("rival.faiss")
codes = np.frombuffer(zlib.decompress(open("theirs.z", "rb").read()), "u1")
np.save("theirs.npy", index.sa_decode(codes.reshape(-1, index.sa_code_size())))
"""


def _designs(name: str, size: str) -> Iterator[Case]:
    x, parts, width = rows(name, size), PARTS[name], 4 if size == "small" else 8
    bits, loss = parts * width, partial(distortion, held_out(name))
    design, factory = partial(vqdesign.design, x, effort="fast"), f"PQ{parts}x{width}np"
    rotated = size != "small" and x.size * x.shape[1] <= MOST_OPQ_WORK
    peer, theirs = "PQ", partial(faiss_index, x, factory)
    if rotated:
        peer, theirs = "OPQ", partial(faiss_index, x, f"OPQ{parts},{factory}")
    yield Case(
        "design, rotated",
        name,
        partial(design, 2**width, split=parts, rotate=True),
        peer,
        theirs,
        loss,
    )
    peer, theirs = "PQ", partial(faiss_index, x, factory)
    for feature, options in (
        ("design for bits", {"bits": bits}),
        ("design, trellis", {"bits": bits, "trellis": 8}),
        ("design for a rate", {"rate": bits}),
    ):
        yield Case(feature, name, partial(design, **options), peer, theirs, loss)
    by_script = script(_TRAIN.format(file=str(path(name, size)), factory=factory))
    for option in ("--bits", "--rate"):
        ours = command(f"design {path(name, size)} {option} {bits} --effort fast -o a.h5 -q")
        yield Case(f"$ design {option}", name, ours, peer, by_script)


def _files(name: str, size: str) -> Iterator[Case]:
    """The peer is a product quantizer of a bit for each value, and then zlib."""
    x, file, some = rows(name, size), str(path(name, size)), rows(name, "large")[:5000]
    d = x.shape[1]
    rival, peer = faiss_index(some, f"PQ{d // 4}x4np"), "PQ and zlib"
    faiss.write_index(rival, "rival.faiss")

    def compress() -> bytes:
        return zlib.compress(rival.sa_encode(x), 1)

    def decompress(packed: bytes) -> np.ndarray:
        return rival.sa_decode(np.frombuffer(zlib.decompress(packed), "u1").reshape(len(x), -1))

    for kind, options in (
        ("product", {"k": 16, "split": d // 4}),
        ("trellis", {"bits": d, "trellis": 8}),
        ("rate", {"rate": d}),
    ):
        code, given = vqdesign.design(some, effort="fast", **options).code, f"{name}, {kind}"
        ours = partial(vqdesign.encode, x, code, format="vqz")
        yield Case("encode .vqz", given, ours, peer, compress)
        ours, theirs = partial(vqdesign.decode, ours(), code), partial(decompress, compress())
        yield Case("decode .vqz", given, ours, peer, theirs)
    vqdesign.save_code("code.h5", code)
    ours = command(f"encode {file} --codebook code.h5 -o x.vqz -q")
    yield Case("$ encode .vqz", given, ours, peer, script(_COMPRESS.format(file=file)))
    ours = command("decode x.vqz --codebook code.h5 -o ours.npy -q")
    yield Case("$ decode .vqz", given, ours, peer, script(_DECOMPRESS))


def cases(size: str) -> Iterator[Case]:
    for name in PARTS:
        yield from _designs(name, size)
        yield from _files(name, size)
