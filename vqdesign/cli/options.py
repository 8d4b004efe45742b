"""The options that commands share, each defined once as a decorator."""

import functools
import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from vqdesign.api.arguments import METHODS
from vqdesign.cli.job import Inputs, Job, as_usage_error
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.pictures.layout import as_block
from vqdesign.formats.suffixes import matrix_format, named_format

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]

# Completes as a file name. What is wrong with a path is bad input, found later, not bad usage.
FILE = click.Path(readable=False, allow_dash=True)
_SOURCES = ("gaussian", "laplacian", "uniform", "gauss-markov:", "mixture:")


class Count(click.ParamType):
    name = "count"

    def __init__(self, most: int = 2**31 - 1) -> None:
        self._most = most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not str(value).strip().isdecimal() or not 1 <= int(value) <= self._most:
            self.fail(f"{value!r} is not a whole number from 1 to {self._most}", param, ctx)
        return int(value)


class _Positive(click.ParamType):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = click.FLOAT.convert(value, param, ctx)
        if not 0 < number < math.inf:
            self.fail(f"{value!r} is not a finite number above 0", param, ctx)
        return number


class Finite(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a finite number", param, ctx)
        return number


class _Block(click.ParamType):
    name = "block"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with as_usage_error():
            return as_block(value)


COUNT = Count()
POSITIVE = _Positive()


def stacked(*decorators: Decorator) -> Decorator:
    """Return one decorator that lists `decorators` in the help in this order."""
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


def input_options(command: Callback) -> Callback:
    """Add INPUT... and how to read it. The command receives them as `inputs`, an `Inputs`."""

    @functools.wraps(command)
    def gather(paths: tuple[str, ...], **given: Any) -> Any:
        return command(inputs=Inputs(paths, _take_reading(given)), **given)

    return stacked(
        click.argument("paths", metavar="INPUT...", nargs=-1, required=True, type=FILE),
        _reading_options("Cut raw numbers, a signal or any flat list into vectors of this length."),
    )(gather)


def source_options(command: Callback, required: bool = True) -> Callback:
    """As `input_options`, with --source to stand for INPUT. Read it by `job.read_data`."""

    @functools.wraps(command)
    def gather(
        paths: tuple[str, ...], source: str | None, scheduler: str | None, **given: Any
    ) -> Any:
        reading = _take_reading(given)
        if source is None:
            if required and not paths:
                raise click.UsageError("Missing argument 'INPUT...'. Give files, or --source")
            return command(inputs=Inputs(paths, reading, scheduler=scheduler), **given)
        if paths:
            raise click.UsageError("give either INPUT or --source, not both")
        for name, value in {**vars(reading), "scheduler": scheduler}.items():
            if name != "dim" and value != getattr(ReadOptions, name, None):
                raise click.UsageError(
                    f"--{name.replace('_', '-')} is for INPUT files; leave it out with --source"
                )
        family, _, file = source.partition(":")
        files = (file,) if family.strip().lower() == "mixture" and file else ()
        return command(inputs=Inputs(files, reading, source), **given)

    return stacked(
        click.argument("paths", metavar="INPUT...", nargs=-1, type=FILE),
        click.option(
            "--source",
            metavar="NAME",
            shell_complete=lambda _context, _option, typed: [
                name for name in _SOURCES if name.startswith(typed)
            ],
            help="Use a distribution in place of INPUT: gaussian or laplacian (unit variance), "
            "uniform (0 to 1), gauss-markov:RHO or mixture:FILE.json.",
        ),
        _reading_options(
            "Cut raw numbers, a signal or any flat list into vectors of this length. With "
            "--source, the length of its vectors: by default 1, or a mixture's own."
        ),
        click.option(
            "--scheduler",
            metavar="ADDRESS",
            help="Spread the work on INPUT over a Dask cluster: give its scheduler's address or "
            "scheduler file. The result is the same.",
        ),
    )(gather)


def data_options(help: str) -> Decorator:
    """As `input_options`, for a command whose vectors are optional, and come by --data."""

    def decorate(command: Callback) -> Callback:
        @functools.wraps(command)
        def gather(data: tuple[str, ...], **given: Any) -> Any:
            return command(inputs=Inputs(data, _take_reading(given)), **given)

        return stacked(
            click.option("--data", type=FILE, metavar="FILE", multiple=True, help=help),
            _reading_options("The length of a vector in raw data or a raw codebook."),
        )(gather)

    return decorate


def _take_reading(given: dict[str, Any]) -> ReadOptions:
    return ReadOptions(**{f.name: given.pop(f.name, f.default) for f in fields(ReadOptions)})


def _reading_options(dim_help: str) -> Decorator:
    return stacked(
        click.option(
            "--columns",
            metavar="LIST",
            help="The columns that make up a vector: names, numbers from 1 or ranges, as in "
            "red,green or 2-5 or 2-. Default: the only column of lists, or else every column of "
            "numbers.",
        ),
        click.option(
            "--weights",
            metavar="NAME",
            help="How much each row counts: a column's name or number from 1, or another array. "
            "Default: all alike.",
        ),
        click.option(
            "--dataset",
            metavar="NAME",
            help="The array to read from HDF5, .npz or safetensors. Default: train, or the only "
            "matrix.",
        ),
        click.option("--dim", type=COUNT, metavar="D", help=dim_help),
        click.option(
            "--block",
            type=_Block(),
            metavar="HxW",
            help="Make a vector of each block of a picture, H pixels high and W wide. Default: as "
            "stored with the code, or else single pixels.",
        ),
        click.option(
            "--dtype",
            metavar="TYPE",
            help="The type of raw numbers, such as float32, bfloat16 or int16. Default: by the "
            "extension.",
        ),
        click.option(
            "--header/--no-header",
            default=None,
            help="Whether text starts with a line of column names. Default: tell from the file.",
        ),
        click.option(
            "--by-position",
            is_flag=True,
            default=None,
            help="Match columns by their order, not their names, between inputs and with a code.",
        ),
    )


def job_options(command: Callback) -> Callback:
    """Add --report, --threads and --quiet, and run the command on those threads, with progress.

    The command receives `job`, a `Job`.
    """

    @functools.wraps(command)
    def run(report: str | None, threads: int | None, quiet: bool, **given: Any) -> Any:
        job = Job(report, quiet, given.get("artifacts"))
        name = click.get_current_context().command.name or ""
        with job.running(threads, name + " --epsilon" * (given.get("epsilon") is not None)):
            return command(job=job, **given)

    return stacked(
        click.option(
            "--report",
            type=FILE,
            metavar="FILE",
            help="Write the report as JSON; - is standard output.",
        ),
        click.option(
            "--threads",
            type=COUNT,
            metavar="N",
            help="Threads to use; the result is the same. Default: all that the job is allowed.",
        ),
        click.option("-q", "--quiet", is_flag=True, help="Show neither report nor progress."),
    )(run)


def output_option(help: str, callback: Callable[..., Any] | None = None) -> Decorator:
    """Add -o, which the command receives as `output`. "-", the default, is standard output."""
    return click.option(
        "-o", "--output", type=FILE, default="-", metavar="FILE", help=help, callback=callback
    )


def matrix_output_option(what: str) -> Decorator:
    """Add an -o whose extension must name a format of `formats.matrices`."""

    def check(_context: click.Context, _option: click.Parameter, path: str) -> str:
        try:
            matrix_format(path)
        except InputError as error:
            exported = what == "the codebook" and named_format(path) not in (None, "parquet")
            problem = error.message.command_line + ", then run export" * exported
            raise click.BadParameter(problem) from error
        return path

    formats = "as .csv, .tsv, .npy or .h5. Default: CSV on standard output."
    return output_option(f"Write {what} here, {formats}", check)


def epsilon_option(help: str, required: bool = False) -> Decorator:
    return click.option(
        "--epsilon",
        type=POSITIVE,
        metavar="E",
        required=required,
        help=f"{help} E is above 0; 0.05 is 5%.",
    )


k_option = click.option(
    "-k", "k", type=COUNT, metavar="K", required=True, help="The number of codewords (clusters)."
)
effort_option = click.option(
    "--effort",
    type=click.Choice([effort.value for effort in Effort]),
    default="normal",
    show_default=True,
    help="Spend more time for a lower distortion or a tighter proof. draft designs on a sample of "
    "the rows.",
)
method_option = click.option(
    "--method",
    type=click.Choice(METHODS),
    default="adaptive",
    show_default=True,
    help="adaptive is the practical method. paper is the approximation scheme of Effros and "
    "Schulman as published: it needs --epsilon, and takes only tiny inputs.",
)
artifacts_option = click.option(
    "--artifacts",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Keep checkpoints and intermediate results in this folder, so that a stopped or repeated "
    "run does not redo them.",
)
certificate_output_option = click.option(
    "--certificate",
    type=FILE,
    metavar="FILE",
    help="Save the proof here, for anyone to check with verify. Needs --epsilon.",
)


def check_certificate(certificate: str | None, epsilon: float | None) -> None:
    if certificate is not None and epsilon is None:
        raise click.UsageError("--certificate needs --epsilon: without it, nothing is proven")
