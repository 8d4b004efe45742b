"""faiss's index files: flat, product and residual, alone or as inverted files (IVF).

faiss itself reads and writes them.
"""

from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError

SIGNATURES = (b"IxF2", b"IxPq", b"IxRq", b"IxPR", b"IwFl", b"IwPQ", b"IwRQ", b"IwPR", b"IxPT")
UNKNOWN = "is not a flat, product, residual or IVF index of faiss; save its centroids as .npy"


class IndexTables(NamedTuple):
    """What an index was trained to. With `coarse` and no `tables`, it stores whole vectors."""

    kind: str  # of the tables: "plain", "product" or "residual"
    tables: list[Numbers]
    beam: int = 1
    parts: int = 1  # of a residual code
    coarse: Numbers | None = None  # the centroids of an inverted file's lists
    cosine: bool = False  # whether it scales vectors and queries to length 1
    rotation: Numbers | None = None  # (d, d): it then multiplies them by this orthogonal matrix


class ShapeError(InputError):
    """No index has tables of these shapes."""


def _faiss() -> Any:
    try:
        import faiss
    except ImportError as error:
        raise InputError("faiss files need faiss: pip install 'vqdesign[faiss]'") from error
    return faiss


def index_bytes(code: IndexTables) -> bytes:
    """Return a trained index. A flat one holds the codewords; the others hold no vectors yet."""
    faiss, lists = _faiss(), None if code.coarse is None else _flat(code.coarse)
    if lists is None and code.kind == "plain":
        index = _flat(code.tables[0])
    elif lists is not None and not code.tables:
        index = faiss.IndexIVFFlat(lists, lists.d, lists.ntotal)
    else:
        index = _quantizing(code, lists)
    index.is_trained = True
    if code.cosine or code.rotation is not None:
        index = faiss.IndexPreTransform(index)
    if code.rotation is not None:
        turning = faiss.LinearTransform(index.d, index.d, False)
        faiss.copy_array_to_vector(code.rotation.astype(np.float32).ravel(), turning.A)
        turning.is_trained = True
        turning.set_is_orthonormal()
        index.prepend_transform(turning)
    if code.cosine:
        index.prepend_transform(faiss.NormalizationTransform(index.d))
    return bytes(faiss.serialize_index(index))


def _flat(codewords: Numbers) -> Any:
    index = _faiss().IndexFlatL2(codewords.shape[1])
    index.add(codewords.astype(np.float32))
    return index


