"""`vqdesign encode`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from vqdesign import progress
from vqdesign.cli import code_inputs, options
from vqdesign.cli.code_options import (
    CodeFiles,
    searched_code_options,
)
from vqdesign.cli.coding import TEXT, counted, format_option, index_format, report_of
from vqdesign.cli.help import Command
from vqdesign.cli.job import Inputs, Job, as_usage_error, warn
from vqdesign.formats.options import NoRows
from vqdesign.formats.suffixes import is_picture_name, named_format, row_format
from vqdesign.wording import quoted

if TYPE_CHECKING:
    from vqdesign.codes.code import Code
    from vqdesign.formats.vqz import Shape


@click.command(cls=Command)
@searched_code_options
@options.output_option("Write the indices here. Default: standard output.")
@format_option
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
    format: str | None,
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
    format, is_raw = index_format(output, format)
    kind = "raw" if is_raw else _output_kind(output, format)
    is_table = keep is not None or distances or kind == "parquet"
    if is_table and kind not in (*TEXT, "parquet"):
        raise click.UsageError("--keep and --distances need an output of .csv, .tsv or .parquet")
    job.check_paths({"the indices (-o)": output}, [*inputs.paths, *codebook.paths])
    from vqdesign.api.coding import encoded_blocks
    from vqdesign.formats.detect import open_table
    from vqdesign.formats.indices import write_index_table, write_indices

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
    encoded = encoded_blocks(counted("encode", chain(first, blocks)), code, slack, distances)
    indices, stored = (block for block, _ in encoded), dict[str, Any]()
    if is_table:
        count = write_index_table(output, kind, encoded, code.sizes, distances, keeper)
    elif format == "vqz":
        count, stored = _write_vqz(output, given, indices, _input_shape(job, inputs, code, *first))
    else:
        count = write_indices(output, kind, format, indices, code.packed_sizes)
    job.notes += keeper.renamings() if keeper else []
    job.finish(report_of(count, code, started) | stored)
    for name, cells in keeper.formulas.items() if keeper else ():
        warn(
            f"a spreadsheet would run {cells:,} of the cells in {quoted(name)} as formulas, so "
            "they now start with '; write .parquet for an exact copy"
        )


def _output_kind(path: str, format: str | None) -> str:
    """Return the kind of file that is not raw, as `write_rows` names it."""
    if format and not named_format(path):
        return "csv"
    with as_usage_error(", or give --format, or a name in .vqz"):
        return row_format(path)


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
    from vqdesign.formats.vqz import PictureShape

    totals: Counter[str] = Counter()

    def summed(what: str, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            totals[what] += len(item)
            yield item

    write_pieces(path, summed("bytes", file_pieces(code, summed("rows", blocks), shape)))
    facts: dict[str, Any] = {"vqz_bytes": totals["bytes"]}
    if isinstance(shape, PictureShape):
        facts["bits_per_pixel"] = 8 * totals["bytes"] / (shape.height * shape.width)
    return totals["rows"], facts
