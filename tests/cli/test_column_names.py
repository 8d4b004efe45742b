"""A code is matched to vectors by the names of their columns."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vqdesign
from vqdesign import InputError
from vqdesign.formats.names import as_names, column_order

NAMES, OTHER = list("abcd"), list("cadb")  # this order is not its own inverse
X = pd.DataFrame(
    np.random.default_rng(0).integers(0, 99, (60, 4)) * [1, 2, 4, 8] / 8, columns=NAMES
)
KINDS = [
    "design -k 4",
    "design -k 4 --split 2",
    "design -k 4 --residual 2 --beam 2",
    "design -k 2 --split 2 --residual 2",
    "design -k 4 --column-weights 90,9,1,1",
    "design -k 4 --step 1",
    "network channel -k 4 --ber 0.01",
]


@pytest.fixture
def out(run):
    X.to_csv("x.csv", index=False)
    X[OTHER].to_csv("other.csv", index=False)
    X.set_axis(list("pqrs"), axis=1).to_csv("renamed.csv", index=False)
    np.save("x.npy", X.to_numpy())

    def invoke(command, status=0, **more):
        result = run(*command.split(), "-q", status=status, **more)
        return result.stderr if status else result.stdout

    return invoke


@pytest.mark.parametrize("labels", [[0, 1], ["x1", "X2"], ["400.5", "410"], ["", ""], None])
def test_headings_that_only_number_the_columns_are_no_names(labels):
    assert as_names(labels) is None


def test_case_counts_only_where_it_tells_columns_apart():
    assert column_order(("B", "a"), ("A", "b"), "x", "y") == [1, 0]
    assert column_order(("A", "a"), ("a", "A"), "x", "y") == [1, 0]
    assert column_order(("a", "a"), ("A", "A"), "x", "y") is None
    with pytest.raises(InputError, match="rename them"):
        column_order(("a", "a", "b"), ("a", "b", "a"), "x", "y")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_code_is_matched_by_name(out, kind):
    out(f"{kind} x.csv -o c.h5")
    out("export c.h5 -o copy.h5")
    for command in ("encode", "evaluate"):
        right = out(f"{command} x.npy --codebook c.h5")
        assert out(f"{command} other.csv --codebook copy.h5") == right
        assert out(f"{command} - --codebook c.h5", stdin=Path("other.csv").read_text()) == right
        assert out(f"{command} other.csv --codebook -", stdin=Path("c.h5").read_bytes()) == right
        assert "--by-position" in out(f"{command} renamed.csv --codebook c.h5", 1)
        assert out(f"{command} renamed.csv --codebook c.h5 --by-position") == right
    report = json.loads(out("export c.h5 -o c.h --ctype double --data other.csv --report -"))
    assert report["distortion"] == float(right)
    assert out("encode other.csv x.csv --codebook c.h5") == 2 * out("encode x.npy --codebook c.h5")


def test_a_codebooks_header_names_its_columns(out, save):
    save("c.csv", "a,b\n0.5,10.5\n10.5,0.5\n")
    save("ba.csv", "b,a\n10,0\n11,1\n0,10\n1,11\n")
    assert out("encode ba.csv --codebook c.csv").split() == list("0011")
    assert out("encode ba.csv --columns b,a --codebook c.csv").split() == list("0011")
    save("wide.csv", "b,z,a\n10,3.5,0\n0,2.5,10\n")
    assert "choose those with --columns" in out("encode wide.csv --codebook c.csv", 1)
    assert out("encode wide.csv --codebook c.csv --columns b,a").split() == list("01")
    save("stage.csv", "b,a\n0.0,0.0\n0.5,-0.5\n")
    code = vqdesign.load_code(["c.csv", "stage.csv"], dim=2)
    assert (code.columns, code.tables[1][1].tolist()) == (("a", "b"), [-0.5, 0.5])


def test_a_side_without_names_is_matched_by_position(out):
    X.set_axis(["x1", "x2", "x3", "x4"], axis=1).to_csv("axes.csv", index=False)
    out("design axes.csv -k 4 -o axes.h5")
    out("design x.npy -k 4 -o bare.h5")
    out("design x.csv -k 4 -o c.h5")
    assert Path("axes.h5").read_bytes() == Path("bare.h5").read_bytes()
    right = out("encode x.csv --codebook c.h5")
    assert out("encode axes.csv --codebook c.h5") == right
    assert out("encode renamed.csv --codebook bare.h5") == right


def test_inputs_without_names_among_reordered_ones_are_ambiguous(out):
    out("design x.csv -k 4 -o c.h5")
    right = out("evaluate x.csv x.npy --codebook c.h5")
    for inputs in ("x.npy other.csv", "other.csv x.npy"):
        assert "give each input a header" in out(f"evaluate {inputs} --codebook c.h5", 1)
    assert out("evaluate other.csv x.csv --codebook c.h5") == right


@pytest.mark.parametrize("shape", ["", "--split 2", "--column-weights 9,1,1,1"])
def test_a_certificate_verifies_in_any_order(out, shape):
    out(f"design x.csv -k 2 {shape} -o c.h5 --epsilon 9 --certificate p")
    out("verify other.csv --certificate p --codebook c.h5")
    out("certify other.csv --codebook c.h5 --epsilon 9 --certificate q")
    for data in ("x.csv", "x.npy", "other.csv", "renamed.csv --by-position"):
        out(f"verify {data} --certificate q")
    assert "the certificate has 'a'" in out("verify renamed.csv --certificate q", 1)


def test_repeats_with_fractional_weights_verify_in_any_order(out):
    rows = pd.concat([X.assign(w=0.1), X.assign(w=0.7)])
    rows.to_csv("w.csv", index=False)
    rows[["w", *OTHER]].to_csv("v.csv", index=False)
    out("design w.csv --weights w -k 2 --epsilon 9 --certificate p")
    assert json.loads(out("verify v.csv --weights w --certificate p --report -"))["verified"]


@pytest.mark.parametrize("shape", ["", "--split 2", "--residual 2", "--column-weights 90,9,1,1"])
def test_init_is_matched_by_name(out, shape):
    out(f"design x.csv -k 4 {shape} -o c.h5")
    before = float(out("evaluate x.csv --codebook c.h5"))
    made = out("design other.csv -k 4 --init c.h5 -o new.h5 --validate x.csv --report -")
    report, after = json.loads(made), float(out("evaluate x.csv --codebook new.h5"))
    assert report["distortion"] == after == report["held_out_distortion"] <= before * (1 + 1e-12)
    assert list(vqdesign.load_code("new.h5").columns) == (NAMES if "split" in shape else OTHER)


def test_fixed_codewords_follow_the_order_of_the_vectors(out, save):
    save("fix.csv", "a,b,c,d\n1.0,2.0,3.0,4.0\n")
    assert "3.0,1.0,4.0,2.0" in out("design other.csv -k 3 --fix fix.csv").split()


def test_column_weights_that_could_follow_either_order_must_be_named(out):
    out("design x.csv -k 4 -o c.h5")
    right = out("evaluate x.csv --codebook c.h5 --column-weights 90,9,2,1")
    command = "evaluate other.csv --codebook c.h5 --column-weights"
    assert "name each, as in 'a=2,b=1'" in out(f"{command} 90,9,2,1", 1)
    assert "need one for each of 'a', 'b', 'c', 'd'" in out(f"{command} a=90,b=9", 1)
    assert out(f"{command} d=1,a=90,c=2,b=9") == right
    bare = "design x.npy -k 4 --column-weights"
    assert "list the weights in order" in out(f"{bare} a=90,b=9,c=2,d=1", 1)
    assert out(f"{bare} 90,9,2,1") == out("design x.csv -k 4 --column-weights d=1,a=90,c=2,b=9")


@pytest.mark.parametrize(
    "command",
    ["design -k 2 x.csv", "curve --sizes 2 x.csv --validate", "metric nearest x.csv --queries"],
)
def test_two_sets_are_matched_by_name(out, command):
    right = out(f"{command} x.npy")
    assert out(f"{command} other.csv") == right
    assert "--by-position" in out(f"{command} renamed.csv", 1)
    assert out(f"{command} renamed.csv --by-position") == right


def test_queries_may_name_their_own_columns_and_search_a_code(out):
    right = out("metric nearest x.csv --queries x.npy")
    assert out("metric nearest x.csv --queries renamed.csv --query-columns p,q,r,s") == right
    assert out("metric nearest x.csv --queries other.csv --query-columns 1-4") == right
    out("design x.csv -k 4 -o c.h5")
    assert out("metric nearest c.h5 --queries other.csv") == out("encode x.npy --codebook c.h5")


def test_a_streamed_set_is_matched_by_name(out, small):
    rows = pd.DataFrame(
        np.random.default_rng(1).normal(size=(9000, 4)) * X.std().values, columns=NAMES
    )
    rows[OTHER].to_csv("big.csv", index=False)
    np.save("records.npy", rows[OTHER].to_records(index=False))
    np.save("big.npy", rows.to_numpy())
    out("design x.csv -k 4 -o c.h5")
    for name in ("big.npy", "big.csv", "records.npy"):
        report = json.loads(out(f"evaluate {name} --codebook c.h5 --report -"))
        assert report["streamed"]
        assert report["distortion"] == vqdesign.evaluate(rows, "c.h5").distortion
    assert vqdesign.evaluate(vqdesign.files("big.csv"), "c.h5").distortion == report["distortion"]


@pytest.mark.parametrize(
    "names", [["a", "b"], ["sepal length", "b c"], ["#a", 'b,"c"'], ["=1+1", "温度"]]
)
def test_decoding_names_the_columns(out, save, names):
    words = pd.DataFrame([[0.5, 10.5], [10.5, 0.5]], columns=names)
    vqdesign.save_code("c.h5", words)
    save("i.csv", "1\n0\n")
    assert out("decode i.csv --codebook c.h5 --no-header") == "10.5,0.5\n0.5,10.5\n"
    for name in ("y.csv", "y.tsv", "y.h5"):
        out(f"decode i.csv --codebook c.h5 -o {name}")
        assert vqdesign.design(vqdesign.files(name), 1).code.columns[1] == names[1]
        assert out(f"encode {name} --codebook c.h5") == "1\n0\n"
    assert not pd.read_csv("y.csv").columns[0].startswith("=")


def test_a_network_matches_each_role(out):
    out("network remote x.csv -k 2 --target c,d -o c.h5 --epsilon 99 --certificate p")
    right = out("evaluate x.csv --codebook c.h5")
    assert out("evaluate other.csv --codebook c.h5 --columns b,a --target d,c") == right
    assert out("evaluate renamed.csv --codebook c.h5 --by-position") == right
    assert "--by-position" in out("evaluate renamed.csv --codebook c.h5 --target r,s", 1)
    assert vqdesign.evaluate(X[["b", "a"]], "c.h5", target=X[["d", "c"]]).distortion == float(right)
    out("verify other.csv --certificate p --codebook c.h5 --columns b,a")
    out("encode other.csv --codebook c.h5 -o i.csv")
    assert out("decode i.csv --codebook c.h5").startswith("c,d\n")


def test_dataframes_are_matched_by_name(save):
    result, other = vqdesign.design(X, 4, epsilon=9), X[OTHER]
    vqdesign.save_code("c.h5", result)
    right = vqdesign.encode(X.to_numpy(), result.codebook)
    for code in (result, result.code, "c.h5", pd.DataFrame(result.codebook, columns=NAMES)):
        assert np.array_equal(vqdesign.encode(other, code), right)
        assert vqdesign.evaluate(pa.table(other), code).distortion == result.distortion
    assert np.array_equal(list(vqdesign.encode_blocks([X, other], result.codebook))[1], right)
    assert vqdesign.verify(other, result.certificate).distortion == result.distortion
    assert vqdesign.export(result, "npy", data=other).distortion == result.distortion
    assert vqdesign.nearest(X, other).indices.tolist() == list(range(len(X)))
    curve = vqdesign.curve(X, [2], validate=other).report()["points"][0]
    assert curve["held_out_distortion"] == curve["distortion"]
    reordered = [vqdesign.reorder(result, rows, ber=0.1) for rows in (X, other)]
    assert reordered[0].distortion == reordered[1].distortion
    assert reordered[1].code.columns == tuple(NAMES)
    weights = pd.Series([1, 2, 3, 4], OTHER)
    assert vqdesign.design(X, 2, column_weights=weights).code.column_weights.tolist() == [
        2,
        4,
        1,
        3,
    ]
    renamed = X.set_axis(list("pqrs"), axis=1)
    with pytest.raises(InputError, match="passing an array"):
        vqdesign.encode(renamed, result)
    assert np.array_equal(vqdesign.encode(renamed.to_numpy(), result), right)


@pytest.mark.parametrize("stored", ["[", '["a"]'])
def test_damaged_names_are_refused(out, stored):
    out("design x.csv -k 2 -o c.h5")
    with h5py.File("c.h5", "r+") as file:
        file.attrs["column_names"] = stored
    assert "c.h5: is damaged" in out("encode x.csv --codebook c.h5", 1)


@pytest.mark.parametrize("heading", ["sample_weight", "Weights", "SampleWeight", "row weight"])
def test_a_column_headed_as_weights_is_no_coordinate(run, save, heading):
    name = save("x.csv", f"height,body_weight,{heading}\n0.5,2.5,3\n4.5,6.5,1\n")
    refusal = run("design", name, "-k", 1, status=1).stderr
    advised = refusal.split("give ")[1].split(",")[0].split()
    assert run("design", name, "-k", 1, *advised).stdout == "1.5,3.5\n"
    with pytest.raises(InputError, match="could be the rows' weights"):
        vqdesign.design(pd.read_csv(name), 1)


@pytest.mark.parametrize(
    "remark, separator", [("# made today", " "), ("% made today, by hand", ",")]
)
def test_a_remark_does_not_name_the_columns(run, save, remark, separator):
    rows = "0.5,9.5\n9.5,0.5\n"
    remarked = save("remarked.txt", f"{remark}\n{rows.replace(',', separator)}")
    later = save("later.txt", "# made later\n" + rows.replace(",", " "))
    named = save("named.csv", "a,b\n" + rows)
    for training in (named, remarked):
        run("design", training, "-k", 2, "-o", "c.h5")
        for name in (remarked, later, named):
            assert run("encode", name, "--codebook", "c.h5").stdout == "0\n1\n"
    assert run("decode", save("i.txt", "0\n1\n"), "--codebook", "c.h5").stdout == rows
    # The true names outrank a remark, so the last file is put in their order.
    swapped = save("swapped.csv", "b,a\n9.5,0.5\n0.5,9.5\n")
    encoded = run("encode", remarked, named, swapped, "--codebook", "c.h5")
    assert encoded.stdout == "0\n1\n" * 3


def test_a_header_from_savetxt_still_orders_the_columns(run):
    rows = np.array([[0.5, 9.5], [9.5, 0.5]])
    for header in ("a b", "b a", "b c"):
        np.savetxt(f"{header}.txt", rows if header == "a b" else rows[:, ::-1], header=header)
    run("design", "a b.txt", "-k", 2, "-o", "c.h5")
    assert run("encode", "b a.txt", "--codebook", "c.h5").stdout == "0\n1\n"
    assert "--by-position" in run("encode", "b c.txt", "--codebook", "c.h5", status=1).stderr


@pytest.mark.parametrize("scenario", ["side-info --side 3", "remote --target 3"])
def test_a_remark_does_not_name_a_networks_columns(out, scenario):
    rows = X.to_numpy()[:, :3] + 0.01
    np.savetxt("remarked.txt", rows, header="made by hand")
    np.savetxt("later.txt", rows, header="from the lab")
    pd.DataFrame(rows, columns=list("abs")).to_csv("named.csv", index=False)
    files = "remarked.txt", "later.txt", "named.csv"
    for training in files[::2]:
        out(f"network {scenario} {training} -k 2 -o c.h5")
        for command in ("encode", "evaluate"):
            assert len({out(f"{command} {name} --codebook c.h5") for name in files}) == 1


@pytest.mark.parametrize("design", [KINDS[0], KINDS[-1], "network remote -k 2 --target d"])
@pytest.mark.parametrize("command", ["encode", "evaluate"])
def test_a_mismatch_of_columns_names_the_file(out, design, command):
    out(f"{design} x.csv -o c.h5")
    assert out(f"{command} renamed.csv --codebook c.h5", status=1).startswith("Error: renamed.csv")
