"""How long work tells an interface where it is. Without a listener, only warnings show."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Task:
    """One piece of long work. An interface overrides what it shows."""

    def advance(self, steps: float = 1, note: str | None = None) -> None:
        """Count `steps` more units as done; `note` is the latest figure, such as a ratio."""

    def close(self) -> None:
        """End the task, whether or not it reached its total."""


class Listener:
    """Receives progress. An interface overrides what it shows."""

    def start(self, name: str, total: float | None, unit: str) -> Task:
        return Task()

    def compiling(self, kernel: str, expected: int | None) -> Task:
        """Begin to compile "module:name", on any thread. About `expected` are left, if known."""
        return Task()

    def resuming(self, folder: str) -> None:
        """Work that was saved in `folder` is being reused. Called for each piece."""

    def warn(self, message: str) -> None:
        """Something is amiss, such as a damaged checkpoint, but the work goes on."""
        warnings.warn(message, RuntimeWarning, stacklevel=2)


_SILENT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)


def listener() -> Listener:
    return _listener.get()


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    """Send the progress of the enclosed work to `new`."""
    token = _listener.set(new)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def task(name: str, total: float | None = None, unit: str = "steps") -> Iterator[Task]:
    """Announce long work of `total` units, or of unknown length."""
    started = listener().start(name, total, unit)
    try:
        yield started
    finally:
        started.close()


# The seconds spent on finished compiles, and when the present one began.
_compiles: tuple[float, float | None] = 0.0, None


@contextmanager
def stopping_clock() -> Iterator[None]:
    """Count the enclosed time as compiling. A process compiles one kernel at a time."""
    global _compiles
    _compiles = compile_seconds(), time.perf_counter()
    try:
        yield
    finally:
        _compiles = compile_seconds(), None


def compile_seconds() -> float:
    """Return how long this process has spent compiling."""
    finished, began = _compiles
    return finished if began is None else finished + time.perf_counter() - began


def clock() -> float:
    """Return seconds on a clock that stands still while a kernel compiles, for timing stages."""
    return time.perf_counter() - compile_seconds()
