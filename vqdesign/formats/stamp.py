"""Notice an input that changes while it is in use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vqdesign.errors import InputError
from vqdesign.formats.stream import read_failures
from vqdesign.formats.suffixes import FilePath


@dataclass(frozen=True)
class Stamp:
    """A file's size, mtime and ctime (`changed`), which also shows a copy with the old mtime."""

    path: str
    size: int
    modified: int
    changed: int
    linked: tuple["Stamp", ...] = ()  # of the other files that hold its values

    @staticmethod
    def of(path: FilePath) -> "Stamp":
        with read_failures(path):
            status = Path(path).stat()
        whole = str(Path(path).absolute())
        return Stamp(whole, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Refuse the file if it differs, before or after the enclosed reading, or when it fails."""
        self._check()
        try:
            yield
        except InputError:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        for other in self.linked:
            other._check()
        now = Stamp.of(self.path)
        if (now.size, now.modified) != (self.size, self.modified):
            raise InputError(f"{self.path}: changed during the run; run again once it is complete")


def stamp_of(path: FilePath) -> Stamp | None:
    """Return None for anything but a regular file."""
    return Stamp.of(path) if path != "-" and os.path.isfile(path) else None  # noqa: PTH113
