"""`vqdesign encode` and `vqdesign decode`."""

from collections import Counter
from collections.abc import Iterable, Iterator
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
    searched_code_options,
)
from vqdesign.cli.help import Command
from vqdesign.cli.job import Inputs, Job, warn
from vqdesign.errors import InputError
from vqdesign.formats.options import NoRows
from vqdesign.formats.suffixes import is_picture_name, named_format, picture_format, row_format
from vqdesign.wording import quoted

if TYPE_CHECKING:
    from vqdesign.codes.code import Code
    from vqdesign.formats.vqz import Shape

_TEXT, _ARRAYS = ("csv", "tsv"), ("npy", "h5")
# For each --format, the formats that the file's extension may name.
_SUFFIX_FORMATS = {
    "text": _TEXT,
    "int32": ("int32", *_ARRAYS),
    "packed-lsb": ("uint8", *_ARRAYS),
    "packed-msb": ("uint8", *_ARRAYS),
    "vqz": ("vqz",),
}

_format_option = click.option(
    "--format",
    "layout",
    type=click.Choice(list(_SUFFIX_FORMATS)),
    help="How the indices are stored: vqz is a compressed file with checksums, int32 is SPTK's, "
    "packed-lsb is faiss's and packed-msb is Codec2's. Default: by the extension (.vqz, .csv, "
    ".tsv, .parquet, .npy, .h5, .i32), or text.",
)


@click.command(cls=Command)
@searched_code_options
@options.output_option("Write the indices here. Default: standard output.")
@_format_option
@click.option(
    "--keep",
    metavar="COLUMNS",
    help="Copy these columns of INPUT, such as an id, before the indices. They are listed as for "
    "--columns, and are no coordinates. The output is CSV with a header, or Parquet.",
)
@click.option(
    "--distances",
    is_flag=True,
    help="Add each vector's squared error. The output is CSV with a header, or Parquet.",
)
@click.option(
    "--slack",
    type=options.Finite(min=0),
    default=0.0,
    metavar="E",
    help="Search approximately: accept a codeword up to 1+E times as far as the nearest, where "
    "that is faster. Default: 0, which is exact.",
)
@options.input_options
@options.job_options
def encode(
    job: Job,
    inputs: Inputs,
    codebook: CodeFiles,
    output: str,
    layout: str | None,
    keep: str | None,
    distances: bool,
    slack: float,
) -> None:
    """Replace each vector by the index of its nearest codeword.

    Writes a row for each vector, in the input's order and in bounded memory. A product or residual
    code gives an index for each of its tables. Indices count from 0, and a tie goes to the lowest.
    INPUT is as for design.

    \b
    Examples:
      vqdesign encode colours.csv --codebook palette.csv > indices.csv
      vqdesign encode x.npy --codebook pq.h5 -o x.vqz
      vqdesign encode x.npy --codebook pq.h5 --format packed-lsb -o codes.bin
      vqdesign encode x.parquet --codebook cells.h5 --keep id --distances -o cells.parquet
    """
    layout = _layout(output, layout)
    if _is_raw(output, layout):
        kind = "raw"
    elif layout and not named_format(output):
        kind = "csv"
    else:
        kind = _named(output, "--format, or a name in .vqz")
    is_table = keep is not None or distances or kind == "parquet"
    if is_table and kind not in (*_TEXT, "parquet"):
        raise click.UsageError("--keep and --distances need an output of .csv, .tsv or .parquet")
    job.check_paths({"the indices (-o)": output}, [*inputs.paths, *codebook.paths])
    from vqdesign.api.coding import encoded_blocks
    from vqdesign.formats.detect import open_table
    from vqdesign.formats.indices import kept_names, write_index_table, write_indices

    keeper = None
    if keep is not None:
        from vqdesign.formats.kept import Keeper

        keeper = Keeper(keep)

    started = progress.clock()
    whole = codebook.read_whole(job)
    inputs = inputs.for_cosine(codebook.is_cosine(whole))
    opener = keeper.open_table if keeper else open_table
    blocks = code_inputs.encoder_blocks(job, inputs, whole, opener)
    try:
        first = [next(blocks)]
    except NoRows:
        first = []
    d = first[0].d if first else inputs.options.dim
    # A .vqz file names the code as `decode` will read it, before --cosine scales its codewords.
    given = whole or codebook.read(job, d)
    code = codebook.load(job, d, *first, whole=given)
    encoded = encoded_blocks(_counted("encode", chain(first, blocks)), code, slack, distances)
    stored: dict[str, Any] = {}
    if is_table:
        count = write_index_table(output, kind, encoded, code.sizes, distances, keeper)
    elif layout == "vqz":
        shape = _input_shape(job, inputs, code, *first)
        count, stored = _write_vqz(output, given, (block for block, _ in encoded), shape)
    else:
        count = write_indices(
            output, kind, layout, (block for block, _ in encoded), code.packed_sizes
        )
    names = keeper.names if keeper else []
    job.notes += [
        f"the kept column {quoted(name)} is written as {quoted(new)}"
        for name, new in zip(names, kept_names(names), strict=True)
        if new != name
    ]
    job.finish(_report(count, code, started) | stored)
    for name, cells in keeper.formulas.items() if keeper else ():
        warn(
            f"a spreadsheet would run {cells:,} of the cells in {quoted(name)} as formulas, so "
            "they now start with '; write .parquet for an exact copy"
        )


