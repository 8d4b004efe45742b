"""Codebooks for a model's weights, beside kmeans1d, flash1dkmeans, NF4, Q4_0 and coremltools.

    python -m benchmarks.tensors [tables] [models] [coreml] [memory]

`models` needs PyTorch and transformers, and downloads two small models.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from safetensors.numpy import save_file

import vqdesign
from benchmarks.harness import Table, timed

# Each model, and the axis of its linear layers' outputs.
MODELS = {"distilbert/distilgpt2": 1, "HuggingFaceTB/SmolLM2-135M-Instruct": 0}
WINDOWS, WINDOW = 16, 128  # of tokens, for calibration and again for measuring
NF4 = np.array(
    [
        *(-1, -0.6961928, -0.5250731, -0.3949175, -0.2844414, -0.1847734, -0.09105, 0),
        *(0.0795803, 0.1609302, 0.2461123, 0.3379152, 0.4407098, 0.562617, 0.7229568, 1),
    ],
    np.float32,
)
cpu_timed = partial(timed, clock=time.process_time)


def weights_like(*shape):
    """Bell-shaped with heavier tails, as trained weights are."""
    return np.random.default_rng(0).standard_t(8, shape).astype(np.float32) / 50


def tables():
    import flash1dkmeans
    import kmeans1d

    table = Table(
        "Scalar tables, K = 16, one thread",
        *("values in a row", "million values a second", "error ÷ kmeans1d's"),
        *("speed ÷ kmeans1d's", "error ÷ flash1dkmeans's", "speed ÷ flash1dkmeans's"),
    )

    def compare(n):
        x = weights_like(2**18 // n, n)
        vqdesign.design_batch(x[:1], 16)  # both compile on their first call
        flash1dkmeans.kmeans_1d(x[0], 16, random_state=0)

        def error(found):
            pairs = zip(x.astype(float), found, strict=True)
            return sum(np.square(row - np.take(words, at)).sum() for row, (words, at) in pairs)

        seconds, ours = cpu_timed(lambda: vqdesign.design_batch(x, 16, threads=1))
        quick, rough = cpu_timed(
            lambda: [flash1dkmeans.kmeans_1d(r, 16, random_state=0) for r in x]
        )
        slow, exact = cpu_timed(lambda: [kmeans1d.cluster(row, 16) for row in x])
        own = error(zip(ours.codebooks, ours.indices, strict=True))
        ratio = own / error((each.centroids, each.clusters) for each in exact)
        met = abs(ratio - 1) < 1e-9 and slow >= 20 * seconds and quick >= 2 * seconds
        speeds = slow / seconds, own / error(rough), quick / seconds
        table.row(n, x.size / seconds / 1e6, f"{ratio:.9f}", *speeds, met=met)

    for n in (384, 768, 1536, 4096):
        compare(n)
    return table.missed


def nf4(rows):
    """QLoRA's table, with each block of 64 scaled by its greatest magnitude."""
    blocks = rows.reshape(-1, 64)
    scales = np.abs(blocks).max(axis=1, keepdims=True).astype(np.float16).astype(np.float32)
    indices = np.searchsorted((NF4[1:] + NF4[:-1]) / 2, blocks / np.maximum(scales, 1e-30))
    return (NF4[indices] * scales).reshape(rows.shape)


def q4_0(rows):
    import gguf

    kind = gguf.GGMLQuantizationType.Q4_0
    return gguf.quants.dequantize(gguf.quants.quantize(rows, kind), kind)


