"""Bring what a caller passes into a code's order of columns, by the rule in formats/names.py."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.columns import as_column_weights
from vqdesign.data.validation import as_matrix
from vqdesign.errors import VECTORS, InputError, either, option
from vqdesign.formats.frames import column_names, list_column
from vqdesign.formats.names import (
    Heading,
    Named,
    NamedRows,
    Names,
    as_names,
    column_order,
    permutation,
)
from vqdesign.formats.pictures.layout import per_column
from vqdesign.wording import listed, quoted


def names_of(x: Any) -> Names:
    """Return the names of the columns of files, a DataFrame or an Arrow table."""
    if isinstance(x, Named):
        return x.heading.names
    names = column_names(x)
    return None if names is None or list_column(x, VECTORS) else as_names(names)


def file_of(x: Any) -> str | None:
    """Return the file that named the columns, if one did."""
    return x.heading.file if isinstance(x, Named) else None


def as_rows(x: Any, what: str = VECTORS) -> NamedRows:
    if isinstance(x, NamedRows):
        return x
    if isinstance(x, Named):
        raise InputError(
            f"{what}: vqdesign.files() does not keep the rows' order; give an array, or a picture "
            "from vqdesign.read_picture()"
        )
    return NamedRows(as_matrix(x, what), Heading(names_of(x)))


def sized(x: Any) -> Any:
    """Return rows, files or a source with its names and its `d`, and with no row sorted yet."""
    from vqdesign.api.datasets import as_dataset
    from vqdesign.data.dataset import Dataset
    from vqdesign.formats.shards import Shards  # here, so that decoding loads no compiler

    if isinstance(x, str):
        return as_dataset(x)  # which refuses it
    return x if isinstance(x, Dataset | Shards) else as_rows(x)


def in_order(
    x: Any, wanted: Names, what: str = VECTORS, other: str = "the code", renamed: bool = False
) -> Any:
    """Return `x` with its columns in the `wanted` order. The rest is as for `column_order`."""
    what = file_of(x) or what
    if (order := column_order(names_of(x), wanted, what, other, renamed)) is None:
        return x.rows if isinstance(x, NamedRows) else x
    named = x if isinstance(x, Named) else as_rows(x, what)
    if named.heading.partial:
        raise InputError(
            f"{what}: some inputs name their columns in another order than {other} does, and "
            "some name none, so those could be in either order; give each input a header"
        )
    return named.take(order)


def weights_for(given: Any, d: int, names: Names, reordered: bool = False) -> Floats:
    """Return column weights in the order of `names`, from a list, a mapping or a pandas Series.

    If the vectors are `reordered` to suit a code, a list could follow either of them.
    """
    keys = list(given.keys()) if hasattr(given, "keys") else None
    values = list(given.values()) if isinstance(given, Mapping) else given
    if not isinstance(given, Mapping) and (as_names(keys) is None or names is None):
        in_turn = as_matrix(values, option("column_weights")).ravel().tolist()
        weights = as_column_weights(per_column(in_turn, names), d)
        if reordered and names and np.ptp(weights):
            example = either(
                f"{{{quoted(names[0])}: 2, {quoted(names[1])}: 1}}",
                quoted(f"{names[0]}=2,{names[1]}=1"),
            )
            raise InputError(
                "the vectors and the code have their columns in different orders, so the column "
                f"weights could follow either; name each, as in {example}"
            )
        return weights
    if names is None:
        raise InputError(
            f"{option('column_weights')}: the columns have no names; list the weights in order"
        )
    if (order := permutation(list(map(str, keys or ())), names)) is None:
        raise InputError(
            f"{option('column_weights')}: need one for each of {listed(list(map(quoted, names)))}"
        )
    return as_column_weights(values, d)[order]
