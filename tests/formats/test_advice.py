"""Following the advice in a refusal of a binary file, or of a file that is not INPUT, works."""

import io
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import vqdesign
from tests.support.reading import refusal, rows_of
from vqdesign.errors import InputError

ROWS = [[1.5, 2.5], [3.5, 4.5]]
X = np.array(ROWS)
TEXT = "1.5,2.5\n3.5,4.5\n"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def h5(file_attributes=(), attributes=(), **datasets):
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.attrs.update(file_attributes)
        for name, values in datasets.items():
            file.create_dataset(name, data=values).attrs.update(attributes)
    return buffer.getvalue()


def fvecs(*rows):
    return b"".join(np.int32(len(row)).tobytes() + np.float32(row).tobytes() for row in rows)


def beside(column):
    return np.column_stack([X, column])


FILLED = h5(attributes={"_FillValue": -9.0}, x=beside([0.5, -9]))
RAW = {"dim": 2, "dtype": "float64"}

# The file's name and contents, the options, the advice, and the contents or options that follow it.
CASES = [
    ("x.csv", TEXT.encode("utf-16"), {}, "save it as UTF-8", TEXT.encode()),
    ("x.csv", TEXT + "1e200,1\n", {}, "remove the row", TEXT),
    ("x.npy", npy(X.astype(object)), {}, "save a matrix of real numbers", npy(X)),
    ("x.npy", npy(X + 0j), {}, "save a matrix of real numbers", npy(X)),
    ("x.npy", npy(X).replace(b"shape", b"shap'"), {}, "save it again", npy(X)),
    ("x.npy", npy(X[None]), {}, "--dim, such as 2", {"dim": 2}),
    ("x.npy", npy(np.vstack([X, [0.5, np.inf]])), {}, "remove the row", npy(X)),
    ("x.npy", npy(np.append(X, 0.5)), {"dim": 2}, "trim it", npy(X.ravel())),
    ("x.npy", npy(X.ravel()), {"dim": 3}, "choose another length", {"dim": 2}),
    ("x.npy", npy(beside([1, -1])), {"weights": "3"}, "correct it", npy(beside([1, 2]))),
    ("x.dat", X.tobytes(), {}, "give the length of a vector with --dim and their type", RAW),
    ("x.dat", X.tobytes(), {"dim": 2}, "their type with --dtype", RAW),
    ("x.f64", X.tobytes(), {}, "the length of a vector with --dim", {"dim": 2}),
    ("x.dat", X.tobytes(), {"dim": 2, "dtype": "float"}, "give float32 or float64", RAW),
    ("x.dat", X.tobytes(), {"dim": 2, "dtype": "real"}, "try float32, float64", RAW),
    ("x.dat", TEXT, RAW, "leave out --dtype", {}),
    ("x.fvecs", fvecs(ROWS[0], [1], [1, 2, 3]), {}, "must have one length", fvecs(*ROWS)),
    ("x.h5", h5(a=X + 1, b=X), {}, "choose one with --dataset", {"dataset": "b"}),
    ("x.h5", h5(a=X + 1, b=X), {"dataset": "c"}, "'b' (2 x 2)", {"dataset": "b"}),
    ("x.h5", h5({"type": "sparse"}, train=[0, 1]), {}, "save dense vectors", h5(train=X)),
    ("x.h5", FILLED, {}, "leave its column out with --columns", {"columns": "1-2"}),
    (
        "x.h5",
        h5(attributes={"valid_max": 4.0}, x=X),
        {},
        "correct the marks",
        h5(attributes={"valid_max": 5.0}, x=X),
    ),
    (
        "x.h5",
        h5(attributes={"scale_factor": [0.5, 0.5]}, x=2 * X),
        {},
        "correct that attribute",
        h5(attributes={"scale_factor": 0.5}, x=2 * X),
    ),
    ("x.arff", "@relation r\n@attribute a real\n@data\n{0 1}\n", {}, "save it as CSV", TEXT),
]


@pytest.mark.parametrize(
    ("name", "contents", "options", "advice", "followed"),
    CASES,
    ids=[f"{case[0]}: {case[3]}" for case in CASES],
)
def test_advice_on_an_input(save, name, contents, options, advice, followed):
    assert advice in refusal(save(name, contents), **options)
    if isinstance(followed, dict):
        assert rows_of(name, **followed) == ROWS
    else:
        assert rows_of(save(name, followed), **options) == ROWS


def test_a_frame_is_saved_with_one_level_of_labels(save):
    frame = pd.DataFrame(X, columns=pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")]))
    frame.to_hdf("x.h5", key="frame")
    assert "one level of distinct column labels" in refusal("x.h5")
    frame.droplevel(0, axis=1).to_hdf("x.h5", key="frame", mode="w")
    assert rows_of("x.h5") == ROWS


@pytest.mark.parametrize(
    ("text", "advice", "followed", "codewords"),
    [
        ("2 3\n1.5 2.5\n3.5 4.5\n", "correct its first line", "2 2\n1.5 2.5\n3.5 4.5\n", ROWS),
        ("2 3\n1.5 2.5\n", "with a decimal point", "2.0 3\n1.5 2.5\n", [[2, 3], ROWS[0]]),
    ],
)
def test_advice_on_a_codec2_table(save, text, advice, followed, codewords):
    with pytest.raises(InputError, match=advice):
        vqdesign.load_code(save("c.txt", text))
    assert vqdesign.load_code(save("c.txt", followed)).codebook.tolist() == codewords


DIAGONALS = '{"means": [[0, 0], [0, 0]], "%s": [[1, 2], [3, 4]]}'
MATRICES = '{"means": [[0, 0], [0, 0]], "covariances": [[[1, 0], [0, 2]], [[3, 0], [0, 4]]]}'


@pytest.mark.parametrize(
    ("text", "advice", "followed"),
    [
        (DIAGONALS % "covariances", "name the diagonals variances", DIAGONALS % "variances"),
        (DIAGONALS % "covariances", "give a matrix for each component", MATRICES),
        (DIAGONALS % "sigmas", "the keys are .*variances", DIAGONALS % "variances"),
        (MATRICES.replace("{", '{"means": 1, '), "give each once", MATRICES),
    ],
)
def test_advice_on_a_mixture(save, text, advice, followed):
    with pytest.raises(InputError, match=advice):
        vqdesign.source(f"mixture:{save('m.json', text)}")
    source = vqdesign.source(f"mixture:{save('m.json', followed)}")
    assert source.variances == pytest.approx([2, 3])


@pytest.mark.parametrize(
    ("output", "status", "advice", "followed"),
    [
        ("folder.csv", 1, "name a file in it", "folder.csv/c.csv"),
        ("new/c.csv", 1, "create it first", "new/c.csv"),
        ("c.xyz", 2, "use .csv", "c.csv"),
        ("x.csv", 1, "another file", "c.csv"),
    ],
)
def test_advice_on_an_output(run, save, output, status, advice, followed):
    save("x.csv", TEXT)
    Path("folder.csv").mkdir()
    assert advice in run("design", "x.csv", "-k", 2, "-o", output, status=status).stderr
    Path("new").mkdir()
    run("design", "x.csv", "-k", 2, "-o", followed)
    assert rows_of(followed) == ROWS


def test_indices_that_are_not_packed_are_read_without_a_format(run, save):
    command = "decode", save("i.npy", npy(np.int32([0, 1]))), "--codebook", save("c.csv", TEXT)
    assert "leave out --format" in run(*command, "--format", "packed-lsb", status=1).stderr
    assert run(*command).stdout == TEXT
