"""Read files whose columns have roles: the encoder's input, its target, and side information."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.errors import InputError, option, renaming
from vqdesign.formats.columns import ColumnChoice, choose_columns, weight_columns
from vqdesign.formats.detect import Opener, open_table
from vqdesign.formats.folders import input_files
from vqdesign.formats.identifiers import find_identifier, refuse_identifier
from vqdesign.formats.names import Heading, NamedRows, as_names, column_order
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import EmptyInputs, Paths, checked_blocks, column_labels
from vqdesign.formats.stamp import stamp_of
from vqdesign.formats.stream import open_stream
from vqdesign.formats.table import Piece, Table, column_label
from vqdesign.formats.text.layout import TEXT

_OPTIONS = {
    "input": option("columns"),
    "target": option("target"),
    "side": option("side"),
    "spec": option("spec"),
}
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?$")


class RoleValues(NamedTuple):
    """Each role's (n, columns) values, and the weights. Side information may be text."""

    roles: dict[str, Numbers]
    weights: Floats | None


@dataclass
class RoleReader:
    """Finds each role's columns: as `given`, in the form of --columns, or else as in `layout`.

    `layout` holds the first file's width, and each role's columns by number and by name. A code
    saves it, so that later files may have the same columns, or only those that they need.
    """

    options: ReadOptions
    given: Mapping[str, str | None]
    notes: list[str]
    layout: dict[str, Any] = field(default_factory=dict)
    # The lists of columns that make up the input, if it has several sources, and their lengths.
    sources: tuple[str, ...] = ()
    widths: list[int] = field(default_factory=list)
    as_text: bool = False  # the side column holds labels, even where they look like numbers
    headings: dict[str, Heading] = field(default_factory=dict)
    opener: Opener = open_table

    def named(self, roles: Mapping[str, Numbers]) -> dict[str, Any]:
        """Return values that were read, with the names of their columns. Labels have one column."""
        return {
            role: values if values.dtype.kind == "U" else NamedRows(values, self.headings[role])
            for role, values in roles.items()
        }

    def read(self, paths: Paths, roles: tuple[str, ...]) -> RoleValues:
        """Return all rows. The first role, unless it is found, is every column left over."""
        known = dict(self.layout)
        try:
            return self._joined(paths, roles)
        except InputError as error:
            if "side" not in roles or self.as_text or not all(map(stamp_of, input_files(paths))):
                raise
            self.layout = known
            self.as_text = True  # labels such as 1, 2 and 3+ fail as numbers
            with suppress(InputError):
                found = self._joined(paths, roles)
                if _are_labels(found.roles["side"]):
                    self.notes.append("took the side information as labels, as some are text")
                    return found
            raise error

    def _joined(self, paths: Paths, roles: tuple[str, ...]) -> RoleValues:
        blocks = list(self.blocks(paths, roles))
        if len({block.roles[roles[-1]].dtype.kind == "U" for block in blocks}) > 1:
            raise InputError(f"{option('side')}: is text in one input, and numbers in another")
        joined = {role: np.concatenate([block.roles[role] for block in blocks]) for role in roles}
        weights = [block.weights for block in blocks if block.weights is not None]
        return RoleValues(joined, np.concatenate(weights) if weights else None)

    def blocks(self, paths: Paths, roles: tuple[str, ...]) -> Iterator[RoleValues]:
        paths = input_files(paths)
        widths, empties = None, EmptyInputs(paths, self.notes)
        for path in paths:
            with empties.skipping(), open_stream(path) as stream:
                table = self.opener(stream, self.options)
                found, weight, by_default = self._find(table, roles)
                own = [len(found[role]) for role in roles]
                if own != (widths := widths or own):
                    raise InputError(f"{table.name}: its columns are not those of the first input")
                ordered = {role: self._reordered(table, role, found[role]) for role in roles}
                for block in _read(table, ordered, weight, self.as_text):
                    if by_default and ordered["input"][0] < table.width:
                        names = column_labels(table, columns := ordered["input"])
                        suspect = find_identifier(block.roles["input"], names)
                        refuse_identifier(table, columns, suspect)
                    by_default = False
                    yield block

    def _reordered(self, table: Table, role: str, columns: list[int]) -> list[int]:
        """Put a role's columns in the order of the first file that names them."""
        own = None if self.options.by_position else as_names(column_labels(table, columns))
        first = self.headings.setdefault(role, Heading(own, file=table.name))
        order = column_order(own, first.names, table.name, "an earlier input")
        if bool(own) != bool(first.names):
            self.headings[role] = Heading(first.names or own, True, first.file)
        return [columns[place] for place in order] if order else columns

    def _find(
        self, table: Table, roles: tuple[str, ...]
    ) -> tuple[dict[str, list[int]], int | None, bool]:
        """Return the roles' columns, the weights', and whether the input is what was left over."""
        given, found = {**self.given, "input": self.options.columns}, {}
        for role in ("input", "target", "side"):
            if (text := given.get(role)) is not None:
                found[role] = self._listed(table, text, role)
            elif (saved := self._saved(table, role)) is not None:
                found[role] = table.expanded(saved)
        if self.sources:
            listed = [self._listed(table, text, "spec") for text in self.sources]
            found["input"], self.widths = sum(listed, []), list(map(len, listed))  # noqa: RUF017
            if len(set(found["input"])) < len(found["input"]):
                raise InputError("spec: a column is in two sources; a receiver may want several")
        for role in set(roles[1:]) - set(found):
            raise InputError(f"{table.name}: the code needs {_OPTIONS[role]}; name its columns")
        notes, by_default = table.notes, roles[0] == "input" and "input" not in found
        if roles[0] not in found:
            taken = {column for columns in found.values() for column in table.stored(columns)}
            if roles[0] == "side" and table.width == 1:
                found["side"] = table.expanded([0])
            else:
                hidden = replace(table, reserved=[*table.reserved, *taken])
                choice = choose_columns(hidden, self.options)
                found[roles[0]] = list(choice.coordinates)
                notes = notes + choice.notes
        elif roles[0] == "input" and self.options.weights is None:
            notes = notes + _unused_weights(table, found)
        self.notes += [
            said for note in notes if (said := f"{table.name}: {note}") not in self.notes
        ]
        if self.options.dim not in (None, len(found[roles[0]])) and not table.cut:
            raise InputError(
                f"{table.name}: {option('dim')} cannot cut across columns that have roles"
            )
        if "width" not in self.layout:
            self.layout |= {"width": table.width} | {r: _named(table, c) for r, c in found.items()}
        every = replace(self.options, columns=f"1-{table.width}")
        return found, choose_columns(table, every).weight, by_default

    def _listed(self, table: Table, text: str, role: str) -> list[int]:
        with renaming("columns", _OPTIONS[role]):
            return list(choose_columns(table, replace(self.options, columns=text)).coordinates)

    def _saved(self, table: Table, role: str) -> list[int] | None:
        """Find a role's columns as the code saved them: by name, or else by position."""
        if role not in self.layout:
            return None
        numbers, names = self.layout[role]["numbers"], self.layout[role]["names"]
        own = [] if self.options.by_position else [name.casefold() for name in table.names or ()]
        if names and own and all(own.count(name) == 1 for name in names):
            return [own.index(name) for name in names]
        named = names and as_names(own)
        if named and (table.maybe_remark or self.layout[role].get("maybe_remark")):
            # As in `column_order`, a remark names nothing unless a shared word has moved.
            places = zip(names, numbers, strict=True)
            named = any(name in own and own.index(name) != place for name, place in places)
        return numbers if table.width == self.layout["width"] and not named else None


