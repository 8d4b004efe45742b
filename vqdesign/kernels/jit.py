"""The decorators that compile every kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba

from vqdesign import progress
from vqdesign.kernels import internals
from vqdesign.kernels.cache import Cache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, with the GIL released, and cache it if possible.

    A kernel can neither make nor return an array, because it counts no references. The counts
    are atomic, so threads that slice or pass on the same arrays would queue for them.
    """
    return cast(Function, internals.compiled(function, Cache(function), **_OPTIONS))


def inline(function: Function) -> Function:
    """Compile a small helper into the kernels that call it. Python cannot call it."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(function, **options))


_self_test_once = cache(internals.self_test)


def _compiling(function: Callable[..., Any]) -> None:
    # The self-test compiles too, so only a process that has to compile anyway runs it.
    if function.__module__.startswith("vqdesign.") and function.__module__ != internals.__name__:
        progress.listener().compiling()
        _self_test_once()


internals.on_compile(_compiling)
