"""Open a model's tensors: safetensors, shards with their index, or .npz. Nothing is unpickled."""

import ast
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats import npz, safetensors
from vqdesign.formats.detect import NPZ, SAFETENSORS
from vqdesign.formats.json_input import read_json
from vqdesign.formats.npy import npy_header
from vqdesign.formats.stream import Stream, open_stream, read_failures
from vqdesign.formats.suffixes import FilePath
from vqdesign.wording import listed

_PICKLE = re.compile(rb"PK\x03\x04.{26}[^\0]{0,255}?data\.pkl|\x80[\x02-\x05]", re.DOTALL)
_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle")
_INDEX = "give the model's .safetensors.index.json"


class Tensor(NamedTuple):
    """A tensor that is read, or made, only when it is wanted.

    `kind` is safetensors' name for its type. For a type that only .npz has, it is the `descr` of
    the .npy format, in Python's syntax. `read` gives a new array, of bytes if NumPy has no
    such type.
    """

    kind: str
    shape: tuple[int, ...]
    size: int  # in bytes
    read: Callable[[], Numbers]


class Model(NamedTuple):
    name: str
    tensors: dict[str, Tensor]  # in natural order
    metadata: dict[str, str] | None
    files: Sequence[FilePath] = ()


def is_numpy_only(kind: str) -> bool:
    return not kind[:1].isalpha()


def numpy_type(kind: str) -> np.dtype:
    if is_numpy_only(kind):
        return npy.descr_to_dtype(ast.literal_eval(kind))
    return safetensors.dtype_of(kind)


def is_floating(kind: str) -> bool:
    """Whether it is a floating-point type of 16 to 64 bits."""
    return kind == "BF16" or ((dtype := numpy_type(kind)).kind == "f" and dtype.itemsize <= 8)


def raw_bytes(array: Numbers) -> Numbers:
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view(np.uint8) if flat.nbytes else np.empty(0, np.uint8)