def _input_shape(job: Job, inputs: Inputs, code: "Code", first: Any = None) -> "Shape":
    """Return what a .vqz file records of the input, whose `first` block has been read."""
    from vqdesign.api.compressed import picture_shape
    from vqdesign.formats.folders import input_files
    from vqdesign.formats.vqz import ArrayShape

    files = input_files(inputs.paths)
    if len(files) == 1 and (shape := picture_shape(first, code)):
        return shape
    if any(is_picture_name(file) for file in files):
        job.notes.append(
            "the file will decode to vectors, and not to a picture: that takes one still picture, "
            "with all its columns in the code's order, and no --cosine"
        )
    return ArrayShape(job.axes_read(inputs, code.d))


def _write_vqz(
    path: str, code: "Code", blocks: Iterable[Any], shape: "Shape"
) -> tuple[int, dict[str, Any]]:
    """Return the number of rows, and the report's fields about the file."""
    from vqdesign.codes.compressed import file_pieces
    from vqdesign.formats.output import write_pieces

    totals: Counter[str] = Counter()

    def summed(what: str, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            totals[what] += len(item)
            yield item

    write_pieces(path, summed("bytes", file_pieces(code, summed("rows", blocks), shape)))
    return totals["rows"], {"vqz_bytes": totals["bytes"]}


@click.command(cls=Command, main_options="--dtype --no-header")
@click.argument("indices", type=options.FILE)
@code_options(codebook_option())
@options.output_option(
    "Write the vectors here, as .csv, .tsv, .parquet, .npy, .h5, .f32 or .f64; or the picture "
    "in a .vqz file, as .png, .gif, .tif, .bmp or .ppm. Default: CSV on standard output."
)
@_format_option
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
    layout: str | None,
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
    layout = _layout(indices, layout)
    named, is_raw = named_format(output), _is_raw(indices, layout)
    if dtype and named not in (None, dtype, *_TEXT, *_ARRAYS, "parquet"):
        raise click.UsageError(f"--dtype {dtype} does not fit the name {output}")
    dtype = named if named in ("float32", "float64") else dtype
    if is_picture_name(output):
        kind = _picture_kind(output, layout, dtype)
    elif dtype and named in (None, dtype):
        kind = "raw"
    else:
        kind = _named(output, "--dtype for raw numbers")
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
    with open_vqz(indices) if layout == "vqz" else nullcontext() as reader:
        if reader:
            code = codebook.load(job, dim, whole=codebook.read(job, dim or reader.header.d))
            blocks = stored_indices(reader, code)
        else:
            code = codebook.load(job, dim)
            blocks = read_indices(indices, is_raw, layout, code.packed_sizes)
        decoder["side"] = code_inputs.read_side(job, decoder["side"], code)
        context = Context(**decoder)
        if reader and kind == "picture":
            from vqdesign.api.pictures import decoded_picture

            _, contents = decoded_picture(reader, code, context, output)
            count = int(reader.header.shape.most_rows())
            return job.finish(_report(count, code, started), {output: contents})
        vectors = vqdesign.decode_blocks(blocks, code, name=input_name(indices), **decoder)
        d = code.decoded_width(context)
        typed = (as_type(block, dtype or "float64") for block in chain(vectors, [np.empty((0, d))]))
        names = None if no_header else code.decoded_columns(context)
        rows, axes = _counted("decode", typed), reader.header.axes(d) if reader else None
        if reader and kind in _ARRAYS and (geometry := reader.header.picture(d)):
            from vqdesign.formats.limits import check_picture_room
            from vqdesign.formats.pictures.blocks import bands

            check_picture_room(reader.name, 32 * geometry.grid[1] * d)  # 4 copies of one band
            write_rows(output, kind, bands(rows, geometry), "vectors", None, geometry.shape[1:])
            count = geometry.rows
        else:
            count = write_rows(output, kind, rows, "vectors", names, axes)
    job.finish(_report(count, code, started) | {"d": d})


def _picture_kind(path: str, layout: str | None, dtype: str | None) -> str:
    if layout != "vqz":
        raise click.UsageError("only a .vqz file knows a picture's size; encode it with -o x.vqz")
    if dtype:
        raise click.UsageError(f"--dtype {dtype} does not fit the name {path}")
    try:
        picture_format(path)
    except InputError as error:
        raise click.UsageError(error.message.command_line) from error
    return "picture"


def _layout(path: str, given: str | None) -> str | None:
    return given or ("vqz" if named_format(path) == "vqz" else None)


def _is_raw(path: str, layout: str | None) -> bool:
    """Whether a file of indices has no header and is not text. Its name must fit `layout`."""
    named = named_format(path)
    if layout is None:
        return named == "int32"
    if named not in (None, *_SUFFIX_FORMATS[layout]):
        raise click.UsageError(f"--format {layout} does not fit the name {path}")
    return layout != "text" and named not in _ARRAYS


def _named(path: str, other_way: str) -> str:
    """Return the format that a file's name implies. If none, suggest `other_way` of giving it."""
    try:
        return row_format(path)
    except InputError as error:
        raise click.UsageError(f"{error.message.command_line}, or give {other_way}") from error


def _counted(name: str, blocks: Iterable[Any]) -> Iterator[Any]:
    """Yield the blocks, and show their rows as progress."""
    with progress.task(name, unit="rows") as task:
        for block in blocks:
            yield block
            task.advance(len(getattr(block, "rows", block)))


def _report(count: int, code: Any, started: float) -> dict[str, Any]:
    shape = {"n": count, "d": code.d, "k": code.k, **code.facts()}
    return {**shape, "seconds": progress.clock() - started}
