"""Codec2's text codebooks: the dimension and the size, then the codewords' values."""

import codecs
import re

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.errors import InputError

_FIRST_LINE = re.compile(rb"\s*([1-9]\d{0,8})[ \t]+([1-9]\d{0,8})[ \t]*[\r\n]")
_COMMENT = re.compile(rb"#[^\r\n]*")
_VALUES_PER_LINE = 40  # Codec2 cuts a line of 1,023 characters in the middle of a number


def table_bytes(table: Floats) -> bytes:
    """Return the file, in the shortest digits that read back as the same values."""
    lines = [f"{table.shape[1]} {len(table)}"]
    for codeword in table.tolist():
        for start in range(0, len(codeword), _VALUES_PER_LINE):
            lines.append(" ".join(map(repr, codeword[start : start + _VALUES_PER_LINE])))
    return "".join(f"{line}\n" for line in lines).encode()


def read_table(name: str, contents: bytes, notes: list[str]) -> Floats | None:
    """Return the codewords, or None unless the first line gives the shape of the rest."""
    contents = _COMMENT.sub(b"", contents.removeprefix(codecs.BOM_UTF8))
    if not (first := _FIRST_LINE.match(contents)):
        return None
    d, k = int(first[1]), int(first[2])
    rest = contents[first.end() :].replace(b",", b" ")
    try:
        values = np.array(rest.split(), np.float64)
    except ValueError:
        return None
    in_pairs = all(len(line.split()) in (0, 2) for line in rest.splitlines())
    if len(values) == d * k:
        if in_pairs:
            notes.append(f"{name}: read as Codec2 text, so its first line is not a codeword")
        return values.reshape(k, d)
    if in_pairs and d != 2:  # a plain table of two columns
        return None
    raise InputError(
        f"{name}: starts like a Codec2 table of {k} codewords of {d} values, but "
        f"{len(values)} values follow, not {d * k}; correct its first line"
        + (", or write it with a decimal point if it is a codeword" if in_pairs else "")
    )
