"""Codebooks and the stages' tables as files, in the format that the extension names."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import Message
from vqdesign.formats.npy import npy_bytes
from vqdesign.formats.output import zipping
from vqdesign.formats.reduced import CHECKSUM, checksum
from vqdesign.formats.suffixes import SEPARATORS, FilePath, matrix_format
from vqdesign.formats.text.writer import disambiguated, python_rows

# These would make the bytes depend on the clock, or on how the data was stored.
_NOT_SAVED = (
    "seconds",
    "stage_seconds",
    "notes",
    "original_distortion",
    "original_lower_bound",
    "original_unknown_because",
)


def csv_bytes(matrix: Numbers, names: list[str] | None = None, separator: str = ",") -> bytes:
    """Return rows of text in the shortest digits that read back as the same numbers."""
    text = python_rows(matrix, separator)
    return (
        (separator.join(names) + "\n").encode() + text
        if names
        else disambiguated(text, matrix, separator)
    )


def _records(matrix: Numbers, names: list[str]) -> Numbers:
    """Return records of the vector `x`, then the weight and any later columns by their names."""
    d = names.index("weight")
    fields = [("x", float, (d,)), *((name, float) for name in names[d:])]
    return np.ascontiguousarray(matrix, float).view(fields)[:, 0]


def saved_report(report: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of `report` that depends on the data and settings alone.

    Advice is stored in the command line's wording, so that Python writes the same bytes.
    """
    return {
        key: value.command_line if isinstance(value, Message) else value
        for key, value in report.items()
        if key not in _NOT_SAVED
    }


def matrix_bytes(
    path: FilePath,
    matrix: Numbers,
    report: Mapping[str, Any],
    *,
    dataset: str = "codebook",
    names: list[str] | None = None,
) -> bytes:
    """Return the contents of the file `path`. Only HDF5 keeps `report`."""
    kind = matrix_format(path)
    if kind == "npy":
        # In a bare matrix, the weights would later be read as a coordinate.
        return npy_bytes(_records(matrix, names) if names and "weight" in names else matrix)
    if kind == "h5":
        from vqdesign.formats.hdf5.writer import hdf5_bytes

        attributes = saved_report(report)
        if "reduction_error" in report:  # which holds only for the table as it is
            attributes[CHECKSUM] = checksum(matrix)
        return hdf5_bytes({dataset: matrix}, attributes, {dataset: names} if names else {})
    with zipping(path, buffer := io.BytesIO()) as file:
        file.write(csv_bytes(matrix, names, SEPARATORS[kind]))
    return buffer.getvalue()
