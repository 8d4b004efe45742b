"""Which format an output's name asks for. Loads without numpy."""

import os
from pathlib import Path

from vqdesign.errors import InputError

FilePath = str | os.PathLike[str]

_FORMATS = {
    "": "csv",
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".npy": "npy",
    ".h5": "h5",
    ".hdf5": "h5",
    ".hdf": "h5",
}
SEPARATORS = {"csv": ",", "tsv": "\t"}
RAW_TYPES = {
    ".f32": "float32",
    ".f64": "float64",
    ".i16": "int16",
    ".s16": "int16",
    ".i32": "int32",
    ".u8": "uint8",
}
NETPBM = (".pbm", ".pgm", ".ppm", ".pnm")
# The last have no reader. In a folder they are refused, which is better than passing them over.
PICTURES = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp", *NETPBM),
    *(".avif", ".heic", ".heif", ".jp2", ".jxl", ".exr", ".qoi"),
)
_OTHERS = {
    ".parquet": "parquet",
    ".vqz": "vqz",
    ".h": "c",
    ".faiss": "faiss",
    ".index": "faiss",
    ".fvecs": "vecs",
    ".ivecs": "vecs",
    ".bvecs": "vecs",
}


def named_format(path: str) -> str | None:
    """Return the format, or the type of raw numbers, that a reader will expect of this name."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    return (_FORMATS | RAW_TYPES | _OTHERS).get(suffix) if suffix else None


def is_picture_name(path: FilePath) -> bool:
    return Path(path).suffix.lower() in PICTURES


def picture_format(path: FilePath) -> str:
    """Return the format, in Pillow's terms, of a picture that is to be written."""
    written = {".png": "png", ".gif": "gif", ".tif": "tiff", ".tiff": "tiff", ".bmp": "bmp"}
    kind = (written | dict.fromkeys(NETPBM[1:], "ppm")).get(Path(path).suffix.lower())
    if kind is None:
        raise InputError(
            f"{path}: the extension picks the format; use .png, .gif, .tif, .bmp or .ppm, which "
            "lose nothing more"
        )
    return kind


def row_format(path: str) -> str:
    """As `matrix_format`, for rows that are written as they come, which may be "parquet" too."""
    if path.lower().endswith(".parquet"):
        return "parquet"
    try:
        return matrix_format(path)
    except InputError as error:
        raise InputError(error.message.replace(".npy or .h5", ".npy, .h5 or .parquet")) from None


def matrix_format(path: FilePath) -> str:
    """Return "csv", "tsv", "npy" or "h5". Text may also end in .gz."""
    name = Path(path).name.lower()
    kind = _FORMATS.get(Path(name.removesuffix(".gz")).suffix)
    if kind is None or (name.endswith(".gz") and kind not in ("csv", "tsv")):
        raise InputError(f"{path}: the extension picks the format; use .csv, .tsv, .npy or .h5")
    return kind
