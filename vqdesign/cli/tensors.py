"""`vqdesign tensors`: codebooks for the weights of a model."""

from typing import Any

import click

import vqdesign
from vqdesign.cli import options
from vqdesign.cli.help import Group
from vqdesign.cli.job import Job


@click.group(cls=Group)
def tensors() -> None:
    """Shrink the weights of a neural model by codebooks."""


def _output_option(metavar: str, help: str) -> options.Decorator:
    return click.option(
        "-o", "--output", type=options.FILE, required=True, metavar=metavar, help=help
    )


@tensors.command(main_options="--block --dim")
@click.argument("model", type=options.FILE)
@click.option(
    "--bits",
    type=options.Count(16),
    required=True,
    metavar="B",
    help="The bits of one index, from 1 to 16.",
)
@click.option(
    "--block",
    type=options.COUNT,
    metavar="N",
    help="The values that share a float16 scale. Default: 64, rounded up to a multiple of --dim.",
)
@click.option(
    "--group",
    type=options.COUNT,
    metavar="N",
    help="Give a table to each N rows (output channels), in place of scales.",
)
@click.option(
    "--dim",
    type=options.COUNT,
    default=1,
    metavar="D",
    help="The values that one index codes. Above 1, the tables hold vectors. Default: 1.",
)
@click.option(
    "--axis",
    type=int,
    default=0,
    metavar="A",
    help="The axis of the output channels: 1 for GPT-2, and -1 in Keras and Flax. Default: 0.",
)
@click.option(
    "--importance",
    type=options.FILE,
    metavar="FILE",
    help="Safetensors or .npz with a weight on the squared error of each input channel, or of "
    "each value, under each tensor's name.",
)
@click.option(
    "--include",
    multiple=True,
    metavar="GLOB",
    help="Quantize only tensors whose whole name matches. May be repeated.",
)
@click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Copy the tensors whose whole name matches. May be repeated.",
)
@_output_option("FILE", "Write the quantized file here, as safetensors.")
@options.artifacts_option
@options.job_options
def quantize(job: Job, model: str, output: str, **settings: Any) -> None:
    """Replace a model's weights by indices into codebooks.

    MODEL is safetensors, the index of its shards, a folder with either, or .npz. Each
    floating-point tensor of two or more axes gets one table, and a scale for each block, so 4 bits
    cost 4.25. The other tensors are copied. The report lists the worst tensors first.

    \b
    Example:
      vqdesign tensors quantize model.safetensors --bits 4 -o small.safetensors
    """
    from vqdesign.tensors.model import files_of

    importance = files_of(settings["importance"]) if settings["importance"] else []
    job.check_paths({"the quantized file (-o)": output}, map(str, [*files_of(model), *importance]))
    job.finish(vqdesign.quantize_tensors(model, output, **settings).report())


@tensors.command()
@click.argument("file", type=options.FILE)
@click.option(
    "--like",
    type=options.FILE,
    metavar="INDEX",
    help="The original's index. Each tensor then goes to a shard of the name that it had there.",
)
@_output_option(
    "MODEL",
    "Write the model here, as .safetensors or .npz. A name that ends in .safetensors.index.json "
    "gives that index, and shards of up to 5 GB beside it.",
)
@options.job_options
def restore(job: Job, file: str, output: str, like: str | None) -> None:
    """Write the model that a quantized file stands for.

    It has the original's names, shapes, types and metadata, so it loads wherever that did. Tensors
    that were copied are equal to the byte.

    \b
    Example:
      vqdesign tensors restore small.safetensors -o restored.safetensors
    """
    job.check_paths({"the model (-o)": output}, [file, like])
    job.finish(vqdesign.restore_tensors(file, output, like=like).report())
