"""Name files as a training set, so that a large one is streamed and never loaded."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from vqdesign.data.named import named_set
from vqdesign.data.training import TrainingSet
from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import Precedent, heading_of
from vqdesign.formats.shards import Shards, open_shards
from vqdesign.formats.suffixes import FilePath


def files(
    paths: FilePath | Sequence[FilePath],
    *,
    scheduler: Any = None,
    columns: str | None = None,
    dataset: str | None = None,
    weights: str | None = None,
    dim: int | None = None,
    dtype: str | None = None,
    header: bool | None = None,
    by_position: bool = False,
) -> TrainingSet | Shards:
    """Return the rows of one or more files, to give to `design`, `evaluate` and others as `x`.

    scheduler: run the passes on Dask: an address, a scheduler file or a `distributed.Client`.
    The other arguments are the commands' input options of the same names.
    """
    listed = [paths] if isinstance(paths, str | PathLike) else list(paths)
    if not listed:
        raise InputError("files: need at least one")
    options = ReadOptions(columns, dataset, weights, dim, dtype, header, by_position or None)
    earlier: list[Precedent] = []
    opened = open_shards(listed, options, None, earlier, scheduler)
    return named_set(opened, heading_of(earlier))
