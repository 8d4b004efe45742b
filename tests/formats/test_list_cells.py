"""A whole vector in one cell: of a text file, or of a DataFrame or an Arrow table."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vqdesign
from tests.support.reading import read, refusal, rows_of

ROWS = [[1.0, 2.5, -3.0], [4.0, 5.0, 6e-7]]
X = np.random.default_rng(0).integers(-999, 999, size=(400, 40)) / 8


@pytest.mark.parametrize(
    "text",
    [
        'id,v\n1,"[1,2.5,-3]"\n2,"[4,5,6e-07]"\n',
        "1\t[1,2.5,-3]\n2\t[4,5,6e-07]\n",
        "1\t{1,2.5,-3}\n2\t{4,5,6e-07}",
        "[1, 2.5, -3]\n[4, 5, 6e-07]\n",
        "v\r\n[1,2.5,-3]\r\n[4,5,6e-07]\r\n",
        "id,v\n1,[1,2.5,-3]\n2,[4,5,6e-07]\n",
        "ash [1, 2.5, -3]\nelm [4, 5, 6e-07]\n",
        "id;v;price\n1;[1, 2.5, -3];1,5\n2;[4, 5, 6e-07];2,5\n",
        ',v\n0,"[ 1.   2.5\n -3. ]"\n1,[4.e+00 5.e+00 6.e-07]\n',
        'v\n"[ 1.   2.5\n -3. ]"\n"[4.e+00 5.e+00\n 6.e-07]"\n',
        'v,t\n"(1, 2.5, -3)",a\n"(+4, 5, 6e-07)",b\n',
        'v\n"[np.float32(1.0), np.float32(2.5), np.float32(-3.0)]"\n"tensor([4., 5., 6e-07])"\n',
        '\ufeff# made today\nt,v\n"see, [1,2], x","[1,2.5,-3]"\n\n# more\nb,"[4,5,6e-07]"\n',
        't\tv\n"1 2 3\n4 5"\t[1,2.5,-3]\n6 7 8 9\t[4,5,6e-07]\n',
        'id,v\n1,"[1,2.5,-3]"\n,\n2,"[4,5,6e-07]"\n,\n',
        "v\tt\n[1 2.5 -3]\ta\n[4 5 6e-07]\tb\n\t\n\t\n",
        't\tv\n5" nail\t[1,2.5,-3]\n6" nail\t[4,5,6e-07]\n',
        'id, v,\n1, "[1,2.5,-3]",\n2, "[4,5,6e-07]",\n',
    ],
)
def test_every_spelling_of_a_list_gives_the_same_rows(save, text):
    assert rows_of(save("x.csv", text)) == ROWS


@pytest.mark.parametrize("cells", [list(X), X.tolist()], ids=["arrays", "lists"])
def test_pandas_text_is_read_across_chunks(save, monkeypatch, cells):
    monkeypatch.setattr("vqdesign.formats.text.chunks.CHUNK_BYTES", 1 << 15)
    frame = pd.DataFrame({"text": 'a, "b"\nc', "v": cells, "w": np.arange(400.0)})
    frame.to_csv("x.csv")
    assert read("x.csv", weights="w")[:2] == (X.tolist(), list(range(400)))
    assert rows_of("x.csv", columns="4,3") == np.c_[np.arange(400), X].tolist()
    assert rows_of("x.csv", columns="w") == [[row] for row in range(400)]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("[1 2 ... 9]", "line 5, column 2 ('v'): is abbreviated"),
        ('"[1,2]"', "line 5, column 2 ('v'): has 2 values, but the first list has 3"),
        ('"[1,2,3"', "line 5, column 2 ('v'): '[1,2,3' is not a whole list"),
        ('"{1,NULL,3}"', "line 5, column 2 ('v'), value 2: 'NULL' is not a number"),
        ('"[1,,3]"', "line 5, column 2 ('v'), value 2: '' is not a number"),
        ('"[1,2,3,x]"', "line 5, column 2 ('v'): 'x' is not a number"),
        ('"[1,2,nan]"', "line 5, column 2 ('v'), value 3: 'nan' is not a"),
        ("", "line 5, column 2 ('v'): is missing"),
    ],
)
def test_a_bad_cell_is_refused_with_its_line(save, cell, cause):
    assert cause in refusal(save("x.csv", f'id,v\na,"[1 2\n 3]"\nb,[4 5 6]\nc,{cell}\n'))


@pytest.mark.parametrize("every_row", [False, True])
def test_a_file_that_is_cut_or_damaged_anywhere_gives_rows_or_a_message(save, every_row):
    text = 't,v\n5" nail,"[1, 2]"\nb,"[3, 4]"\nc,"[5, 6]"\nd,"[7, 8]"\n'
    assert "line 5" in refusal(save("x.csv", text[:-5]), every_row=every_row)
    for at in range(len(text)):
        for damaged in (text[:at], *(text[:at] + mark + text[at:] for mark in ('"', "\n", ",x"))):
            with suppress(vqdesign.InputError):
                read(save("x.csv", damaged), every_row=every_row)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (pd.DataFrame({"v": ROWS}).to_json(), "is JSON"),
        (pd.DataFrame({"v": ROWS}).to_json(orient="records", indent=2), "is JSON"),
        (pd.DataFrame({"id": [1, 2], "v": ROWS}).to_json(orient="records", lines=True), "is JSON"),
        (str(ROWS), "list of lists"),
        (str(X[:20, :3]), "list of lists"),
    ],
    ids=["columns", "records", "lines", "list", "printed"],
)
def test_json_is_refused_as_such(save, text, cause):
    assert cause in refusal(save("x", text))


def test_a_table_may_start_with_a_cell_of_json(save):
    assert rows_of(save("x", "".join(f'{{"tag": "a"}}\t{row}\n' for row in ROWS))) == ROWS


def test_brackets_that_are_no_vectors_are_not_taken_for_them(save):
    assert "is abbreviated" in refusal(save("x", f'v\n"{np.arange(2000.0)}"\n'))
    assert "not a plain number" in refusal(save("x", 'a,b\n1.5,"(1,234)"\n2.5,"(2,345)"\n'))
    assert "written as text" in refusal(save("x", "[1,] 0.5 1.5\n[2,] 2.5 3.5\n"))
    assert "choose the vectors" in refusal(save("x", "[1.5 2]\t[3 4]\n[5 6]\t[7 8]\n"))
    assert rows_of(save("x", 't,x\n"[1, 2]",1.5\nash,2.5\nelm,3.5\n'), columns="x")[0] == [1.5]


COLUMNS = {"id": list(range(400)), "text": ["elm"] * 400, "v": X.tolist()}
FRAMES = {
    "pandas": pd.DataFrame(COLUMNS),
    "arrays": pd.DataFrame({**COLUMNS, "v": [X[0], *X[1:].astype("f4")]}),
    "text": pd.DataFrame({**COLUMNS, "v": list(map(str, X.tolist()))}),
    "arrow-backed": pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": pa.concat_tables([pa.table(COLUMNS)[:7], pa.table(COLUMNS)[7:]]),
    "polars": pl.DataFrame(COLUMNS),
    "fixed": pl.DataFrame({**COLUMNS, "v": X}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_with_one_column_of_lists_is_that_matrix(kind):
    expected = vqdesign.design(X, 3, effort="draft")
    for x in (FRAMES[kind], FRAMES[kind]["v"]):
        found = vqdesign.design(x, 3, effort="draft")
        assert found.codebook.tolist() == expected.codebook.tolist()
        assert found.code.columns is None
        assert vqdesign.encode(x, x).tolist() == COLUMNS["id"]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"v": [[1.5, 2], [3]]}, "x, row 1, column 'v': has 1 value"),
        ({"v": [[1.5, 2], None]}, "x, row 1, column 'v': is missing"),
        ({"u": ROWS, "v": ROWS}, "all hold lists; pass one"),
        ({"v": ROWS, "weight": [1, 2]}, "could be the rows' weights"),
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pa.table])
def test_a_bad_frame_is_refused(frame, columns, cause):
    with pytest.raises(vqdesign.InputError, match=cause):
        vqdesign.design(frame(columns), 1)
