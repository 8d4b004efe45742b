"""Turn a code into the files that other programs read, and tell what each format loses."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.codes.coarse import Coarse
from vqdesign.codes.code import Code, choose_for
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.compressed import c_reader
from vqdesign.codes.cosine import Cosine
from vqdesign.codes.files import hdf5_file
from vqdesign.codes.rotation import Rotated, Rotation
from vqdesign.codes.tables import recompose, structure_of, transformed
from vqdesign.errors import InputError, UnfitCodeError, option
from vqdesign.formats import c_header, codec2, faiss_index
from vqdesign.formats.c_functions import CSource, Place
from vqdesign.formats.exports import EXPORT_FORMATS
from vqdesign.formats.matrices import csv_bytes
from vqdesign.formats.npy import npy_bytes
from vqdesign.formats.singles import as_type


class ExportOptions(NamedTuple):
    """The checked arguments of `vqdesign.export` that say what to write."""

    format: str
    name: str = "codebook"
    ctype: str | None = None
    frac_bits: int | None = None
    sptk_version: int | None = None

    @property
    def sptk_dtype(self) -> str:
        return "float64" if self.sptk_version == 4 else "float32"


@dataclass(frozen=True)
class Written:
    """The contents of one file, or of one for each table, and the code after rounding."""

    files: list[bytes]
    code: Code
    facts: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unrounded: Code | None = None  # what a reader would get but for rounding, if not the original


def export_code(code: Code, options: ExportOptions) -> Written:
    """Export any code. The result's code is the one that a reader gets."""
    return Written([hdf5_file(code, {})], code) if options.format == "h5" else code.export(options)


def write(code: Code, options: ExportOptions) -> Written:
    """What `Code.export` does, unless a kind of code has files of its own."""
    format, holds = options.format, EXPORT_FORMATS[options.format]
    if format == "c":
        return to_c(code, options.name, options.ctype, options.frac_bits)
    rotation, code = _rotation_first(code) if holds.rotation else (None, code)
    if code.structure is None:
        raise UnfitCodeError(
            f"the format {format} cannot hold {code.noun}; use {option('format', 'h5')}, or "
            + choose_for(format)
        )
    if code.structure.coarse and not holds.coarse:
        raise UnfitCodeError(
            f"a file for each table cannot tell that the first is a coarse one; use "
            f"{option('format', 'h5')}, faiss, c or sptk, or {choose_for(format)}"
        )
    if format == "sptk":
        written = to_sptk(code, options.sptk_dtype)
    elif format == "codec2":
        written = to_codec2(code)
    elif format.startswith("faiss"):
        written = to_faiss(code, format == "faiss-ivf", rotation)
    else:
        written = to_matrices(code, format)
    read, unrounded = _as_read(written.code, format), _as_read(code, format)
    if rotation is not None:
        read, unrounded = _behind(rotation.rounded(_singles), read), _behind(rotation, unrounded)
    return replace(written, code=read, warnings=_losses(code, written, format), unrounded=unrounded)


def _rotation_first(code: Code) -> tuple[Rotation | None, Code]:
    """Take out the code's rotation, so that it can come before any coarse table, as in faiss."""
    whole = code.inner if isinstance(code, Cosine) else code
    if isinstance(whole, Rotated):
        rotation, rest = whole.transform, whole.inner
    elif isinstance(whole, Coarse) and isinstance(whole.fine, Rotated):
        rotation = whole.fine.transform
        rest = Coarse((Codebook(rotation.apply(whole.tables[0])), whole.fine.inner))
    else:
        return None, code
    return rotation, replace(transformed(rest, None, code.cosine), columns=code.columns)


def _behind(rotation: Rotation, code: Code) -> Code:
    """Put back the rotation that `_rotation_first` took out."""
    rotated = Rotated(rotation, code.inner if isinstance(code, Cosine) else code)
    return replace(transformed(rotated, None, code.cosine), columns=code.columns)


