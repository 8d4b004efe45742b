"""The one way to write a file: whole or not at all, and never over an input."""

import gzip
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

from vqdesign.errors import InputError
from vqdesign.formats.stream import input_name, reason
from vqdesign.formats.suffixes import FilePath
from vqdesign.formats.unfinished import beside, sweep


class SamePlace(InputError):
    """Two outputs were sent to one place."""


def check_outputs(
    outputs: Mapping[str, FilePath | None], inputs: Iterable[FilePath | None] = ()
) -> None:
    """Refuse, before any work, outputs that cannot all be written safely.

    `outputs` maps each option's name to its path, where "-" is standard output.
    """
    read = {_identity(path, 0): path for path in inputs if path is not None}
    taken: dict[Hashable, str] = {}
    for option, path in outputs.items():
        if path == "":
            raise InputError(f"{option} has an empty name; give a file, or - for standard output")
        if path is None or (path != "-" and _identity(path, 1) == _identity(os.devnull, 1)):
            continue
        place = _identity(path, 1)
        if place in taken:
            raise SamePlace(
                f"{taken[place]} and {option} would both go to {_name(path)}; "
                "give each a file of its own"
            )
        taken[place] = option
        if place in read and (status := _status(path, 1)) and stat.S_ISREG(status.st_mode):
            raise InputError(
                f"{_name(path)}: would overwrite the input {input_name(read[place])}; "
                f"give {option} another file"
            )
    for path in outputs.values():
        if path is not None and path != "-":
            with _explained(path):
                _try_writing(path)


@contextmanager
def writing(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once the block has ended without error.

    Standard output ("-"), devices and pipes cannot be replaced, and are written as they are.
    """
    with _explained(path):
        if path == "-":
            if sys.stdout is None:
                raise InputError("standard output: is closed")
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(path):
            with Path(path).open("ab") as file:
                yield file
        else:
            target = Path(os.path.realpath(path))
            with beside(target) as (temporary, file):
                with suppress(OSError):
                    temporary.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
                _sync(file)
                temporary.replace(target)


def write_files(contents: Mapping[FilePath, bytes]) -> None:
    """Write several files. None replaces an older one until all are on the disk."""
    streams = [path for path in contents if path == "-" or _is_stream(path)]
    with ExitStack() as files:
        for path in contents:
            if path not in streams:
                file = files.enter_context(writing(path))
                file.write(contents[path])
                _sync(file)
    for path in streams:  # last, so that a closed pipe costs no file
        with writing(path) as file:
            write_all(file, contents[path])


def write_pieces(path: FilePath, pieces: Iterable[bytes]) -> None:
    """Write one file as its bytes come. A pipe gets each piece at once."""
    with writing(path) as file, zipping(path, file) as target:
        for piece in pieces:
            write_all(target, piece)
            file.flush()


def write_all(file: IO[bytes], contents: Any) -> None:
    """An unbuffered stream may take only a part, and a closed pipe fails on the rest."""
    rest = memoryview(contents)
    while rest:
        rest = rest[file.write(rest) :]


def zipping(path: FilePath, file: BinaryIO) -> AbstractContextManager[Any]:
    """Compress what is written to `file` if `path` ends in .gz, with no name or date in it."""
    zipped = Path(path).suffix.lower() == ".gz"
    return gzip.GzipFile("", "wb", 6, file, mtime=0) if zipped else nullcontext(file)


@contextmanager
def revisable(file: Any) -> Iterator[Any]:
    """Yield a seekable file. A pipe gets its contents only once they are whole."""
    if file.readable() and file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        yield copy
        copy.seek(0)
        shutil.copyfileobj(copy, file)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _explained(path: FilePath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{_name(path)}: cannot be written: {reason(error)}") from error


def _try_writing(path: FilePath) -> None:
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise InputError(f"{path}: is a folder; name a file in it")
    if Path(path).exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path}: is read-only; name another file")
    if not _is_stream(path):
        if not target.parent.is_dir():
            raise InputError(f"{path}: there is no folder {target.parent}; create it first")
        with beside(target):
            sweep(target.parent, target.name)


def _name(path: FilePath) -> str:
    return "standard output" if path == "-" else os.fspath(path)


def _status(path: FilePath, descriptor: int) -> os.stat_result | None:
    """`descriptor` is the standard stream that "-" stands for."""
    try:
        if path == "-":
            return os.fstat((sys.stdin, sys.stdout)[descriptor].fileno())
        return Path(path).stat()
    except (OSError, AttributeError):  # AttributeError: the stream is closed
        return None


def _identity(path: FilePath, descriptor: int) -> Hashable:
    """Return what is equal for all names of one file: links, and redirections too."""
    if status := _status(path, descriptor):
        return status.st_dev, status.st_ino
    return descriptor if path == "-" else os.path.realpath(path)


def _is_stream(path: FilePath) -> bool:
    """Whether `path` must be written in place: a device, a pipe, or a name such as /dev/fd/3."""
    status = _status(path, 1)
    by_descriptor = os.fspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return status is not None and (by_descriptor or not stat.S_ISREG(status.st_mode))
