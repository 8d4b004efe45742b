"""Picture files that are put together here, byte by byte, so that Pillow is not its own judge."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def noise(*shape, depth=8):
    return np.random.default_rng(sum(shape)).integers(0, 1 << depth, shape, f"u{depth // 8}")


def saved(samples, kind="png", **details):
    """Return the file that Pillow writes of an array or an image."""
    image = samples if isinstance(samples, Image.Image) else Image.fromarray(samples)
    image.save(buffer := io.BytesIO(), kind, **details)
    return buffer.getvalue()


def png_of(header, lines, *more):
    chunks = [(b"IHDR", header), *more, (b"IDAT", zlib.compress(lines)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)
        for kind, data in chunks
    )


def deep_png(samples, *more):
    """Each line has the filter Sub, which depends on the bytes in a pixel."""
    height, width, channels = samples.shape
    pixels = samples.astype(">u2").view("u1")
    lines = np.diff(pixels, axis=1, prepend=np.uint8(0)).reshape(height, -1)
    header = struct.pack(">IIBBxxx", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    return png_of(header, np.insert(lines, 0, 1, axis=1).tobytes(), *more)


def tiff(samples, order="<", deflate=False, **changed):
    """One strip. `changed` has more tags, named as in t274=6."""
    height, width, channels = samples.shape
    data = samples.astype(samples.dtype.newbyteorder(order)).tobytes()
    data = zlib.compress(data) if deflate else data
    tags = {256: width, 257: height, 258: 8 * samples.itemsize, 259: 8 if deflate else 1}
    tags |= {262: 1 + (channels > 2), 273: 8, 277: channels, 278: height, 279: len(data)}
    tags |= {int(name[1:]): value for name, value in changed.items()}
    data += b"\0" * (len(data) % 2)
    start = {"<": b"II*\0", ">": b"MM\0*"}[order] + struct.pack(f"{order}I", 8 + len(data))
    entries = [struct.pack(f"{order}HHIHxx", tag, 3, 1, tags[tag]) for tag in sorted(tags)]
    return start + data + struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)
