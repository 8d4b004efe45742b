"""A streamed set whose rows are scaled to length 1 as they are read."""

from dataclasses import dataclass

from vqdesign.arrays import Floats
from vqdesign.data.dataset import Dataset
from vqdesign.data.sphere import check_scalable, unit_rows
from vqdesign.errors import InputError
from vqdesign.formats.shards import Shards
from vqdesign.streaming.dataset import held_or_streamed


class _Unscalable(InputError):
    """A view does not know where its rows came from, so the bad one is still to be found."""


@dataclass(frozen=True)
class _UnitRows:
    def __call__(self, rows: Floats) -> Floats:
        try:
            return unit_rows(rows)
        except InputError as error:
            raise _Unscalable(str(error)) from None


def unit_set(shards: Shards) -> Dataset:
    """Return the scaled rows: in memory if few enough of those are distinct, or else in passes."""
    try:
        return held_or_streamed(shards.viewed(_UnitRows(), shards.d))
    except _Unscalable:
        for part in shards.parts:
            done = 0
            for block in part.blocks():
                check_scalable(block, done, part.name)
                done += len(block.rows)
        raise
