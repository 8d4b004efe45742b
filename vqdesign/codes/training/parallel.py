"""Work on the tables of a code side by side."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from vqdesign import progress
from vqdesign.kernels.pool import map_items, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Pulse(progress.Task):
    """Shows that a task is alive, without counting towards it."""

    def __init__(self, shown: progress.Task) -> None:
        self._shown = shown

    def advance(self, steps: float = 1, note: str | None = None) -> None:
        self._shown.advance(0)


class _Quiet(progress.Listener):
    def __init__(self, shown: progress.Task) -> None:
        self._outer, self._shown = progress.listener(), shown

    def start(self, name: str, total: float | None, unit: str) -> progress.Task:
        return _Pulse(self._shown)

    def compiling(self, kernel: str, expected: int | None) -> progress.Task:
        return self._outer.compiling(kernel, expected)


def quietly(shown: progress.Task | None = None) -> AbstractContextManager[object]:
    """Hide the progress of the enclosed work, other than compiling. It keeps `shown` ticking."""
    return progress.listening(_Quiet(shown or progress.Task()))


def each_part(
    name: str, work: Callable[[Item], Result], parts: Sequence[Item], one_at_a_time: bool = False
) -> list[Result]:
    """Give each part a thread if there are enough to keep all busy, and else all the threads."""
    if len(parts) == 1:
        return [work(parts[0])]
    with progress.task(name, len(parts), "tables") as task:

        def counted(part: Item) -> Result:
            result = work(part)
            task.advance()
            return result

        if one_at_a_time or len(parts) < 2 * thread_count():
            return [counted(part) for part in parts]
        with quietly(task):
            return map_items(counted, parts)