def to_c(code: Code, name: str, ctype: str | None, frac_bits: int | None) -> Written:
    number, safe = c_header.number_type(ctype, frac_bits), c_header.identifier(name)
    source = CSource(safe, number)
    if code.tables:
        _refuse_underflow(code, number.dtype)
        values = np.concatenate([table.ravel() for table in code.tables])
        number.store(values)  # a refusal then names the fraction bits that suit every table
    elif number.frac_bits is not None:
        raise InputError(f"{code.noun} has no tables to hold as integers; use float or double")
    matrix = _singles if source.real == "float" else np.asarray
    rounded = code.rounded(lambda table: number.value(number.store(table)), matrix)
    if number.frac_bits == 0 and frac_bits is None and (lost := _merged(code, rounded)):
        raise InputError(
            f"as whole numbers, {lost} of the codewords would repeat others; give "
            f"{option('frac_bits')} (up to {number.most_frac_bits(values)} fit), or design with "
            f"{option('step', 1)}"
        )
    about, macros, arrays = _c_tables(rounded, source)
    macros["INDICES"], real = len(code.sizes), source.real
    decoding, encoding = (
        rounded.c_decode(source, Place("out_")),
        rounded.c_encode(source, Place("x_"), None),
    )
    decoder = f"decode(const int32_t *indices_, {real} *out_)"
    functions = [source.function("The indices must be in range.", decoder, decoding)]
    if encoding is not None:
        encoder, body = (
            f"encode(const {real} *x_, int32_t *indices_)",
            ["double least_ = 0;", *encoding],
        )
        functions.append(source.function("A tie goes to the lowest index.", encoder, body))
    sections = arrays + source.arrays + functions + c_reader(code, safe)
    header = c_header.assemble(safe, about, macros, sections, number, source.includes)
    facts = {"name": safe, "ctype": number.c_name, "frac_bits": number.frac_bits}
    return Written([header], rounded, facts, _merging(code, rounded))


def _c_tables(code: Code, source: CSource) -> c_header.Sections:
    """Declare the code's tables, under their documented names if parts and stages describe it."""
    name, number, tables = source.name, source.number, list(code.tables)
    stored = [number.store(table) for table in tables]
    if (shape := code.structure) is None:
        names = [f"{name}_{place + 1}" for place in range(len(tables))]
        arrays = [c_header.array(number.c_name, *pair) for pair in zip(names, stored, strict=True)]
        about = f"A vector quantizer, written by vqdesign: {code.describe()}."
        sections = c_header.Sections(about, {"DIM": code.d}, arrays)
    else:
        coarse, fine = stored.pop(0) if shape.coarse else None, shape.fine
        names = [f"{name}_coarse"] * bool(shape.coarse) + c_header.table_names(name, len(stored))
        kind = "product-residual" if fine.parts > 1 and fine.stages > 1 else fine.kind
        search = shape.column_weights, shape.beam, shape.stages, coarse, shape.cosine
        sections = c_header.table_sections(name, kind, stored, number, *search)
        if shape.column_weights is not None:
            source.declared(shape.column_weights, f"{name}_column_weights")
    for table, own in zip(tables, names, strict=True):
        source.declared(table, own)
    return sections


def to_codec2(code: Code) -> Written:
    # Each value has the shortest digits that name its float32.
    singles = (table.astype(np.float32) for table in _rounded(code, "float32").tables)
    short = [table.astype(str).astype(np.float64) for table in singles]
    return Written([codec2.table_bytes(table) for table in short], recompose(code, short))


def to_sptk(code: Code, dtype: str) -> Written:
    """SPTK has only stages, so a part becomes a stage that is zero in the other columns."""
    rounded, files = _rounded(code, dtype), []
    for table, span in zip(rounded.tables, structure_of(code).spans, strict=True):
        stage = np.zeros((len(table), code.d), dtype)
        stage[:, span] = table
        files.append(stage.tobytes())
    return Written(files, rounded, {"dtype": dtype})


