"""`vqdesign evaluate`."""

import click

import vqdesign
from vqdesign.cli import code_inputs, options
from vqdesign.cli.code_options import CodeFiles, searched_code_options
from vqdesign.cli.help import Command
from vqdesign.cli.job import Inputs, Job


@click.command(cls=Command)
@searched_code_options
@code_inputs.role_options
@options.source_options
@options.job_options
def evaluate(job: Job, inputs: Inputs, codebook: CodeFiles, **roles: str | None) -> None:
    """Measure the distortion of any codebook.

    Prints the distortion, which is the mean squared error per vector, unless --report - takes its
    place. INPUT is as for design; --source measures on a distribution.

    \b
    Example:
      vqdesign evaluate held-out.csv --codebook codebook.h5
    """
    output = job.free_stdout
    job.check_paths({"the distortion": output}, [*inputs.paths, *codebook.paths])
    result = vqdesign.evaluate(**code_inputs.evaluated(job, inputs, codebook, roles))
    job.finish(
        result.report(), {output: f"{float(result.distortion)!r}\n".encode()} if output else {}
    )
