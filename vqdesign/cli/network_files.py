"""Read the inputs of a network code's encoder and decoder, for the commands that use one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vqdesign.cli import options
from vqdesign.cli.code_options import COUNTS, CodeFiles
from vqdesign.cli.job import Inputs, Job
from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions

if TYPE_CHECKING:
    from vqdesign.network.record import Networked

decoder_options = options.stacked(
    click.option(
        "--side",
        type=options.FILE,
        metavar="FILE",
        help="For a network code: each row's side information, alone or in a file like the one "
        "that trained it.",
    ),
    click.option("--receiver", metavar="NAME", help="For a broadcast code: who decodes."),
    click.option(
        "--lost",
        type=COUNTS,
        metavar="LIST",
        help="For descriptions: packets, from 1, that never arrive. An index of -1 is lost too.",
    ),
    click.option(
        "--layers",
        type=options.COUNT,
        metavar="N",
        help="For a multiresolution code: use the first N. Default: all that INDICES has.",
    ),
)
role_options = options.stacked(
    *(
        click.option(
            f"--{role}",
            metavar="COLUMNS",
            help=f"For a network code: the {what}. Default: the columns that trained it.",
        )
        for role, what in (("side", "side information"), ("target", "source to rebuild"))
    )
)


def read_held(job: Job, inputs: Inputs) -> Any:
    """Return the source, or all the rows: a network is never streamed."""
    return job.read_data(inputs) if inputs.source else job.read_training_set(inputs)


def saved_network(job: Job, codebook: CodeFiles) -> "Networked | None":
    """Return the code if it is a network's, which must be known before INPUT is read."""
    from vqdesign.formats.detect import is_hdf5
    from vqdesign.formats.stream import open_stream

    if len(codebook.paths) > 1 or not Path(codebook.paths[0]).is_file():
        return None
    with open_stream(codebook.paths[0]) as stream:
        if not is_hdf5(stream):
            return None
        from vqdesign.formats.hdf5.reader import open_hdf5

        if str(open_hdf5(stream).attrs.get("code")) != "network":
            return None
    return codebook.load(job, None)  # type: ignore[return-value]


def encoder_blocks(job: Job, inputs: Inputs, codebook: CodeFiles) -> Iterator[Any]:
    """Yield blocks of the rows to encode, without a network code's side and target columns."""
    code = saved_network(job, codebook)
    if code is None or "input" not in code.layout or inputs.options.dim:
        return (job.named(block.rows) for block in job.read_blocks(inputs))
    from vqdesign.formats.roles import RoleReader

    reader = RoleReader(replace(inputs.options, every_row=True), {}, job.notes, dict(code.layout))
    blocks = reader.blocks(inputs.paths, ("input",))
    return (reader.named(block.roles)["input"] for block in blocks)


def certified_network(certificate: str) -> "Networked | None":
    """Return the code in a certificate, if it is a network's."""
    if not Path(certificate).is_file():
        return None
    with suppress(OSError, InputError), Path(certificate).open("rb") as file:  # `verify` says why
        if b'"network": ' in file.readline(64) + file.readline():
            from vqdesign.api.network_proofs import code_in
            from vqdesign.check.certificate import Certificate

            file.seek(0)
            return code_in(Certificate.from_bytes(file.read()).claim)
    return None


def evaluated(
    job: Job, inputs: Inputs, codebook: CodeFiles, given: dict[str, Any], streamed: bool = True
) -> dict[str, Any]:
    """Return the arguments of `evaluate`. `given` has the options --side and --target."""
    code = saved_network(job, codebook)
    found = read_for(job, inputs, code, given, streamed)
    return {**found, "codebook": code or codebook.load(job, found["x"].d, found["x"])}


def read_for(
    job: Job, inputs: Inputs, code: "Networked | None", given: dict[str, Any], streamed: bool = True
) -> dict[str, Any]:
    """Return `x`, and any weights, side and target that a network code needs beside it."""
    roles = ["input"]
    if code is not None and not inputs.source:
        roles += ["target"] * bool(code.estimator) + ["side"] * bool(code.side)
    for role in [role for role in given if given[role] is not None and role not in roles]:
        raise InputError(f"this code and input have no use for --{role}; leave it out")
    if code is None or inputs.source or (len(roles) == 1 and "input" not in code.layout):
        return {"x": job.read_data(inputs) if code is None and streamed else read_held(job, inputs)}
    from vqdesign.formats.roles import RoleReader

    as_text = code.side is not None and code.side.is_text
    reader = RoleReader(inputs.options, given, job.notes, dict(code.layout), as_text=as_text)
    found, weights = reader.read(inputs.paths, tuple(roles))
    found = reader.named(found)
    return {"x": found.pop("input"), "weights": weights, **found}


def read_side(job: Job, path: str | None, code: Any) -> Any:
    """Return the values in the file of decode's --side."""
    if path is None or getattr(code, "side", None) is None:
        return path  # which `decode` refuses, unless it is None
    from vqdesign.formats import labels, roles

    if code.side.is_text:
        return labels.read_labels(path, code.layout, set(code.side.labels.tolist()))
    reader = roles.RoleReader(ReadOptions(every_row=True), {}, job.notes, dict(code.layout))
    return reader.named(reader.read([path], ("side",)).roles)["side"]
