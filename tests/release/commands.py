"""Run a command on stored files, and keep the part of its answer that must never change."""

import io
import json
from contextlib import nullcontext
from hashlib import sha256

import numpy as np
from click.testing import CliRunner

from tests.release.data import PENTAGONS, bell, blobs, streaming
from vqdesign.cli.main import cli


def write_inputs():
    """Write the inputs that are too long to store. A set named long… is streamed."""
    for name, rows in {
        "long2": blobs(8000, 2),
        "long6": blobs(3000, 6),
        "wide": blobs(400, 12),
        "cloud6": bell(2500, 6),
        "cloud20": bell(4000, 20),
        "pentagons": PENTAGONS,
    }.items():
        np.save(f"{name}.npy", rows)


def run(command):
    with streaming() if " long" in command else nullcontext():
        done = CliRunner().invoke(cli, [*command.split(), "-q"], catch_exceptions=False)
    # Status 3 is a proof that falls short of --epsilon. It still writes its certificate.
    assert done.exit_code == 0 or (done.exit_code == 3 and "--epsilon" in command), done.output
    return done.stdout_bytes


def answer(command):
    """Return a hash of what `encode` or `decode` prints, or else the figures of the report."""
    name = command.split()[0]
    if name in ("encode", "decode"):
        printed = run(command + " --no-header" * (name == "decode"))
        if name == "decode" or "--format" not in command:
            numbers = np.loadtxt(io.BytesIO(printed), delimiter=",", ndmin=2)
            printed = repr(numbers.tolist()).encode()
        assert len(printed) >= 40
        return {"sha256": sha256(printed).hexdigest()[:16]}
    report = json.loads(run(f"{command} --report -"))
    if name == "network":  # what the spec says, as a later release may design a better code
        weights = {decoder["name"]: decoder["weight"] for decoder in report["decoders"]}
        return {"sizes": str(report["sizes"]), **weights}
    keys = ("distortion", "lower_bound", "certified") if name == "verify" else ("distortion",)
    return {key: report[key] for key in keys}
