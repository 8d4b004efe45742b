"""`encode --keep` and `--distances`, Parquet output, and the same in Python."""

import csv
import datetime
import io
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vqdesign

X = [[0.5, 0.0], [4.0, 2.0], [0.0, 1.0]]
CODEBOOK = [[0.0, 0.0], [4.0, 4.0]]
RESULTS = {"index": [0, 1, 0], "squared_error": [0.25, 4.0, 1.0]}
DECODED = "0,0\n4,4\n0,0\n"
IDS = [2**53 + 1, -(2**63), 7]
TEXTS = ["007", " a ", 'say "1,2"\n# 3,4', "#5", "", None, "NA", "é", "-x", "1 2 3 4 5 6"]


@pytest.fixture
def encode(run):
    np.save("c.npy", CODEBOOK)
    return lambda *words, **more: run("encode", "--codebook", "c.npy", *words, **more)


def decoded(run, path, code="c.npy"):
    return run("decode", path, "--codebook", code).stdout


def test_parquet_keeps_every_type_and_value(encode, run):
    kept = {
        "id": IDS,
        "text": ["007", None, ""],
        "when": pa.array([1, None, 3], pa.timestamp("ns", "UTC")),
        "day": [datetime.date(2020, 1, 2)] * 3,
        "price": [Decimal("1.10")] * 3,
        "kind": pa.array(list("aba")).dictionary_encode(),
        "meta": [{"tags": ["a", "b"]}] * 3,
        "hash": [b"\0\xff"] * 3,
        "fine": [True, False, None],
    }
    pq.write_table(pa.table({"v": X, **kept}), "x.parquet", row_group_size=2)
    encode("x.parquet", "--keep", "2-", "--distances", "-o", "y.parquet")
    written = pq.read_table("y.parquet")
    assert written.select(list(kept)).equals(pq.read_table("x.parquet").drop_columns("v"))
    assert written.select([9, 10]).to_pydict() == RESULTS
    encode("x.parquet", "--keep", "2-", "-o", "y.csv")
    assert Path("y.csv").read_text().splitlines()[2] == (
        '-9223372036854775808,,,2020-01-02,1.10,b,"{""tags"": [""a"", ""b""]}",00ff,false,1'
    )
    assert decoded(run, "y.parquet") == decoded(run, "y.csv") == DECODED


@pytest.mark.parametrize("comment", ["", "# a, b\n"])
@pytest.mark.parametrize("vector", ["0.5,1.5", '"[0.5, 1.5]"'])
def test_text_is_copied_exactly(encode, run, save, comment, vector):
    cells = ["" if text is None else '"' + text.replace('"', '""') + '"' for text in TEXTS]
    cells[:2] = TEXTS[:2]
    rows = "".join(f"{cell},{IDS[0]},{vector}\n{comment}" for cell in cells)
    save("x.csv", f"text,id,{'v' if '[' in vector else 'x,y'}\n{rows}")
    encode("x.csv", "--keep", "id,text", "-o", "y.parquet")
    expected = {"id": [str(IDS[0])] * 10, "text": TEXTS, "index": [0] * 10}
    assert pq.read_table("y.parquet").to_pydict() == expected
    for name, separator in (("y.csv", ","), ("y.tsv", "\t")):
        encode("x.csv", "--keep", "text", "--columns", "3-", "-o", name)
        found = csv.reader(io.StringIO(Path(name).read_text()), delimiter=separator)
        assert list(found) == [["text", "index"], *([text or "", "0"] for text in TEXTS)]
        assert decoded(run, name) == "0,0\n" * 10


@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
def test_every_format_keeps_its_ids(encode, save):
    ids, x = np.array(IDS), np.array(X)
    records = np.rec.fromarrays([ids, *x.T, ["a", "b", "c"]], names="id,x,y,name")
    np.save("records.npy", records)
    np.savez("x.npz", id=ids, v=x, name=records.name)
    with h5py.File("x.h5", "w") as file:
        file["id"], file["v"], file["name"] = ids, x, ["a", "b", "c"]
    pd.DataFrame(records).to_hdf("table.h5", key="x", format="table")
    pd.DataFrame(records).to_csv("x.csv", index=False, sep=" ")
    expected = f"id,name,index\n{IDS[0]},a,0\n{IDS[1]},b,1\n7,c,0\n"
    for name in ("records.npy", "x.npz", "x.h5", "table.h5", "x.csv"):
        assert encode(name, "--keep", "id,name").stdout == expected
    pd.DataFrame(records).to_hdf("fixed.h5", key="x")
    assert encode("fixed.h5", "--keep", "id").stdout.startswith(f"id,index\n{IDS[0]},0\n")
    assert "pickled" in encode("fixed.h5", "--keep", "id,name", status=1).stderr
    np.save("matrix.npy", [[IDS[0], 4, 4]])
    assert encode("matrix.npy", "--keep", 1).stdout == f"column1,index\n{IDS[0]},1\n"
    save("words.txt", '2 2\n" 0 0\n# 4 4\n')
    assert encode("words.txt", "--keep", 1).stdout == 'column1,index\n"""",0\n"#",1\n'


