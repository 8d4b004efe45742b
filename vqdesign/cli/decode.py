"""`vqdesign decode`."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

import vqdesign
from vqdesign import progress
from vqdesign.cli import code_inputs, options
from vqdesign.cli.code_options import (
    CodeFiles,
    code_options,
    codebook_option,
)
from vqdesign.cli.coding import ARRAYS, TEXT, counted, format_option, index_format, report_of
from vqdesign.cli.help import Command
from vqdesign.cli.job import Job, as_usage_error
from vqdesign.formats.suffixes import is_picture_name, named_format, picture_format, row_format

if TYPE_CHECKING:
    from vqdesign.arrays import Numbers
    from vqdesign.formats.names import Names
    from vqdesign.formats.vqz import Reader


@click.command(cls=Command, main_options="--dtype --no-header")
@click.argument("indices", type=options.FILE)
@code_options(codebook_option())
@options.output_option(
    "Write the vectors here, as .csv, .tsv, .parquet, .npy, .h5, .f32 or .f64; or the picture "
    "in a .vqz file, as .png, .gif, .tif, .bmp or .ppm. Default: CSV on standard output."
)
@format_option
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    help="Write the vectors in this type: as raw numbers, unless -o names another format.",
)
@click.option(
    "--dim",
    type=options.COUNT,
    metavar="D",
    help="The length of a vector, for a raw codebook, or for parts in a file each.",
)
@click.option(
    "--no-header", is_flag=True, help="Leave out the names of the columns, if the code has any."
)
@code_inputs.decoder_options
@options.job_options
def decode(
    job: Job,
    indices: str,
    codebook: CodeFiles,
    output: str,
    format: str | None,
    dtype: str | None,
    dim: int | None,
    no_header: bool,
    **decoder: Any,
) -> None:
    """Turn indices back into vectors.

    INDICES is a file that encode wrote, or - for standard input. Of a table with other
    columns, only those of the indices are read. Memory stays bounded. From a .vqz file, .npy and
    .h5 get the shape of the array or picture that was encoded.

    \b
    Examples:
      vqdesign decode indices.csv --codebook palette.csv > colours.csv
      vqdesign decode x.vqz --codebook pq.h5 -o x.npy
      vqdesign decode photo.vqz --codebook palette.h5 -o photo.png
      vqdesign decode codes.bin --format packed-lsb --codebook pq.h5 -o x.npy
    """
    format, is_raw = index_format(indices, format)
    kind, dtype = _output_kind(output, format, dtype)
    job.check_paths({"the vectors (-o)": output}, [indices, *codebook.paths, decoder["side"]])
    import numpy as np

    from vqdesign.api.compressed import stored_indices
    from vqdesign.codes.context import Context
    from vqdesign.formats.indices import read_indices
    from vqdesign.formats.row_output import write_rows
    from vqdesign.formats.singles import as_type
    from vqdesign.formats.stream import input_name
    from vqdesign.formats.vqz import open_vqz

    started = progress.clock()
    with open_vqz(indices) if format == "vqz" else nullcontext() as reader:
        if reader:
            code = codebook.load(job, dim, whole=codebook.read(job, dim or reader.header.d))
            blocks = stored_indices(reader, code)
        else:
            code = codebook.load(job, dim)
            blocks = read_indices(indices, is_raw, format, code.packed_sizes)
        decoder["side"] = code_inputs.read_side(job, decoder["side"], code)
        context = Context(**decoder)
        if reader and kind == "picture":
            from vqdesign.api.pictures import decoded_picture

            _, contents = decoded_picture(reader, code, context, output)
            count = int(reader.header.shape.most_rows())
            return job.finish(report_of(count, code, started), {output: contents})
        vectors = vqdesign.decode_blocks(blocks, code, name=input_name(indices), **decoder)
        d = code.decoded_width(context)
        typed = (as_type(block, dtype) for block in chain(vectors, [np.empty((0, d))]))
        rows, names = counted("decode", typed), None if no_header else code.decoded_columns(context)
        if reader and kind in ARRAYS:
            count = _write_in_shape(output, kind, rows, names, reader, d)
        else:
            count = write_rows(output, kind, rows, "vectors", names)
    job.finish(report_of(count, code, started) | {"d": d})


def _output_kind(path: str, format: str | None, dtype: str | None) -> tuple[str, str]:
    """Return "picture" or a kind that `write_rows` takes, and the type of the numbers."""
    named = named_format(path)
    if is_picture_name(path) and format != "vqz":
        raise click.UsageError("only a .vqz file knows a picture's size; encode it with -o x.vqz")
    if dtype and (is_picture_name(path) or named not in (None, dtype, *TEXT, *ARRAYS, "parquet")):
        raise click.UsageError(f"--dtype {dtype} does not fit the name {path}")
    if is_picture_name(path):
        with as_usage_error():
            picture_format(path)
        return "picture", "float64"
    if (raw := named or dtype) in ("float32", "float64"):
        return "raw", raw
    with as_usage_error(", or give --dtype for raw numbers"):
        return row_format(path), dtype or "float64"


def _write_in_shape(
    path: str, kind: str, rows: "Iterator[Numbers]", names: "Names", reader: "Reader", d: int
) -> int:
    """Write the array or picture that a .vqz file held, and return the number of vectors."""
    from vqdesign.formats.limits import check_picture_room
    from vqdesign.formats.pictures.blocks import bands
    from vqdesign.formats.row_output import write_rows

    if (geometry := reader.header.picture(d)) is None:
        return write_rows(path, kind, rows, "vectors", names, reader.header.axes(d))
    check_picture_room(reader.name, 32 * geometry.grid[1] * d)  # 4 copies of one band
    write_rows(path, kind, bands(rows, geometry), "vectors", None, geometry.shape[1:])
    return geometry.rows
