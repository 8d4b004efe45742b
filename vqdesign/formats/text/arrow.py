"""The one call of pyarrow's parser, which rounds correctly, and the columns that it returns."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from vqdesign.arrays import Floats
from vqdesign.formats.text.cells import NUMBER_LIKE_PATTERN, is_numeric_text


def parse_csv(
    chunk: bytes,
    width: int,
    separator: str,
    decimal: str,
    numbers: list[int],
    texts: list[int],
    blanks: bool,
) -> pa.Table | None:
    """Return the columns `numbers` and then `texts`, each named by its index.

    Returns None unless every line has `width` cells and those numbers or, if `blanks`, is empty.
    """
    types = {str(column): pa.float64() for column in numbers}
    types |= {str(column): pa.binary() for column in texts}
    names = list(map(str, range(width)))
    # Small blocks reuse their memory, but each costs time for each column, and ends in no quote.
    block = len(chunk) + 1 if b'"' in chunk else min(max(1 << 20, width << 14), 1 << 30)
    try:
        return pa.csv.read_csv(
            pa.BufferReader(chunk),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            pa.csv.ParseOptions(delimiter=separator, ignore_empty_lines=blanks),
            pa.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[],
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None


def parse_cells(chunk: bytes, width: int, separator: str, columns: list[int]) -> pa.Table | None:
    """Return these columns as text, exactly as written. An empty cell with no quotes is null."""
    types = {str(column): pa.string() for column in columns}
    names = list(map(str, range(width)))
    try:
        return pa.csv.read_csv(
            pa.BufferReader(chunk),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(chunk) + 1),
            pa.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pa.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        return None


def text_column(cells: list[bytes | None]) -> pa.Array:
    return pa.array(cells, pa.binary()).view(pa.string())


def as_matrix(table: pa.Table, width: int) -> Floats:
    """Return the first `width` columns. Their own `to_numpy` would take 0.3 s to import pandas."""
    if not (table.num_rows and width):
        return np.empty((table.num_rows, width))
    return table.select(range(width)).combine_chunks().to_batches()[0].to_tensor().to_numpy()


def holds_anything(column: pa.ChunkedArray) -> bool:
    return any(part.total_values_length for part in column.chunks)


def has_empty_cell(column: pa.ChunkedArray) -> bool:
    import pyarrow.compute as compute

    return compute.min(compute.binary_length(column)).as_py() == 0


def holds_numbers(column: pa.ChunkedArray, numeric_text: bool) -> bool:
    if not holds_anything(column):
        return False
    import pyarrow.compute as compute

    if numeric_text and any(
        is_numeric_text(c.decode(errors="replace")) for c in column.unique().to_pylist()
    ):
        return True
    matches = compute.match_substring_regex(column, NUMBER_LIKE_PATTERN)
    return any(part.true_count for part in matches.chunks)
