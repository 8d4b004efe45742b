"""Weka's ARFF: each column is declared above the rows, so nothing has to be worked out."""

import re

from vqdesign.errors import InputError
from vqdesign.formats.text.layout import Layout

START = re.compile(rb"(?:\s*%[^\r\n]*[\r\n])*\s*@relation\s", re.IGNORECASE)
DATA = re.compile(rb"[\r\n]\s*@data\b", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.IGNORECASE)


def arff_layout(name: str, lines: list[str]) -> Layout:
    ends = (i for i, line in enumerate(lines, 1) if line.lstrip().lower().startswith("@data"))
    end = next(ends, 0)
    declared = [found for line in lines[:end] if (found := _ATTRIBUTE.match(line))]
    first = next((line for line in lines[end:] if line.strip()[:1] not in "%"), "")
    if not declared or first.lstrip().startswith("{"):
        raise InputError(f"{name}: is sparse ARFF, or has no @attribute or @data; save it as CSV")
    excluded = {
        column: "it is not declared numeric"
        for column, found in enumerate(declared)
        if not found[2].lower().startswith(("numeric", "real", "integer"))
    }
    names = [found[1].strip("'\"") for found in declared]
    separator = "," if "," in first or len(names) == 1 else " "
    return Layout(separator, ".", end + 1, len(names), 0, names, excluded, [])
