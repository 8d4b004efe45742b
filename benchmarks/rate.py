"""Compare --rate with Shannon's limit, with plain transform coding, and with the time of -k.

Usage: python -m benchmarks.rate [scalar] [trellis[:STATES]] [camera] [speed] [SET[:RATE]]...

RATE is in bits per value. Every rate is the size of a real .vqz file of held-out rows. All run on
one thread, and the seconds are the processor's.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.fft import dctn
from scipy.optimize import brentq
from scipy.signal import lfilter
from skimage import data

import vqdesign
from benchmarks.bits import rows, seconds
from benchmarks.harness import Table

# dB at unit variance, from uniform thresholds with the best dead zone.
FLOORS = {
    "gaussian": {0.5: 2.10, 1: 4.58, 2: 10.51, 3: 16.53},
    "laplacian": {0.5: 3.13, 1: 5.82, 2: 11.37, 3: 17.22},
}
TRELLISES = [(8, 1), (8, 2), (8, 3), (8, 4), (256, 1), (256, 3)]  # states, and bits per value
SETS = {"blocks4d": (1, 2, 3), "patches64d": (0.5, 1, 2), "bands24d": (1, 2, 3)}


def compressed(x: np.ndarray, code: vqdesign.Code) -> tuple[float, float]:
    """Return the bits per vector of the rows' file, and the distortion of what it decodes to."""
    file = vqdesign.encode(x, code, format="vqz")
    return 8 * len(file) / len(x), float(np.square(x - vqdesign.decode(file, code)).sum(1).mean())


def decibels(ratio: float) -> float:
    return float(10 * np.log10(ratio))


def scalar() -> Table:
    table = Table("d = 1, trained on 10⁶ values", "source", "--rate", "bits", "dB", "floor")
    random = np.random.default_rng(0)
    for name, draw in (("gaussian", random.normal), ("laplacian", random.laplace)):
        x, held_out = draw(size=(1_000_000, 1)), draw(size=(4_000_000, 1))
        for rate, floor in FLOORS[name].items():
            bits, error = compressed(held_out, vqdesign.design(x, rate=rate, threads=1).code)
            snr = decibels(held_out.var() / error)
            table.row(
                name, rate, bits, snr, floor, met=snr >= floor - 0.06 and bits <= 1.005 * rate
            )
    return table


def trellis(only: int) -> Table:
    columns = "ρ", "states", "bits per value", "in the file", "design, s", "dB from the limit"
    table, d = Table("Gauss–Markov sources of 1,000 dimensions", *columns), 1000
    for rho in (0.9, 0.0):
        noise = np.random.default_rng(0).normal(size=(4000, d))
        noise[:, 1:] *= np.sqrt(1 - rho * rho)
        held_out = lfilter([1], [1, -rho], noise)
        source = vqdesign.source(f"gauss-markov:{rho}" if rho else "gaussian", d)
        for states, rate in (case for case in TRELLISES if only in (0, case[0])):
            design = partial(vqdesign.design, source, rate=rate * d, trellis=states, threads=1)
            spent, result = seconds(design)
            bits, error = compressed(held_out, result.code)
            # From 1 bit per value, the water level is below every eigenvalue.
            limit = d * (1 - rho * rho) ** (1 - 1 / d) * 4 ** (-bits / d)
            gap = decibels(error / limit)
            met = gap <= (0.55 if states == 8 else 0.3) and bits <= 1.005 * rate * d
            table.row(rho, states, rate, bits / d, spent, gap, met=met)
    return table


def plain_transform_coding(x: np.ndarray, held_out: np.ndarray, bits: float) -> float:
    """Return the distortion of principal axes and a uniform step, with its best dead zone.

    It is flattered: its levels are centroids of the held-out rows, and its rate is their entropy.
    """
    axes = np.linalg.eigh(np.cov(x.T))[1]
    turned = np.ascontiguousarray(((held_out - x.mean(axis=0, dtype=float)) @ axes).T)

    def coded(step: float, rounding: float) -> tuple[float, float]:
        rate = error = 0.0
        for values in turned:
            levels = (np.sign(values) * np.floor(np.abs(values) / step + rounding)).astype(int)
            counts, sums = (np.bincount(levels - levels.min(), w) for w in (None, values))
            sums, counts = sums[counts > 0], counts[counts > 0]
            rate -= counts @ np.log2(counts / len(values))
            error += values @ values - (sums * sums / counts).sum()
        return rate / len(held_out), error / len(held_out)

    def at_size(rounding: float) -> float:
        ends = turned.std() * np.array([1e-3, 10])
        step = brentq(lambda step: coded(step, rounding)[0] - bits, *ends, rtol=1e-4)
        return coded(step, rounding)[1]

    return min(at_size(rounding) for rounding in (0.5, 0.45, 0.4, 0.35, 0.3, 0.25))


