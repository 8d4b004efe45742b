"""Where a command offers other processes' help with compiling. It imports nothing heavy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol


class Help(Protocol):
    def expected(self) -> int:
        """Return how many more kernels the job is likely to compile."""

    def take(self, name: str, signature: Any) -> Any:
        """Return a kernel's machine code, or None if the caller must compile it."""

    def close(self) -> None: ...


_offer: ContextVar[Callable[[], Help] | None] = ContextVar("offer", default=None)


def offered() -> Help | None:
    """Return the help, which the first call starts. Call it from one thread at a time."""
    return start() if (start := _offer.get()) else None


@contextmanager
def offering(start: Callable[[], Help]) -> Iterator[None]:
    """Call `start` if the enclosed work has to compile, and close its result at the end."""
    started: list[Help] = []

    def once() -> Help:
        if not started:
            started.append(start())
        return started[0]

    token = _offer.set(once)
    try:
        yield
    finally:
        _offer.reset(token)
        for each in started:
            each.close()
