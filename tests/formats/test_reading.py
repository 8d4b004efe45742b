"""What all formats share: chosen columns, weights, --dim, several files, pipes and memory."""

import os
import threading
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support.reading import read, refusal, rows_of
from vqdesign.formats import table
from vqdesign.formats.matrices import matrix_bytes
from vqdesign.formats.reading import read_blocks, read_vectors
from vqdesign.formats.text import chunks

TEXT = "a,b,weight,c\n1,2,3,4\n5,6,7,8\n"


@pytest.mark.parametrize(
    ("options", "rows", "weights"),
    [
        ({"weights": "weight"}, [[1, 2, 4], [5, 6, 8]], [3, 7]),
        ({"weights": "3", "columns": "2-"}, [[2, 4], [6, 8]], [3, 7]),
        ({"columns": "C, 1-2"}, [[4, 1, 2], [8, 5, 6]], None),
        ({"columns": "weight", "weights": "a"}, [[3], [7]], [1, 5]),
        ({"columns": "b", "dim": 2}, [[2, 6]], None),
        ({"weights": "weight", "dim": 3}, [[1, 2, 4], [5, 6, 8]], [3, 7]),
    ],
)
def test_columns_and_weights(save, options, rows, weights):
    assert read(save("x.csv", TEXT), **options)[:2] == (rows, weights)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--weights weight"),
        ({"weights": "a"}, "--columns"),
        ({"weights": "w"}, "no column 'w'; its columns are numbered 1 to 4, named 'a', 'b'"),
        ({"columns": "0,1"}, "no column '0'"),
        ({"columns": "1-5"}, "no column '5'"),
        ({"columns": "2-1"}, "backwards"),
        ({"columns": "a,1"}, "twice"),
        ({"columns": "a", "weights": "a"}, "no column of numbers left"),
        ({"columns": "1-4", "dim": 3}, "8 values do not divide"),
        ({"weights": "weight", "dim": 2}, "cannot have weights"),
    ],
)
def test_bad_choices(save, options, cause):
    assert cause in refusal(save("x.csv", TEXT), **options)


def test_a_negative_weight_names_its_line(save):
    message = refusal(save("x.csv", "x,w\n0,2\n\n10,-1\n"), weights="w")
    assert "line 4, column 2 ('w'): the weight -1" in message


def test_dim_cuts_across_pieces(save, monkeypatch):
    monkeypatch.setattr(table, "PIECE_VALUES", 4)
    np.save("x.npy", np.arange(70))
    assert rows_of("x.npy", dim=7) == np.arange(70).reshape(10, 7).tolist()


def test_several_files_are_one_set_whatever_their_types_and_column_order(save):
    np.save("a.npy", np.array([[255, 1]], np.uint8))
    np.save("b.npy", np.array([[-1, 2]], np.int8))
    files = ["a.npy", "b.npy", save("c.csv", "x,y\n0.1,3\n")]
    assert rows_of(*files) == [[255, 1], [-1, 2], [0.1, 3]]
    assert rows_of("a.npy", "c.csv", save("d.csv", "Y,X\n4,5\n"))[1:] == [[0.1, 3], [5, 4]]
    assert "has the columns 'y', 'z'" in refusal("c.csv", save("e.csv", "y,z\n4,5\n"))
    assert "length 1, but a.npy has length 2" in refusal("a.npy", save("f.csv", "1\n"))


def test_missing_files_and_folders(save):
    assert "No such file" in refusal("x.csv")
    assert "is a folder with no Parquet files" in refusal(".")


@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz", "x.npy", "x.h5"])
def test_a_pipe_is_told_by_its_contents(save, name):
    x = np.random.default_rng(0).normal(size=(9000, 2))
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[matrix_bytes(name, x, {})])
    writer.start()
    assert rows_of("pipe") == x.tolist()
    writer.join()


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["x.npy", "x.h5", "x.csv"])
def test_blocks_take_little_memory_and_a_whole_read_takes_one_copy(save, monkeypatch, name):
    monkeypatch.setattr(table, "PIECE_VALUES", 1 << 14)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1 << 15)
    x = np.ones((1_000_000, 4))
    np.save("x.npy", x)
    with h5py.File("x.h5", "w") as file:
        file["x"] = x
    save("x.csv", "1.0,1.0,1.0,1.0\n" * len(x))
    assert peak_bytes(lambda: sum(len(rows) for rows, _ in read_blocks([name]))) < x.nbytes / 5
    assert x.nbytes <= peak_bytes(lambda: read_vectors([name])) < 1.25 * x.nbytes


def test_separate_reads_can_keep_in_step(save):
    earlier = []
    read_vectors([save("a.csv", "x,y\n1,2\n")], earlier=earlier)
    assert read_vectors([save("b.csv", "y,x\n4,3\n")], earlier=earlier).rows.tolist() == [[3, 4]]
