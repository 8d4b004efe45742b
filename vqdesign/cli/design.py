"""`vqdesign design`."""

from typing import Any

import click

import vqdesign
from vqdesign.cli import options
from vqdesign.cli.code_options import (
    COUNTS,
    LIMITS,
    STEPS,
    CodeFiles,
    column_weights_option,
    cosine_option,
    dtype_option,
    plot_option,
    read_held_out,
    refuse_residual_certificate,
    validate_option,
)
from vqdesign.cli.help import Command
from vqdesign.cli.job import NOT_PROVEN, Inputs, Job, exit_unless_proven, warn
from vqdesign.formats.suffixes import matrix_format


@click.command(cls=Command)
@click.option(
    "-k", "k", type=options.COUNT, metavar="K", help="The number of codewords (clusters)."
)
@click.option(
    "--bits",
    type=options.COUNT,
    metavar="B",
    help="In place of -k, design the best code of at most B bits for each vector. Its kind is "
    "chosen by trials on held-out rows, and the options for a kind of code pin parts of it.",
)
@click.option(
    "--rate",
    type=options.POSITIVE,
    metavar="R",
    help="In place of -k, design the best entropy-coded quantizer of at most R bits for each "
    "vector on average. With -k too, it is one codebook of at most K codewords.",
)
@click.option(
    "--for",
    "for_format",
    metavar="FORMAT",
    help="With --bits, choose only among the codes that this --format of export can carry.",
)
@click.option(
    "--at-most",
    is_flag=True,
    help="With fewer than K distinct rows, return those rows instead of refusing.",
)
@options.matrix_output_option("the codebook")
@options.effort_option
@click.option(
    "--no-measure",
    "measure",
    flag_value=False,
    default=True,
    help="Skip the final exact pass, which at a large K can take longer than the search. The "
    "report then gives an upper bound on the distortion.",
)
@options.epsilon_option("Prove that the distortion is at most 1+E times the least possible.")
@options.certificate_output_option
@click.option(
    "--split",
    type=COUNTS,
    metavar="M",
    help="Design a product quantizer (PQ, split VQ): cut each vector into M equal parts, or parts "
    "of these widths, as in 3,3,4. Each part gets K codewords.",
)
@click.option(
    "--rotate",
    is_flag=True,
    help="With --split, learn an orthogonal transform before the parts (OPQ). It is kept only if "
    "it lowers the distortion.",
)
@click.option(
    "--residual",
    type=options.COUNT,
    metavar="S",
    help="Design a residual (multi-stage) quantizer of S stages, up to 256. Each has K codewords, "
    "and codes the error left by those before it.",
)
@click.option(
    "--beam",
    type=options.COUNT,
    metavar="B",
    help="With --residual, keep B candidates after each stage, and train the stages together: "
    "slower, with less distortion. Default: a greedy search.",
)
@click.option(
    "--trellis",
    type=options.COUNT,
    metavar="STATES",
    help="With --bits or --rate, design a trellis-coded quantizer (TCQ) of 4, 8, 32 or 256 states. "
    "More states are slower, with less distortion.",
)
@click.option(
    "--coarse",
    type=options.COUNT,
    metavar="N",
    help="Start with a codebook of N codewords, as an IVF index does. The rest of the code, with "
    "its K, is for their residuals.",
)
@cosine_option
@click.option(
    "--balance",
    type=options.POSITIVE,
    metavar="F",
    help="Let no codeword be the nearest to more than F times the mean number (or weight) of "
    "vectors, as in 1.5. For a plain codebook, or that of --coarse.",
)
@click.option(
    "--step",
    type=STEPS,
    metavar="X",
    help="Make every value in the codebook a multiple of X; 1 gives whole numbers. A list such as "
    "8,4,8 has a step for each column, or for each channel of a picture.",
)
@click.option(
    "--range",
    type=LIMITS,
    metavar="LOW,HIGH",
    help="Keep every value in the codebook from LOW to HIGH, as in 0,255 or -128,127 or 0,inf.",
)
@column_weights_option("An .h5 file stores them with the code.")
@click.option(
    "--init",
    type=options.FILE,
    metavar="FILE",
    multiple=True,
    help="Start from this codebook or code. The result is never worse than it.",
)
@click.option(
    "--fix",
    type=options.FILE,
    metavar="FILE",
    help="Keep the codewords in this file as they are. They count among the K, or --coarse's N.",
)
@dtype_option
@validate_option
@plot_option("the cells and codewords over the data")
@options.method_option
@options.artifacts_option
@options.source_options
@options.job_options
def design(
    job: Job,
    inputs: Inputs,
    k: int | None,
    output: str,
    certificate: str | None,
    init: tuple[str, ...],
    fix: str | None,
    codebook_dtype: str | None,
    validate: str | None,
    plot: str | None,
    **settings: Any,
) -> None:
    """Design a codebook of K codewords (k-means centres).

    Each INPUT is CSV or other text, HDF5, .npy, .fvecs, .bvecs or raw numbers, with one vector to
    a row, or a picture; - is standard input. Several inputs are one training set. The codebook has
    K distinct rows, in lexicographic order. With --split or --residual, K is for each part or
    stage. With those or --coarse, -o must name an .h5 file.

    If the proof that --epsilon asks for falls short, or --balance is not reached, the codebook and
    report are still written, and the exit status is 3.

    \b
    Examples:
      vqdesign design colours.csv -k 16 > palette.csv
      vqdesign design blocks.h5 -k 256 --effort best -o codebook.h5
      vqdesign design train.f32 --dim 10 -k 64 -o codebook.npy
      vqdesign design blocks.h5 -k 64 --residual 2 --beam 4 -o stages.h5
      vqdesign design blocks.h5 --bits 32 -o code.h5
      vqdesign design blocks.h5 --rate 20.5 -o code.h5
      vqdesign design --source gaussian --dim 2 -k 64 --epsilon 0.1
    """
    if settings["split"] and len(settings["split"]) == 1:  # a number of parts, and not one width
        (settings["split"],) = settings["split"]
    _check_usage(k, output, certificate, bool(init), fix is not None, settings)
    outputs = {"the codebook (-o)": output, "--certificate": certificate, "--plot": plot}
    job.check_paths(outputs, [*inputs.paths, *init, fix, validate])

    inputs = inputs.for_cosine(settings["cosine"]).for_code(CodeFiles(init).read_whole(job))
    data = job.read_data(inputs, 1 if settings["rate"] else k or 1)
    from vqdesign.codes.export import lost_metric
    from vqdesign.codes.files import code_bytes

    start = CodeFiles(init, codebook_dtype).read(job, data.d) if init else None
    if start is not None and start.structure is not None:  # `design` refuses any other
        _check_outputs(output, certificate, start.kind)
    fixed = CodeFiles((fix,), codebook_dtype).read(job, data.d) if fix else None
    held_out = read_held_out(job, inputs, validate)
    result = vqdesign.design(data, k, init=start, fix=fixed, validate=held_out, **settings)
    report = result.report()
    files = {output: code_bytes(output, result.code, report)}
    if certificate is not None and result.certificate is not None:
        files[certificate] = result.certificate.to_bytes()
    if plot is not None:
        from vqdesign.cli.plots import code_picture

        files[plot] = code_picture(
            plot, data, result.code, result.distortion_upper_bound or result.distortion or 0.0
        )
    job.finish(report, files)
    if (format := matrix_format(output)) != "h5":
        for warning in lost_metric(result.code, format):
            warn(warning)
    if result.balanced is False:
        warn(f"--balance {settings['balance']:g} was not reached: {report['unbalanced_because']}")
    exit_unless_proven(result, settings["epsilon"])
    if result.balanced is False:
        raise click.exceptions.Exit(NOT_PROVEN)


