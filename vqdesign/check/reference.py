"""The reference verifier of vqdesign's certificates. It needs NumPy alone, and runs anywhere:

    python reference.py ROWS CERTIFICATE [WEIGHTS]

ROWS is a CSV or .npy file with a vector in each row. Any weights are its last column, or the file
WEIGHTS. It prints what is proven and exits with 0, or prints the cause and exits with 1. It does
not cover the bounds for streamed sets and sources, or network codes, and exits with 1 on those.

It shares no code with the fast verifier, and is written to be read: docs/certificate.md specifies
what it computes. Throughout, x is the (n, d) rows, w their weights, k the number of codewords, and
SSE the weighted sum of squared errors.
"""

import json
import math
import sys
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from hashlib import sha256
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Fields = dict[str, Any]
Limits = tuple[tuple[Array, int, int], ...]  # a branch's region, sign and count


class Refused(Exception):
    """The certificate is not shown to hold. The message gives the cause."""


class NotCovered(Refused):
    def __init__(self, what: str) -> None:
        super().__init__(f"it was not checked: the reference verifier does not cover {what}")


def need(condition: Any, what: str) -> None:
    if not condition:
        raise Refused(f"the proof is malformed: it needs {what}")


def array(value: Any, dtype: str, *shape: int | None, most: float = math.inf) -> Array:
    """Return a field that has this type and shape (None is any length), and no value past ±most."""
    need(isinstance(value, np.ndarray) and value.dtype == dtype, f"an array of type {dtype}")
    fits = all(want in (None, got) for want, got in zip(shape, value.shape, strict=False))
    need(fits and value.ndim == len(shape), f"an array of shape {shape}, not {value.shape}")
    need((np.abs(value) <= most).all(), f"numbers of size at most {most:g}")
    return np.asarray(value)


# Rounding. One operation has a relative error of at most 2⁻⁵³, or an absolute one under 10⁻³²³.
# So has math.fsum. Any other sum of n terms of one sign has at most that of n operations.

TINY = 1e-310  # more than underflow takes from 10¹³ operations
FINITE = sys.float_info.max


def error(operations: int) -> float:
    """Bound the relative error of so many operations, and of the three that allow for it."""
    return (operations + 3) * 1.25 * 2.0**-53


def up(value: float, operations: int) -> float:
    return value * (1 + error(operations)) + TINY


def down(value: float, operations: int) -> float:
    return max(value * (1 - error(operations)) - TINY, 0.0)


def exact(value: float) -> Fraction:
    if not math.isfinite(value):
        raise OverflowError
    return Fraction(value)


def squares(gaps: Array, w: Array, scales: Any = 1.0) -> tuple[float, float, float]:
    """Return Σ w |gap|², with `scales` on the columns' squares, between a floor and a ceiling."""
    total, operations = math.fsum(w * (gaps * gaps * scales).sum(axis=1)), gaps.shape[1] + 7
    lost = TINY * max(float(np.max(scales)), 1) * math.fsum(w)
    ceiling = up(total + lost, operations) if gaps.any() else 0.0
    return down(total - lost, operations), total, ceiling


def before_moving(least: float, moved: float) -> float:
    """If rows were moved by an SSE of `moved`, the root of any SSE changed by at most its root."""
    root = down(down(math.sqrt(least), 1) - up(math.sqrt(moved), 1), 1)
    return down(root * root, 1)


# The rows. A proof numbers them in their canonical order, but is sound in any order.


