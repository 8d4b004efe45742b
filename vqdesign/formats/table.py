"""What every format's reader gives: columns of numbers, read a piece at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.options import NeedsOption, NoRows
from vqdesign.formats.pictures.layout import Geometry
from vqdesign.formats.stamp import Stamp
from vqdesign.formats.text.cells import find_numeric_text
from vqdesign.wording import quoted

PIECE_VALUES = 1 << 20
# Types whose own names would not tell a user what to do.
_READABLE = {
    "|V1": "1-byte values of a type such as float8; save them as float16",
    "|O": "values of type object; save a matrix of real numbers, as numpy.stack gives",
}


class Piece(NamedTuple):
    """Consecutive rows as a reader gives them: (n, columns) `values`, not yet checked.

    `place(i)` names row i as a user would find it, such as "line 12".
    """

    values: Numbers
    place: Callable[[int], str]
    weights: Numbers | None = None
    cells: Callable[[int], list[str]] | None = None  # in text, any column as it is written
    kept: Sequence[Any] = ()  # an Arrow or NumPy array for each of the table's `kept` columns


class StoredArray(NamedTuple):
    """An array in a file. `blocks` yields any run of it along the first axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[range], Iterator[Numbers]]


class RowCursor:
    """Takes the rows of `blocks` in other counts than they come in."""

    def __init__(self, blocks: Iterator[Numbers]) -> None:
        self._blocks, self._rest = (block.reshape(-1) for block in blocks), np.empty(0)

    def take(self, count: int) -> Numbers:
        parts = [self._rest] if len(self._rest) else []
        while sum(map(len, parts)) < count:
            parts.append(next(self._blocks))
        taken, self._rest = np.split(np.concatenate(parts) if parts[1:] else parts[0], [count])
        return taken


class NumericText(str):
    """A cell such as "12 kg". As the reason to exclude a column, it causes a refusal."""


class NestedNumbers(NumericText):
    """A type such as a list of lists, whose numbers cannot be read."""


@dataclass
class Table:
    """An opened input. `read(columns, run)` yields those columns, in the stored type, once.

    `run` is None for every row. It may be a range of rows only if the table is `seekable`.

    A stored column may hold a list in each row. Users count it as one column, but `read` takes
    each of its values as a column of its own, and these are numbered from `width` on.
    """

    name: str
    width: int
    read: Callable[[Sequence[int], range | None], Iterator[Piece]]
    names: list[str] | None = None
    # Columns that are no coordinates unless the user asks for them, each with the reason.
    excluded: dict[int, str] = field(default_factory=dict)
    # --weights names something other than a column, and each piece comes with them.
    weighted: bool = False
    # --dim gave the length of a stored row, so the chosen columns are not cut again.
    cut: bool = False
    # How many rows to expect: exact where the file states it, else a guess from its size, or 0.
    length: int = 0
    notes: list[str] = field(default_factory=list)
    seekable: bool = False
    shape: tuple[int, ...] = ()  # of the stored array, if the table is one
    # Checks any other files that hold its values, and returns their stamps.
    linked: Callable[[], tuple[Stamp, ...]] = tuple
    # The names are the words of a comment, which could also be a remark.
    maybe_remark: bool = False
    # For each column of lists, the columns that stand for its values.
    lists: dict[int, range] = field(default_factory=dict)
    # If not every row can be reached directly, those that can, such as the first of a row group.
    starts: tuple[int, ...] = ()
    # Stored columns that have another role, and so are left out with no note.
    reserved: list[int] = field(default_factory=list)
    # Finds another array of the same file by its name.
    beside: Callable[[str], StoredArray | None] = lambda name: None
    # Each column has a type of its own. If so, each piece brings along, as they are stored, the
    # columns that were added to `kept` before `read`.
    mixed: bool = False
    kept: list[int] = field(default_factory=list)
    picture: Geometry | None = None  # if its rows are one whole picture
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of a file that we wrote

    def add_list(self, column: int, length: int) -> None:
        start = self.width + sum(map(len, self.lists.values()))
        self.lists[column] = range(start, start + length)

    def expanded(self, columns: Iterable[int]) -> list[int]:
        """Return stored columns as `read` takes them: each list as its values."""
        return [each for column in columns for each in self.lists.get(column, [column])]

    def stored(self, columns: Iterable[int]) -> list[int]:
        """Return the stored columns that hold these, each once. It undoes `expanded`."""
        owners = {each: column for column, values in self.lists.items() for each in values}
        return list(dict.fromkeys(owners.get(column, column) for column in columns))

    def label(self, column: int) -> str:
        (owner,) = self.stored([column])
        value = "" if owner == column else f", value {self.lists[owner].index(column) + 1}"
        return column_label(owner, self.names) + value


def column_label(column: int, names: Sequence[str] | None) -> str:
    named = names[column] if names and column < len(names) else ""
    return f"column {column + 1}" + (f" ({quoted(named)})" if named else "")


