"""A picture as vectors, and vectors as a picture again."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.codes import CodeLike, as_code
from vqdesign.arrays import Numbers
from vqdesign.data.validation import as_matrix, check_range
from vqdesign.errors import InputError
from vqdesign.formats.names import Heading, NamedRows
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.output import check_outputs, write_files
from vqdesign.formats.pictures.blocks import as_samples, converted, cut, joined
from vqdesign.formats.pictures.frames import image_samples, only_frame
from vqdesign.formats.pictures.layout import Geometry, Layout, as_block, usual_channels
from vqdesign.formats.pictures.reader import frames_of, row_layout
from vqdesign.formats.pictures.writer import picture_bytes
from vqdesign.formats.stream import open_stream
from vqdesign.formats.suffixes import FilePath


@dataclass(frozen=True, eq=False, repr=False)
class Picture(NamedRows):
    """One picture as vectors, from `read_picture`. Pass it as `x` to any function.

    Attributes
    ----------
    rows : array of shape (n, d)
        Its pixels or blocks, from left to right and then from top to bottom, as uint8 or uint16.
    shape_in_pixels : tuple of int
        Its height, its width and its number of channels.
    block : tuple of int
        The height and width of a block.

    Examples
    --------
    >>> picture = vqdesign.read_picture(np.uint8([[0, 2, 9], [0, 2, 9]]), block=2)
    >>> picture.shape_in_pixels, picture.rows.tolist()
    ((2, 3, 1), [[0, 2, 0, 2], [9, 9, 9, 9]])
    """

    geometry: Geometry

    @property
    def shape_in_pixels(self) -> tuple[int, int, int]:
        return self.geometry.height, self.geometry.width, len(self.geometry.layout.channels)

    @property
    def block(self) -> tuple[int, int]:
        return self.geometry.layout.block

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
        samples = self._samples(vectors)
        return samples[..., 0] if samples.shape[2] == 1 else samples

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
        write_files({path: picture_bytes(path, self._samples(vectors), self.geometry.layout)})

    def _samples(self, vectors: ArrayLike | None) -> Numbers:
        layout, rows = self.geometry.layout, self.rows
        if vectors is not None:
            if (rows := as_matrix(vectors, "vectors")).shape[1] != layout.d:
                raise InputError(
                    f"vectors: has {rows.shape[1]} columns, but {layout.describe()} have {layout.d}"
                )
            check_range(rows, what="vectors")
            rows = as_samples(rows, layout)
        return joined([rows], self.geometry, "vectors")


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
    return as_picture(rows, Geometry(samples.shape[0], samples.shape[1], layout), name)


def as_picture(rows: Numbers, geometry: Geometry, name: str) -> Picture:
    return Picture(rows, Heading(geometry.layout.names(), False, name, geometry), geometry)


def _samples_of(source: Any) -> tuple[str, Numbers, Layout]:
    if isinstance(source, str | PathLike):
        with open_stream(source) as stream:
            return stream.name, *only_frame(frames_of(stream))
    if hasattr(source, "getexif"):
        return "source", *image_samples(source, "source")
    given = np.asarray(source)
    channels = usual_channels(np.atleast_3d(given).shape[2]) if given.ndim in (2, 3) else None
    if not (channels and given.size and given.dtype.kind == "u" and given.itemsize <= 2):
        raise InputError(
            "source: need uint8 or uint16 of shape (height, width), or with 1 to 4 channels last, "
            f"not {given.dtype} of shape {given.shape}"
        )
    return "source", np.atleast_3d(given), Layout(channels, 8 * given.itemsize)
