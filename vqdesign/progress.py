"""How long work tells an interface where it is. Without a listener, only warnings show."""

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

    def compiling(self) -> None:
        """A kernel is being compiled. Called once for each, from any thread."""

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
