"""What is no coordinate never becomes one, and numbers are never left out as text."""

import re

import numpy as np
import pandas as pd
import pytest

import vqdesign
from tests.support.reading import read, refusal, rows_of
from vqdesign.errors import InputError

X = np.random.default_rng(0).normal(size=(40, 2))
IDS = np.arange(100_000, 100_040)
LABELS = np.arange(40) % 3


def advised(message, outcome):
    return re.search(rf"([-\d,]+) {outcome}", message)[1]


def saved(name, frame):
    if name == "x.csv":
        frame.to_csv(name, index=False)
    elif name == "bare.csv":
        np.savetxt(name, frame.to_numpy())
    else:
        np.save(name, frame.to_records(index=False) if name == "x.npy" else frame.to_numpy())
    return name


@pytest.mark.parametrize("name", ["x.csv", "x.npy", "bare.csv", "bare.npy"])
@pytest.mark.parametrize("ids", [IDS, IDS[::-1], np.arange(40) * 7 % 40])
def test_a_row_counter_is_refused_and_each_way_out_works(save, name, ids):
    frame = pd.DataFrame({"a": X[:, 0], "t": ids, "b": X[:, 1]})
    message = refusal(saved(name, frame))
    assert "column 2" in message and "counts the rows" in message
    assert rows_of(name, columns=advised(message, "leaves it out")) == X.tolist()
    assert rows_of(name, columns=advised(message, "keeps it")) == frame.to_numpy().tolist()


@pytest.mark.parametrize(
    "heading", ["id", "ID", "user_id", "userId", "movieid", "Label", "class", "No.", "#", "label_2"]
)
def test_whole_numbers_headed_as_a_label_are_refused(save, heading):
    assert "identifier or a label" in refusal(save("x.csv", f"{heading},a\n2,5\n0,7\n2,9\n"))
    assert rows_of("x.csv", columns="a") == [[5], [7], [9]]
    assert rows_of("x.csv", weights="1") == [[5], [7], [9]]
    assert rows_of(save("x.csv", f"{heading},a\n2.5,5\n")) == [[2.5, 5]]


@pytest.mark.parametrize("heading", ["humid", "grid", "class_size", "y", "count"])
def test_other_whole_numbers_are_coordinates(save, heading):
    assert rows_of(save("x.csv", f"{heading},a\n2,0.5\n0,7\n")) == [[2, 0.5], [0, 7]]


def test_streamed_sets_are_checked_too(save, small):
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    frame = pd.DataFrame({"t": np.arange(len(x)), "a": x[:, 0], "b": x[:, 1]})
    for name in ("x.csv", "bare.npy"):
        with pytest.raises(InputError, match="counts the rows"):
            vqdesign.design(vqdesign.files(saved(name, frame)), 2)


def test_a_codebook_may_count_its_rows(run, save):
    save("c.csv", "".join(f"{i},{i}.5\n" for i in range(9)))
    assert run("encode", save("x.csv", "3,3.4\n"), "--codebook", "c.csv").stdout == "3\n"


def test_a_networks_input_is_checked_but_not_its_side_information(run, save):
    frame = pd.DataFrame({"id": IDS, "a": X[:, 0], "label": LABELS})
    options = "network", "side-info", saved("x.csv", frame), "-k", 2, "--side", "label"
    assert "('id') could be an identifier" in run(*options, "-o", "c.h5", status=1).output


@pytest.mark.parametrize(("name", "values"), [("t", IDS), ("label", LABELS), ("weight", X[:, 0])])
def test_a_frame_is_checked_like_a_file(name, values):
    frame = pd.DataFrame({name: values, "a": X[:, 0], "b": X[:, 1]})
    for call in (lambda x: vqdesign.design(x, 1), lambda x: vqdesign.encode(x, np.eye(3))):
        with pytest.raises(InputError, match=rf"x: column '{name}'.*to_numpy"):
            call(frame)
    assert np.allclose(vqdesign.design(frame.drop(columns=name), 1).codebook, X.mean(axis=0))
    assert np.allclose(vqdesign.design(frame.to_numpy(), 1).codebook, frame.mean())
    if name != "t":  # a counter is refused under any name
        renamed = frame.rename(columns={name: "c"})
        assert np.allclose(vqdesign.design(renamed, 1).codebook, frame.mean())


@pytest.mark.parametrize(
    "cell",
    [
        *["12 kg", "1.5ms", "45°", "3 m/s^2", "¥300", "USD 12", "R$ 5", "<0.5", "1/2", "0x1F"],
        *[
            "1_000",
            "np.float64(1.5)",
            "tensor(3)",
            "x=4",
            "3:7",
            "0.1 0.2",
            "1.5±0.1",
            "POINT (1 2)",
        ],
    ],
)
@pytest.mark.parametrize("gaps", [0, 5])
def test_numbers_in_disguise_are_refused(save, cell, gaps):
    name = save("x.csv", "a,v,b\n" + "1.5,NA,2\n" * gaps + f"1.5,{cell},2\n" * 2)
    assert "column 2 ('v') holds numbers" in refusal(name)
    assert rows_of(name, columns="a,b") == [[1.5, 2]] * (gaps + 2)


def test_numbers_in_disguise_below_many_missing_values(save):
    name = save("x.csv", "a,v\n" + "1.5,NA\n" * 5000 + "1.5,12 kg\n")
    assert "line 5002, column 2" in refusal(name)
    assert rows_of(name, columns="a") == [[1.5]] * 5001


