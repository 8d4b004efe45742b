"""Turn a code's indices into the bytes of a .vqz file, and back, a chunk at a time."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from vqdesign.arrays import Indices, Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.entropy_model import PRECISION, TOTAL, EntropyModel
from vqdesign.errors import InputError
from vqdesign.formats import c_vqz, vqz
from vqdesign.formats.vqz import Chunk, Header, Reader, Shape

_CHUNK_BITS = 1 << 19  # a chunk's 20 bytes of framing are 0.03% of this
_SEARCH_ONLY = ("column_weights", "beam", "icm", "network")  # the last also says where it trained


def file_pieces(code: Code, blocks: Iterable[Indices], shape: Shape) -> Iterator[bytes]:
    """Yield the file of these blocks of indices. Its bytes do not depend on how they are cut."""
    coder = coder_for(code)
    header = Header(code.entropy_model is not None, code.d, code_hash(code), shape)
    rows = _regrouped(blocks, coder.chunk_rows, len(code.sizes))
    return vqz.file_pieces(header, (Chunk(len(each), coder.encode(each)) for each in rows))


def checked_chunks(reader: Reader, code: Code) -> Iterator[Chunk]:
    """Refuse at once a file of another code. Return its chunks, each verified as it is read."""
    header, own = reader.header, code_hash(code)
    if header.code_hash != own:
        raise InputError(
            f"{reader.name}: was encoded with another code, whose hash is "
            f"{header.code_hash.hex()[:8]}, not {own.hex()[:8]}; give the code that encoded it"
        )
    if header.d != code.d or header.is_entropy_coded != (code.entropy_model is not None):
        raise reader.damaged("its header does not fit its code")
    return reader.chunks(len(code.sizes))


def decoded_indices(reader: Reader, code: Code, chunks: Iterable[Chunk]) -> Iterator[Indices]:
    """Yield the (rows, len(sizes)) indices in each of `checked_chunks`."""
    coder = coder_for(code)
    for number, (rows, payload) in enumerate(chunks, 1):
        indices = np.empty((rows, len(code.sizes)), np.int32)
        if not coder.decode(payload, indices):
            raise reader.damaged(f"chunk {number:,} does not decode to its {rows:,} rows")
        yield indices


def c_reader(code: Code, name: str) -> list[str]:
    """Return the sections of a C header that read this code's files. They need stddef.h."""
    arrays = None
    if model := code.entropy_model:
        cumulative = (np.cumsum(model.frequencies) - model.frequencies) % TOTAL
        kept = "starts", "escapes", "choice", "steps", "transitions", "groups"
        arrays = {"cumulative": cumulative} | {key: getattr(model, key) for key in kept}
    return c_vqz.reader(name, code_hash(code), code.d, code.sizes, arrays)


def code_hash(code: Code) -> bytes:
    """Return a digest of what decoding depends on, whichever kind of file the code came from.

    Names of columns, column weights, a beam and `cosine` only steer the encoder, and are left out.
    """
    digest = hashlib.sha256()
    for name, values in [("d", code.d), ("sizes", code.sizes), *_decoding_fields(code)]:
        if isinstance(values, str):
            digest.update(f"{name}={values}\n".encode())
        else:
            numbers = np.ravel(np.asarray(values, np.float64)) + 0.0  # −0 counts as 0
            digest.update(f"{name}:{len(numbers)}\n".encode())
            digest.update(numbers.astype("<f8", copy=False).data)
    return digest.digest()[: vqz.HASH_BYTES]


def _decoding_fields(code: Code) -> Iterator[tuple[str, object]]:
    if code.structure and code.entropy_model is None:
        # SPTK's files hold a part as a stage that is zero elsewhere, and that is the same code.
        for table, span in zip(code.tables, code.structure.spans, strict=True):
            used = np.flatnonzero(table.any(axis=0))
            yield "columns", np.arange(code.d)[span][used]
            yield "table", table.take(used, axis=1)
        return
    record = code.record()
    fields = {**record.arrays, **record.attributes}
    fields["code"] = fields.pop("inner_code") if record.kind == "cosine" else record.kind
    for name in sorted(fields):
        if name.rpartition(".")[2] not in _SEARCH_ONLY:
            yield name, fields[name]


