"""Raw vectors: bare (SPTK, Codec2), each after its length (.fvecs), or after a shape (.fbin)."""

import re
import shlex
import struct
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.foreign import counted_headers, skipping
from vqdesign.formats.limits import check_shape
from vqdesign.formats.options import NeedsOption, ReadOptions
from vqdesign.formats.stream import HEAD_BYTES, Stream
from vqdesign.formats.suffixes import RAW_TYPES
from vqdesign.formats.table import (
    PIECE_VALUES,
    Piece,
    Table,
    array_table,
    bfloat16,
    is_real,
    numbered,
    pick,
    piece_rows,
)

VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
BIN_TYPES = {
    ".fbin": "<f4",
    ".f16bin": "<f2",
    ".dbin": "<f8",
    ".u8bin": "u1",
    ".i8bin": "i1",
    ".ibin": "<i4",
}
# NumPy knows these names, but not at the size that C, SPTK or sound tools mean by them.
_TWO_SIZES = {
    "float": "float32 or float64",
    "int": "int32 or int64",
    "uint": "uint32 or uint64",
    "i8": "int8 or int64",
    "u8": "uint8 or uint64",
    "f16": "float16 or longdouble",
}
_WRITTEN_NUMBERS = re.compile(rb"[^\n\x00]*\n[-+0-9.eE,;\s]{8,}")
_LINES_OF_TEXT = re.compile(rb"(?=.{64})(?=[^\n]*\n[^\n]*\d)[\t\n\r -~]*", re.DOTALL)


def raw_table(stream: Stream, options: ReadOptions) -> Table:
    """Open numbers with no header. The user gives the width, and the type or a suffix for it."""
    dim, stated = options.dim, options.dtype or RAW_TYPES.get(stream.suffix)
    dtype = parse_dtype(stated) if stated else None
    short = len(stream.head) < HEAD_BYTES
    _refuse_header(stream, len(stream.head) if short else stream.size, dtype, dim)
    if dim is None or dtype is None:
        what = "has no .npy header" if stream.suffix == ".npy" else "is not text, HDF5 or .npy"
        needs = [f"the length of a vector with {option('dim')}"] * (dim is None)
        needs += [f"their type with {option('dtype')}, such as float32"] * (dtype is None)
        raise NeedsOption(f"{stream.name}: {what}", f"for raw numbers, give {' and '.join(needs)}")
    check_shape(stream.name, 0, dim)
    if RAW_TYPES.get(stream.suffix) != "uint8" and (
        _WRITTEN_NUMBERS.fullmatch(stream.head)
        or (dtype.itemsize > 1 and _LINES_OF_TEXT.fullmatch(stream.head))
    ):
        raise InputError(
            f"{stream.name}: holds text, not raw {dtype.name}; leave out {option('dtype')}, or "
            "name it .csv"
        )

    def blocks(run: range | None) -> Iterator[Numbers]:
        def at_end(size: int) -> None:
            _refuse_header(stream, 0 if stream.path else size, dtype, dim)  # a pipe's size is new

        way_out = (
            f"; to skip a header, of 12 bytes say: {skipping(stream, 12)} "
            f"| vqdesign ... - {option('dim', dim)} {option('dtype')} {shlex.quote(stated or '')}"
        )
        what = f"vectors of {dim} {dtype.name} values"
        return fixed_width_rows(stream, dtype, dim, what, run, at_end, way_out)

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        return numbered((pick(block, columns) for block in blocks(run)), run)

    length, rest = divmod(stream.size, dim * dtype.itemsize)
    return Table(stream.name, dim, read, cut=True, length=length, seekable=not rest)


def _refuse_header(stream: Stream, size: int, dtype: np.dtype | None, dim: int | None) -> None:
    """Refuse a file that starts with counts of what follows them. A `size` of 0 is not known."""
    # Read as floats, counts are too small to be anyone's data. Integers can be counts by chance,
    # above all in a tiny file, so there the header must also give a length that fits, and an
    # extension overrules it.
    whole = dtype is not None and dtype.kind in "biu"
    if not size or (whole and (size <= 128 or stream.suffix in RAW_TYPES)):
        return
    for d, problem in counted_headers(stream, size):
        if not whole:
            raise InputError(f"{stream.name}: {problem}")
        if d == dim or (d > 1 and dtype is not None and dtype.itemsize < 4):
            raise InputError(
                f"{stream.name}: {problem} (if it has no header after all, name it "
                f".u8, .i16 or .i32, and keep {option('dtype')})"
            )


