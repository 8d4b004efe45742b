import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.distributions import PLANE_MIXTURE

GAUSSIAN = "--source", "gaussian"


def test_from_design_to_verify(run, save):
    source = "--source", "mixture:" + save("m.json", json.dumps(PLANE_MIXTURE))
    made = run("design", *source, "-k", 4, "-o", "c.h5", "--report", "-")
    report = json.loads(made.stdout)
    assert (report["n"], report["d"], report["estimated"]) == (None, 2, False)
    assert sum(report["counts"]) == pytest.approx(1)
    assert float(run("evaluate", *source, "--codebook", "c.h5").stdout) == report["distortion"]
    run("certify", *source, "--codebook", "c.h5", "--epsilon", 0.1, "--certificate", "p.vqc")
    assert "of the optimum: proven" in run("verify", *source, "--certificate", "p.vqc").stderr
    refused = run("verify", *GAUSSIAN, "--dim", 2, "--certificate", "p.vqc", status=1)
    assert "it is for other data" in refused.stderr


@pytest.mark.parametrize(
    ("stage", "start"),
    [
        ("estimate", '{\n  "source": "gaussian"'),
        ("partition", "x1,x2,weight,distortion\n"),
        ("net", "x1,x2\n"),
        ("reduce", "x1,x2,weight\n"),
    ],
)
def test_stages(run, stage, start):
    assert run(stage, *GAUSSIAN, "--dim", 2, "-k", 3).stdout.startswith(start)


def test_an_estimate_says_so_and_proves_nothing(run):
    wanted = *GAUSSIAN, "--dim", 5, "--effort", "fast", "--epsilon", 1, "--certificate", "p.vqc"
    assert "(an estimate)" in run("design", *wanted, "-k", 2, "-o", "c.csv", status=3).stderr
    assert "only an estimate" in run("certify", *wanted, "--codebook", "c.csv", status=3).stderr
    assert not Path("p.vqc").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((), 2, "Give files, or --source"),
        (("m.json", *GAUSSIAN), 2, "not both"),
        ((*GAUSSIAN, "--columns", 1), 2, "--columns is for INPUT"),
        (("--source", "mixture:m.json", "--report", "m.json"), 1, "would overwrite"),
        (("--source", "mixture:missing.json"), 1, "missing.json"),
        (("--source", "normal"), 1, "must be gaussian"),
    ],
)
def test_refusals(run, save, arguments, status, cause):
    save("m.json", json.dumps(PLANE_MIXTURE))
    assert cause in run("design", "-k", 2, *arguments, status=status).stderr


def test_another_cpu():
    script = (
        "import vqdesign as v\n"
        "for name, d in ('laplacian', 1), ('gauss-markov:0.9', 2), ('gauss-markov:0.5', 6):\n"
        "    made = v.design(v.source(name, d), 7, effort='fast')\n"
        "    print(made.codebook.tolist(), made.facts, v.estimate(v.source(name, d), 7).facts)"
    )
    features = " ".join(np._core._multiarray_umath.__cpu_dispatch__)
    plain = {"NUMBA_CPU_NAME": "generic", "NPY_DISABLE_CPU_FEATURES": features}
    usual, other = (
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, **changes})
        for changes in ({}, plain)
    )
    assert usual == other and usual.count(b"distortion_error") == 3


@pytest.mark.parametrize(("d", "status"), [(1, 0), (5, 3)])
def test_curve(run, d, status):
    wanted = "--sizes", "1,2", "--epsilon", 0.1, "--effort", "fast", "--plot", "c.png"
    lines = run("curve", *GAUSSIAN, "--dim", d, *wanted, status=status).stdout.splitlines()
    table = np.genfromtxt(lines, delimiter=",", names=True)
    assert table["distortion"] == pytest.approx([d, d - 2 / np.pi], rel=2e-3)
    assert np.isnan(table["lower_bound"]).all() == (d == 5) and Path("c.png").exists()