class LanguageModel:
    """A model whose linear layers can be replaced, and the text to run it on."""

    def __init__(self, name):
        import torch
        import transformers

        torch.set_grad_enabled(False)
        self.net = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.layers = {
            f"{key}.weight": layer
            for key, layer in self.net.named_modules()
            if type(layer).__name__ in ("Linear", "Conv1D") and key != "lm_head"
        }
        self.weights = {key: layer.weight.numpy().copy() for key, layer in self.layers.items()}
        # Python's own manual: windows spread over its first half calibrate, and its second measure.
        words = " ".join(topics[key] for key in sorted(topics)).split()
        starts = range(0, len(words), len(words) // (2 * WINDOWS))[: 2 * WINDOWS]
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        ids = [tokenizer.encode(" ".join(words[at : at + 2 * WINDOW]))[:WINDOW] for at in starts]
        self.calibration, self.test = torch.tensor(ids).split(WINDOWS)
        self.expected = self.predictions()

    def predictions(self):
        return self.net(self.test).logits.log_softmax(-1)

    def importance(self):
        """Return the mean square of each input channel of each layer."""
        found = {}

        def watch(key):
            return lambda _, x: found.update({key: x[0].square().mean((0, 1)).numpy()})

        hooks = [layer.register_forward_pre_hook(watch(key)) for key, layer in self.layers.items()]
        self.net.base_model(self.calibration)
        for hook in hooks:
            hook.remove()
        return found

    def measure(self, changed):
        """Return the relative squared error of the weights, and the KL divergence per token."""
        error = energy = 0.0
        for key, layer in self.layers.items():
            layer.weight.numpy()[:] = own = changed(key)
            error += np.square(own - self.weights[key]).sum(dtype=float)
            energy += np.square(self.weights[key]).sum(dtype=float)
        divergence = (self.expected.exp() * (self.expected - self.predictions())).sum(-1).mean()
        return error / energy, float(divergence)


def models():
    table = Table(
        "The linear layers at 4 bits",
        *("model", "scheme", "bits per weight", "relative error", "÷ NF4's"),
        *("KL divergence", "÷ the better peer's", "CPU seconds"),
    )

    def compare(name, axis, folder):
        model, label = LanguageModel(name), name.split("/")[1]
        save_file(model.weights, folder / "model.safetensors")
        measured, equal = folder / "importance.safetensors", folder / "equal.safetensors"
        save_file(squares := model.importance(), measured)
        save_file({key: np.ones_like(own) for key, own in squares.items()}, equal)

        def peer(scheme):
            def changed(key):
                return scheme(model.weights[key].swapaxes(0, axis).copy()).swapaxes(0, axis)

            return model.measure(changed)

        peers = {("NF4", 4.25): peer(nf4), ("Q4_0", 4.5): peer(q4_0)}
        base, best = peers["NF4", 4.25][0], min(kl for _, kl in peers.values())
        for scheme, (error, kl) in peers.items():
            table.row(label, *scheme, error, error / base, kl, kl / best, "")
        schemes = {"default": None, "--importance": measured, "equal importance": equal}
        for scheme, importance in schemes.items():
            small, restored = folder / "small.safetensors", folder / "restored.npz"
            started = time.process_time()
            found = vqdesign.quantize_tensors(
                folder / "model.safetensors", small, 4, axis=axis, importance=importance
            )
            seconds = time.process_time() - started
            vqdesign.restore_tensors(small, restored)
            with np.load(restored) as weights:
                error, kl = model.measure(weights.get)
            met = {None: kl <= 0.85 * best and error <= 0.82 * base, measured: kl <= 0.7 * best}
            figures = error, error / base, kl, kl / best, seconds
            table.row(label, scheme, found.bits_per_weight, *figures, met=met.get(importance))

    for name, axis in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            compare(name, axis, Path(folder))
    return table.missed


def coreml():
    """Times the whole of `palettize_weights`, which also rewrites the model."""
    from threadpoolctl import threadpool_limits

    from benchmarks.coreml import linear_model, palettized, weights_of

    table = Table(
        "Core ML at 4 bits, against coremltools' k-means mode, one thread",
        *("weights", "palettes", "error ÷ theirs", "time ÷ theirs"),
    )
    layers = [weights_like(768, 768), weights_like(3072, 768)]
    modes = (
        {"mode": "custom", "lut_function": vqdesign.coreml_lut(4)},
        {"mode": "kmeans", "nbits": 4},
    )

    def measure(model, granularity, mode):
        with threadpool_limits(1):
            seconds, small = cpu_timed(lambda: palettized(model, granularity, **mode))
        pairs = zip(weights_of(small), weights_of(model), strict=True)
        return np.array([sum(np.square(a - b).sum() for a, b in pairs), seconds])

    vqdesign.coreml_lut(4)(layers[0])  # to compile
    for precision in ("FLOAT16", "FLOAT32"):
        model = linear_model(layers, precision)
        for granularity in ("per_tensor", "per_grouped_channel"):
            ours, theirs = (measure(model, granularity, mode) for mode in modes)
            error, seconds = (ours / theirs).tolist()
            met = error <= 1 and seconds <= 0.2
            table.row(precision.lower(), granularity, error, seconds, met=met)
    return table.missed


def peak_megabytes(*arguments):
    """A small parent starts the command, since a child inherits its parent's peak."""
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-m", "vqdesign", "tensors", *map(os.fspath, arguments), "-q"]
    return int(subprocess.check_output([sys.executable, "-c", watcher, *command])) * 1024 / 1e6


def memory():
    table = Table("Peak memory in MB", "model", "largest tensor", "command", "peak", "limit")

    def compare(count, shape, folder, *variants):
        tensor, places = weights_like(*shape), {f"w{i}": f"{i}.safetensors" for i in range(count)}
        for name, file in places.items():
            save_file({name: tensor}, folder / file)
        index, small = folder / "model.safetensors.index.json", folder / "small"
        index.write_text(json.dumps({"weight_map": places}))
        save_file({"w0": np.abs(tensor, dtype=float)}, folder / "each")
        size = tensor.nbytes / 1e6
        commands = {
            f"quantize {flags}": ["quantize", index, "--bits", "4", *flags.split(), "-o", small]
            for flags in variants
        }
        for label, command in (commands | {"restore": ["restore", small, "-o", "again"]}).items():
            peak, limit = peak_megabytes(*command), 4 * size + 300
            figures = round(count * size), round(size), label.strip(), round(peak), round(limit)
            table.row(*figures, met=peak <= limit)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        compare(4, (1024, 4096), Path(folder), "", "--group 1")
        compare(40, (1024, 4096), Path(folder), "")
        flags = "", "--group 99999", "--axis 1 --importance each"
        compare(1, (16384, 4096), Path(folder), *flags)
    return table.missed


def main():
    parts = {part.__name__: part for part in (tables, models, coreml, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of: {', '.join(parts)}.")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    return int(sum(parts[name]() for name in chosen) > 0)


if __name__ == "__main__":
    sys.exit(main())
