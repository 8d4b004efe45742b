"""NumPy's .npz: a zip archive of .npy files."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.bundles import bundle_table
from vqdesign.formats.npy import npy_array, npy_header
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import StoredArray, Table
from vqdesign.wording import quoted


def open_archive(stream: Stream) -> tuple[IO[bytes], zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Return the file, the archive in it, and each array's member. They close with `stream`."""
    file = (
        stream.resources.enter_context(stream.path.open("rb")) if stream.path else stream.spooled()
    )
    with explained(stream.name):
        archive = stream.resources.enter_context(zipfile.ZipFile(file))
    members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
    return file, archive, members


def npz_table(stream: Stream, options: ReadOptions) -> Table:
    file, archive, members = open_archive(stream)
    with explained(stream.name):
        if {"format", "shape", "data"} <= set(members):
            raise InputError(
                f"{stream.name}: is a sparse matrix of SciPy; save it by "
                "numpy.save('x.npy', scipy.sparse.load_npz(FILE).toarray())"
            )

        def opened(key: str, direct: bool = False) -> Stream:
            member = members[key]
            source = _Member(file, member) if direct else archive.open(member)
            return Stream(f"{stream.name}, array {quoted(key)}", source, None, stream.resources)

        headers = {key: npy_header(opened(key)) for key in members}

    def array(key: str) -> StoredArray:
        def blocks(run: range) -> Iterator[Numbers]:
            # zipfile checks the CRC, but reaches a row only by reading all before it.
            with explained(stream.name):
                yield from npy_array(opened(key, direct=run.start > 0)).blocks(run)

        return StoredArray(headers[key].shape, headers[key].dtype, blocks)

    table = bundle_table(stream.name, {key: array(key) for key in members}, options)
    table.seekable = not any(m.compress_type or headers[k].by_columns for k, m in members.items())
    return table


class _Member:
    """The bytes of a member that is not compressed, read straight from the archive."""

    def __init__(self, file: IO[bytes], member: zipfile.ZipInfo) -> None:
        # Its local header has 30 bytes, and ends with the lengths of two fields that follow.
        file.seek(member.header_offset + 26)
        self._place = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
        self._file, self._end = file, self._place + member.file_size

    def read(self, size: int) -> bytes:
        self._file.seek(self._place)
        data = self._file.read(max(0, min(size, self._end - self._place)))
        self._place += len(data)
        return data

    def seek(self, offset: int, _from_here: Any) -> None:
        self._place += offset


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{name}: the .npz file is damaged or cut short ({error})") from error
