"""Files of several named arrays, such as .npz and safetensors: choose one, and its weights."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vqdesign.errors import InputError, option
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.table import Piece, RowCursor, StoredArray, Table, array_table, is_real
from vqdesign.wording import listed, quoted


def bundle_table(name: str, arrays: Mapping[str, StoredArray], options: ReadOptions) -> Table:
    """Open the array that --dataset names, or else `train`, the only matrix or the only list."""
    others = {key: array for key, array in arrays.items() if key != options.weights}
    key = options.dataset or _default_array(name, others)
    if key not in arrays:
        raise InputError(f"{name}: has no array {quoted(key)}; {_listing(arrays)}")
    table = array_table(f"{name}, array {quoted(key)}", *arrays[key], options.dim, options.dtype)
    table.beside = arrays.get
    if not options.dataset and key != "train" and len(others) > 1:
        table.notes.append(f"chosen among {listed(list(map(quoted, others)))}")
    if options.weights and options.weights in arrays:
        return with_weights(table, options.weights, arrays[options.weights])
    if options.weights and not table.names and not options.weights.isdecimal():
        raise InputError(
            f"{name}: {option('weights')}: has no array {quoted(options.weights)}; "
            f"{_listing(arrays)}"
        )
    return table


def _default_array(name: str, arrays: Mapping[str, StoredArray]) -> str:
    # An array of a type that cannot be read still counts: it may be the one that was meant.
    numbers = {key: array for key, array in arrays.items() if array.dtype.kind not in "SUMm"}
    matrices = [key for key, array in numbers.items() if array.shape[1:] or array.dtype.names]
    lists = [key for key, array in numbers.items() if array.shape]
    for choice in (list({"train"} & set(arrays)), matrices, lists):
        if len(choice) == 1:
            return choice[0]
    if not lists:
        raise InputError(f"{name}: holds no array of numbers")
    raise NeedsOption(f"{name}: {_listing(arrays)}", f"choose one with {option('dataset')}")


def _listing(arrays: Mapping[str, StoredArray]) -> str:
    shapes = [f"{k!r} ({' x '.join(map(str, a.shape)) or 'one value'})" for k, a in arrays.items()]
    return f"it holds {listed(shapes) or 'none'}"


def check_beside(table: Table, parameter: str, key: str, array: StoredArray) -> None:
    """Refuse an array that does not have one value for each row of `table`."""
    if array.shape[:1] != (table.length,) or math.prod(array.shape) != table.length:
        raise InputError(
            f"{table.name}: {option(parameter)} needs one value for each of its {table.length} "
            f"rows, but {quoted(key)} has the shape {array.shape}"
        )


def with_weights(table: Table, key: str, weights: StoredArray) -> Table:
    """Give each piece of `table` its run of the array `weights`, which is named `key`."""
    check_beside(table, "weights", key, weights)
    if not is_real(weights.dtype):
        raise InputError(f"{table.name}: {option('weights')}: {quoted(key)} does not hold numbers")

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        cursor = RowCursor(weights.blocks(run or range(table.length)))
        for piece in table.read(columns, run):
            yield piece._replace(weights=cursor.take(len(piece.values)))

    return replace(table, read=read, weighted=True)
