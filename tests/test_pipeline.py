import numpy as np
import pytest

import vqdesign
from tests.support.naive import rows_of
from vqdesign.stages import adaptive

ROWS = rows_of("normal", 3000, 3)


def test_stages_run_one_by_one_are_reused_and_give_the_same_bytes(tmp_path, monkeypatch):
    whole = vqdesign.design(ROWS, 9)
    for stage in ("estimate", "partition", "net", "reduce"):
        getattr(vqdesign, stage)(ROWS, 9, artifacts=tmp_path)
        monkeypatch.delattr(adaptive, stage)
    for _ in range(2):
        resumed = vqdesign.design(ROWS[::-1], 9, artifacts=tmp_path)
        assert resumed.codebook.tobytes() == whole.codebook.tobytes()
        assert resumed.facts == whole.facts
        monkeypatch.setattr("vqdesign.search.local.CodebookSearch.find", None)


@pytest.mark.parametrize(
    "change", [{"x": ROWS[1:]}, {"k": 8}, {"effort": "fast"}, {"weights": np.arange(3000)}]
)
def test_artifacts_of_other_data_or_settings_are_not_used(tmp_path, change):
    vqdesign.design(ROWS, 9, artifacts=tmp_path)
    arguments = {"x": ROWS, "k": 9, **change}
    assert (
        vqdesign.design(**arguments, artifacts=tmp_path).facts == vqdesign.design(**arguments).facts
    )


@pytest.mark.parametrize("harm", ["cut", "flip", "foreign"])
def test_harmed_artifacts_are_made_again(tmp_path, harm):
    whole = vqdesign.design(ROWS, 9, artifacts=tmp_path / "own")
    vqdesign.design(ROWS + 1, 9, artifacts=tmp_path / "other")
    saved = {path: path.read_bytes() for path in (tmp_path / "own").iterdir()}
    for path, content in saved.items():
        (foreign,) = (tmp_path / "other").glob(path.name.split("-")[0] + "-*")
        flipped = content[:200] + bytes([content[200] ^ 1]) + content[201:]
        harmed = {"cut": content[:-40], "flip": flipped, "foreign": foreign.read_bytes()}
        path.write_bytes(harmed[harm])
    with pytest.warns(RuntimeWarning, match="cannot be used") as reported:
        assert vqdesign.design(ROWS, 9, artifacts=tmp_path / "own").facts == whole.facts
    assert len(reported) == len(saved)
    assert {path: path.read_bytes() for path in saved} == saved


def test_a_file_is_no_folder_for_artifacts(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(vqdesign.InputError, match="cannot hold artifacts"):
        vqdesign.design(ROWS, 9, artifacts=tmp_path / "file")
