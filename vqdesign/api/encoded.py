"""The table that `encode` returns with `keep` or `distances`, in its input's own library."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol

from vqdesign.arrays import Floats, Indices
from vqdesign.errors import VECTORS, InputError, option
from vqdesign.formats.frames import column_names, list_column
from vqdesign.formats.indices import index_columns, kept_names, result_columns
from vqdesign.wording import listed, quoted


class Frame(Protocol):
    """A DataFrame of pandas or polars, or an Arrow table."""

    def __getitem__(self, name: Any, /) -> Any: ...

    def __len__(self) -> int: ...

    def __getattr__(self, name: str, /) -> Any: ...  # the rest depends on its library


def split_kept(x: Any, keep: Any) -> tuple[Any, list[Any]]:
    """Return the frame `x` without the columns that `keep` names, and their labels."""
    if keep is None:
        return x, []
    if (names := column_names(x)) is None:
        raise InputError(
            f"{option('keep')} needs a DataFrame or an Arrow table, whose columns have names"
        )
    if isinstance(keep, str) and keep not in names:
        keep = [item.strip() for item in keep.split(",")]
    kept = list(keep) if hasattr(keep, "__iter__") and not isinstance(keep, str) else [keep]
    for name in kept:
        if names.count(name) != 1 or kept.count(name) > 1:
            raise InputError(
                f"{option('keep')}: {name!r} must name one column, once; {VECTORS} has "
                f"{listed([quoted(str(each)) for each in names])}"
            )
    others = _select(x, [column for column, name in enumerate(names) if name not in kept])
    alone = (_select(x, [names.index(name)]) for name in kept)
    lists = [column for column in alone if list_column(column, VECTORS)]
    # The only column of lists is the vector, kept or not, as a design on the same frame saw it.
    return (lists[0] if len(lists) == 1 and not list_column(others, VECTORS) else others), kept


def encoded_table(x: Any, kept: Sequence[Any], indices: Indices, errors: Floats | None) -> Frame:
    """Return the `kept` columns of `x`, then the indices and any errors."""
    results = result_columns(indices, errors)
    names = kept_names(list(map(str, kept)))
    if hasattr(x, "iloc"):
        own = {name: x[label].array for name, label in zip(names, kept, strict=True)}
        return sys.modules["pandas"].DataFrame(own | results, index=x.index)
    columns = {name: x[label] for name, label in zip(names, kept, strict=True)} | results
    if type(x).__module__.startswith("polars."):
        return sys.modules["polars"].DataFrame(columns)
    import pyarrow

    return pyarrow.table(columns)


def only_indices(table: Any) -> Any:
    """Return the columns of indices of such a table. Anything else is returned as it is."""
    columns = index_columns(list(map(str, column_names(table) or ())))
    return _select(table, columns) if columns else table


def _select(frame: Any, columns: list[int]) -> Any:
    if hasattr(frame, "iloc"):
        return frame.iloc[:, columns]
    names = column_names(frame) or []
    return frame.select([names[column] for column in columns])
