"""The exact samples of a picture file, through Pillow: upright, and at their own depth.

Pillow has no mode for several channels of 16 bits, and keeps only the high byte of each. Decoding
such a file again, as if it had the other byte order, gives the low bytes. Whatever else Pillow
would round or misread is refused.
"""

import struct
import sys
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.pictures.layout import ALPHA, COLOUR, GREY, INKS, Channels, Layout

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
MODES = {"L": GREY, "LA": GREY + ALPHA, "RGB": COLOUR, "RGBA": COLOUR + ALPHA, "CMYK": INKS}
_READ_AS = {"1": "L", "P": "RGB", "PA": "RGBA", "La": "LA", "RGBa": "RGBA", "RGBX": "RGB"}
_READ_AS["YCbCr"] = "RGB"
_DAMAGE = (OSError, EOFError, SyntaxError, ValueError, TypeError, LookupError, struct.error)
# Tags of TIFF and Exif.
_SUBFILE, _BITS, _PHOTOMETRIC, _ORIENTATION, _PLANAR, _SAMPLE_FORMAT = 254, 258, 262, 274, 284, 339
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_FILTERS = threading.RLock()  # `catch_warnings` changes what all threads share


def pillow(name: str) -> Any:
    try:
        from PIL import Image
    except ImportError as error:
        raise InputError(
            f"{name}: pictures need Pillow: pip install 'vqdesign[pictures]'"
        ) from error
    return Image


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turn Pillow's failures into one line. Its warnings are of metadata, or of a large size."""
    image = pillow(name)
    try:
        with _FILTERS, warnings.catch_warnings(action="ignore"):
            yield
    except image.DecompressionBombError as error:
        raise InputError(
            f"{name}: has more than the limit of {2 * image.MAX_IMAGE_PIXELS:,} pixels; "
            "cut it into smaller pictures"
        ) from error
    except image.UnidentifiedImageError as error:
        raise InputError(
            f"{name}: is a damaged picture, or of a kind that Pillow cannot read; save it as PNG"
        ) from error
    except InputError:
        raise
    except (*_DAMAGE, zlib.error) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{name}: the picture is damaged or cut short ({cause})") from error


class Frames:
    """The frames of one file. `reopen` gives its bytes from the start, whenever it is called."""

    def __init__(self, name: str, reopen: Callable[[], IO[bytes]]) -> None:
        self.name, self._reopen = name, reopen
        self._image: Any = None
        self._twin: Any = None  # the same file again, for its low bytes

    def _open(self) -> Any:
        return pillow(self.name).open(self._reopen(), formats=_FORMATS)

    def layouts(self) -> dict[int, Layout]:
        """Return what each frame holds, by its number. Thumbnails are left out."""
        found = {}
        with decoding(self.name):
            image = self._open()
            # A camera's JPEG may bring previews or a gain map along, as further frames.
            count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            for number in range(count):
                image.seek(number)
                if not getattr(image, "tag_v2", {}).get(_SUBFILE, 0) & 1:
                    found[number] = frame_layout(image, self.name)
        if not found:
            raise InputError(
                f"{self.name}: shows only a thumbnail, as a camera's raw file does; "
                "export it as PNG or TIFF"
            )
        return found

    def samples(self, number: int) -> Numbers:
        """Return a frame as (height, width, channels). Each can be asked for once."""
        with decoding(self.name):
            if self._image is None:
                self._open().verify()  # decoding a PNG skips the checksums of its pixels
                self._image = self._open()
            self._image.seek(number)
            if not _is_cut_to_bytes(self._image):
                return frame_samples(self._image, self.name)
            self._twin = self._twin or self._open()
            self._twin.seek(number)
            return upright(_both_bytes(self._image, self._twin), self._image)


def only_frame(frames: Frames) -> tuple[Numbers, Layout]:
    (number, layout), *others = frames.layouts().items()
    if others:
        raise InputError(
            f"{frames.name}: has {len(others) + 1:,} frames; give one as a Pillow image, or all "
            "of them to vqdesign.files()"
        )
    return frames.samples(number), layout


def image_samples(image: Any, name: str) -> tuple[Numbers, Layout]:
    """Return the present frame of an image that the caller opened or made."""
    with decoding(name):
        if _is_cut_to_bytes(image):
            raise InputError(f"{name}: has 16-bit channels, which Pillow cuts to 8; give its path")
        layout = frame_layout(image, name)
        return frame_samples(image, name), layout


def frame_layout(image: Any, name: str) -> Layout:
    """Return the channels and depth of a frame that has not been loaded."""
    if problem := _unreadable(image):
        raise InputError(
            f"{name}: has {problem}, which cannot be read exactly; save it as PNG, or its "
            "vectors as .npy"
        )
    deep = image.mode.startswith("I") or _is_cut_to_bytes(image)
    channels: Channels = GREY if image.mode.startswith("I") else MODES[_plain_mode(image)]
    if _raw_mode(image) == "LA;16B":
        channels = GREY + ALPHA
    if image.has_transparency_data and "alpha" not in channels:
        channels += ALPHA
    return Layout(channels, 16 if deep else 8)


