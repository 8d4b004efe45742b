"""A picture as vectors, and vectors as a picture again."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign import progress
from vqdesign.api.codes import CodeLike, as_code, as_context, unchecked_code
from vqdesign.api.compressed import Compressed, opened, stored_indices
from vqdesign.arrays import Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.context import Context
from vqdesign.data.validation import as_doubles, as_matrix, check_range, is_image
from vqdesign.errors import InputError, command
from vqdesign.formats.limits import check_picture_room
from vqdesign.formats.names import Heading, NamedRows
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.output import check_outputs, write_files
from vqdesign.formats.pictures.blocks import as_samples, converted, cut, joined
from vqdesign.formats.pictures.frames import image_samples, only_frame
from vqdesign.formats.pictures.layout import Geometry, Layout, as_block, usual_channels
from vqdesign.formats.pictures.reader import frames_of, row_layout
from vqdesign.formats.pictures.writer import (
    MOST_COLOURS,
    check_format,
    indexed_bytes,
    picture_bytes,
    takes_palette,
)
from vqdesign.formats.stream import open_stream
from vqdesign.formats.suffixes import FilePath
from vqdesign.formats.vqz import Reader


@dataclass(frozen=True, eq=False, repr=False)
class Picture(NamedRows):
    """One picture as vectors, from `read_picture`. Pass it as `x` to any function.

    Attributes
    ----------
    rows : array of shape (n, d)
        Its pixels or blocks, from left to right and then from top to bottom, as uint8 or uint16.

    Examples
    --------
    >>> picture = vqdesign.read_picture(np.uint8([[0, 2, 9], [0, 2, 9]]), block=2)
    >>> picture.pixels().shape, picture.rows.tolist()
    ((2, 3), [[0, 2, 0, 2], [9, 9, 9, 9]])
    """

    geometry: Geometry

    def __repr__(self) -> str:
        height, width, layout = self.geometry
        return f"<Picture {height} high and {width} wide, as {layout.describe()}>"

    def pixels(self, vectors: ArrayLike | None = None) -> Numbers:
        """Put vectors in the places of its rows: rounded, clipped, and cropped to its size.

        Parameters
        ----------
        vectors : array of shape (n, d), optional
            Such as those that `decode` returns. By default, its own rows.

        Returns
        -------
        array of shape (height, width, channels), or (height, width) for grey

        Examples
        --------
        >>> picture = vqdesign.read_picture(np.uint8([[0, 2, 9]]))
        >>> picture.pixels([-3, 1.6, 300]).tolist()
        [[0, 2, 255]]
        """
        layout, rows = self.geometry.layout, self.rows
        if vectors is not None:
            if (rows := as_matrix(vectors, "vectors")).shape != self.rows.shape:
                raise InputError(
                    f"vectors: has the shape {rows.shape}, but the picture's {layout.describe()} "
                    f"have {self.rows.shape}"
                )
            check_range(rows := as_doubles(rows), what="vectors")
            rows = as_samples(rows, layout)
        return joined([rows], self.geometry)

    def save(self, path: FilePath, vectors: ArrayLike | None = None) -> None:
        """Write what `pixels` returns to a file, whole or not at all.

        Parameters
        ----------
        path : path
            A name in .png, .gif, .tif, .bmp or .ppm.
        vectors : array of shape (n, d), optional
            By default, its own rows.

        Returns
        -------
        None

        Examples
        --------
        >>> vqdesign.read_picture(np.uint16([[0, 999]])).save("deep.png")
        >>> vqdesign.read_picture("deep.png").rows.tolist()
        [[0], [999]]
        """
        check_outputs({"path": path})
        write_files({path: picture_bytes(path, self.pixels(vectors), self.geometry.layout)})


def read_picture(
    source: FilePath | ArrayLike,
    *,
    block: str | int | tuple[int, int] | None = None,
    codebook: CodeLike | None = None,
) -> Picture:
    """Cut one picture into vectors: its pixels, or blocks of them. For several, see `files`.

    Parameters
    ----------
    source : path, Pillow image, or array of shape (height, width) or (height, width, channels)
        A file needs the `pictures` extra. An array is uint8 or uint16, and its channels are grey
        or red, green and blue, and then any alpha.
    block : str or pair of int, optional
        The height and width of a block, as "4x8" or (4, 8). A block that hangs over an edge
        repeats that edge.
    codebook : Code, Design or path, optional
        Read it as the pictures were for which this code was designed: their block, and their
        channels if that loses nothing.

    Returns
    -------
    Picture

    Examples
    --------
    >>> result = vqdesign.design(vqdesign.read_picture(np.uint8([[0, 2, 8, 8]]), block="1x2"), 2)
    >>> other = vqdesign.read_picture(np.uint8([[9, 9, 1]]), codebook=result)
    >>> other.pixels(vqdesign.decode(vqdesign.encode(other, result), result)).tolist()
    [[8, 8, 0]]
    """
    options = ReadOptions(block=None if block is None else as_block(block))
    if codebook is not None:
        options = options.for_code(as_code(codebook).columns)
    name, samples, own = _samples_of(source)
    layout = row_layout([own], options, name)
    rows = np.concatenate(list(cut(converted(samples, own.channels, layout, name), layout.block)))
    geometry = Geometry(samples.shape[0], samples.shape[1], layout)
    return Picture(rows, Heading(layout.names(), False, name, geometry), geometry)


def decode_picture(file: Compressed, codebook: CodeLike, path: FilePath | None = None) -> Numbers:
    """Decode the .vqz file of a picture: rounded and clipped, at its own size and depth.

    Parameters
    ----------
    file : path, bytes or open binary file
        What `encode` made of one picture.
    codebook : array of shape (k, d), Code, Design or path
    path : path, optional
        Also write it here, as .png, .gif, .tif, .bmp or .ppm. A palette of up to 256 colours gives
        an indexed PNG or GIF.

    Returns
    -------
    array of shape (height, width, channels), or (height, width) for grey
        As uint8 or uint16.

    Examples
    --------
    >>> picture = vqdesign.read_picture(np.uint8([[0, 90, 255]]))
    >>> packed = vqdesign.encode(picture, [-3, 99.7, 260], format="vqz")
    >>> vqdesign.decode_picture(packed, [-3, 99.7, 260]).tolist()
    [[0, 100, 255]]
    """
    check_outputs({"path": path})
    with opened(file, "file") as reader:
        code = unchecked_code(codebook, reader.header.d)
        pixels, contents = decoded_picture(reader, code, Context(), path)
    if path is not None:
        write_files({path: contents})
    return pixels


def decoded_picture(
    reader: Reader, code: Code, given: Context, path: FilePath | None
) -> tuple[Numbers, bytes]:
    """Return the pixels, and the contents of the file `path` if one is named."""
    context = as_context(code, given)
    if (geometry := reader.header.picture(code.decoded_width(context))) is None:
        raise InputError(
            f"{reader.name}: does not hold a picture, which takes one still picture as the input "
            f"of {command('encode')}, with all its columns in order; decode it to vectors"
        )
    layout, indices = geometry.layout, stored_indices(reader, code)
    if path is not None:
        check_format(path, layout)
    check_picture_room(reader.name, geometry.rows * layout.d * layout.depth // 2)  # 4 copies
    is_palette = len(code.sizes) == 1 and code.sizes[0] <= MOST_COLOURS and code.roles is None
    if path is not None and is_palette and takes_palette(path, layout):
        every = code.decode_blocks([np.arange(code.sizes[0])], context)
        palette = as_samples(np.concatenate(list(every)), layout)
        places = np.concatenate([each.astype(np.uint8) for each in indices])
        places = places.reshape(geometry.height, geometry.width)
        pixels = palette.take(places, axis=0).reshape(geometry.shape)
        return pixels, indexed_bytes(path, places, palette, layout)
    with progress.task("decode", geometry.rows, "rows") as task:

        def rounded(vectors: Numbers) -> Numbers:
            task.advance(len(vectors))
            return as_samples(vectors, layout)

        pixels = joined(map(rounded, code.decode_blocks(indices, context, reader.name)), geometry)
    return pixels, b"" if path is None else picture_bytes(path, pixels, layout)


def _samples_of(source: Any) -> tuple[str, Numbers, Layout]:
    if isinstance(source, str | PathLike):
        with open_stream(source) as stream:
            return stream.name, *only_frame(frames_of(stream))
    if is_image(source):
        return "source", *image_samples(source, "source")
    given = np.asarray(source)
    channels = usual_channels(np.atleast_3d(given).shape[2]) if given.ndim in (2, 3) else None
    if not (channels and given.size and given.dtype.kind == "u" and given.itemsize <= 2):
        raise InputError(
            "source: need uint8 or uint16 of shape (height, width), or with 1 to 4 channels last, "
            f"not {given.dtype} of shape {given.shape}"
        )
    return "source", np.atleast_3d(given), Layout(channels, 8 * given.itemsize)
