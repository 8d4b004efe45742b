"""Numbers as rows of text, in the shortest digits that read back as the same numbers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.text.layout import SAMPLE_ROWS, find_layout
from vqdesign.kernels.pool import map_blocks

# pyarrow is several times as fast as `repr`, but takes as long to import as these values do.
_FEW_VALUES = 30_000
_BLOCK_VALUES = 1 << 16


def plain_rows(matrix: Numbers, separator: str = ",") -> bytes:
    """Return rows in which a whole number has no decimal point."""
    return _in_blocks(matrix, separator, _lines)


def opening_rows(matrix: Numbers, separator: str) -> bytes:
    """As `plain_rows`, but with points in the first row if it would not read back without."""
    text = plain_rows(matrix, separator)
    if matrix.dtype.kind != "f" or b"." in (first := text[: text.index(b"\n")]):
        return text
    top = plain_rows(matrix[:SAMPLE_ROWS], separator).decode().splitlines(keepends=True)
    with suppress(InputError):
        layout = find_layout("", top, ReadOptions())
        if layout.names is None and layout.width == matrix.size // len(matrix):
            return text
    return python_rows(matrix[:1], separator) + text[len(first) + 1 :]


def python_rows(matrix: Numbers, separator: str = ",") -> bytes:
    """Return rows as `repr` spells them. With its points, no first row is taken for a header."""
    if matrix.size > _FEW_VALUES and matrix.dtype == np.float64:
        return _in_blocks(matrix, separator, _python_lines)
    return "".join(separator.join(map(repr, row)) + "\n" for row in matrix.tolist()).encode()


def _in_blocks(matrix: Numbers, separator: str, spell: Callable[[Numbers], Any]) -> bytes:
    """`spell` gives each value a line of its own, which is quicker than a column at a time."""
    width = matrix.size // len(matrix)

    def rows(start: int, stop: int) -> Any:
        text = np.array(np.frombuffer(spell(matrix[start:stop].ravel()), np.uint8))
        ends = np.flatnonzero(text == ord("\n")).reshape(-1, width)
        text[ends[:, :-1]] = ord(separator)
        return text

    return b"".join(map_blocks(rows, len(matrix), _BLOCK_VALUES // width + 1))


def _lines(values: Numbers) -> Any:
    import pyarrow as pa
    from pyarrow import csv

    # Built from a buffer, as `pa.array` would import pandas.
    number, sink = pa.from_numpy_dtype(values.dtype), pa.BufferOutputStream()
    column = pa.Array.from_buffers(number, len(values), [None, pa.py_buffer(values)])
    csv.write_csv(
        pa.Table.from_arrays([column], [""]), sink, csv.WriteOptions(include_header=False)
    )
    return sink.getvalue()


def _python_lines(values: Numbers) -> bytes:
    """The two differ only in whole numbers, and in when and how they write an exponent."""
    lines, sizes = _lines(values).to_pybytes().split(b"\n"), np.abs(values)
    differ = np.flatnonzero((sizes < 1e-4) | (sizes >= 1e9) | (values == np.floor(values)))
    for place, value in zip(differ.tolist(), values[differ].tolist(), strict=True):
        lines[place] = b"%r" % value
    return b"\n".join(lines)
