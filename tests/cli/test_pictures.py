"""Pictures through the commands and the public functions."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vqdesign
from tests.support.pictures import deep_png, noise, saved
from vqdesign.codes.compressed import file_pieces
from vqdesign.formats.vqz import PictureShape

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


def round_trip(run, source, output, status=0):
    run("encode", source, "--codebook", "code.h5", "-o", "x.vqz")
    return run("decode", "x.vqz", "--codebook", "code.h5", "-o", output, status=status)


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("block", ["1", "2x3"])
def test_a_lossless_code_gives_the_picture_back(run, save, monkeypatch, depth, channels, block):
    monkeypatch.setattr("vqdesign.formats.table.PIECE_VALUES", 50)
    samples = noise(5, 7, channels, depth=depth)
    save("x.png", deep_png(samples) if depth == 16 else saved(samples.squeeze()))
    run("design", "x.png", "--block", block, "-k", 99, "--at-most", "-o", "code.h5")
    round_trip(run, "x.png", "back.png"), round_trip(run, "x.png", "back.npy")
    pixels = vqdesign.read_picture("back.png").pixels()
    assert pixels.dtype == samples.dtype
    for back in (pixels, np.load("back.npy"), vqdesign.decode("x.vqz", "code.h5")):
        assert np.array_equal(back, samples.squeeze())
    picture = vqdesign.read_picture(samples, codebook="code.h5")
    assert vqdesign.encode(picture, "code.h5", format="vqz") == Path("x.vqz").read_bytes()
    assert np.array_equal(vqdesign.decode_picture("x.vqz", "code.h5", "python.png"), pixels)
    assert Path("python.png").read_bytes() == Path("back.png").read_bytes()


@pytest.mark.parametrize("name", ["x.png", "x.gif", "x.tif", "x.bmp", "x.ppm"])
def test_a_palette_is_rounded_clipped_and_indexed(run, save, name):
    palette = [[300, 0.5, 7.4], [99, 99, 99], [-4, 254.6, 9]]
    vqdesign.save_code("code.h5", palette)
    round_trip(run, save("in.png", saved(np.uint8([[[0, 250, 0], [250, 0, 0]]]))), name)
    with Image.open(name) as back:
        if name in ("x.png", "x.gif"):
            assert back.mode == "P" and np.asarray(back).tolist() == [[2, 0]]
        assert np.asarray(back.convert("RGB")).tolist() == [[[0, 255, 9], [255, 1, 7]]]


def test_a_gif_holds_few_colours_and_one_transparency(run, save):
    def through(samples, block, status=0):
        options = "--block", block, "-k", 256, "--at-most", "-o", "code.h5"
        run("design", save("x.png", saved(samples)), *options)
        return round_trip(run, "x.png", "x.gif", status).stderr

    for samples, block in ((OTHER, 2), (OTHER[..., 0], 1), (OTHER[..., 0], 2)):
        through(samples, block)
        assert np.array_equal(Image.open("x.gif").convert(Image.open("x.png").mode), samples)
    through(np.uint8([[[1, 2, 3, 0], [4, 5, 6, 255], [7, 8, 9, 0]]]), 1)
    assert np.asarray(Image.open("x.gif").convert("RGBA"))[0, :, 3].tolist() == [0, 255, 0]
    assert "partly transparent" in through(noise(2, 2, 4), 1, 1)
    assert "cannot hold 400 colours" in through(noise(20, 20, 3), 2, 1)


def test_cmyk_comes_back_as_cmyk(run, save):
    inks = Image.frombytes("CMYK", (2, 1), bytes(range(8)))
    run("design", save("x.tif", saved(inks, "tiff")), "-k", 2, "-o", "code.h5")
    round_trip(run, "x.tif", "back.tif")
    assert (Image.open("back.tif").mode, Image.open("back.tif").tobytes()) == (
        "CMYK",
        inks.tobytes(),
    )


def test_only_one_whole_picture_decodes_to_a_picture(run, save, blocks):
    np.save("rgb.npy", PHOTO[0])
    run("design", save("bgr.csv", "blue,green,red\n1,2,3\n9,8,7\n"), "-k", 2, "-o", "bgr.h5")
    for code, *given in (
        ("code.h5", "photo.png", "other.png"),
        ("bgr.h5", "photo.png"),
        ("rgb.npy", "photo.png", "--columns", "3,2,1"),
    ):
        assert "not to a picture" in run("encode", *given, "--codebook", code, "-o", "x.vqz").stderr
        result = run("decode", "x.vqz", "--codebook", code, "-o", "x.png", status=1)
        assert "does not hold a picture" in result.stderr and not Path("x.png").exists()
    assert "lose nothing" in round_trip(run, "photo.png", "x.jpg", 2).stderr
    result = run("decode", save("i.csv", "0\n"), "--codebook", "code.h5", "-o", "x.png", status=2)
    assert "only a .vqz file knows" in result.stderr


@pytest.mark.parametrize("output", ["x.png", "x.npy"])
def test_a_damaged_or_vast_picture_leaves_no_file(run, save, blocks, monkeypatch, output):
    round_trip(run, "photo.png", "fine.png")
    code, shape = vqdesign.load_code("code.h5"), PictureShape(2**31, 2**32 - 2, 3, 8, 1, 2)
    vast = next(file_pieces(code, [np.zeros(1, np.int32)], shape))
    monkeypatch.setattr("vqdesign.formats.limits.memory_limit", lambda: 10**10)
    for contents, cause in ((Path("x.vqz").read_bytes()[:-3], "cut short"), (vast, "GB")):
        result = run(
            "decode", save("y.vqz", contents), "--codebook", "code.h5", "-o", output, status=1
        )
        assert cause in result.stderr and not Path(output).exists()


def test_a_weight_or_a_step_for_each_channel_serves_every_pixel_of_a_block(run, blocks):
    for name, weights, steps in (("a", "2,4,3", "8,4,8"), ("b", "2,4,3,2,4,3", "8,4,8,8,4,8")):
        options = "--column-weights", weights, "--step", steps, "-o", f"{name}.h5"
        run("design", "photo.png", "--block", "1x2", "-k", 4, *options)
    short, long = map(vqdesign.load_code, ("a.h5", "b.h5"))
    assert short.column_weights.tolist() == [2, 4, 3] * 2
    assert np.array_equal(short.codebook, long.codebook)


def test_a_pgm_holds_no_colours(run, blocks):
    assert "cannot hold pixels of 8-bit colour" in round_trip(run, "photo.png", "x.pgm", 1).stderr
    assert not Path("x.pgm").exists()


def test_python_takes_no_picture_for_a_matrix(blocks):
    indexed = Image.fromarray(PHOTO).quantize(5)
    with pytest.raises(vqdesign.InputError, match=r"is a picture.*read_picture"):
        vqdesign.design(indexed, 2)
    for x in indexed, "photo.png", Path("photo.png"), vqdesign.files(["photo.png"], block="1x2"):
        with pytest.raises(vqdesign.InputError, match="read_picture"):
            vqdesign.encode(x, "code.h5", format="vqz")
    with pytest.raises(vqdesign.InputError, match=r"need a \.vqz file.*not ndarray"):
        vqdesign.decode_picture(np.zeros(3, int), "code.h5")


def test_the_lines_of_an_array_are_not_taken_for_blocks():
    code = vqdesign.design(picture := vqdesign.read_picture(PHOTO, block=2), 4)
    with pytest.raises(vqdesign.InputError, match=r"is for 2x2 blocks.*read_picture"):
        vqdesign.encode(PHOTO[:, :4], code, format="vqz")
    for shape in (35, 2, 2, 3), (5, 7, 12):
        packed = vqdesign.encode(picture.rows.reshape(shape), code, format="vqz")
        expected = vqdesign.decode(vqdesign.encode(picture, code), code).reshape(shape)
        assert np.array_equal(vqdesign.decode(packed, code), expected)


def test_reports_on_pictures_give_bits_per_pixel_and_psnr(run, blocks):
    done = run("evaluate", "photo.png", "--codebook", "code.h5")
    psnr = 10 * np.log10(255**2 * 6 / float(done.stdout))
    assert f" 1 bits per pixel, PSNR {psnr:.2f} dB" in done.stderr
    done = run("encode", "photo.png", "--codebook", "code.h5", "-o", "p.vqz", "--report", "-")
    assert json.loads(done.stdout)["bits_per_pixel"] == 8 * Path("p.vqz").stat().st_size / (9 * 14)


def test_there_is_no_psnr_for_another_measure_or_for_a_table_of_colours(run, blocks):
    assert "PSNR" in run("design", "photo.png", "-k", 2).stderr
    Path("c.csv").write_text("red,green,blue\n0,0,0\n1,0.5,1\n0,1,0\n")
    for given in ("photo.png --column-weights 2,4,3", "photo.png --cosine", "c.csv"):
        assert "PSNR" not in run("design", *given.split(), "-k", 2, "-o", "c.h5").stderr
