"""`vqdesign network` and its scenarios."""

import functools
from collections.abc import Callable
from typing import Any

import click

from vqdesign.cli import options
from vqdesign.cli.code_options import COUNTS, NUMBERS, dtype_option
from vqdesign.cli.help import Group
from vqdesign.cli.job import Inputs, Job
from vqdesign.cli.network.run import loss_file, read_spec, read_table, run_scenario


@click.group(cls=Group)
def network() -> None:
    """Design a quantizer for a network of decoders.

    Each scenario reads INPUT, as for design, or a --source, and saves a code that encode, decode,
    evaluate and export take. It prints the distortion: the decoders' mean, by their weights.

    --ber, --matrix, --side and --target work in every scenario, which combines it with others.
    """


def _sizes_option(what: str) -> options.Decorator:
    return click.option("-k", "k", type=COUNTS, metavar="LIST", required=True, help=what)


_shared = options.stacked(
    click.option(
        "-o", "--output", type=options.FILE, metavar="FILE", help="Save the code here, as .h5."
    ),
    click.option("--ber", type=float, metavar="P", help="Each bit is flipped with this chance."),
    click.option("--gray", is_flag=True, help="With --ber: indices are sent Gray-coded."),
    click.option(
        "--matrix",
        type=options.FILE,
        metavar="FILE",
        help="The channel: row i, column j holds the chance that index i arrives as j.",
    ),
    click.option(
        "--side",
        metavar="COLUMN",
        help="What only the decoder knows: a column of labels, or columns of numbers.",
    ),
    click.option(
        "--side-levels",
        type=options.COUNT,
        metavar="N",
        help="Quantize the side information to N levels. Default: text and up to 256 whole "
        "numbers are labels; other numbers get 16.",
    ),
    click.option(
        "--target",
        metavar="COLUMNS",
        help="The columns to rebuild, which the encoder does not see. Default: its input.",
    ),
    click.option(
        "--noise",
        type=float,
        metavar="SIGMA",
        help="With --source: the encoder sees it through Gaussian noise of this deviation.",
    ),
    options.effort_option,
    options.epsilon_option("Prove a lower bound; the exit status is 3 unless it is within 1+E."),
    options.certificate_output_option,
    options.method_option,
)


def _scenario(*own: options.Decorator) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function that turns its own options into the design's arguments."""

    def decorate(arguments: Callable[..., dict[str, Any]]) -> click.Command:
        @functools.wraps(arguments)
        def command(job: Job, inputs: Inputs, output: str | None, **given: Any) -> None:
            run_scenario(job, inputs, output, arguments, given)

        inputs = functools.partial(options.source_options, required=False)
        stack = options.stacked(*own, _shared, inputs, options.job_options)
        return network.command(arguments.__name__.replace("_", "-"))(stack(command))

    return decorate


def _require(given: dict[str, Any], *names: str) -> dict[str, Any]:
    if all(given[name] is None for name in names):
        raise click.UsageError("Missing option " + " or ".join(f"'--{name}'" for name in names))
    return given


@_scenario(
    _sizes_option("Each layer's size, as in 4,4,4."),
    click.option(
        "--mix",
        type=NUMBERS,
        metavar="LIST",
        help="Each layer's weight, as in 1,1,2. Default: equal.",
    ),
)
def multiresolution(job: Job, **given: Any) -> dict[str, Any]:
    """Layers, of which each decoder gets the first few.

    \b
    Example:
      vqdesign network multiresolution colours.csv -k 4,4,4 -o layers.h5
    """
    return given


@_scenario(
    _sizes_option("Each packet's size, as in 8,8."),
    click.option(
        "--loss",
        metavar="P|FILE",
        required=True,
        help="A packet's chance of loss, or a list with one for each. Or a table whose rows have "
        "1 (received) or 0 (lost) for each packet, then the probability of that pattern.",
    ),
)
def descriptions(job: Job, loss: str, **given: Any) -> dict[str, Any]:
    """Packets, any of which may be lost.

    \b
    Example:
      vqdesign network descriptions colours.csv -k 8,8 --loss 0.1 -o packets.h5
    """
    if loss_file(loss):
        return {**given, "loss": read_table(job, loss)}
    return {**given, "loss": [float(text) for text in loss.split(",")]}


@_scenario(options.k_option)
def side_info(job: Job, **given: Any) -> dict[str, Any]:
    """A decoder that knows a column which the encoder does not.

    \b
    Example:
      vqdesign network side-info colours.csv -k 8 --side green --side-levels 8 -o side.h5
    """
    return _require(given, "side")


@_scenario(
    click.option(
        "--spec",
        type=options.FILE,
        metavar="FILE",
        required=True,
        help="JSON: the sources' columns, the parts' sizes, and the receivers.",
    )
)
def broadcast(job: Job, spec: str, **given: Any) -> dict[str, Any]:
    """Receivers that each get some parts and want some columns.

    \b
    Example:
      vqdesign network broadcast colours.csv --spec spec.json -o broadcast.h5

    \b
    where spec.json is:
      {"sources": {"warm": ["red", "green"], "cold": ["blue"]},
       "parts": {"common": 8, "extra": 4},
       "receivers": {
         "near": {"receives": ["common", "extra"], "wants": ["warm", "cold"]},
         "far": {"receives": ["common"], "wants": ["warm"], "weight": 2}}}
    """
    return {**given, "spec": read_spec(spec)}


@_scenario(
    click.option("-k", "k", type=options.COUNT, metavar="K", help="The number of indices."),
    click.option(
        "--codebook",
        type=options.FILE,
        metavar="FILE",
        multiple=True,
        help="In place of -k: only reorder this code's indices, table by table, and write it to "
        "-o or standard output. INPUT is then optional.",
    ),
    dtype_option,
)
def channel(job: Job, codebook: Any, codebook_dtype: Any, **given: Any) -> dict[str, Any]:
    """An index that crosses a noisy channel.

    \b
    Examples:
      vqdesign network channel colours.csv -k 64 --ber 0.01 -o noisy.h5
      vqdesign network channel colours.csv --codebook palette.csv --ber 0.01 > ordered.csv
    """
    if given["k"] is None:
        raise click.UsageError("Missing option '-k' or '--codebook'")
    return _require(given, "ber", "matrix")


@_scenario(options.k_option)
def remote(job: Job, **given: Any) -> dict[str, Any]:
    """An encoder that sees only a noisy copy of the source.

    \b
    Examples:
      vqdesign network remote colours.csv -k 16 --target blue -o remote.h5
      vqdesign network remote --source gaussian -k 4 --noise 0.5
    """
    return _require(given, "target", "noise")
