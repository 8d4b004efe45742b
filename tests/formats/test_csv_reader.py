"""Long text: exact numbers, and faults found and placed wherever the chunks happen to end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reading import refusal, rows_of
from vqdesign.errors import InputError
from vqdesign.formats import stream
from vqdesign.formats.matrices import csv_bytes
from vqdesign.formats.reading import read_vectors
from vqdesign.formats.text import chunks
from vqdesign.kernels.pool import using_threads


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(stream, "HEAD_BYTES", 1024)


@given(st.integers(1, 4), st.lists(st.floats(-1e100, 1e100), min_size=4))
def test_written_numbers_read_back_bit_for_bit(save, d, values):
    x = np.array(values[: len(values) // d * d]).reshape(-1, d)
    assert read_vectors([save("x.csv", csv_bytes(x))]).rows.tobytes() == x.tobytes()


def test_numbers_are_rounded_correctly(save):
    digits = np.random.default_rng(0).integers(10**18, size=(2000, 2))
    cells = ["9007199254740993", "2.2250738585072011e-308", *(f"0.{a}{b}" for a, b in digits)]
    assert rows_of(save("x.csv", "\n".join(cells))) == [[float(cell)] for cell in cells]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,12o.5,a", "line 40000, column 2 ('y'): '12o.5' is not a number"),
        ("1,nan,a", "line 40000, column 2 ('y'): nan is not a finite"),
        ("1,2", "line 40000: has 2 cells, not 3"),
        ("1,2,3", "line 40000, column 3 ('kind'): '3' is a number, but"),
    ],
)
def test_a_fault_far_down_names_its_line(save, small_chunks, end, row, cause):
    lines = ["x,y,kind", *["1.5,2.5,a"] * 50_000]
    lines[10], lines[20_000], lines[39_990], lines[39_999] = "", "# half way", "", row
    assert cause in refusal(save("x.csv", end.join(lines)))


def test_a_column_that_starts_empty_is_not_dropped(save):
    assert "line 1001, column 2" in refusal(save("x.csv", "1,,2\n" * 1000 + "1,5,2\n"))
    assert "line 1001: has 3 cells" in refusal(save("x.csv", "1,2,\n" * 1000 + "1,2,5\n"))


def test_chosen_columns_ignore_what_the_others_hold(save):
    text = "the 1 2\n" * 300 + "2010 3 4\n, 5 6\n"
    assert rows_of(save("x.txt", text), columns="2-") == [[1, 2]] * 300 + [[3, 4], [5, 6]]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "form", ["{},{}\n", " {:7}  {:7}\r\n", '{},"a\n1,b,2\n",{}\n', '{},5" x,{}\n']
)
def test_chunks_join_up(save, small_chunks, form, threads):
    rows = [[i + 2, -i] for i in range(5000)]
    with using_threads(threads):
        assert rows_of(save("x.csv", "".join(form.format(*row) for row in rows))) == rows


def test_rows_longer_than_a_chunk(save, small_chunks):
    x = np.random.default_rng(0).normal(size=(4, 1000))
    names = [f"component{i}" for i in range(1000)]
    assert rows_of(save("x.csv", csv_bytes(x, names))) == x.tolist()


@pytest.mark.parametrize("tail", ["", "# the end\n"])
def test_a_mark_in_a_column_of_labels_starts_no_comment(save, tail):
    assert rows_of(save("x.txt", 'a 1 2\n"#" 3 4\n"%" 5 6\n' + tail)) == [[1, 2], [3, 4], [5, 6]]
    assert rows_of(save("x.csv", ",x\n0,1\n# 1,2\n2,3\n" + tail)) == [[1], [3]]


def test_very_wide_rows(save):
    x = np.random.default_rng(0).normal(size=(3, 1500))
    assert rows_of(save("x.csv", csv_bytes(x)), columns="2-,1") == np.roll(x, -1, 1).tolist()
    assert rows_of(save("x.txt", csv_bytes(x.reshape(1, -1), None, "  ")), dim=1500) == x.tolist()
    row = "1.5," * 1499
    assert "line 3, column 1500: is empty" in refusal(save("x.csv", f"{row}1\n{row}1\n{row}\n"))
    assert "line 2: has 1501" in refusal(save("x.csv", f"{row}1\n{row}1,1\n{row[:-1]}\n{row}1"))


CELLS = ["1", "2", "3.5", "-6", "1,5", "a", "b c", "", "nan", '"', '"8"', "# ", "NA", " ", "\0"]


@settings(max_examples=500)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=3), max_size=5), st.sampled_from(",; "))
def test_any_text_is_read_or_refused_in_one_line(save, rows, separator):
    try:
        values = read_vectors([save("x.csv", "\n".join(map(separator.join, rows)))]).rows
    except InputError as error:
        assert str(error).startswith("x.csv") and "\n" not in str(error)
    else:
        assert values.size and np.isfinite(values).all()


def test_long_gaps_and_long_text_cells(save):
    rows = "1,2,a\n" * 300
    text = rows + "\n" * 1_500_000 + rows + "3,4," + "b" * 1_500_000 + "\n" + rows
    assert rows_of(save("x.csv", text)) == [[1, 2]] * 600 + [[3, 4]] + [[1, 2]] * 300


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "comment", ["#comment", "#7,8", "#the second run, warm", "%note", "//x", " #TODO"]
)
def test_a_comment_needs_no_space_after_its_mark(save, comment, end):
    for rows in (["1.5,2", "3,4"], ["1.5 2", "3  4"], ['"1.5",2', "3,4"]):
        assert rows_of(save("x.csv", end.join([rows[0], comment, rows[1]]))) == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#WERT!", "#NV", "#Н/Д"])
@pytest.mark.parametrize("rest", ["", ",2"])
def test_a_spreadsheets_error_is_no_comment(save, cell, rest):
    assert "line 3" in refusal(save("x.csv", f"1.5{rest}\n2.5{rest}\n{cell}{rest}\n3{rest}\n"))


def test_a_label_that_starts_with_a_mark_is_no_comment(save):
    assert rows_of(save("x.csv", ",x,y\n#a,1,2\n#note\n#7,3,4\n")) == [[1, 2], [3, 4]]
    assert "a row or a comment" in refusal(save("x.csv", "id,x\n1,1\n#2,2\n3,3\n"), columns="x")
    assert "line 2" in refusal(save("x.csv", "0,1,2.5\n#ff0000,1,2\n"))
    assert "line 3" in refusal(save("x.csv", "a,1,2\nb,1,2\n% of,nan,2\n"))
    assert "line 3" in refusal(save("x.csv", "a,1,2\nb,1,2\n#c,3\nd,1,2\n"))


@pytest.mark.parametrize(
    ("shape", "end"),
    [("600 25\n", " \n"), ("600 25\r\n", "\r\n"), ("600 25  \r", "  \r"), ("", "\n")],
)
def test_word_vectors(save, small_chunks, shape, end):
    x = np.random.default_rng(0).normal(size=(600, 25)).round(4)
    words = ["the", ",", "1990", '"', "#", "%", "nan", '"so', "##ing", "café", "-1", "Total"] * 50
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, x, strict=True)]
    assert rows_of(save("x.vec", shape + end.join(lines) + end)) == x.tolist()
    lines[499] += " 1"
    assert f"line {500 + bool(shape)}: has" in refusal(save("x.vec", shape + end.join(lines)))


def test_a_value_out_of_range_names_its_line(save):
    assert "line 4, column 2 ('y'): -1e+200 is" in refusal(save("x.csv", "x,y\n\n1,2\n3,-1e200\n"))
    message = refusal(save("x.csv", "x,w\n\n1,2\n3,1e200\n"), weights="w")
    assert "line 4, column 2 ('w'): the weight 1e+200" in message
