"""Cut text into chunks of whole rows."""

from collections.abc import Iterator

import numpy as np

from vqdesign.formats.stream import Stream

# Each call of the parser starts a thread of its own to read, so calls should be few.
CHUNK_BYTES = 1 << 22
_LINE_FEED, _RETURN, _SPACE = b"\n\r "


def cut_chunks(stream: Stream) -> Iterator[bytes]:
    """Yield the stream in whole rows. The first chunks are small, to share out a small file."""
    rest, size = b"", CHUNK_BYTES // 16
    # Buffers of one size reuse each other's memory.
    while len(data := stream.read_after(rest, max(size - len(rest), len(rest)))) > len(rest):
        end, size = _last_row_end(data), min(CHUNK_BYTES, size + size // 2)
        rest = data[end:]
        if end:
            del data[end:]
            yield data
    if rest:
        yield rest


def _last_row_end(data: bytes) -> int:
    """Return where the last whole row ends, or 0. A line end inside quotes ends no row."""
    mark = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(mark, 0, len(data) - (mark == b"\r")) + 1
    odd = b'"' in data and data.count(b'"', 0, end) % 2
    for _ in range(1000):
        if not odd or not end:
            break
        earlier = data.rfind(mark, 0, data.rfind(b'"', 0, end)) + 1
        odd, end = odd ^ data.count(b'"', earlier, end) % 2, earlier
    if odd or not end:  # a long quoted cell, or a stray quote as in 5" disk
        return last if len(data) > CHUNK_BYTES // 2 else 0
    return end


def count_line_ends(chunk: bytes) -> int:
    codes = np.frombuffer(chunk, np.uint8)
    count = np.count_nonzero(codes == _LINE_FEED)
    if b"\r" in chunk:
        count += np.count_nonzero((codes[:-1] == _RETURN) & (codes[1:] != _LINE_FEED))
    return int(count) + chunk.endswith(b"\r")


def unaligned(chunk: bytes) -> bytes:
    """Return `chunk` with one space between cells, and none around a row."""
    codes = np.frombuffer(b"\n" + chunk.replace(b"\t", b" ") + b"\n", np.uint8)
    codes = codes[:-1].compress((codes[:-1] != _SPACE) | (codes[1:] > _SPACE))
    return codes[1:].compress((codes[1:] != _SPACE) | (codes[:-1] > _SPACE)).tobytes()
