"""The sweep's inputs, each at three sizes.

The pictures ship with scikit-image and scikit-learn. The speech is Allison Smith's (CC BY-SA 3.0),
from Debian's asterisk-core-sounds-en-wav. The embeddings are those of the public model
google-bert/bert-base-multilingual-cased, downloaded from huggingface.co on first use.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import vqdesign
from benchmarks.workloads import FOLDER, picture

SPEECH = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
# The share of a set's rows that each size takes.
SIZES = {"small": 1 / 500, "large": 1 / 10, "tenfold": 1}
HELD_OUT = 5000


def _random() -> np.random.Generator:
    return np.random.default_rng(0)


def _pictures() -> list[np.ndarray]:
    from sklearn.datasets import load_sample_images

    return [*load_sample_images().images, picture("hubble_deep_field"), picture("retina")[200:-200]]


def _islands() -> np.ndarray:
    """Tight clusters of unequal sizes, some ten thousand of their widths apart."""
    random = _random()
    shares = random.dirichlet(np.ones(40))
    centres = random.uniform(0, 1e3, (40, 2))[random.choice(40, 2_000_000, p=shares)]
    return centres + random.normal(0, 0.02, centres.shape)


def _pixels() -> np.ndarray:
    """Place and colour, as for superpixels."""
    tables = [np.dstack([*np.indices(p.shape[:2]) / 4, p]).reshape(-1, 5) for p in _pictures()]
    return np.concatenate(tables)


def _repeats() -> np.ndarray:
    """20,000 rows of counts, repeated by Zipf's law."""
    random = _random()
    return random.poisson([3, 8, 20, 50, 100], (20_000, 5))[random.zipf(1.2, 2_000_000) % 20_000]


@cache
def _bands() -> np.ndarray:
    """The log energy in 24 mel bands, for a frame of 32 ms every millisecond and a half."""
    from scipy.io import wavfile

    sound = np.concatenate([wavfile.read(path)[1] for path in sorted(SPEECH.rglob("*.wav"))])
    frames = sliding_window_view(sound.astype(np.float32), 256)[::12]
    edges = 700 * (np.geomspace(1, 1 + 4000 / 700, 26) - 1) / 4000 * 128
    mel = np.array([np.interp(range(129), edges[i : i + 3], [0, 1, 0]) for i in range(24)])
    powers = (abs(np.fft.rfft(part * np.hamming(256))) ** 2 for part in np.array_split(frames, 99))
    return np.concatenate([np.log(power @ mel.T + 1) for power in powers])


def _cepstra() -> np.ndarray:
    from scipy.fft import dct

    return dct(_bands(), norm="ortho")[:, 1:13]


def _patches() -> np.ndarray:
    windows = (sliding_window_view(p.mean(axis=2), (10, 10))[::2, ::2] for p in _pictures())
    return np.concatenate([w.reshape(-1, 100) for w in windows])


def _embeddings() -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    path = hf_hub_download("google-bert/bert-base-multilingual-cased", "model.safetensors")
    with safe_open(path, "np") as file:
        return file.get_tensor("bert.embeddings.word_embeddings.weight")


SETS: dict[str, Callable[[], np.ndarray]] = {
    "tails1d": lambda: _random().standard_t(2.5, (2_000_000, 1)),
    "islands2d": _islands,
    "pixels5d": _pixels,
    "repeats5d": _repeats,
    "cepstra12d": _cepstra,
    "tails12d": lambda: _random().standard_t(3, (1_000_000, 12)),
    "bands24d": _bands,
    "patches100d": _patches,
    "embed768d": _embeddings,
}


def path(name: str, size: str) -> Path:
    """Return the .npy file of a set's rows, float32 and shuffled, making it on first use."""
    files = {each: FOLDER / f"{name}-{each}.npy" for each in (*SIZES, "held-out")}
    if not all(file.exists() for file in files.values()):
        whole = _random().permutation(SETS[name]().astype(np.float32))
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(files["held-out"], whole[-HELD_OUT:])
        for each, share in SIZES.items():
            np.save(files[each], whole[: round(share * (len(whole) - HELD_OUT))])
    return files[size].resolve()


def rows(name: str, size: str) -> np.ndarray:
    return np.load(path(name, size))


def held_out(name: str) -> np.ndarray:
    """Return rows that are in none of the sizes."""
    return rows(name, "held-out")


def distortion(x: np.ndarray, code: Any) -> float:
    """Return the mean squared error of one of our codes, or of a faiss index."""
    if hasattr(code, "sa_encode"):
        return float(np.square(x - code.sa_decode(code.sa_encode(x)), dtype=float).sum(1).mean())
    return vqdesign.evaluate(x, code).distortion
