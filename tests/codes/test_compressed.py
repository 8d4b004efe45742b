"""The streams of a .vqz file: what they hold, how long they are, and what is refused."""

import hashlib
import io
import math
import struct
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import vqdesign as vq
from tests.support.codes import CODES
from tests.support.vqz import (
    VERBATIM,
    by_the_manual,
    in_chunks,
    indices_in,
    mutants,
    parts_of,
    resealed,
)
from vqdesign.codes.compressed import code_hash, coder_for
from vqdesign.formats.vqz import ArrayShape, PictureShape, Reader

BOTH = [VERBATIM["5x1x257x65536x65537"], VERBATIM["trellis"]]


@pytest.mark.parametrize("name", VERBATIM)
def test_the_kernels_and_the_manuals_decoder_give_the_rows_back(name):
    code = VERBATIM[name]
    data = in_chunks(code, rows := code.rows(301), 100)
    assert indices_in(data, code).tolist() == by_the_manual(data, code) == rows.tolist()


def test_the_rarest_symbols_and_the_longest_escapes_come_back():
    extremes = [[2**31 - 1, 2**31 - 1, 2], [3, 0, 0], [4, 1, 2], [2**30 + 2, 2**30, 1]] * 9
    for name, rows in ("escapes", extremes), ("nearly certain", [[0], [2]] * 99):
        data = in_chunks(VERBATIM[name], np.array(rows, np.int32), 1000)
        assert indices_in(data, VERBATIM[name]).tolist() == rows
        assert by_the_manual(data, VERBATIM[name]) == rows


@pytest.mark.parametrize("code", [VERBATIM["3"], VERBATIM["one table"], VERBATIM["trellis"]])
@pytest.mark.parametrize("index", [-1, 9])
def test_an_index_with_no_place_is_never_written(code, index):
    with pytest.raises(vq.InputError, match="cannot store"):
        coder_for(code).encode(np.full((2, code.d), index, np.int32))


@pytest.mark.parametrize("name", VERBATIM)
def test_a_file_is_as_short_as_the_ideal_and_ignores_how_its_rows_arrive(name):
    code = VERBATIM[name]
    rows = code.rows(600_000 // code.d)
    bits = code.model.bits(rows).sum() if code.model else len(rows) * np.log2(code.sizes).sum()
    data = vq.encode(rows, code, format="vqz")
    assert bits / 8 <= len(data) <= 1.002 * bits / 8 + 76
    blocks = np.split(rows, [0, 1, 1, 70_000, min(coder_for(code).chunk_rows, 90_000) + 70_000])
    assert b"".join(vq.encode_blocks(blocks, code, format="vqz")) == data
    assert np.array_equal(vq.decode(data, code), rows)


@pytest.mark.parametrize("code", BOTH)
def test_every_cut_and_every_changed_bit_is_refused(code):
    data = in_chunks(code, code.rows(6), 3)
    for size in range(1, len(data)):
        with pytest.raises(vq.InputError, match=r"x\.vqz: is cut short"):
            indices_in(data[:size], code)
    for bit in range(8 * len(data)):
        changed = int.from_bytes(data) ^ 1 << bit
        with pytest.raises(vq.InputError, match=r"damaged|not a \.vqz file"):
            indices_in(changed.to_bytes(len(data)), code)


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("02134", "chunk 1 fails its checksum"),
        ("0134", "chunk 2 fails its checksum"),
        ("0124", "a chunk is missing"),
        ("011234", "chunk 2 fails its checksum"),
        ("012344", "more bytes follow its end"),
        ("0123401234", "more bytes follow its end"),
        ("0123", "cut short after 6 rows"),
        ("", "is empty"),
    ],
)
def test_chunks_out_of_place_are_refused_even_if_they_hold_the_same_rows(order, cause):
    parts = parts_of(in_chunks(code := VERBATIM["3"], np.ones((6, 1), np.int32), 2))
    with pytest.raises(vq.InputError, match=cause):
        indices_in(b"".join(parts[int(place)] for place in order), code)


@pytest.mark.parametrize("code", [*BOTH, VERBATIM["escapes"], VERBATIM["1"]])
def test_fuzzed_files_are_refused_or_hold_exactly_what_they_decode_to(code):
    data, accepted = in_chunks(code, code.rows(40), 15), 0
    for mutant in mutants(data, 1200):
        with suppress(vq.InputError):
            rows, accepted = indices_in(mutant, code), accepted + 1
            assert ((rows >= 0) & (rows < code.sizes)).all()
            assert parts_of(in_chunks(code, rows, 15))[1][:-4] == parts_of(mutant)[1][:-4]
            assert by_the_manual(mutant, code) == rows.tolist()
    assert 0 < accepted < 400


