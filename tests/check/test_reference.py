"""The reference verifier is the fast one's naive twin, and stands alone."""

import ast
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import vqdesign
from tests.check import test_edited_proofs as edited
from tests.check import test_stored as stored
from tests.release.commands import write_inputs
from tests.release.write_stored import LATER_PROOFS, NETWORKS, PROOFS
from tests.support import exact
from tests.support.steps import KINDS
from vqdesign import InputError
from vqdesign.check import reference
from vqdesign.check.certificate import Certificate
from vqdesign.check.rotated import RotatedClaim
from vqdesign.check.scalar import ScalarBound
from vqdesign.data.sphere import unit_rows
from vqdesign.data.training import training_set

ROWS = edited.ROWS
# Clusters along the diagonals, so that a design keeps its rotation.
TILTED = ROWS + 4 * np.sign(ROWS[:, :1]) * [1, 1, 1] + 4 * np.sign(ROWS[:, 1:2]) * [1, -1, 0]
RELEASED = Path(__file__).parents[1] / "release" / "stored"
COVERED = [*reference.BOUNDS, "parts"]
CODES = {
    "plain": {},
    "product": {"split": [1, 2]},
    "column weights": {"column_weights": [0.3, 2, 7]},
    "cosine": {"cosine": True},
    "cosine product": {"cosine": True, "split": [2, 1]},
    "rotated": {"split": [1, 2], "rotate": True},
    "cosine rotated": {"cosine": True, "split": [1, 2], "rotate": True},
}
VALUES = st.sampled_from([0.0, -0.0, 1.0, -1.0, 0.1, 3.0, 1e-9, 1e9]) | st.floats(-9, 9, width=32)
WEIGHTS = st.sampled_from([1.0, 2.0, 0.1, 1e-7, 1e9 / 7])


@st.composite
def weighted_rows(draw, most_rows, dimensions):
    shape = draw(st.integers(1, most_rows)), draw(dimensions)
    return draw(arrays(float, shape, elements=VALUES)), draw(
        arrays(float, shape[0], elements=WEIGHTS)
    )


def outcome(x, certificate, **options):
    """Return the distortion and the bound, or None for a refusal."""
    try:
        checked = vqdesign.verify(x, certificate, threads=1, **options)
    except InputError:
        return None
    return checked.distortion, checked.lower_bound


def alone(x, content):
    """As `outcome`, with none of the package's checks of the certificate before it."""
    try:
        proven = reference.verify(x, None, content)
    except reference.Refused:
        return None
    return proven.distortion, proven.lower_bound


def assert_agree(x, certificate):
    try:
        content = certificate.to_bytes()
    except TypeError:  # no file can hold this edit
        return False
    fast, slow = outcome(x, content), alone(x, content)
    assert (fast is None) == (slow is None), certificate
    if fast:
        assert slow == pytest.approx(fast, rel=0, abs=1e-9 * fast[0] + 1e-290), certificate
    return bool(fast)


def with_header(content, edit):
    first, line, rest = content[:-32].split(b"\n", 2)
    edit(header := json.loads(line))
    body = b"\n".join([first, json.dumps(header).encode(), rest])
    return body + sha256(body).digest()


def test_every_kind_of_step_is_covered_or_named_as_not():
    assert {*COVERED, *reference.NOT_COVERED} == {*KINDS, "network"}


@given(weighted_rows(40, st.sampled_from([1, 2, 3, 5, 7, 8, 9, 19])))
def test_the_canonical_order_the_fingerprint_and_unit_rows_are_the_same(case):
    rows, weights = case
    data, (x, w) = training_set(rows, weights), reference.canonical(rows, weights)
    assert x.tobytes() == data.rows.tobytes()
    assert w == pytest.approx(data.weights, rel=2**-51, abs=0)
    assert reference.fingerprint(rows, weights) == data.fingerprint
    rows = rows[rows.any(axis=1)]
    if len(rows):
        assert np.array_equal(reference.on_unit_sphere(rows), unit_rows(rows))


