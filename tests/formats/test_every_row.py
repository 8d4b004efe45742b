"""No row goes missing or is made up: comments, empty rows, empty shards, and our own output."""

import gzip

import h5py
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import vqdesign
from tests.support.reading import read, refusal, rows_of
from vqdesign.errors import InputError
from vqdesign.formats.indices import read_indices, write_indices
from vqdesign.formats.matrices import matrix_bytes
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.row_output import write_rows
from vqdesign.formats.suffixes import matrix_format
from vqdesign.formats.text import chunks, layout
from vqdesign.formats.text.cells import lines_of


@pytest.fixture
def encode(run, save):
    save("c.csv", "0,0\n9,9\n")
    return lambda *arguments, **more: run("encode", *arguments, "--codebook", "c.csv", **more)


@pytest.mark.parametrize("label", ["# of cats", "% fat", "#tag", "// so"])
@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("above", ["name,x,y\n", "", "name,x,y\n" + "age,0.5,0.5\n" * 300])
def test_a_row_that_could_be_a_comment_is_refused(save, label, separator, above):
    def file(line):
        return save("x.csv", f"{above}{line}age,0.5,0.5\nage,1,2\n".replace(",", separator))

    if (label, separator, above) != ("#tag", " ", ""):  # which are word vectors
        line = above.count("\n") + 1
        assert f"line {line}: " in (message := refusal(file(f"{label},9.5,9.5\n")))
        assert "a row or a comment" in message
    assert rows_of(file(f'"{label}",9.5,9.5\n'))[-3:] == [[9.5, 9.5], [0.5, 0.5], [1, 2]]
    assert rows_of(file("# a remark\n"))[-2:] == [[0.5, 0.5], [1, 2]]


@pytest.mark.parametrize(
    "top", ["# 9.5 9.5\n% 9.1 9.1\n", "4 2\n# 9 9\n% 9 9\n", "4 2\n# of cats 9.5 9.5\n% fat 9 9\n"]
)
def test_no_word_is_a_comment(encode, save, top):
    assert encode(save("x.txt", top + "age 0.5 0.5\nheight 0.1 0.2\n")).stdout == "1\n1\n0\n0\n"


@pytest.mark.parametrize("empty", [",", '"",""', " , "])
@pytest.mark.parametrize("before", [0, 1, 3000])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_empty_row_would_shift_the_output(encode, save, monkeypatch, empty, before, end):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4096)
    top, gap = ["x,y", *["0.5,0.5"] * before], [empty] * 3000
    name = save("x.csv", end.join([*top, *gap, "9.5,9.5"]))
    assert f"line {before + 2}: is an empty row" in encode(name, status=1).output
    assert len(rows_of(name)) == before + 1
    save(name, end.join([*top, "", "9.5,9.5", *gap]))
    assert encode(name).stdout == "0\n" * before + "1\n"


def test_a_blank_line_is_an_empty_row_of_one_column(run, save):
    codebook = "--codebook", save("c.csv", "0\n9\n")
    name = save("x.csv", "1\n\n0\n\n")
    for command in ("encode", name, *codebook), ("decode", name, *codebook):
        assert "line 2: is an empty row" in run(*command, status=1).output
    assert "line 2" in run("metric", "nearest", "c.csv", "--queries", name, status=1).output
    assert "line 2" in run("metric", "nearest", name, "--queries", "c.csv", status=1).output
    assert run("decode", save(name, "1\n0\n\n"), *codebook).stdout == "9\n0\n"


@pytest.fixture
def empties(save):
    np.save("e.npy", np.empty((0, 2)))
    with h5py.File("e.h5", "w") as file:
        file["x"] = np.empty((0, 2))
    texts = ["", "x,y\n", "x,y", "\n", "# x y\n", ",0,1\n", "\ufeff", "x;y\r\n;\r\n"]
    named = [save(f"e{i}.csv", text) for i, text in enumerate(texts)]
    zipped = save("e.csv.gz", gzip.compress(b""))
    return ["e.npy", "e.h5", zipped, save("e.fvecs", b""), save("e.f32", b""), *named]


def test_an_empty_shard_adds_no_rows(save, empties, encode):
    full = save("x.csv", "x,y\n1,2\n8,9\n")
    for name in empties:
        rows, _, notes = read(name, full, name)
        assert rows == [[1, 2], [8, 9]] and name in notes
        assert encode(name).stdout == ""
    assert encode(*empties, full).stdout == "0\n1\n"
    assert "no rows" in refusal(*empties) or "empty" in refusal(*empties)


def test_empty_shards_of_a_streamed_set(save, empties, small):
    np.savetxt("x.csv", np.random.default_rng(0).normal(size=(20_000, 2)))
    among = vqdesign.files([*empties, "x.csv", *empties])
    assert among.cut(5000) and among.rows == 20_000
    assert among.whole().rows.tolist() == rows_of("x.csv")


