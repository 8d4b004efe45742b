"""Pictures are read exactly or refused, and are written back as they were."""

import gzip
import io
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import vqdesign
from tests.support.pictures import deep_png, noise, png_of, saved, tiff
from tests.support.reading import read, refusal, rows_of
from vqdesign.formats.pictures.layout import COLOUR, GREY, INKS, Layout, layout_of

RGB, RGBA, LEVELS = noise(5, 7, 3), noise(5, 7, 4), noise(5, 7)


def pixels(samples):
    return np.atleast_3d(samples).reshape(np.prod(samples.shape[:2]), -1).tolist()


@pytest.mark.parametrize(
    ("samples", "kind", "details"),
    [
        *((x, kind, {}) for x in (LEVELS, RGB) for kind in ("png", "bmp", "tiff", "ppm")),
        *((x, kind, {}) for x in (noise(5, 7, 2), RGBA) for kind in ("png", "tiff")),
        *((noise(5, 7, depth=16), kind, {}) for kind in ("png", "tiff", "ppm")),
        (RGB, "tiff", {"compression": "tiff_lzw"}),
        (RGBA, "webp", {"lossless": True, "exact": True}),
    ],
)
def test_the_samples_are_read_whatever_the_name(save, monkeypatch, samples, kind, details):
    contents = saved(samples, kind, **details)
    assert read(save(f"x.{kind}", contents)) == (pixels(samples), None, "")
    assert rows_of(save("x", gzip.compress(contents))) == pixels(samples)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents)))
    assert rows_of("-") == pixels(samples)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_are_all_read_and_written(save, channels):
    samples = noise(5, 7, channels, depth=16)
    files = [deep_png(samples)]
    if channels != 2:
        files += [tiff(samples, order, deflate) for order in "<>" for deflate in (False, True)]
    if channels == 3:
        files.append(b"P6 7 5 65535\n" + samples.astype(">u2").tobytes())
    for contents in files:
        assert rows_of(save("x", contents)) == pixels(samples)
    vqdesign.read_picture(samples, block=2).save("back.png")
    assert rows_of("back.png") == pixels(samples)


def test_palettes_and_single_bits_become_their_colours(save):
    image = Image.fromarray(np.uint8([[0, 1, 1]]))
    image.putpalette([9, 8, 7, 1, 2, 3])
    for kind in ("png", "gif", "bmp", "tiff"):
        assert rows_of(save("x", saved(image, kind))) == [[9, 8, 7], [1, 2, 3], [1, 2, 3]]
    for kind in ("png", "gif"):
        clear = saved(image, kind, transparency=0)
        assert rows_of(save("x", clear))[:2] == [[9, 8, 7, 0], [1, 2, 3, 255]]
    for kind in ("png", "bmp", "tiff", "ppm"):
        assert rows_of(save("x", saved(np.array([[True, False]]), kind))) == [[255], [0]]
    assert rows_of(save("x.pgm", "P2\n2 1\n15\n15 1\n")) == [[255], [17]]


