"""Checkpoints inside a stage, so that a job that is stopped loses only seconds of work.

A long loop declares its state as a record (see `records.py`), names itself by what it starts from,
resumes, and offers its state after each turn:

    saved = Checkpoint("refine", _Refining, fingerprint, tables)
    turn, tables = saved.resume() or (0, tables)
    while ...:
        saved.offer(_Refining(turn, tables))

An object that such a loop changes has a `snapshot` method, whose record goes into the state, and a
`restore` method that takes it back. Outside `keeping`, none of this does anything.
"""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, fields, is_dataclass
from hashlib import sha256
from typing import Any, Generic, TypeVar

import numpy as np

from vqdesign.errors import InputError
from vqdesign.formats.artifacts import Artifacts

State = TypeVar("State")

_SETTING = "VQDESIGN_CHECKPOINT_SECONDS"
_SECONDS = 10.0
_WORK_PER_SAVE = 20  # on a slow disk, saves grow rarer to stay this small a share of the time


@dataclass
class _Scope:
    artifacts: Artifacts
    key: Mapping[str, Any]
    seconds: float

    @property
    def tag(self) -> str:
        return _digest(sorted(self.key.items()))[:8]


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


class Checkpoint(Generic[State]):
    """The saved state, of type `kind`, of the work that `name` and `identity` determine."""

    def __init__(self, name: str, kind: type[State], *identity: Any) -> None:
        self._scope, self._kind = _scope.get(), kind
        self._name, self._exists = f"checkpoint-{name}-{self._scope and self._scope.tag}", False
        self._key = {**self._scope.key, "work": _digest(identity)} if self._scope else {}
        self._started = time.monotonic()
        self._due = self._started + (self._scope.seconds if self._scope else math.inf)

    def resume(self) -> State | None:
        """Return the saved state, if there is a sound one."""
        if self._scope is None:
            return None
        state = self._scope.artifacts.load(self._name, self._key, self._kind)
        self._exists = state is not None
        return state

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def offer(self, state: State) -> None:
        """Save `state` if the last checkpoint is old enough."""
        if self.due:
            self._save(state)

    def settle(self, state: State) -> None:
        """Save the final state, unless the work was too short to be worth it."""
        lasted = time.monotonic() - self._started
        if self._scope and (self._exists or lasted >= self._scope.seconds / 5):
            self._save(state)

    def discard(self) -> None:
        if self._scope and self._exists:
            self._scope.artifacts.remove(self._name, self._key)

    def _save(self, state: State) -> None:
        scope, started = self._scope, time.monotonic()
        assert scope is not None
        scope.artifacts.save(self._name, self._key, state)
        now, self._exists = time.monotonic(), True
        self._due = now + (scope.seconds and max(scope.seconds, _WORK_PER_SAVE * (now - started)))


NOT_KEPT: Checkpoint[Any] = Context().run(Checkpoint, "nothing", object)


def _digest(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{sha256(np.ascontiguousarray(value).data).hexdigest()}"
    if is_dataclass(value):
        value = [type(value).__name__, *(getattr(value, part.name) for part in fields(value))]
    if isinstance(value, tuple | list):
        return sha256(" ".join(map(_digest, value)).encode()).hexdigest()
    return repr(value)
