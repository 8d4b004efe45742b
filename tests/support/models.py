"""Small models on disk, and what comes back from them."""

import json
import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (it lets safetensors read bfloat16)
import numpy as np
from safetensors.numpy import load_file, save_file

import vqdesign

MANUAL = Path(__file__).parents[2] / "docs" / "tensors.md"


def bell(*shape, seed=0, dtype=np.float32):
    return (np.random.default_rng(seed).standard_t(8, shape) / 50).astype(dtype)


def save_shards(tensors, count, metadata=None):
    """Write shards and their index in the working folder, and return the index."""
    places = {name: f"part-{at % count}.safetensors" for at, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({k: tensors[k] for k in tensors if places[k] == file}, file, metadata)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return "model.safetensors.index.json"


def round_trip(tensors, bits=4, importance=None, **options):
    """Quantize to small.safetensors in the working folder. Returns the result, and the model."""
    save_file(tensors, "model.safetensors")
    if importance is not None:
        np.savez("importance.npz", **importance)
        options["importance"] = "importance.npz"
    result = vqdesign.quantize_tensors("model.safetensors", "small.safetensors", bits, **options)
    vqdesign.restore_tensors("small.safetensors", "again.safetensors")
    return result, load_file("again.safetensors")


def relative_error(original, restored, weights=1.0):
    original, restored = original.astype(float), restored.astype(float)
    unit = np.abs(original).max()
    errors, energies = np.square((restored - original) / unit), np.square(original / unit)
    return (weights * errors).sum() / (weights * energies).sum()


def manual_decoder():
    """Return the function `decode(path, name)` that the manual prints."""
    blocks = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(encoding="utf-8"), re.M | re.S)
    (code,) = (block for block in blocks if "def decode(" in block)
    names = {}
    exec(code[: code.index("\n\n\nprint(")], names)
    return names["decode"]


def same_arrays(one, other):
    def described(tensors):
        return {name: (t.dtype, t.shape, t.tobytes()) for name, t in tensors.items()}

    return described(one) == described(other)
