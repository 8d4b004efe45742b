"""The options that name a code and say how to search it."""

import functools
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vqdesign.cli import options
from vqdesign.cli.job import Inputs, Job

if TYPE_CHECKING:
    from vqdesign.codes.code import Code
    from vqdesign.data.training import TrainingSet
    from vqdesign.formats.shards import Shards

_LONGEST_RANGE = 1 << 16


class _Numbers(click.ParamType):
    """A list with commas between its items."""

    name = "list"

    def __init__(self, item: click.ParamType) -> None:
        self._item = item

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return tuple(self._item.convert(text, param, ctx) for text in value.split(","))


class _ColumnWeights(_Numbers):
    """Numbers in the order of the columns, or NAME=NUMBER for each."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if "=" not in value:
            return super().convert(value, param, ctx)
        pairs = re.findall(r"(.+?)=([^,=]*)(?:,|$)", value)  # a name may hold a comma
        named = {name.strip(): self._item.convert(text, param, ctx) for name, text in pairs}
        if len(named) < len(pairs) or ",".join(map("=".join, pairs)) != value:
            self.fail("name each column once, as in red=2,green=4,blue=3", param, ctx)
        return named


class _Ranges(_Numbers):
    """Whole numbers, and ranges of them such as 2-8, with both ends included."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        found: list[int] = []
        for text in value.split(","):
            ends = re.fullmatch(r"\s*(\d+)\s*[-\u2013]\s*(\d+)\s*", text)
            low, high = (
                self._item.convert(end, param, ctx)
                for end in (ends.groups() if ends else [text] * 2)
            )
            if not 0 <= high - low < _LONGEST_RANGE:
                self.fail(
                    f"{text!r} must rise, through at most {_LONGEST_RANGE:,} values", param, ctx
                )
            found += range(low, high + 1)
        return tuple(found)


class _Limits(_Numbers):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        ends = super().convert(value, param, ctx)
        if len(ends) != 2 or not ends[0] <= ends[1]:
            self.fail(f"{value!r} is not a low and then a high limit, as in 0,255", param, ctx)
        return ends


LIMITS = _Limits(click.FLOAT)
STEPS = _Numbers(options.POSITIVE)
RANGES = _Ranges(options.COUNT)
COUNTS = _Numbers(options.COUNT)
NUMBERS = _Numbers(click.FLOAT)


def column_weights_option(more: str) -> options.Decorator:
    return click.option(
        "--column-weights",
        type=_ColumnWeights(options.POSITIVE),
        metavar="LIST",
        help="Make errors in some columns count more: a weight on each one's squared error, as in "
        f"2,4,3 or red=2,green=4,blue=3. {more}",
    )


@dataclass(frozen=True)
class CodeFiles:
    """The files that hold a code, and what the user has changed about it."""

    paths: tuple[str, ...]
    dtype: str | None = None
    column_weights: tuple[float, ...] | dict[str, float] | None = None
    beam: int | None = None
    cosine: bool = False

    def load(
        self, job: Job, d: int | None, vectors: Any = None, *, whole: "Code | None" = None
    ) -> "Code":
        """Return the code, for vectors of length `d`, and for these `vectors`, where known.

        `whole` is the result of `read_whole`, which saves reading the file again.
        """
        from vqdesign.api.codes import as_code
        from vqdesign.api.columns import file_of, names_of

        code, columns, file = whole or self.read(job, d), names_of(vectors), file_of(vectors)
        return as_code(
            code, d, self.column_weights, self.beam, columns=columns, file=file, cosine=self.cosine
        )

    def is_cosine(self, whole: "Code | None") -> bool:
        """Whether the code is known to be for cosines, given the result of `read_whole`."""
        return self.cosine or (whole is not None and whole.cosine)

    def read_whole(self, job: Job) -> "Code | None":
        """Return the code if one file of our own holds it, so that it can say how to read INPUT.

        Other files, such as raw numbers, cannot be read until the length of a vector is known.
        """
        if len(self.paths) != 1 or not Path(self.paths[0]).is_file():
            return None
        from vqdesign.formats.code_file import is_own_file

        return self.read(job, None) if is_own_file(self.paths[0]) else None

    def read(self, job: Job, d: int | None) -> "Code":
        """Return the code as it is stored, not yet checked against any vectors."""
        from vqdesign.api.codes import load_code

        return load_code(self.paths, dim=d, dtype=self.dtype, notes=job.notes)


dtype_option = click.option(
    "--codebook-dtype",
    type=click.Choice(["float32", "float64"]),
    help="The type of a raw codebook that is not named .f32 or .f64.",
)
stored_weights_option = column_weights_option("Default: those stored with the code.")
stored_cosine_option = click.option(
    "--cosine",
    is_flag=True,
    help="Scale the vectors to length 1, and a plain codebook's codewords too. Default: as stored "
    "with the code.",
)
cosine_option = click.option(
    "--cosine",
    is_flag=True,
    help="Compare directions, as for embeddings: scale each vector to length 1, and the codewords "
    "of a plain codebook too (spherical k-means).",
)
beam_option = click.option(
    "--beam",
    type=options.COUNT,
    metavar="B",
    help="Search a residual code with B candidates kept after each stage: slower, with less "
    "distortion. Default: as stored, or 1.",
)


def codebook_option(help: str | None = None) -> options.Decorator:
    """Return --codebook, which is required unless it has a `help` of its own."""
    return click.option(
        "--codebook",
        type=options.FILE,
        metavar="FILE",
        multiple=True,
        required=help is None,
        help=help
        or "The code: HDF5, a matrix in any format of vectors, Codec2 text or a faiss index. "
        "Repeat it for a code that has a file for each table.",
    )


def code_options(*shown: options.Decorator) -> options.Decorator:
    """Add these options and --codebook-dtype. The command receives `codebook`, a `CodeFiles`."""

    def decorate(command: options.Callback) -> options.Callback:
        @functools.wraps(command)
        def gather(codebook: tuple[str, ...], codebook_dtype: str | None, **given: Any) -> Any:
            changes = (
                given.pop("column_weights", None),
                given.pop("beam", None),
                given.pop("cosine", False),
            )
            return command(codebook=CodeFiles(codebook, codebook_dtype, *changes), **given)

        return options.stacked(*shown, dtype_option)(gather)

    return decorate


searched_code_options = code_options(
    codebook_option(), stored_weights_option, stored_cosine_option, beam_option
)

validate_option = click.option(
    "--validate",
    type=options.FILE,
    metavar="FILE",
    help="Also report the distortion on these vectors, which are not trained on.",
)


def plot_option(what: str) -> options.Decorator:
    """Add --plot, and refuse before any work a picture that could not be drawn."""

    def check(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
        if path is not None and not path.lower().endswith((".png", ".svg")):
            raise click.BadParameter("the extension picks the format; use .png or .svg")
        if path is not None and find_spec("matplotlib") is None:
            raise click.ClickException("--plot needs matplotlib: pip install 'vqdesign[plot]'")
        return path

    help = f"Draw {what}, as .png or .svg."
    return click.option("--plot", type=options.FILE, metavar="FILE", callback=check, help=help)


def read_held_out(job: Job, inputs: Inputs, path: str | None) -> "TrainingSet | Shards | None":
    """Read --validate with the options of the training set, which was read last."""
    if path is None:
        return None
    return job.read_set(Inputs((path,), inputs.options, scheduler=inputs.scheduler), like_last=True)


def refuse_residual_certificate(certificate: str | None, kind: str) -> None:
    if certificate is not None and kind.endswith(("residual", "coarse")):
        raise click.UsageError(f"a {kind} code has no certificate; leave out --certificate")
