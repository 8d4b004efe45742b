"""An export as float32 adds no distortion, unless that type was asked for."""

import numpy as np
import pytest

import vqdesign
from vqdesign import InputError

DRAWS = np.random.default_rng(0)
TIMES = 1.7e9 + DRAWS.uniform(0, 12_000, (2000, 1))
BURSTS = 1.7e9 + 86_400 * DRAWS.integers(0, 16, (2000, 1)) + DRAWS.uniform(0, 500, (2000, 1))
PLACES = 48.85 + DRAWS.uniform(0, 2e-4, (2000, 1))


@pytest.mark.parametrize("x", [TIMES, BURSTS, PLACES], ids=["times", "bursts", "places"])
@pytest.mark.parametrize("format", ["c", "sptk", "codec2", "faiss"])
def test_a_loss_is_refused_until_it_is_accepted(x, format):
    result = vqdesign.design(x, 16)
    for code, data in ((result, None), (result.codebook, None), (result.codebook, x)):
        with pytest.raises(InputError, match=r"would add distortion.*to accept the loss"):
            vqdesign.export(code, format, data=data)
    asked = {"sptk_version": 3} if format == "sptk" else {"ctype": "float"}
    assert vqdesign.export(result, format, data=x, **asked).distortion > 1.001 * result.distortion
    shifted = vqdesign.design(x - x.min(), 16)
    kept = vqdesign.export(shifted, format, data=x - x.min())
    assert kept.distortion == pytest.approx(result.distortion, rel=1e-5)


@pytest.mark.parametrize(
    "design", ["design -k 16", "design -k 4 --residual 2", "network channel -k 16 --ber 0"]
)
def test_the_advice_keeps_the_digits(run, design):
    np.save("x.npy", TIMES)
    run(*design.split(), "x.npy", "-o", "c.h5")
    assert "--ctype double" in run("export", "c.h5", "-o", "c.h", status=1).stderr
    assert (
        "static const double" in run("export", "c.h5", "--format", "c", "--ctype", "double").stdout
    )
    sptk = "export", "c.h5", "--format", "sptk", "-o", "c.bin"
    assert "--sptk-version 4" in run(*sptk, status=1).stderr
    run(*sptk, "--sptk-version", 4)
    first = np.fromfile("c-1.bin" if "residual" in design else "c.bin")
    assert np.array_equal(first, vqdesign.load_code("c.h5").tables[0].ravel())
    run("export", "c.h5", "-o", "c.f32")
    run("export", "c.h5", "--format", "codec2", "--ctype", "float", "-o", "c.txt")


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 1e12), (290, 5), (48.85, 0.05)])
@pytest.mark.parametrize("k", [2, 64, 200])
def test_ordinary_codes_pass(offset, scale, k):
    x = offset + scale * np.random.default_rng(1).normal(size=(200, 2))
    result = vqdesign.design(x, k)
    for code in (result, result.codebook):
        rounded = vqdesign.export(code, "c").code.tables[0]
        assert np.array_equal(rounded, result.codebook.astype(np.float32))


def test_one_large_codeword_is_judged_by_its_distortion():
    x = 1e12 * np.random.default_rng(1).normal(size=(200, 2))
    result = vqdesign.design(x, 1)
    with pytest.raises(InputError, match="would add distortion"):  # no spacing tells its scale
        vqdesign.export(result.codebook, "c")
    exported = vqdesign.export(result.codebook, "c", data=x)
    assert exported.distortion == pytest.approx(result.distortion)
