"""The container of a .vqz file: a header, chunks of coded rows, and the row count.

Each part ends in a CRC-32 that continues the one before, so it also vouches for the part's place.
`codes/compressed.py` fills the chunks. docs/vqz.md specifies all of it, and none of it may change.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from vqdesign.errors import InputError
from vqdesign.formats.limits import MOST_COLUMNS
from vqdesign.formats.pictures.layout import INKS, Geometry, Layout, usual_channels
from vqdesign.formats.stream import open_stream, read_failures
from vqdesign.formats.suffixes import FilePath

SIGNATURE = b"\x89VQZ"
VERSION = 1
HASH_BYTES = 16
CHUNK_INDICES = 1 << 22  # a chunk holds at most this many, or else one row
MOST_AXES = 31  # after the first, as in HDF5
_MOST_ITEM_VALUES = 1 << 40
_MOST_INDEX_BYTES = 12  # 24 bits for an escape, 63 after it, and some to spare
_READ_BYTES = 1 << 20

# After the signature: version, coding, kind of shape, count of its numbers, d, the code's hash.
_HEADER = struct.Struct(f"<4BI{HASH_BYTES}s")
_CHUNK = struct.Struct("<II")  # rows, bytes
_COUNT = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")


class ArrayShape(NamedTuple):
    """The input was an array with these axes after its first. The row count gives the first."""

    axes: tuple[int, ...]

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.axes

    def suits(self, d: int) -> bool:
        return len(self.axes) <= MOST_AXES and 0 < math.prod(self.axes) <= _MOST_ITEM_VALUES

    def is_filled(self, rows: int, d: int) -> bool:
        return rows * d % math.prod(self.axes) == 0

    def most_rows(self) -> float:
        return math.inf


class PictureShape(NamedTuple):
    """The input was one picture. Each row is a block, and blocks may overhang its edges."""

    height: int
    width: int
    channels: int
    depth: int  # bits for each value
    block_height: int
    block_width: int
    inks: int = 0  # 1 if its four channels are CMYK

    @staticmethod
    def of(geometry: Geometry) -> "PictureShape":
        height, width, (channels, depth, block) = geometry
        return PictureShape(height, width, len(channels), depth, *block, int(channels == INKS))

    @property
    def geometry(self) -> Geometry:
        channels = INKS if self.inks else usual_channels(self.channels) or ()
        layout = Layout(channels, self.depth, (self.block_height, self.block_width))
        return Geometry(self.height, self.width, layout)

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(self)

    def suits(self, d: int) -> bool:
        values = self.block_height * self.block_width * self.channels
        known = self.channels <= 4 and self.depth in (8, 16) and self.inks <= (self.channels == 4)
        return known and self.height > 0 and self.width > 0 and values == d

    def is_filled(self, rows: int, d: int) -> bool:
        return rows == self.most_rows()

    def most_rows(self) -> int:
        return self.geometry.rows


Shape = ArrayShape | PictureShape


class Header(NamedTuple):
    is_entropy_coded: bool
    d: int
    code_hash: bytes
    shape: Shape

    def axes(self, width: int) -> tuple[int, ...]:
        """Return all but the first axis of an array of the decoded vectors, of this length."""
        is_same = isinstance(self.shape, ArrayShape) and width == self.d
        return self.shape.numbers if is_same else (width,)

    def picture(self, width: int) -> Geometry | None:
        """Return the picture that decoded vectors of this length make, if they make one."""
        shape = self.shape
        return shape.geometry if isinstance(shape, PictureShape) and width == self.d else None


class Chunk(NamedTuple):
    rows: int
    payload: bytes


def most_chunk_rows(columns: int) -> int:
    """Return the most rows of this many indices that one chunk may hold."""
    return max(CHUNK_INDICES // columns, 1)


def file_pieces(header: Header, chunks: Iterable[Chunk]) -> Iterator[bytes]:
    """Yield the bytes of a file, a part at a time."""
    shape, checksum, count = header.shape, 0, 0
    if not shape.suits(header.d) or max(shape.numbers, default=0) >> 32:
        raise InputError(f"a .vqz file cannot hold the shape {shape.numbers}; reshape the input")

    def sealed(part: bytes) -> bytes:
        nonlocal checksum
        checksum = zlib.crc32(part, checksum)
        return part + _CHECKSUM.pack(checksum)

    kinds = header.is_entropy_coded, isinstance(shape, PictureShape)
    fixed = _HEADER.pack(VERSION, *kinds, len(shape.numbers), header.d, header.code_hash)
    # The header waits for the first chunk, so that input which is refused at once leaves nothing.
    waiting = sealed(SIGNATURE + fixed + struct.pack(f"<{len(shape.numbers)}I", *shape.numbers))
    for rows, payload in chunks:
        yield waiting + sealed(_CHUNK.pack(rows, len(payload)) + payload)
        waiting, count = b"", count + rows
    if not shape.is_filled(count, header.d):
        raise InputError(f"{count:,} vectors do not fill the input's shape, {shape.numbers}")
    yield waiting + sealed(_CHUNK.pack(0, _COUNT.size) + _COUNT.pack(count))


class Reader:
    """Reads the `header` at once, and the chunks on demand. Messages call the file `name`.

    `read(size)` returns up to that many bytes, and none only at the end. Nothing is handed on
    before its checksum, and memory is taken for bytes that arrive, never for those promised.
    """

    def __init__(self, name: str, read: Callable[[int], bytes]) -> None:
        self.name, self._read, self._checksum = name, read, 0
        self.header = self._read_header()

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.name}: is damaged: {cause}; copy or encode it again")

    def chunks(self, columns: int) -> Iterator[Chunk]:
        """Yield the chunks of a code with this many indices to a row, and then check the end."""
        shape, count, number = self.header.shape, 0, 1
        while True:
            after = f"after {count:,} rows"
            rows, size = _CHUNK.unpack(self._take(_CHUNK.size, after))
            if not rows:
                break
            if rows > most_chunk_rows(columns) or size > _MOST_INDEX_BYTES * rows * columns + 8:
                raise self.damaged(f"chunk {number:,} claims {rows:,} rows in {size:,} bytes")
            payload = self._take(size, f"in chunk {number:,}")
            self._verify(f"chunk {number:,}", ", so it is altered or out of place")
            count, number = count + rows, number + 1
            if count > shape.most_rows():
                raise self.damaged("it has more rows than its picture has blocks")
            yield Chunk(rows, payload)
        (stated,) = _COUNT.unpack(self._take(_COUNT.size, "in the row count"))
        self._verify("the row count", ", so it is altered or a chunk is missing")
        if size != _COUNT.size or stated != count:
            raise self.damaged(f"its end does not count the {count:,} rows that it holds")
        if not shape.is_filled(count, self.header.d):
            raise self.damaged(f"its {count:,} rows do not fill its shape, {shape.numbers}")
        if self._read(1):
            raise self.damaged("more bytes follow its end")

    def _read_header(self) -> Header:
        start = self._up_to(len(SIGNATURE))
        if not start or not SIGNATURE.startswith(start):
            raise InputError(f"{self.name}: is {'not a .vqz file' if start else 'empty'}")
        self._checksum, place = zlib.crc32(start), "in its header"
        version, coding, kind, count, d, code_hash = _HEADER.unpack(self._take(_HEADER.size, place))
        if version != VERSION:
            raise InputError(
                f"{self.name}: is damaged, or is .vqz version {version} and this is a reader of "
                f"version {VERSION}; upgrade vqdesign"
            )
        numbers = struct.unpack(f"<{count}I", self._take(4 * count, place))
        self._verify("its header", "")
        if coding > 1 or kind > 1:
            raise InputError(f"{self.name}: has an unknown coding or shape; upgrade vqdesign")
        is_picture = kind == 1 and count == len(PictureShape._fields)
        shape = PictureShape(*numbers) if is_picture else ArrayShape(numbers)
        if not (kind == is_picture and 0 < d <= MOST_COLUMNS and shape.suits(d)):
            raise self.damaged(f"its header claims an impossible shape for vectors of length {d:,}")
        return Header(bool(coding), d, code_hash, shape)

    def _up_to(self, size: int) -> bytes:
        pieces = []
        while size and (piece := self._read(min(size, _READ_BYTES))):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def _take(self, size: int, place: str) -> bytes:
        if len(taken := self._up_to(size)) < size:
            raise InputError(
                f"{self.name}: is cut short {place}, or is damaged there; copy or encode it again"
            )
        self._checksum = zlib.crc32(taken, self._checksum)
        return taken

    def _verify(self, part: str, meaning: str) -> None:
        expected = self._checksum
        (stored,) = _CHECKSUM.unpack(self._take(_CHECKSUM.size, f"in {part}"))
        if stored != expected:
            raise self.damaged(f"{part} fails its checksum{meaning}")
        # Left out of the next one: the CRC of any bytes and their own CRC is a constant.
        self._checksum = expected


@contextmanager
def open_vqz(path: FilePath) -> Iterator[Reader]:
    """Open a file, or "-" for standard input."""
    # Only closed, so that a failure of the caller's, such as a closed pipe, is not put down to it.
    with closing(ExitStack()) as resources:
        stream = resources.enter_context(open_stream(path))

        def read(size: int) -> bytes:
            with read_failures(stream.name):
                return stream.read(size)

        yield Reader(stream.name, read)
