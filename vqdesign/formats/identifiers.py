"""Find a column that names or counts the rows, and so must not become a coordinate unasked."""

import re
from collections.abc import Sequence

import numpy as np

from vqdesign.arrays import Numbers

# Matched against a heading's words, in lower case with one space between them.
_IDENTIFIER = re.compile(
    r"(?:.* )?(?:(?:[upg]|uu|user|item|row|obj|object|sample|doc|image|movie|customer|patient)?ids?"
    r"|identifier|idx|index|key|no|nr|number|serial|code|zip|unnamed|(?:class)?labels?|lbl|class"
    r"|classes|category|cluster|group|target|outcome|species|type|digit|subject|speaker|fold)"
    r"|(?:id|idx|label) .*|(?:row|line|record) ?num|name|user|item|patient|participant|#"
)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|^#$")
_FIRST_ROWS = 64


def find_identifier(rows: Numbers, names: Sequence[str] | None) -> tuple[int, str] | None:
    """Return the first such column of `rows`, and what gives it away."""
    may_count = rows.dtype.kind == "f" and len(rows) > 2
    if not (names or may_count):
        return None
    first = rows[:_FIRST_ROWS]
    whole = np.flatnonzero(_are_whole(first))
    if names and all(name == f"x{axis}" for axis, name in enumerate(names, 1)):
        return None  # a stage's table
    for column, name in ((c, names[c]) for c in whole.tolist() if names):
        heading = " ".join(_WORDS.findall(name)).lower()
        if _IDENTIFIER.fullmatch(heading) and _are_whole(rows[:, column]):
            return column, "could be an identifier or a label"
    if not (may_count and len(whole)):
        return None
    ordered = np.sort(first[:, whole], axis=0)
    for column in whole[(ordered[1:] > ordered[:-1]).all(axis=0)].tolist():
        if _counts(rows[:, column].astype(np.float64)) and not _are_whole(rows).all():
            return column, "counts the rows"
    return None


def _are_whole(values: Numbers) -> Numbers:
    return np.all(values == (np.floor(values) if values.dtype.kind == "f" else values), axis=0)


def _counts(values: Numbers) -> bool:
    """Whether they are consecutive. A few are so by chance, unless they are also in order."""
    if len(values) < 4 and values[0] not in (0, 1):
        return False
    return bool((np.diff(values if len(values) < 8 else np.sort(values)) == 1).all())
