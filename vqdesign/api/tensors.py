"""Quantize the weights of a model, and restore them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.results import Result, reported
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError, option
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.output import check_outputs
from vqdesign.formats.suffixes import FilePath
from vqdesign.kernels.pool import using_threads
from vqdesign.stopwatch import Stopwatch
from vqdesign.tensors.container import MOST_BITS, MOST_BLOCK
from vqdesign.tensors.model import open_model
from vqdesign.tensors.quantize import Settings, check_importance, plan, quantize
from vqdesign.tensors.restore import restore

_BLOCK, _MOST_DIM = 64, 64


@dataclass(frozen=True, kw_only=True, eq=False)
class Quantized(Result):
    """What `quantize_tensors` returns. The figures are for the quantized tensors, as stored.

    Attributes
    ----------
    bits_per_weight : float or None
        Indices, tables and scales together. None if no tensor was quantized.
    relative_error : float
        The sum of squared errors ÷ the sum of squared weights.
    tensors : list of dict
        The `name`, `shape`, `bytes`, `bits_per_weight`, `relative_error` and `snr_db` of each, the
        worst first. The SNR is None where there is no error.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as to:
    ...     np.savez(f"{to}/model.npz", mask=np.tri(64), bias=np.ones(64))
    ...     result = vqdesign.quantize_tensors(f"{to}/model.npz", f"{to}/small.safetensors", 1)
    >>> [(each["name"], each["relative_error"]) for each in result.tensors]
    [('mask', 0.0)]
    """

    bits_per_weight: float | None = reported(lambda facts: facts["bits_per_weight"])
    relative_error: float = reported(lambda facts: facts["relative_error"])
    tensors: list[dict[str, Any]] = reported(lambda facts: facts["tensors"], shown=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Restored(Result):
    """What `restore_tensors` returns.

    Attributes
    ----------
    files : list of str
        What was written: the model, or its index and then its shards.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as to:
    ...     np.savez(f"{to}/model.npz", weight=np.eye(3))
    ...     _ = vqdesign.quantize_tensors(f"{to}/model.npz", f"{to}/small", 1)
    ...     result = vqdesign.restore_tensors(f"{to}/small", f"{to}/m.safetensors.index.json")
    >>> [file.removeprefix(to) for file in result.files]
    ['/m.safetensors.index.json', '/m-00001-of-00001.safetensors']
    """

    files: list[str] = reported(lambda facts: facts["files"])


@shared_parameters
def quantize_tensors(
    model: FilePath,
    output: FilePath,
    bits: int,
    *,
    block: int | None = None,
    group: int | None = None,
    dim: int = 1,
    axis: int = 0,
    importance: FilePath | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    threads: int | None = None,
    artifacts: FilePath | None = None,
) -> Quantized:
    """Replace the weights of a model by indices into codebooks, a tensor at a time.

    Each floating-point tensor of two or more axes gets one table, and a float16 scale for each
    block. The other tensors are copied.

    Parameters
    ----------
    model : path
        Safetensors, the index of its shards, a folder with either, or .npz.
    output : path
        The quantized file, which is safetensors.
    bits : int
        The bits of one index, from 1 to 16.
    block : int, optional
        The values that share a scale. By default 64, rounded up to a multiple of `dim`.
    group : int, optional
        Give a table to each run of this many output channels, in place of scales.
    dim : int, default 1
        The values that one index codes. Above 1, the tables hold vectors.
    axis : int, default 0
        The axis of the output channels: 0 in PyTorch, 1 for GPT-2, and -1 in Keras and Flax.
    importance : path, optional
        Safetensors or .npz with a weight on the squared error of each input channel, or of each
        value, under each tensor's name.
    include, exclude : str or list of str, optional
        Quantize only the tensors that match a pattern of `include`, and none of `exclude`.
        Patterns match the whole name, as in `fnmatch`. One that matches nothing is an error.
    {threads}
    {artifacts}

    Returns
    -------
    Quantized

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as to:
    ...     np.savez(f"{to}/model.npz", weight=np.random.default_rng(0).normal(size=(512, 512)))
    ...     result = vqdesign.quantize_tensors(f"{to}/model.npz", f"{to}/small.safetensors", 4)
    >>> round(result.bits_per_weight, 2), result.relative_error < 0.007
    (4.25, True)
    """
    settings, watch = _as_settings(bits, block, group, dim, axis), Stopwatch()
    if Path(output).suffix.lower() in (".npz", ".json"):
        raise InputError(f"{output}: the quantized file is safetensors; name it so")
    patterns = ([given] if isinstance(given, str) else list(given) for given in (include, exclude))
    with (
        using_threads(threads),
        open_model(model) as opened,
        nullcontext() if importance is None else open_model(importance) as weights,
    ):
        check_outputs({option("output"): output}, [*opened.files, *(weights or opened).files])
        layouts = plan(opened, settings, *patterns)
        notes = check_importance(weights, layouts) if weights else []
        if not layouts:
            notes.append("no floating-point tensor of two or more axes is left, so all are copied")
        saved = None if artifacts is None else Artifacts(Path(artifacts))
        facts = quantize(opened, layouts, weights, output, saved)
    seconds = watch.lap("quantize")
    return Quantized(facts=facts | {"notes": notes}, stage_seconds=seconds)


def _as_settings(bits: int, block: int | None, group: int | None, dim: int, axis: int) -> Settings:
    def at_most(value: int, most: int, name: str) -> int:
        if (count := as_count(value, option(name))) > most:
            raise InputError(f"{option(name)} must be from 1 to {most:,}, not {count:,}")
        return count

    bits, dim = at_most(bits, MOST_BITS, "bits"), at_most(dim, _MOST_DIM, "dim")
    if not isinstance(axis, Integral):
        raise InputError(f"{option('axis')} must be a whole number, not {axis!r}")
    if group is not None:
        if block is not None:
            raise InputError(
                f"{option('group')} gives tables in place of the scales of {option('block')}; "
                "give one of the two"
            )
        return Settings(bits, dim, None, as_count(group, option("group")), int(axis))
    block = -(-_BLOCK // dim) * dim if block is None else at_most(block, MOST_BLOCK, "block")
    if block % dim:
        raise InputError(f"{option('block')} must be a multiple of {option('dim')}, which is {dim}")
    return Settings(bits, dim, block, None, int(axis))


@shared_parameters
def restore_tensors(
    file: FilePath, output: FilePath, *, like: FilePath | None = None, threads: int | None = None
) -> Restored:
    """Write the model that a quantized file stands for, with its names, shapes, types and metadata.

    Parameters
    ----------
    file : path
        What `quantize_tensors` wrote.
    output : path
        The model, named .safetensors or .npz. A name that ends in .safetensors.index.json gives
        that index, and shards of up to 5 GB beside it.
    like : path, optional
        The original's index. Each tensor then goes to a shard of the name that it had there.
    {threads}

    Returns
    -------
    Restored

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as to:
    ...     np.savez(f"{to}/model.npz", weight=[[0.0, 2.0, 10.0, 12.0]])
    ...     _ = vqdesign.quantize_tensors(f"{to}/model.npz", f"{to}/small", 1, group=1)
    ...     _ = vqdesign.restore_tensors(f"{to}/small", f"{to}/again.npz")
    ...     with np.load(f"{to}/again.npz") as model:
    ...         print(model["weight"].tolist())
    [[1.0, 1.0, 11.0, 11.0]]
    """
    watch = Stopwatch()
    with using_threads(threads), open_model(file) as stored:
        facts = restore(stored, output, like)
    return Restored(facts=facts, stage_seconds=watch.lap("restore"))
