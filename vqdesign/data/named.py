"""A training set that knows the names of its columns."""

from dataclasses import dataclass

from vqdesign.data.training import TrainingSet, training_set
from vqdesign.formats.blocks import Block
from vqdesign.formats.names import Heading, Named
from vqdesign.formats.shards import NamedShards, Shards


@dataclass(frozen=True)
class NamedSet(TrainingSet, Named):
    heading: Heading
    # The rows as they were read, if merging repeats added up weights: a sum may be rounded, and
    # the fingerprint is that of the rows before.
    given: Block | None

    def take(self, order: list[int]) -> TrainingSet:
        rows, weights = self.given or (self.rows, self.weights)
        return training_set(rows.take(order, axis=1), weights)


def named_set(opened: Block | Shards, heading: Heading) -> TrainingSet | Shards:
    """Return rows in canonical form, or shards as they are, with any names that they have."""
    if isinstance(opened, Shards):
        return NamedShards(**vars(opened), heading=heading) if heading.names else opened
    data = training_set(*opened)
    if heading.names is None:
        return data
    merged = opened.weights is not None and len(data.rows) < len(opened.rows)
    return NamedSet(data.rows, data.weights, data.fingerprint, heading, opened if merged else None)
