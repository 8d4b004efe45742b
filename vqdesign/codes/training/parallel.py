"""Work on the tables of a code side by side."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from vqdesign import progress
from vqdesign.kernels.pool import map_items, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


class _OnlyCompiling(progress.Listener):
    def __init__(self) -> None:
        self._outer = progress.listener()

    def compiling(self, kernel: str, expected: int | None) -> progress.Task:
        return self._outer.compiling(kernel, expected)


def quietly() -> AbstractContextManager[object]:
    """Show no progress of the enclosed work, other than compiling."""
    return progress.listening(_OnlyCompiling())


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
        with quietly():
            return map_items(counted, parts)
