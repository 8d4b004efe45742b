"""Run work on threads so that the result never depends on how many there are."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from vqdesign.arrays import Ints
from vqdesign.errors import InputError, option
from vqdesign.kernels.machine import default_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 1 << 16  # keeps the arithmetic on it within 64 bits
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    return _threads.get() or default_threads()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Run the enclosed work on `count` threads. None keeps the present setting."""
    if count is not None and not (isinstance(count, Integral) and count >= 1):
        raise InputError(f"{option('threads')} must be a whole number of at least 1, not {count!r}")
    token = _threads.set(min(int(count), _MOST_THREADS) if count else thread_count())
    try:
        yield
    finally:
        _threads.reset(token)


@cache
def _executor(workers: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="vqdesign")


def map_items(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `[work(item) for item in items]`, computed on the threads.

    A map inside `work` runs on its caller's thread.
    """
    threads = thread_count() if len(items) > 1 else 1
    if threads == 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending, failed = iter(range(len(items))), threading.Event()

    def drain() -> None:
        _threads.set(1)
        try:
            for index in pending:
                if not failed.is_set():
                    results[index] = work(items[index])
        except BaseException:
            failed.set()
            raise

    pool = _executor(threads - 1, os.getpid())
    helpers = [pool.submit(copy_context().run, drain) for _ in range(min(threads, len(items)) - 1)]
    try:
        copy_context().run(drain)
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def map_blocks(work: Callable[[int, int], Result], count: int, block: int) -> list[Result]:
    """Return `work(start, stop)` for each run of `block` items out of `count`, in order.

    Where results are summed, `block` must depend on the data alone, never on the threads.
    """
    if 0 < count <= block:
        return [work(0, count)]
    return map_items(lambda start: work(start, min(start + block, count)), range(0, count, block))


def shares(costs: Ints, least: int) -> list[tuple[int, int]]:
    """Cut items into at most 64 runs that cost about the same, and about `least` or more."""
    if (whole := int(costs.sum())) <= least:
        return [(0, len(costs))]
    before, step = np.cumsum(costs) - costs, max(least, whole // 64 + 1)
    starts = np.flatnonzero(np.diff(before // step, prepend=-1)).tolist()
    return list(pairwise([*starts, len(costs)]))