@pytest.mark.parametrize("name", ["i.csv", "i.npy", "i.h5", "i.i32", "i.u8"])
def test_no_rows_encode_and_decode_to_none(save, run, encode, name):
    layout = ["--format", "packed-lsb"] * (name == "i.u8")
    encode(save("e.csv", ""), "-o", name, *layout)
    run("decode", name, "--codebook", "c.csv", "-o", "x.npy", *layout)
    assert np.load("x.npy").shape == (0, 2)


def test_no_rows_in_python():
    assert vqdesign.encode(np.empty((0, 2)), np.eye(2)).shape == (0,)
    assert vqdesign.decode(np.empty(0, int), np.eye(2)).shape == (0, 2)
    blocks = vqdesign.encode_blocks([np.empty((0, 2)), [[0, 1]]], np.eye(2))
    assert [block.tolist() for block in blocks] == [[], [1]]


VALUES = st.sampled_from([0, 1, 2, -0.0, 5, 0.5, 2019, 2020, 1e22]) | st.floats(-1e100, 1e100)
MATRICES = st.integers(1, 4).flatmap(
    lambda d: st.lists(st.lists(VALUES, min_size=d, max_size=d), min_size=1, max_size=12)
)


@given(MATRICES)
@example([[0, 1], [2.5, 3.5]])
@example([[0, 1, 2], *[[0.5, 1.5, 2.5]] * 9])
@example([[0], [0.5]])
@example([[-0.0, 5], [3, 5]])
@example([[2019, 2020], *[[i % 3, i % 2] for i in range(9)]])
@example([[100.5, 200.5, 300.5], *[[i % 3, i % 2, i % 4] for i in range(9)]])
@example([[2019, 2020, 2021], *[[i % 3, i % 2, i % 4] for i in range(9)]])
@example([[100.5, 200.5], *[[i % 3, i % 2] for i in range(9)]])
def test_every_writer_of_vectors_reads_back(save, rows):
    x = np.array(rows, float)
    names = [*(f"x{axis + 1}" for axis in range(x.shape[1])), "weight"]
    weighted = np.column_stack([x, np.full(len(x), 2.0)])
    for name in ("x.csv", "x.tsv", "x.csv.gz", "x.npy", "x.h5"):
        assert rows_of(save(name, matrix_bytes(name, x, {}))) == rows
        save(name, matrix_bytes(name, weighted, {}, dataset="reduce", names=names))
        assert read(name, weights="weight")[:2] == (rows, [2] * len(x))
        write_rows(name, matrix_format(name), [x], "vectors")
        assert rows_of(name) == rows
    write_rows("x.f64", "raw", [x], "vectors")
    assert rows_of("x.f64", dim=x.shape[1]) == rows


@given(st.integers(1, 3), st.lists(st.integers(0, 3), min_size=3, max_size=24))
@example(3, [0, 1, 2])
def test_every_writer_of_indices_reads_back(save, tables, values):
    indices = np.array(values[: len(values) // tables * tables], np.int32).reshape(-1, tables)
    forms = [(kind, None) for kind in ("csv", "tsv", "npy", "h5", "raw")]
    for kind, packing in [*forms, ("raw", "packed-lsb"), ("npy", "packed-msb")]:
        write_indices(f"i.{kind}", kind, packing, [indices], (4,) * tables)
        blocks = read_indices(f"i.{kind}", kind == "raw", packing, (4,) * tables)
        assert np.concatenate(list(blocks)).tolist() == indices.tolist()


@given(MATRICES, st.booleans())
def test_the_quick_way_to_a_layout_agrees_with_the_general_one(monkeypatch, rows, headed):
    def found():
        try:
            return layout.find_layout("x", lines, ReadOptions())
        except InputError as error:
            return str(error)

    header = ",".join("abcd"[: len(rows[0])]) + "\n"
    lines = lines_of(header * headed + "".join(",".join(f"{v:g}" for v in r) + "\n" for r in rows))
    quick = found()
    with monkeypatch.context() as patch:
        patch.setattr(layout, "_plain_layout", lambda *_: None)
        assert found() == quick


@pytest.mark.parametrize("line", ["low,high", "NA,high", "<LOD,<LOD", "failed"])
def test_words_below_the_header_could_be_a_row(encode, save, line):
    name = save("x.csv", f"x,y\n{line}\n0.5,0.5\n9.5,9.5\n")
    message = encode(name, status=1).output
    assert "line 2" in message and "--header" in message
    assert encode(name, "--header").stdout == "0\n1\n"
    assert "skipped line 2" in read(name)[2]


@pytest.mark.parametrize(
    "top",
    [
        *(f"b,a\n{units}\n" for units in ("m,kg", "[any],(thing)", "m/s^2,°C", "===,===")),
        "Frames, in volts\nb,a\n",
        "Frames, in volts\nb,a\nV,mV\n",
        "# b,a\n\n",
        "# b,a\n# m,kg\n",
    ],
)
def test_titles_and_units_are_not_the_names(run, save, top):
    codebook = save("c.csv", "a,b\n0,9\n9,0\n")
    name = save("x.csv", top + "9.5,0.5\n0.5,9.5\n")
    assert run("encode", name, "--codebook", codebook).stdout == "0\n1\n"