def _are_labels(side: Numbers) -> bool:
    """Whether `side` is a few repeated labels, and so not measurements with a bad cell."""
    distinct = np.unique(side).tolist() if side.dtype.kind == "U" else []
    return 0 < 2 * len(distinct) <= len(side) and not any(map(_FRACTION.match, distinct))


def _unused_weights(table: Table, found: dict[str, list[int]]) -> list[str]:
    return [
        f"left out {column_label(column, table.names)}: give {option('weights')} to weigh the "
        "rows by it"
        for column in weight_columns(table.names)
        if not any(column in own for own in found.values())
    ]


def _named(table: Table, columns: list[int]) -> dict[str, Any]:
    columns = table.stored(columns)
    names = [name.casefold() for name in table.names or ()]
    own = [names[column] for column in columns if column < len(names)]
    unique = len(own) == len(columns) and all(names.count(name) == 1 for name in own)
    saved = {"numbers": columns, "names": own if unique else None}
    return saved | {"maybe_remark": True} if table.maybe_remark else saved


def _read(
    table: Table, found: dict[str, list[int]], weight: int | None, as_text: bool
) -> Iterator[RoleValues]:
    side = found.get("side", [])
    why = table.excluded.get(side[0], "") if side else ""
    as_text = as_text or why == TEXT or why.lower() in ("true", "false")
    text = side[0] if len(side) == 1 and as_text else None
    numbers = sorted({column for columns in found.values() for column in columns} - {text})
    labels: list[Numbers] = []

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        for piece in table.read(columns, run):
            if text is not None:
                if piece.cells is None:
                    raise InputError(f"{table.name}: the labels are text; save them as CSV")
                labels[:] = [np.array(piece.cells(text), str)[:, None]]
                _check_labels(labels[0][:, 0], table, piece, text)
            yield piece

    # The reader needs some column of numbers, even where only the labels are wanted.
    spare = [column for column in range(table.width) if column not in (*table.excluded, text)][:1]
    for block in checked_blocks(
        replace(table, read=read), ColumnChoice(numbers or spare, weight, []), None
    ):
        roles = {
            role: labels[0] if own == [text] else block.rows[:, np.searchsorted(numbers, own)]
            for role, own in found.items()
        }
        yield RoleValues(roles, block.weights)


def _check_labels(labels: Numbers, table: Table, piece: Piece, column: int) -> None:
    for faulty, problem in (
        (labels == "", "is empty; fill it in or remove the row"),
        # Letters that could not be decoded all look alike, so their labels would merge.
        (np.char.find(labels, "\ufffd") >= 0, "is not UTF-8; save the file as UTF-8"),
    ):
        for row in np.flatnonzero(faulty)[:1]:
            where = f"{piece.place(int(row))}, {column_label(column, table.names)}"
            raise InputError(f"{table.name}, {where}: {problem}")