@settings(max_examples=40)
@given(
    weighted_rows(7, st.just(3)),
    st.integers(1, 3),
    st.sampled_from(sorted(CODES)),
    st.sampled_from([0, 0, 1e6]),
)
def test_both_accept_a_new_proof_with_the_same_figures(case, k, kind, offset):
    rows, weights = case[0] + offset + TILTED[: len(case[0])] * (kind != "plain"), case[1]
    try:
        found = vqdesign.design(
            rows, k, weights=weights, epsilon=0.01, effort="fast", **CODES[kind]
        )
    except vqdesign.errors.TooFewRowsError:
        return
    fast = vqdesign.verify(rows, found.certificate, weights=weights)
    slow = vqdesign.verify(rows[::-1], found.certificate, weights=weights[::-1], reference=True)
    assert slow.distortion == pytest.approx(fast.distortion, rel=1e-12)
    assert fast.lower_bound * (1 - 1e-12) <= slow.lower_bound <= slow.distortion
    assert slow.epsilon == fast.epsilon
    if kind == "plain":
        total = sum(map(Fraction, weights))
        assert Fraction(slow.lower_bound) <= exact.optimum(rows, weights, k) / total


@pytest.mark.parametrize("weight", [0.1, 0.3, 0.7])
def test_many_repeats_with_a_fractional_weight_lift_no_bound_above_the_optimum(weight):
    x, weights = np.append(np.zeros(10**5), 1), np.append(np.full(10**5, weight), 1e7)
    found = vqdesign.design(x, 1, weights=weights, epsilon=0.01)
    zeros = Fraction(weight) * 10**5
    assert 0 < zeros * 10**7 / (zeros + 10**7) ** 2 - Fraction(found.lower_bound) < 1e-15


@given(weighted_rows(8, st.just(1)), st.floats(0, 50) | st.sampled_from([1e-12, 1e15]))
def test_the_scalar_bound_is_the_exact_dual_value(case, penalty):
    x, w = reference.canonical(*case)
    best = min(exact.optimum(x, w, k) + k * Fraction(penalty) for k in range(1, len(x) + 1))
    assert 0 <= best - Fraction(penalty) - reference.scalar(x, w, 1, penalty) < 1e-27


def test_the_scalar_bound_agrees_on_many_rows():
    rng = np.random.default_rng(0)
    x, w = reference.canonical(rng.laplace(size=(2000, 1)), rng.random(2000))
    for k, penalty in ((2, 100.0), (20, 0.5), (300, 1e-4)):
        fast = ScalarBound(penalty).bound(x, w, k)
        assert 0 < fast <= reference.scalar(x, w, k, penalty) <= fast * (1 + 1e-9)