def test_a_transparent_value_becomes_alpha(save):
    assert rows_of(save("x", saved(np.uint8([[3, 4]]), transparency=4))) == [[3, 255], [4, 0]]
    deep = deep_png(np.uint16([[[1, 2, 300], [1, 2, 301]]]), (b"tRNS", b"\0\1\0\2\1\x2c"))
    assert rows_of(save("x", deep)) == [[1, 2, 300, 0], [1, 2, 301, 65535]]
    deep = deep_png(np.uint16([[[300], [44]]]), (b"tRNS", b"\1\x2c"))
    assert rows_of(save("x", deep)) == [[300, 0], [44, 65535]]


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_any_grey_of_few_bits_can_be_the_transparent_one(save, bits):
    greys = range(2**bits)
    header = struct.pack(">IIBBxxx", 1, len(greys), bits, 0)
    lines = b"".join(bytes([0, grey << (8 - bits)]) for grey in greys)
    for clear in greys:
        found = rows_of(save("x", png_of(header, lines, (b"tRNS", bytes([0, clear])))))
        assert found == [[grey * 255 // greys[-1], 255 * (grey != clear)] for grey in greys]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_read_the_way_up_that_it_is_shown(save, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(saved(RGB, exif=exif)))))
    deep = RGB * np.uint16(257)
    for contents in (
        saved(RGB, exif=exif),
        saved(RGB, "webp", lossless=True, exif=exif),
        tiff(RGB, t274=orientation),
        tiff(RGB, deflate=True, t274=orientation),
        tiff(deep, t274=orientation),
        deep_png(deep, (b"eXIf", exif.tobytes()[6:])),
    ):
        found = vqdesign.read_picture(save("x", contents)).pixels()
        assert np.array_equal(found, shown if found.itemsize == 1 else shown * np.uint16(257))
    with Image.open(save("x", saved(RGB, "jpeg", exif=exif))) as photo:
        assert rows_of("x") == pixels(np.asarray(ImageOps.exif_transpose(photo)))
        assert vqdesign.read_picture(photo).rows.tolist() == rows_of("x")


def test_cmyk_is_read_as_its_inks(save):
    inks = Image.frombytes("CMYK", (7, 5), RGBA.tobytes())
    picture = vqdesign.read_picture(save("x.tif", saved(inks, "tiff")))
    assert (picture.rows.tolist(), picture.heading.names) == (pixels(RGBA), INKS)
    flat = saved(Image.new("CMYK", (1, 1), (10, 20, 30, 200)), "jpeg", quality=100)
    assert rows_of(save("x.jpg", flat)) == [[10, 20, 30, 200]]
    assert "is CMYK, but" in refusal("x.tif", save("y.png", saved(RGBA)))
    with pytest.raises(vqdesign.InputError, match=r"cannot hold pixels of 8-bit CMYK.*\.tif"):
        picture.save("back.png")


@pytest.mark.parametrize("kind", ["png", "gif", "tiff", "webp"])
def test_every_frame_is_read(save, kind):
    frames = [noise(2, 3, 3) // n for n in (1, 2, 3)]
    more = {"save_all": True, "append_images": list(map(Image.fromarray, frames[1:]))}
    rows, _, notes = read(save("x", saved(frames[0], kind, lossless=True, **more)))
    assert rows == pixels(np.vstack(frames)) and "every frame" in notes
    with pytest.raises(vqdesign.InputError, match="has 3 frames"):
        vqdesign.read_picture("x")


def test_previews_are_not_read(save):
    more = {"save_all": True, "append_images": [Image.fromarray(RGB[:2, :2])]}
    assert len(rows_of(save("x.jpg", saved(RGB, "mpo", **more)))) == 35
    assert "camera's raw file" in refusal(save("x.dng", tiff(RGB, t254=1)))


@pytest.mark.parametrize(
    ("cause", "contents"),
    [
        ("floating-point", saved(LEVELS.astype("f4"), "tiff")),
        ("signed", tiff(noise(5, 7, 1, depth=16), t339=2)),
        ("signed", tiff(noise(5, 7, 1), t339=2)),
        ("white as 0", tiff(noise(5, 7, 1, depth=16), t262=0)),
        ("separate planes", tiff(noise(5, 7, 3, depth=16), t284=2)),
        ("multiplied by alpha", tiff(noise(5, 7, 4, depth=16), t338=1)),
        ("mode LAB", tiff(RGB, t262=8)),
        ("up to 1023", b"P6 1 1 1023\n\0\1\0\2\0\3"),
        ("as text", b"P3 1 1 65535\n1 2 3\n"),
        ("limit of 178,956,970", png_of(struct.pack(">IIBBxxx", 20000, 20000, 8, 0), b"\0")),
        ("is not the .ppm", b"\0\1\2\3" * 9),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_exactly_is_refused(save, cause, contents):
    assert cause in refusal(save("x.ppm", contents))


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "bmp", "tiff", "webp", "ppm", "pages"])
def test_a_cut_file_is_whole_or_refused_in_one_line(save, capfd, kind):
    pages = {"save_all": True, "append_images": [Image.fromarray(RGB)], "compression": "tiff_lzw"}
    contents = saved(RGB, "tiff", **pages) if kind == "pages" else saved(RGB, kind)
    whole = rows_of(save("x", contents))
    for size in range(20, len(contents), 7):
        try:
            assert rows_of(save("x", contents[:size])) == whole, size
        except vqdesign.InputError as error:
            assert "damaged" in str(error) and "\n" not in str(error)
    assert capfd.readouterr().err == ""


def test_an_altered_png_is_refused(save):
    contents = bytearray(saved(RGB, compress_level=0))
    contents[-30] ^= 1
    assert "damaged" in refusal(save("x.png", bytes(contents)))


def test_a_table_may_start_like_a_picture(save):
    assert rows_of(save("x", "P1 10 20\nP2 30 45\n"), columns="2-") == [[10, 20], [30, 45]]
    assert "not a picture; leave out --block" in refusal("x", block=(2, 2))


def test_pillow_is_asked_for(save, monkeypatch):
    save("x.png", saved(RGB))
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "pip install 'vqdesign[pictures]'" in refusal("x.png")


@given(*[st.integers(1, 9)] * 4, st.integers(1, 4))
def test_blocks_match_a_loop_and_join_again(height, width, high, wide, channels):
    samples = noise(height, width, channels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vqdesign.formats.table.PIECE_VALUES", 40)
        picture = vqdesign.read_picture(samples, block=(high, wide))
    assert picture.rows.tolist() == [
        [
            value
            for y in range(top, top + high)
            for x in range(left, left + wide)
            for value in samples[min(y, height - 1), min(x, width - 1)]
        ]
        for top in range(0, height, high)
        for left in range(0, width, wide)
    ]
    assert np.array_equal(np.atleast_3d(picture.pixels()), samples)
    assert layout_of(picture.heading.names) == picture.geometry.layout


def test_only_a_whole_block_of_names_is_a_layout():
    assert layout_of(("Blue", "green", "RED")) == Layout(COLOUR)
    assert layout_of(("grey16_1_1", "grey16_1_2")) == Layout(GREY, 16, (1, 2))
    for names in (("red", "green"), ("grey_1_2",), ("red", "green", "blue16"), ("grey_0_0",)):
        assert layout_of(names) is None


def test_a_folder_of_mixed_pictures_is_one_set_in_any_order(save):
    Path("all/more").mkdir(parents=True)
    grey = save("all/_2.PNG", saved(np.uint8([[7]])))
    colour = save("all/_10.bmp", saved(np.uint8([[[1, 2, 3], [4, 5, 6]]]), "bmp"))
    save("all/._2.png", b"\0\5\x16\7"), save("all/notes.txt", "holiday")
    rows, _, notes = read("all")
    assert rows == [[7, 7, 7], [1, 2, 3], [4, 5, 6]] and "read grey as colour" in notes
    assert rows_of(colour, grey) == [[1, 2, 3], [4, 5, 6], [7, 7, 7]]
    save("all/more/a.png", saved(np.uint8([[[8, 255]]])))
    assert rows_of("all")[::3] == [[7, 7, 7], [8, 8, 8]]
    save("all/more/a.png", saved(np.uint8([[[8, 9]]])))
    assert rows_of("all")[::3] == [[7, 7, 7, 255], [8, 8, 8, 9]]
    assert "one depth" in refusal(grey, save("deep.png", saved(np.uint16([[7]]))))
