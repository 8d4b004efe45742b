"""Turn what a caller passes into checked arrays."""

import operator
import sys
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import LARGEST, SMALLEST, Floats, Numbers
from vqdesign.errors import VECTORS, InputError, element, option, position
from vqdesign.formats.columns import weight_columns
from vqdesign.formats.frames import list_rows
from vqdesign.formats.identifiers import COUNTS_ROWS, find_identifier
from vqdesign.formats.suffixes import is_picture_name
from vqdesign.formats.table import piece_rows
from vqdesign.wording import quoted


def as_reals(values: ArrayLike, what: str) -> Numbers:
    # No array is masked unless numpy.ma has been imported, which is slow.
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        raise InputError(f"{what}: some values are masked; remove or fill them")
    if "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor):
        values = _from_torch(values)
    try:
        array = np.asarray(values)
        if array.dtype.type.__module__ == "ml_dtypes":  # bfloat16 and smaller, which float32 holds
            array = array.astype(np.float32, casting="safe")
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        listed = isinstance(values, list | tuple | np.ndarray)
        need = (
            "numbers, in rows of equal length"
            if listed
            else f"an array, not {type(values).__name__}"
        )
        raise InputError(f"{what}: need {need}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what}: need real numbers, not {array.dtype}")
    return array


def is_image(values: Any) -> bool:
    """Whether it is a Pillow image. That needs no import, since its maker has done one."""
    return "PIL.Image" in sys.modules and isinstance(values, sys.modules["PIL.Image"].Image)


def _from_torch(tensor: Any) -> Any:
    """NumPy takes no tensor that tracks gradients, or is of bfloat16."""
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return tensor.detach().float() if narrow else tensor.detach()


def as_matrix(values: ArrayLike, what: str = VECTORS, first_row: int = 0) -> Numbers:
    """Return `values` as an (n, d) array of their own real type. A flat list has d = 1.

    Of a table with one column of lists, that column is the array.
    """
    if (lists := list_rows(values, what, first_row)) is not None:
        return lists
    # NumPy would make a vector of each line of a Pillow image, even of indices to its palette.
    if is_image(values) or (isinstance(values, str | PathLike) and is_picture_name(values)):
        raise InputError(f"{what}: is a picture; cut it into vectors with vqdesign.read_picture()")
    array = as_reals(values, what)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{what}: need a non-empty (n, d) array, not shape {array.shape}")
    array = array.reshape(len(array), -1)
    if what in (VECTORS, "queries", option("validate")) and hasattr(values, "columns"):
        names = [str(name) for name in values.columns]
        _check_frame(names, array, what)
        if array.dtype.kind == "f":  # now, while the columns still have their names
            check_range(array, first_row, what, names)
    return array


def _check_frame(names: list[str], rows: Numbers, what: str) -> None:
    """A DataFrame often has columns that describe its rows, and are no coordinates."""
    found = find_identifier(rows[: piece_rows(rows.shape[1])], names)
    weights = weight_columns(names)
    if found := found or next(((column, "could be the rows' weights") for column in weights), None):
        renaming = "" if found[1] == COUNTS_ROWS else "under another name, or "
        raise InputError(
            f"{what}: column {quoted(names[found[0]])} {found[1]}; leave it out with "
            f"frame.drop(columns=...), or keep it as a coordinate {renaming}with "
            "frame.to_numpy(), which drops the names"
        )


def as_doubles(array: Numbers) -> Floats:
    """Return `array` as the one array type that kernels are compiled for, copied if need be."""
    return np.require(array, np.float64, ["C", "W", "A", "E"])


def check_range(
    block: Numbers, first_row: int = 0, what: str = VECTORS, names: list[str] | None = None
) -> None:
    """Refuse NaN, infinity and values too large to square, naming the first."""
    if float(block.min()) >= -LARGEST and float(block.max()) <= LARGEST:
        return
    row, column = np.argwhere(~(np.abs(block) <= np.float64(LARGEST)))[0]
    where = element(what, first_row + row, column, block.shape[1])
    if names:
        where = f"{what}, row {position(first_row + row)}, column {quoted(names[column])}"
    raise InputError(
        f"{where}: {block[row, column]} is not a "
        f"number between {-LARGEST:g} and {LARGEST:g}; remove the row or rescale the data"
    )


def as_vectors(values: ArrayLike, what: str = VECTORS) -> Floats:
    """Return `values` as a checked (n, d) float64 array."""
    array = as_doubles(as_matrix(values, what))
    check_range(array, what=what)
    return array


def as_weights(values: ArrayLike, rows: int) -> Floats:
    """Return one checked, non-negative weight for each of `rows` rows."""
    array = as_reals(values, "weights")
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(f"weights: need one for each of {rows} rows, not shape {array.shape}")
    weights = as_doubles(array.reshape(rows))
    if (bad := np.flatnonzero(~((weights >= 0) & (weights <= LARGEST)))).size:
        raise InputError(
            f"{element('weights', bad[0])}: {weights[bad[0]]} is not between 0 and {LARGEST:g}; "
            "correct it or remove the row"
        )
    if weights.max() == 0:
        raise InputError("weights: all are zero; give at least one row a positive weight")
    if weights.max() < SMALLEST:
        raise InputError(f"weights: all are below {SMALLEST:g}; rescale them")
    return weights


def as_count(value: Any, what: str) -> int:
    """Return `value` as a whole number of at least 1."""
    try:
        count = operator.index(value)
    except TypeError:
        count = 0
    if count < 1:
        raise InputError(f"{what} must be a whole number of at least 1, not {value!r}")
    return count