def hashes(x: Array) -> Array:
    def mix(z: Array) -> Any:  # SplitMix64, modulo 2⁶⁴
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        return z ^ z >> np.uint64(31)

    salts = np.arange(1, x.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(mix(mix((x + 0.0).view(np.uint64) + salts).sum(axis=1)))


def fingerprint(x: Array, w: Array) -> str:
    prime, total = 2**61 - 1, 0
    for own, weight in zip(hashes(x).tolist(), w.tolist(), strict=True):
        numerator, denominator = weight.as_integer_ratio()
        total += own * numerator * pow(denominator, -1, prime)
    return f"{total % prime:016x}"


def canonical(x: Array, w: Array) -> tuple[Array, Array]:
    """Sort the rows, and merge equal ones. A merged weight is rounded once."""
    x, keys = x + 0.0, np.zeros(len(x), np.uint64)
    if x.shape[1] > 1:
        first = x[:, :8]
        axes, low = first.shape[1], first.min(axis=0)
        bits, keys = 24 // axes, hashes(x) >> np.uint64(24)
        scale = 2**bits / np.maximum(first.max(axis=0) - low, 1e-200)
        cells = np.minimum((first - low) * scale, 2**bits - 1).astype(np.uint64)
        for bit, axis in np.ndindex(bits, axes):
            digit = cells[:, axis] >> np.uint64(bit) & np.uint64(1)
            keys |= digit << np.uint64(40 + bit * axes + axis)
    order = np.lexsort((*x.T[::-1], keys))
    x, listed = x[order], w[order].tolist()
    starts = np.flatnonzero(np.append(True, (x[1:] != x[:-1]).any(axis=1))).tolist()
    return x[starts], np.array([math.fsum(listed[a:b]) for a, b in pairwise([*starts, len(x)])])


def on_unit_sphere(x: Array) -> Array:
    """Scale each row to length 1, by the operations that give the specified bits."""
    if not x.any(axis=1).all():
        raise Refused("it is about directions, but a row is all zeros and has none")
    y = x / np.abs(x).max(axis=1, keepdims=True)
    y = 9 * y - (9 * y - y)  # rounded to 50 bits
    y[np.abs(y) < 2.0**-500] = 0
    s = np.zeros((8, len(y)))
    for axis, column in enumerate(y.T):
        s[axis % 8] += column * column
    lengths = np.sqrt(((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7])))
    return np.asarray(y / lengths[:, None])


def product(left: Array, right: Array) -> Array:
    """Return left @ right, with each entry's terms added in order."""
    total = np.zeros((len(left), right.shape[1]))
    for column, row in zip(left.T, right, strict=True):
        total += column[:, None] * row
    return total


# The bounds. Each takes the fields of its step by name, and returns a number that the SSE of no k
# codewords is below, whatever the values of those fields.


def zero(x: Array, w: Array, k: int, /) -> Fraction:
    return Fraction(0)


def spread(x: Array, w: Array, k: int, /, centre: Any) -> Fraction:
    """The best single codeword has SSE Σ w|x − z|² − |Σ w (x − z)|² ÷ Σ w, for any centre z."""
    need(k == 1, "one codeword, for a bound by the spread")
    gaps = x - array(centre, "f8", x.shape[1], most=2e100)
    pulls = [
        up(abs(math.fsum(terms)) + error(3) * math.fsum(np.abs(terms)), 2) for terms in gaps.T * w
    ]
    mass = exact(down(math.fsum(w), 1))
    return exact(squares(gaps, w)[0]) - sum(exact(pull) ** 2 for pull in pulls) / mass


def spectral(x: Array, w: Array, k: int, /, centre: Any, axes: Any, gains: Any) -> Fraction:
    """The centroids span k − 1 directions, so remove at most k − 1 eigenvalues of the scatter C.

    If C = Σ g v vᵀ + E and ‖E‖₂ ≤ t, those add up to at most Σ (g)₊ |v|² + (k − 1) t.
    """
    (n, d), whole = x.shape, spread(x, w, 1, centre)
    m = len(array(axes, "f8", None, d, most=2))
    need(m and len(array(gains, "f8", m, most=FINITE)), "an axis")
    gaps, lengths = x - centre, (axes * axes).sum(axis=1) + TINY
    rest = np.abs(product(gaps.T * w, gaps) - product(axes.T * gains, axes))
    t = exact(up(float(np.maximum(rest.sum(axis=0), rest.sum(axis=1)).max()), d + 1))
    # Rounding moves each matrix by a share of the trace that it would have with no negative term.
    t += exact(error(n + 6) * squares(gaps, w)[2] + TINY * (3 + np.abs(gaps).max()))
    t += exact(error(m + d + 6) * math.fsum(np.abs(gains) * lengths))
    return whole - exact(up(math.fsum(np.maximum(gains, 0) * lengths), d + 4)) - (k - 1) * t


