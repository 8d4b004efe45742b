"""Saved results of stages: one .npz file each, named after the stage and what it depends on.

A result is a record: see `records.py` for what it may hold.
"""

import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from vqdesign import progress
from vqdesign.errors import InputError
from vqdesign.formats.output import check_outputs, writing
from vqdesign.formats.records import read_record, write_record
from vqdesign.formats.stream import reason
from vqdesign.formats.unfinished import sweep

Result = TypeVar("Result")

FORMAT_VERSION = 2
_HEADER = "header.json"


class Artifacts:
    """A folder of results. A stage's `key` holds all that its result depends on."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot hold artifacts: {reason(error)}") from error
        check_outputs({"artifacts": folder / "artifact.npz"})
        self._folder, self._written = folder, set[Path]()
        sweep(folder)

    def load(self, stage: str, key: Mapping[str, Any], kind: type[Result]) -> Result | None:
        """Return the saved result, if any. One that cannot be read is reported and removed."""
        path = self._path(stage, key)
        try:
            with zipfile.ZipFile(path) as archive:
                header = json.loads(archive.read(_HEADER))
                if header["key"] != json.loads(json.dumps(_whole_key(stage, key))):
                    raise ValueError("it belongs to another job")
                result = read_record(kind, header["result"], archive)
        except FileNotFoundError:
            return None
        except Exception as error:  # a damaged archive can fail in any way
            cause = reason(error) if isinstance(error, OSError) else "it is damaged or foreign"
            progress.listener().warn(f"{path} cannot be used ({cause}), so its work is done again")
            self.remove(stage, key)
            return None
        if path not in self._written:
            progress.listener().resuming(str(self._folder))
        return result

    def save(self, stage: str, key: Mapping[str, Any], result: Any) -> None:
        self._written.add(self._path(stage, key))
        with writing(self._path(stage, key)) as file, zipfile.ZipFile(file, "w") as archive:
            header = {"key": _whole_key(stage, key), "result": write_record(result, archive)}
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))

    def remove(self, stage: str, key: Mapping[str, Any]) -> None:
        with suppress(OSError):
            self._path(stage, key).unlink()

    def remove_all(self, stages: str) -> None:
        """Remove the results of the stages that this glob pattern matches."""
        for path in self._folder.glob(f"{stages}-*.npz"):
            with suppress(OSError):
                path.unlink()

    def _path(self, stage: str, key: Mapping[str, Any]) -> Path:
        digest = sha256(json.dumps(_whole_key(stage, key), sort_keys=True).encode()).hexdigest()
        return self._folder / f"{stage}-{digest[:16]}.npz"


def _whole_key(stage: str, key: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "stage": stage, **key}
