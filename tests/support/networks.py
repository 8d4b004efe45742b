"""Slow, obvious twins of the network engine, and small networks to try it on."""

from functools import reduce
from itertools import product
from statistics import NormalDist

import numpy as np

GAUSSIAN = {1: 1.0, 2: 0.3633802, 4: 0.1174818, 8: 0.03454776}
SPEC = {
    "sources": {"a": [1], "b": [2]},
    "parts": {"common": 2, "own": 2},
    "receivers": {
        "near": {"receives": ["common", "own"], "wants": ["a", "b"]},
        "far": {"receives": ["common"], "wants": ["b"], "weight": 3},
    },
}


def quantiles(n):
    return np.array([NormalDist().inv_cdf((i + 0.5) / n) for i in range(n)])


def reach(network, decoder):
    """Return the chance of each symbol at this decoder, for each index."""
    factors = []
    for part, (size, channel) in enumerate(zip(network.sizes, network.channels, strict=True)):
        heard = np.eye(size) if channel is None else channel
        factors.append(heard if part in decoder.parts else np.ones((size, 1)))
    return reduce(np.kron, factors)


def costs(network, tables, x, levels):
    """Return the expected error of each row with each index."""
    total = 0
    for decoder, table in zip(network.decoders, tables, strict=True):
        errors = np.square(x[:, list(decoder.columns)] - table[:, levels]).sum(axis=2)
        total = total + decoder.weight * (reach(network, decoder) @ errors).T
    return total


def least_distortion(network, x, levels=None, inputs=None, net=None):
    """Try every map from the distinct `inputs` to indices, with the best tables for each."""
    levels = np.zeros(len(x), int) if levels is None else levels
    cells = np.unique(x if inputs is None else inputs, axis=0, return_inverse=True)[1].ravel()
    encoders = np.array(list(product(range(np.prod(network.sizes)), repeat=cells.max() + 1)))
    total = 0
    for decoder, level in product(network.decoders, np.unique(levels)):
        rows = x[levels == level][:, list(decoder.columns)]
        shares = reach(network, decoder)[encoders[:, cells[levels == level]]].transpose(0, 2, 1)
        if net is None:
            words = shares @ rows / np.maximum(shares.sum(axis=2, keepdims=True), 1e-300)
            errors = (shares * np.square(rows - words[:, :, None]).sum(axis=3)).sum(axis=2)
        else:
            errors = (shares @ np.square(rows[:, None] - net).sum(axis=2)).min(axis=2)
        total = total + decoder.weight * errors.sum(axis=1)
    return total.min() / len(x)
