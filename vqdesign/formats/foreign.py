"""Recognise the formats that have no reader here, so that their headers never become values."""

import codecs
import math
import re
import shlex
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from vqdesign.errors import InputError, command, either, option
from vqdesign.formats.stream import Stream

_SAVE = "save its matrix by numpy.save('x.npy', {})".format
_OTHER = "holds more than raw numbers; save its matrix as .npy, HDF5 or CSV"
# How each format starts. In the advice, FILE is the input and NAME one of its arrays.
_SIGNATURES = {
    rb"PK\x03\x04.{26}[^\0]{1,255}?/data\.pkl": "is PyTorch's; " + _SAVE("torch.load(FILE)"),
    rb"PK\x03\x04|PK\x05\x06": "is a zip archive or a workbook; unpack it, or save a sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "is an Excel workbook; save the sheet as CSV",
    rb"ARROW1|FEA1|\xff{4}....\x10\0\0\0": "is Arrow or Feather; save the table as Parquet",
    rb"MATLAB \d": "is a MATLAB file older than 7.3; save it with save(..., '-v7.3')",
    rb"CDF[\x01\x02\x05]": f"is classic NetCDF; convert it by nccopy {option('k')} nc4 FILE x.nc",
    rb"P[fF7]\s+(#|\d+\s+\d+\s|WIDTH)|\0\0\0\x0c(jP  |JXL )|v/1\x01|qoif\0|8BPS\0"
    rb"|\0\0\0.ftyp(avi[fs]|hei[cx]|mif1)": (
        "is a picture in a format that has no reader here; save it as PNG or TIFF"
    ),
    rb"RIF[FX]....(WAVE|AVI )|RF64|riff\.\x91|fLaC|OggS|NIST_1A|FORM....AIF|\.snd\0|caff\0"
    rb"|ID3[\x02-\x04]\0|\x1aE\xdf\xa3|\0\0\0.ftyp": (
        "is a sound file or a video; convert it to raw samples, as by sox FILE samples.s16"
    ),
    rb"\x80[\x04\x05]\x95....\0{4}|\x80[\x02-\x05](c[\w.]{4,}\n|[\]}]q\0|\x8a\x0al\xfc)"
    rb"|cnumpy[\w.]*\n|\([dl]p\d\n": "is a Python pickle; " + _SAVE("pandas.read_pickle(FILE)"),
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\x5d\0\0..\xff{8}|\x1f\x9d\x90"
    rb"|\x1f\x8b\x08|LZIP\x01|\xff\x06\0\0sNaPpY": "is compressed; pipe it in unpacked",
    rb"\x89VQZ": (
        f"is a .vqz file; turn it into vectors with {command('decode')}"
        + either("", ", with --format vqz if its name does not end so")
    ),
    rb".{257}ustar|7z\xbc\xaf\x27|Rar!\x1a": "is an archive; unpack it",
    rb".{6,10}\{'descr':": "is .npy with a damaged header; save it again",
    rb"\d+ \d+\n\S+ .{0,400}?[\0-\x08]": (
        "is binary word2vec; save it as text, by gensim's save_word2vec_format(binary=False)"
    ),
    rb"(\S+ )?\0B([FDC][MV][23]? |\x04)": (
        "is Kaldi's; " + _SAVE("dict(kaldiio.load_ark(FILE))[NAME]")
    ),
    **{
        signature: f"is {name}, which {_OTHER}"
        for name, signature in {
            "GGUF": rb"GGUF|lmgg|tjgg",
            "a faiss index": rb"I(xF[2Il]|x[PR][qRL]|xSQ|xM[p2]|xPT|w(Fl|PQ|Sq)|HN[fps]|BxF)..\0\0",
            "a fastText model": rb"\xba\x16\x4f\x2f",
            "HDF4": rb"\x0e\x03\x13\x01",
            "GRIB or BUFR": rb"(GRIB|BUFR)...[\x01-\x04]",
            "FITS": rb"SIMPLE  =",
            "NIfTI, DICOM, NRRD or MRC": rb".{344}n\+1\0|....n\+2\0|.{128}DICM|NRRD000|.{208}MAP ",
            "a point cloud or mesh": rb"ply\r?\n|# \.PCD|LASF|glTF[\x01\x02]\0|# vtk ",
            "an optical flow": rb"PIEH..\0\0",
            "a database": rb"SQLite format 3|.{8}DUCK|Obj\x01|ORC[\n\x11]",
            "R's, Stata's or SPSS's": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]|<stata_dta>|\$FL[23]@",
            "PDF": rb"%PDF-",
        }.items()
    },
}  # fmt: skip
# Text that would pass for rows, or fail as rows with a message that misses the cause.
_TEXT_SIGNATURES = {
    rb"%%MatrixMarket": "is Matrix Market; "
    + _SAVE("scipy.sparse.coo_array(scipy.io.mmread(FILE)).toarray()"),
    rb'(\[\s*)?\{\s*"[^"\n]*"\s*:(?![^\n]*\}\t)': (  # but not a table that starts with such a cell
        "is JSON; convert it by pandas.read_json(FILE).to_parquet('x.parquet'), with lines=True "
        "if each line is a record"
    ),
    rb"\[\s*\[\s*[-+.\d]": "is one list of lists; use numpy.save, or put a row on each line",
}
# These have no signature.
_SUFFIXES = (".onnx", ".pb", ".tfrecord", ".mp3", ".pkl", ".pickle", ".joblib", ".msgpack", ".br")


