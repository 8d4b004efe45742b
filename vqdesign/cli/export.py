"""`vqdesign export`."""

from pathlib import Path
from typing import Any

import click

import vqdesign
from vqdesign.cli import code_inputs, options
from vqdesign.cli.code_options import (
    CodeFiles,
    beam_option,
    code_options,
    stored_cosine_option,
    stored_weights_option,
)
from vqdesign.cli.help import Command
from vqdesign.cli.job import Inputs, Job, as_usage_error, warn
from vqdesign.formats.exports import EXPORT_FORMATS
from vqdesign.formats.suffixes import named_format

_SPTK_VERSIONS = {".f32": 3, ".f64": 4}
_ONLY_FOR = {"name": "c", "ctype": "c", "frac_bits": "c", "sptk_version": "sptk"}


@click.command(cls=Command)
@click.option(
    "--format",
    type=click.Choice(list(EXPORT_FORMATS)),
    help="What to write. Default: by the extension (.h, .f32, .f64, .faiss, .npy, .csv, .h5). "
    "faiss-ivf makes a plain codebook the lists of an IndexIVFFlat.",
)
@options.output_option(
    "Write it here. Where each table needs a file, cb.txt gives cb-1.txt, cb-2.txt and so on. "
    "Default: standard output."
)
@click.option("--name", metavar="NAME", help="The C array's name. Default: codebook.")
@click.option(
    "--ctype",
    metavar="TYPE",
    help="The C type: float, double, or int8_t, uint8_t and so on up to 32 bits. "
    "Default: int16_t with --frac-bits, or else float, unless that would add distortion. For "
    "faiss and Codec2, float accepts such a loss.",
)
@click.option(
    "--frac-bits",
    type=click.IntRange(0, 62),
    metavar="F",
    help="Store each value times 2^F as an integer (fixed point), with F from 0 to 62. A value "
    "that does not fit is refused.",
)
@click.option(
    "--sptk-version",
    type=click.IntRange(3, 4),
    metavar="3|4",
    help="SPTK 3 reads float32, and SPTK 4 float64. Default: 3, or 4 for a name in .f64.",
)
@code_options(
    click.argument("codebook", metavar="CODEBOOK...", nargs=-1, required=True, type=options.FILE),
    stored_weights_option,
    stored_cosine_option,
    beam_option,
)
@options.data_options("Report the distortion on these vectors, before and after rounding.")
@options.job_options
def export(
    job: Job, inputs: Inputs, codebook: CodeFiles, format: str | None, output: str, **given: Any
) -> None:
    """Write a code for C, Codec2, SPTK, faiss or numpy.

    CODEBOOK is any file that --codebook takes, or a file for each table. A warning tells what
    the format cannot hold.

    \b
    Examples:
      vqdesign export palette.csv --format c --ctype uint8_t -o palette.h
      vqdesign export lists.h5 --format faiss-ivf -o index.faiss
      vqdesign export stages.h5 --format codec2 -o lsp.txt --data train.csv
    """
    suffix = Path(output).suffix.lower()
    named = "sptk" if suffix in _SPTK_VERSIONS else named_format(output)
    if suffix == ".txt":  # any of the text formats
        named = None if format in (None, "c", "codec2") else "csv"
    format = format or named
    if format not in EXPORT_FORMATS:
        raise click.UsageError(
            f"Missing option '--format'. Choose from: {', '.join(EXPORT_FORMATS)}"
        )
    family = format.removesuffix("-ivf")
    if named not in (None, family) or suffix == ".gz":
        raise click.UsageError(f"--format {format} does not fit the name {output}")
    accepts_loss = EXPORT_FORMATS[format].only_float32 and given["ctype"] == "float"
    for option, owner in _ONLY_FOR.items():
        if (
            given[option] is not None
            and format != owner
            and not (accepts_loss and option == "ctype")
        ):
            raise click.UsageError(f"--{option.replace('_', '-')} is only for --format {owner}")
    if format == "sptk":
        version = given["sptk_version"] = given["sptk_version"] or _SPTK_VERSIONS.get(suffix)
        if _SPTK_VERSIONS.get(suffix, version) != version:
            raise click.UsageError(f"--sptk-version {version} does not fit the name {output}")
    reads = [*inputs.paths, *codebook.paths]
    job.check_paths({}, reads)
    from vqdesign.formats.c_header import number_type

    with as_usage_error():
        number_type(given["ctype"], given["frac_bits"])
    job.check_paths({"the code (-o)": output} if family in ("c", "faiss", "h5") else {}, reads)
    if inputs.paths:
        given |= code_inputs.evaluated(job, inputs, codebook, {}, streamed=False)
        given["data"] = given.pop("x")
    else:
        given["codebook"] = codebook.load(job, inputs.options.dim)
    result = vqdesign.export(format=format, **given)
    with as_usage_error("; give a name with -o"):
        files = result.files(output)
    job.check_paths({f"-o {path}": path for path in files}, reads)
    if len(files) > 1:
        job.notes.append(f"wrote {next(iter(files))} to {next(reversed(files))}")
    job.finish(result.report(), files)
    for warning in result.warnings:
        warn(warning)