@pytest.mark.parametrize("ids", [range(5, 11, 2), [5, 7, 9], IDS])
def test_the_index_of_pandas_is_kept_however_it_is_stored(encode, ids):
    pd.DataFrame({"v": X}, index=pd.Index(ids, name="id")).to_parquet("x.parquet")
    encode("x.parquet", "--keep", "id", "-o", "y.parquet")
    assert pq.read_table("y.parquet")["id"].to_pylist() == list(ids)


def test_many_inputs_give_the_bytes_of_one(encode, monkeypatch):
    monkeypatch.setattr("vqdesign.formats.table_output._GROUP_ROWS", 2)
    table = pa.table({"id": [1, 2, 3], "v": X})
    pq.write_table(table, "all.parquet")
    pq.write_table(table[:1], "a.parquet")
    pq.write_table(pa.table({"v": X[1:], "id": pa.array([2, 3], pa.int8())}), "b.parquet")
    encode("all.parquet", "--keep", "id", "-o", "one.parquet")
    encode("a.parquet", "b.parquet", "--keep", "id", "-o", "two.parquet")
    assert Path("one.parquet").read_bytes() == Path("two.parquet").read_bytes()
    assert "list them by name" in encode("a.parquet", "b.parquet", "--keep", 1, status=1).stderr
    for ids in (["1", "2", "3"], [0.5, 1, 2]):
        pq.write_table(pa.table({"id": ids, "v": X}), "c.parquet")
        refused = encode("a.parquet", "c.parquet", "--keep", "id", "-o", "two.parquet", status=1)
        assert "but int64 in the first input" in refused.stderr
        assert Path("one.parquet").read_bytes() == Path("two.parquet").read_bytes()


def test_a_kept_name_never_passes_for_a_result(encode, run, save):
    save("x.csv", "index,input_index,index1,x,y\n9,8,7,4.0,4.5\n")
    result = encode("x.csv", "--keep", "1-3", "-o", "y.csv")
    assert "'index' is written as 'input_input_index'" in result.stderr
    assert (
        Path("y.csv").read_text() == "input_input_index,input_index,input_index1,index\n9,8,7,1\n"
    )
    assert decoded(run, "y.csv") == "4,4\n"


@pytest.mark.parametrize("options", [{"split": 2}, {"residual": 2}, {"column_weights": [1, 9]}])
def test_distances_average_to_the_distortion(run, options):
    x = np.random.default_rng(0).normal(size=(50, 2))
    np.save("x.npy", x)
    vqdesign.save_code("c.h5", design := vqdesign.design(x, 4, **options))
    run("encode", "x.npy", "--codebook", "c.h5", "--distances", "-o", "y.parquet")
    table = vqdesign.encode(x, design, distances=True)
    assert pq.read_table("y.parquet").equals(table)
    assert table.column_names[0] == ("index" if "column_weights" in options else "index1")
    assert np.mean(table["squared_error"]) == pytest.approx(design.distortion)
    run("decode", "y.parquet", "--codebook", "c.h5", "-o", "z.parquet")
    vectors = pq.read_table("z.parquet")["vector"].to_pylist()
    assert vectors == vqdesign.decode(table, design).tolist()


def test_parquet_needs_no_kept_column_and_names_what_the_code_names(run, save):
    run("design", save("x.csv", "a,b\n0.5,1\n2,3\n"), "-k", 2, "-o", "c.h5")
    run("encode", "x.csv", "--codebook", "c.h5", "-o", "y.parquet")
    assert pq.read_table("y.parquet").to_pydict() == {"index": [0, 1]}
    run("decode", "y.parquet", "--codebook", "c.h5", "--dtype", "float32", "-o", "z.parquet")
    assert pq.read_table("z.parquet").to_pydict() == {"a": [0.5, 2], "b": [1, 3]}


def test_an_empty_input_gives_a_header(encode, run, save):
    assert encode(save("x.csv", "id,x,y\n"), "--keep", "id").stdout == "id,index\n"
    for name in ("y.csv", "y.parquet"):
        encode("x.csv", "--keep", "id", "-o", name)
        assert decoded(run, name) == ""


def test_a_network_code_keeps_columns_but_has_no_distances(run, save):
    x = np.random.default_rng(0).normal(size=(40, 2))
    pq.write_table(pa.table({"id": range(40), "v": x.tolist(), "s": x[:, 0]}), "x.parquet")
    run("network", "side-info", "x.parquet", "-k", 2, "--side", "s", "-o", "c.h5")
    command = "encode", "x.parquet", "--codebook", "c.h5"
    indices = vqdesign.encode(x, "c.h5").tolist()
    rows = run(*command, "--keep", "id").stdout.split()[1:]
    assert rows == [f"{row},{index}" for row, index in enumerate(indices)]
    assert "depend on its decoders" in run(*command, "--distances", status=1).stderr


