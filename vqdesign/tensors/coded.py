"""One quantized tensor: how it is laid out, what is stored, and how it is decoded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.formats.packed import Bytes, pack, unpack
from vqdesign.kernels.pool import map_blocks
from vqdesign.tensors.model import numpy_type

_RUN = 1 << 16  # values that are coded at a time


@dataclass(frozen=True)
class Layout:
    """A tensor's type and shape, and the shape of its code. It has either a `block` or a `group`.

    The tensor's `axis` is moved to the front, to make rows. Its values, in that order, are cut into
    vectors of `dim`, and each has an index of `bits`.
    """

    dtype: str
    shape: tuple[int, ...]
    axis: int
    bits: int
    dim: int
    block: int | None  # the values that share a scale
    group: int | None  # the rows that share a table

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def k(self) -> int:
        return 1 << self.bits

    @property
    def vectors(self) -> int:
        return -(-self.size // self.dim)

    @property
    def group_values(self) -> int:
        rows = self.shape[self.axis]
        return self.size // rows * min(self.group or rows, rows)

    @property
    def tables_shape(self) -> tuple[int, int, int]:
        return -(-self.size // self.group_values), self.k, self.dim

    @property
    def run(self) -> int:
        """A convenient number of values, after which the indices and the mask end on a byte."""
        return -(-_RUN // (8 * self.dim)) * 8 * self.dim


class Coded(NamedTuple):
    """The stored arrays. Where the packed bits of `mask` are set, `masked` has the exact values."""

    indices: Bytes
    tables: Numbers
    scales: Numbers | None = None
    mask: Bytes | None = None
    masked: Numbers | None = None  # one for each bit, or one for all

    @property
    def parts(self) -> dict[str, Numbers]:
        return {name: part for name, part in self._asdict().items() if part is not None}


def packed(indices: Numbers, layout: Layout) -> Bytes:
    """Pack the indices with no gaps. Eight of them take a whole number of bytes."""

    def work(start: int, stop: int) -> Bytes:
        eights = np.pad(indices[start:stop], (0, (start - stop) % 8)).reshape(-1, 8)
        return pack(eights, (layout.k,) * 8, "little").ravel()

    whole = np.concatenate(map_blocks(work, len(indices), _RUN))
    return whole[: -(-len(indices) * layout.bits // 8)]


def decode_run(coded: Coded, layout: Layout, start: int, stop: int) -> Numbers:
    """Return these values in the order of the rows, before the mask. `start` begins a `run`."""
    bits, first, last = layout.bits, start // layout.dim, -(-stop // layout.dim)
    data = coded.indices[first // 8 * bits : -(-last // 8) * bits]
    eights = np.pad(data, (0, -len(data) % bits)).reshape(-1, bits)
    indices = unpack(eights, (layout.k,) * 8, "little").ravel()[: last - first]
    if layout.group:  # a vector has the table of the row in which it starts
        indices += np.arange(start, stop, layout.dim) // layout.group_values * layout.k
    codewords = coded.tables.reshape(-1, layout.dim)
    values = codewords.take(indices, axis=0).ravel()[: stop - start].astype(np.float64)
    dtype = numpy_type(layout.dtype)
    if layout.block and coded.scales is not None:
        scales = coded.scales[start // layout.block : -(-stop // layout.block)].astype(np.float64)
        with np.errstate(over="ignore"):
            values *= scales.repeat(layout.block)[start % layout.block :][: len(values)]
    # NumPy's finfo lacks bfloat16, and that of ml_dtypes takes half a second to import.
    largest = float(np.nextafter(dtype.type(np.inf), dtype.type(0)))
    np.clip(values, -largest, largest, out=values)
    return values.astype(np.promote_types(dtype, np.float32), copy=False).astype(dtype, copy=False)


def decode(coded: Coded, layout: Layout) -> Numbers:
    """Return the tensor, in its own shape and type."""
    flat = np.empty(layout.size, numpy_type(layout.dtype))

    def work(start: int, stop: int) -> None:
        flat[start:stop] = decode_run(coded, layout, start, stop)

    map_blocks(work, layout.size, layout.run)
    if coded.mask is not None:
        flat[np.unpackbits(coded.mask, count=layout.size, bitorder="little").view(bool)] = (
            coded.masked
        )
    others = [length for axis, length in enumerate(layout.shape) if axis != layout.axis]
    return np.ascontiguousarray(np.moveaxis(flat.reshape(-1, *others), 0, layout.axis))
