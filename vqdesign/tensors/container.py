"""The quantized file: safetensors, described in its metadata. docs/tensors.md specifies it."""

import json
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError, either
from vqdesign.formats.output import writing
from vqdesign.formats.safetensors import kind_of
from vqdesign.formats.suffixes import FilePath
from vqdesign.tensors.coded import Coded, Layout, decode
from vqdesign.tensors.model import (
    Model,
    Tensor,
    in_natural_order,
    is_floating,
    is_numpy_only,
    numpy_type,
    raw_bytes,
)
from vqdesign.tensors.writers import write_safetensors

KEY = "vqdesign.tensors"  # in the metadata
VERSION = 1
MOST_BITS, MOST_BLOCK = 16, 1 << 16


def part_names(name: str) -> list[str]:
    return [f"{name}:{part}" for part in Coded._fields]


class Writer:
    """Takes the codes one at a time. They wait in a `spool`, since the header must come first."""

    def __init__(self, model: Model, spool: IO[bytes]) -> None:
        self._model, self._spool = model, spool
        self._layouts: dict[str, Layout] = {}
        self._parts: dict[str, Tensor] = {}

    def add(self, name: str, layout: Layout, coded: Coded) -> None:
        self._layouts[name] = layout
        for part, array in coded.parts.items():
            read = partial(self._read, self._spool.tell(), array.nbytes)
            kind = str(kind_of(array.dtype))
            self._parts[f"{name}:{part}"] = Tensor(kind, array.shape, array.nbytes, read)
            self._spool.write(raw_bytes(array).data)

    def write(self, file: IO[bytes]) -> None:
        """Write the codes, and a copy of every other tensor."""
        tensors, as_bytes = dict(self._parts), {}
        for name, tensor in self._model.tensors.items():
            if name not in self._layouts:
                if is_numpy_only(tensor.kind):
                    as_bytes[name] = {"dtype": tensor.kind, "shape": tensor.shape}
                    tensor = tensor._replace(kind="U8", shape=(tensor.size,))
                tensors[name] = tensor
        about = {
            "version": VERSION,
            "metadata": self._model.metadata,
            "quantized": {name: asdict(layout) for name, layout in self._layouts.items()},
            "as_bytes": as_bytes,
        }
        text = json.dumps(about, sort_keys=True, separators=(",", ":"))
        write_safetensors(file, tensors, {KEY: text})

    def _read(self, offset: int, size: int) -> Numbers:
        self._spool.seek(offset)
        return np.frombuffer(self._spool.read(size), np.uint8)


@contextmanager
def writing_codes(model: Model, path: FilePath) -> Iterator[Writer]:
    # The spool is beside the output, because the temporary folder may be small, or in memory.
    is_file = path != "-" and (Path(path).resolve().is_file() or not Path(path).exists())
    folder = Path(path).resolve().parent if is_file else None
    with writing(path) as file, tempfile.TemporaryFile(dir=folder) as spool:
        writer = Writer(model, spool)
        yield writer
        writer.write(file)


def decoded_model(stored: Model) -> tuple[Model, int]:
    """Return the model that a quantized file stands for, and how many tensors have a code."""
    if KEY not in (stored.metadata or {}):
        writer = either("vqdesign.quantize_tensors()", "`vqdesign tensors quantize`")
        raise InputError(f"{stored.name}: has no codes; give a file that {writer} wrote")
    tensors = dict(stored.tensors)
    with _sound(stored.name):
        about = json.loads((stored.metadata or {})[KEY])
        if about["version"] != VERSION:
            raise InputError(
                f"{stored.name}: has version {about['version']!r} of the format, and this release "
                f"reads version {VERSION}; upgrade vqdesign"
            )
        for name, fields in about["quantized"].items():
            layout = Layout(**fields | {"shape": tuple(fields["shape"])})
            keys = zip(Coded._fields, part_names(name), strict=True)
            parts = {part: tensors.pop(key) for part, key in keys if key in tensors}
            _check(layout, parts)
            size = layout.size * numpy_type(layout.dtype).itemsize
            read = partial(_decoded, stored.name, layout, parts)
            tensors[name] = Tensor(layout.dtype, layout.shape, size, read)
        for name, fields in about["as_bytes"].items():
            tensors[name] = _retyped(tensors[name], fields["dtype"], tuple(fields["shape"]))
        metadata = about["metadata"]
        _require(all(isinstance(text, str) for text in (metadata or {}).values()), "metadata")
    model = Model(stored.name, in_natural_order(tensors), metadata, stored.files)
    return model, len(about["quantized"])


def _check(layout: Layout, parts: dict[str, Tensor]) -> None:
    def has(part: str, kinds: str, *shape: int) -> bool:
        return parts[part].kind in kinds.split() and parts[part].shape == shape

    counts = *layout.shape, layout.bits, layout.dim, layout.block or layout.group, layout.axis + 1
    _require(all(type(count) is int and count > 0 for count in counts), "sizes")
    _require(layout.bits <= MOST_BITS and (layout.block or 0) <= MOST_BLOCK, "sizes")
    _require(is_floating(layout.dtype), "type")
    _require(has("indices", "U8", -(-layout.vectors * layout.bits // 8)), "indices")
    _require(has("tables", "F16 F32 F64", *layout.tables_shape), "tables")
    if layout.block:
        _require(has("scales", "F16", -(-layout.size // layout.block)), "scales")
    if "mask" in parts:
        _require(has("mask", "U8", -(-layout.size // 8)) and "masked" in parts, "mask")


def _decoded(file: str, layout: Layout, parts: dict[str, Tensor]) -> Numbers:
    coded = Coded(**{part: tensor.read() for part, tensor in parts.items()})
    with _sound(file):
        numbers = (part for part in coded.parts.values() if part.dtype != np.uint8)
        _require(all(np.isfinite(part).all() for part in numbers), "values")
        return decode(coded, layout)


def _retyped(tensor: Tensor, kind: str, shape: tuple[int, ...]) -> Tensor:
    dtype = numpy_type(kind)
    _require(not dtype.hasobject and min(shape, default=0) >= 0, "type")
    _require(math.prod(shape) * dtype.itemsize == tensor.size, "sizes")
    return Tensor(kind, shape, tensor.size, lambda: np.ndarray(shape, dtype, tensor.read()))


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"wrong {what}")


@contextmanager
def _sound(file: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, SyntaxError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{file}: is damaged ({cause}); quantize the model again") from error