def refuse_signed(stream: Stream) -> None:
    """Refuse bytes that start as another format does, whatever they are named."""
    for signature, problem in _SIGNATURES.items():
        if re.match(signature, stream.head, re.DOTALL):
            raise InputError(f"{stream.name}: {problem}")
    with suppress(zlib.error):  # its signature is too short to go by, so try it
        unpacker = zlib.decompressobj()
        if len(unpacker.decompress(stream.head, 4096)) == 4096 or unpacker.eof:
            raise InputError(f"{stream.name}: is compressed by zlib; pipe it in unpacked")
    if stream.suffix in _SUFFIXES:
        raise InputError(f"{stream.name}: is named {stream.suffix}, which {_OTHER}")


def refuse_text(stream: Stream) -> None:
    for signature, problem in _TEXT_SIGNATURES.items():
        if re.match(signature, stream.head.removeprefix(codecs.BOM_UTF8)):
            raise InputError(f"{stream.name}: {problem}")


def skipping(stream: Stream, size: int) -> str:
    """Return a command that prints the input without its first `size` bytes."""
    tail, file = f"tail -c +{size + 1}", shlex.quote(stream.name)
    if stream.path:
        return f"{tail} {file}"
    return f"gzip -dc {file} | {tail}" if stream.name.lower().endswith(".gz") else f"... | {tail}"


def counted_headers(stream: Stream, size: int) -> Iterator[tuple[int, str]]:
    """Yield the vectors' length and the refusal, for each format whose header accounts for `size`.

    These formats have no signature: they start with counts, which give the size of the file.
    """
    head = stream.head[:64].ljust(64, b"\xff")

    def skip(name: str, start: int, d: int, dtype: str, stop: str = ";") -> tuple[int, str]:
        command = (
            f"{skipping(stream, start)} | vqdesign ... - {option('dim', d or 'D')} "
            f"{option('dtype')} {dtype}"
        )
        return d, f"has the {start}-byte header of {name}{stop} skip it: {command}"

    for word in "IQ":
        n, d = struct.unpack_from(f"<2{word}", head)
        start = 2 * struct.calcsize(word)
        named = {1: ".u8bin (or .i8bin)", 2: ".f16bin", 4: ".fbin (or .ibin)", 8: ".dbin"}
        types = {1: "uint8 (or int8)", 2: "float16 (or int16)", 4: "float32 (or int32)"}
        if n * d and (each := (size - start) / (n * d)) in named:
            advice = f".fbin and its kin; name it {named[int(each)]}, or else"
            yield skip(advice, start, d, types.get(int(each), "float64"), "")
    for order in "><":
        n, period, row, kind = struct.unpack_from(f"{order}IIHH", head)
        if n * period * row and kind & 63 < 12 and size == 12 + n * row + 2 * bool(kind & 0o10000):
            if kind & 0o12000:
                yield 0, "is HTK's, compressed or with a checksum; HCopy can save it with neither"
            width, letter = (2, "i") if kind & 63 in (0, 5, 10) else (4, "f")
            yield skip("HTK", 12, row // width, f"'{order}{letter}{width}'")
        if size > 4 and size == 4 + 4 * n:
            yield skip("Sphinx", 4, 0, f"'{order}f4'")
    idx_types = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
    if head[:2] == b"\0\0" and (dtype := idx_types.get(head[2], "")) and 0 < head[3] < 6:
        n, *axes = struct.unpack_from(f">{head[3]}I", head, 4)
        if size == 4 + 4 * head[3] + n * math.prod(axes) * int(dtype[-1]):
            yield skip("IDX (MNIST)", 4 + 4 * head[3], math.prod(axes), f"'{dtype}'")
    kind, n, d, imaginary, letters = struct.unpack_from("<5I", head)
    if kind <= 52 and imaginary < 2 and re.fullmatch(rb"\w+\0", stream.head[20 : 20 + letters]):
        yield d, "is a MATLAB file older than 7.3; save it with save(..., '-v7.3')"
    d = int.from_bytes(head[:4], "little")
    for name, row in ((".fvecs (or .ivecs)", 4 + 4 * d), (".bvecs", 4 + d)):
        starts = range(0, len(stream.head) - 3, row)
        constant = stream.head[8:] == stream.head[:-8]
        marked = all(stream.head.startswith(head[:4], at) for at in starts)
        if d and not size % row and marked and not constant:
            yield d, f"has its length before each vector; name it {name}"
    if any(_has_record_markers(stream.head, size, order) for order in "<>"):
        yield 0, "has Fortran's record markers; write it with access='stream'"


def _has_record_markers(head: bytes, size: int, order: str) -> bool:
    """Fortran puts the size of each record before it and after it."""
    start = 0
    while start + 4 <= len(head):
        (length,) = struct.unpack_from(f"{order}I", head, start)
        end = start + length + 8
        if length < 4 or end > size:
            return False
        if end > len(head):  # the closing marker is out of sight
            return start > 0 or end == size
        if head[end - 4 : end] != head[start : start + 4]:
            return False
        start = end
    return start > 0
