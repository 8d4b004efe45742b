"""An input as bytes: a file, a pipe or standard input, gzipped or not."""

import gzip
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from vqdesign.errors import InputError
from vqdesign.formats.options import NoRows
from vqdesign.formats.suffixes import FilePath

HEAD_BYTES = 1 << 16
_GZIP = b"\x1f\x8b\x08"


class Stream:
    """Bytes that are read once, from the start. `head` shows the first without using them."""

    def __init__(self, name: str, file: Any, path: Path | None, resources: ExitStack) -> None:
        self.name = name
        self.path = path  # a regular file that holds exactly these bytes, if there is one
        self.resources = resources
        self.head: bytes = file.read(HEAD_BYTES)
        self._file, self._unread = file, self.head
        self._long = len(self.head) == HEAD_BYTES  # a terminal would wait for a second end of file

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @property
    def size(self) -> int:
        """The number of bytes in all, or 0 if only reading them would tell."""
        return self.path.stat().st_size if self.path else 0

    def read(self, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end."""
        first, self._unread = self._unread[:size], self._unread[size:]
        return first + self._file.read(size - len(first)) if self._long else first

    def read_after(self, start: bytes, size: int) -> Any:
        """Return `start` and about `size` more bytes, read straight into one bytearray."""
        start, self._unread = start + self._unread, b""
        if not self._long:
            return bytearray(start)
        data = bytearray(len(start) + size)
        data[: len(start)] = start
        count = self._file.readinto(memoryview(data)[len(start) :])
        del data[len(start) + count :]
        return data

    def read_all(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 24), b""))

    def skip(self, size: int) -> None:
        """Pass over `size` bytes. Going beyond the head needs a `path`."""
        if size > len(self._unread):
            self._file.seek(size - len(self._unread), os.SEEK_CUR)
        self._unread = self._unread[size:]

    def spooled(self) -> IO[bytes]:
        """Return what is left as a temporary file, for a format that needs to seek."""
        copy = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.writelines(iter(lambda: self.read(1 << 20), b""))
        copy.seek(0)
        return copy

    def seekable_path(self) -> str:
        """Return a name by which a library can open all the bytes, copying a pipe if need be."""
        return os.fspath(self.path or f"/dev/fd/{self.spooled().fileno()}")


def input_name(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def check_readable(path: str) -> None:
    """Refuse now what `open_stream` would later. A pipe is not opened: it can be read only once."""
    with read_failures(path):
        if not Path(path).is_fifo():
            Path(path).open("rb").close()


@contextmanager
def open_stream(path: FilePath, unzip: bool = True) -> Iterator[Stream]:
    """Open `path`, where "-" is standard input. A failure to read it becomes an InputError."""
    name = input_name(path)
    with read_failures(name), ExitStack() as resources:
        if path == "-":
            if sys.stdin is None:
                raise InputError(f"{name}: is closed")
            stream = Stream(name, sys.stdin.buffer, None, resources)
        else:
            file = resources.enter_context(Path(path).open("rb"))
            stream = Stream(name, file, Path(path) if file.seekable() else None, resources)
        if unzip and stream.head.startswith(_GZIP):
            unzipped = gzip.GzipFile(mode="rb", fileobj=stream)  # type: ignore[call-overload]
            stream = Stream(name, unzipped, None, resources)
        if not stream.head:
            raise NoRows(f"{name}: is empty")
        yield stream


@contextmanager
def read_failures(name: FilePath) -> Iterator[None]:
    """Turn a failure to read the input `name` into an InputError."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut short ({error})") from error
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {reason(error)}") from error


def reason(error: OSError) -> str:
    """Return what went wrong, on one line and without the path."""
    return os.strerror(error.errno) if error.errno else " ".join(str(error).split())
