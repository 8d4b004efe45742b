"""--cosine and --coarse on the command line."""

import json

import numpy as np
import pytest

ROWS = np.random.default_rng(0).normal(size=(300, 3)) + np.array([1, 0, 0])


def text(rows, header="a,b,c"):
    return header + "\n" + "".join(",".join(map(repr, row)) + "\n" for row in rows.tolist())


def test_a_proof_verifies_from_the_rows_at_any_scale_and_in_any_column_order(run, save):
    save("x.csv", text(ROWS))
    save("tiny.csv", text(ROWS[:, [2, 0, 1]] * 2.0**-700, "c,a,b"))
    proof = "--epsilon", 0.1, "--certificate", "c.vqc"
    run("design", "x.csv", "-k", 4, "--cosine", "-o", "c.h5", *proof, "--plot", "c.png")
    shown = run("verify", "tiny.csv", "--certificate", "c.vqc", "--codebook", "c.h5").stderr
    assert "any 4 codewords of length 1, on the rows scaled to length 1" in shown


def test_a_matrix_file_warns_and_then_needs_the_option_again(run, save):
    save("x.csv", text(ROWS))
    designed = run("design", "x.csv", "-k", 4, "--cosine", "-o", "c.csv", "--report", "-")
    assert "give --cosine when you use it" in designed.stderr
    measured = run("evaluate", "x.csv", "--codebook", "c.csv", "--cosine").stdout
    assert float(measured) == json.loads(designed.stdout)["distortion"]


@pytest.mark.parametrize(
    "command",
    [
        "design z.csv -k 2 --cosine",
        "design - -k 2 --cosine",
        "design x.csv -k 2 --cosine --validate z.csv",
        "design z.csv -k 2 --init c.h5",
        "curve z.csv --sizes 2 --cosine",
        "encode z.csv --codebook c.h5",
        "evaluate - --codebook c.h5",
        "certify z.csv --codebook c.h5 --epsilon 0.1",
        "export c.h5 -o c.h --data z.csv",
    ],
)
def test_a_row_of_zeros_is_refused_with_its_line(command, run, save):
    save("x.csv", text(ROWS))
    save("z.csv", zeros := text(np.insert(ROWS, 40, 0, axis=0)))
    run("design", "x.csv", "-k", 2, "--cosine", "-o", "c.h5")
    assert "line 42: is all zeros" in run(*command.split(), status=1, stdin=zeros).stderr


def test_a_streamed_row_of_zeros_is_refused_with_its_row(run, save, small):
    np.save("z.npy", np.insert(np.tile(ROWS, (40, 1)), 9000, 0, axis=0))
    refused = run("design", "z.npy", "-k", 2, "--cosine", status=1)
    assert "z.npy, row 9001: is all zeros" in refused.stderr


@pytest.mark.parametrize("layout", ["packed-lsb", "packed-msb"])
def test_a_packed_coarse_index_fills_whole_bytes(layout, run, save):
    save("x.csv", text(ROWS))
    designed = run("design", "x.csv", "--coarse", 3, "-k", 4, "--split", 3, "-o", "c.h5")
    assert "3 coarse codewords, then 3 parts of 4 codewords" in designed.stderr
    assert "packed in 2 B" in designed.stderr
    code = "--codebook", "c.h5"
    indices = run("encode", "x.csv", *code).stdout
    packed = run("encode", "x.csv", *code, "--format", layout).stdout_bytes
    assert list(packed[::2]) == [int(line[0]) for line in indices.splitlines()]
    decoded = run("decode", "-", *code, "--format", layout, stdin=packed).stdout
    assert decoded == run("decode", "-", *code, stdin=indices).stdout
