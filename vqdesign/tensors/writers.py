"""Write a model, with one tensor in memory at a time: safetensors, shards, or .npz."""

import json
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from vqdesign.errors import InputError, option
from vqdesign.formats.output import check_outputs, revisable, write_all, writing
from vqdesign.formats.safetensors import Entry, kind_of, write_header
from vqdesign.formats.suffixes import FilePath
from vqdesign.tensors.model import Model, Tensor, is_numpy_only, numpy_type, raw_bytes, read_index

_INDEX_SUFFIX = ".safetensors.index.json"
_SHARD_BYTES = 5 * 10**9


def write_safetensors(
    file: IO[bytes], tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None
) -> None:
    entries = {name: Entry(each.kind, each.shape, each.size) for name, each in tensors.items()}
    for name in write_header(file, entries, metadata):
        write_all(file, raw_bytes(tensors[name].read()))


def write_model(model: Model, path: FilePath, like: FilePath | None) -> list[FilePath]:
    """Write the format that `path` names, and return the files. `like` is an index to follow."""
    name = Path(path).name.lower()
    if like is not None and not name.endswith(_INDEX_SUFFIX):
        raise InputError(f"{path}: with {option('like')}, name an index: model{_INDEX_SUFFIX}")
    check_outputs({option("output"): path}, model.files)
    if name.endswith(".npz"):
        _write_npz(model, path)
        return [path]
    if Path(name).suffix not in ("", ".safetensors") and not name.endswith(_INDEX_SUFFIX):
        raise InputError(f"{path}: name the model .safetensors, {_INDEX_SUFFIX} or .npz")
    for key, tensor in model.tensors.items():
        if is_numpy_only(tensor.kind):
            raise InputError(
                f"{path}: safetensors has no type {tensor.kind}, which the tensor {key!r} has; "
                "name the model .npz"
            )
    if name.endswith(_INDEX_SUFFIX):
        return _write_shards(model, Path(path), like)
    with writing(path) as file:
        write_safetensors(file, model.tensors, model.metadata)
    return [path]


def _write_npz(model: Model, path: FilePath) -> None:
    for key, tensor in model.tensors.items():
        if not is_numpy_only(tensor.kind) and kind_of(numpy_type(tensor.kind)) is None:
            raise InputError(
                f"{path}: .npz has no type {tensor.kind}, which the tensor {key!r} has; "
                "name the model .safetensors"
            )
    with writing(path) as file, revisable(file) as whole, zipfile.ZipFile(whole, "w") as archive:
        for key, tensor in model.tensors.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, tensor.read(), allow_pickle=False)


def _write_shards(model: Model, index: Path, like: FilePath | None) -> list[FilePath]:
    """No file takes its place until all are written, and the index is the last."""
    places = _by_size(model, index) if like is None else read_index(like)
    if odd := sorted(places.keys() ^ model.tensors.keys()):
        raise InputError(
            f"{like}: is another model's index, since only one of the two has the tensor "
            f"{odd[0]!r}; leave out {option('like')}"
        )
    shards = {file: index.with_name(file) for file in sorted(set(places.values()))}
    check_outputs({"the index": index, **shards}, [*model.files, like])
    size = sum(tensor.size for tensor in model.tensors.values())
    contents = {"metadata": {"total_size": size}, "weight_map": places}
    with ExitStack() as files:
        text = json.dumps(contents, indent=2, sort_keys=True) + "\n"
        write_all(files.enter_context(writing(index)), text.encode())
        for file, path in shards.items():
            own = {name: tensor for name, tensor in model.tensors.items() if places[name] == file}
            write_safetensors(files.enter_context(writing(path)), own, model.metadata)
    return [index, *shards.values()]


def _by_size(model: Model, index: Path) -> dict[str, str]:
    """Fill one shard after another, and name them as Hugging Face does."""
    numbers, count, filled = {}, 0, _SHARD_BYTES + 1
    for name, tensor in model.tensors.items():
        if (filled := filled + tensor.size) > _SHARD_BYTES:
            count, filled = count + 1, tensor.size
        numbers[name] = count
    stem = index.name[: -len(_INDEX_SUFFIX)]
    return {name: f"{stem}-{own:05}-of-{count:05}.safetensors" for name, own in numbers.items()}
