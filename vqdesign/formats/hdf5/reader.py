"""Read HDF5: plain datasets, and those of MATLAB 7.3, ann-benchmarks and pandas."""

import errno
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import h5py
import numpy as np

from vqdesign.errors import InputError, option
from vqdesign.formats.bundles import with_weights
from vqdesign.formats.hdf5.datasets import slices, text_attribute
from vqdesign.formats.hdf5.netcdf import Packing, check_length, coordinate_names, is_dimension
from vqdesign.formats.hdf5.pandas import pandas_table
from vqdesign.formats.hdf5.storage import PIPED, Storage
from vqdesign.formats.hdf5.writer import check_version
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.stamp import Stamp
from vqdesign.formats.stream import Stream
from vqdesign.formats.table import (
    Piece,
    StoredArray,
    Table,
    array_table,
    column_label,
    is_real,
    is_untyped_pair,
)
from vqdesign.wording import listed, quoted

_RENAMED = "_nc4_non_coord_"  # NetCDF puts this before a variable that has a dimension's name


def open_hdf5(stream: Stream) -> h5py.File:
    """Open `stream` for reading, until the stream itself is closed."""
    try:
        try:
            file = h5py.File(stream.path or stream.spooled(), "r")
        except OSError as error:
            # File systems that cannot lock say so by many codes. Any other fault will recur.
            if error.errno in (None, errno.EAGAIN) or not stream.path:
                raise
            file = h5py.File(stream.path, "r", locking=False)
    except OSError as error:
        if error.errno == errno.EAGAIN:
            raise InputError(
                f"{stream.name}: another program is writing it; wait until that has closed it"
            ) from error
        raise
    check_version(stream.name, stream.resources.enter_context(file))
    return file


def hdf5_table(stream: Stream, options: ReadOptions) -> Table:
    file = open_hdf5(stream)
    if text_attribute(file, "type") == "sparse":
        raise InputError(f"{stream.name}: is a sparse ann-benchmarks set; save dense vectors")
    try:
        found, lost = _contents(file)
    except (RuntimeError, KeyError) as error:
        raise InputError(f"{stream.name}: the HDF5 file is damaged ({error})") from error

    def get(path: str) -> Any:
        for link in lost:
            if f"{path.strip('/')}/".startswith(f"{link}/"):
                raise InputError(f"{stream.name}: {quoted(link)} {lost[link]}")
        return found[path] if path in found else file.get(path)

    weights = get(options.weights) if options.weights else None
    if not isinstance(weights, h5py.Dataset):
        weights = None
    others = {path: node for path, node in found.items() if node != weights}
    train = "train" if not options.dataset and get("train") in others.values() else None
    for link in () if options.dataset or train else lost:  # it may have been the one to choose
        raise NeedsOption(
            f"{stream.name}: {quoted(link)} {lost[link]}", f"or give {option('dataset')}"
        )
    path = options.dataset or train or _default_dataset(stream.name, others)
    node = get(path)
    if node is None or not (isinstance(node, h5py.Dataset) or _is_pandas(node)):
        raise InputError(f"{stream.name}: has no dataset {quoted(path)}; {_listing(found)}")
    name = f"{stream.name}, dataset {quoted(path)}"
    nodes = [node] if weights is None else [node, weights]
    linked = cache(lambda: _check_storage(name, nodes, stream))
    if not _is_pandas(node) and not node.size:
        linked()  # a virtual dataset can be empty for want of its first source
    table = pandas_table(name, node) if _is_pandas(node) else _table(name, node, options)
    if not options.dataset and not train and len(others) > 1:
        table.notes.append(f"chosen among {listed(list(map(quoted, others)))}")
    if (distance := text_attribute(file, "distance")) not in (None, "euclidean"):
        table.notes.append(f"its distance is {distance!r}, but rows are used as they are stored")
    if weights is not None:
        table = with_weights(table, weights.name, _weights_array(name, weights))
    elif options.weights and not table.names and not options.weights.isdecimal():
        raise InputError(
            f"{stream.name}: {option('weights')}: has no dataset {quoted(options.weights)}; "
            f"{_listing(found)}"
        )

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        if run is None:  # a run is read under the stamps that `linked` gave earlier
            for stamp in linked():
                stream.resources.enter_context(stamp.unchanged())
        return table.read(columns, run)

    def beside(path: str) -> StoredArray | None:
        other = get(path)
        if not isinstance(other, h5py.Dataset) or not other.shape:
            return None
        Storage(name, stream.resources).check(other, filled=False)
        return StoredArray(other.shape, other.dtype, lambda run: slices(name, [other], run)[0])

    ours = dict(file.attrs) if text_attribute(file, "format") == "vqdesign" else {}
    return replace(table, read=read, linked=linked, beside=beside, attributes=ours)


def _check_storage(name: str, nodes: list[Any], stream: Stream) -> tuple[Stamp, ...]:
    """Refuse datasets that are not all there, and return the stamps of their files."""
    storage = Storage(name, stream.resources)
    for node in nodes:
        filled = False
        if isinstance(node, h5py.Dataset) and is_real(node.dtype):
            check_length(name, node)
            # Cells that read as missing are refused one by one, and only in the chosen columns.
            blank = Packing(name, node).unpacked(np.full(1, node.fillvalue, node.dtype))
            filled = bool(np.isnan(blank[0]))
        storage.check(node, filled=filled)
    return tuple(storage.stamps)