def _check_usage(
    k: int | None,
    output: str,
    certificate: str | None,
    init: bool,
    fix: bool,
    given: dict[str, Any],
) -> None:
    """Refuse, before any input is read, the commonest options that do not go together."""
    bits, rate = given["bits"], given["rate"]
    if rate and certificate is not None:
        raise click.UsageError(
            "--rate takes no --certificate: the proofs are for a number of codewords"
        )
    options.check_certificate(certificate, given["epsilon"])
    if rate is None and (k is None) == (bits is None):
        raise click.UsageError(
            "give either -k, the number of codewords, or --bits for each vector, or a mean --rate"
        )
    if (rate or bits) and matrix_format(output) != "h5":
        why = "--rate stores code lengths too" if rate else "--bits may need several tables"
        raise click.UsageError(f"{why}; give -o a name that ends in .h5")
    if rate:  # `design` says why it refuses each of the options below
        return
    if bits and certificate is not None:
        raise click.UsageError("--certificate needs -k in place of --bits")
    if given["beam"] and not (given["residual"] or init or bits):
        raise click.UsageError("--beam needs --residual")
    if given["method"] == "paper" and (given["step"] or given["range"] or init or fix):
        raise click.UsageError("--step, --range, --init and --fix need --method adaptive")
    if given["coarse"]:
        _check_outputs(output, certificate, "coarse")
    elif given["residual"] not in (None, 1):
        _check_outputs(output, certificate, "residual")
    elif given["split"] not in (None, 1):
        _check_outputs(output, certificate, "product")


def _check_outputs(output: str, certificate: str | None, kind: str) -> None:
    if kind != "plain" and matrix_format(output) != "h5":
        raise click.UsageError(f"a {kind} code has several tables; give -o a name that ends in .h5")
    refuse_residual_certificate(certificate, kind)
