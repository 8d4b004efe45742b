"""Show progress on standard error: bars on a terminal, and a few plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from vqdesign import progress

_COMPILING = "Compiling kernels for later runs too; `vqdesign compile` does all of them at once."
_DELAY_SECONDS = 0.5
# A log gets a line after this long, then at ever longer intervals, up to the last.
_FIRST_LINE_SECONDS, _LONGEST_SILENCE = 5.0, 600.0
_LOCK = threading.RLock()


class Quiet(progress.Listener):
    """Shows only warnings."""

    def warn(self, message: str) -> None:
        if sys.stderr is not None:
            print(f"Warning: {message}", file=sys.stderr, flush=True)


class Display(progress.Listener):
    def __init__(self) -> None:
        self._terminal = sys.stderr is not None and sys.stderr.isatty()
        self._said = set[str]()
        self._started, self._compiled = time.monotonic(), 0
        self._work, self._compiles = _Pace(progress.clock), _Pace(progress.compile_seconds)

    def start(self, name: str, total: float | None, unit: str) -> progress.Task:
        return _Bar(name, total, unit) if self._terminal else _Lines(self, name, total, unit)

    def log(self, task: "_Lines") -> None:
        """Write a line about `task`, if the log has been silent for long enough."""
        if self._work.due():
            self._log(str(task))

    def _log(self, line: str) -> None:
        if sys.stderr is not None:
            elapsed = time.monotonic() - self._started
            with suppress(OSError):  # a full log should not cost the result
                print(f"[{elapsed:.0f} s] {line}", file=sys.stderr, flush=True)

    def compiling(self, kernel: str, expected: int | None) -> progress.Task:
        self._say_once(_COMPILING)
        with _LOCK:
            self._compiled += 1
            line = f"compiling: kernel {self._compiled} ({kernel.rpartition(':')[2].strip('_')})"
            line += f", about {expected} to go" if expected else ""
            if self._terminal:
                return _Status(line)
            if self._compiles.due():
                self._log(line)
            return progress.Task()

    def resuming(self, folder: str) -> None:
        self._say_once(f"Resuming from the work saved in {folder}.")

    def warn(self, message: str) -> None:
        self._say_once(f"Warning: {message}")

    def _say_once(self, line: str) -> None:
        with _LOCK:
            if line not in self._said and sys.stderr is not None:
                self._said.add(line)
                # On a terminal, take the line of any bar, which then redraws itself below.
                print("\r\x1b[K" * self._terminal + line, file=sys.stderr, flush=True)


class _Pace:
    """Says when a log is due for a line, by a clock that counts only work or only compiling."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._started, self._next_line = clock, clock(), _FIRST_LINE_SECONDS

    def due(self) -> bool:
        if (elapsed := self._clock() - self._started) < self._next_line:
            return False
        self._next_line = elapsed + min(elapsed, _LONGEST_SILENCE)
        return True


class _Status(progress.Task):
    """A line on a terminal that takes the place of any bar, and leaves nothing behind."""

    def __init__(self, line: str) -> None:
        self._show(line)

    def close(self) -> None:
        self._show("")

    def _show(self, line: str) -> None:
        with _LOCK:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


class _Lines(progress.Task):
    def __init__(self, display: Display, name: str, total: float | None, unit: str) -> None:
        self._display, self._name, self._total, self._unit = display, name, total, unit
        self._done, self._note = 0.0, ""

    def advance(self, steps: float = 1, note: str | None = None) -> None:
        with _LOCK:
            self._done, self._note = self._done + steps, note or self._note
            self._display.log(self)

    def __str__(self) -> str:
        total = f" of {self._total:,.0f}" if self._total else ""
        note = f", {self._note}" if self._note else ""
        return f"{self._name}: {self._done:,.0f}{total} {self._unit}{note}"


class _Bar(progress.Task):
    """Appears only if the work lasts, and leaves nothing behind."""

    def __init__(self, name: str, total: float | None, unit: str) -> None:
        from tqdm import tqdm

        # tqdm's own lock is a semaphore between processes, which an abrupt exit would leak.
        tqdm.set_lock(_LOCK)
        self._compile_seconds = progress.compile_seconds()
        self._bar = tqdm(
            desc=name,
            total=total,
            unit=f" {unit}",
            unit_scale=unit in ("rows", "bytes") or isinstance(total, float),
            file=sys.stderr,
            leave=False,
            delay=_DELAY_SECONDS,
            miniters=0,
            dynamic_ncols=True,
        )

    def advance(self, steps: float = 1, note: str | None = None) -> None:
        with _LOCK:
            if note is not None:
                self._bar.set_postfix_str(note, refresh=False)
            if self._compile_seconds != (seconds := progress.compile_seconds()):
                self._compile_seconds = seconds
                self._bar.unpause()  # or the time left would count compiling as work
            self._bar.update(steps)

    def close(self) -> None:
        self._bar.close()