def _is_pandas(node: Any) -> bool:
    return isinstance(node, h5py.Group) and "pandas_type" in node.attrs


def _contents(file: h5py.File) -> tuple[dict[str, Any], dict[str, str]]:
    """Return, by path, whatever could hold vectors, and what is wrong with each broken link."""
    found: dict[str, Any] = {}
    lost: dict[str, str] = {}
    seen, groups = {file["/"]}, [("", file["/"])]  # a link is one more name for the same thing
    for folder, group in groups:
        for link in group.id:
            path = folder + link.decode(errors="replace").removeprefix(_RENAMED)
            external = group.id.links.get_info(link).type == h5py.h5l.TYPE_EXTERNAL
            if external and file.driver == "fileobj":
                lost[path] = PIPED
                continue
            try:
                node = group.get(link)
            except (RuntimeError, OSError):  # as for a link that leads back to itself
                node = None
            if node is None and external:
                other, inner = map(os.fsdecode, group.id.links.get_val(link))
                lost[path] = (
                    f"is a link to {inner!r} in {other!r}, which is missing or cannot be opened; "
                    "put that beside this file"
                )
            elif node is None and path == "train":
                lost[path] = "is a link to nothing; restore what it led to"
            if node is None or node in seen or path in ("#refs#", "#subsystem#"):
                continue
            seen.add(node)
            if _is_pandas(node) or (isinstance(node, h5py.Dataset) and _holds_numbers(node)):
                found[path] = node
            elif isinstance(node, h5py.Group) and "MATLAB_sparse" not in node.attrs:
                groups.append((f"{path}/", node))
    return found, lost


def _holds_numbers(dataset: h5py.Dataset) -> bool:
    if "MATLAB_empty" in dataset.attrs or "MATLAB_object_decode" in dataset.attrs:
        return False
    if (
        text_attribute(dataset, "MATLAB_class") == "char"
        or not dataset.shape
        or is_dimension(dataset)
    ):
        return False
    dtype = dataset.dtype
    return is_real(dtype.base) or is_untyped_pair(dtype) or dtype.kind == "c" or bool(dtype.names)


def _shape(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Return the shape that the file's writer saw. A MATLAB row or column is a flat list."""
    if "MATLAB_class" not in dataset.attrs:
        return dataset.shape + dataset.dtype.shape
    return (dataset.size,) if dataset.size in dataset.shape else dataset.shape[::-1]


def _default_dataset(name: str, found: dict[str, Any]) -> str:
    coordinates = coordinate_names(found.values())
    data = {path: node for path, node in found.items() if path.split("/")[-1] not in coordinates}
    matrices = [
        path
        for path, node in (data or found).items()
        if _is_pandas(node) or node.dtype.names or len(_shape(node)) > 1
    ]
    longer = [path for path, node in (data or found).items() if _is_pandas(node) or node.size > 1]
    for choice in (matrices, longer, data or found):
        if len(choice) == 1:
            return next(iter(choice))
    if not found:
        raise InputError(f"{name}: holds no dense array of numbers")
    raise NeedsOption(f"{name}: {_listing(found)}", f"choose one with {option('dataset')}")


def _listing(found: dict[str, Any]) -> str:
    shapes = [
        f"{path!r} ({'pandas' if _is_pandas(node) else ' x '.join(map(str, _shape(node)))})"
        for path, node in found.items()
    ]
    return f"it holds {listed(shapes) or 'no dense array of numbers'}"


def _table(name: str, dataset: h5py.Dataset, options: ReadOptions) -> Table:
    if not _holds_numbers(dataset):
        raise InputError(f"{name}: is not an array of numbers")
    shape, matlab = _shape(dataset), "MATLAB_class" in dataset.attrs
    axis = dataset.ndim - 1 if matlab else 0
    if matlab and len(shape) == 1:
        axis = dataset.shape.index(dataset.size)

    packing = Packing(name, dataset)

    def blocks(run: range) -> Iterator[Any]:
        for block in slices(name, [dataset], run, axis)[0]:
            yield packing.unpacked(block.T if matlab else block)

    table = array_table(name, shape, dataset.dtype.base, blocks, options.dim, options.dtype)
    if packing.scaling:
        table.notes.append(f"its values are unpacked by {' and '.join(packing.scaling)}")
    if matlab and len(shape) > 1:
        table.notes.append(f"each row of MATLAB's {' x '.join(map(str, shape))} array is a vector")
    if "columns" in dataset.attrs and np.shape(names := dataset.attrs["columns"]) == (table.width,):
        table.names = [
            x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in names
        ]

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        for piece in table.read(columns, run):
            if piece.values.dtype.kind == "f" and np.isnan(piece.values.min(initial=0)):
                row, column = np.argwhere(np.isnan(piece.values))[0].tolist()
                label = column_label(columns[column], table.names)
                raise packing.refusal(f"{name}, {piece.place(row)}, {label}")
            yield piece

    return replace(table, read=read) if packing.marks else table


def _weights_array(name: str, weights: h5py.Dataset) -> StoredArray:
    """One row, as MATLAB and others may store a list, serves as well as one column."""
    shape, packing = weights.shape or (), Packing(name, weights)
    is_list = weights.size in shape

    def blocks(run: range) -> Iterator[Any]:
        return map(packing.unpacked, slices(name, [weights], run, shape.index(weights.size))[0])

    return StoredArray((weights.size,) if is_list else shape, weights.dtype, blocks)
