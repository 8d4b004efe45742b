"""What the functions of `metric.py` return."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vqdesign.api.results import Points, Result, reported
from vqdesign.arrays import Floats, Ints
from vqdesign.metric.dimension import Scale


@dataclass(frozen=True, kw_only=True, eq=False)
class Subset(Points):
    """What `rnet` and `hit` return: some of the rows, in lexicographic order.

    Attributes
    ----------
    points : array of shape (m, d)
    indices : array of shape (m,)
        Where each first stands in the input, from 0.
    weights : array of shape (m,), or None
        From `rnet` with `counts`, the weight of the rows nearest to each.

    Examples
    --------
    >>> vqdesign.rnet([9, 0, 9], 1).indices.tolist()
    [1, 0]
    """

    indices: Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class Centres(Result):
    """What `kcenter` returns.

    Attributes
    ----------
    codebook : array of shape (k, d)
        The chosen rows, in lexicographic order.
    indices : array of shape (k,)
        Where each first stands in the input, from 0.
    radius : float
        Every row is within this Euclidean distance of a codeword.
    lower_bound : float
        No K codewords have a smaller radius.

    Examples
    --------
    >>> centres = vqdesign.kcenter([0, 2, 10, 12], 2)
    >>> centres.lower_bound <= 1 <= centres.radius
    True
    """

    codebook: Floats
    indices: Ints
    radius: float = reported(lambda facts: facts["radius"])
    lower_bound: float = reported(lambda facts: facts["lower_bound"])


@dataclass(frozen=True, kw_only=True, eq=False)
class Matches(Result):
    """What `nearest` returns.

    Attributes
    ----------
    indices : array of shape (m,)
        For each query, where its match stands in the input, from 0.
    distances : array of shape (m,)
        The Euclidean distance to it.

    Examples
    --------
    >>> vqdesign.nearest([[0, 0]], [[3, 4]]).distances.tolist()
    [5.0]
    """

    indices: Ints
    distances: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Dimension(Result):
    """What `dimension` returns.

    Attributes
    ----------
    estimate : float
        Of the doubling dimension.
    scales : list of named tuples
        The nets that it comes from, each with its radius and its size.

    Examples
    --------
    >>> names, values = vqdesign.dimension(np.arange(1000)).table()
    >>> names[0]
    'radius'
    """

    estimate: float = reported(lambda facts: facts["dimension_estimate"])
    scales: list[Scale] = reported(lambda facts: [Scale(**s) for s in facts["scales"]], shown=False)

    def table(self) -> tuple[list[str], Floats]:
        """Return the column names and the values that the command prints."""
        return list(Scale._fields), np.array(self.scales)
