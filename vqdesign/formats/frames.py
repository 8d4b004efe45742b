"""Vectors that a DataFrame, an Arrow table or one of their columns holds as lists."""

from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.wording import listed, quoted

_FIRST_ROWS = 16


def column_names(frame: Any) -> list[Any] | None:
    """Return the labels of a frame of pandas or polars, or of an Arrow table."""
    names = frame.column_names if hasattr(type(frame), "column_names") else None
    names = getattr(frame, "columns", None) if names is None else names
    return None if names is None else list(names)


def list_column(x: Any, what: str) -> tuple[Any, int, str] | None:
    """Return the only column of lists in `x`, their length, and how a message calls it."""
    names = column_names(x)
    if hasattr(x, "iloc") and names is not None:
        others = [c for c, dtype in enumerate(x.dtypes) if dtype.kind not in "biuf"]
        columns = {column: x.iloc[:, column] for column in others}
    elif names is not None and hasattr(x, "__arrow_c_stream__") and hasattr(x, "slice"):
        columns = {column: x[name] for column, name in enumerate(names) if names.count(name) == 1}
    elif isinstance(x, np.ndarray) or hasattr(x, "iloc"):
        columns = {0: x} if x.ndim == 1 and x.dtype.kind == "O" else {}
    else:
        is_arrow = hasattr(x, "__arrow_c_stream__") or hasattr(x, "__arrow_c_array__")
        columns = {0: x} if is_arrow and names is None and hasattr(x, "slice") else {}
    widths = {column: width for column, cells in columns.items() if (width := _width(cells))}
    if not widths:
        return None
    column, *more = widths
    if names is None:
        return x, widths[column], ""
    labels = [quoted(str(names[each])) for each in widths]
    if more:
        raise InputError(
            f"{what}: the columns {listed(labels)} all hold lists; pass one, as frame[{labels[0]}]"
        )
    if any(str(name).casefold() == "weight" for c, name in enumerate(names) if c != column):
        raise InputError(
            f"{what}: column 'weight' could be the rows' weights; pass frame[{labels[0]}] as the "
            "vectors, and any weights apart"
        )
    return columns[column], widths[column], f", column {labels[0]}"


def list_rows(x: Any, what: str, first_row: int = 0) -> Numbers | None:
    """Return the (n, d) matrix of the only column of lists in `x`, if it has one."""
    if (found := list_column(x, what)) is None:
        return None
    from vqdesign.formats.arrow_columns import BadCell, list_matrix

    (cells, width, label), blocks = found, list[Numbers]()
    if (chunks := _chunks(cells)) is None:
        raise InputError(f"{what}{label}: need a flat list of numbers in every row")
    for chunk in chunks:
        try:
            blocks.append(list_matrix(chunk, width))
        except BadCell as fault:
            row = first_row + sum(map(len, blocks)) + fault.row
            raise InputError(f"{what}, row {row}{label}: {fault.problem}") from None
    return np.concatenate(blocks) if blocks[1:] else blocks[0]


def _width(cells: Any) -> int | None:
    from vqdesign.formats.arrow_columns import list_width

    chunks = _chunks(getattr(cells, "iloc", cells)[:_FIRST_ROWS])
    return list_width(chunks[0]) if chunks else None


def _chunks(cells: Any) -> list[Any] | None:
    """Return a column as Arrow arrays that are not empty, or None if it has no one type."""
    import pyarrow as pa

    try:
        if hasattr(cells, "to_arrow"):
            cells = cells.to_arrow()
        elif not isinstance(cells, pa.Array | pa.ChunkedArray):
            try:
                cells = pa.array(cells, from_pandas=True)
            except pa.ArrowException:  # as for tensors, or arrays of several types
                lists = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
                cells = pa.array(lists, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return None
    return list(filter(len, getattr(cells, "chunks", [cells])))
