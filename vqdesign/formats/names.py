"""The names of columns, and the one rule that matches two lists of them."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError, either
from vqdesign.formats.pictures.layout import Geometry, layout_of
from vqdesign.formats.reduced import Reduction
from vqdesign.wording import listed, quoted

Names = tuple[str, ...] | None

# Starts each name that is a word of a comment. "# x y" names two columns and "# made today" does
# not, and only the other side of a match can tell which it is.
COMMENT_MARK = "# "

_NUMBER = re.compile(r"([-+]?\d+([.,]\d*)?([eE][-+]?\d+)?)?")
_FORMULA = ("=", "+", "-", "@")  # a spreadsheet runs a cell that starts with one of these


class Heading(NamedTuple):
    """The names of a training set's columns, and any `file` that gave them.

    `partial` means that some of its files gave none. `picture` is set if that file is one whole
    picture, with its columns as they are.
    """

    names: Names = None
    partial: bool = False
    file: str | None = None
    picture: Geometry | None = None
    reduction: Reduction | None = None  # if the files are tables from `partition` or `reduce`


class Named(ABC):
    """Vectors that know the names of their columns, and can put them in another order."""

    heading: Heading

    @abstractmethod
    def take(self, order: list[int]) -> Any:
        """Return the vectors, without names, with column order[j] in place j."""


@dataclass(frozen=True, eq=False)
class NamedRows(Named):
    rows: Numbers
    heading: Heading

    @property
    def d(self) -> int:
        return int(self.rows.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Numbers:
        return np.array(self.rows, dtype) if copy else np.asarray(self.rows, dtype)

    def take(self, order: list[int]) -> Numbers:
        return self.rows.take(order, axis=1)


def as_names(labels: Iterable[Any] | None) -> Names:
    """Return the labels, or None if they only number the columns, as 0, 1, 2 or x1, x2, x3 do."""
    names = () if labels is None else tuple(str(label).strip() for label in labels)
    axes = {f"x{axis + 1}" for axis in range(len(names))}
    numbers = all(_NUMBER.fullmatch(name.removeprefix(COMMENT_MARK)) for name in names)
    return None if numbers or set(map(_key, names)) == axes else names


def may_be_remark(names: Names) -> bool:
    """Return whether the names are the words of a comment, and so perhaps no names at all."""
    return names is not None and all(name.startswith(COMMENT_MARK) for name in names)


def column_order(
    own: Names, wanted: Names, what: str, other: str, renamed: bool = False
) -> list[int] | None:
    """Return where each `wanted` column stands among `own`, or None if none has to move.

    If either side has no names, columns match by position. Other names are refused, unless they
    may be `renamed` and the two sides share none, or one side may be a remark and no word that they
    share has moved. The message calls the sides `what` and `other`.
    """
    if own is None or wanted is None or own == wanted:
        return None
    if (order := permutation(own, wanted)) is not None:
        return None if order == sorted(order) else order
    has, needs = layout_of(own), layout_of(wanted)
    if has and needs and has._replace(channels=needs.channels) != needs:
        raise InputError(
            f"{what}: has {has.describe()}, but {other} has {needs.describe()}; "
            + either("give vqdesign.read_picture() the codebook", "read them in the same way")
        )
    have, need = Counter(map(_key, own)), Counter(map(_key, wanted))
    if renamed and not have & need:
        return None
    if len(own) == len(wanted):
        pairs = zip(map(_key, own), map(_key, wanted), strict=True)
        moved = any(mine != theirs and mine in need for mine, theirs in pairs)
        if not moved and (may_be_remark(own) or may_be_remark(wanted)):
            return None
        way = "rename them, or match them in order " + either(
            "by passing an array, or by_position=True to files()", "with --by-position"
        )
    elif need <= have:
        way = either("select those first", "choose those with --columns")
    else:
        way = "give the same columns"
    raise InputError(
        f"{what}: has the columns {_shown(own)}, but {other} has {_shown(wanted)}; {way}"
    )


def permutation(own: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Return where each wanted name stands, if both lists have the same ones, in any case."""
    for key in (str, _key):  # "a" and "A" may be two columns
        have, need = list(map(key, own)), list(map(key, wanted))
        if have == need:
            return list(range(len(have)))
        places = {name: place for place, name in enumerate(have)}
        if len(places) == len(have) == len(need) and places.keys() == set(need):
            return [places[name] for name in need]
    return None


def header_line(names: Sequence[str], separator: str) -> bytes:
    """Return a header whose names stay text, both for our reader and for a spreadsheet."""
    cells = ["'" * name.startswith(_FORMULA) + name for name in names]
    plain = all(name.isidentifier() for name in names)
    quoting: Any = csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL
    line = io.StringIO()
    csv.writer(line, delimiter=separator, quoting=quoting, lineterminator="\n").writerow(cells)
    return line.getvalue().encode()


def _key(name: str) -> str:
    bare = name.removeprefix(COMMENT_MARK).strip()
    return bare.removeprefix("'").casefold()  # `header_line` may add the quote


def _shown(names: Sequence[str]) -> str:
    return listed(list(map(quoted, names)))
