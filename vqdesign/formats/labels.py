"""Read the decoder's side information where it is labels of text."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.stream import open_stream
from vqdesign.formats.text.cells import BadQuotes, lines_of, split_rows
from vqdesign.formats.text.layout import sample


def read_labels(path: str, layout: Mapping[str, Any], known: set[str]) -> Numbers:
    """Return the text labels in a file: alone, or among the columns that trained the code.

    The file may hold no number, so its separator is the one that splits off the most `known`
    labels.
    """
    with open_stream(path) as stream:
        content = stream.read_all()
    if b"\0" in content:
        raise InputError(f"{stream.name}: the code's labels are text; save them as UTF-8 CSV")
    lines = lines_of(content.decode("utf-8-sig", "replace"))

    def fit(separator: str) -> int:
        return sum(not known.isdisjoint(row.cells) for row in sample(lines, separator))

    try:
        separator = max(",;\t| ", key=fit)
        rows = list(
            split_rows(lines, separator, is_row=lambda _, row: row.cells[0] in known, blanks=True)
        )
    except BadQuotes as error:
        raise InputError(f"{stream.name}, line {error.args[0]}: {BadQuotes.PROBLEM}") from None
    wide = any(len(row.cells) > 1 for row in rows)  # else a blank line is a missing label
    rows = [row for row in rows if len(row.cells) > 1 or any(row.cells) or not wide]
    while rows and not any(rows[-1].cells):
        rows.pop()
    saved = layout.get("side", {"names": None, "numbers": [0]})
    column = saved["numbers"][0] if rows and len(rows[-1].cells) > 1 else 0
    for top, (_, cells) in enumerate(takewhile(lambda row: known.isdisjoint(row.cells), rows)):
        names = [cell.casefold() for cell in cells]
        if saved["names"] and saved["names"][0] in names:
            column, rows = names.index(saved["names"][0]), rows[top + 1 :]
            break
    if not rows or min(len(row.cells) for row in rows) <= column:
        raise InputError(f"{stream.name}: needs a label on each line")
    for row in (row for row in rows if not row.cells[column]):
        raise InputError(
            f"{stream.name}, line {row.line}: has no label; fill it in or remove the row"
        )
    return np.array([row.cells[column] for row in rows])
