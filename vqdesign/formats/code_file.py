"""Read a code from any file that can hold one, and write our own HDF5 file for it."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.errors import InputError, either
from vqdesign.formats import codec2, faiss_index
from vqdesign.formats.columns import choose_columns
from vqdesign.formats.detect import is_hdf5, is_raw, open_table, signed_reader
from vqdesign.formats.folders import input_files
from vqdesign.formats.matrices import saved_report
from vqdesign.formats.names import Names, as_names
from vqdesign.formats.options import ReadOptions, without_options
from vqdesign.formats.reading import (
    InputColumns,
    checked_blocks,
    column_labels,
    heading_of,
    read_vectors,
)
from vqdesign.formats.stream import Stream, open_stream
from vqdesign.formats.suffixes import FilePath

STACK = "stack"  # the kind of an array (tables, K, d), which does not say how its tables combine
_ONE_MATRIX = "a codebook must be one matrix, of nothing but codewords, with decimal points"


class Record(NamedTuple):
    """A code as a file holds it: datasets and attributes, not yet checked."""

    kind: str
    arrays: Mapping[str, Numbers]
    attributes: Mapping[str, Any]
    columns: Names = None


def stored_vector(record: Record, name: str, length: int | None = None) -> Floats:
    """Return a dataset that must be a list of finite numbers, of this length if one is given."""
    values = np.asarray(record.arrays[name])
    is_list = values.dtype.kind in "iuf" and values.ndim == 1 and values.size
    if not (is_list and length in (None, values.size) and np.isfinite(values).all()):
        count = f"{length} " if length else ""
        raise InputError(f"is damaged: its dataset {name!r} is not a list of {count}finite numbers")
    return values.astype(np.float64)


def table_names(kind: str, count: int) -> list[str]:
    """Return the datasets that hold a code's tables."""
    return ["codebook"] if kind == "plain" else [f"table{i + 1}" for i in range(count)]


def table_record(
    kind: str, tables: list[Numbers], beam: int = 1, parts: int = 1, icm: bool = False
) -> Record:
    arrays = dict(zip(table_names(kind, len(tables)), tables, strict=True))
    # A reader that does not know `icm` decodes alike, and encodes by the beam alone.
    attributes = {"tables": len(tables), "beam": beam} | ({"icm": 1} if icm else {})
    if parts > 1:  # a kind of its own, which an older reader refuses
        return Record("product-residual", arrays, attributes | {"parts": parts})
    return Record(kind, arrays, {} if kind == "plain" else attributes)


def nested_record(kind: str, inner: Sequence[Record], **own: Numbers) -> Record:
    """Return one record of several, whose fields get the prefixes "code1.", "code2." and so on.

    `own` are the arrays of the whole.
    """
    arrays: dict[str, Numbers] = {}
    attributes = {"codes": len(inner)}
    for number, code in enumerate(inner, 1):
        prefix = f"code{number}."
        arrays |= {prefix + name: array for name, array in code.arrays.items()}
        attributes |= {prefix + k: v for k, v in {**code.attributes, "code": code.kind}.items()}
    return Record(kind, arrays | own, attributes)


def rotated_record(inner: Record, rotation: Numbers) -> Record:
    return nested_record("rotated", [inner], rotation=rotation)


def cosine_record(inner: Record) -> Record:
    """A kind of its own, which an older reader refuses. The datasets keep their usual names."""
    return Record("cosine", inner.arrays, {**inner.attributes, "inner_code": inner.kind})


def record_bytes(record: Record, report: Mapping[str, Any]) -> bytes:
    """Return the HDF5 file of a code, with the report of its design as attributes."""
    from vqdesign.formats.hdf5.writer import hdf5_bytes

    attributes = {**saved_report(report), "code": record.kind, **record.attributes}
    attributes["column_names"] = record.columns and json.dumps(record.columns)
    kept = {key: value for key, value in attributes.items() if key not in record.arrays}
    # A plain codebook is also a set of vectors, and as such has a header of its own.
    is_headed = record.kind == "plain" and record.columns
    headers = {"codebook": list(record.columns or ())} if is_headed else {}
    return hdf5_bytes(record.arrays, kept, headers)


