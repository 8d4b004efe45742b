"""`vqdesign metric`: nets, K-center, neighbours and dimension."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import vqdesign
from vqdesign.cli import options
from vqdesign.cli.help import Group
from vqdesign.cli.job import Inputs, Job
from vqdesign.errors import Message
from vqdesign.formats.options import NeedsOption

if TYPE_CHECKING:
    from vqdesign.arrays import Numbers
    from vqdesign.formats.names import NamedRows

_seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**64 - 1),
    default=0,
    metavar="S",
    help="Another seed gives other random draws; the same one, the same result. Default: 0.",
)


@click.group(cls=Group)
def metric() -> None:
    """Thin, cover and search a set; estimate its dimension.

    Distances are Euclidean, not squared. INPUT is as for design.
    """


@metric.command()
@click.option(
    "--radius",
    type=options.POSITIVE,
    metavar="R",
    required=True,
    help="The least distance between the rows kept.",
)
@click.option(
    "--counts",
    is_flag=True,
    help="Add a header, and a column named weight: that of the rows nearest to each row printed.",
)
@options.matrix_output_option("the rows")
@options.input_options
@options.job_options
def rnet(job: Job, inputs: Inputs, radius: float, counts: bool, output: str) -> None:
    """Thin the vectors to a spacing of R (an r-net).

    Prints rows that are at least R apart, such that every row is closer than R to one of them.

    \b
    Example:
      vqdesign metric rnet train.csv --radius 0.1 --counts -o thin.csv
      vqdesign design thin.csv --weights weight -k 16
    """
    job.check_paths({"the rows (-o)": output}, inputs.paths)
    result = vqdesign.rnet(job.read_training_set(inputs), radius, counts=counts)
    names, table = result.table()
    _finish(job, result.report(), output, table, "rnet", names if counts else None)


@metric.command()
@options.k_option
@click.option(
    "--algorithm",
    type=click.Choice(["farthest", "prune"]),
    help="Farthest-first, or net-and-prune. Default: the faster for the size.",
)
@_seed_option
@options.matrix_output_option("the codebook")
@options.input_options
@options.job_options
def kcenter(job: Job, inputs: Inputs, k: int, output: str, **settings: Any) -> None:
    """Design a codebook for the worst-case error (K-center).

    Prints K rows. The report's radius is the largest distance from a vector to its codeword, and
    no K codewords can bring that below lower_bound, which is half of it.

    \b
    Example:
      vqdesign metric kcenter train.csv -k 64 -o codebook.csv
    """
    job.check_paths({"the codebook (-o)": output}, inputs.paths)
    result = vqdesign.kcenter(job.read_training_set(inputs), k, **settings)
    _finish(job, result.report(), output, result.codebook, "codebook")


@metric.command()
@click.option(
    "--queries",
    type=options.FILE,
    metavar="FILE",
    required=True,
    help="The vectors to find a near row for.",
)
@click.option(
    "--slack",
    type=options.Finite(min=0),
    default=0.0,
    metavar="E",
    help="Accept a row up to 1+E times as far as the nearest. Default: 0, which is exact.",
)
@click.option(
    "--algorithm",
    type=click.Choice(["boxes", "net-tree"]),
    default="boxes",
    show_default=True,
    help="A tree of bounding boxes, or the slower net-tree of Har-Peled and Mendel.",
)
@click.option("--query-columns", metavar="LIST", help="As --columns, which is the default.")
@click.option("--query-dataset", metavar="NAME", help="As --dataset, for the queries.")
@options.matrix_output_option("the indices")
@options.input_options
@options.job_options
def nearest(
    job: Job,
    inputs: Inputs,
    queries: str,
    query_columns: str | None,
    query_dataset: str | None,
    output: str,
    **settings: Any,
) -> None:
    """Find each query's nearest row, exactly or nearly.

    Prints for each query the index, from 0, of a row of INPUT within 1+E of its nearest.

    \b
    Example:
      vqdesign metric nearest train.csv --queries test.csv --slack 0.1
    """
    job.check_paths({"the indices (-o)": output}, [*inputs.paths, queries])
    inputs = replace(inputs, options=replace(inputs.options, every_row=True))
    rows, weights = job.read_vectors(inputs)
    asked = _read_queries(job, inputs, queries, query_columns, query_dataset, job.named(rows))
    result = vqdesign.nearest(rows, asked, weights=weights, **settings)
    _finish(job, result.report(), output, result.indices[:, None], "indices")


@metric.command()
@click.option(
    "--ranges",
    type=click.Choice(["halfspaces", "balls", "boxes"]),
    required=True,
    help="The shapes of the regions (ranges) to hit. Boxes are parallel to the axes.",
)
@click.option(
    "--mass",
    type=options.Finite(0, 1, min_open=True),
    metavar="E",
    required=True,
    help="The least share of the weight that a range must hold: above 0, up to 1.",
)
@click.option(
    "--delta",
    type=options.Finite(0, 1, min_open=True, max_open=True),
    default=0.01,
    show_default=True,
    metavar="D",
    help="The chance of failure, between 0 and 1.",
)
@_seed_option
@options.matrix_output_option("the rows")
@options.input_options
@options.job_options
def hit(job: Job, inputs: Inputs, output: str, **settings: Any) -> None:
    """Sample rows that hit every heavy region (an epsilon-net).

    Prints rows such that, with probability 1-D, each range that holds at least E of the weight
    holds one of them. Their number does not grow with the input.

    \b
    Example:
      vqdesign metric hit train.csv --ranges balls --mass 0.1 --delta 0.01
    """
    job.check_paths({"the rows (-o)": output}, inputs.paths)
    result = vqdesign.hit(job.read_training_set(inputs), **settings)
    _finish(job, result.report(), output, result.points, "hit")


@metric.command()
@options.matrix_output_option("the table")
@options.input_options
@options.job_options
def dimension(job: Job, inputs: Inputs, output: str) -> None:
    """Estimate how many dimensions the vectors really have.

    Prints CSV with a row for each scale: a radius, the size of a net of that radius, and the
    dimension that its growth suggests. The report has one estimate for the whole set.
    """
    job.check_paths({"the table (-o)": output}, inputs.paths)
    result = vqdesign.dimension(job.read_training_set(inputs))
    names, table = result.table()
    _finish(job, result.report(), output, table, "dimension", names)


def _read_queries(
    job: Job, inputs: Inputs, path: str, columns: str | None, dataset: str | None, rows: "NamedRows"
) -> Any:
    """Read the queries like the `rows`, less the weights. Their own `columns` may be others."""
    from vqdesign.api.columns import in_order

    chosen = columns or inputs.options.columns
    reading = replace(inputs.options, columns=chosen, dataset=dataset, weights=None)
    try:
        asked = job.read_vectors(Inputs((path,), reading), like_last=columns is None).rows
        return in_order(job.named(asked), rows.heading.names, path, "the set", renamed=True)
    except NeedsOption as error:
        for own, what in (("columns", "the coordinates"), ("dataset", "one")):
            if f"--{own}" in Message(error.advice).command_line:
                raise NeedsOption(error.cause, f"choose {what} with --query-{own}") from error
        raise


def _finish(
    job: Job,
    report: dict[str, Any],
    output: str,
    table: "Numbers",
    dataset: str,
    names: list[str] | None = None,
) -> None:
    from vqdesign.formats.matrices import matrix_bytes

    job.finish(report, {output: matrix_bytes(output, table, report, dataset=dataset, names=names)})
