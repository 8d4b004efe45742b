"""A picture as a table, with a pixel or a block of pixels in each row."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError
from vqdesign.formats.options import NoRows, ReadOptions
from vqdesign.formats.pictures.blocks import converted, cut
from vqdesign.formats.pictures.frames import Frames
from vqdesign.formats.pictures.layout import PIXEL, Geometry, Layout, widest
from vqdesign.formats.stream import Stream, open_stream
from vqdesign.formats.suffixes import FilePath
from vqdesign.formats.table import Piece, Table, pick


def picture_table(stream: Stream, options: ReadOptions) -> Table:
    frames, name = frames_of(stream), stream.name
    layouts = frames.layouts()
    layout = row_layout(list(layouts.values()), options, name)

    def samples(number: int) -> Numbers:
        return converted(frames.samples(number), layouts[number].channels, layout, name)

    held = [samples(min(layouts))]  # only decoding tells which way up some formats are
    first = Geometry(held[0].shape[0], held[0].shape[1], layout)

    def read(columns: Sequence[int], _run: range | None) -> Iterator[Piece]:
        for number in layouts:
            frame = f"frame {number + 1}, " * (len(layouts) > 1)
            yield from _pieces(held.pop() if held else samples(number), layout, columns, frame)

    notes = ["took every frame of a file that has several"] * (len(layouts) > 1)
    for own in {own for own in layouts.values() if own.channels != layout.channels}:
        notes.append(f"read {own.kind} as {layout.kind}")
    return Table(
        name,
        layout.d,
        read,
        list(layout.names()),
        length=first.rows * len(layouts),
        notes=sorted(notes),
        picture=first if len(layouts) == 1 else None,
    )


def row_layout(frames: Sequence[Layout], options: ReadOptions, name: str) -> Layout:
    """Return how to read these frames: as the code or the other inputs are, or else as stored."""
    like = options.like
    block = options.block or (like.block if like else PIXEL)
    if like is None or options.columns or options.weights or options.by_position:
        like = frames[0]._replace(channels=widest(frame.channels for frame in frames))
    for frame in (frame for frame in frames if frame.depth != like.depth):
        raise InputError(
            f"{name}: has {frame.depth}-bit samples, but {like.depth}-bit ones are needed, as in "
            "the code or the other pictures; save them all at one depth"
        )
    return like._replace(block=block)


def alike(paths: Sequence[FilePath], options: ReadOptions) -> ReadOptions:
    """Return options that give these pictures the same channels, whichever comes first."""
    found: dict[FilePath, list[Layout]] = {}
    try:
        for path in paths:
            with suppress(NoRows), open_stream(path) as stream:
                found[path] = list(frames_of(stream).layouts().values())
    except InputError:  # reading it tells why, unless it is no picture despite its name
        return options
    if not (layouts := [layout for own in found.values() for layout in own]):
        return options
    channels = widest(layout.channels for layout in layouts)
    # Many programs save an alpha that is opaque everywhere. It must not spread to the others.
    with_alpha = [path for path in found if any("alpha" in own.channels for own in found[path])]
    if 0 < len(with_alpha) < len(found) and all(map(_is_opaque, with_alpha)):
        channels = channels[:-1]
    return replace(options, like=layouts[0]._replace(channels=channels))


def _is_opaque(path: FilePath) -> bool:
    with open_stream(path) as stream:
        frames = frames_of(stream)
        return all(
            frames.samples(number)[..., -1].min() == layout.peak
            for number, layout in frames.layouts().items()
            if "alpha" in layout.channels
        )


def frames_of(stream: Stream) -> Frames:
    contents = None if stream.path else stream.read_all()

    def reopen() -> IO[bytes]:
        if stream.path is None:
            return io.BytesIO(contents or b"")
        return stream.resources.enter_context(stream.path.open("rb"))

    return Frames(stream.name, reopen)


def _pieces(
    samples: Numbers, layout: Layout, columns: Sequence[int], frame: str
) -> Iterator[Piece]:
    across, done = Geometry(samples.shape[0], samples.shape[1], layout).grid[1], 0
    for rows in cut(samples, layout.block):

        def place(row: int, before: int = done) -> str:
            line, column = divmod(before + row, across)
            what = "pixel" if layout.block == PIXEL else "block"
            return f"{frame}the {what} at x={column * layout.block[1]}, y={line * layout.block[0]}"

        yield Piece(pick(rows, columns), place)
        done += len(rows)