def parse_dtype(name: str) -> np.dtype:
    if name == "bfloat16":
        return bfloat16()
    if name in _TWO_SIZES:
        raise InputError(f"{option('dtype')}: {name!r} means two sizes; give {_TWO_SIZES[name]}")
    try:
        if is_real(dtype := np.dtype(name)):
            return dtype
    except (TypeError, ValueError, SyntaxError):
        pass
    raise InputError(
        f"{option('dtype')}: {name!r} is not a real number type; try float32, float64 or int16"
    )


def fixed_width_rows(
    stream: Stream,
    dtype: np.dtype,
    width: int,
    what: str,
    run: range | None = None,
    at_end: Callable[[int], None] = lambda size: None,
    way_out: str = "",
) -> Iterator[Numbers]:
    """Yield the rest of `stream`, or a `run` of it, as rows of `width` values.

    `at_end` is told the number of bytes before the last rows are. A partial last row is an error.
    """
    row_bytes, total = width * dtype.itemsize, 0
    stream.skip(run.start * row_bytes if run else 0)
    wanted, step = len(run) * row_bytes if run else sys.maxsize, piece_rows(width) * row_bytes
    while True:
        total += len(data := stream.read(min(step, wanted - total)))
        if len(data) < step:
            at_end(total)
        if total % row_bytes:
            raise InputError(
                f"{stream.name}: {total:,} bytes do not divide into {what} ({total % row_bytes} "
                f"left over), so it is cut short, or of another shape or type{way_out}"
            )
        if data:
            yield np.frombuffer(data, dtype).reshape(-1, width)
        if len(data) < step:
            return


def vecs_table(stream: Stream) -> Table:
    """Open .fvecs, .ivecs or .bvecs: each vector follows its length, a little-endian int32."""
    dtype = np.dtype(VECS_TYPES[stream.suffix])
    d = int.from_bytes(stream.head[:4], "little", signed=True)
    if not 0 < d <= PIECE_VALUES:
        raise InputError(f"{stream.name}: is not {stream.suffix}: it starts with the length {d}")
    record = np.dtype([("length", "<i4"), ("vector", dtype, (d,))])

    def blocks(run: range | None) -> Iterator[Numbers]:
        done, what = run.start if run else 0, f"vectors of length {d}"
        for data in fixed_width_rows(stream, np.dtype("u1"), record.itemsize, what, run):
            block = data.view(record)[:, 0]
            for row in np.flatnonzero(block["length"] != d)[:1]:
                raise InputError(
                    f"{stream.name}, row {done + row + 1}: has length {block['length'][row]}, "
                    f"but row 1 has {d}; all vectors must have one length"
                )
            done += len(block)
            yield np.ascontiguousarray(block["vector"])

    def read(columns: Sequence[int], run: range | None) -> Iterator[Piece]:
        return numbered((pick(block, columns) for block in blocks(run)), run)

    length, rest = divmod(stream.size, record.itemsize)
    return Table(stream.name, d, read, length=length, seekable=not rest)


def bin_table(stream: Stream, options: ReadOptions) -> Table:
    """Open .fbin or its kin: the counts of rows and columns, as uint32 or uint64, then the rows."""
    dtype = parse_dtype(options.dtype or BIN_TYPES[stream.suffix])
    # No vector has length 0, so a 0 in its place is the upper half of a wider count.
    counts = struct.Struct("<II" if any(stream.head[4:8]) else "<QQ")
    n, d = counts.unpack_from(stream.head.ljust(counts.size, b"\0"))
    misfit = InputError(
        f"{stream.name}: its size does not fit its header, {n:,} vectors of {d:,} {dtype.name} "
        f"values; it is cut short, or is not {stream.suffix}"
    )
    if not 0 < d <= PIECE_VALUES or stream.size not in (0, counts.size + n * d * dtype.itemsize):
        if options.dtype and options.dim:  # bare numbers, in spite of the name
            return raw_table(stream, options)
        raise misfit
    stream.skip(counts.size)

    def blocks(run: range) -> Iterator[Numbers]:
        count = 0
        for block in fixed_width_rows(stream, dtype, d, f"vectors of length {d}", run):
            count += len(block)
            yield block
        if count < len(run) or (run.stop == n and stream.read(1)):
            raise misfit

    return array_table(stream.name, (n, d), dtype, blocks, options.dim)
