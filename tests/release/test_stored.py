"""What each release wrote still opens, and gives the same answers. See write_stored.py."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.release.commands import answer, write_inputs
from tests.support.steps import KINDS

STORED = Path(__file__).with_name("stored")
ANSWERS = {
    (path.parent.name, command): expected
    for path in sorted(STORED.glob("*/answers.json"))
    for command, expected in json.loads(path.read_text()).items()
}


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return shutil.copytree(STORED, tmp_path_factory.mktemp("release"), dirs_exist_ok=True)


@pytest.mark.parametrize(("release", "command"), ANSWERS)
def test_a_stored_file_gives_what_it_gave(release, command, copies, monkeypatch):
    if ".faiss" in command:
        pytest.importorskip("faiss")
    monkeypatch.chdir(copies / release)
    write_inputs()
    # Indices and vectors keep their bytes. A figure's sum or rounding margin may change.
    assert answer(command) == {
        key: pytest.approx(value, rel=1e-9, abs=0) if isinstance(value, float) else value
        for key, value in ANSWERS[release, command].items()
    }


def test_every_kind_of_bound_is_stored():
    headers = b"".join(path.read_bytes().split(b"\n")[1] for path in STORED.glob("*/*.vqc"))
    assert set(re.findall(r'"kind": "(\w+)"', headers.decode())) >= KINDS.keys()
