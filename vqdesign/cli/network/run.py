"""What every network scenario does around its one call: check, read, then save and report."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import click

import vqdesign
from vqdesign.cli import options
from vqdesign.cli.code_inputs import read_held
from vqdesign.cli.job import Inputs, Job, exit_unless_proven
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.suffixes import matrix_format


def run_scenario(job: Job, inputs: Inputs, output: str | None, arguments: Any, given: dict) -> None:
    """Call the public function named as `arguments`, which makes its arguments of the options."""
    if given["ber"] is not None and given["matrix"] is not None:
        raise click.UsageError("give --ber or --matrix, not both")
    if inputs.scheduler is not None:
        raise click.UsageError("a network is designed in memory; leave out --scheduler")
    if given.get("codebook"):
        return _reorder(job, inputs, output or "-", given)
    if not inputs.paths and inputs.source is None:
        raise click.UsageError("Missing argument 'INPUT...'. Give files, or --source")
    if output is not None and (output == "-" or not output.lower().endswith((".h5", ".hdf5"))):
        raise click.UsageError("a network code has several tables; give -o a name that ends in .h5")
    certificate = given.pop("certificate")
    options.check_certificate(certificate, given["epsilon"])
    shown = job.free_stdout
    reads = [given["matrix"], given.get("spec"), loss_file(given.get("loss"))]
    given = arguments(job, **given)
    outputs = {"the code (-o)": output, "the distortion": shown, "--certificate": certificate}
    job.check_paths(outputs, [*inputs.paths, *reads])
    from vqdesign.codes.files import code_bytes

    given["matrix"] = read_table(job, given["matrix"])
    given |= _read_training(job, inputs, given)
    result = getattr(vqdesign, arguments.__name__)(**given)
    report = result.report()
    files = {shown: f"{result.distortion!r}\n".encode()} if shown else {}
    if certificate is not None and result.certificate is not None:
        files[certificate] = result.certificate.to_bytes()
    if output is None:
        job.notes.append("the code was not saved; give -o FILE.h5")
    else:
        files[output] = code_bytes(output, result.code, report)
    job.finish(report, files)
    exit_unless_proven(result, given["epsilon"])


def _reorder(job: Job, inputs: Inputs, output: str, given: dict[str, Any]) -> None:
    for name in ("k", "side", "side_levels", "target", "noise", "epsilon", "certificate", "method"):
        if given[name] not in (None, "adaptive"):
            option = "-k" if name == "k" else f"--{name.replace('_', '-')}"
            raise click.UsageError(f"--codebook only reorders that code; leave out {option}")
    if given["ber"] is None and given["matrix"] is None:
        raise click.UsageError("Missing option '--ber' or '--matrix'")
    reads = [*inputs.paths, *given["codebook"], given["matrix"]]
    job.check_paths({"the code (-o)": output}, reads)
    matrix_format(output)
    from vqdesign.codes.files import code_bytes

    data = read_held(job, inputs) if inputs.paths or inputs.source else None
    d, dtype = data.d if data else inputs.options.dim, given["codebook_dtype"]
    code = vqdesign.load_code(given["codebook"], dim=d, dtype=dtype, notes=job.notes)
    if code.structure is not None:  # `reorder` refuses any other
        code_bytes(output, code, {})  # refuses a format that cannot hold it, before the work
    settings = {name: given[name] for name in ("ber", "gray", "effort")}
    matrix = read_table(job, given["matrix"])
    result = vqdesign.reorder(code, data, matrix=matrix, **settings)
    job.finish(result.report(), {output: code_bytes(output, result.code, result.report())})


def loss_file(loss: str | None) -> str | None:
    """Return the value of --loss if it is a file's name, and not numbers."""
    try:
        return None if loss is None or [float(text) for text in loss.split(",")] else loss
    except ValueError:
        return loss


def read_table(job: Job, path: str | None) -> Any:
    from vqdesign.formats.options import without_options
    from vqdesign.formats.reading import read_vectors

    with without_options("save it as plain numbers with decimal points, and no header"):
        return None if path is None else read_vectors([path], ReadOptions(), job.notes).rows


def read_spec(path: str) -> Any:
    from vqdesign.formats.json_input import read_json

    return read_json(path, "`vqdesign network broadcast -h` shows a spec in JSON")


def _read_training(job: Job, inputs: Inputs, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the design's arguments that come from INPUT."""
    roles = {role: given[role] for role in ("target", "side") if given[role] is not None}
    spec = given.get("spec")
    sources = spec.get("sources") if isinstance(spec, dict) and "target" not in roles else None
    sources = sources if isinstance(sources, dict) else {}
    if inputs.source or not (roles or sources):
        return {"x": read_held(job, inputs)}
    if sources and inputs.options.columns is not None:
        raise click.UsageError("the spec names the columns; leave out --columns")
    from vqdesign.formats.roles import RoleReader

    listed = [own if isinstance(own, list) else [own] for own in sources.values()]
    reader = RoleReader(inputs.options, roles, job.notes)
    reader.sources = tuple(",".join(map(str, own)) for own in listed)
    found, weights = reader.read(inputs.paths, ("input", *roles))
    found = reader.named(found)
    arguments = {"x": found.pop("input"), **found, "weights": weights, "layout": reader.layout}
    if spec and sources:  # their columns now stand side by side
        spans = [range(*ends) for ends in pairwise(accumulate(reader.widths, initial=1))]
        arguments["spec"] = {**spec, "sources": dict(zip(sources, spans, strict=True))}
    return arguments
