"""How the rows of a table are the blocks of a picture. Loads without numpy.

A picture's columns are named for what they hold: `red`, `green` and `blue` for pixels, `grey_2_3`
for row 2 and column 3 of a block, and `grey16` at 16 bits. A code keeps the names of its columns,
so those are all that it needs to cut another picture in the same way.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

from vqdesign.errors import InputError, option

GREY, COLOUR, ALPHA = ("grey",), ("red", "green", "blue"), ("alpha",)
INKS = ("cyan", "magenta", "yellow", "black")
_KINDS = {
    GREY: "grey",
    GREY + ALPHA: "grey with alpha",
    COLOUR: "colour",
    COLOUR + ALPHA: "colour with alpha",
    INKS: "CMYK",
}
PIXEL = (1, 1)
MOST_BLOCK_PIXELS = 1 << 14
_NAME = re.compile(r"([a-z]+)(16)?(?:_(\d{1,5})_(\d{1,5}))?")

Channels = tuple[str, ...]


class Layout(NamedTuple):
    """What a row holds: a block's pixels line by line, and each pixel's channels together."""

    channels: Channels
    depth: int = 8  # bits in a sample: 8 or 16
    block: tuple[int, int] = PIXEL  # height and width

    @property
    def d(self) -> int:
        return self.block[0] * self.block[1] * len(self.channels)

    @property
    def peak(self) -> int:
        """The value of white, and of an opaque alpha."""
        return (1 << self.depth) - 1

    @property
    def kind(self) -> str:
        return _KINDS[self.channels]

    def names(self) -> tuple[str, ...]:
        places = product(*(range(1, side + 1) for side in self.block))
        ends = [""] if self.block == PIXEL else [f"_{line}_{column}" for line, column in places]
        depth = "16" * (self.depth == 16)
        return tuple(channel + depth + end for end in ends for channel in self.channels)

    def describe(self) -> str:
        rows = "pixels" if self.block == PIXEL else f"{block_text(self.block)} blocks"
        return f"{rows} of {self.depth}-bit {self.kind}"


class Geometry(NamedTuple):
    """One whole picture as rows: its blocks from left to right, then from top to bottom."""

    height: int
    width: int
    layout: Layout

    @property
    def grid(self) -> tuple[int, int]:
        """The blocks down and across. The last of each may hang over the edge."""
        return -(-self.height // self.layout.block[0]), -(-self.width // self.layout.block[1])

    @property
    def rows(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its array. As in Pillow, grey has no axis for the channels."""
        channels = len(self.layout.channels)
        return (self.height, self.width, channels)[: 2 + (channels > 1)]


def usual_channels(count: int) -> Channels | None:
    """Return what that many channels are, where nothing says otherwise."""
    return next((channels for channels in _KINDS if len(channels) == count), None)


def widest(kinds: Iterable[Channels]) -> Channels:
    """Return the fewest channels that hold all of these. No others hold inks."""
    used = {channel for channels in kinds for channel in channels}
    if used == set(INKS):
        return INKS
    return (COLOUR if "red" in used else GREY) + ALPHA * ("alpha" in used)


@lru_cache(maxsize=4)
def layout_of(names: tuple[str, ...] | None) -> Layout | None:
    """Return the layout whose columns these are, in any order and case, if there is one."""
    if not names or not _NAME.fullmatch(names[0].lower()):
        return None
    parts = [found for name in names if (found := _NAME.fullmatch(name.lower()))]
    used = {part[1] for part in parts}
    if (channels := next((own for own in _KINDS if set(own) == used), None)) is None:
        return None
    height, width = (max(int(part[side] or 1) for part in parts) for side in (3, 4))
    layout = Layout(channels, 16 if parts[0][2] else 8, (height, width))
    same = layout.d == len(names) and set(layout.names()) == set(map(str.lower, names))
    return layout if same else None


def per_column(values: list[Any], names: tuple[str, ...] | None) -> list[Any]:
    """Repeat a value for each channel over a block's pixels. Return any other list as it is."""
    layout = layout_of(names)
    if layout and len(values) == len(layout.channels) and layout.names() == names:
        return values * (layout.d // len(values))
    return values


def block_text(block: tuple[int, int]) -> str:
    return f"{block[0]}x{block[1]}"


def as_block(given: Any) -> tuple[int, int]:
    """Return the height and width from "4x8", (4, 8), or one number for a square."""
    sides = given if isinstance(given, tuple | list) else [given]
    if isinstance(given, str) and re.fullmatch(r"\s*\d{1,9}\s*([xX×]\s*\d{1,9}\s*)?", given):
        sides = list(map(int, re.findall(r"\d+", given)))
    if len(sides) not in (1, 2) or not all(isinstance(s, Integral) and int(s) > 0 for s in sides):
        raise InputError(
            f"{option('block')} must be a height and a width in pixels, as in "
            f"{option('block', '4x8')}, not {given!r}"
        )
    block = int(sides[0]), int(sides[-1])
    if block[0] * block[1] > MOST_BLOCK_PIXELS:
        raise InputError(
            f"{option('block')}: {block_text(block)} is past the limit of {MOST_BLOCK_PIXELS:,} "
            "pixels; choose a smaller block"
        )
    return block
