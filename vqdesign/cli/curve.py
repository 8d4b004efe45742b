"""`vqdesign curve`."""

from typing import Any

import click

import vqdesign
from vqdesign.cli import options
from vqdesign.cli.code_options import (
    NUMBERS,
    RANGES,
    column_weights_option,
    cosine_option,
    plot_option,
    read_held_out,
    validate_option,
)
from vqdesign.cli.help import Command
from vqdesign.cli.job import Inputs, Job, exit_unless_proven
from vqdesign.formats.suffixes import matrix_format


@click.command(cls=Command)
@click.option(
    "--sizes", type=RANGES, metavar="LIST", help="The values of K, as in 2,4,8,16 or 2-8."
)
@click.option(
    "--bits",
    type=RANGES,
    metavar="LIST",
    help="In place of --sizes, budgets in bits per vector. Each gets the code that design --bits "
    "chooses.",
)
@click.option(
    "--rates",
    type=NUMBERS,
    metavar="LIST",
    help="In place of --sizes, mean rates in bits per vector, as in 0.5,1,2. Each gets the "
    "entropy-coded quantizer that design --rate chooses.",
)
@options.matrix_output_option("the curve")
@options.effort_option
@options.epsilon_option("Prove each distortion within 1+E of the least, and list the bounds.")
@column_weights_option("Default: all 1.")
@cosine_option
@validate_option
@plot_option("the curve, and its proven band")
@options.source_options
@options.job_options
def curve(
    job: Job,
    inputs: Inputs,
    sizes: tuple[int, ...] | None,
    output: str,
    validate: str | None,
    plot: str | None,
    **settings: Any,
) -> None:
    """List distortion against codebook size, to help choose K.

    Prints CSV with a row for each size, ascending: k (or bits), rate, distortion and snr_db, with
    --epsilon also lower_bound, ratio and certified, and last the entropy. With --sizes it is
    quicker than a design for each. INPUT is as for design.

    With --rates, the first column is target_rate and there is no entropy. A Gaussian source adds
    shannon_limit, the least distortion of any code of that rate.

    If the proof falls short at any size, the curve is still written, and the exit status is 3.

    \b
    Examples:
      vqdesign curve colours.csv --sizes 2,4,8,16,32,64 --plot curve.png
      vqdesign curve blocks.h5 --bits 8,16,32
      vqdesign curve --source gaussian --rates 0.5,1,2,3 --plot curve.png
    """
    if [sizes, settings["bits"], settings["rates"]].count(None) != 2:
        raise click.UsageError("give either --sizes, the values of K, or --bits, or --rates")
    job.check_paths({"the curve (-o)": output, "--plot": plot}, [*inputs.paths, validate])
    import numpy as np

    from vqdesign.formats.matrices import matrix_bytes

    inputs = inputs.for_cosine(settings["cosine"])
    data = job.read_data(inputs)
    result = vqdesign.curve(data, sizes, validate=read_held_out(job, inputs, validate), **settings)
    report, (names, rows) = result.report(), result.table()
    table = np.array(rows, object if matrix_format(output) in ("csv", "tsv") else float)
    files = {output: matrix_bytes(output, table, report, dataset="curve", names=names)}
    if plot is not None:
        from vqdesign.cli.plots import curve_picture

        files[plot] = curve_picture(plot, report["points"], report.get("shannon_curve"))
    job.finish(report, files)
    exit_unless_proven(result, settings["epsilon"])
