"""Real training sets for timing vqdesign beside its peers.

They are kept as NAME.h5 in $VQDESIGN_WORKLOADS, by default build/workloads.

The pictures ship with scikit-image. The weights are those of the public models that are named
below, downloaded from huggingface.co on first use.
"""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FOLDER = Path(os.getenv("VQDESIGN_WORKLOADS", "build/workloads")).resolve()
GREY = ("camera", "moon", "brick", "grass", "gravel", "coins", "cell", "page")
COLOUR = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry")
MORE = ("hubble_deep_field", "retina", "text", "clock")


def picture(name: str) -> np.ndarray:
    import skimage.data

    return getattr(skimage.data, name)()


@cache
def model() -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))


def layer_weights(layers: int) -> np.ndarray:
    names = [f"encoder.layer.{i}.intermediate.dense.weight" for i in range(layers)]
    return np.concatenate([model()[name].ravel() for name in names])


def embeddings() -> np.ndarray:
    return model()["embeddings.word_embeddings.weight"]


def blocks(side: int, step: int) -> np.ndarray:
    windows = (sliding_window_view(picture(name), (side, side))[::step, ::step] for name in GREY)
    return np.concatenate([w.reshape(-1, side * side) for w in windows])


def tokens(name: str) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(name, "model.safetensors"), "np") as file:
        return file.get_tensor(next(key for key in file.keys() if "word_embeddings" in key))  # noqa: SIM118


def descriptors() -> np.ndarray:
    """Return the SIFT descriptors of each picture, its mirror image and their negatives."""
    import cv2

    sift, found = cv2.SIFT_create(contrastThreshold=0.01), []
    for image in map(picture, GREY + COLOUR + MORE):
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
        for view in (grey, grey[:, ::-1], 255 - grey, 255 - grey[:, ::-1]):
            found.append(sift.detectAndCompute(np.ascontiguousarray(view), None)[1])
    return np.vstack(found)


# name: (rows, the codebook sizes to time)
WORKLOADS: dict[str, tuple[Callable[[], np.ndarray], tuple[int, ...]]] = {
    "weights1d": (lambda: layer_weights(4).reshape(-1, 1), (16, 256)),
    "pairs2d": (lambda: layer_weights(4).reshape(-1, 2), (64,)),
    "colours3d": (lambda: np.concatenate([picture(n).reshape(-1, 3) for n in COLOUR]), (256,)),
    "blocks4d": (lambda: blocks(2, 2), (256,)),
    "subvec8d": (lambda: embeddings()[:, :64].reshape(-1, 8), (256,)),
    "blocks16d": (lambda: blocks(4, 3), (1024,)),
    "patches64d": (lambda: blocks(8, 3), (512,)),
    "embed384d": (embeddings, (512,)),
}
# For thousands of codewords.
LARGE: dict[str, Callable[[], np.ndarray]] = {
    "sift128": descriptors,
    "tokens384d": lambda: tokens("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    "tokens768d": lambda: tokens("google-bert/bert-base-multilingual-cased"),
}


def load(name: str) -> np.ndarray:
    """Return a workload's rows as float32, making them on first use."""
    path = FOLDER / f"{name}.h5"
    if not path.exists():
        rows = np.ascontiguousarray((LARGE.get(name) or WORKLOADS[name][0])(), dtype=np.float32)
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(path, "w") as file:
            file["train"] = rows
    with h5py.File(path) as file:
        return file["train"][:]
