"""Saved results of stages: one .npz file each, named after the stage and what it depends on.

A result is a dataclass of arrays, numbers, text, bytes and other such dataclasses.
"""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np

from vqdesign import progress
from vqdesign.errors import InputError
from vqdesign.formats.output import check_outputs, writing
from vqdesign.formats.stream import reason
from vqdesign.formats.unfinished import sweep

Result = TypeVar("Result")

FORMAT_VERSION = 1
_HEADER = "header.json"


class Artifacts:
    """A folder of results. One that is damaged, stale or foreign counts as missing."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot hold artifacts: {reason(error)}") from error
        check_outputs({"artifacts": folder / "artifact.npz"})
        self._folder, self._written = folder, set[Path]()
        sweep(folder)

    def load(self, stage: str, key: Mapping[str, Any], kind: type[Result]) -> Result | None:
        try:
            # Reading a member to its end checks its CRC.
            with zipfile.ZipFile(self._path(stage, key)) as archive:
                header = json.loads(archive.read(_HEADER))
                if header["key"] != _whole_key(stage, key):
                    return None
                result: Result = _build(kind, "", header["values"], archive)
        except Exception:  # a damaged archive can fail in any way
            return None
        if self._path(stage, key) not in self._written:
            progress.listener().resuming(str(self._folder))
        return result

    def save(self, stage: str, key: Mapping[str, Any], result: Any) -> None:
        values = {}
        self._written.add(self._path(stage, key))
        with writing(self._path(stage, key)) as file, zipfile.ZipFile(file, "w") as archive:
            for name, value in _flatten(result, ""):
                if isinstance(value, bytes):
                    archive.writestr(zipfile.ZipInfo(name), value)
                elif isinstance(value, np.ndarray):
                    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as out:
                        np.lib.format.write_array(out, value, allow_pickle=False)
                else:
                    values[name] = value.item() if isinstance(value, np.generic) else value
            header = {"key": _whole_key(stage, key), "values": values}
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


def _flatten(result: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for field in fields(result):
        value = getattr(result, field.name)
        if is_dataclass(value):
            yield from _flatten(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, value


def _build(kind: Any, prefix: str, values: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    built, hints, members = {}, get_type_hints(kind), archive.namelist()
    for field in fields(kind):
        name = prefix + field.name
        if name in values:
            built[field.name] = values[name]
        elif name in members:
            built[field.name] = archive.read(name)
        elif f"{name}.npy" in members:
            with archive.open(f"{name}.npy") as member:
                built[field.name] = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):
                    raise ValueError(f"{name} is longer than its header says")
        else:
            built[field.name] = _build(hints[field.name], f"{name}.", values, archive)
    return kind(**built)
