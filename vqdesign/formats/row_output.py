"""Write rows as they come, in bounded memory: as text, raw numbers, .npy or HDF5."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.formats.names import Names, header_line, may_be_remark
from vqdesign.formats.output import revisable, write_all, writing, zipping
from vqdesign.formats.suffixes import SEPARATORS, FilePath
from vqdesign.formats.text.writer import disambiguated, plain_rows


def write_rows(
    path: FilePath,
    kind: str,
    blocks: Iterable[Numbers],
    dataset: str,
    names: Names = None,
    axes: tuple[int, ...] | None = None,
) -> int:
    """Write at least one block, even of no rows.

    `kind` is "csv", "tsv", "raw", "npy", "h5" or "parquet".
    Returns the number of rows. Text, HDF5 and Parquet keep the `names` of the columns.
    In .npy and HDF5, the values make an array with these `axes` after its first, if any are given.
    """
    names = None if may_be_remark(names) else names
    if kind == "parquet":
        from vqdesign.formats.table_output import write_vectors

        return write_vectors(path, blocks, names)
    with writing(path) as file:
        if kind not in ("npy", "h5"):
            with zipping(path, file) as file:
                return _append(file, blocks, SEPARATORS.get(kind), names)
        first = next(blocks := iter(blocks))
        axes = first.shape[1:] if axes is None else axes
        with revisable(file) as file:
            if kind == "npy":
                return _write_npy(file, first, chain([first], blocks), axes)
            return _write_hdf5(file, first, chain([first], blocks), axes, dataset, names)


def _append(
    file: Any, blocks: Iterable[Numbers], separator: str | None = None, names: Names = None
) -> int:
    count = 0
    for block in filter(len, blocks):
        data = plain_rows(block, separator) if separator else block.ravel().view("u1")
        if separator and not count:  # not sooner: refused input must leave no header
            text = bytes(data)
            data = (
                header_line(names, separator) + text
                if names
                else disambiguated(text, block, separator)
            )
        write_all(file, data)
        count += len(block)
    return count


def _shape(count: int, like: Numbers, axes: tuple[int, ...]) -> tuple[int, ...]:
    return count * math.prod(like.shape[1:]) // math.prod(axes), *axes


def _write_npy(file: Any, like: Numbers, blocks: Iterable[Numbers], axes: tuple[int, ...]) -> int:
    def write_header(count: int) -> None:
        """numpy pads it, so that it has one length for any count."""
        file.seek(0)
        header = {"descr": like.dtype.str, "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, {**header, "shape": _shape(count, like, axes)})

    write_header(0)
    write_header(count := _append(file, blocks))
    return count


def _write_hdf5(
    file: Any,
    like: Numbers,
    blocks: Iterable[Numbers],
    axes: tuple[int, ...],
    name: str,
    names: Names,
) -> int:
    """Write the rows straight to their place in the file, and HDF5's own parts around them.

    A dataset that grows is chunked, and spooling the rows would write them twice.
    """
    from vqdesign.formats.hdf5.writer import SETTLED_BYTES, around_dataset

    def around(shape: tuple[int, ...]) -> tuple[bytes, bytes]:
        columns = names if axes == like.shape[1:] else None
        return around_dataset(name, shape, like.dtype, columns)

    blocks, first, size = iter(blocks), [], 0
    while size < SETTLED_BYTES and (block := next(blocks, None)) is not None:
        first.append(block)
        size += block.nbytes
    # Only the last block tells the true shape, and until then the `axes` are a mere claim. Any
    # large shape with as many axes gives the same start.
    large = SETTLED_BYTES, *[1] * len(axes)
    seen = large if size >= SETTLED_BYTES else _shape(sum(map(len, first)), like, axes)
    file.seek(start := len(around(seen)[0]))
    before, after = around(_shape(count := _append(file, chain(first, blocks)), like, axes))
    if len(before) != start:
        raise RuntimeError("this version of HDF5 places a dataset according to its size")
    write_all(file, after)
    file.seek(0)
    write_all(file, before)
    return count
