"""Machine code on the disk: first that which came with the wheel, then the user's cache.

numba's own cache will not do. It checks only a kernel's own file, so an edited callee leaves its
callers stale. It numbers its entries in an index, so two jobs on different processors can claim
one number and run each other's code. And it needs numba to load anything.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import numpy
from llvmlite import binding

from vqdesign.kernels.loader import MachineCode
from vqdesign.kernels.signature import Signature
from vqdesign.kernels.target import target

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "kernels" / "compiled"  # only a wheel from `make wheel` has this folder
# These shape all machine code, though no kernel's file imports them.
_COMPILER = [_PACKAGE / "kernels" / name for name in ("internals.py", "vector.py")]
_IMPORT = re.compile(rb"\nfrom vqdesign\.([\w.]+) import (\w*)")
_CHECK_BYTES = 32


class Slot:
    """The file for one signature of a kernel, named after all that the code depends on.

    A file that is missing, damaged or cannot be written only costs a compile.
    """

    def __init__(self, function: Callable[..., Any], signature: Signature) -> None:
        code = function.__code__
        kernel = function.__module__, code.co_firstlineno, _sources(Path(code.co_filename))
        self.name = f"{code.co_name}-{_digest((kernel, signature, _platform()))}.code"

    @property
    def path(self) -> Path:
        """The place in the user's cache."""
        return folder() / self.name

    def read(self) -> MachineCode | None:
        return self._read(SHIPPED / self.name) or self._read(self.path)

    def _read(self, path: Path) -> MachineCode | None:
        try:
            contents = path.read_bytes()
        except OSError:
            return None
        check, body = contents[:_CHECK_BYTES], contents[_CHECK_BYTES:]
        return MachineCode(body[1:], bool(body[0])) if check == self._check(body) else None

    def write(self, code: MachineCode) -> None:
        body = bytes([code.needs_numba]) + code.object_file
        unfinished = self.path.with_suffix(f".{os.urandom(6).hex()}.part")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(self._check(body) + body)
            unfinished.replace(self.path)
        except OSError:
            with suppress(OSError):
                unfinished.unlink()

    def _check(self, body: bytes) -> bytes:
        return sha256(self.name.encode() + body).digest()


def note_source(function: Callable[..., Any]) -> None:
    """Hash a kernel's source as it is imported, and not as an upgrade may leave it later.

    Otherwise a long session would save its old code under the new version's name.
    """
    _sources(Path(function.__code__.co_filename))


def folder() -> Path:
    """Return the user's cache for the installed compiler."""
    root = os.getenv("NUMBA_CACHE_DIR") or os.getenv("XDG_CACHE_HOME") or "~/.cache"
    # Unlike Path's, this expanduser does not fail for a user who has no home.
    return Path(os.path.expanduser(root), "vqdesign", _compiler_version())  # noqa: PTH111


@cache
def _compiler_version() -> str:
    # numba's version is read as text, because importing it takes longer than a small design.
    numba: Any = find_spec("numba")
    return _digest((llvmlite.__version__, _text(Path(numba.origin).with_name("_version.py"))))


@cache
def _platform() -> tuple[object, ...]:
    """Return what machine code needs of the process that runs it. No compiler is part of that."""
    structs = object.__basicsize__, numpy.__version__.partition(".")[0]  # see entry.py
    return binding.get_process_triple(), target(), structs, os.getenv("NUMBA_BOUNDSCHECK")


def _digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]


@cache
def _sources(file: Path) -> str:
    """Return a hash of the text of `file`, and of all that it imports from the package."""
    sources = dict.fromkeys(waiting := [file, *_COMPILER])
    for source in waiting:
        waiting += [path for path in _imports(source) if path not in sources]
        sources.update(dict.fromkeys(_imports(source)))
    return sha256(b"".join(map(_hash, sources))).hexdigest()


@cache
def _imports(file: Path) -> list[Path]:
    return [path for found in _IMPORT.findall(b"\n" + _text(file)) for path in _files(*found)]


@cache
def _files(module: bytes, name: bytes) -> list[Path]:
    """Return the files that `from vqdesign.<module> import <name>` may take the name from."""
    stem = _PACKAGE.joinpath(*module.decode().split("."))
    if (file := stem.with_suffix(".py")).is_file():
        return [file]
    return [path for path in (stem / "__init__.py", stem / f"{name.decode()}.py") if path.is_file()]


@cache
def _hash(file: Path) -> bytes:
    return sha256(_text(file)).digest()


_text = cache(Path.read_bytes)