class Coder(ABC):
    """Codes the rows of one chunk. No row takes fewer bits than `least_bits`."""

    def __init__(self, columns: int, least_bits: float) -> None:
        wanted = math.ceil(_CHUNK_BITS / max(least_bits, _CHUNK_BITS / vqz.CHUNK_INDICES))
        self.chunk_rows = min(wanted, vqz.most_chunk_rows(columns))

    @abstractmethod
    def encode(self, indices: Indices) -> bytes:
        """Return the payload of (rows, columns) indices."""

    @abstractmethod
    def decode(self, payload: bytes, out: Indices) -> bool:
        """Fill `out`, and return whether the payload held exactly that many rows."""


def coder_for(code: Code) -> Coder:
    model = code.entropy_model
    return MixedRadix(code.sizes) if model is None else Rans(model)


class MixedRadix(Coder):
    """Packs indices as the digits of one number, so that each takes log₂ of its size in bits."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        floors = [size.bit_length() - 1 for size in sizes]
        super().__init__(len(sizes), sum(floors))
        self._sizes, self._most_bits = np.array(sizes, np.int64), sum(floors) + len(sizes)
        self._shifts = np.where(self._sizes & (self._sizes - 1), -1, np.array(floors, np.int64))

    def encode(self, indices: Indices) -> bytes:
        from vqdesign.kernels.index_coding import pack_digits

        words = np.empty(len(indices) * self._most_bits // 16 + 3, np.uint16)
        return _payload(words, pack_digits(indices, self._sizes, words))

    def decode(self, payload: bytes, out: Indices) -> bool:
        from vqdesign.kernels.index_coding import unpack_digits

        return unpack_digits(_words(payload, np.uint16), self._sizes, self._shifts, out)


class Rans(Coder):
    """Entropy codes indices by the frequencies of a model."""

    def __init__(self, model: EntropyModel) -> None:
        from vqdesign.kernels.index_coding import prepared

        # As log₂(1 ÷ p) ≥ 1 − p, integers give a floor, and so the same chunks on any machine.
        likeliest = np.maximum.reduceat(model.frequencies, model.starts[:-1])[model.choice]
        likeliest = likeliest.max(axis=2)
        whole = (PRECISION - np.frexp(likeliest - 1)[1].astype(np.int64)) << PRECISION
        floors = np.maximum(whole, TOTAL - likeliest).sum(axis=1)
        super().__init__(model.choice.shape[1], int(floors.min()) / TOTAL)
        rule = model.choice, model.steps, model.transitions, model.groups
        self._model = prepared(model.frequencies, model.starts, model.escapes, rule)

    def encode(self, indices: Indices) -> bytes:
        from vqdesign.kernels.index_coding import ans_encode

        # Only the pages that get written take memory.
        words = np.empty(3 * indices.size + 2, np.uint32)
        chosen = np.empty((2, indices.shape[1]), np.int32)
        return _payload(words, ans_encode(indices, self._model, chosen, words))

    def decode(self, payload: bytes, out: Indices) -> bool:
        from vqdesign.kernels.index_coding import ans_decode

        return ans_decode(_words(payload, np.uint32), self._model, out)


def _payload(words: Numbers, start: int) -> bytes:
    if start < 0:
        raise InputError("the code is damaged: it gives an index that it cannot store")
    return words[start:].astype(words.dtype.newbyteorder("<"), copy=False).tobytes()


def _words(payload: bytes, dtype: type) -> Numbers:
    """A payload that ends inside a word has none, which no decoder accepts."""
    stored = np.dtype(dtype).newbyteorder("<")
    return np.frombuffer(b"" if len(payload) % stored.itemsize else payload, stored).astype(dtype)


def _regrouped(blocks: Iterable[Indices], rows: int, columns: int) -> Iterator[Indices]:
    """Yield the same indices, `rows` at a time. Each array is valid until the next is asked for."""
    held, count = np.empty((rows, columns), np.int32), 0
    for block in blocks:
        rest = block.reshape(-1, columns)
        while len(rest):
            taken, rest = rest[: rows - count], rest[rows - count :]
            if len(taken) == rows:
                yield np.require(taken, np.int32, ["C", "A"])
                continue
            held[count : count + len(taken)] = taken
            count = (count + len(taken)) % rows
            if not count:
                yield held
    if count:
        yield held[:count]