@pytest.mark.parametrize("values", [["1.5", "2"], ["3 kg", "NA"], [b"1.5", b"2"], [1j, 2j]])
def test_numbers_in_disguise_in_records(save, values):
    np.save("x.npy", np.rec.fromarrays([[1.5, 2.5], values, ["a", "b"]], names="a,v,kind"))
    assert "column 2 ('v') holds numbers" in refusal("x.npy")
    assert rows_of("x.npy", columns="a") == [[1.5], [2.5]]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-05-06 12:00:01.5",
        "2024-05-06",
        "01.02.2024",
        "5/6/2024",
        "12:30",
        "S1",
        "001.png",
        "v1.2",
        "1st",
    ],
)
def test_dates_and_names_are_text(save, cell):
    assert rows_of(save("x.csv", "a,v\n" + f"1.5,{cell}\n" * 2)) == [[1.5], [1.5]]


@pytest.mark.parametrize("label", ["0", "+1", "2 qid:7"])
@pytest.mark.parametrize("pairs", ["1:5.0 2:20.0", "1:5 2:20"])
def test_libsvm_is_refused_with_a_conversion_that_works(save, label, pairs):
    message = refusal(save("x.txt", f"{label} {pairs}\n" * 4))
    sklearn = pytest.importorskip("sklearn")
    pytest.importorskip("sklearn.datasets")
    eval(message.split("convert it by ")[1], {"numpy": np, "sklearn": sklearn, "FILE": "x.txt"})
    assert rows_of("x.npy") == [[5, 20]] * 4


ARFF = """% made by hand
@RELATION points
@attribute x NUMERIC
@attribute 'the y' real
@attribute kind {1,50}

@data
0,0,1
% half way
10,2,50
"""


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_arff_leaves_out_what_is_not_declared_numeric(save, end):
    rows, _, notes = read(save("x.arff", ARFF.replace("\n", end)))
    assert rows == [[0, 0], [10, 2]] and "column 3 ('kind')" in notes
    assert rows_of("x.arff", columns="kind,the y") == [[1, 0], [50, 2]]
    assert "sparse" in refusal(save("x.arff", ARFF.replace("0,0,1", "{0 1, 1 2, 2 50}")))


def test_a_counter_with_gaps_is_refused(save):
    frame = pd.DataFrame({"t": IDS, "a": X[:, 0]}).drop([5, 17, 18])
    assert "counts the rows" in refusal(saved("bare.csv", frame))


@pytest.mark.parametrize("step", [1, 2])
def test_a_shuffled_counter_is_found_across_blocks(save, step):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"n": random.permutation(30_000) * step, "a": random.random(30_000)})
    if step == 1:
        assert "('n') counts the rows" in refusal(saved("x.csv", frame))
    else:
        assert rows_of(saved("x.csv", frame)) == frame.to_numpy().tolist()


@pytest.mark.filterwarnings("ignore")
def test_booleans_give_the_same_rows_in_every_format_or_are_refused(save):
    frame = pd.DataFrame({"a": [1.5, 2.5], "on": [True, False]})
    assert "('on') holds numbers that are written as text" in refusal(saved("x.csv", frame))
    assert rows_of("x.csv", columns="a") == [[1.5], [2.5]]
    frame.to_hdf("fixed.h5", key="x")
    frame.to_hdf("table.h5", key="x", format="table")
    for name in (saved("x.csv", frame * 1), saved("x.npy", frame), "fixed.h5", "table.h5"):
        assert rows_of(name) == [[1.5, 1], [2.5, 0]]


def test_booleans_may_be_side_information(run, save):
    frame = pd.DataFrame({"a": X[:, 0], "on": LABELS > 0})
    run("network", "side-info", saved("x.csv", frame), "-k", 2, "--side", "on", "-o", "c.h5")
    assert len(run("encode", "x.csv", "--codebook", "c.h5").stdout.split()) == len(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("layout", "values"),
    [
        *((layout, ["1.5", "2 kg"]) for layout in ("fixed", "table")),
        ("fixed", pd.Series([1.5, 2], dtype=object)),
        ("fixed", [np.ones(3), np.zeros(3)]),
        ("fixed", [[1.5, 2], [3, 4]]),
    ],
)
def test_numbers_in_disguise_in_a_saved_frame(save, layout, values):
    frame = pd.DataFrame({"a": [1.5, 2.5], "v": values, "kind": ["cat", "dog"]})
    frame.to_hdf("x.h5", key="x", format=layout)
    assert "column 2 ('v') holds numbers" in refusal("x.h5")
    frame.drop(columns="v").to_hdf("y.h5", key="x", format=layout)
    assert rows_of("x.h5", columns="a") == rows_of("y.h5") == [[1.5], [2.5]]


def test_matrix_market_is_refused_with_a_conversion_that_works(save):
    text = "%%MatrixMarket matrix coordinate real general\n2 3 2\n1 1 5.5\n2 3 7.5\n"
    call = refusal(save("x.mtx", text)).partition(" by ")[2]
    eval(call, {"numpy": np, "scipy": pytest.importorskip("scipy"), "FILE": "x.mtx"})
    assert rows_of("x.npy") == [[5.5, 0, 0], [0, 0, 7.5]]


@pytest.mark.parametrize(
    ("remark", "rows"),
    [("test code", "5 7\n2 9"), ("no header", "5 7\n2 9"), ("test code", "5\n2")],
)
def test_a_remark_above_whole_numbers_names_no_identifier(save, remark, rows):
    expected = [list(map(int, line.split())) for line in rows.splitlines()]
    assert rows_of(save("x.txt", f"# {remark}\n{rows}\n")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "# id value\n5 7\n2 9\n",
        "# width class\n5 7\n2 9\n",
        "# x code\n5 7\n2 9\n",
        "# width code\n5.5 7\n2.5 9\n",
        "test code\n5 7\n2 9\n",
    ],
)
def test_a_comment_that_reads_as_a_header_still_shows_an_identifier(save, text):
    assert "could be an identifier" in refusal(save("x.txt", text))
