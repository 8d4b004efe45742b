"""Time a call, and print results beside their targets as a Markdown table."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def timed(
    call: Callable[[], Result], budget: float = 1.0, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Result]:
    """Return the least time of up to five calls, stopping once they have used `budget` seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < budget:
        start = clock()
        result = call()
        times.append(clock() - start)
    return min(times), result


class Table:
    """Prints each row as it comes, with whether it met its target."""

    def __init__(self, title: str, *columns: str) -> None:
        self.missed = 0
        print(f"\n{title}\n\n| {' | '.join(columns)} | target |\n|{'---|' * (len(columns) + 1)}")

    def row(self, *cells: object, met: bool | None = None) -> None:
        self.missed += met is not None and not met
        texts = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
        verdict = "" if met is None else "met" if met else "MISSED"
        print(f"| {' | '.join(texts)} | {verdict} |", flush=True)
