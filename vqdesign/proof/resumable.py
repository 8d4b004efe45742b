"""Put an object of the proof's search in a checkpoint, and take it back."""

from typing import Any, ClassVar, Generic, TypeVar

State = TypeVar("State", bound=tuple)


class Resumable(Generic[State]):
    """`state_type` is a NamedTuple, whose fields name every attribute that changes."""

    state_type: ClassVar[Any]

    def snapshot(self) -> State:
        return self.state_type(*(getattr(self, name) for name in self.state_type._fields))

    def restore(self, state: State) -> None:
        vars(self).update(zip(self.state_type._fields, state, strict=True))
