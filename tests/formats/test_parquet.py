"""Parquet files and folders, as pandas, polars, Spark, DuckDB and Hugging Face lay them out."""

import gzip
import io
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.reading import read, refusal, rows_of
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.shards import open_shards

X = np.random.default_rng(0).integers(-99, 99, size=(60, 3)) / 4
ROWS = X.tolist()
IDS = list(range(60))


@pytest.fixture
def write(save):
    def write(name, columns, **options):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), name, **options)
        return name

    return write


def lists(kind, rows=ROWS):
    return pa.array(rows).cast(kind)


SPARK = [{"type": 1, "size": None, "indices": None, "values": row} for row in ROWS]
SPARK_TYPE = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    | {"values": pa.list_(pa.float64())}
)
VECTORS = {
    "list": lists(pa.list_(pa.float64())),
    "large": lists(pa.large_list(pa.float32())),
    "fixed": lists(pa.list_(pa.float32(), 3)),
    "half": lists(pa.list_(pa.float16())),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "text": pa.array(map(str, ROWS)),
    "spark": pa.array(SPARK, SPARK_TYPE),
}


@pytest.mark.parametrize("group", [7, 100])
@pytest.mark.parametrize("kind", VECTORS)
def test_the_only_column_of_lists_is_the_vector(write, kind, group):
    others = {"id": IDS, "meta": [{"a": 1, "b": ["x"]}] * 60, "a.b": ["12 kg"] * 60}
    write("x", {**others, "v": VECTORS[kind], "w": IDS}, row_group_size=group)
    rows, weights, notes = read("x", weights="w")
    assert (rows, weights) == (ROWS, IDS)
    assert "the vectors are column 4 ('v'); left out column 1 ('id')" in notes
    assert rows_of("x", columns="4") == rows_of("x", columns="v") == ROWS
    assert rows_of("x", columns="w,v") == np.c_[IDS, X].tolist()


def test_columns_of_numbers_keep_their_names_and_leave_out_the_index(save):
    frame = pd.DataFrame(X, columns=list("abc"), index=IDS[::-1]).assign(name="elm")
    frame.to_parquet("x.parquet")
    frame[["c", "a", "b"]].astype("f4").to_parquet("y.parquet")
    assert rows_of("x.parquet", "y.parquet") == ROWS * 2
    frame.assign(id=IDS).to_parquet("x.parquet")
    assert "column 5 ('id') could be an identifier" in refusal("x.parquet")


def test_every_type_of_number_is_read_exactly(write):
    columns = {"a": [True], "b": [Decimal("0.3")], "c": pa.array([200], pa.uint8()), "d": [-5]}
    assert rows_of(write("x", columns)) == [[1, 0.3, 200, -5]]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (None, "row 42, column 1 ('v'): is missing"),
        ([], "row 42, column 1 ('v'): has 0 values"),
        ([1, 2], "row 42, column 1 ('v'): has 2 values, but the first list has 3"),
        ([1, None, 2], "row 42, column 1 ('v'), value 2: is missing"),
        ([1, 2, np.nan], "row 42, column 1 ('v'), value 3: nan is not a finite number"),
    ],
)
def test_a_bad_list_is_refused_with_its_row(write, cell, cause):
    assert cause in refusal(write("x", {"v": [*ROWS[:41], cell, *ROWS]}, row_group_size=10))


def test_what_cannot_be_a_vector_is_refused(write, save):
    assert "row 2, column 1 ('a'): is missing" in refusal(write("x", {"a": [1.5, None]}))
    assert "row 1, column 1 ('v'): is missing" in refusal(write("x", {"v": [None, [1.5]]}))
    assert "choose the vectors with --columns" in refusal(write("x", {"u": ROWS, "v": ROWS}))
    assert "holds lists, not weights" in refusal("x", weights="u")
    assert "could be the rows' weights" in refusal(write("x", {"v": ROWS, "weight": IDS}))
    assert "nested numbers" in refusal(write("x", {"a": [1.5], "v": [ROWS]}))
    assert "written as text" in refusal(write("x", {"a": [1.5], "b": ["2.5"]}))
    assert "does not hold real numbers" in refusal("x", columns="b")
    sparse = pa.array([SPARK[0], {**SPARK[1], "type": 0}], SPARK_TYPE)
    assert "row 2, column 1 ('v'): is a sparse vector" in refusal(write("x", {"v": sparse}))
    assert "damaged or cut short" in refusal(save("y", Path("x").read_bytes()[:-9]))


