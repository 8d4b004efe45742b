"""Many small tables, and a model's weights. The embeddings stand in for one weight matrix."""

from collections.abc import Iterator
from functools import partial

import flash1dkmeans
import numpy as np
from safetensors.numpy import save_file

import vqdesign
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import rows

_QUANTIZE = """
import gguf
from safetensors.numpy import load_file, save_file
kind, model = gguf.GGMLQuantizationType.Q4_0, load_file("model.safetensors")
save_file({key: gguf.quants.quantize(model[key], kind) for key in model}, "theirs.safetensors")
"""
_RESTORE = """
import gguf
from safetensors.numpy import load_file, save_file
kind, model = gguf.GGMLQuantizationType.Q4_0, load_file("theirs.safetensors")
save_file({key: gguf.quants.dequantize(model[key], kind) for key in model}, "whole.safetensors")
"""


def _tables(x: np.ndarray) -> Case:
    def ours() -> np.ndarray:
        batch = vqdesign.design_batch(x, 16)
        return np.take_along_axis(batch.codebooks.reshape(len(x), -1), batch.indices, axis=1)

    def theirs() -> np.ndarray:
        found = (flash1dkmeans.kmeans_1d(row, 16, random_state=0) for row in x)
        return np.array([table[indices] for table, indices in found])

    def error(decoded: np.ndarray) -> float:
        return float(np.square(x - decoded).mean(dtype=float))

    return Case("design_batch", "embed768d", ours, "flash1dkmeans", theirs, error)


def cases(size: str) -> Iterator[Case]:
    x = rows("embed768d", size)
    yield _tables(x[: len(x) // 4])
    save_file({"weight": x}, "model.safetensors")
    quantize = partial(vqdesign.quantize_tensors, "model.safetensors", "small.safetensors", 4)
    restore = partial(vqdesign.restore_tensors, "small.safetensors", "back.safetensors")
    for name, ours, line, theirs in (
        ("quantize", quantize, "model.safetensors --bits 4 -o small.safetensors", _QUANTIZE),
        ("restore", restore, "small.safetensors -o back.safetensors", _RESTORE),
    ):
        peer = "gguf's Q4_0"
        yield Case(f"{name}_tensors", "embed768d", ours, peer, partial(exec, theirs, {}))
        ours = command(f"tensors {name} {line} -q")
        yield Case(f"$ tensors {name}", "embed768d", ours, peer, script(theirs))
