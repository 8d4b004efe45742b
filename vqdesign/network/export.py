"""Write a network code for other programs: whole as C, or else its decoders' tables."""

from dataclasses import replace

import numpy as np

from vqdesign.codes import export
from vqdesign.codes.compressed import c_reader
from vqdesign.codes.export import ExportOptions, Written
from vqdesign.codes.tables import compose
from vqdesign.errors import InputError, option
from vqdesign.formats import c_header
from vqdesign.formats.c_functions import CSource, loop
from vqdesign.formats.singles import as_type
from vqdesign.network.code import NetworkCode
from vqdesign.spec import Structure

_DECODERS = (
    "A network quantizer, written by vqdesign. Decoder n numbers the parts that it receives as one "
    "symbol t, the first part changing slowest. At side level y (0 without side information), "
    "value j of its output is {name}_table<n>[(t * {NAME}_LEVELS + y) * its width + j]. Parts and "
    "columns count from 0."
)
_ENCODER = (
    " For group g, the encoder sends the index i that has the least {name}_offsets<g>[i] + the sum "
    "over the group's columns j of {name}_importance<g>[j] * (x[j] - {name}_centres<g>[i * its "
    "width + j])^2. That index numbers the group's parts, the first changing slowest."
)
_REMOTE = (
    " There x is an estimate: find the nearest c of {name}_estimator_sites to the input u; then x "
    "is row c of {name}_estimator_values, plus (u - that site) times matrix c of "
    "{name}_estimator_slopes."
)
_SIDE = (
    " The centres and offsets have {NAME}_LEVELS entries for each index. Find the nearest c of "
    "{name}_cell_sites to the input. For each m from {name}_cell_starts[c] up to the next, add "
    "{name}_cell_chances[m] times the cost at level {name}_cell_levels[m], with x moved by row m "
    "of {name}_cell_means less row c of {name}_cell_anchors. The decoder's level is its label's "
    "place in ascending order, or the nearest row of {name}_side_codebook."
)
_LOSS = (
    "this format holds only the decoders' tables; the encoder needs an .h5 file or "
    f"{option('format', 'c')}"
)


def write(code: NetworkCode, options: ExportOptions) -> Written:
    """Return the files, and the code with its tables as rounded there."""
    format = options.format
    flat = compose([table.reshape(-1, table.shape[2]) for table in code.tables], Structure())
    if format.startswith("faiss"):
        raise InputError(
            f"faiss cannot hold a network code; use {option('format', 'c')}, npy, csv or h5"
        )
    if format == "c":
        number = c_header.number_type(options.ctype, options.frac_bits)
        number.store(np.concatenate([table.ravel() for table in flat.tables]))
        stored = [number.store(table) for table in flat.tables]
        rounded = _with(code, list(map(number.value, stored)))
        name = c_header.identifier(options.name)
        return Written([_header(rounded, name, stored, number, c_reader(code, name))], rounded)
    if format == "sptk":
        stored = [as_type(table, options.sptk_dtype) for table in flat.tables]
        files = [table.tobytes() for table in stored]
        return Written(files, _with(code, stored), warnings=[_LOSS])
    written = export.to_codec2(flat) if format == "codec2" else export.to_matrices(flat, format)
    return Written(written.files, _with(code, [*written.code.tables]), warnings=[_LOSS])


def _with(code: NetworkCode, flat: list[np.ndarray]) -> NetworkCode:
    pairs = zip(flat, code.tables, strict=True)
    return replace(code, tables=tuple(new.astype(float).reshape(old.shape) for new, old in pairs))


def _header(
    code: NetworkCode,
    name: str,
    tables: list[np.ndarray],
    number: c_header.NumberType,
    vqz: list[str],
) -> bytes:
    from vqdesign.network.encoder import NetworkEncoder  # the other formats need no compiler

    def declare(suffix: str, values: np.ndarray, c_name: str | None = None) -> str:
        rows = values.reshape(-1, values.shape[-1])
        kind = c_name or ("double" if values.dtype.kind == "f" else "long")
        return c_header.array(kind, f"{name}_{suffix}", rows)

    arrays, encoder = [declare("sizes", np.array(code.sizes))], NetworkEncoder(code)
    for n, (decoder, table) in enumerate(zip(code.network.decoders, tables, strict=True), 1):
        about = f"/* Decoder {n}: parts {[*decoder.parts]}, columns {[*decoder.columns]}. */\n"
        arrays.append(about + declare(f"table{n}", table, number.c_name))
    chosen = [pair for pair in zip(encoder.groups, encoder.effective, strict=True) if pair[0].parts]
    for g, (group, effective) in enumerate(chosen, 1):
        about = f"/* Group {g}: parts {[*group.parts]}, columns {group.columns}. */\n"
        arrays.append(about + declare(f"importance{g}", group.transitions.column_weights))
        arrays += [
            declare(f"centres{g}", effective.centres),
            declare(f"offsets{g}", effective.offsets.ravel()),
        ]
    for key, values in code.record().arrays.items():
        if key.startswith(("estimator", "cell", "side")):
            arrays.append(declare(key, values))
    about = _DECODERS + _ENCODER + _REMOTE * bool(code.estimator)
    about += _SIDE * bool(code.side_model)
    macros = {"DIM": code.d, "PARTS": len(code.sizes), "LEVELS": code.tables[0].shape[1]}
    source = CSource(name, number)
    functions = [_c_decoder(code, source, n) for n in range(len(tables))] + vqz
    return c_header.assemble(name, about, macros, arrays + functions, number, source.includes)


def _c_decoder(code: NetworkCode, source: CSource, n: int) -> str:
    levels, width = code.tables[n].shape[1:]
    body = ["long t_ = 0;", "(void)indices_;"][: 1 if code.network.decoders[n].parts else 2]
    for part in code.network.decoders[n].parts:
        body.append(f"t_ = t_ * {code.network.arriving(part)} + indices_[{part}];")
    table = code.tables[n].reshape(-1, width)
    source.declared(table, f"{source.name}_table{n + 1}")
    body += loop("j_", width, f"out_[j_] = {source.codeword(table, f'(t_ * {levels} + level_)')};")
    signature = f"decode{n + 1}(const int32_t *indices_, long level_, {source.real} *out_)"
    return source.function(
        f"Decoder {n + 1}. It reads only the parts that it receives.", signature, body
    )
