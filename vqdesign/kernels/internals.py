"""Every use of numba's private interfaces, with a self-test. No other module touches them.

They can move in any release of numba, which is why pyproject.toml caps its version. To raise the
cap, run tests/kernels/test_cache.py and the pins in tests/release under the new version.
"""

import pickle
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import numba
from numba.core import cgutils, codegen, event, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

dumps: Callable[[Any], bytes] = serialize.dumps  # unlike pickle's, this takes kernels too

# For intrinsics: a function's declaration, a variable on the stack, and a counted loop.
declared: Callable[..., Any] = cgutils.get_or_insert_function
variable: Callable[..., Any] = cgutils.alloca_once_value
for_range: Callable[..., Any] = cgutils.for_range


def array_data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Return the address of the first element of an array in an intrinsic."""
    return context.make_array(kind)(context, builder, array).data


def make_tuple(context: Any, builder: Any, kind: Any, values: list[Any]) -> Any:
    return context.make_tuple(builder, kind, values)


def cpu_features() -> str:
    """Return the features that numba compiles for, as in "+avx2,-avx512f"."""
    chosen = getattr(numba.config, "CPU_FEATURES", None)
    return codegen.get_host_cpu_features() if chosen is None else chosen


class Store(Protocol):
    """Where one kernel's machine code is kept. A key names the argument types and the processor."""

    def get(self, key: str, /) -> bytes | None: ...

    def __setitem__(self, key: str, code: bytes, /) -> None: ...


def compiled(function: Callable[..., Any], store: Store, **options: Any) -> Any:
    """Return `numba.njit(function)`, with no reference counts, and cached in `store`."""
    dispatcher: Any = numba.njit(function, **{**options, "_nrt": False})
    dispatcher._cache = _Cache(store)
    # numba would first search every installed package for extensions, which no kernel uses.
    dispatcher._compilation_chain_init_hook = lambda: None
    return dispatcher


class _Cache(NullCache):
    def __init__(self, store: Store) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (code := self._store.get(_key(signature, context))) is None:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process only
            warnings.warn(f"{result.fndesc.qualname} cannot be cached", stacklevel=1)
            return
        # Leave out the callees' environments: only `print` uses them, and they import scipy.
        *parts, _environments = result._reduce()
        self._store[_key(signature, result.target_context)] = dumps([*parts, ()])


def _key(signature: Any, context: Any) -> str:
    checks_bounds = getattr(numba.config, "BOUNDSCHECK", None)
    return repr((signature, context.codegen().magic_tuple(), checks_bounds))


def self_test() -> None:
    """Warn unless numba saves a kernel in its store, and loads it from there.

    A numba that no longer used the hook in `compiled` would raise nothing, and every run would
    compile for minutes.
    """

    def successor(x: int) -> int:
        return x + 1

    store: dict[str, bytes] = {}
    first, second = compiled(successor, store), compiled(successor, store)
    if (first(1), second(2), len(store), len(second.stats.cache_hits)) != (2, 3, 1, 1):
        warnings.warn(
            f"vqdesign cannot cache its kernels under numba {numba.__version__}, so every run "
            "compiles them; install a version of numba that vqdesign lists as a requirement",
            RuntimeWarning,
            stacklevel=1,
        )


def on_compile(notify: Callable[[Callable[..., Any]], None]) -> None:
    """Call `notify` with each Python function that numba starts to compile."""

    class Listener(event.Listener):
        def on_start(self, started: event.Event) -> None:
            notify(started.data["dispatcher"].py_func)

        def on_end(self, ended: event.Event) -> None:
            pass

    event.register("numba:compile", Listener())