def test_a_pipe_and_gzip_give_the_same_rows(write, save, monkeypatch):
    contents = Path(write("x", {"v": ROWS})).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents)))
    assert rows_of("-", save("x.gz", gzip.compress(contents))) == ROWS * 2


def test_a_folder_is_its_part_files_in_the_order_of_their_numbers(write, save):
    for part in range(12):
        write(f"d/year=1/part.{part}.parquet", {"id": IDS[:5], "v": ROWS[5 * part :][:5]})
    write("d/year=2/empty.parquet", {"v": VECTORS["list"][:0]})
    write("d/year=2/000000_0", {"v": ROWS})
    write("d/_temporary/part.0.parquet", {"v": ROWS})
    for name in ("_SUCCESS", "README.md", ".part.0.parquet.crc"):
        save(f"d/{name}", "x")
    rows, _, notes = read("d")
    assert rows == ROWS * 2
    assert notes.count("left out") == 1


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train-00000-of-00001.parquet", "test-00000-of-00001.parquet"], "'test-*', 'train-*'"),
        (["train/0.parquet", "test/0.parquet"], "several tables"),
        (["part-0.parquet", "_delta_log/0.parquet"], "Delta"),
        (["_temporary/0.parquet"], "no Parquet files"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(write, names, cause):
    for name in names:
        write(f"d/{name}", {"v": ROWS})
    assert cause in refusal("d")


@pytest.mark.parametrize("dim", [None, 1, 2, 6])
@pytest.mark.parametrize("size", [1, 10, 25, 1000])
def test_shards_start_at_row_groups_and_cover_every_row(write, monkeypatch, dim, size):
    monkeypatch.setattr("vqdesign.formats.limits.HELD_VALUES", 8)
    monkeypatch.setattr("vqdesign.formats.table.PIECE_VALUES", 9)
    shards = open_shards([write("x", {"v": ROWS}, row_group_size=7)], ReadOptions(dim=dim))
    parts = shards.cut(size)
    assert size < 7 or dim or all(part.run.start % 7 == 0 for part in parts)
    assert len(parts) > 1 or size > 25 or dim == 6
    rows = np.concatenate([block.rows for part in parts for block in part.blocks()])
    assert rows.tolist() == X.reshape(-1, dim or 3).tolist()


def test_commands_give_the_same_bytes_as_from_npy(write, run):
    np.save("x.npy", X)
    write("d/0.parquet", {"id": IDS, "v": VECTORS["fixed"]})
    run("design", "x.npy", "-k", 4, "-o", "a.h5")
    run("design", "d", "-k", 4, "-o", "b.h5")
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()
    encoded = run("encode", "d", "--codebook", "d/0.parquet").stdout
    assert encoded == "".join(f"{row}\n" for row in IDS)
    refused = run("encode", "d", "--codebook", "a.h5", "--report", "d/0.parquet", status=1)
    assert "would overwrite the input" in refused.stderr


def test_reading_imports_no_pandas(write):
    pd.DataFrame({"v": ROWS, "name": "elm"}).to_parquet("x")
    script = (
        "import sys; from vqdesign.formats.reading import read_vectors\n"
        "assert not {'pyarrow', 'safetensors', 'ml_dtypes'} & set(sys.modules)\n"
        "read_vectors(['x']); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_partition_key_is_no_coordinate_whoever_wrote_the_folder(save):
    columns = {"x": [0.5, 1.5], "year": [2023, 2024]}
    pd.DataFrame(columns).to_parquet("pandas", partition_cols=["year"])
    pl.DataFrame(columns).write_parquet("polars", partition_by="year")
    for folder in ("pandas", "polars"):
        rows, _, notes = read(folder)
        assert rows == [[0.5], [1.5]] and "partition key" in notes
