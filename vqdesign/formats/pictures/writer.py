"""Samples as a picture file. Only formats that lose nothing are written."""

import io
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.pictures.frames import MODES, pillow
from vqdesign.formats.pictures.layout import ALPHA, COLOUR, GREY, INKS, Layout
from vqdesign.formats.suffixes import FilePath, picture_format

MOST_COLOURS = 256
# The channels that each format holds at 8 bits, and at 16.
_HELD: dict[str, tuple[Any, Any]] = {
    "png": ((GREY, GREY + ALPHA, COLOUR, COLOUR + ALPHA),) * 2,
    "gif": ((GREY, GREY + ALPHA, COLOUR, COLOUR + ALPHA), ()),
    "tiff": (tuple(MODES.values()), (GREY,)),
    "bmp": ((GREY, COLOUR), ()),
    "ppm": ((GREY, COLOUR), (GREY,)),
    "pgm": ((GREY,), (GREY,)),
}
_PNG_COLOUR_TYPES = {GREY + ALPHA: 4, COLOUR: 2, COLOUR + ALPHA: 6}
_GIF_SIDE = 65535


def check_format(path: FilePath, layout: Layout) -> None:
    """Refuse a file that could not hold such a picture, before any of it is decoded."""
    pillow(str(path))
    kind = "pgm" if Path(path).suffix.lower() == ".pgm" else picture_format(path)
    if layout.channels not in _HELD[kind][layout.depth == 16]:
        way = ".png" if layout.channels != INKS else ".tif" if layout.depth == 8 else ".npy"
        pixels = layout._replace(block=(1, 1)).describe()
        raise InputError(f"{path}: cannot hold {pixels}; name a file that ends in {way}")


def takes_palette(path: FilePath, layout: Layout) -> bool:
    """Whether the file is better as indices to colours. Grey in a PNG stays one channel."""
    kind = picture_format(path)
    is_colour = layout.depth == 8 and "red" in layout.channels
    return layout.block == (1, 1) and (kind == "gif" or (kind == "png" and is_colour))


def picture_bytes(path: FilePath, samples: Numbers, layout: Layout) -> bytes:
    """Return the file of (height, width, channels) samples, or (height, width) for grey."""
    check_format(path, layout)
    samples = np.atleast_3d(samples)
    if picture_format(path) == "gif":
        shifts = np.arange(0, 8 * samples.shape[2], 8, dtype=np.uint32)[::-1]
        pixels = samples @ (np.uint32(1) << shifts)  # each as one integer, which sorts fastest
        colours = np.unique(pixels)
        palette = (colours[:, None] >> shifts).astype(np.uint8)
        return indexed_bytes(path, np.searchsorted(colours, pixels), palette, layout)
    if layout.depth == 16 and layout.channels != GREY:
        return _deep_png(samples, layout)
    mode = "I;16" if layout.depth == 16 else next(m for m in MODES if MODES[m] == layout.channels)
    return _saved(path, _image(path, mode, samples.astype(f"<u{layout.depth // 8}", copy=False)))


def indexed_bytes(path: FilePath, indices: Numbers, palette: Numbers, layout: Layout) -> bytes:
    """Return a PNG or GIF whose pixels are these (height, width) indices, in this palette."""
    to_png = "name a file that ends in .png"
    if len(palette) > MOST_COLOURS:
        raise InputError(
            f"{path}: cannot hold {len(palette):,} colours, but only {MOST_COLOURS}; {to_png}"
        )
    has_alpha, details = "alpha" in layout.channels, dict[str, Any]()
    if picture_format(path) == "gif":
        if max(indices.shape) > _GIF_SIDE:
            raise InputError(f"{path}: cannot be over {_GIF_SIDE:,} pixels high or wide; {to_png}")
        details = {"optimize": False, "interlace": False}  # optimize would renumber the colours
        if has_alpha and len(clear := np.flatnonzero(palette[:, -1] < 255)):
            if palette[clear, -1].any():
                raise InputError(f"{path}: cannot hold partly transparent colours; {to_png}")
            indices = np.where(np.isin(indices, clear), clear[0], indices)  # a GIF has only one
            details["transparency"] = int(clear[0])
    elif has_alpha:
        details["transparency"] = palette[:, -1].tobytes()
    image = _image(path, "P", indices.astype(np.uint8, copy=False))
    image.putpalette(palette[:, [0, 1, 2] if "red" in layout.channels else [0, 0, 0]].tobytes())
    return _saved(path, image, **details)


def _image(path: FilePath, mode: str, samples: Numbers) -> Any:
    return pillow(str(path)).frombytes(mode, samples.shape[1::-1], samples.tobytes())


def _saved(path: FilePath, image: Any, **details: Any) -> bytes:
    image.save(buffer := io.BytesIO(), picture_format(path), **details)
    return buffer.getvalue()


def _deep_png(samples: Numbers, layout: Layout) -> bytes:
    """Write several channels of 16 bits, which Pillow cannot. Each line has the filter Up."""
    height, width, _ = samples.shape
    lines = samples.astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    filtered = np.insert(lines, 0, 2, axis=1)
    filtered[1:, 1:] -= lines[:-1]
    header = struct.pack(">IIBBxxx", width, height, 16, _PNG_COLOUR_TYPES[layout.channels])
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(filtered.data)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(data, zlib.crc32(kind)).to_bytes(4)
        for kind, data in chunks
    )