def moments(
    x: Array, w: Array, k: int, /, centre: Any, axes: Any, shares: Any, gain: Any, cap: Any
) -> Fraction:
    """With y = A(x − z) and φ = (γ, γy, yyᵀ − |y|² diag a), let Σ w φφᵀ have no eigenvalue above V.

    If the centroids remove Z from Σ w|y|², then γ²(W + Z) + (Z − max a Σ w|y|²)₊² ÷ W ≤ kV.
    """
    (n, d), whole = x.shape, math.fsum(w)
    need(d <= 96, "at most 96 dimensions, for moments")
    need(array(shares, "f8", d).min() >= 0 and shares.sum() <= 2, "shares that sum to about 1")
    need(all(isinstance(v, float) and 1e-30 <= v <= 1e30 for v in (gain, cap)), "a gain and a cap")
    gaps, w = x - array(centre, "f8", d, most=2e100), np.nextafter(w / whole, 0)
    y, (i, j) = product(gaps, array(axes, "f8", d, d, most=1e150).T), np.triu_indices(d, 1)
    q, size = (y * y).sum(axis=1), 1 + 2 * d + len(i)
    lengths = gain * gain * (1 + q) + 9 * q * q  # at least |φ|²
    # What rounding can hide of an eigenvalue: in the sum, and in Cholesky's method.
    hidden = error(n + 32) * math.fsum(w * lengths) + error(size + 4 + n // 4096) * size * cap
    rest = np.eye(size) * float(exact(cap) - exact(hidden + 1e-300 * (1 + lengths.max())))
    for part in np.array_split(np.arange(n), n // 4096 + 1):
        p, diagonal = y[part], y[part] * y[part] - np.outer(q[part], shares)
        phi = np.column_stack(
            [np.full(len(p), gain), gain * p, diagonal, 2**0.5 * p[:, i] * p[:, j]]
        )
        phi *= np.sqrt(w[part])[:, None]
        rest -= phi.T @ phi
    try:
        if not np.isfinite(np.linalg.cholesky(rest)).all():
            return Fraction(0)
    except np.linalg.LinAlgError:
        return Fraction(0)
    (total, _, most), mass, square = squares(y, w), up(math.fsum(w), 1), exact(gain) ** 2
    spared = exact(up(shares.max() * most, d + 2))
    room = up(max(float(k * exact(cap) - square * (exact(down(mass, 12)) + spared)), 0.0), 1)
    beyond = up(2 * room / (gain * gain + math.sqrt(float(square**2) + 4 * room / mass)), 10)
    # A lengthens no square by more than the greatest row sum of AAᵀ. Rounding moved y a little.
    trace = squares(axes, np.ones(d))[2]
    stretch = up(np.abs(product(axes, axes.T)).sum(axis=1).max() + error(d) * trace, d + 2)
    moved = up(error(d + 1) ** 2 * trace * squares(gaps, w)[2], 6)
    least = before_moving(down(float(exact(total) - spared - exact(beyond)), 1), moved)
    return exact(least) / exact(stretch) * exact(whole)


def scalar(x: Array, w: Array, k: int, /, penalty: Any) -> Fraction:
    """Cells are intervals. If F is the least SSE + penalty × cells, k cells have F − k × penalty.

    This is in whole numbers. With W, S and Q the running sums of w, wx and wx², rows i to j − 1
    have the SSE Q[j] − Q[i] − (S[j] − S[i])² ÷ (W[j] − W[i]). G[j] is F − Q for the first j rows.
    """
    need(x.shape[1] == 1, "vectors of one component")
    need(isinstance(penalty, float) and 0 <= penalty <= FINITE, "a finite penalty of at least 0")

    def whole(values: Array) -> tuple[list[int], int]:
        ratios = [value.as_integer_ratio() for value in values.tolist()]
        scale = max(denominator for _, denominator in ratios) << 32
        return [numerator * (scale // denominator) for numerator, denominator in ratios], scale

    (xs, x_scale), (ws, w_scale), n = whole(x[:, 0]), whole(w), len(x)
    scale, wx = w_scale * x_scale**2, [a * b for a, b in zip(ws, xs, strict=True)]
    W, S, G = [0, *accumulate(ws)], [0, *accumulate(wx)], [0]
    charge = int(Fraction(penalty) * scale)

    def takes_over(new: int, old: int) -> int:
        """Return the first end at which a last cell from `new` is as cheap as one from `old`."""

        def is_as_cheap(j: int) -> bool:
            a, b = W[j] - W[new], W[j] - W[old]
            return (G[new] - G[old]) * a * b <= (S[j] - S[new]) ** 2 * b - (S[j] - S[old]) ** 2 * a

        return bisect_left(range(n + 1), True, new + 1, key=is_as_cheap)

    # SSE has the Monge property: once a later start is as cheap as an earlier one, it stays so.
    starts = deque([(0, 1)])  # each start that may yet be the best, and the end from which it is
    for j in range(1, n + 1):
        while len(starts) > 1 and starts[1][1] <= j:
            starts.popleft()
        i = starts[0][0]
        G.append(G[i] + charge + -((S[j] - S[i]) ** 2) // (W[j] - W[i]))  # rounded down
        while (end := takes_over(j, starts[-1][0])) <= starts[-1][1]:
            starts.pop()
        starts.append((j, end))
    return Fraction(G[n] + sum(a * b for a, b in zip(wx, xs, strict=True)) - k * charge, scale)


def pairs(
    x: Array, w: Array, k: int, /, members: Any, sizes: Any, prices: Any, lifts: Any, units: Any
) -> Fraction:
    """In each group of rows, SSE ≥ Σ w (2b − |f|²) − (the k greatest loads). The groups add up.

    A point p is a row with its factor f appended, and j's load is Σ w (b + b_j − ½|p − p_j|²)₊.
    """
    m, sizes = len(array(members, "i4", None)), array(sizes, "i8", None).tolist()
    need(m and members.min() >= 0 and members.max() < len(x), "rows that the data has")
    need(sum(sizes) == m and min(sizes) > 0, "groups whose sizes add up to its rows")
    b = array(prices, "f8", m, most=1e300)
    f = (array(lifts, "u1", m, None) - 128.0) * array(units, "f8", m, most=1e110)[:, None]
    places = np.bincount(members)[members]  # a row's weight is shared among its places
    shares = np.where(places > 1, np.nextafter(w[members] / places, 0), w[members])
    raised, total = b + error(3) * np.abs(b) + TINY, Fraction(0)
    for group in np.split(np.arange(m), np.cumsum(sizes)[:-1]):
        p, v, high = np.hstack([x[members[group]], f[group]]), shares[group], raised[group]
        half = 0.5 * (1 - error(p.shape[1] + 3))
        loads = sorted(
            (v * np.maximum(high + own - half * np.square(p - point).sum(axis=1), 0)).sum()
            for point, own in zip(p, high, strict=True)
        )
        credit = exact(down(math.fsum(v * np.maximum(2 * b[group], 0)), 2))
        debit = exact(up(math.fsum(v * np.maximum(-2 * b[group], 0)), 2))
        debit += exact(squares(f[group], v)[2]) + exact(up(math.fsum(loads[-k:]), len(p) + 3))
        total += max(credit - debit, Fraction(0))
    return total


def branch(
    x: Array, w: Array, k: int, limits: Limits = (), /, *, region: Any, count: Any, **sides: Any
) -> Fraction:
    """At most `count` centroids lie in the region, or more do. The lesser bound holds."""
    low, high = array(region, "f8", 2, x.shape[1])
    need((low < high).all() and isinstance(count, int), "a region and a count to branch on")
    cases = {"few": (region, 1, count), "many": (region, -1, count + 1)}
    need(sides.keys() == cases.keys(), "both sides of a branch")
    need(all(side["kind"] in ("boxes", "branch") for side in sides.values()), "boxes in a branch")
    return min(least_sse(sides[name], x, w, k, (*limits, cases[name])) for name in cases)


def boxes(
    x: Array,
    w: Array,
    k: int,
    limits: Limits = (),
    /,
    *,
    prices: Any,
    unit: Any,
    splits: Any,
    tolls: Any,
) -> Fraction:
    """SSE ≥ Σ wλ − Σ μ s count − k × max (a box's saving − Σ μ s over the regions that hold it)."""
    need(isinstance(unit, float) and 0 < unit < 1e250, "a unit")
    lambdas = array(prices, "f4", len(x)).astype(float) * unit
    need(((lambdas >= 0) & (lambdas <= 1e250)).all(), "multipliers of 0 or more")
    need((array(tolls, "f8", None, most=FINITE) >= 0).all(), "multipliers of 0 or more")
    need(len(tolls) <= len(limits), "a branch for each limit")
    limits, bits = limits[: len(tolls)], iter(np.unpackbits(array(splits, "u1", None)).tolist())
    signed = [exact(mu) * sign for mu, (_, sign, _) in zip(tolls, limits, strict=True)]
    greatest = max(
        exact(greatest_saving(x, w, lambdas, box, bits)) - sum(signed[i] for i in inside)
        for box, inside in zones(x, [region for region, _, _ in limits])
    )
    charged = sum(mu * count for mu, (_, _, count) in zip(signed, limits, strict=True))
    return exact(down(math.fsum(w * lambdas), 2)) - charged - k * greatest


def zones(x: Array, regions: list[Array]) -> Iterator[tuple[Array, list[int]]]:
    """Cut the rows' bounding box at the regions' faces. Yield each part, and the regions around it.

    A box is its low and its high corner. Here it holds its low faces, but not its high ones.
    """

    def cut(box: Array, i: int, inside: list[int]) -> Iterator[tuple[Array, list[int]]]:
        if i == len(regions):
            yield box, inside
        elif (box[1] <= regions[i][0]).any() or (box[0] >= regions[i][1]).any():
            yield from cut(box, i + 1, inside)
        else:
            for side, axis in np.argwhere([box[0] < regions[i][0], box[1] > regions[i][1]]):
                outer, box = box.copy(), box.copy()
                outer[1 - side, axis] = box[side, axis] = regions[i][side, axis]
                yield from cut(outer, i + 1, inside)
            yield from cut(box, i + 1, [*inside, i])

    low, high = x.min(axis=0), x.max(axis=0)
    for box, inside in cut(np.array([low - np.inf, high + np.inf]), 0, []):
        if (box[0] <= high).all() and (box[1] > low).all():
            yield box.clip(low, high), inside


def greatest_saving(x: Array, w: Array, lambdas: Array, root: Array, bits: Iterator[int]) -> float:
    """Bound the saving Σ w (λ + (x − l)·(h − x))₊ of each leaf [l, h] of the next tree of boxes."""
    d, greatest = x.shape[1], 0.0
    share = error(d + 5)  # each summand is raised by this share of its size
    pending = [(root, np.vstack([x.T, lambdas * (1 + share) + TINY, w]))]
    while pending:
        box, table = pending.pop()
        need((is_halved := next(bits, None)) is not None, "boxes that cover the data")
        over, under = table[:d] - box[0, :, None], box[1, :, None] - table[:d]
        products = over * under
        if is_halved:  # no box inside has a greater product, or one above −e² for a row e outside
            least = np.minimum(over, under)
            products = np.where(least < 0, -least * least, products)
        terms = table[d] + (products + share * np.abs(products)).sum(axis=0)
        if not is_halved:
            saving = float((table[d + 1] * np.maximum(terms, 0)).sum())
            greatest = max(greatest, up(saving, len(terms) + 1))
            continue
        table, middles = table.compress(terms > 0, axis=1), 0.5 * (box[0] + box[1])
        axis = np.where((box[0] < middles) & (middles < box[1]), box[1] - box[0], 0).argmax()
        lower, upper = box.copy(), box.copy()
        lower[1, axis] = upper[0, axis] = middles[axis]
        pending += [(upper, table), (lower, table)]
    return greatest


def lattice(
    x: Array, w: Array, k: int, /, multipliers: Any, step: Any, grids: Any, level: Any
) -> Fraction:
    """Any centroid is within ρ, squared, of a point z of the grids. All lengths are in steps.

    So SSE ≥ Σ w (λ − ρ) − k × the greatest saving Σ w (λ − |x − z|²)₊.
    """
    (n, d), lambdas = x.shape, array(multipliers, "f4", len(x)).astype(float)
    need(2 <= d <= 16, "2 to 16 dimensions, for a lattice")
    need(((lambdas >= 0) & (lambdas < math.inf)).all(), "multipliers of 0 or more")
    need(isinstance(step, float) and 1e-140 <= step <= 1e120, "a step")
    need(type(grids) is int and 1 <= grids <= 8, "a number of grids")
    need(isinstance(level, float) and 0 <= level < math.inf, "a level")
    need((np.ptp(x, axis=0) <= 1000 * step).all(), "a step that spans the rows")

    def raise_to_greatest(best: float, y: Array, v: Array, terms: Array, shift: float) -> float:
        """Try each place on the first axis. The other axes can only lower a saving."""
        for z in np.arange(int(y[0].min()) - 1, int(y[0].max()) + 2) + shift:
            near = (rest := terms - np.square(y[0] - z)) > 0
            if (saving := float((v * rest).sum(where=near))) > best:
                inner = y[1:, near], v[near], rest[near], shift
                best = raise_to_greatest(best, *inner) if len(y) > 1 else saving
        return best

    # Each gap is off by under 2⁻⁴¹, so its square by under 2⁻⁴¹ (1 + that square).
    y, raised = ((x - x.min(axis=0)) / step).T, lambdas + (d + 1) * 2.0**-41 * (1 + lambdas)
    for grid in range(grids):
        level = raise_to_greatest(level, y, w, raised, grid / grids)
    rho = d * (Fraction(1, 12) + Fraction(1, 6 * grids**2))
    losses = rho * exact(up(math.fsum(w), 1)) + k * exact(up(level, n + 1))
    return (exact(down(math.fsum(w * lambdas), 2)) - losses) * exact(step) ** 2


BOUNDS: dict[str, Callable[..., Fraction]] = {
    bound.__name__: bound
    for bound in (zero, spread, spectral, moments, scalar, pairs, branch, boxes, lattice)
}
NOT_COVERED = {
    **dict.fromkeys(("variance", "grid", "groups", "guided"), "the bounds for streamed sets"),
    "corners": "the bound for sources",
    "network": "network codes",
}


def least_sse(step: Fields, x: Array, w: Array, k: int, *context: Any) -> Fraction:
    """Return the bound that a step proves, on rows in canonical order."""
    fields = dict(step)
    need((kind := fields.pop("kind")) in BOUNDS, "a bound for one table here")
    try:
        return max(BOUNDS[kind](x, w, k, *context, **fields), Fraction(0))
    except OverflowError:
        return Fraction(0)


# The claim.

TYPES = ("f8", "f4", "i8", "i4", "u4", "u2", "u1", "b1")


class Proven(NamedTuple):
    """The code has this `distortion`, at most `ceiling`, and none `among` its class is lower."""

    distortion: float
    ceiling: float
    lower_bound: float
    among: str
    epsilon: float | None


def nearest(x: Array, table: Array, scales: Any) -> Array:
    """Return each row's nearest codeword. A wrong choice could only raise the distortion."""
    least, chosen = np.full(len(x), np.inf), np.zeros(len(x), int)
    for index, codeword in enumerate(table):
        errors = (np.square(x - codeword) * scales).sum(axis=1)
        chosen[errors < least], least = index, np.minimum(errors, least)
    return np.asarray(table[chosen])


def product_code(x: Array, w: Array, claim: Fields, proof: Fields) -> tuple[Array, float]:
    """Return the rows as the tables give them back, and a bound on the SSE of any such tables."""
    codebook, scales, d = claim["codebook"], claim.get("column_weights"), x.shape[1]
    widths, steps = [d], [proof]
    if "widths" in claim:
        widths, steps = array(claim["widths"], "i8", None).tolist(), proof.get("proofs", [])
        need(sum(widths) == d and min(widths) > 0, "parts that cover the columns")
        is_list = proof == {"kind": "parts", "proofs": steps}
        need(is_list and len(steps) == len(widths), "a proof for each part")
    if scales is not None:
        need((array(scales, "f8", d, most=1e30) >= 1e-30).all(), "a weight for each column")
    decoded, total = np.empty(x.shape), 0.0
    for step, (start, stop) in zip(steps, pairwise([0, *accumulate(widths)]), strict=True):
        own = 1.0 if scales is None else scales[start:stop]
        decoded[:, start:stop] = nearest(x[:, start:stop], codebook[:, start:stop], own)
        scaled = x[:, start:stop] * np.sqrt(own)
        least = least_sse(step, *canonical(scaled, w), len(codebook))
        sse = down(float(min(least, Fraction(1e300))), 2)  # with the merged weights' rounding
        if scales is not None:  # two roundings moved each value
            sse = before_moving(sse, up(error(0) ** 2 * squares(scaled, w)[2], 2))
        total += sse
    return decoded, down(total, len(widths))


def rotated_code(x: Array, w: Array, claim: Fields, proof: Fields) -> tuple[Array, float]:
    """As `product_code`, for a code that decodes to Rᵀc, where ‖RRᵀ − I‖₂ ≤ η < ¼.

    Then |x − Rᵀc|² ≥ (1 − η)|R⁻ᵀx − c|², and R⁻ᵀx is within η|x| ÷ √(1 − η) < 1.2η|x| of Rx.
    """
    d = x.shape[1]
    r = array(claim["rotation"], "f8", d, d, most=2)
    # If the test passes, R's rows are shorter than √2, which bounds the rounding of both products.
    excess = squares(product(r, r.T) - np.eye(d), np.ones(d))[2]
    eta = up(math.sqrt(excess) + 2 * d * error(d), 3)
    need(eta < 0.25, "a rotation that is orthogonal")
    decoded, sse = product_code(product(x, r.T), w, claim, proof)
    moved = up((1.2 * eta + math.sqrt(2 * d) * error(d)) ** 2 * squares(x, w)[2], 12)
    return product(decoded, r), down((1 - eta) * before_moving(sse, moved), 2)


def prove(x: Array, w: Array, claim: Fields, proof: Fields) -> Proven:
    """Measure the claim's code, and evaluate its proof. None of the claimed figures is used."""
    (k, d), parts = claim["codebook"].shape, len(claim.get("widths", [0]))
    decoded, sse = (rotated_code if "rotation" in claim else product_code)(x, w, claim, proof)
    scales, mass = claim.get("column_weights"), math.fsum(w)
    _, total, ceiling = squares(x - decoded, w, 1.0 if scales is None else scales)
    bound = down(sse / mass, 2)
    among = f"{k} codewords" if parts == 1 else f"{parts} tables of {k} codewords on these columns"
    slack = (d + 6) * 2.0**-52
    is_unit = (np.abs(np.square(claim["codebook"]).sum(axis=1) - 1) <= 2 * slack).all()
    if "cosine" in claim and parts == 1 and is_unit:
        # A cell's error is that about its centroid m, plus |c − m|². The first part is at least
        # `bound` on average, so mean |m|² ≤ mean |x|² − bound, and rms |c − m| ≥ rms |c| − rms |m|.
        centroids = up(math.sqrt(max(up(squares(x, w)[2] / mass, 2) - bound, 0)), 2)
        gap = down(down(math.sqrt(1 - 3 * slack), 2) - centroids, 1)
        bound, among = down(bound + gap * gap, 2), f"{among} of length 1"
    among += " behind this rotation" * ("rotation" in claim)
    among += " with these column weights" * (scales is not None)
    return Proven(total / mass, ceiling and up(ceiling / mass, 2), bound, among, None)


@contextmanager
def refusing_malformed() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise Refused("its header is malformed; get a fresh copy") from None


def verify(
    rows: Array,
    weights: Array | None,
    content: bytes,
    wanted: float | None = None,
    known_fingerprint: str | None = None,
) -> Proven:
    """Return what a certificate's file proves about the rows, or raise `Refused`.

    It must also prove the `wanted` epsilon. Rows that were merged come with their fingerprint.
    """
    x = np.ascontiguousarray(rows, float)
    w = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    if not (x.ndim == 2 and x.size and (np.abs(x) <= 1e100).all()):
        raise Refused("the rows must be a table of numbers between -1e100 and 1e100")
    if not (w.shape == (len(x),) and w.min() >= 0 and 1e-100 <= w.max() <= 1e100):
        raise Refused("there must be a weight from 0 to 1e100 for each row, and one above 1e-100")
    x, w = x[w > 0], w[w > 0]
    with refusing_malformed():
        claim, proof = parse(content)
        if (d := claim["codebook"].shape[1]) != x.shape[1]:
            raise Refused(f"it is for vectors of {d} values, but these have {x.shape[1]}")
        if is_scaled := claim.get("cosine") or claim.get("on_sphere"):
            x = on_unit_sphere(x)
        if claim["fingerprint"] != (found := known_fingerprint or fingerprint(x, w)):
            raise Refused(
                f"it is for other data (fingerprint {claim['fingerprint']}, not {found}); "
                "give the same rows, columns and weights"
            )
        with np.errstate(all="ignore"):
            distortion, ceiling, bound, among, _ = prove(x, w, claim, proof)
    if not math.isclose(distortion, claimed := claim["distortion"], rel_tol=1e-9):
        raise Refused(f"it claims a distortion of {claimed!r}, but its codebook has {distortion!r}")
    if not (claimed := claim["lower_bound"]) <= bound * (1 + 1e-9):
        raise Refused(f"it claims a lower bound of {claimed!r}, but proves only {bound!r}")
    for epsilon in (claim["epsilon"], wanted):
        if epsilon is not None and not ceiling <= (1 + exact(epsilon)) * exact(bound):
            raise Refused(
                f"it does not prove the code within 1 + {epsilon!r} of the optimum: the "
                f"distortion is up to {ceiling!r}, and the lower bound {bound!r}"
            )
    among += " on the rows scaled to length 1" * bool(is_scaled)
    return Proven(distortion, ceiling, bound, among, wanted or claim["epsilon"])


@refusing_malformed()
def parse(content: bytes) -> tuple[Fields, Fields]:
    """Return the claim and the proof in a certificate's file, with their arrays in place."""
    if not content.startswith(b"vqdesign certificate 1\n"):
        raise Refused("not a vqdesign certificate of format version 1")
    if sha256(content[:-32]).digest() != content[-32:]:
        raise Refused("it was damaged or edited, as its checksum is wrong; get a fresh copy")
    _, line, arrays = content[:-32].split(b"\n", 2)

    def decode(record: Fields) -> Any:
        kind = "network" if "network" in record else record.get("kind", "parts")
        if kind != "parts" and kind not in BOUNDS:
            raise NotCovered(NOT_COVERED.get(kind, f"steps of kind {kind!r}"))
        if record.keys() != {"type", "shape", "at"}:
            return record
        need(record["type"] in TYPES, "arrays of numbers")
        flat = np.frombuffer(arrays, "<" + record["type"], math.prod(record["shape"]), record["at"])
        return flat.astype(record["type"]).reshape(record["shape"])

    header = json.loads(line, object_hook=decode)
    claim, parts = header["claim"], {"widths", "column_weights"}
    more = claim.keys() - {"k", "fingerprint", "codebook", "distortion", "lower_bound", "epsilon"}
    if more not in (set(), parts, parts | {"cosine"}, parts | {"rotation", "on_sphere"}):
        raise NotCovered(f"a claim with the fields {sorted(more)}")
    need(more <= parts or claim["column_weights"] is None, "a plain metric")
    need(claim.get("cosine", True) is True, "a plain claim about cosines")
    need(isinstance(claim.get("on_sphere", True), bool), "a plain metric")
    codebook = array(claim["codebook"], "f8", None, None, most=1e100)
    need(codebook.size and claim["k"] == len(codebook), "K codewords")
    epsilon = 0.0 if claim["epsilon"] is None else claim["epsilon"]
    figures = claim["distortion"], claim["lower_bound"], epsilon
    need(all(isinstance(v, float) and 0 <= v <= FINITE for v in figures), "figures to claim")
    return claim, header["proof"]


def read_table(path: str) -> Array:
    """Read a .npy file, or a CSV file. A first line with no number in it is a header."""
    try:
        if path.lower().endswith(".npy"):
            table = np.load(path).astype(float, casting="same_kind")
            return np.asarray(table[:, None] if table.ndim == 1 else table)
        rows: list[list[float]] = []
        for number, line in enumerate(Path(path).read_text("utf-8-sig").strip().splitlines()):
            cells = [as_number(cell) for cell in line.split(",")]
            if not line.strip() or (number == 0 and set(cells) == {None}):
                continue
            rows.append([cell for cell in cells if cell is not None])
            if not len(cells) == len(rows[-1]) == len(rows[0]):
                raise ValueError(f"line {number + 1} is not a full row of numbers and commas")
        return np.array(rows)
    except UnicodeDecodeError:
        raise Refused(f"{path}: is neither CSV in UTF-8 nor named .npy") from None
    except (ValueError, TypeError, EOFError, AttributeError) as cause:
        raise Refused(f"{path}: {cause}") from None


def as_number(cell: str) -> float | None:
    try:
        return float(cell.strip().strip('"'))
    except ValueError:
        return None


def main(arguments: list[str]) -> int:
    try:
        if len(arguments) not in (2, 3):
            raise Refused("usage: python reference.py ROWS CERTIFICATE [WEIGHTS]")
        weights = read_table(arguments[2]).ravel() if arguments[2:] else None
        rows, content = read_table(arguments[0]), Path(arguments[1]).read_bytes()
        if weights is None and rows.shape[1:] == (parse(content)[0]["codebook"].shape[1] + 1,):
            rows, weights = rows[:, :-1], rows[:, -1]  # the fingerprint tells if that is wrong
            print("The last column is taken as the rows' weights.")
        proven = verify(rows, weights, content)
    except (Refused, OSError) as cause:
        print(f"Not verified: {cause}", file=sys.stderr)
        return 1
    print(f"The certificate's code has a distortion of at most {proven.ceiling!r}.")
    print(f"No code of {proven.among} has one below {proven.lower_bound!r}.")
    if proven.epsilon is not None:
        print(f"So it is within a factor of 1 + {proven.epsilon!r} of the optimum.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
