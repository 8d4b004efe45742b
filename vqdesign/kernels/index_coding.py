"""The two coders of a .vqz chunk: mixed-radix packing, and range asymmetric numeral systems (rANS).

Both keep an integer state and move its low words to and from a stack (Duda, 2013). So an encoder
runs from the last index to the first and fills its buffer from the end, and a decoder runs
forwards. docs/vqz.md specifies the streams. A decoder checks every read, and returns whether its
chunk was valid.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from vqdesign.arrays import Indices, Ints
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import signed, unsigned

Shorts = NDArray[np.uint16]
Words = NDArray[np.uint32]

_RADIX_LOW = 1 << 16  # between indices, the packer's state is from this to below its square
_ANS_LOW = 1 << 32  # likewise for rANS
_PRECISION = 24
_LARGEST_INDEX = (1 << 31) - 1
# The fields of a row of `Model.tables`.
_FIRST, _LAST, _ESCAPES, _BUCKETS, _SHIFT = range(5)


@kernel
def pack_digits(indices: Indices, sizes: Ints, words: Shorts) -> int:
    """Fill `words` from the end, and return where they start, or −1 for an index out of range."""
    state, at = _RADIX_LOW, len(words)
    for row in range(len(indices) - 1, -1, -1):
        for column in range(len(sizes) - 1, -1, -1):
            index, size = indices[unsigned(row), unsigned(column)], sizes[unsigned(column)]
            if unsigned(index) >= unsigned(size):
                return -1
            state = state * size + index
            while state >> 32:
                at -= 1
                words[unsigned(at)] = state & 0xFFFF
                state >>= 16
    words[at - 2], words[at - 1] = state & 0xFFFF, state >> 16
    return at - 2


@kernel
def unpack_digits(words: Shorts, sizes: Ints, shifts: Ints, indices: Indices) -> bool:
    """`shifts` has log₂ of each size that is a power of two, and otherwise −1."""
    if len(words) < 2 or not words[1]:
        return False
    state, at = signed(words[0]) | signed(words[1]) << 16, 2
    for row in range(len(indices)):
        for column in range(len(sizes)):
            size, shift = sizes[column], shifts[column]
            while state >> 16 < size:
                if at == len(words):
                    return False
                state = state << 16 | signed(words[unsigned(at)])
                at += 1
            rest = state >> shift if shift >= 0 else signed(unsigned(state) // unsigned(size))
            indices[row, column] = state - rest * size
            state = rest
    return state == _RADIX_LOW and at == len(words)


class Model(NamedTuple):
    """An `EntropyModel`, laid out for the kernels. `prepared` makes one."""

    symbols: Words  # (entries, 2): each one's cumulative frequency in its table, and its own
    tables: Indices  # (tables, 5)
    buckets: Indices  # for the top bits of a slot in a table, the first entry that it can be in
    choice: Indices
    steps: Indices
    transitions: Indices
    groups: Indices


def prepared(frequencies: Ints, starts: Ints, escapes: Ints, rule: tuple[Ints, ...]) -> Model:
    """`rule` is the model's choice, steps, transitions and groups."""
    stops, lengths = np.cumsum(frequencies), np.diff(starts)
    symbols = np.column_stack([(stops - frequencies) % (1 << _PRECISION), frequencies])
    # Few buckets hold two symbols if there are many, but all the tables should stay in the cache.
    spare = 4 if len(frequencies) < 1 << 12 else 1
    bits = np.minimum(np.frexp(lengths - 1)[1].astype(np.int64) + spare, 16)
    counts = (1 << bits) + 1  # one more, which ends the last bucket
    firsts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(lengths)), counts)
    slots = (np.arange(len(owners)) - firsts[owners]) << (_PRECISION - bits[owners])
    slots = (owners << _PRECISION) + np.minimum(slots, (1 << _PRECISION) - 1)
    tables = np.column_stack([starts[:-1], lengths - 1, escapes, firsts, _PRECISION - bits])
    rest = tables, np.searchsorted(stops, slots, "right"), *rule
    return Model(symbols.astype(np.uint32), *(np.ascontiguousarray(a, np.int32) for a in rest))


@inline
def _moved(transitions: Indices, node: int, index: int) -> int:
    """Return the model's next state, which is called a node here to tell it from the coder's."""
    period = transitions.shape[1]
    branch = (
        signed(unsigned(index) % unsigned(period)) if period & (period - 1) else index & period - 1
    )
    return signed(transitions[unsigned(node), unsigned(branch)])


@inline
def _push_bits(state: uint64, at: int, words: Words, value: int, count: int) -> tuple[uint64, int]:
    if state >> uint64(32) >> uint64(32 - count):
        at -= 1
        words[at] = state
        state >>= uint64(32)
    return state << uint64(count) | uint64(value), at


