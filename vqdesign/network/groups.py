"""The parts of the index that must be chosen together, and the decoders that receive them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.cached import cached_property
from vqdesign.network.model import Decoder, Network
from vqdesign.network.transitions import Transitions

# A decoder of weight 0 still settles the choices that the others leave open.
LEAST_WEIGHT = 2.0**-30


@dataclass(frozen=True, eq=False)
class DecoderGroup:
    """Decoders that share parts of the index, so that the encoder must choose those together.

    `members` are the numbers of the decoders. The group's index numbers all values of its `parts`.
    Groups share nothing, so each is designed and encoded on its own.
    """

    network: Network
    parts: tuple[int, ...]
    members: tuple[int, ...]

    @property
    def decoders(self) -> list[Decoder]:
        return [self.network.decoders[number] for number in self.members]

    @cached_property
    def columns(self) -> list[int]:
        return sorted({column for decoder in self.decoders for column in decoder.columns})

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.network.sizes[part] for part in self.parts)

    @property
    def is_plain(self) -> bool:
        """Whether one decoder gets the whole index intact, as with an ordinary codebook."""
        return len(self.members) == 1 and all(self.network.channels[p] is None for p in self.parts)

    @cached_property
    def digits(self) -> Indices:
        """The parts of each index, as columns. The first part changes slowest."""
        places = np.indices((1, *self.sizes), np.int32)
        return places.reshape(len(places), -1)[1:].T.copy()

    def received_index(self, parts: Sequence[int]) -> Ints:
        """Return each index as an index of only some of its parts."""
        own = [self.digits[:, self.parts.index(part)] for part in parts]
        sizes = [self.network.sizes[part] for part in parts]
        return np.ravel_multi_index([np.zeros(len(self.digits), int), *own], [1, *sizes])

    @cached_property
    def transitions(self) -> Transitions:
        """Which entries of the members' tables each index reaches, and with what probability."""
        decoders = self.decoders
        counts = [self.network.symbols(decoder) for decoder in decoders]
        reached = [self._arrivals(decoder.parts) for decoder in decoders]
        firsts = np.cumsum([0, *counts[:-1]])
        entries = np.hstack([first + to for first, (to, _) in zip(firsts, reached, strict=True)])
        probabilities = np.hstack([probabilities for _, probabilities in reached])
        weights = np.array([max(decoder.weight, 1e-100) for decoder in decoders])
        weights = np.maximum(weights / weights.max(), LEAST_WEIGHT)
        wanted = np.array([np.isin(self.columns, decoder.columns) for decoder in decoders])
        weights = weights[:, None] * wanted
        possible = probabilities > 0
        return Transitions(
            self.sizes,
            np.append(0, np.cumsum(possible.sum(axis=1))),
            entries[possible].astype(np.int32),
            probabilities[possible],
            np.repeat(np.arange(len(decoders), dtype=np.int32), counts),
            weights / weights.sum(axis=0).max(),
        )

    def _arrivals(self, parts: tuple[int, ...]) -> tuple[Ints, Floats]:
        """Return the symbols that each index gives a decoder of `parts`, with probabilities."""
        k = len(self.digits)
        symbols, probabilities = np.zeros((k, 1), int), np.ones((k, 1))
        for part in parts:
            sent, channel = self.digits[:, self.parts.index(part)], self.network.channels[part]
            symbols = symbols * self.network.arriving(part)
            if channel is None:
                symbols = symbols + sent[:, None]
            else:
                symbols = (symbols[:, :, None] + np.arange(channel.shape[1])).reshape(k, -1)
                probabilities = (probabilities[:, :, None] * channel[sent][:, None]).reshape(k, -1)
        return symbols, probabilities

    def stacked(self, tables: Sequence[Floats]) -> Floats:
        """Join the members' tables as (entries, levels, columns), with 0 where not wanted."""
        pieces = []
        for number, decoder in zip(self.members, self.decoders, strict=True):
            pieces.append(np.zeros((*tables[number].shape[:2], len(self.columns))))
            pieces[-1][:, :, np.searchsorted(self.columns, decoder.columns)] = tables[number]
        return np.concatenate(pieces)

    def unstacked(self, tables: Floats) -> dict[int, Floats]:
        """Return the table of each member, by its number."""
        return {
            number: tables[self.transitions.owners == place].take(
                np.searchsorted(self.columns, self.network.decoders[number].columns), axis=2
            )
            for place, number in enumerate(self.members)
        }


def groups_of(network: Network) -> list[DecoderGroup]:
    return [DecoderGroup(network, parts, members) for parts, members in network.groups()]
