"""Map a pass over Dask's workers. Each reads its own shards, and only sums come back."""

import json
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from vqdesign.errors import InputError
from vqdesign.formats.shards import Shard, Shards
from vqdesign.formats.stream import reason
from vqdesign.kernels.pool import using_threads
from vqdesign.streaming.passes import PassJob, Sums, sum_shard, task_rows, viewing
from vqdesign.version import VERSION

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 120.0  # with no worker at all
_POLL_SECONDS = 1.0

_Outcome = Sums | InputError | str  # text, where the worker may lack vqdesign


class Cluster:
    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name = client, name
        self.threads = self._await_workers()

    def map(
        self, job: PassJob[Any], parts: Sequence[Shard], receive: Callable[[int, Sums], None]
    ) -> None:
        """Call `receive` once for each part. Dask reruns the tasks of a worker that is lost."""
        self._collect(self._start(self._send(job), parts), receive)

    def shuffle(
        self, shards: Shards, job: Any, count: int, receive: Callable[[int, Any], None]
    ) -> None:
        """Run a job whose sums are `count` lists, and receive `job.finish(i, all of list i)`.

        The lists go from worker to worker, and each `finish` is a task of its own.
        """
        parts = shards.cut(task_rows(shards, PassJob.task_values, self.threads))
        self._collect(self._start_shuffle(shards, job, parts, count), receive)

    def _start_shuffle(self, shards: Shards, job: Any, parts: list[Shard], count: int) -> list[Any]:
        submit, sent = partial(self._client.submit, pure=False), self._send(job)
        dealt = self._start(self._send(viewing(shards, job)), parts)
        alone = count <= len(self._client.nthreads())
        return [
            submit(_finish, sent, place, alone, *(submit(_pick, each, place) for each in dealt))
            for place in range(count)
        ]

    def _send(self, job: PassJob[Any]) -> Any:
        """As bytes, which the scheduler need not understand and a new worker can be sent again."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(bytes, pickle.dumps(job), pure=False)

    def _start(self, sent: Any, parts: Sequence[Shard]) -> list[Any]:
        shards = [pickle.dumps(part) for part in parts]
        return list(self._client.map(_task(), shards, job=sent, version=VERSION, pure=False))

    def _collect(self, futures: list[Any], receive: Callable[[int, Any], None]) -> None:
        from distributed import as_completed

        places = {future.key: place for place, future in enumerate(futures)}
        finished = as_completed(futures, loop=self._client.loop)
        futures.clear()  # so that workers drop each result once it has been fetched
        while places:
            if not self._any_ready(finished):
                self._await_workers()
                continue
            batch = finished.next_batch()
            for future, outcome in zip(batch, self._client.gather(batch), strict=True):
                if isinstance(outcome, InputError):
                    raise outcome
                if isinstance(outcome, str):
                    raise InputError(outcome)
                receive(places.pop(future.key), outcome)

    @staticmethod
    def _any_ready(finished: Any) -> bool:
        with finished.thread_condition:
            return bool(finished.thread_condition.wait_for(finished.has_ready, _POLL_SECONDS))

    def _await_workers(self) -> int:
        deadline = time.monotonic() + WORKER_SECONDS
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise InputError(
                    f"the scheduler {self._name} has had no worker for {WORKER_SECONDS:g} seconds; "
                    "start some with dask worker"
                )
            time.sleep(_POLL_SECONDS / 4)
        return threads


def _task() -> Callable[..., _Outcome]:
    """Return a function that travels by value, so that any worker can say what it lacks."""

    # Its annotations travel too, so they name nothing of ours.
    def vqdesign_pass(shard: bytes, job: bytes, version: str) -> Any:
        from distributed import get_worker

        worker = f"worker {get_worker().address}"
        try:
            from vqdesign.version import VERSION as own
        except ImportError:
            return f"{worker} has no vqdesign; install version {version} there"
        if own != version:
            return f"{worker} has vqdesign {own}, but this is {version}; install the same on both"
        from vqdesign.streaming.cluster import on_worker

        return on_worker(worker, job, shard)

    return vqdesign_pass


def on_worker(worker: str, job: bytes, shard: bytes) -> _Outcome:
    """Return the sums, or what is wrong with the input: Dask would log a raise as a crash."""
    part = pickle.loads(shard)
    try:
        Path(part.stamp.path).open("rb").close()
    except OSError as error:
        return (
            f"{worker} cannot read {part.stamp.path}: {reason(error)}; "
            "every worker must see the inputs under the same paths"
        )
    try:
        with using_threads(1):
            return sum_shard(pickle.loads(job), part)
    except InputError as error:
        return error


def _pick(outcome: _Outcome, place: int) -> Any:
    return outcome[place] if isinstance(outcome, list) else outcome


def _finish(job: bytes, place: int, alone: bool, *lists: Any) -> Any:
    """A task that is likely to be `alone` on its worker uses all of the worker's threads."""
    from distributed import get_worker

    for outcome in lists:
        if not isinstance(outcome, list):
            return outcome
    with using_threads(get_worker().state.nthreads if alone else 1):
        return pickle.loads(job).finish(place, chain.from_iterable(lists))


@contextmanager
def connected(scheduler: Any) -> Iterator[Cluster]:
    """`scheduler` is an address, the path of a scheduler file, or a `distributed.Client`."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'vqdesign[dask]'") from None
    own = not isinstance(scheduler, Client)
    name = os.fspath(scheduler) if own else str(scheduler.scheduler.address)
    client = _connect(name) if own else scheduler
    try:
        yield Cluster(client, name)
    except KilledWorker as error:
        raise InputError(
            "several workers died on the same rows; give each more memory, and see their logs"
        ) from error
    except (OSError, CancelledError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and client.status == "running":
            raise
        raise InputError(f"lost the scheduler {name}; start it, and run again") from error
    finally:
        if own:
            with suppress(OSError):
                client.close()


def _address_in(file: str) -> str:
    """A scheduler that was started a moment ago may still be about to write its file."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return str(json.loads(Path(file).read_bytes())["address"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            if time.monotonic() > deadline:
                raise InputError(
                    f"the scheduler {file} is neither an address, such as tcp://node1:8786, "
                    "nor a file from dask scheduler --scheduler-file"
                ) from error
        time.sleep(_POLL_SECONDS / 4)


def _connect(name: str) -> Any:
    from distributed import Client

    address = _address_in(name) if ":" not in name or Path(name).exists() else name
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"cannot reach a scheduler at {address}; check the address, and that it is running"
        ) from error
