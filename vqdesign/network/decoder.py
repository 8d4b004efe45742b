"""Decode the parts of an index that arrived, by one look-up in the table of the right decoder."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.context import Context
from vqdesign.data.validation import as_count, as_matrix
from vqdesign.errors import InputError, element, option
from vqdesign.formats.table import piece_rows
from vqdesign.wording import listed, quoted

if TYPE_CHECKING:
    from vqdesign.network.code import NetworkCode

LOST = -1  # in place of a part that did not arrive


def check_needed(given: Any, by: Any, name: str) -> None:
    """Refuse an option that is `given` without being needed `by` the code, or the reverse."""
    if (given is None) != (by is None):
        raise InputError(f"this code {'needs' if by else 'was designed without'} {name}")


def decode_blocks(
    code: "NetworkCode", blocks: Iterable[ArrayLike], context: Context, name: str, in_pieces: bool
) -> Iterator[Floats]:
    """As `Code.decode_blocks`. The side information has a row for each row of all the blocks."""
    check_needed(side := context.side, code.side, option("side"))
    decoder = Receiver(code, context.receiver, _missing(code, context.lost, context.layers))
    done = 0
    levels = None if side is None or code.side is None else code.side.levels(side)
    width = max(table.shape[2] for table in code.tables)
    for block in blocks:
        indices = as_matrix(block, name)
        if levels is not None and done + len(indices) > len(levels):
            raise InputError(f"{name}: has more rows than the side information")
        step = piece_rows(width) if in_pieces else len(indices)
        for start in range(0, len(indices), step):
            piece = indices[start : start + step]
            own_levels = None if levels is None else levels[done : done + len(piece)]
            yield decoder.decode(piece, own_levels, name, done)
            done += len(piece)
    if levels is not None and done < len(levels):
        raise InputError(f"{name}: has {done:,} rows, but the side information has {len(levels):,}")


def _missing(code: "NetworkCode", lost: ArrayLike | None, layers: int | None) -> list[int]:
    """Return the parts that never arrive."""
    count, scenario = len(code.network.sizes), code.network.scenario
    for given, name, own in (
        (lost, option("lost"), "descriptions"),
        (layers, option("layers"), "multiresolution"),
    ):
        if given is not None and scenario != own:
            raise InputError(f"{name} is for {own} codes, and this one is {scenario}")
    packets = [] if lost is None else [as_count(p, option("lost")) for p in np.ravel(lost).tolist()]
    kept = count if layers is None else as_count(layers, option("layers"))
    if max([*packets, kept]) > count:
        raise InputError(f"this code has only {count} {'layers' if layers else 'packets'}")
    return [*(packet - 1 for packet in packets), *range(kept, count)]


class Receiver:
    """Gives each row to the decoder that uses the most of its parts, or to the one named.

    The parts in `missing` never arrive. All the tables are joined into one array, so that rows with
    different losses are decoded together.
    """

    def __init__(self, code: "NetworkCode", name: str | None, missing: Sequence[int] = ()) -> None:
        network, numbers = code.network, list(range(len(code.tables)))
        self._network, self._missing, self._levels = network, missing, code.tables[0].shape[1]
        self._needed: tuple[int, ...] = () if network.scenario == "descriptions" else (0,)
        if network.scenario == "broadcast":
            numbers = [_named([decoder.name for decoder in network.decoders], name)]
            self._needed = network.decoders[numbers[0]].parts
        elif name is not None:
            raise InputError(
                f"{option('receiver')} is for broadcast codes, and this is {network.scenario}"
            )
        numbers.sort(key=lambda number: len(network.decoders[number].parts))
        tables = [code.tables[number] for number in numbers]
        self._outputs = np.concatenate(tables).reshape(-1, tables[0].shape[2])
        self._firsts = self._levels * np.cumsum([0, *map(len, tables[:-1])])
        self._strides = np.zeros((len(network.sizes), len(numbers)), np.int64)
        # The decoder for each set of parts, which has a bit for each.
        self._decoder_for = np.zeros(1 << len(network.sizes), np.int64)
        for place, number in enumerate(numbers):
            stride, bits = self._levels, 0
            for part in reversed(network.decoders[number].parts):
                self._strides[part, place] = stride
                stride, bits = stride * network.arriving(part), bits | 1 << part
            self._decoder_for[np.arange(len(self._decoder_for)) & bits == bits] = place

    def decode(self, indices: Numbers, levels: Indices | None, name: str, before: int) -> Floats:
        """Return the outputs. Messages call the indices `name`, and count rows on from `before`."""
        columns = {}
        arrived: Any = 0  # a bit for each part, in all rows or in each
        for place, part in enumerate(self._parts(indices.shape[1], name)):
            if part in self._missing:
                continue
            column = indices[:, place]
            low, high = 0 if part in self._needed else LOST, self._network.arriving(part) - 1
            least, whole = column.min(), column.dtype.kind != "f" or (column == column // 1).all()
            if not (whole and low <= least and column.max() <= high):
                row = int(np.argmin(np.isin(column, np.arange(low, high + 1))))
                where = element(name, before + row, place, indices.shape[1])
                raise InputError(
                    f"{where}: {column[row]:.15g} is not an index from {low} to {high}"
                )
            columns[part] = column.astype(np.int64)
            arrived = arrived + (1 << part) * (1 if least >= 0 else column >= 0)
        decoders = self._decoder_for[arrived]
        rows = np.full(len(indices), self._firsts[decoders])
        for part, column in columns.items():
            column *= self._strides[part, decoders]
            rows += column
        return self._outputs.take(rows if levels is None else rows + levels, axis=0)

    def _parts(self, given: int, name: str) -> Sequence[int]:
        """Return the part that each of `given` columns holds."""
        count, scenario = len(self._network.sizes), self._network.scenario
        if scenario == "broadcast" and given == len(self._needed):
            return self._needed
        if given != count and (given > count or scenario != "multiresolution"):
            lost = f"; put {LOST} for a lost packet" * (scenario == "descriptions")
            raise InputError(f"{name}: has {given} columns, but this code has {count}{lost}")
        return range(given)


def _named(names: list[str], name: str | None) -> int:
    if name is None and len(names) == 1:
        return 0
    if name not in names:
        problem = (
            f"needs {option('receiver')}"
            if name is None
            else f"has no receiver {quoted(str(name))}"
        )
        raise InputError(f"this code {problem}; choose from {listed(list(map(quoted, names)))}")
    return names.index(name)
