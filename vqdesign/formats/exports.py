"""The formats of `export`, and what each can hold. Loads without numpy."""

from typing import NamedTuple


class ExportFormat(NamedTuple):
    """What a reader of such a file learns of a code, besides its codewords."""

    coarse: bool = False  # that the first table is a coarse one
    search: bool = False  # the beam, and `cosine`
    everything: bool = False  # also column weights, and the iterated conditional modes after a beam
    rotation: bool = False  # one that comes before all the tables
    only_float32: bool = False  # so that ctype="float" merely accepts the loss of digits


_FAISS = ExportFormat(coarse=True, search=True, rotation=True, only_float32=True)
_WHOLE = ExportFormat(coarse=True, search=True, everything=True, rotation=True)
EXPORT_FORMATS = {
    "c": _WHOLE,
    "codec2": ExportFormat(only_float32=True),
    "sptk": ExportFormat(coarse=True),  # as one more stage
    "faiss": _FAISS,
    "faiss-ivf": _FAISS,
    "npy": ExportFormat(),
    "csv": ExportFormat(),
    "h5": _WHOLE,
}
