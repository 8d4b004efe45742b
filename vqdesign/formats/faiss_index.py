"""faiss's index files: flat, product and residual. faiss itself reads and writes them."""

from typing import Any

import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError

SIGNATURES = (b"IxF2", b"IxPq", b"IxRq", b"IxPR")


def _faiss() -> Any:
    try:
        import faiss
    except ImportError as error:
        raise InputError("faiss files need faiss: pip install 'vqdesign[faiss]'") from error
    return faiss


def index_bytes(kind: str, tables: list[Numbers], beam: int, parts: int) -> bytes:
    """Return a trained index. A flat one holds the codewords; the others hold no vectors yet."""
    shapes, width = {table.shape for table in tables}, tables[0].shape[1]
    bits = [len(table).bit_length() - 1 for table in tables]
    if kind != "plain" and any(k < 2 or k & (k - 1) for k, _ in shapes):
        raise InputError(f"faiss needs the K of a {kind} code to be 2, 4, 8 or another power of 2")
    if (kind == "product" or parts > 1) and len(shapes) > 1:
        raise InputError("faiss needs all parts of a product code to have one width and size")
    faiss, codewords = _faiss(), np.vstack(tables).astype(np.float32)
    if kind == "plain":
        index = faiss.IndexFlatL2(width)
        index.add(codewords)
    elif kind == "product":
        index = faiss.IndexPQ(width * len(tables), len(tables), bits[0])
        faiss.copy_array_to_vector(codewords.ravel(), index.pq.centroids)
    elif parts > 1:
        index = faiss.IndexProductResidualQuantizer(
            width * parts, parts, len(tables) // parts, bits[0]
        )
        for number, own in enumerate(np.split(codewords, parts)):
            _fill_stages(faiss.downcast_Quantizer(index.prq.subquantizer(number)), own, beam)
        faiss.copy_array_to_vector(codewords.ravel(), index.prq.codebooks)
        index.prq.is_trained = True
    else:
        stage_bits = faiss.UInt64Vector()
        faiss.copy_array_to_vector(np.array(bits, np.uint64), stage_bits)
        index = faiss.IndexResidualQuantizer(width, stage_bits)
        _fill_stages(index.rq, codewords, beam)
    index.is_trained = True
    return bytes(faiss.serialize_index(index))


def _fill_stages(quantizer: Any, codewords: Numbers, beam: int) -> None:
    _faiss().copy_array_to_vector(codewords.ravel(), quantizer.codebooks)
    quantizer.is_trained, quantizer.max_beam_size = True, beam


def read_index(name: str, contents: bytes) -> tuple[str, list[Numbers], int, int]:
    """Return the kind of code, its tables, its beam, and the parts of a residual code."""
    faiss = _faiss()
    try:
        index = faiss.deserialize_index(np.frombuffer(contents, np.uint8))
    except RuntimeError as error:
        raise InputError(f"{name}: faiss cannot read it; it is damaged or cut short") from error
    if not index.is_trained or index.metric_type != faiss.METRIC_L2:
        raise InputError(f"{name}: is not a trained faiss index for squared error")
    if isinstance(index, faiss.IndexFlat):
        return "plain", [index.reconstruct_n(0, index.ntotal)], 1, 1
    if isinstance(index, faiss.IndexPQ):
        parts = faiss.vector_to_array(index.pq.centroids).reshape(index.pq.M, -1, index.pq.dsub)
        return "product", list(parts), 1, 1
    split = isinstance(index, faiss.IndexProductResidualQuantizer)
    whole, count = (index.prq, index.prq.nsplits) if split else (index.rq, 1)
    first = faiss.downcast_Quantizer(whole.subquantizer(0)) if split else whole
    codewords = faiss.vector_to_array(whole.codebooks).reshape(-1, first.d)
    ends = np.cumsum(1 << faiss.vector_to_array(whole.nbits).astype(np.int64))
    return "residual", np.split(codewords, ends[:-1]), first.max_beam_size, count
