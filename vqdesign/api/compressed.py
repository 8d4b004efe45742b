"""What `encode` and `decode` do for a .vqz file."""

import io
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate, chain
from operator import mul
from typing import IO, Any, TypeAlias

import numpy as np

from vqdesign.api.arguments import as_choice
from vqdesign.api.codes import CodeLike, as_context, unchecked_code
from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import Code
from vqdesign.codes.compressed import checked_chunks, decoded_indices, file_pieces
from vqdesign.codes.context import Context
from vqdesign.errors import VECTORS, InputError, option
from vqdesign.formats.names import Named, column_order
from vqdesign.formats.pictures.blocks import joined
from vqdesign.formats.pictures.layout import PIXEL, Geometry, layout_of
from vqdesign.formats.suffixes import FilePath
from vqdesign.formats.vqz import ArrayShape, PictureShape, Reader, open_vqz
from vqdesign.kernels.machine import memory_limit

# A .vqz file: its path, its contents, or itself, open for reading bytes.
Compressed: TypeAlias = FilePath | bytes | bytearray | IO[bytes]
Axes: TypeAlias = tuple[int, ...] | None  # an array's, after its first; None for a table


def is_compressing(format: str | None, keep: Any, distances: bool) -> bool:
    if format is not None:
        as_choice(format, ("vqz",), "format")
        if keep is not None or distances:
            raise InputError(f"a .vqz file cannot hold {option('keep')} or {option('distances')}")
    return format is not None


def is_compressed(given: Any) -> bool:
    is_file = hasattr(given, "read") and not hasattr(given, "shape")  # a frame may have that column
    return is_file or isinstance(given, str | os.PathLike | bytes | bytearray)


def flattened(x: Any, load: Callable[[], Code]) -> tuple[Any, Axes]:
    """Return an array of any number of axes as a code's vectors, and its axes.

    Only more than two axes call `load`, since some codes learn their length from the vectors.
    """
    if isinstance(x, list | tuple):
        with suppress(ValueError):  # the encoder says what is wrong with it
            x = np.asarray(x)
    if hasattr(x, "columns") or not hasattr(x, "shape"):  # a table's columns may hold lists
        return x, None
    if len(axes := tuple(x.shape[1:])) < 2:
        return x, axes
    code = load()
    d, layout = code.d, layout_of(code.columns)
    if layout and layout.block != PIXEL:
        # A line of a picture can be as long as a block, as 64 pixels are for 8 × 8.
        ends = (d,), Geometry(*layout.block, layout).shape, (*layout.block, len(layout.channels))
        if not any(axes[-len(end) :] == end for end in ends):
            raise InputError(
                f"{VECTORS}: has the shape {tuple(x.shape)}, but the code is for "
                f"{layout.describe()}; cut a picture into them with vqdesign.read_picture()"
            )
    if d not in accumulate(reversed(axes), mul):
        raise InputError(
            f"{VECTORS}: has the shape {tuple(x.shape)}, whose last axes do not make the code's "
            f"vectors of length {d}; reshape it"
        )
    return np.reshape(x, (-1, d)), axes


def array_shape(axes: Axes, code: Code) -> ArrayShape:
    """A flat array can also hold a vector in each cell, as a column of lists does."""
    return ArrayShape((code.d,) if axes is None or math.prod(axes) % code.d else axes)


def picture_shape(x: Any, code: Code) -> PictureShape | None:
    """Return the shape of `x` if it is one picture, and the code's vectors are its blocks.

    They are not if the code scales them to length 1, or has their columns in another order.
    """
    if not isinstance(x, Named) or x.heading.picture is None or code.cosine:
        return None
    moved = column_order(x.heading.names, code.columns, VECTORS, "the code")
    return None if moved else PictureShape.of(x.heading.picture)


def compressed_blocks(
    blocks: Iterable[Any], code: Code, encoded: Callable[[Iterable[Any]], Iterator[Indices]]
) -> Iterator[bytes]:
    """Yield the file of `blocks`, which are parts of one array. `encoded` gives their indices."""
    flat = (flattened(block, lambda: code) for block in blocks)
    first = next(flat, (np.empty((0, code.d)), None))

    def vectors() -> Iterator[Any]:
        for rows, axes in chain([first], flat):
            if axes != first[1] and max(len(axes or ()), len(first[1] or ())) > 1:
                raise InputError(
                    f"blocks: one has the axes {axes} after its first, and an earlier one "
                    f"{first[1]}; give them all one shape"
                )
            yield rows

    yield from file_pieces(code, encoded(vectors()), array_shape(first[1], code))


@contextmanager
def opened(given: Any, name: str) -> Iterator[Reader]:
    """Open a `Compressed` file. Messages call it by its own name, or else by `name`."""
    if not is_compressed(given):
        raise InputError(
            f"{name}: need a .vqz file's path or bytes, or an open file, not {type(given).__name__}"
        )
    if isinstance(given, str | os.PathLike):
        with open_vqz(given) as reader:
            yield reader
        return
    file = io.BytesIO(given) if isinstance(given, bytes | bytearray) else given
    name = own if isinstance(own := getattr(file, "name", None), str) else name
    if isinstance(file, io.TextIOBase):
        raise InputError(f"{name}: is open as text; open it with the mode 'rb'")
    yield Reader(name, file.read)


def decompressed_blocks(
    file: Any, codebook: CodeLike, given: Context, name: str
) -> Iterator[Floats]:
    with opened(file, name) as reader:
        code = unchecked_code(codebook, reader.header.d)
        context = as_context(code, given)
        yield from code.decode_blocks(stored_indices(reader, code), context, reader.name)


def decompressed(file: Any, codebook: CodeLike, given: Context) -> Floats:
    """Return all the vectors, in the input's shape. They take memory only once all is verified."""
    with opened(file, "indices") as reader:
        code = unchecked_code(codebook, reader.header.d)
        chunks, count, context, room = [], 0, as_context(code, given), memory_limit()
        width = code.decoded_width(context)
        for chunk in checked_chunks(reader, code):
            chunks.append(chunk)
            if 8 * width * (count := count + chunk.rows) > room:
                raise InputError(
                    f"{reader.name}: has {count:,} vectors or more, which the job's "
                    f"{room / 1e9:.3g} GB cannot hold; use decode_blocks(), or the command decode"
                )
    vectors, done = np.empty((count, width)), 0
    for piece in code.decode_blocks(decoded_indices(reader, code, chunks), context, reader.name):
        vectors[done : done + len(piece)] = piece
        done += len(piece)
    if geometry := reader.header.picture(width):
        return joined([vectors], geometry)
    return vectors.reshape(-1, *reader.header.axes(width))


def stored_indices(reader: Reader, code: Code) -> Iterator[Indices]:
    """Return the indices, a chunk at a time."""
    return decoded_indices(reader, code, checked_chunks(reader, code))
