"""Read the inputs of a command that uses a code, giving each column the role that the code says."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from vqdesign.cli import options
from vqdesign.cli.code_options import COUNTS, CodeFiles
from vqdesign.cli.job import Inputs, Job
from vqdesign.errors import InputError
from vqdesign.formats.options import ReadOptions

if TYPE_CHECKING:
    from vqdesign.codes.code import Code
    from vqdesign.formats.detect import Opener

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
    """Return the source, or all the rows in memory."""
    return job.read_data(inputs) if inputs.source else job.read_training_set(inputs)


def encoder_blocks(
    job: Job, inputs: Inputs, code: "Code | None", opener: "Opener"
) -> Iterator[Any]:
    """Yield blocks of the rows to encode, without the columns that have another role."""
    roles, inputs = code.roles if code else None, inputs.for_code(code)
    if roles is None or "input" not in roles.layout or inputs.options.dim:
        return (job.named(block.rows) for block in job.read_blocks(inputs, opener))
    from vqdesign.formats.roles import RoleReader

    reader = RoleReader(
        replace(inputs.options, every_row=True), {}, job.notes, roles.layout, opener=opener
    )
    blocks = reader.blocks(inputs.paths, ("input",))
    return (reader.named(block.roles)["input"] for block in blocks)


def evaluated(
    job: Job, inputs: Inputs, codebook: CodeFiles, given: dict[str, Any], streamed: bool = True
) -> dict[str, Any]:
    """Return the arguments of `evaluate`. `given` has the options --side and --target."""
    code = codebook.read_whole(job)
    # An export is also measured as its readers will use it, who may not scale the rows.
    inputs = inputs.for_cosine(streamed and codebook.is_cosine(code))
    found = read_for(job, inputs, code, given, streamed)
    return {**found, "codebook": codebook.load(job, found["x"].d, found["x"], whole=code)}


def read_for(
    job: Job, inputs: Inputs, code: "Code | None", given: dict[str, Any], streamed: bool = True
) -> dict[str, Any]:
    """Return `x`, and any weights, side and target that the code needs beside it."""
    roles, inputs = code.roles if code else None, inputs.for_code(code)
    needed = ("input", *(roles.needed if roles and not inputs.source else ()))
    for role in [role for role in given if given[role] is not None and role not in needed]:
        raise InputError(f"this code and input have no use for --{role}; leave it out")
    if roles is None or inputs.source or (len(needed) == 1 and "input" not in roles.layout):
        streamed &= roles is None  # a code with roles is measured in memory
        return {"x": job.read_data(inputs) if streamed else read_held(job, inputs)}
    from vqdesign.formats.roles import RoleReader

    as_text = roles.side_labels is not None
    reader = RoleReader(inputs.options, given, job.notes, roles.layout, as_text=as_text)
    found, weights = reader.read(inputs.paths, needed)
    found = reader.named(found)
    return {"x": found.pop("input"), "weights": weights, **found}


def read_side(job: Job, path: str | None, code: "Code") -> Any:
    """Return the values in the file of decode's --side."""
    roles = code.roles
    if path is None or roles is None or "side" not in roles.needed:
        return path  # which `decode` refuses, unless it is None
    from vqdesign.formats import labels
    from vqdesign.formats.roles import RoleReader

    if roles.side_labels is not None:
        return labels.read_labels(path, roles.layout, roles.side_labels)
    reader = RoleReader(ReadOptions(every_row=True), {}, job.notes, roles.layout)
    return reader.named(reader.read([path], ("side",)).roles)["side"]
