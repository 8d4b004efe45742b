import json

import pytest


@pytest.fixture(autouse=True)
def files(save):
    save("x.csv", "x,w\n0,1\n2,1\n10,2\n")
    save("c.csv", "11\n1\n100\n")


def test_it_prints_the_distortion_or_else_the_report(run):
    arguments = ["evaluate", "x.csv", "--weights", "w", "--codebook", "c.csv"]
    result = run(*arguments)
    assert result.stdout == "1.0\n" and "1 unused" in result.stderr
    assert json.loads(run(*arguments, "--report", "-").stdout)["counts"] == [2, 2, 0]


def test_the_codebook_can_come_from_standard_input(run):
    assert run("evaluate", "c.csv", "--codebook", "-", stdin="11\n1\n100\n").stdout == "0.0\n"
    refused = run("evaluate", "-", "--codebook", "-", status=2)
    assert "can be read only once" in refused.stderr


def test_refusals(run):
    assert (
        "but the vectors have 2" in run("evaluate", "x.csv", "--codebook", "c.csv", status=1).stderr
    )
    assert "none.csv" in run("evaluate", "x.csv", "--codebook", "none.csv", status=1).stderr
    result = run("evaluate", "x.csv", "--codebook", "c.csv", "--report", "c.csv", status=1)
    assert "overwrite" in result.stderr


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("evaluate --codebook", "1.0\n"),
        ("encode --codebook", "0\n0\n"),
        ("design -k 1 --init", "2.0,200.0\n"),
    ],
)
def test_a_codebook_with_its_columns_in_another_order_is_matched(run, save, command, printed):
    save("x.csv", "red,blue\n1,200\n3,200\n")
    save("c.csv", "Blue,Red\n200,2\n")
    assert run(*command.split(), "c.csv", "x.csv").stdout == printed
