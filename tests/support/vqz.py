"""A code whose vectors are its indices, and .vqz files taken apart and put together by hand."""

import io
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.codes.models import MODELS, drawn
from vqdesign.api.compressed import stored_indices
from vqdesign.codes import compressed
from vqdesign.codes.code import Code
from vqdesign.formats.code_file import Record
from vqdesign.formats.vqz import ArrayShape, Chunk, Header, Reader, file_pieces


@dataclass(frozen=True, eq=False)
class Verbatim(Code):
    fixed: tuple = ()
    model: object = None

    kind = "verbatim"
    d = property(lambda self: len(self.sizes))
    sizes = property(lambda self: self.fixed or self.model.sizes)
    entropy_model = property(lambda self: self.model)

    def encoder(self, slack=0.0):
        return lambda rows: (rows.astype(np.int32), np.zeros(len(rows)))

    def decode(self, indices, context=None):
        return indices.astype(float)

    def record(self):
        return Record(self.kind, self.model.arrays() if self.model else {}, {})

    def rows(self, n):
        if self.model:
            return drawn(self.model, n)
        return np.random.default_rng(0).integers(self.sizes, size=(n, self.d), dtype=np.int32)


SIZES = (1,), (2,), (3,), (16, 256), (5, 1, 257, 65536, 65537), (2**31 - 1, 2**31)
VERBATIM = {"x".join(map(str, sizes)): Verbatim(sizes) for sizes in SIZES}
VERBATIM |= {name: Verbatim(model=model) for name, model in MODELS.items()}


def in_chunks(code, rows, step, shape=None):
    """Return a file of these rows, cut into chunks of `step`."""
    coder, pieces = compressed.coder_for(code), np.split(rows, range(step, len(rows), step))
    shape = ArrayShape((code.d,)) if shape is None else shape
    header = Header(bool(code.entropy_model), code.d, compressed.code_hash(code), shape)
    return b"".join(file_pieces(header, [Chunk(len(p), coder.encode(p)) for p in pieces]))


def indices_in(data, code):
    chunks = stored_indices(Reader("x.vqz", io.BytesIO(data).read), code)
    return np.concatenate([np.empty((0, len(code.sizes)), np.int32), *chunks])


def parts_of(data):
    """Return the header, each chunk and the end, each with its checksum."""
    parts, at = [data[: 32 + 4 * data[7]]], 32 + 4 * data[7]
    while at < len(data):
        parts.append(data[at : (at := at + 12 + struct.unpack_from("<I", data, at + 4)[0])])
    return parts


def resealed(parts):
    """Join parts under correct checksums, as a faulty writer would."""
    data, crc = b"", 0
    for part in parts:
        crc = zlib.crc32(part[:-4], crc)
        data += bytes(part[:-4]) + struct.pack("<I", crc)
    return data


def mutants(data, count, seed=0):
    """Yield files with one part changed at random, but with checksums that fit."""
    rng, awkward = np.random.default_rng(seed), [0, 1, 7, 2**22, 2**22 + 1, 2**31, 2**32 - 1]
    for _ in range(count):
        parts = list(map(bytearray, parts_of(data)))
        part, way = parts[rng.integers(len(parts))], rng.integers(5)
        at = rng.integers(len(part) - 7)
        if way == 0:
            part[rng.integers(len(part) - 4)] ^= 1 << rng.integers(8)
        elif way == 1:
            part[at // 4 * 4 : at // 4 * 4 + 4] = struct.pack("<I", rng.choice(awkward))
        elif way == 2:
            part[at : at + rng.integers(4)] = rng.bytes(rng.integers(9))
        else:  # another payload, under its true length
            size = rng.integers(max(len(part) // 2 - 4, 1)) * 2
            payload = rng.bytes(size) if way == 3 else part[8:-4][:size].ljust(size * 2, b"\0")
            part[4:-4] = struct.pack("<I", len(payload)) + payload
        yield resealed(parts)


def by_the_manual(data, code):
    """Read a file with the short decoder that the specification prints."""
    page = (Path(__file__).parents[2] / "docs/vqz.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(import struct.*?)```", page, re.DOTALL)[1], names := {})
    arrays = code.record().arrays.items()
    model = {name.split("entropy_")[1]: a.tolist() for name, a in arrays if "entropy_" in name}
    return list(names["read_vqz"](data, code.sizes, model))