def frame_samples(image: Any, name: str) -> Numbers:
    """Return the samples of a frame for which Pillow has a mode."""
    layout, raw_mode = frame_layout(image, name), _raw_mode(image)
    if image.mode.startswith("I"):
        samples = _keyed(np.asarray(image).astype(np.uint16)[..., None], image)
    elif image.mode == "1" or raw_mode in ("L;2", "L;4"):
        # Pillow scales these samples to 8 bits, but only newer versions scale a transparent value.
        peak = 1 if image.mode == "1" else 2 ** int(raw_mode[2]) - 1
        scale = 255 // peak if image.info.get("transparency", 0) <= peak else 1
        samples = _keyed(np.asarray(image.convert("L"))[..., None], image, scale)
    else:
        mode = next(mode for mode, channels in MODES.items() if channels == layout.channels)
        samples = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return upright(samples, image)


def upright(samples: Numbers, image: Any) -> Numbers:
    """Turn a loaded frame as its Exif says. Pillow has turned a TIFF, and removed the tag."""
    orientation = image.getexif().get(_ORIENTATION)
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    down, across = (-1 if orientation in turned else 1 for turned in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return samples[::down, ::across]


def _plain_mode(image: Any) -> str:
    return str(_READ_AS.get(image.mode, image.mode))


def _raw_mode(image: Any) -> str:
    """Return how the file stores a pixel, in Pillow's terms, such as "RGB;16B"."""
    args = image.tile[0].args if getattr(image, "tile", None) else None
    if getattr(image, "format", None) == "PPM" and args == ("RGB", 65535):
        return "RGB;16B"
    first = args[0] if isinstance(args, tuple) else args
    return first if isinstance(first, str) else ""


def _is_cut_to_bytes(image: Any) -> bool:
    return not image.mode.startswith("I") and _raw_mode(image).endswith((";16B", ";16L", ";16N"))


def _unreadable(image: Any) -> str | None:
    """Say what the frame has, if Pillow would not give its samples as they are."""
    tags, tile = getattr(image, "tag_v2", {}), (getattr(image, "tile", None) or [None])[0]
    is_netpbm = image.format == "PPM"
    if image.mode == "F" or (image.mode == "I" and not is_netpbm):
        return "samples that are signed, floating-point or of 32 bits"
    if not image.mode.startswith("I") and _plain_mode(image) not in MODES:
        return f"pixels of the mode {image.mode}"
    if set(tags.get(_SAMPLE_FORMAT, ())) - {1}:
        return "signed samples"
    if max(tags.get(_BITS, [1])) > 8:
        if tags.get(_PHOTOMETRIC) == 0:
            return "16-bit samples with white as 0"
        if len(image.getbands()) > 1 and tags.get(_PLANAR) == 2:
            return "16-bit channels in separate planes"
        if _raw_mode(image).startswith("RGBa"):
            return "16-bit colours that are multiplied by alpha"
    if is_netpbm and tile and image.mode == "RGB" and isinstance(tile.args, tuple):
        peak = tile.args[-1]
        if peak > 255 and (tile.codec_name, peak) != ("ppm", 65535):
            return f"colours up to {peak}" + " as text" * (peak == 65535)
    if _is_cut_to_bytes(image) and image.format == "PNG" and image.is_animated:
        return "an animation of 16-bit channels"
    return None


def _both_bytes(image: Any, twin: Any) -> Numbers:
    """Return the 16-bit samples of a frame that is open twice."""
    raw_mode = _raw_mode(image)
    if raw_mode == "LA;16B":  # its four bytes fit the four channels as they are
        return _decoded_as(image, "RGBA").view(">u2").astype(np.uint16)
    samples = _decoded_as(image, raw_mode).astype(np.uint16)
    samples <<= 8
    samples |= _decoded_as(twin, raw_mode[:-1] + _OTHER_ORDER[raw_mode[-1]])
    return _keyed(samples, image)


def _decoded_as(image: Any, raw_mode: str) -> Numbers:
    def changed(tile: Any) -> Any:
        if tile.codec_name == "ppm":
            return tile._replace(codec_name="raw", args=raw_mode)
        rest = tile.args[1:] if isinstance(tile.args, tuple) else ()
        return tile._replace(args=(raw_mode, *rest) if rest else raw_mode)

    image.tile = list(map(changed, image.tile))
    return np.asarray(image)


def _keyed(samples: Numbers, image: Any, scale: int = 1) -> Numbers:
    """Add an alpha channel if the file names one value as transparent."""
    if (key := image.info.get("transparency")) is None:
        return samples
    opaque = (samples != np.multiply(key, scale)).any(axis=2, keepdims=True)
    return np.concatenate([samples, opaque * samples.dtype.type(np.iinfo(samples.dtype).max)], 2)
