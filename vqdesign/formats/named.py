"""Vectors that know the names of their columns, and can put them in another order."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.formats.blocks import Block
from vqdesign.formats.names import Heading
from vqdesign.formats.shards import Shard, Shards


class Named(ABC):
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


@dataclass(frozen=True)
class NamedShards(Shards, Named):
    heading: Heading = Heading()  # noqa: RUF009

    def take(self, order: list[int]) -> Shards:
        parts: Any = [_Reordered(p.name, p.run, p.grain, p, tuple(order)) for p in self.parts]
        return Shards(tuple(parts), self.d, self.scheduler)


@dataclass(frozen=True)
class _Reordered:
    """A shard that yields the `run` of another's rows, with the columns in this `order`."""

    name: str
    run: Any
    grain: int
    shard: Shard
    order: tuple[int, ...]

    def blocks(self) -> Iterator[Block]:
        for rows, weights in replace(self.shard, run=self.run).blocks():
            yield Block(rows.take(self.order, axis=1), weights)

    def identity(self) -> Any:
        own = replace(self.shard, run=self.run).identity()
        return own and (own, self.order)
