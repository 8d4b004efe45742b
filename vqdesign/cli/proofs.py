"""`vqdesign certify` and `vqdesign verify`."""

from pathlib import Path
from typing import Any

import click

import vqdesign
from vqdesign.cli import code_inputs, options
from vqdesign.cli.code_options import (
    CodeFiles,
    code_options,
    codebook_option,
    refuse_residual_certificate,
    searched_code_options,
    stored_cosine_option,
    stored_weights_option,
)
from vqdesign.cli.help import Command
from vqdesign.cli.job import Inputs, Job, exit_unless_proven


@click.command(cls=Command)
@searched_code_options
@options.epsilon_option(
    "Prove that the distortion is at most 1+E times the least possible.", required=True
)
@options.certificate_output_option
@options.effort_option
@click.option(
    "--artifacts",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Keep checkpoints in this folder, so that the same command resumes after a stop.",
)
@options.source_options
@options.job_options
def certify(
    job: Job,
    inputs: Inputs,
    codebook: CodeFiles,
    epsilon: float,
    certificate: str | None,
    effort: str,
    artifacts: str | None,
) -> None:
    """Prove how near the optimum any codebook is.

    The codebook may come from any tool, and is left as it is. INPUT is as for design.

    If the proof falls short of --epsilon, the report and certificate say what was proven, and the
    exit status is 3.

    \b
    Example:
      vqdesign certify train.csv --codebook words.npy --epsilon 0.05
    """
    job.check_paths({"--certificate": certificate}, [*inputs.paths, *codebook.paths])
    whole = codebook.read_whole(job)
    data = job.read_data(inputs.for_cosine(codebook.is_cosine(whole)).for_code(whole))
    code = codebook.load(job, data.d, data, whole=whole)
    refuse_residual_certificate(certificate, code.kind)
    result = vqdesign.certify(data, code, epsilon, effort=effort, artifacts=artifacts)
    proof = result.certificate
    job.finish(result.report(), {certificate: proof.to_bytes()} if certificate and proof else {})
    exit_unless_proven(result, epsilon)


@click.command(cls=Command, main_options="--epsilon")
@click.option(
    "--certificate",
    type=options.FILE,
    metavar="FILE",
    required=True,
    help="The proof, from design or certify.",
)
@click.option("-k", "k", type=options.COUNT, metavar="K", help="Fail unless it is for this K.")
@code_options(
    codebook_option("Fail unless it is for this codebook."),
    stored_weights_option,
    stored_cosine_option,
)
@options.epsilon_option("Fail unless it proves 1+E. Default: whatever it claims.")
@click.option(
    "--reference",
    is_flag=True,
    help="Check with the reference verifier: one slow, short file that needs only NumPy. Not for "
    "streamed sets, sources or network codes.",
)
@code_inputs.role_options
@options.source_options
@options.job_options
def verify(
    job: Job,
    inputs: Inputs,
    certificate: str,
    k: int | None,
    codebook: CodeFiles,
    epsilon: float | None,
    reference: bool,
    **roles: str | None,
) -> None:
    """Check a saved proof against the vectors.

    Recomputes the distortion and the lower bound from INPUT, which is as for design. The exit
    status is 0 if the certificate holds; otherwise it is 1, with the cause.

    \b
    Example:
      vqdesign verify train.csv --certificate proof.vqc
    """
    job.check_paths({}, [*inputs.paths, certificate, *codebook.paths])
    if codebook.column_weights and not codebook.paths:
        raise click.UsageError("--column-weights needs --codebook: a certificate holds its own")
    if codebook.cosine and not codebook.paths:
        raise click.UsageError("--cosine needs --codebook: a certificate says so itself")
    if reference and (inputs.source or inputs.scheduler or any(roles.values())):
        raise click.UsageError(
            "--reference checks rows in memory: not --source, --scheduler, --side or --target"
        )
    from vqdesign.api.proofs import certified_code

    # The code says which columns to read. A pipe can be read only once, and `verify` does that.
    certified = certified_code(certificate, reference) if Path(certificate).is_file() else None
    data: dict[str, Any]
    if reference:  # which sorts, merges and scales the rows itself
        rows, weights = job.read_vectors(inputs)
        data = {"x": job.named(rows), "weights": weights, "reference": True}
    else:
        inputs = inputs.for_cosine(certified is not None and certified.cosine)
        data = code_inputs.read_for(job, inputs, certified, roles)
    code = codebook.load(job, data["x"].d, data["x"]) if codebook.paths else None
    result = vqdesign.verify(**data, certificate=certificate, k=k, codebook=code, epsilon=epsilon)
    job.finish(result.report())
