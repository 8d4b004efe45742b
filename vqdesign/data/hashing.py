"""Hashes of rows, and a weighted set's fingerprint: Σ weight × hash, modulo a prime.

A sum does not depend on the rows' order, and a whole weight gives the same as that many repeats.
"""

import numpy as np

from vqdesign.arrays import Bits, Floats, Indices
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import signed

# A Mersenne prime: doubling is a rotation, so every float weight has an exact residue.
PRIME = 2**61 - 1
_P = np.uint64(PRIME)
_U = np.uint64


@inline
def mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits, one to one, with the constants of SplitMix64."""
    bits = (bits ^ (bits >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> _U(27))) * _U(0x94D049BB133111EB)
    return bits ^ (bits >> _U(31))


def hashes_of(rows: Floats) -> Bits:
    hashes = np.empty(len(rows), np.uint64)
    hash_rows(rows, hashes)
    return hashes


def shuffled_order(n: int) -> Indices:
    """Return the numbers below n in a fixed pseudo-random order."""
    order = np.zeros(n, np.int32)
    _shuffle(order)
    return order


@kernel
def _shuffle(order: Indices) -> None:
    """The inside-out shuffle of Fisher and Yates."""
    for i in range(len(order)):
        place = (mix(_U(i + 1)) >> _U(32)) * _U(i + 1) >> _U(32)
        order[i] = order[place]
        order[place] = i


@kernel
def hash_rows(rows: Floats, hashes: Bits) -> None:
    """Set hashes[i] from the values of row i alone; −0.0 counts as 0.0."""
    d = rows.shape[1]
    if d == 1:  # given a constant width, the compiler puts several rows in one vector
        _hash(rows, signed(1), hashes)
    elif d == 2:
        _hash(rows, signed(2), hashes)
    elif d == 3:
        _hash(rows, signed(3), hashes)
    else:
        _hash(rows, d, hashes)


@inline
def _hash(rows: Floats, d: int, hashes: Bits) -> None:
    values = rows.reshape(rows.size)
    for i in range(len(rows)):
        total = _U(0)
        for axis in range(d):
            bits = np.float64(values[_U(i * d + axis)] + 0.0).view(np.uint64)
            total += mix(bits + _U(axis + 1) * _U(0x9E3779B97F4A7C15))
        hashes[i] = mix(total)


@inline
def _fold(value: np.uint64) -> np.uint64:
    """Return `value` modulo PRIME."""
    value = (value & _P) + (value >> _U(61))
    return value - _P if value >= _P else value


@inline
def _doubled(value: np.uint64, times: int) -> np.uint64:
    """Return value × 2^times modulo PRIME."""
    return ((value << _U(times)) & _P) | (value >> _U(61 - times))


@inline
def _product(a: np.uint64, b: np.uint64) -> np.uint64:
    """Return a × b modulo PRIME."""
    a_high, a_low = a >> _U(31), a & _U(2**31 - 1)
    b_high, b_low = b >> _U(31), b & _U(2**31 - 1)
    middle = _doubled(_fold(a_high * b_low + a_low * b_high), 31)
    return _fold(_U(2) * a_high * b_high + middle + a_low * b_low)


@kernel
def weighted_hash_sum(hashes: Bits, weights: Floats) -> np.uint64:
    """Return Σ weight × hash modulo PRIME, exactly. No weights means 1 for each row."""
    high = low = _U(0)  # sums of half words, which 2³¹ rows cannot overflow
    for i in range(len(hashes)):
        term = hashes[i]
        if len(weights):
            bits = np.float64(abs(weights[i])).view(np.uint64)
            exponent = signed(bits >> _U(52))
            mantissa = (bits & _U(2**52 - 1)) | _U(2**52 if exponent else 0)
            term = _doubled(_product(_fold(term), mantissa), (max(exponent, 1) - 1075) % 61)
        high, low = high + (term >> _U(32)), low + (term & _U(2**32 - 1))
    return _fold(_doubled(_fold(high), 32) + _fold(low))


def fingerprint(partial_sums: list[int]) -> str:
    """Join the `weighted_hash_sum` of each block of a set, in any order."""
    return f"{sum(partial_sums) % PRIME:016x}"