def test_what_cannot_be_kept_is_refused(encode, save):
    save("x.csv", b"id,x,y\n\xe9,1.5,2\nb,3,4\n")
    assert "need an output of" in encode("x.csv", "--keep", "id", "-o", "y.npy", status=2).stderr
    assert "--keep: has no column 'no'" in encode("x.csv", "--keep", "no", status=1).stderr
    assert "cuts across" in encode("x.csv", "--keep", "id", "--dim", 1, status=1).stderr
    assert "not UTF-8" in encode("x.csv", "--keep", "id", "-o", "y.parquet", status=1).stderr
    assert not Path("y.parquet").exists()
    assert encode("x.csv", "--keep", "id").stdout_bytes == b"id,index\n\xe9,0\nb,1\n"


@pytest.mark.parametrize("vectors", [{"v": X}, {"x": [0.5, 4, 0], "y": [0.0, 2, 1]}])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_python_returns_a_table_of_the_same_library(frame, vectors):
    x = frame({"id": IDS, "index": ["007", None, ""], **vectors})
    for keep in ("id,index", ["id", "index"]):
        table = vqdesign.encode(x, CODEBOOK, keep=keep, distances=True)
        assert type(table) is type(x)
        expected = {"id": IDS, "input_index": ["007", None, ""], **RESULTS}
        assert pa.table(table).to_pydict() == expected
    assert vqdesign.decode(table, CODEBOOK).tolist() == [[0, 0], [4, 4], [0, 0]]
    blocks = vqdesign.encode_blocks([x[:0], x[:1], x[1:]], CODEBOOK, keep=keep)
    assert [pa.table(block)["id"].to_pylist() for block in blocks] == [[], IDS[:1], IDS[1:]]
    with pytest.raises(vqdesign.InputError, match="keep: 'no' must name one column"):
        vqdesign.encode(x, CODEBOOK, keep="no")


def test_the_only_lists_are_the_vectors_even_if_they_are_kept(encode):
    x = pd.DataFrame({"id": list("abc"), "v": X, "p": [4.5, 0.5, 4.25], "q": [4.5, 0.25, 3.5]})
    x.to_parquet("x.parquet")
    x.to_csv("x.csv", index=False)
    for name in ("x.parquet", "x.csv"):
        found = pd.read_csv(io.StringIO(encode(name, "--keep", "id,v").stdout))
        assert found["index"].tolist() == RESULTS["index"]
        assert found["v"][1] == "[4.0, 2.0]"
    for frame in (x, pl.DataFrame(x.to_dict("list")), pa.table(x)):
        for own in (frame, frame[["id", "v"]] if frame is x else frame.select(["id", "v"])):
            found = pa.table(vqdesign.encode(own, CODEBOOK, keep="id,v")).to_pydict()
            assert (found["v"], found["index"]) == (X, RESULTS["index"])


def test_pandas_keeps_its_index():
    x = pd.DataFrame({"id": IDS, "v": X}, index=[5, 5, 2])
    assert vqdesign.encode(x, CODEBOOK, keep="id").index.tolist() == [5, 5, 2]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_keys_of_a_partitioned_folder_can_be_kept(encode, library):
    columns = {"id": IDS, "v": X, "year": [2023, 2024, 2024], "city": ["a/b =é", None, "007"]}
    if library == "pandas":
        pd.DataFrame(columns).to_parquet("d", partition_cols=["year", "city"])
    else:
        pl.DataFrame(columns).write_parquet("d", partition_by=["year", "city"])
    wanted = zip(IDS, map(str, columns["year"]), columns["city"], RESULTS["index"], strict=True)
    wanted = set(wanted)
    for inputs in (["d"], Path("d").rglob("*.parquet")):
        encode(*inputs, "--keep", "id,year,city", "-o", "y.parquet")
        rows = pq.read_table("y.parquet").to_pylist()
        assert {(r["id"], str(r["year"]), r["city"], r["index"]) for r in rows} == wanted


def test_a_spreadsheet_runs_no_kept_text_and_no_change_is_silent(encode):
    formulas = ["=A1", " =1", "+1+1", "-2+3", "@SUM(A1)", "-cmd|x!A0", "\t=f(1,2)"]
    others = ["-7", "+4930123", "-1.5e+10", "-xY_z-0", "@ann", "-", "a=b", "'=A1"]
    texts = formulas + others
    pq.write_table(pa.table({"id": texts, "v": X[:1] * len(texts)}), "x.parquet")
    result = encode("x.parquet", "--keep", "id", "-q")
    cells = [row["id"] for row in csv.DictReader(io.StringIO(result.stdout))]
    assert cells == ["'" + text for text in formulas] + others
    assert f"{len(formulas)} of the cells in 'id'" in result.stderr
    assert not encode("x.parquet", "--keep", "id", "-q", "-o", "y.parquet").stderr
    assert pq.read_table("y.parquet")["id"].to_pylist() == texts
