"""Store a record in a zip archive, and build it again. Nothing is pickled.

A record is a dataclass or a NamedTuple. Its fields hold arrays, numbers, text, bytes, None, dicts
of JSON values, other records, and lists or tuples of all these. Arrays and bytes become members of
the archive, named after their field, and the rest becomes a JSON value that refers to them.

An array that occurs twice is stored once, and comes back as one array.
"""

import zipfile
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

Stored = TypeVar("Stored")


def write_record(record: Any, archive: zipfile.ZipFile) -> Any:
    """Write the record's arrays and bytes, and return the JSON value that describes it."""
    members: dict[int, str] = {}  # by the id of the array

    def describe(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            if id(value) not in members:
                members[id(value)] = name = f"{path[1:]}.npy"
                with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, value, allow_pickle=False)
            return {"array": members[id(value)]}
        if isinstance(value, bytes):
            archive.writestr(zipfile.ZipInfo(path[1:]), value)
            return {"bytes": path[1:]}
        if isinstance(value, np.generic):  # its arithmetic differs from a Python number's
            return {"scalar": [value.dtype.name, value.item()]}
        if (names := _field_names(type(value))) is not None:
            parts = {name: describe(getattr(value, name), f"{path}.{name}") for name in names}
            return {"record": [_class_name(type(value)), parts]}
        if isinstance(value, list | tuple):
            items = [describe(item, f"{path}.{place}") for place, item in enumerate(value)]
            return {"list" if isinstance(value, list) else "tuple": items}
        return {"plain": value}

    return describe(record, "")


def read_record(kind: type[Stored], description: Any, archive: zipfile.ZipFile) -> Stored:
    """Build what `write_record` stored. A damaged archive may raise any exception.

    Only classes that `kind`'s annotations lead to are built, whatever the archive names.
    """
    classes: dict[str, Any] = {}
    _collect_classes(kind, classes)
    arrays: dict[str, Any] = {}

    def build(described: Any, hint: Any = None) -> Any:
        ((form, content),) = described.items()
        match form:
            case "array":
                if content not in arrays:
                    arrays[content] = _read_array(archive, content)
                return arrays[content]
            case "bytes":
                return archive.read(content)
            case "scalar":
                return np.dtype(content[0]).type(content[1])
            case "record":
                own, hints = classes[content[0]]
                return own(**{name: build(part, hints[name]) for name, part in content[1].items()})
            case "list":
                return [build(item) for item in content]
            case "tuple":
                return tuple(build(item) for item in content)
        return hint(content) if isinstance(hint, type) and issubclass(hint, Enum) else content

    record = build(description)
    if not isinstance(record, kind):
        raise ValueError(f"it holds no {kind.__name__}")
    return record


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # reading a member to its end also checks its CRC
            raise ValueError(f"{name} is longer than its header says")
    return array


def _field_names(kind: Any) -> list[str] | None:
    """Return the names of a record class's fields, or None for any other class."""
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def _class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _collect_classes(hint: Any, classes: dict[str, Any]) -> None:
    """Add each record class that a value of type `hint` may contain, with its fields' types."""
    for argument in get_args(hint):
        _collect_classes(argument, classes)
    if not isinstance(hint, type) or hint.__module__ in ("builtins", "numpy", "typing"):
        return
    if (names := _field_names(hint)) is not None and _class_name(hint) not in classes:
        hints = get_type_hints(hint)
        classes[_class_name(hint)] = hint, hints
        for name in names:
            _collect_classes(hints[name], classes)
    for subclass in list[type](hint.__subclasses__()):
        _collect_classes(subclass, classes)
