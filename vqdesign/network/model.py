"""What a network is: the parts of the index, their channels, and who receives and wants what."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vqdesign.arrays import Floats
from vqdesign.errors import InputError, option

MOST_PARTS = 16
MOST_INDICES = 1 << 16  # of the parts that must be chosen together
MOST_TRANSITIONS = 1 << 22  # pairs of an index and an entry that it reaches, times side levels
MOST_VALUES = 1 << 24  # numbers in all tables


@dataclass(frozen=True)
class Decoder:
    """Receives some `parts` of the index, and rebuilds some `columns` of the source."""

    name: str
    weight: float
    parts: tuple[int, ...]
    columns: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Network:
    """The decoders' weights sum to 1. `sources` lists the columns of each source.

    channels[p][i, t] is the probability that part p, sent as i, arrives as t; None is no noise.
    """

    scenario: str
    sizes: tuple[int, ...]
    channels: tuple[Floats | None, ...]
    decoders: tuple[Decoder, ...]
    sources: tuple[tuple[int, ...], ...]

    def arriving(self, part: int) -> int:
        """Return how many symbols a part can arrive as."""
        channel = self.channels[part]
        return self.sizes[part] if channel is None else channel.shape[1]

    def sent(self, parts: tuple[int, ...]) -> int:
        """Return how many values these parts can take together."""
        return math.prod(self.sizes[part] for part in parts)

    def symbols(self, decoder: Decoder) -> int:
        """Return how many entries the decoder's table has for each side level."""
        return math.prod(map(self.arriving, decoder.parts))

    def distinguished(self, decoder: Decoder) -> int:
        """Return the most regions of the source that the decoder can tell apart."""
        return min(self.symbols(decoder), self.sent(decoder.parts))

    def objective(self, values: Sequence[float]) -> float:
        """Return the weighted mean of one value for each decoder."""
        return math.fsum(d.weight * value for d, value in zip(self.decoders, values, strict=True))

    def groups(self) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        """Return the parts and the decoders of each group that shares no part with another."""
        groups: list[tuple[set[int], set[int]]] = []
        for number, decoder in enumerate(self.decoders):
            parts, members = set(decoder.parts), {number}
            for other in [group for group in groups if group[0] & parts]:
                groups.remove(other)
                parts, members = parts | other[0], members | other[1]
            groups.append((parts, members))
        return [(tuple(sorted(parts)), tuple(sorted(members))) for parts, members in groups]

    def check_size(self, levels: int = 1) -> None:
        """Refuse a network that is too large, with this many levels of side information."""
        fewer = "use smaller sizes" + f" or fewer {option('side_levels')}" * (levels > 1)
        for parts, members in self.groups():
            indices, decoders = self.sent(parts), [self.decoders[number] for number in members]
            _limit(indices, MOST_INDICES, "the encoder would choose among {} indices", fewer)
            arrivals = sum(
                math.prod(self.arriving(p) for p in decoder.parts if self.channels[p] is not None)
                for decoder in decoders
            )
            transitions = indices * arrivals * levels
            _limit(
                transitions,
                MOST_TRANSITIONS,
                "there would be {} pairs of an index and an entry",
                fewer,
            )
            width = len({column for decoder in decoders for column in decoder.columns})
            values = levels * width * sum(map(self.symbols, decoders))
            _limit(values, MOST_VALUES, "the tables would hold {} numbers", fewer)


def _limit(size: int, most: int, what: str, advice: str) -> None:
    if size > most:
        raise InputError(f"{what.format(f'{size:,}')}, and the limit is {most:,}; {advice}")
