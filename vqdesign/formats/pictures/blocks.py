"""Cut a picture's samples, of shape (height, width, channels), into rows, and join rows again."""

from collections.abc import Iterable, Iterator

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.pictures.layout import INKS, Channels, Geometry, Layout
from vqdesign.formats.table import piece_rows


def cut(samples: Numbers, block: tuple[int, int]) -> Iterator[Numbers]:
    """Yield the rows, a band at a time. A block that hangs over an edge repeats that edge."""
    (high, wide), (height, width, channels) = block, samples.shape
    step = high * piece_rows(high * (width + wide) * channels)
    for top in range(0, height, step):
        band = samples[top : top + step]
        if len(band) % high or width % wide:
            band = np.pad(band, [(0, -len(band) % high), (0, -width % wide), (0, 0)], "edge")
        blocks = band.reshape(len(band) // high, high, -1, wide, channels).swapaxes(1, 2)
        yield blocks.reshape(-1, high * wide * channels)


def as_samples(values: Numbers, layout: Layout) -> Numbers:
    """Return the nearest values that a file can hold. A half goes up, as it does in C's + 0.5."""
    nearest = np.clip(np.floor(values + 0.5), 0, layout.peak)
    return nearest.astype(f"u{layout.depth // 8}")


def bands(rows: Iterable[Numbers], geometry: Geometry) -> Iterator[Numbers]:
    """Undo `cut`, a band at a time, for all of a picture's rows in any number of pieces."""
    across, (high, wide) = geometry.grid[1], geometry.layout.block
    waiting, count, lines = [], 0, geometry.height
    for piece in rows:
        waiting.append(piece)
        if down := (count := count + len(piece)) // across:
            ready, rest = np.split(
                np.concatenate(waiting) if waiting[1:] else piece, [down * across]
            )
            blocks = ready.reshape(down, across, high, wide, -1).swapaxes(1, 2)
            yield blocks.reshape(down * high, across * wide, -1)[:lines, : geometry.width]
            waiting, count, lines = [rest] if len(rest) else [], len(rest), lines - down * high


def joined(rows: Iterable[Numbers], geometry: Geometry) -> Numbers:
    """Return the whole picture, in its `shape`."""
    return np.concatenate(list(bands(rows, geometry))).reshape(geometry.shape)


def converted(samples: Numbers, own: Channels, wanted: Layout, name: str) -> Numbers:
    """Return the same picture in the `wanted` channels, or refuse if that would change it."""
    if own == wanted.channels:
        return samples
    planes = dict(zip(own, np.moveaxis(samples, 2, 0), strict=True))
    alpha = planes.pop("alpha", np.broadcast_to(samples.dtype.type(wanted.peak), samples.shape[:2]))
    first, *others = planes.values()
    if INKS in (own, wanted.channels):
        problem = "is CMYK" if own == INKS else "is not CMYK"
        way = "convert it in a program that knows the inks' profile"
    elif "alpha" not in wanted.channels and (alpha != wanted.peak).any():
        problem = "has transparent pixels"
        way = f"lay it over a background, or choose its colours with {option('columns')}"
    elif "grey" in wanted.channels and any((plane != first).any() for plane in others):
        problem, way = "has colours", "convert it to grey, or design on colour pictures"
    else:
        planes["alpha"] = alpha
        return np.stack([planes.get(channel, first) for channel in wanted.channels], axis=2)
    raise InputError(f"{name}: {problem}, but {wanted.describe()} are needed; {way}")