@inline
def _push_index(
    state: uint64, at: int, words: Words, symbols: Words, tables: Indices, table: int, index: int
) -> tuple[uint64, int]:
    """Return the new state and place. The place is −1 if the table has no such index."""
    last, escapes = signed(tables[table, _LAST]), tables[table, _ESCAPES]
    if unsigned(index) > unsigned(last - escapes) or last < escapes:
        if index < 0 or not escapes:
            return state, -1
        value, length = index - last + 1, 0
        while value >> length > 1:
            length += 1
        state, at = _push_bits(state, at, words, value - (1 << length), length)
        for bit in range(length + 1):
            state, at = _push_bits(state, at, words, int(bit == 0), 1)
        index = last
    entry = unsigned(tables[table, _FIRST] + index)
    frequency = uint64(symbols[entry, 1])
    if state >> uint64(64 - _PRECISION) >= frequency:
        at -= 1
        words[unsigned(at)] = state
        state >>= uint64(32)
    state += state // frequency * (uint64(1 << _PRECISION) - frequency) + symbols[entry, 0]
    return state, at


@kernel
def ans_encode(indices: Indices, model: Model, chosen: Indices, words: Words) -> int:
    """As `pack_digits`. `words` has room for 3 to an index and 2 more, and `chosen` for 2 rows."""
    symbols, tables, _, choice, steps, transitions, groups = model
    state, at, (rows, columns) = uint64(_ANS_LOW), len(words), indices.shape
    if len(choice) == 1 and len(groups) == 1:
        for row in range(rows - 1, -1, -1):
            for column in range(columns - 1, -1, -1):
                index = signed(indices[unsigned(row), unsigned(column)])
                table = unsigned(choice[0, unsigned(column), unsigned(groups[0])])
                state, at = _push_index(state, at, words, symbols, tables, table, index)
                if at < 0:
                    return -1
    else:
        # A row's tables are chosen from its start while the row after it is coded from its end.
        # Neither waits for the other, so the processor does both at once.
        for row in range(rows, -1 if rows else 0, -1):
            earlier = unsigned(max(row - 1, 0))
            kind, node = unsigned(indices[earlier, 0] if len(choice) > 1 else 0), 0
            if kind >= unsigned(len(choice)):
                return -1
            for step in range(columns):
                group = unsigned(groups[unsigned(node)])
                chosen[unsigned(~row & 1), step] = choice[kind, step, group]
                if steps[kind, step]:
                    node = _moved(transitions, node, indices[earlier, step])
                if row < rows:
                    place = unsigned(columns - 1 - step)
                    index = signed(indices[unsigned(row), place])
                    table = unsigned(chosen[unsigned(row & 1), place])
                    state, at = _push_index(state, at, words, symbols, tables, table, index)
                    if at < 0:
                        return -1
    words[at - 2], words[at - 1] = state, state >> uint64(32)
    return at - 2


@inline
def _refilled(state: uint64, at: int, words: Words) -> tuple[uint64, int]:
    """Past the end it reads zeros, and `at` shows that it did."""
    if state < uint64(_ANS_LOW):
        return state << uint64(32) | uint64(words[unsigned(at)] if at < len(words) else 0), at + 1
    return state, at


@kernel
def ans_decode(words: Words, model: Model, indices: Indices) -> bool:
    symbols, tables, buckets, choice, steps, transitions, groups = model
    if len(words) < 2 or not words[1]:
        return False
    state, at = uint64(words[0]) | uint64(words[1]) << uint64(32), 2
    for row in range(len(indices)):
        kind, node = 0, 0
        for column in range(indices.shape[1]):
            table = unsigned(choice[unsigned(kind), column, unsigned(groups[unsigned(node)])])
            slot = signed(state & uint64((1 << _PRECISION) - 1))
            bucket = tables[table, _BUCKETS] + (slot >> tables[table, _SHIFT])
            entry, high = signed(buckets[unsigned(bucket)]), signed(buckets[unsigned(bucket + 1)])
            while entry < high:
                middle = (entry + high + 1) >> 1
                if symbols[unsigned(middle), 0] <= slot:
                    entry = middle
                else:
                    high = middle - 1
            start, frequency = symbols[unsigned(entry), 0], symbols[unsigned(entry), 1]
            state = (state >> uint64(_PRECISION)) * uint64(frequency) + uint64(slot - start)
            state, at = _refilled(state, at, words)
            index = entry - tables[table, _FIRST]
            if tables[table, _ESCAPES] and index == tables[table, _LAST]:
                length, bit = -1, uint64(0)
                while not bit:
                    length, bit = length + 1, state & uint64(1)
                    state, at = _refilled(state >> uint64(1), at, words)
                    if length > 31:
                        return False
                index += (1 << length) - 1 + signed(state & uint64((1 << length) - 1))
                state, at = _refilled(state >> uint64(length), at, words)
                if index > _LARGEST_INDEX:
                    return False
            indices[row, column] = index
            if column == 0 and len(choice) > 1:
                kind = index
            if len(groups) > 1 and steps[unsigned(kind), column]:
                node = _moved(transitions, node, index)
    return state == uint64(_ANS_LOW) and at == len(words)
