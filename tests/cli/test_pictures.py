"""Pictures through the commands and the public functions."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vqdesign
from tests.support.pictures import noise, saved

PHOTO, OTHER = noise(9, 14, 3), noise(7, 5, 3)


@pytest.fixture
def blocks(run, save):
    """A code for blocks of photo.png, in code.h5."""
    save("photo.png", saved(PHOTO)), save("other.png", saved(OTHER))
    run("design", "photo.png", "--block", "1x2", "-k", 4, "-o", "code.h5")


def test_a_code_remembers_its_block(run, blocks):
    rows = vqdesign.read_picture(OTHER, block="1x2").rows
    expected = vqdesign.encode(rows, "code.h5").tolist()
    for more in ([], ["--block", "1x2"]):
        assert run("encode", "other.png", "--codebook", "code.h5", *more).stdout.split() == [
            str(index) for index in expected
        ]
    picture = vqdesign.read_picture("other.png", codebook="code.h5")
    assert vqdesign.encode(picture, "code.h5").tolist() == expected
    found = run("evaluate", "other.png", "--codebook", "code.h5", "--report", "-").stdout
    assert json.loads(found)["distortion"] == vqdesign.evaluate(rows, "code.h5").distortion
    np.save("rows.npy", rows)
    run("evaluate", "rows.npy", "--codebook", "code.h5")
    run("design", "other.png", "--init", "code.h5", "-k", 4)
    run("export", "code.h5", "-o", "code.h", "--data", "other.png")
    proof = "--certificate", "proof.vqc"
    run("certify", "photo.png", "--codebook", "code.h5", "--epsilon", 99, *proof)
    run("verify", "photo.png", *proof)


def test_another_block_of_the_same_size_is_refused(run, blocks):
    result = run("encode", "other.png", "--codebook", "code.h5", "--block", "2x1", status=1)
    assert "--block 2x1 does not fit the code, which is for 1x2 blocks" in result.stderr
    with pytest.raises(vqdesign.InputError, match=r"has 2x1 blocks.*read_picture"):
        vqdesign.encode(vqdesign.read_picture(OTHER, block=(2, 1)), "code.h5")
    for block in ("0x2", "2x", "2x2x2", "500"):
        assert "--block" in run("design", "photo.png", "-k", 2, "--block", block, status=2).stderr


def test_python_designs_the_same_file(blocks):
    for x in (vqdesign.files("photo.png", block=(1, 2)), vqdesign.read_picture(PHOTO, block="1x2")):
        vqdesign.save_code("python.h5", vqdesign.design(x, 4))
        assert Path("python.h5").read_bytes() == Path("code.h5").read_bytes()


def test_channels_follow_the_code_only_where_nothing_is_lost(run, save, blocks):
    def encoded(samples, status=0):
        return run("encode", save("x.png", saved(samples)), "--codebook", "code.h5", status=status)

    opaque = np.dstack([OTHER, np.full(OTHER.shape[:2], 255, np.uint8)])
    assert encoded(opaque).stdout == encoded(OTHER).stdout
    assert encoded(OTHER[..., 0]).stdout == encoded(OTHER[..., [0, 0, 0]]).stdout
    assert "has transparent pixels" in encoded(opaque // 2, 1).stderr
    assert "has 16-bit samples" in encoded(noise(2, 2, depth=16), 1).stderr
    run("design", save("grey.png", saved(PHOTO[..., 0])), "-k", 2, "-o", "code.h5")
    assert "has colours" in encoded(OTHER, 1).stderr


def test_a_streamed_set_of_pictures_is_that_of_their_rows(small, save):
    frames = [noise(60, 50 + n, 3) for n in range(2)]
    paths = [save(f"{n}.png", saved(frame)) for n, frame in enumerate(frames)]
    data, rows = vqdesign.files(paths), np.concatenate([f.reshape(-1, 3) for f in frames])
    assert type(data).__name__ == "NamedShards"
    assert (
        vqdesign.evaluate(data, rows[:2]).distortion == vqdesign.evaluate(rows, rows[:2]).distortion
    )


def test_a_pillow_image_is_read_as_its_colours():
    image = Image.fromarray(PHOTO).quantize(4)
    assert np.array_equal(vqdesign.read_picture(image).pixels(), image.convert("RGB"))
    for source in (PHOTO / 255, PHOTO[0, 0], noise(2, 2, 5), PHOTO[:0]):
        with pytest.raises(vqdesign.InputError, match="need uint8 or uint16"):
            vqdesign.read_picture(source)


@pytest.mark.parametrize(
    ("name", "contents", "fills"),
    [
        ("x.png", saved(np.uint8([[[255, 0, 17], [1, 128, 3], [9, 9, 9]]])), ["ff0011", "018003"]),
        ("x.png", saved(np.uint16([[257 * 18, 257 * 200, 0]])), ["121212", "c8c8c8"]),
        ("x.csv", "B,g,R\n0.2,0,1\n1,0.4,0\n0,0,0\n", ["ff0033", "0066ff"]),
    ],
    ids=["colour", "deep grey", "fractions"],
)
def test_a_palette_is_plotted_in_its_own_colours(run, save, name, contents, fills):
    run("design", save(name, contents), "-k", 3, "--plot", "x.svg")
    assert all(f"fill: #{fill}" in Path("x.svg").read_text() for fill in fills)
