"""A training set that knows the names of its columns, and the files that it came from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from vqdesign.data.sphere import unit_block
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import InputError
from vqdesign.formats.blocks import Block
from vqdesign.formats.names import Heading, Named
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import Paths, read_vectors
from vqdesign.formats.shards import NamedShards, Shards


class Origin(NamedTuple):
    """The files that a set was read from, and how."""

    paths: Paths
    options: ReadOptions


@dataclass(frozen=True)
class NamedSet(TrainingSet, Named):
    heading: Heading
    # The rows as they were read, if merging repeats added up weights: a sum may be rounded, and
    # the fingerprint is that of the rows before.
    given: Block | None
    origin: Origin | None

    def take(self, order: list[int]) -> TrainingSet:
        rows, weights = self.given or (self.rows, self.weights)
        return _held(Block(rows.take(order, axis=1), weights), Heading(), self.origin)

    def on_sphere(self) -> TrainingSet:
        try:
            return training_set(*unit_block(self.given)) if self.given else super().on_sphere()
        except InputError:
            if self.origin and all(Path(path).is_file() for path in self.origin.paths):
                # Only reading them again can tell which line is all zeros.
                read_vectors(self.origin.paths, replace(self.origin.options, directions=True))
            raise


def named_set(
    opened: Block | Shards, heading: Heading, origin: Origin | None = None
) -> TrainingSet | Shards:
    """Return rows in canonical form, or shards as they are, with any names that they have."""
    if isinstance(opened, Shards):
        has_heading = heading.names or heading.reduction
        return NamedShards(**vars(opened), heading=heading) if has_heading else opened
    return _held(opened, heading, origin)


def _held(opened: Block, heading: Heading, origin: Origin | None) -> NamedSet:
    data = training_set(*opened)
    merged = opened.weights is not None and len(data.rows) < len(opened.rows)
    return NamedSet(
        data.rows, data.weights, data.fingerprint, heading, opened if merged else None, origin
    )