def real(name: str, only: float) -> Table:
    columns = "bits per value", "in the file", "chosen", "design, s", "distortion", "dB ahead"
    (x, held_out), table = rows(name), Table(name, *columns)
    for rate in [only] if only else SETS.get(name, (1, 2, 3)):
        spent, result = seconds(partial(vqdesign.design, x, rate=rate * x.shape[1], threads=1))
        bits, error = compressed(held_out, result.code)
        ahead = decibels(plain_transform_coding(x, held_out, bits) / error)
        met = ahead >= (0.7 if rate >= 1 else 0)
        table.row(rate, bits / x.shape[1], result.code.describe(), spent, error, ahead, met=met)
    return table


def camera() -> Table:
    """One table for the AC coefficients of a picture's DCT, which it is also trained on."""
    picture = data.camera() - 128.0
    blocks = picture.reshape(64, 8, 64, 8).swapaxes(1, 2)
    x = dctn(blocks, axes=(2, 3), norm="ortho").reshape(-1, 64)[:, 1:].reshape(-1, 1)
    table = Table("The 8 × 8 DCT of `camera`", "code", "bytes", "PSNR, dB")

    def psnr(error: float) -> float:
        return decibels(255**2 / (error * 63 / 64))

    plain = vqdesign.design(x, 16).report()
    table.row(
        "-k 16, ideal entropy coder",
        round(plain["entropy"] * len(x) / 8),
        psnr(plain["distortion"]),
    )
    levels = np.rint(x / 16)
    counts = np.unique(levels, return_counts=True)[1]
    size, error = -counts @ np.log2(counts / len(x)) / 8, np.square(x - 16 * levels).mean()
    table.row("step 16, ideal entropy coder", round(size), psnr(error))
    for d in (1, 63):
        own = x.reshape(-1, d)
        bits, ours = compressed(own, vqdesign.design(own, rate=8 * size / len(own)).code)
        table.row(
            f"--rate, d = {d}", round(bits * len(own) / 8), psnr(ours / d), met=ours / d < error
        )
    return table


def least_seconds(call: Callable[[], object]) -> float:
    """Return the least of five runs, or of as many as start within three seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        times.append(seconds(call)[0])
    return min(times)


def speed() -> Table:
    """K is what the design came to. A transform code has none, so it is set beside --bits."""
    table = Table("Seconds to design", "set", "options", "beside", "ours", "theirs", "ratio")
    gaussian = np.random.default_rng(0).normal(size=(1_000_000, 1))
    sets = {"Gaussian, 10⁶": gaussian, "Gaussian, 10⁴": gaussian[:10_000]}
    sets |= {name: rows(name)[0] for name in ("pairs2d", "blocks4d", "patches64d")}
    cases = [
        *((name, {"rate": rate}) for name in list(sets)[:2] for rate in (2, 5)),
        ("pairs2d", {"rate": 5, "k": 64}),
        ("blocks4d", {"rate": 6, "k": 256}),
        ("pairs2d", {"rate": 5}),
        ("blocks4d", {"rate": 6}),
        ("patches64d", {"rate": 64}),
    ]
    for name, options in cases:
        design = partial(vqdesign.design, sets[name], threads=1)
        code = design(**options).code  # compiles
        peer = {"k": code.k} if code.tables else {"bits": options["rate"]}
        ours, theirs = (least_seconds(partial(design, **own)) for own in (options, peer))
        table.row(name, options, peer, ours, theirs, ours / theirs, met=ours <= 5 * theirs)
    return table


def main() -> int:
    named = {"scalar": scalar, "camera": camera, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*named, "trellis", *SETS])
    missed = 0
    for case in parser.parse_args().cases:
        name, _, rate = case.partition(":")
        if name == "trellis":
            missed += trellis(int(rate or 0)).missed
        else:
            missed += (named[name]() if name in named else real(name, float(rate or 0))).missed
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