@pytest.mark.parametrize("kind", COVERED)
def test_they_agree_on_every_edit_of_a_proof(kind):
    data, certificate = edited.CASES[kind]()
    claim = replace(certificate.claim, lower_bound=0.0, epsilon=None)
    rows = np.repeat(data.rows, data.weights.astype(int), axis=0)
    assert assert_agree(rows, replace(certificate, claim=claim))
    proofs = [*edited.edits(certificate.proof)]
    for proof in proofs[:: len(proofs) // 150 + 1]:
        assert_agree(rows, Certificate(claim, proof))


@pytest.mark.parametrize("kind", CODES)
def test_they_agree_on_every_edit_of_a_claim(kind):
    certificate = vqdesign.design(TILTED, 2, epsilon=0.1, effort="fast", **CODES[kind]).certificate
    claim, accepted = certificate.claim, 0
    assert isinstance(claim, RotatedClaim) == ("rotated" in kind)
    for name, value in vars(claim).items():
        for new in edited.edits(0.0 if value is None or isinstance(value, str) else value):
            changed = replace(certificate, claim=replace(claim, **{name: new}))
            accepted += assert_agree(TILTED, changed)
    assert accepted  # such as a lower bound that was lowered


@pytest.mark.parametrize("shrink", [1, 0.99, 0.95, 1.05])
def test_a_skewed_rotation_gains_nothing(shrink):
    """The best tables behind the matrix s·R have the same distortion as those behind R."""
    found = vqdesign.design(TILTED, 2, epsilon=1e-4, split=[1, 2], rotate=True).certificate
    claim = replace(found.claim, rotation=found.claim.rotation * shrink, lower_bound=0.0)
    claim = replace(claim, distortion=claim.measure(training_set(TILTED)).measured.distortion)
    content = Certificate(replace(claim, epsilon=None), found.proof).to_bytes()
    assert 0 < outcome(TILTED, content)[1] <= alone(TILTED, content)[1] <= found.claim.distortion


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_for_unit_codewords_is_below_their_exact_optimum(seed):
    """A cell's best codeword of length 1 leaves 2 (its weight − the length of its sum)."""
    x = unit_rows(np.random.default_rng(seed).normal(size=(7, 2 + seed)))
    best = min(
        sum(2 * (len(own) - np.linalg.norm(own.sum(axis=0))) for own in cells) / 7
        for cut in exact.partitions(7, 2)
        for cells in [[x[[mask >> i & 1 == 1 for i in range(7)]] for mask in cut]]
    )
    found = vqdesign.design(x, 2, cosine=True, epsilon=1e-4, effort="fast").certificate
    free = float(exact.optimum(x, np.ones(7), 2) / 7)
    for bound in (outcome(x, found)[1], outcome(x, found, reference=True)[1]):
        assert free < bound <= best


@pytest.mark.parametrize("kind", stored.DATA)
def test_each_stored_kind_is_checked_or_plainly_not(kind):
    path = stored.STORED / f"{kind}.vqc"
    if kind in reference.NOT_COVERED:
        with pytest.raises(InputError, match=r"does not cover.*leave out reference"):
            vqdesign.verify(stored.DATA[kind](), path, reference=True)
    else:
        rows = stored.DATA[kind]()
        assert outcome(rows, path, reference=True) == pytest.approx(outcome(rows, path), rel=1e-9)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_the_certificates_of_a_release(release, run, capsys):
    folder = RELEASED / release
    for name in ("rows.csv", "weighted.csv", "labelled.csv"):
        shutil.copy(folder / name, name)
    write_inputs()
    later = LATER_PROOFS if release != "0.2.0" else {}
    for name, (data, _) in {**PROOFS, **later, "tied": ("rows.csv", "")}.items():
        if name not in reference.NOT_COVERED and "--source" not in data:
            given = [*data.split(), "--certificate", folder / f"{name}.vqc"]
            result = run("verify", *given, "--reference", "--report", "-")
            assert json.loads(result.stdout)["verifier"] == "reference", name
    for name in (*NETWORKS, "grid", "groups", "variance", "source", "source-product", "noisy"):
        assert reference.main(["rows.csv", str(folder / f"{name}.vqc")]) == 1
        assert "does not cover" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda header: header["claim"].update(mirrored=True), "does not cover"),
        (lambda header: header["proof"].update(kind="later"), "does not cover"),
        (lambda header: header["proof"].update(limits=[]), "malformed"),
        (lambda header: header["claim"].update(k=2), "K codewords"),
        (lambda header: header["claim"].update(epsilon=1e-9), "does not prove"),
        (lambda header: header["claim"].update(lower_bound=9.0), "proves only"),
        (lambda header: header["claim"].update(distortion=0.1), "its codebook has"),
        (lambda header: header["claim"].update(fingerprint="0" * 16), "other data"),
        (lambda header: header.pop("proof"), "malformed"),
    ],
)
def test_a_refusal_gives_its_cause(edit, cause):
    content = with_header((stored.STORED / "boxes.vqc").read_bytes(), edit)
    with pytest.raises(reference.Refused, match=cause):
        reference.verify(stored.ROWS, None, content)


