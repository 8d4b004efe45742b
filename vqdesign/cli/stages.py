"""`vqdesign estimate`, `partition`, `net` and `reduce`: the stages of `design`, one at a time."""

from typing import Any

import click

import vqdesign
from vqdesign.cli import options
from vqdesign.cli.code_options import plot_option
from vqdesign.cli.help import Command
from vqdesign.cli.job import Inputs, Job
from vqdesign.cli.report import json_bytes


def _stage_options(output_option: options.Decorator) -> options.Decorator:
    return options.stacked(
        options.k_option,
        output_option,
        options.effort_option,
        options.epsilon_option(
            "Build the stage for a codebook within 1+E of the optimum: no cell's distortion is "
            "above E/K times the estimate."
        ),
        options.method_option,
        options.artifacts_option,
        options.source_options,
        options.job_options,
    )


@click.command(cls=Command)
@_stage_options(options.output_option("Write the JSON here. Default: standard output."))
def estimate(job: Job, inputs: Inputs, k: int, output: str, **settings: Any) -> None:
    """Bound the least distortion that K codewords can reach.

    Prints JSON in which lower_bound and upper_bound enclose the least possible mean squared error
    per vector, as a rule within a factor of 3. This is stage 1 of design, and INPUT is as for that.

    No command reads this JSON. Each stage takes the vectors, and runs the stages before it, unless
    it finds them in --artifacts.

    \b
    Example:
      vqdesign estimate train.csv -k 64 --artifacts work
      vqdesign design train.csv -k 64 --artifacts work
    """
    job.check_paths({"the estimate (-o)": output}, inputs.paths)
    from vqdesign.formats.matrices import saved_report

    report = vqdesign.estimate(job.read_data(inputs, k), k, **settings).report()
    job.finish(report, {output: json_bytes(saved_report(report))})


@click.command(cls=Command)
@_stage_options(options.matrix_output_option("the cells"))
@plot_option("the cells and their centroids over the data")
def partition(**given: Any) -> None:
    """Cut the vectors into many cells of small distortion.

    Prints CSV with a row for each cell: its centroid x1 to xd, its weight, and its part of the
    distortion per vector. This is stage 2 of design, and INPUT is as for that: the vectors, and not
    the output of estimate. Stages share their work through --artifacts.

    The table can also go to design or certify, by a pipe or in files. They then bound the
    distortion of the original rows too, as original_distortion.

    \b
    Example:
      vqdesign partition train.csv -k 64 | vqdesign design - --weights weight -k 64
    """
    _write_table("partition", **given)


@click.command(cls=Command)
@_stage_options(options.matrix_output_option("the points"))
@plot_option("the points over the data")
def net(**given: Any) -> None:
    """List candidate codewords (the data net).

    Prints CSV with a row for each point, x1 to xd. This is stage 3 of design, and INPUT is as for
    that: the vectors. Stages share their work through --artifacts.
    """
    _write_table("net", **given)


@click.command(cls=Command)
@_stage_options(options.matrix_output_option("the reduced set"))
def reduce(**given: Any) -> None:
    """Shrink the vectors to a small weighted set (a coreset).

    Prints CSV with the columns x1 to xd and weight. Weights are in the input's own units, so the
    reduced sets of several shards can be joined. This is stage 4 of design, and INPUT is as for
    that: the vectors. Stages share their work through --artifacts.

    A file named .h5 also holds how far the rows moved. From such files, design and certify bound
    the distortion of the original rows too, as original_distortion.

    \b
    Example:
      vqdesign reduce a.npy -k 64 -o a.h5
      vqdesign reduce b.npy -k 64 -o b.h5
      vqdesign design a.h5 b.h5 --weights weight -k 64
    """
    _write_table("reduce", **given)


def _write_table(
    stage: str,
    job: Job,
    inputs: Inputs,
    k: int,
    output: str,
    plot: str | None = None,
    **settings: Any,
) -> None:
    job.check_paths({"the table (-o)": output, "--plot": plot}, inputs.paths)
    from vqdesign.formats.matrices import matrix_bytes

    data = job.read_data(inputs, k)
    result = getattr(vqdesign, stage)(data, k, **settings)
    report, (names, table) = result.report(), result.table()
    files = {output: matrix_bytes(output, table, report, dataset=stage, names=list(names))}
    if plot is not None:
        from vqdesign.cli.plots import points_picture

        files[plot] = points_picture(plot, data, stage, result)
    job.finish(report, files)
