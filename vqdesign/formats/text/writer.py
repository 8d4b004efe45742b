"""Numbers as rows of text, in the shortest digits that read back as the same numbers."""

import io
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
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


def disambiguated(text: bytes, matrix: Numbers, separator: str) -> bytes:
    """Return `text`, the rows of `matrix`, with a first row that cannot be taken for a header.

    Few need a change: points, as in 0.0,1.0, or failing that an exponent, as in 400.0e0,410.0.
    """
    first = matrix[:1].ravel()
    if matrix.dtype.kind != "f" or not (np.signbit(first[0]) or (first[1:] > first[:-1]).all()):
        return text
    own, *later = (line.decode() for line in islice(io.BytesIO(text), SAMPLE_ROWS))
    pointed = separator.join(map(repr, first.tolist())) + "\n"
    for line in (own, pointed, pointed.replace(separator, "e0" + separator, 1)):
        with suppress(InputError):
            layout = find_layout("", [line, *later], ReadOptions())
            if layout.first_line == 1 and layout.width == len(first) and not layout.excluded:
                return text if line == own else line.encode() + text[len(own) :]
    return text


def python_rows(matrix: Numbers, separator: str = ",") -> bytes:
    """Return rows as `repr` spells them."""
    if matrix.size > _FEW_VALUES and matrix.dtype == np.float64:
        return _in_blocks(matrix, separator, _python_lines)
    return "".join(separator.join(map(repr, row)) + "\n" for row in matrix.tolist()).encode()


def _in_blocks(matrix: Numbers, separator: str, spell: Callable[[Numbers], Any]) -> bytes:
    """Format blocks in parallel. `spell` puts each value on a line, and these are then joined."""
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
    """Spell values as `repr` does. pyarrow differs only in whole numbers and in exponents."""
    lines, sizes = _lines(values).to_pybytes().split(b"\n"), np.abs(values)
    differ = np.flatnonzero((sizes < 1e-4) | (sizes >= 1e9) | (values == np.floor(values)))
    for place, value in zip(differ.tolist(), values[differ].tolist(), strict=True):
        lines[place] = b"%r" % value
    return b"\n".join(lines)
