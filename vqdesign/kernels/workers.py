"""Compile in other processes, since numba can use only one core in each.

As a program this is one worker: it reads pickled forms, and writes their pickled machine code.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from vqdesign.kernels.llvm import internals
from vqdesign.kernels.loader import MachineCode
from vqdesign.kernels.machine import memory_limit
from vqdesign.kernels.registry import Form

_WORKER_BYTES = 1 << 29  # about twice what one needs


class CompileError(Exception):
    """A worker could not compile a kernel."""


class Workers:
    """Up to `count` processes that compile `forms` in order. The results go into the cache."""

    def __init__(self, forms: Iterable[Form], count: int) -> None:
        self._own, self._lock = threading.local(), threading.Lock()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._closed = False
        self._threads = ThreadPoolExecutor(max(1, int(min(count, memory_limit() / _WORKER_BYTES))))
        self.results: dict[Form, Future[MachineCode]] = {
            form: self._threads.submit(self._compile, form) for form in forms
        }

    def close(self) -> None:
        """Stop at once. What is finished stays in the cache."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
        for process in self._processes:
            process.kill()
        self._threads.shutdown()
        for process in self._processes:
            with suppress(OSError), process:  # closes its pipes, and waits for it
                pass

    def _compile(self, form: Form) -> MachineCode:
        try:
            process = self._process()
            pickle.dump(form, process.stdin)
            process.stdin.flush()
            code = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise CompileError(f"the process that was compiling {form.name} has ended") from error
        if not isinstance(code, MachineCode):
            raise CompileError(f"{form.name} does not compile:\n{code}")
        form.slot.write(code)
        return code

    def _process(self) -> Any:
        with self._lock:
            if self._closed:
                raise EOFError
            if not hasattr(self._own, "process"):
                self._own.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
                self._processes.append(self._own.process)
        return self._own.process


def _read_forms(forms: SimpleQueue[Form]) -> None:
    """End the worker when its input ends, even in mid-compile: the parent may have been killed."""
    try:
        while True:
            forms.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _serve() -> None:
    gc.set_threshold(200_000)  # compiling makes many objects and little garbage
    answers, sys.stdout, forms = sys.stdout.buffer, sys.stderr, SimpleQueue[Form]()
    threading.Thread(target=_read_forms, args=(forms,), daemon=True).start()
    while True:
        form = forms.get()
        try:
            answer = internals.compile_kernel(form.kernel.py_func, form.signature)
        except Exception:
            answer = traceback.format_exc()
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
