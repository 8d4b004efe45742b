"""Name files as a training set, so that a large one is streamed and never loaded."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

from vqdesign.data.named import Origin, named_set
from vqdesign.data.training import TrainingSet
from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.pictures.layout import as_block
from vqdesign.formats.reading import InputColumns, heading_of
from vqdesign.formats.shards import Shards, open_shards
from vqdesign.formats.suffixes import FilePath

if TYPE_CHECKING:
    from distributed import Client


def files(
    paths: FilePath | Sequence[FilePath],
    *,
    scheduler: FilePath | Client | None = None,
    columns: str | None = None,
    dataset: str | None = None,
    weights: str | None = None,
    dim: int | None = None,
    dtype: str | None = None,
    header: bool | None = None,
    by_position: bool = False,
    block: str | int | tuple[int, int] | None = None,
) -> TrainingSet | Shards:
    """Name files of vectors, to give to `design`, `evaluate` and others in place of an array.

    A large set is then read in passes, and never loaded whole. The order of its rows is lost, so
    `encode` does not take it.

    Parameters
    ----------
    paths : path or list of paths
        Several files are one set.
    scheduler : str or distributed.Client, optional
        Run the passes on Dask: an address, a scheduler file or a client.
    columns : str, optional
        The columns that make a vector, by name or by number from 1, as in "red,green" or "2-5".
    dataset : str, optional
        The array to read, in a file that holds several.
    weights : str, optional
        The column or dataset that holds each row's weight.
    dim : int, optional
        Cut the numbers into vectors of this length.
    dtype : str, optional
        The type of the numbers in a raw file, such as "float32".
    header : bool, optional
        Whether the first line of text names the columns, where that is not clear.
    by_position : bool, default False
        Ignore the names of the columns, and match them in order.
    block : str or pair of int, optional
        Make a vector of each block of a picture, as "4x8" or (4, 8): its height, then its width.
        By default, each pixel is one.

    Returns
    -------
    a set of vectors
        Only to pass as `x` or `validate`.

    Examples
    --------
    >>> np.save("monday.npy", [[0.0], [10.0]])
    >>> np.save("tuesday.npy", [[2.0], [12.0]])
    >>> vqdesign.design(vqdesign.files(["monday.npy", "tuesday.npy"]), 2).codebook.tolist()
    [[1.0], [11.0]]
    """
    listed = [paths] if isinstance(paths, str | PathLike) else list(paths)
    if not listed:
        raise InputError("files: need at least one")
    sides = None if block is None else as_block(block)
    options = ReadOptions(columns, dataset, weights, dim, dtype, header, by_position or None, sides)
    earlier: list[InputColumns] = []
    opened = open_shards(listed, options, None, earlier, scheduler)
    return named_set(opened, heading_of(earlier), Origin(listed, options))
