"""Machine code on the disk, quick to load and safe for jobs that share it.

numba's own cache will not do. It checks only a kernel's own file, so an edited callee leaves its
callers stale. It numbers its entries in an index, so two jobs on different processors can claim
one number and run each other's code. And it sets up the whole compiler before it loads anything.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import machinery
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy

from vqdesign.kernels.internals import dumps

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from vqdesign\.([\w.]+) import (\w*)", re.MULTILINE)
_CHECK_BYTES = 32


class Cache:
    """One kernel's entries: a file each, named after all it depends on. A fault costs a compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def get(self, key: str) -> bytes | None:
        try:
            path = self._path(key)
            contents = path.read_bytes()
        except OSError:
            return None
        check, code = contents[:_CHECK_BYTES], contents[_CHECK_BYTES:]
        return code if check == _check(path, code) else None

    def __setitem__(self, key: str, code: bytes) -> None:
        path = self._path(key)
        unfinished = path.with_suffix(f".{os.urandom(6).hex()}.part")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(_check(path, code) + code)
            unfinished.replace(path)
        except OSError:
            with suppress(OSError):
                unfinished.unlink()

    def _path(self, key: str) -> Path:
        code, cells = self._function.__code__, self._function.__closure__ or ()
        closed_over = [dumps(cell.cell_contents) for cell in cells]
        kernel = self._function.__module__, code.co_firstlineno, closed_over
        name = sha256(repr((kernel, key, _toolchain())).encode()).hexdigest()[:16]
        return _folder(Path(code.co_filename)) / f"{code.co_name}-{name}.code"


def _toolchain() -> tuple[object, ...]:
    # The suffix of extension modules names the ABI, which tells Python 3.14 from 3.14t.
    python = sys.version_info, machinery.EXTENSION_SUFFIXES[0]
    return *python, numba.__version__, llvmlite.__version__, numpy.__version__


def _check(path: Path, body: bytes) -> bytes:
    return sha256(path.name.encode() + body).digest()


@cache
def _folder(file: Path) -> Path:
    """Return a folder named after the text of `file` and of all it imports from the package."""
    sources = [file]
    for source in sources:
        sources += [path for path in _imports(source) if path not in sources]
    digest = sha256(b"".join(map(_text, sources))).hexdigest()[:16]
    root = os.getenv("NUMBA_CACHE_DIR") or os.getenv("XDG_CACHE_HOME") or "~/.cache"
    # Unlike Path's, this expanduser does not fail for a user who has no home.
    return Path(os.path.expanduser(root), "vqdesign", digest)  # noqa: PTH111


@cache
def _imports(file: Path) -> list[Path]:
    named = []
    for module, name in _IMPORT.findall(_text(file)):
        stem = _PACKAGE.joinpath(*module.decode().split("."))
        named += [stem.with_suffix(".py"), stem / f"{name.decode()}.py"]
    return [path for path in named if path.is_file()]


_text = cache(Path.read_bytes)
