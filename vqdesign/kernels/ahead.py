"""Compile kernels before they are called: all of them, or those that a command is about to need."""

from concurrent.futures import wait
from contextlib import closing, suppress

from vqdesign import progress
from vqdesign.kernels.loader import MachineCode
from vqdesign.kernels.pool import thread_count
from vqdesign.kernels.registry import Form, all_forms, first_run
from vqdesign.kernels.signature import Signature
from vqdesign.kernels.workers import CompileError, Workers

_REFRESH_SECONDS = 0.25
_MOST_HELPERS = 4  # a first run has only about so many large kernels


def missing_forms() -> list[Form]:
    return [form for form in all_forms() if form.slot.read() is None]


def compile_forms(forms: list[Form]) -> None:
    """Compile them into the cache, with a process for each thread."""
    # The kernels with the most arguments take longest, and should not be left for the end.
    ordered = sorted(forms, key=lambda form: -len(str(form)))
    with (
        progress.task("compiling", len(forms), "kernels") as task,
        closing(Workers(ordered, thread_count())) as workers,
    ):
        pending = set(workers.results.values())
        while pending:  # the first kernels take seconds, so show the bar before one is done
            finished, pending = wait(pending, _REFRESH_SECONDS)
            for result in finished:
                result.result()
            task.advance(len(finished))


class Helpers:
    """Workers that start at the last kernel of a typical run, while the run starts at the first.

    A wrong guess of what the run needs costs only time on cores that would be idle.
    """

    def __init__(self, command: str, threads: int) -> None:
        forms = []
        for form in first_run(command):
            with suppress(LookupError):
                forms += [form] * (form.slot.read() is None)
        self._waiting = set(forms)
        self._workers = Workers(forms[::-1] * (threads > 1), min(threads - 1, _MOST_HELPERS))

    def expected(self) -> int:
        """Return how many kernels of a typical run are not yet compiled."""
        results = self._workers.results
        return sum(form not in results or not results[form].done() for form in self._waiting)

    def take(self, name: str, signature: Signature) -> MachineCode | None:
        """Wait for the code if a worker has begun it. Otherwise it is the caller's to compile."""
        self._waiting.discard(form := Form(name, signature))
        result = self._workers.results.get(form)
        with suppress(CompileError):
            return None if result is None or result.cancel() else result.result()
        return None

    def close(self) -> None:
        self._workers.close()
