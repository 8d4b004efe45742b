"""Choose an input's reader: by its signature, then its name, then whether it is text."""

import codecs
import re
from collections.abc import Callable
from pkgutil import resolve_name

from vqdesign.errors import InputError, option
from vqdesign.formats import foreign, npy, raw
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.stream import Stream
from vqdesign.formats.suffixes import NETPBM, PICTURES, RAW_TYPES
from vqdesign.formats.table import Table

_HDF5 = b"\x89HDF\r\n\x1a\n"
# Text may start with PAR1 too, but not with a control character, as a page or the footer does.
_PARQUET = re.compile(rb"PAR1.{0,200}?[\0-\x08\x15]", re.DOTALL)
NPZ = re.compile(rb"PK\x03\x04.{26}[^\0]{1,255}?\.npy", re.DOTALL)
SAFETENSORS = re.compile(rb'....\0{4}\s*\{\s*["}]', re.DOTALL)
_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff[\xc4\xdb\xe0-\xef\xfe]..[\0-\x7f]|GIF8[79]a|RIFF....WEBP|II[*+]\0"
    rb"|MM\0[*+]|BM....\0{4}..\0\0",
    re.DOTALL,
)
_NETPBM = re.compile(rb"P[1-6]\s+(#|\d+\s+\d+\s)")
_NETPBM_LINES = re.compile(rb"P.\r?\n(#.*\n)*\d+ +\d+\s")
_ESTIMATE = re.compile(rb'\s*\{[^{}]*"fingerprint"[^{}]*"lower_bound"[^{}]*"upper_bound"')
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


Opener = Callable[[Stream, ReadOptions], Table]


def is_hdf5(stream: Stream) -> bool:
    """A block of the user's own, such as MATLAB's, may come before the signature."""
    return any(stream.head.startswith(_HDF5, start) for start in (0, *(512 << i for i in range(7))))


def is_picture(stream: Stream) -> bool:
    """A table whose rows are labelled P1, P2 and so on starts as Netpbm's pictures do."""
    if _NETPBM.match(stream.head):
        is_clear = _CONTROL.search(stream.head) or _NETPBM_LINES.match(stream.head)
        return stream.suffix in NETPBM or bool(is_clear and stream.suffix not in _TEXT_SUFFIXES)
    return bool(_PICTURE.match(stream.head))


# For each format with a signature, its test and its reader, which is imported only if it is needed.
_SIGNED: dict[str, Callable[[Stream], object]] = {
    "hdf5.reader:hdf5_table": is_hdf5,
    "parquet:parquet_table": lambda stream: _PARQUET.match(stream.head),
    "npz:npz_table": lambda stream: NPZ.match(stream.head),
    "safetensors:safetensors_table": lambda stream: SAFETENSORS.match(stream.head),
    "pictures.reader:picture_table": is_picture,
    "npy:npy_table": lambda stream: stream.head.startswith(npy.SIGNATURE),
}


def signed_reader(stream: Stream) -> Opener | None:
    """Return the reader that the first bytes call for, if any."""
    found = (name for name, fits in _SIGNED.items() if fits(stream))
    return next((resolve_name(f"vqdesign.formats.{name}") for name in found), None)


def open_table(stream: Stream, options: ReadOptions) -> Table:
    if options.block and not is_picture(stream):
        if _CONTROL.search(stream.head) and not signed_reader(stream):
            _refuse_foreign(stream, options)
        raise InputError(f"{stream.name}: is not a picture; leave out {option('block')}")
    if reader := signed_reader(stream):
        return reader(stream, options)
    is_binary = is_raw(stream, options.dtype)
    if is_binary or _CONTROL.search(stream.head):
        _refuse_foreign(stream, options)
    if _ESTIMATE.match(stream.head):
        raise InputError(
            f"{stream.name}: is the JSON of estimate, which holds no vectors; give each stage the "
            f"vectors themselves, and the same {option('artifacts')} folder to reuse earlier stages"
        )
    foreign.refuse_text(stream)
    if stream.suffix in raw.VECS_TYPES:
        return raw.vecs_table(stream)
    if stream.suffix in raw.BIN_TYPES:
        return raw.bin_table(stream, options)
    if is_binary:
        return raw.raw_table(stream, options)
    from vqdesign.formats.text.reader import text_table

    return text_table(stream, options)


def is_raw(stream: Stream, dtype: str | None = None) -> bool:
    """Whether `stream` can only be numbers with no header."""
    if signed_reader(stream) or stream.suffix in (*_TEXT_SUFFIXES, *raw.VECS_TYPES, *raw.BIN_TYPES):
        return False
    return stream.suffix in RAW_TYPES or bool(dtype or _CONTROL.search(stream.head))


def _refuse_foreign(stream: Stream, options: ReadOptions) -> None:
    foreign.refuse_signed(stream)
    if stream.suffix in (".h5", ".hdf5", ".nc", ".parquet", ".npz", ".safetensors", *PICTURES):
        raise InputError(f"{stream.name}: is damaged, or is not the {stream.suffix} it is named")
    typed = options.dtype or stream.suffix in RAW_TYPES
    if not typed and stream.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{stream.name}: is UTF-16 text; save it as UTF-8")