def claimed(code, rows, size, chunks=1):
    header, chunk, end = parts_of(in_chunks(code, code.rows(1), 1))
    end = end[:8] + struct.pack("<Q", rows * chunks) + end[-4:]
    return resealed([header, *[struct.pack("<II", rows, size) + chunk[8:]] * chunks, end])


@pytest.mark.parametrize(
    ("rows", "size", "chunks", "cause"),
    [
        (2**32 - 1, 4, 1, "claims 4,294,967,295 rows"),
        (1, 2**32 - 1, 1, "in 4,294,967,295 bytes"),
        (2**22, 12 * 2**22, 1, "cut short in chunk 1"),
        (2**22, 4, 1000, "has 138,412,032 vectors or more"),
    ],
)
def test_claimed_sizes_take_no_memory(rows, size, chunks, cause, monkeypatch, save):
    monkeypatch.setattr("vqdesign.api.compressed.memory_limit", lambda: 2**30)
    path = save("x.vqz", claimed(VERBATIM["1"], rows, size, chunks))  # whose rows take no bits
    vq.decode(claimed(VERBATIM["1"], 1, 4), VERBATIM["1"])
    tracemalloc.start()
    try:
        with pytest.raises(vq.InputError, match=cause):
            vq.decode(path, VERBATIM["1"])
        assert tracemalloc.get_traced_memory()[1] < 3 << 20
    finally:
        tracemalloc.stop()


def test_billions_of_rows_of_no_bits_are_decoded_a_piece_at_a_time():
    first = next(vq.decode_blocks(claimed(VERBATIM["1"], 2**22, 4, 1000), VERBATIM["1"]))
    assert first.shape == (2**20, 1)


@pytest.mark.parametrize(
    ("kind", "numbers", "cause"),
    [
        (0, (0,), "impossible shape"),
        (0, (2**32 - 1,) * 2, "impossible shape"),
        (0, (1,) * 32, "impossible shape"),
        (0, (5,), "do not fill its shape"),
        (1, (2, 3, 1, 8, 1, 2), "impossible shape"),
        (1, (2, 3, 1, 8, 0, 2, 0), "impossible shape"),
        (1, (2, 3, 1, 8, 1, 2, 1), "impossible shape"),
        (1, (1, 3, 1, 8, 1, 2, 0), "more rows than its picture"),
        (1, (2**32 - 1, 2**32 - 1, 1, 8, 1, 2, 0), "do not fill its shape"),
        (2, (), "upgrade vqdesign"),
    ],
)
def test_a_false_shape_is_refused(kind, numbers, cause):
    header, *rest = parts_of(in_chunks(code := VERBATIM["16x256"], code.rows(4), 9))
    shape = struct.pack(f"<{len(numbers) + 1}I", *numbers, 0)
    header = header[:6] + bytes([kind, len(numbers)]) + header[8:28] + shape
    with pytest.raises(vq.InputError, match=cause):
        indices_in(resealed([header, *rest]), code)


@pytest.mark.parametrize("shape", [PictureShape(2, 3, 1, 16, 1, 2), ArrayShape((2, 1, 2))])
def test_the_header_keeps_a_shape_that_the_rows_must_fill(shape):
    data = in_chunks(code := VERBATIM["16x256"], code.rows(4), 9, shape)
    assert Reader("x", io.BytesIO(data).read).header.shape == shape
    with pytest.raises(vq.InputError, match="3 vectors do not fill"):
        in_chunks(code, code.rows(3), 9, shape)


def test_the_hash_is_as_the_manual_defines_it():
    def field(name, *numbers):
        return f"{name}:{len(numbers)}\n".encode() + struct.pack(f"<{len(numbers)}d", *numbers)

    fields = field("d", 3), field("sizes", 2), field("columns", 0, 2), field("table", 1, 0, 3, 4)
    code = vq.load_code([[[1, 0, -0.0], [3, 0, 4]]])
    assert code_hash(code) == hashlib.sha256(b"".join(fields)).digest()[:16]


def test_the_hash_follows_the_codewords_and_the_model_but_not_the_search():
    names = "plain", "product", "greedy", "parts"
    hashes = {code_hash(code) for code in CODES.values()}
    assert hashes == {code_hash(CODES[name]) for name in names}
    table = CODES["plain"].codebook.copy()
    table[3, 2] = math.nextafter(table[3, 2], 9)
    model = VERBATIM["trellis"].model
    others = [vq.load_code([t]) for t in (table, CODES["plain"].codebook[::-1])]
    others += [VERBATIM["trellis"], replace(BOTH[1], model=replace(model, groups=model.groups * 0))]
    assert len(hashes | set(map(code_hash, others))) == len(names) + len(others)
