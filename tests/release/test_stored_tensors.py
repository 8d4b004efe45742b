"""Quantized models of version 1 restore to the same values for ever. Never write these files again.

Each was made with the options in its name, and has its restored model beside it.
"""

from pathlib import Path

import pytest
from safetensors.numpy import load_file

import vqdesign
from tests.support.models import manual_decoder, same_arrays

STORED = Path(__file__).with_name("stored") / "tensors-1"


@pytest.mark.parametrize("name", ["bits4", "bits3-group2-dim2-axis1"])
def test_a_stored_model_gives_what_it_gave(name, tmp_path):
    small, expected = (STORED / f"{name}.{end}safetensors" for end in ("", "restored."))
    vqdesign.restore_tensors(small, tmp_path / "again.safetensors")
    assert (tmp_path / "again.safetensors").read_bytes() == expected.read_bytes()
    tensors, decode = load_file(expected), manual_decoder()
    assert tensors.pop("steps") == 7 and len(tensors) == 3
    assert same_arrays(tensors, {key: decode(small, key) for key in tensors})
