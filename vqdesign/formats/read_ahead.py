"""Parse the next few pieces of an input on threads, while the caller uses this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from vqdesign.kernels.pool import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# One thread reads for all of them, and cannot keep more than this many busy.
_MOST_THREADS = 8


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, with threads at work on the next few items."""
    first = list(islice(items := iter(items), 2))
    items = chain(first, items)
    if len(first) < 2 or (threads := min(thread_count(), _MOST_THREADS)) == 1:
        yield from map(work, items)
        return
    started: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > threads + 1:
                yield started.popleft().result()
        yield from (future.result() for future in started)


def prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """Yield items that can only be made in turn, with one thread at work on the next."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
