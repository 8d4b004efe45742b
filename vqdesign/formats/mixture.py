"""A mixture of Gaussians in JSON: lists of weights, means, and variances or covariances."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.errors import InputError, position
from vqdesign.formats.json_input import read_json

VERSION = 1
MOST_COMPONENTS = 256
_LARGEST = 1e60
_KEYS = {key: f"{key}s" for key in ("weight", "mean", "variance", "covariance")}
_EXAMPLE = '{"weights": [0.5, 0.5], "means": [-1, 1], "variances": [1, 1]}'


def read_mixture(path: str) -> Any:
    return read_json(path, f"write JSON like {_EXAMPLE}")


def mixture_arrays(contents: Any, most_dimensions: int) -> tuple[Floats, Floats, Floats]:
    """Return the (m,) weights, (m, d) means and (m, d, d) symmetric covariances."""
    lists = _lists(contents)
    means = _numbers(lists, "means")
    if means.ndim not in (1, 2) or not means.size:
        raise InputError("means must list a number or a vector for each component")
    means = means.reshape(len(means), -1)
    m, d = means.shape
    if m > MOST_COMPONENTS or d > most_dimensions:
        raise InputError(
            f"it has {m} components in {d} dimensions; the limits are {MOST_COMPONENTS} and "
            f"{most_dimensions}"
        )
    weights = _numbers(lists, "weights") if "weights" in lists else np.full(m, 1 / m)
    if weights.shape != (m,):
        raise InputError(f"it has {m} means, so weights must list {m} numbers")
    if weights.min() < 0 or abs(weights.sum() - 1) > 2e-3:
        raise InputError(
            f"weights must be 0 or more and sum to 1, but the least is {weights.min():g} and "
            f"the sum {weights.sum():g}"
        )
    return weights, means, _covariances(lists, m, d)


def _lists(contents: Any) -> Mapping[str, Any]:
    """Return the lists by name, also where the file gives an object for each component."""
    lists = {"components": contents} if isinstance(contents, list) else contents
    if not isinstance(lists, Mapping):
        raise InputError(f"need an object like {_EXAMPLE}")
    lists = dict(lists)
    if (version := lists.pop("version", VERSION)) != VERSION:
        raise InputError(f"it has format version {version!r}; upgrade vqdesign to read it")
    if list(lists) == ["components"]:
        parts = lists["components"]
        if not (isinstance(parts, list) and parts and all(isinstance(p, Mapping) for p in parts)):
            raise InputError("components must list objects, each with a weight, mean and variance")
        if any(part.keys() != parts[0].keys() for part in parts):
            raise InputError("give every component the same keys")
        _check_keys(parts[0], list(_KEYS))
        lists = {_KEYS[key]: [part[key] for part in parts] for key in parts[0]}
    _check_keys(lists, list(_KEYS.values()))
    if "means" not in lists or ("variances" in lists) == ("covariances" in lists):
        raise InputError(f"need means, and either variances or covariances, as in {_EXAMPLE}")
    return lists


def _check_keys(given: Mapping[str, Any], known: list[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"unknown key {key!r}; the keys are {', '.join(known)}")


def _numbers(lists: Mapping[str, Any], key: str) -> Floats:
    try:
        array = np.asarray(lists[key])
    except ValueError:
        raise InputError(f"{key} must have the same shape for every component") from None
    if array.dtype.kind not in "iuf" or not (np.abs(array, dtype=float) <= _LARGEST).all():
        raise InputError(f"{key} must hold only numbers between {-_LARGEST:g} and {_LARGEST:g}")
    return array.astype(np.float64)


def _covariances(lists: Mapping[str, Any], m: int, d: int) -> Floats:
    key = "variances" if "variances" in lists else "covariances"
    given = _numbers(lists, key)
    if key == "covariances" and d > 1 and given.shape == (m, d) == (d, d):
        raise InputError(
            "covariances could be one shared matrix or each component's diagonal; "
            "give a matrix for each component, or name the diagonals variances"
        )
    if given.shape in ((m,), (m, d)):
        given = given.reshape(m, -1, 1) * np.eye(d)
    elif key == "variances" or given.shape != (m, d, d):
        each = f"a number or {d} numbers" if key == "variances" else f"a {d} by {d} matrix"
        raise InputError(f"{key} must list {each} for each of {m} components, not {given.shape}")
    transposed, sizes = given.transpose(0, 2, 1), np.abs(given).max(axis=(1, 2))
    if (
        asymmetric := np.flatnonzero(np.abs(given - transposed).max(axis=(1, 2)) > 1e-6 * sizes)
    ).size:
        raise InputError(f"component {position(asymmetric[0])}: the covariance is not symmetric")
    if ((sizes > 0) & (sizes < 1 / _LARGEST)).any():
        raise InputError(f"{key} below {1 / _LARGEST:g} are too small; rescale the mixture")
    return (given + transposed) / 2