def to_faiss(code: Code, inverted: bool, rotation: Rotation | None) -> Written:
    """A coarse table gives the lists of an inverted file. If `inverted`, so does a plain one."""
    rounded, shape = _rounded(code, "float32"), structure_of(code)
    if inverted and shape.tables > 1 and not shape.coarse:
        raise UnfitCodeError(
            f"a {shape.kind} code has no lists for an IVF index; design it with "
            f"{option('coarse')}, or use {option('format', 'faiss')}"
        )
    tables, parts = list(rounded.tables), shape.parts if shape.stages > 1 else 1
    coarse = tables.pop(0) if inverted or shape.coarse else None
    index = faiss_index.IndexTables(
        shape.fine.kind,
        tables,
        shape.beam,
        parts,
        coarse,
        shape.cosine,
        None if rotation is None else rotation.matrix,
    )
    try:
        return Written([faiss_index.index_bytes(index)], rounded)
    except faiss_index.ShapeError as error:
        raise UnfitCodeError(f"{error.message.marked}; {choose_for('faiss')}") from None


def to_matrices(code: Code, format: str) -> Written:
    return Written([(npy_bytes if format == "npy" else csv_bytes)(t) for t in code.tables], code)


def _refuse_underflow(code: Code, dtype: str) -> None:
    largest = max(float(np.abs(table).max()) for table in code.tables)
    if dtype == "float32" and 0 < largest < float(np.finfo(np.float32).tiny):
        raise InputError(f"values up to {largest:g} are too small for float32; rescale the data")


def _rounded(code: Code, dtype: str) -> Code:
    _refuse_underflow(code, dtype)
    return recompose(code, [as_type(table, dtype).astype(np.float64) for table in code.tables])


def _singles(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


def _merged(code: Code, rounded: Code) -> int:
    def different(tables: tuple[Floats, ...]) -> int:
        return sum(len({codeword.tobytes() for codeword in table + 0.0}) for table in tables)

    return different(code.tables) - different(rounded.tables)


def _as_read(code: Code, format: str) -> Code:
    """Return the code without any column weights, beam or scaling that the format cannot hold."""
    shape, holds = structure_of(code), EXPORT_FORMATS[format]
    if not holds.everything:
        shape = replace(shape, column_weights=None, icm=False)
    if not holds.search:
        shape = replace(shape, beam=1, cosine=False)
    return recompose(code, structure=shape)


def lost_metric(code: Code, format: str) -> list[str]:
    """Return the warning for a format that holds only codewords, if the code needs it."""
    if code.cosine:
        return [
            f"the {format} format cannot say that vectors are scaled to length 1 first; keep an "
            f".h5 file, or give {option('cosine')} when you use it"
        ]
    if code.column_weights is None:
        return []
    return [
        f"the {format} format cannot hold the column weights, so its readers will search by plain "
        f"squared error; keep an .h5 file, or give {option('column_weights')} when you encode"
    ]


def _losses(code: Code, written: Written, format: str) -> list[str]:
    """Return a warning for each way in which a reader of the files will get another code."""
    beam, read = structure_of(code).beam, structure_of(_as_read(code, format))
    said = lost_metric(code, format) if read.column_weights is None and not read.cosine else []
    if beam > 1 and format == "sptk":
        said.append(f"SPTK searches the stages greedily, and this code has a beam of {beam}")
    elif beam > read.beam:
        said.append(f"the {format} format cannot hold the beam; tell the encoder {beam}")
    elif beam > 1 and structure_of(code).icm and not read.icm:
        said.append("faiss encodes by the beam alone, so a few vectors get other, farther sums")
    if format == "codec2" and any(size & (size - 1) for size in code.sizes):
        said.append("Codec2 rounds log2 K to count its bits, and K is not a power of 2")
    return said + _merging(code, written.code)


def _merging(code: Code, rounded: Code) -> list[str]:
    merged = _merged(code, rounded)
    return [f"after rounding, {merged} of the codewords repeat others"] if merged else []
