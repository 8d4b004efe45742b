"""The decorators that compile every kernel."""

import logging  # noqa: F401  (see the end of this file)
import os
import threading
from collections.abc import Callable
from contextlib import closing
from functools import update_wrapper
from typing import Any, TypeVar, cast

from vqdesign import progress
from vqdesign.kernels.cache import Slot, note_source
from vqdesign.kernels.helping import offered
from vqdesign.kernels.llvm import internals
from vqdesign.kernels.loader import MachineCode, load
from vqdesign.kernels.signature import Signature, signature_of

Function = TypeVar("Function", bound=Callable[..., Any])

# Names a file that gets a line for each kernel that a process loads or compiles.
LOG_VARIABLE = "VQDESIGN_KERNEL_LOG"
_LOCK = threading.RLock()


def kernel(function: Function) -> Function:
    """Run `function` as machine code, with the GIL released. Pass its arguments by position.

    It takes arrays, scalars and tuples of them (see signature.py). It can neither make nor return
    an array, because it counts no references. The counts are atomic, so threads that slice or pass
    on the same arrays would queue for them.
    """
    return cast(Function, Kernel(function))


def inline(function: Function) -> Function:
    """Compile a small helper into the kernels that call it. Python cannot call it."""
    return cast(Function, Inline(function))


class Inline:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function

    @property
    def _numba_type_(self) -> Any:
        return internals.function_type(self.py_func, True)


class Kernel:
    """A function that finds or compiles its machine code on the first call with each signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if function.__closure__:
            raise TypeError("a kernel cannot be a closure: its cache would not see the values")
        note_source(function)
        update_wrapper(self, function)
        self.py_func, self.name = function, f"{function.__module__}:{function.__name__}"
        self._entries: dict[Signature, Callable[..., Any]] = {}

    @property
    def _numba_type_(self) -> Any:
        return internals.function_type(self.py_func, False)

    def __reduce__(self) -> str:
        return self.py_func.__name__

    def __call__(self, *arguments: Any) -> Any:
        for entry in self._entries.values():
            if (result := entry(*arguments)) is not NotImplemented:
                return result
        signature = signature_of(self.py_func, arguments)
        with _LOCK:
            if signature not in self._entries:
                # A new dict, since other threads may be looping over the old one.
                self._entries = self._entries | {signature: load(self._machine_code(signature))}
        if (result := self._entries[signature](*arguments)) is NotImplemented:
            raise TypeError(f"the arguments of {self.name} do not fit {signature}")
        return result

    def _machine_code(self, signature: Signature) -> MachineCode:
        """Return the saved code, or else compile and save it."""
        slot = Slot(self.py_func, signature)
        code, source = slot.read(), "loaded"
        if code is None:
            code, source = self._compile(signature), "compiled"
            slot.write(code)
        if path := os.getenv(LOG_VARIABLE):
            with open(path, "a", encoding="utf-8") as log:  # noqa: PTH123
                log.write(f"{source} {self.name} {signature}\n")
        return code

    def _compile(self, signature: Signature) -> MachineCode:
        with progress.stopping_clock():
            helpers = offered()
            expected = helpers.expected() if helpers else None
            with closing(progress.listener().compiling(self.name, expected)):
                code = helpers.take(self.name, signature) if helpers else None
                return code or internals.compile_kernel(self.py_func, signature)


# A fork waits for a compile on another thread, or the child would inherit numba's and LLVM's locks
# with no thread to release them. The compile needs logging's lock, which a fork takes too. Hooks
# run in reverse order, so this one is registered after logging's.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )
