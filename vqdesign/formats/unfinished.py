"""The hidden files in which outputs are written, and the removal of those that killed jobs left."""

import os
import platform
import re
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAME_LETTERS = 40  # so that the hidden name is never too long for the file system
_ABANDONED_SECONDS = 24 * 3600
_unfinished: set[Path] = set()


@contextmanager
def beside(target: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a new hidden file near `target`, locked to show that its job is alive."""
    while True:
        tag = _host() + os.urandom(6).hex()
        temporary = target.with_name(f".{target.name[:_NAME_LETTERS]}.{tag}.part")
        _unfinished.add(temporary)
        try:
            with temporary.open("x+b") as file:
                with suppress(OSError):  # not every file system can lock
                    _lock(file, wait=True)
                if temporary.exists():  # else another job swept it before it was locked
                    yield temporary, file
                    return
        finally:
            with suppress(OSError):
                temporary.unlink()
            _unfinished.discard(temporary)


def discard_unfinished() -> None:
    """Remove all half-written files. For a process that is about to exit without unwinding."""
    for temporary in list(_unfinished):
        with suppress(OSError):
            temporary.unlink()


def sweep(folder: Path, name: str | None = None) -> None:
    """Remove what killed jobs left of the output `name`, or of any, in `folder`."""
    stem = ".+" if name is None else re.escape(name[:_NAME_LETTERS])
    hidden = re.compile(rf"\.{stem}\.([0-9a-f]{{8}})?[0-9a-f]{{12}}\.part", re.DOTALL)
    with suppress(OSError):
        for match in filter(None, map(hidden.fullmatch, os.listdir(folder))):  # noqa: PTH208
            with suppress(OSError):
                _remove_if_abandoned(folder / match[0], match[1] == _host())


def _remove_if_abandoned(path: Path, from_this_host: bool) -> None:
    """Remove an unlocked file. If another host wrote it, its lock may not show, so wait a day."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        try:
            _lock(file, wait=False)
        except BlockingIOError:
            return
        except OSError:
            from_this_host = False
        if from_this_host or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
            path.unlink()


def _lock(file: BinaryIO, wait: bool) -> None:
    """Take the writer's lock or, without `wait`, raise BlockingIOError if a writer holds it."""
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"
