import json
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

import vqdesign
from vqdesign import InputError
from vqdesign.check.certificate import Certificate

ROWS = np.random.default_rng(0).normal(size=(60, 2))
# Two pentagons: with five codewords, the best prices leave a gap that needs branches.
PENTAGON = [[0, 100], [95, 31], [59, -81], [-59, -81], [-95, 31]]
PENTAGONS = [[x + shift, y] for x, y in PENTAGON for shift in (0, 900)]


@pytest.fixture(scope="module")
def certificate():
    return vqdesign.design(ROWS, 4, epsilon=0.01).certificate


def resealed(content, edit):
    """Edit the header as someone would who also mends the checksum."""
    version, line, arrays = content[:-32].split(b"\n", 2)
    edit(header := json.loads(line))
    body = b"\n".join([version, json.dumps(header).encode(), arrays])
    return body + sha256(body).digest()


def test_bytes_survive_a_round_trip(certificate):
    content = certificate.to_bytes()
    assert Certificate.from_bytes(content).to_bytes() == content
    assert resealed(content, lambda header: None) == content


def test_any_changed_or_missing_byte_is_noticed(certificate):
    content = certificate.to_bytes()
    for at in range(len(content)):
        changed = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in (changed, content[:at]):
            with pytest.raises(InputError, match=r"checksum|not a vqdesign|format version"):
                Certificate.from_bytes(damaged)


def test_a_later_version_asks_for_an_upgrade(certificate):
    with pytest.raises(InputError, match="version 2; upgrade"):
        Certificate.from_bytes(certificate.to_bytes().replace(b"certificate 1", b"certificate 2"))


def test_a_copy_with_changed_line_ends_is_called_damaged(certificate):
    with pytest.raises(InputError, match="damaged"):
        Certificate.from_bytes(certificate.to_bytes().replace(b"\n", b"\r\n"))


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("lower_bound", lambda value: value * 1.000001, "but proves only"),
        ("distortion", lambda value: value * 0.999999, "but its codebook has"),
        ("epsilon", lambda value: value / 100, "does not prove the code within"),
        ("codebook", lambda words: words + 0.01, "but its codebook has"),
        ("codebook", lambda words: np.vstack([words, [[99, 99]]]), "for 5 codewords"),
        ("codebook", lambda words: words * np.nan, r"its codebook\[0, 0\]"),
        ("lower_bound", lambda value: float("nan"), "malformed"),
        ("fingerprint", lambda value: "0" * 16, "for other data"),
    ],
)
def test_an_edited_claim_fails_even_with_a_good_checksum(certificate, field, change, cause):
    claim = replace(certificate.claim, **{field: change(getattr(certificate.claim, field))})
    with pytest.raises(InputError, match=cause):
        vqdesign.verify(ROWS, Certificate(claim, certificate.proof).to_bytes())


def test_a_false_epsilon_fails_even_if_a_looser_one_is_asked_for(certificate):
    assert vqdesign.verify(ROWS, certificate, epsilon=0.5).epsilon == 0.5
    edited = replace(certificate, claim=replace(certificate.claim, epsilon=1e-9))
    with pytest.raises(InputError, match="does not prove the code within 1e-7%"):
        vqdesign.verify(ROWS, edited, epsilon=0.5)


def test_other_data_fails_even_with_its_fingerprint(certificate):
    other = vqdesign.evaluate(ROWS / 2, certificate.claim.codebook)
    claim = replace(
        certificate.claim, fingerprint=other.facts["fingerprint"], distortion=other.distortion
    )
    with pytest.raises(InputError, match="but proves only"):
        vqdesign.verify(ROWS / 2, Certificate(claim, certificate.proof))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda header: header["claim"].update(k=5), "claims K = 5, but holds 4"),
        (lambda header: header["claim"].pop("distortion"), "malformed"),
        (lambda header: header.update(proof=None), "malformed"),
        (lambda header: header["proof"].update(kind="magic"), "kind 'magic'"),
        (lambda header: header["proof"].update(extra=1), "malformed"),
        (lambda header: header["proof"]["prices"].update(type="O"), "malformed"),
        (lambda header: header["proof"]["prices"].update(shape=[10**12]), "malformed"),
        (lambda header: header["proof"]["prices"].update(at=-1), "malformed"),
    ],
)
def test_a_malformed_header_gets_a_message(certificate, edit, cause):
    with pytest.raises(InputError, match=cause):
        vqdesign.verify(ROWS, resealed(certificate.to_bytes(), edit))


def test_verifying_loads_nothing_of_the_optimiser():
    script = (
        f"import sys, vqdesign; vqdesign.verify({PENTAGONS}, sys.argv[1]);"
        "print(*{name.split('.')[1] for name in sys.modules if name.startswith('vqdesign.')})"
    )
    command = [sys.executable, "-c", script, Path(__file__).with_name("stored") / "branch.vqc"]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "check" in loaded
    assert not {"proof", "search", "stages", "staging", "pipeline"} & set(loaded)
