"""Checkpoints inside a stage, so that a job that is stopped loses only seconds of work.

A long loop names itself by what it starts from, resumes its state, and offers it as it goes:

    saved = Checkpoint("jumps", codebook, passes)
    state = saved.resume(state)
    while ...:
        saved.offer(state)

Outside `keeping`, none of this does anything.
"""

import io
import math
import os
import pickle
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, fields, is_dataclass
from hashlib import sha256
from typing import Any, TypeVar

import numpy as np

from vqdesign.errors import InputError
from vqdesign.formats.artifacts import Artifacts

State = TypeVar("State")

_SETTING = "VQDESIGN_CHECKPOINT_SECONDS"
_SECONDS = 10.0
_WORK_PER_SAVE = 20  # on a slow disk, saves grow rarer to stay this small a share of the time
_OWN_MODULES = (
    "vqdesign.search.",
    "vqdesign.proof.",
    "vqdesign.check.",
    "vqdesign.paper.",
    "vqdesign.constraints",
    "vqdesign.effort",
    "vqdesign.data.quantizer",
    "vqdesign.stages.tree",
)
_NUMPY_NAMES = {"dtype", "ndarray", "scalar", "_reconstruct", "_frombuffer"}


@dataclass
class _Scope:
    artifacts: Artifacts
    key: Mapping[str, Any]
    seconds: float

    @property
    def tag(self) -> str:
        return _digest(sorted(self.key.items()))[:8]


@dataclass(frozen=True)
class _Saved:
    state: bytes


_scope: ContextVar[_Scope | None] = ContextVar("checkpoints", default=None)


@contextmanager
def keeping(
    artifacts: Artifacts | None, key: Mapping[str, Any], tidy: bool = True
) -> Iterator[None]:
    """Keep checkpoints of the enclosed work. With `tidy`, remove them once it has succeeded."""
    if artifacts is None:
        yield
        return
    try:
        seconds = float(os.getenv(_SETTING) or _SECONDS)
    except ValueError:
        raise InputError(f"{_SETTING} must be a number of seconds") from None
    scope = _Scope(artifacts, key, seconds)
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)
    if tidy:
        artifacts.remove_all(f"checkpoint-*-{scope.tag}")


class Checkpoint:
    """The saved state of the work that `name` and `identity` determine.

    A state is made of plain values, arrays, and objects of the search and the proof. The attributes
    of each of `changing` are saved too, and restored in place. Where any of this refers to one of
    `fixed`, the reference is saved and not the object.
    """

    def __init__(
        self, name: str, *identity: Any, changing: Sequence[Any] = (), fixed: Sequence[Any] = ()
    ) -> None:
        self._scope, self._changing, self._shared = _scope.get(), changing, (*changing, *fixed)
        self._name, self._exists = f"checkpoint-{name}-{self._scope and self._scope.tag}", False
        self._key = {**self._scope.key, "work": _digest(identity)} if self._scope else {}
        self._started = time.monotonic()
        self._due = self._started + (self._scope.seconds if self._scope else math.inf)

    def resume(self, fresh: State) -> State:
        """Return the saved state if there is a sound one, or else `fresh`."""
        saved = self._scope and self._scope.artifacts.load(self._name, self._key, _Saved)
        if not saved:
            return fresh
        self._exists = True
        try:
            state, attributes = _Reader(saved.state, self._shared).load()
        except Exception:  # foreign bytes can fail in any way
            return fresh
        for item, own in zip(self._changing, attributes, strict=True):
            vars(item).update(own)
        return state

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def offer(self, state: Any) -> None:
        """Save `state` if the last checkpoint is old enough."""
        if self.due:
            self._save(state)

    def settle(self, state: Any) -> None:
        """Save the final state, unless the work was too short to be worth it."""
        lasted = time.monotonic() - self._started
        if self._scope and (self._exists or lasted >= self._scope.seconds / 5):
            self._save(state)

    def discard(self) -> None:
        if self._scope and self._exists:
            self._scope.artifacts.remove(self._name, self._key)

    def _save(self, state: Any) -> None:
        scope, started, buffer = self._scope, time.monotonic(), io.BytesIO()
        assert scope is not None
        _Writer(buffer, self._shared).dump((state, [vars(item) for item in self._changing]))
        scope.artifacts.save(self._name, self._key, _Saved(buffer.getvalue()))
        now, self._exists = time.monotonic(), True
        self._due = now + (scope.seconds and max(scope.seconds, _WORK_PER_SAVE * (now - started)))


NOT_KEPT = Context().run(Checkpoint, "nothing")


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: Sequence[Any]) -> None:
        super().__init__(file, protocol=5)
        self._places = {id(item): place for place, item in enumerate(shared)}

    def persistent_id(self, item: Any) -> int | None:
        return self._places.get(id(item))


class _Reader(pickle.Unpickler):
    """Builds arrays and the algorithms' own objects, and calls nothing else that a file names."""

    def __init__(self, state: bytes, shared: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(state))
        self._shared = shared

    def persistent_load(self, place: int) -> Any:
        return self._shared[place]

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY_NAMES:
            return super().find_class(module, name)
        if module.startswith(_OWN_MODULES) and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a checkpoint")


def _digest(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{sha256(np.ascontiguousarray(value).data).hexdigest()}"
    if is_dataclass(value):
        value = [type(value).__name__, *(getattr(value, part.name) for part in fields(value))]
    if isinstance(value, tuple | list):
        return sha256(" ".join(map(_digest, value)).encode()).hexdigest()
    return repr(value)