def piece_rows(width: int) -> int:
    return max(1, PIECE_VALUES // max(1, width))


def numbered(blocks: Iterator[Numbers], run: range | None) -> Iterator[Piece]:
    """Place the rows of `blocks`, which are those of `run`, by counting them."""
    start = 1 + (run.start if run else 0)
    for block in blocks:
        yield Piece(block, counting_from(start))
        start += len(block)


def counting_from(start: int) -> Callable[[int], str]:
    return lambda row: f"row {start + row}"


def pick(block: Numbers, columns: Sequence[int]) -> Numbers:
    """Return those columns of `block`, without a copy if they are all of it."""
    every = range(block.shape[1])
    whole = columns == (every if isinstance(columns, range) else list(every))
    return block if whole else block.take(columns, axis=1)


def is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" or dtype.name == "bfloat16"


def bfloat16() -> np.dtype:
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_untyped_pair(dtype: np.dtype) -> bool:
    """Whether each value is two bytes of no type, which is how NumPy and h5py save bfloat16."""
    return dtype == np.dtype("V2") and not is_real(dtype)


def array_table(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    blocks: Callable[[range], Iterator[Numbers]],
    dim: int | None,
    stated: str | None = None,
) -> Table:
    """Describe a stored array, of which `blocks` yields any run along the first axis.

    The `stated` type counts only for bfloat16, which most formats cannot name.
    """
    if not shape or 0 in shape:
        fault = NoRows if shape[:1] == (0,) else InputError
        raise fault(f"{name}: holds no vectors (its shape is {shape})")
    if dtype.names and len(shape) == 1 and set(dtype.names) != {"real", "imag"}:
        return _record_table(name, shape[0], dtype, blocks)
    if stated == "bfloat16" and (is_untyped_pair(dtype) or dtype in (np.int16, np.uint16)):
        typed = bfloat16()
        return array_table(
            name, shape, typed, lambda run: (b.view(typed) for b in blocks(run)), dim
        )
    if is_untyped_pair(dtype):
        raise NeedsOption(
            f"{name}: holds 2-byte values of no stated type",
            f"if they are bfloat16, give {option('dtype', 'bfloat16')}",
        )
    if not is_real(dtype):
        kind = "complex numbers" if dtype.kind == "c" or dtype.names else f"values of type {dtype}"
        way = _READABLE.get(dtype.str, f"{kind}; save a matrix of real numbers")
        raise InputError(f"{name}: holds {way}")
    width = int(np.prod(shape[1:]))
    if len(shape) > 2 and dim is None:
        raise NeedsOption(
            f"{name}: has {len(shape)} axes, of shape {shape}",
            f"give the length of a vector with {option('dim')}, such as {shape[-1]} or {width}",
        )

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        stored = blocks(run or range(shape[0]))
        return numbered((pick(block.reshape(-1, width), columns) for block in stored), run)

    return Table(name, width, read, length=shape[0], seekable=True, shape=shape)


def _record_table(
    name: str, length: int, dtype: np.dtype, blocks: Callable[[range], Iterator[Numbers]]
) -> Table:
    """Each field of a record is a column, or as many columns as it has values."""
    sizes = {key: int(np.prod(dtype[key].shape)) for key in dtype.names or ()}
    cells = [(key, index) for key, size in sizes.items() for index in range(size)]
    names = [f"{key}{index + 1}" if dtype[key].shape else key for key, index in cells]
    unreadable = [c for c, (key, _) in enumerate(cells) if not is_real(dtype[key].base)]

    def parts(keys: set[str], run: range) -> Iterator[dict[str, Numbers]]:
        for number, block in enumerate(blocks(run)):
            for column in () if number else unreadable:  # only reading shows what they hold
                check_text_field(table, column, block, *cells[column])
            yield {key: block[key] for key in keys}

    table = columnar_table(name, names, cells, unreadable, length, parts, set(sizes))
    return table


def check_text_field(table: Table, column: int, records: Numbers, key: str, index: int) -> None:
    """Mark `column`, which is value `index` of the field `key`, if it is numbers as text."""
    first = records[key][:200]
    values = first.reshape(len(first), -1)[:, index].tolist() if first.dtype.kind in "SUOc" else []
    texts = [v.decode("latin-1") if isinstance(v, bytes) else str(v) for v in values]
    if cell := find_numeric_text(texts):
        table.excluded[column] = NumericText(cell)


def columnar_table(
    name: str,
    names: list[str],
    cells: list[tuple[str, int]],
    unreadable: list[int],
    length: int,
    parts: Callable[[set[str], range], Iterator[dict[str, Numbers]]],
    whole: Collection[str] = (),
) -> Table:
    """Describe a table whose column c is column `cells[c][1]` of the array `cells[c][0]`.

    `parts` yields the same run of rows from each of the arrays that it is asked for. Among
    those that hold no numbers, it can yield only the ones named in `whole`.
    """

    def gather(arrays: dict[str, Numbers], columns: Sequence[int]) -> list[Numbers]:
        matrices = {key: array.reshape(len(array), -1) for key, array in arrays.items()}
        return [matrices[key][:, index] for key, index in (cells[c] for c in columns)]

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        for column in set(columns) & set(unreadable):
            raise InputError(f"{name}: {column_label(column, names)} does not hold real numbers")
        for column in (c for c in table.kept if c in unreadable and cells[c][0] not in whole):
            raise InputError(
                f"{name}: {option('keep')}: {column_label(column, names)} is pickled or encoded, "
                "and cannot be copied; save the frame as Parquet"
            )
        start = 1 + (run.start if run else 0)
        for arrays in parts({cells[c][0] for c in (*columns, *table.kept)}, run or range(length)):
            values = np.stack(gather(arrays, columns), axis=1)
            yield Piece(values, counting_from(start), kept=gather(arrays, table.kept))
            start += len(values)

    excluded = dict.fromkeys(unreadable, "it does not hold real numbers")
    table = Table(name, len(cells), read, names, excluded, length=length, seekable=True, mixed=True)
    return table