def read_record(path: FilePath, d: int | None, dtype: str | None, notes: list[str]) -> Record:
    """Return the code in a file. Only raw numbers need their width `d` and their `dtype`."""
    if input_files([path]) != [path]:
        return _parts(path, notes)
    with open_stream(path) as stream:
        contents = stream.read_all()

        def rewound() -> Stream:
            return Stream(stream.name, io.BytesIO(contents), stream.path, stream.resources)

        if record := _own_record(rewound()):
            return record
        if contents.startswith(faiss_index.SIGNATURES):
            return _faiss_record(faiss_index.read_index(stream.name, contents))
        if stream.suffix in (".faiss", ".index"):
            raise InputError(f"{stream.name}: {faiss_index.UNKNOWN}")
        if len(shape := _stored_shape(rewound())) == 3:
            codewords = _matrix(rewound(), ReadOptions(dim=shape[2]), notes).arrays["codebook"]
            return Record(STACK, {STACK: codewords.reshape(shape)}, {})
        if (table := codec2.read_table(stream.name, contents, notes)) is not None:
            return table_record("plain", [table])
        raw = is_raw(stream, dtype)
        return _raw(rewound(), d, dtype, notes) if raw else _plain(rewound(), notes)


def _faiss_record(index: faiss_index.IndexTables) -> Record:
    record = table_record(index.kind, index.tables, index.beam, index.parts)
    if index.coarse is not None:
        record = nested_record("coarse", [table_record("plain", [index.coarse]), record])
    if index.rotation is not None:
        record = rotated_record(record, index.rotation)
    return cosine_record(record) if index.cosine else record


def is_own_file(path: FilePath) -> bool:
    """Whether `record_bytes` wrote the file, which then needs no options to be read."""
    with open_stream(path) as stream:
        return _open_own(stream) is not None


def _open_own(stream: Stream) -> Any:
    if not is_hdf5(stream):
        return None
    from vqdesign.formats.hdf5.reader import open_hdf5

    file = open_hdf5(stream)
    return file if str(file.attrs.get("format")) == "vqdesign" and "code" in file.attrs else None


def _own_record(stream: Stream) -> Record | None:
    if (file := _open_own(stream)) is None:
        return None
    arrays = {name: node[()] for name, node in file.items() if hasattr(node, "dtype")}
    try:
        columns = as_names(json.loads(file.attrs.get("column_names", "null")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{stream.name}: is damaged: its column_names are no JSON list") from error
    return Record(str(file.attrs["code"]), arrays, dict(file.attrs), columns)


def _stored_shape(stream: Stream) -> tuple[int, ...]:
    """Return the shape of the array in a file of NumPy's or safetensors, or else ()."""
    reader = None if is_hdf5(stream) else signed_reader(stream)
    with without_options(_ONE_MATRIX):
        return reader(stream, ReadOptions(dim=1)).shape if reader else ()


def _parts(folder: FilePath, notes: list[str]) -> Record:
    earlier: list[InputColumns] = []
    with without_options(_ONE_MATRIX):
        codewords = read_vectors([folder], ReadOptions(), notes, earlier).rows
    return table_record("plain", [codewords])._replace(columns=heading_of(earlier).names)


def _matrix(stream: Stream, options: ReadOptions, notes: list[str]) -> Record:
    table = open_table(stream, options)
    choice = choose_columns(table, options)
    notes += [f"{table.name}: {note}" for note in table.notes + choice.notes]
    codewords = np.concatenate([block.rows for block in checked_blocks(table, choice, None)])
    names = as_names(column_labels(table, choice.coordinates))
    return table_record("plain", [codewords])._replace(columns=names)


def _plain(stream: Stream, notes: list[str]) -> Record:
    with without_options(_ONE_MATRIX):
        return _matrix(stream, ReadOptions(), notes)


def _raw(stream: Stream, d: int | None, dtype: str | None, notes: list[str]) -> Record:
    dim = either("load_code() a dim", "--dim")
    typed = either("load_code() a dtype", "--codebook-dtype")
    typed += ", or name it .f32 or .f64 (SPTK 3 writes float32, and 4 float64)"
    with without_options(f"if it is raw numbers, give {typed if d else dim}"):
        return _matrix(stream, ReadOptions(dim=d, dtype=dtype), notes)