def _quantizing(code: IndexTables, lists: Any) -> Any:
    """Return a product or residual index, or with the flat index `lists`, its inverted file."""
    faiss, (kind, tables, beam, parts, *_) = _faiss(), code
    shapes, width = {table.shape for table in tables}, tables[0].shape[1]
    bits = [len(table).bit_length() - 1 for table in tables]
    if any(k < 2 or k & (k - 1) for k, _ in shapes):
        name = kind if lists is None else "coarse"
        raise ShapeError(f"faiss needs the K of a {name} code to be 2, 4, 8 or another power of 2")
    if (kind == "product" or parts > 1) and len(shapes) > 1:
        raise ShapeError("faiss needs all parts of a product code to have one width and size")

    def new(name: str, d: int, *shape: Any) -> Any:
        if lists is None:
            return getattr(faiss, f"Index{name}")(d, *shape)
        return getattr(faiss, f"IndexIVF{name}")(lists, d, lists.ntotal, *shape)

    codewords = np.vstack(tables).astype(np.float32)
    if kind != "residual":
        index = new("PQ", width * len(tables), len(tables), bits[0])
        faiss.copy_array_to_vector(codewords.ravel(), index.pq.centroids)
    elif parts > 1:
        index = new("ProductResidualQuantizer", width * parts, parts, len(tables) // parts, bits[0])
        for number, own in enumerate(np.split(codewords, parts)):
            _fill_stages(faiss.downcast_Quantizer(index.prq.subquantizer(number)), own, beam)
        faiss.copy_array_to_vector(codewords.ravel(), index.prq.codebooks)
        index.prq.is_trained = True
    else:
        stage_bits = faiss.UInt64Vector()
        faiss.copy_array_to_vector(np.array(bits, np.uint64), stage_bits)
        index = new("ResidualQuantizer", width, stage_bits)
        _fill_stages(index.rq, codewords, beam)
    return index


def _fill_stages(quantizer: Any, codewords: Numbers, beam: int) -> None:
    _faiss().copy_array_to_vector(codewords.ravel(), quantizer.codebooks)
    quantizer.is_trained, quantizer.max_beam_size = True, beam


def read_index(name: str, contents: bytes) -> IndexTables:
    """Return the code of an index. That of an `IndexIVFFlat` is the plain codebook of its lists."""
    faiss = _faiss()
    try:
        index = whole = faiss.deserialize_index(np.frombuffer(contents, np.uint8))
    except RuntimeError as error:
        raise InputError(f"{name}: faiss cannot read it; it is damaged or cut short") from error
    if not index.is_trained or index.metric_type != faiss.METRIC_L2:
        raise InputError(f"{name}: is not a trained faiss index for squared error")
    cosine, rotation = False, None
    if isinstance(whole, faiss.IndexPreTransform):
        cosine, rotation = _read_transforms(name, whole.chain)
        index = faiss.downcast_index(whole.index)
    coarse = None
    if isinstance(index, faiss.IndexIVF):
        lists = faiss.downcast_index(index.quantizer)
        if isinstance(index, faiss.IndexIVFFlat):
            index = lists
        elif index.by_residual and _is_flat(lists):
            coarse = lists.reconstruct_n(0, lists.ntotal)
        else:
            raise InputError(f"{name}: does not code the residuals of a flat coarse quantizer")
    return _read_tables(name, index)._replace(coarse=coarse, cosine=cosine, rotation=rotation)


def _read_transforms(name: str, chain: Any) -> tuple[bool, Numbers | None]:
    """Return whether the chain scales to length 1, and any rotation after that."""
    faiss, rotation = _faiss(), None
    steps = [faiss.downcast_VectorTransform(chain.at(i)) for i in range(chain.size())]
    last: Any = steps[-1] if steps else None
    is_square = isinstance(last, faiss.LinearTransform) and last.d_in == last.d_out
    if is_square and last.is_orthonormal and not last.have_bias:
        rotation = faiss.vector_to_array(steps.pop().A).reshape(last.d_in, -1)
    if [isinstance(s, faiss.NormalizationTransform) and s.norm == 2 for s in steps] not in (
        [],
        [True],
    ):
        raise InputError(f"{name}: transforms its vectors in a way that no code here holds")
    return bool(steps), rotation


def _is_flat(index: Any) -> bool:
    return isinstance(index, _faiss().IndexFlat) and index.metric_type == _faiss().METRIC_L2


def _read_tables(name: str, index: Any) -> IndexTables:
    faiss = _faiss()
    if _is_flat(index):
        return IndexTables("plain", [index.reconstruct_n(0, index.ntotal)])
    if type(index) in (faiss.IndexPQ, faiss.IndexIVFPQ):
        parts = faiss.vector_to_array(index.pq.centroids).reshape(index.pq.M, -1, index.pq.dsub)
        return IndexTables("product", list(parts))
    split = hasattr(index, "prq")
    if not split and not hasattr(index, "rq"):
        raise InputError(f"{name}: {UNKNOWN}")
    whole, count = (index.prq, index.prq.nsplits) if split else (index.rq, 1)
    first = faiss.downcast_Quantizer(whole.subquantizer(0)) if split else whole
    codewords = faiss.vector_to_array(whole.codebooks).reshape(-1, first.d)
    ends = np.cumsum(1 << faiss.vector_to_array(whole.nbits).astype(np.int64))
    return IndexTables("residual", np.split(codewords, ends[:-1]), first.max_beam_size, count)
