"""Name a continuous distribution, to give in place of training vectors."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.data.validation import as_count
from vqdesign.distributions.shapes import GAUSSIAN, LAPLACIAN, UNIFORM
from vqdesign.distributions.source import MOST_DIMENSIONS, MOST_MIXED_DIMENSIONS, Source, mixture
from vqdesign.errors import InputError, about, option
from vqdesign.formats.mixture import mixture_arrays, read_mixture

_INDEPENDENT = {
    "gaussian": (GAUSSIAN, 0.0),
    "laplacian": (LAPLACIAN, 0.0),
    "uniform": (UNIFORM, 0.5),
}


def source(name: str | Mapping[str, ArrayLike], dim: int | None = None) -> Source:
    """Name a probability distribution, to give to `design` and others in place of an array.

    Parameters
    ----------
    name : str or mapping
        "gaussian" or "laplacian" (of unit variance), "uniform" (on 0 to 1), "gauss-markov:RHO",
        "mixture:FILE.json", or a mapping of what such a file holds.
    dim : int, optional
        The length of a vector. By default 1, or the length of a mixture's means.

    Returns
    -------
    Source
        Only to pass as `x` or `validate`.

    Examples
    --------
    >>> vqdesign.design(vqdesign.source("gaussian"), 2).codebook.round(3).tolist()
    [[-0.798], [0.798]]
    """
    d = None if dim is None else _within_limit(as_count(dim, option("dim")))
    if isinstance(name, Mapping):
        return _mixture("mixture", "mixture", name, d)
    family, colon, detail = str(name).partition(":")
    family, d_or_1 = family.strip().lower(), d or 1
    if family == "mixture" and detail:
        return _mixture(name, detail, read_mixture(detail), d)
    if family == "gauss-markov":
        rho = _correlation(detail)
        lags = np.abs(np.arange(d_or_1)[:, None] - np.arange(d_or_1))
        covariance = np.cumprod([1.0] + [rho] * (d_or_1 - 1))[lags]
        name = f"{family}:{rho!r}"
        return mixture(name, GAUSSIAN, np.ones(1), np.zeros((1, d_or_1)), covariance[None])
    if family in _INDEPENDENT and not colon:
        shape, mean = _INDEPENDENT[family]
        return mixture(family, shape, np.ones(1), np.full((1, d_or_1), mean), np.eye(d_or_1)[None])
    raise InputError(
        "the source must be gaussian, laplacian, uniform, gauss-markov:RHO or mixture:FILE.json, "
        f"not {name!r}"
    )


def _within_limit(d: int) -> int:
    if d > MOST_DIMENSIONS:
        raise InputError(f"a source has at most {MOST_DIMENSIONS} dimensions, not {d}")
    return d


def _correlation(text: str) -> float:
    try:
        rho = float(text)
    except ValueError:
        rho = math.nan
    if not -1 < rho < 1:
        raise InputError(
            f"gauss-markov needs a correlation above -1 and below 1, as in gauss-markov:0.9, "
            f"not {text!r}"
        )
    return rho


def _mixture(name: str, where: str, contents: Any, d: int | None) -> Source:
    with about(where):
        weights, means, covariances = mixture_arrays(contents, MOST_MIXED_DIMENSIONS)
        if d not in (None, means.shape[1]):
            raise InputError(
                f"its means have length {means.shape[1]}, not {d}; leave out {option('dim')}"
            )
        return mixture(name, GAUSSIAN, weights, means, covariances)