def in_natural_order(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Sort by name, with layer 2 before layer 10. So no result depends on the order in a file."""

    def key(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return {name: tensors[name] for name in sorted(tensors, key=key)}


@contextmanager
def open_model(path: FilePath) -> Iterator[Model]:
    """Open a file, an index of shards, or a folder that has one model."""
    files = files_of(path)
    with ExitStack() as resources:
        if _is_index(files[0]):
            model = _open_shards(files[0], files[1:], resources)
        else:
            model = _open_file(files[0], resources)
        yield model._replace(tensors=in_natural_order(model.tensors), files=files)


def files_of(path: FilePath) -> list[FilePath]:
    """Return a model's one file, or its index and then its shards."""
    if path not in ("", "-") and Path(path).is_dir():
        path = _model_in(Path(path))
    shards = sorted(set(read_index(path).values())) if _is_index(path) else []
    return [path, *(Path(path).with_name(file) for file in shards)]


def _is_index(path: FilePath) -> bool:
    return Path(path).suffix.lower() == ".json"


def read_index(path: FilePath) -> dict[str, str]:
    """Return the name of each tensor's shard, from an index as Hugging Face writes it."""
    index = read_json(str(path), _INDEX)
    places = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(places, dict) or not all(isinstance(file, str) for file in places.values()):
        raise InputError(f"{path}: has no weight_map from tensors to files; {_INDEX}")
    for file in places.values():
        if Path(file).name != file or file in ("", "..") or "\0" in file:
            raise InputError(f"{path}: the shard {file!r} must be a file beside the index")
    return places


def _model_in(folder: Path) -> Path:
    found = sorted(folder.glob("*.safetensors.index.json"))
    for index in found[:]:  # transformers would load a whole file of that name, and not the shards
        if (whole := folder / index.name.removesuffix(".index.json")).is_file():
            found += [whole] * (whole.name not in read_index(index).values())
    found = found or sorted(folder.glob("*.safetensors"))
    found = found or sorted(folder.glob("*.npz")) or sorted(folder.glob("pytorch_model*.bin"))[:1]
    if len(found) != 1:
        has = f"several models ({listed([f.name for f in found])})" if found else "no safetensors"
        raise InputError(f"{folder}: is a folder with {has}; name the model's file or index")
    return found[0]


def _open_shards(index: FilePath, files: list[FilePath], resources: ExitStack) -> Model:
    places, model = read_index(index), Model(str(index), {}, None)
    for file in files:
        shard = _open_file(file, resources)
        if twice := sorted(shard.tensors.keys() & model.tensors.keys()):
            raise InputError(
                f"{shard.name}: the tensor {twice[0]!r} is in another shard too; save it again"
            )
        model.tensors.update(shard.tensors)
        if shard.metadata is not None:  # where shards differ, the first one's word stands
            model = model._replace(metadata=shard.metadata | (model.metadata or {}))
    if lost := sorted(places.keys() - model.tensors.keys()):
        raise InputError(
            f"{index}: the tensor {lost[0]!r} is not in {places[lost[0]]}; fetch the model again"
        )
    return model


def _open_file(path: FilePath, resources: ExitStack) -> Model:
    with open_stream(path) as stream:
        is_npz = NPZ.match(stream.head) or stream.head.startswith(b"PK\x05\x06")
        if not is_npz and not SAFETENSORS.match(stream.head):
            raise _refusal(stream)
        model = _open_npz(stream) if is_npz else _open_safetensors(stream)
        if is_npz or stream.path is None:  # of a thousand shards, none stays open
            resources.enter_context(stream.resources.pop_all())
    return model


def _refusal(stream: Stream) -> InputError:
    if stream.head.startswith(b"version https://git-lfs"):
        return InputError(f"{stream.name}: is only a pointer of Git LFS; fetch it by git lfs pull")
    if _PICKLE.match(stream.head) or stream.suffix in _PICKLE_SUFFIXES:
        return InputError(
            f"{stream.name}: is a pickled checkpoint, which is never loaded because it can run "
            "code; save the model as safetensors, as by safetensors.torch.save_model"
        )
    return InputError(
        f"{stream.name}: is not safetensors, an index of its shards or .npz; save it as one"
    )


def _open_safetensors(stream: Stream) -> Model:
    path, name = stream.seekable_path(), stream.name
    entries, metadata = safetensors.read_header(name, path)

    def read(entry: safetensors.Entry, offset: int) -> Numbers:
        data, dtype = np.empty(entry.size, np.uint8), numpy_type(entry.kind)
        # The output is open by now, and would otherwise get the blame for a failure.
        with read_failures(name), Path(path).open("rb") as file:
            file.seek(offset)
            if file.readinto(data.data) != entry.size:
                raise InputError(f"{name}: was cut short while it was being read; run again")
        return data if dtype == "V1" else data.view(dtype).reshape(entry.shape)

    tensors = {key: Tensor(*own, partial(read, own, at)) for key, (own, at) in entries.items()}
    return Model(name, tensors, metadata)


def _open_npz(stream: Stream) -> Model:
    _, archive, members = npz.open_archive(stream)

    def read(key: str) -> Numbers:
        with (
            read_failures(stream.name),
            npz.explained(stream.name),
            archive.open(members[key]) as file,
        ):
            return npy.read_array(file, allow_pickle=False)

    tensors = {}
    for key, member in members.items():
        name = f"{stream.name}, array {key!r}"
        with npz.explained(stream.name), archive.open(member) as file:
            shape, _, dtype, offset = npy_header(Stream(name, file, None, stream.resources))
        if dtype.hasobject:
            raise InputError(
                f"{name}: holds pickled objects, which are never loaded; save each tensor as an "
                "array of its own"
            )
        if (size := math.prod(shape) * dtype.itemsize) != member.file_size - offset:
            raise InputError(f"{name}: its size does not fit its shape, {shape}; save it again")
        kind = safetensors.kind_of(dtype) or repr(npy.dtype_to_descr(dtype))
        tensors[key] = Tensor(kind, shape, size, partial(read, key))
    return Model(stream.name, tensors, None)
