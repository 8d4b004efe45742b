"""Save and reuse the result of a step that runs many designs, such as the choice of a code."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from vqdesign.codes import registry
from vqdesign.codes.code import Code
from vqdesign.data.dataset import Dataset
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.code_file import Record
from vqdesign.spec import Spec
from vqdesign.staging import artifact_key

Result = TypeVar("Result")


def reused(
    artifacts: Artifacts | None,
    data: Dataset,
    spec: Spec,
    name: str,
    kind: type[Result],
    compute: Callable[[], Result],
) -> Result:
    """Unlike a stage, it keeps no checkpoints: its designs would have to share one key."""
    if artifacts is None:
        return compute()
    key = artifact_key(data, spec, "search")
    if (result := artifacts.load(name, key, kind)) is None:
        artifacts.save(name, key, result := compute())
    return result


class SavedCode(NamedTuple):
    """A code's `Record`, in the types that an artifact can hold."""

    kind: str
    arrays: list[tuple[str, Any]]
    attributes: list[tuple[str, Any]]

    @classmethod
    def of(cls, code: Code) -> "SavedCode":
        record = code.record()
        return cls(record.kind, [*record.arrays.items()], [*record.attributes.items()])

    def code(self) -> Code:
        return registry.build(Record(self.kind, dict(self.arrays), dict(self.attributes)))