def test_files_and_merged_rows_give_the_same_as_an_array(save):
    rows, weights = np.tile(ROWS, (3, 1)), np.arange(1, 73) / 10
    np.savetxt("rows.csv", np.column_stack([rows, weights]), delimiter=",")
    for options in ({}, {"cosine": True}):
        found = vqdesign.design(rows, 2, weights=weights, epsilon=0.1, **options).certificate
        wanted = outcome(rows, found, weights=weights, reference=True)
        assert outcome(vqdesign.files("rows.csv", weights="4"), found, reference=True) == wanted
    found = vqdesign.design(rows, 2, weights=weights, epsilon=0.1).certificate
    assert outcome(training_set(rows, weights), found, reference=True)
    assert not outcome(training_set(rows), found, reference=True)
    assert not outcome(rows, found, weights=weights, reference=True, epsilon=1e-9)
    assert not outcome(rows, found, weights=weights, reference=True, k=3)


def test_it_reads_csv_and_npy_and_names_what_is_wrong(save, capsys):
    weights = np.arange(24.0)
    found = vqdesign.design(ROWS, 2, weights=weights, epsilon=0.1)
    Path("proof.vqc").write_bytes(found.certificate.to_bytes())
    text = "\r\n".join(",".join(map(repr, row)) for row in ROWS.tolist())
    Path("excel.csv").write_text(f"\ufeffa,b,c\r\n{text}\r\n\r\n", "utf-8", newline="")
    Path("short.csv").write_text(f"{text}\n1,2\n")
    Path("empty.csv").touch()
    np.save("rows.npy", np.asfortranarray(ROWS).astype(">f8"))
    np.savetxt("weights.csv", weights)
    np.savetxt("weighted.csv", np.column_stack([ROWS, weights]), delimiter=",")
    np.savetxt("labelled.csv", np.column_stack([ROWS, weights + 1]), delimiter=",")
    body = b"vqdesign certificate 1\n[]\n"
    Path("odd.vqc").write_bytes(body + sha256(body).digest())
    for rows, *more in (
        ("excel.csv", "weights.csv"),
        ("rows.npy", "weights.csv"),
        ("weighted.csv",),
    ):
        assert reference.main([rows, "proof.vqc", *more]) == 0
        assert "within a factor of 1 + 0.1" in capsys.readouterr().out
    for arguments, cause in {
        "rows.npy proof.vqc": "other data",
        "short.csv proof.vqc": "line 25",
        "empty.csv proof.vqc": "a table of numbers",
        "absent.csv proof.vqc": "absent.csv",
        "proof.vqc rows.npy": "proof.vqc: is neither CSV",
        "labelled.csv proof.vqc": "other data",
        "rows.npy odd.vqc": "malformed",
        "rows.npy rows.npy": "not a vqdesign certificate",
        "rows.npy proof.vqc rows.npy": "for each row",
        "rows.npy": "usage",
    }.items():
        assert reference.main(arguments.split()) == 1
        assert cause in capsys.readouterr().err


def test_a_copy_runs_anywhere_on_numpy_alone(tmp_path):
    nodes = [*ast.walk(ast.parse(Path(reference.__file__).read_text("utf-8")))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {"numpy"}
    copy = shutil.copy(reference.__file__, tmp_path)
    for proof, status in (("boxes", 0), ("grid", 1)):
        command = [sys.executable, "-I", copy, "rows.csv", f"{proof}.vqc"]
        done = subprocess.run(command, cwd=stored.STORED, capture_output=True, check=False)
        assert (done.returncode, bool(done.stdout), bool(done.stderr)) == (
            status,
            not status,
            status,
        )


def test_the_manuals_example_of_a_fingerprint():
    page = (Path(__file__).parents[2] / "docs" / "certificate.md").read_text("utf-8")
    assert f"`{reference.fingerprint(np.array([[0.0, 1], [2, 3]]), np.array([1, 0.5]))}`" in page
