"""One message, worded for Python and for the command line."""

import ast
import copy
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vqdesign
from vqdesign.errors import (
    InputError,
    Message,
    TooManyCodewordsError,
    command,
    either,
    option,
    position,
)
from vqdesign.formats.options import NeedsOption
from vqdesign.wording import quoted


def both(message):
    return str(message), message.command_line


@pytest.mark.parametrize(
    ("marked", "python", "command_line"),
    [
        (option("k"), "k", "-k"),
        (option("side_levels", 8), "side_levels=8", "--side-levels 8"),
        (option("effort", "best"), 'effort="best"', "--effort best"),
        (option("header", True), "header=True", "--header"),
        (position(0), "0", "1"),
        (command("export"), "vqdesign.export()", "`vqdesign export`"),
        (either(f"x[{position(3)}]", f"row {position(3)}"), "x[3]", "row 4"),
    ],
)
def test_marked_text_has_two_wordings(marked, python, command_line):
    assert both(Message(f"<{marked}>")) == (f"<{python}>", f"<{command_line}>")


def wrapped(*names):
    if not names:
        raise InputError(f"lower {option('k')}")
    try:
        wrapped(*names[1:])
    except InputError as error:
        raise InputError(f"{names[0]}: {error}") from None


def test_an_error_keeps_both_wordings_when_wrapped_in_another_thread():
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(wrapped, "lower k.csv", "part 2").exception()
    assert both(error.message) == ("lower k.csv: part 2: lower k", "lower k.csv: part 2: lower -k")
    assert error.args == (str(error),) == (f"{error}",)


@pytest.mark.parametrize(
    "error",
    [InputError(option("k")), TooManyCodewordsError(9, 4), NeedsOption("flat", option("dim"))],
)
def test_an_error_survives_pickling(error):
    for twin in (pickle.loads(pickle.dumps(error)), copy.deepcopy(error)):
        assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))
        assert twin.message.command_line == error.message.command_line != str(error)


@pytest.mark.parametrize("name", ["--effort", "{k}", "`k`", "<a|b>", r"\1", option("k")])
def test_a_users_text_is_never_taken_for_marks(name):
    shown = quoted(name)
    assert both(Message(f"{shown} {option('k')}")) == (f"{shown} k", f"{shown} -k")


def literals(node):
    """Yield the strings in code, less docstrings and the command line's side of `either`."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "either":
        yield from literals(node.args[0])
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from literals(child)


def test_no_message_outside_the_command_line_spells_a_flag():
    package = Path(vqdesign.__file__).parent
    # Dask's own flag is the same from anywhere.
    flag = re.compile(r"(?<![\w-])(--(?!scheduler-file)[a-z]|-[koq]\b)|[Ii]n Python,")
    found = [
        f"{path.relative_to(package)}:{node.lineno}: {node.value}"
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0] not in ("cli", "errors.py")
        for node in literals(ast.parse(path.read_text("utf-8")))
        if flag.search(node.value)
    ]
    assert not found, "use the helpers in errors.py"


ROWS = np.array([[0.0, 1.0], [2.0, 3.0], [4.0, 9.0], [8.0, 7.5]])


@pytest.mark.parametrize(
    ("call", "arguments", "python", "command_line"),
    [
        (lambda: vqdesign.design(ROWS, 9), "design -k 9", "k is 9, but", "-k is 9, but"),
        (
            lambda: vqdesign.curve(ROWS, [9]),
            "curve --sizes 9",
            "the largest of sizes is 9",
            "the largest of --sizes is 9",
        ),
        (
            lambda: vqdesign.design(ROWS, 2, split=3),
            "design -k 2 --split 3 -o c.h5",
            "split: 2",
            "--split: 2",
        ),
        (
            lambda: vqdesign.design(ROWS, 2, method="paper"),
            "design -k 2 --method paper",
            'method="paper" needs epsilon',
            "--method paper needs --epsilon",
        ),
        (
            lambda: vqdesign.design(ROWS, 2, step=2, fix=[[2, 3]]),
            "design -k 2 --step 2 --fix fix.csv",
            "fix[0, 1]: 3.0",
            "--fix, row 1, column 2: 3.0",
        ),
        (
            lambda: vqdesign.files("x.csv", columns="7"),
            "design -k 2 --columns 7",
            "x.csv: columns: has no",
            "x.csv: --columns: has no",
        ),
    ],
)
def test_a_refusal_speaks_the_language_of_its_interface(
    run, save, call, arguments, python, command_line
):
    np.savetxt("x.csv", ROWS, delimiter=",")
    save("fix.csv", "2.0,3.0\n")
    with pytest.raises(InputError, match=f"^{re.escape(python)}"):
        call()
    shown = run(*arguments.split(), "x.csv", status=1).stderr
    assert shown.startswith(f"Error: {command_line}") and "\0" not in shown


def test_python_counts_from_0_and_names_a_frames_column(save):
    x = ROWS.copy()
    x[3, 1] = np.nan
    frame = pd.DataFrame(x, columns=["a", "b"])
    for given, options, where in [
        (x, {}, "x[3, 1]"),
        (frame, {}, "x, row 3, column 'b'"),
        (ROWS, {"validate": x}, "validate[3, 1]"),
    ]:
        with pytest.raises(InputError, match=f"^{re.escape(where)}: nan"):
            vqdesign.design(given, 2, **options)
    with pytest.raises(InputError, match=r"^x, row 7, column 'b'"):
        list(vqdesign.encode_blocks([frame.fillna(0), frame], ROWS))
    with pytest.raises(InputError, match="line 3"):  # as an editor counts
        vqdesign.files(save("x.csv", "a,b\n1.5,2\n3,nan\n"))


def test_advice_differs_by_interface_and_the_saved_file_does_not(run):
    np.savetxt("x.csv", ROWS, delimiter=",")
    result = vqdesign.design(ROWS, 2, epsilon=1e-30)
    assert "ask for epsilon=" in result.advice == result.report()["advice"]
    vqdesign.save_code("python.h5", result)
    given = "x.csv", "-k", 2, "--epsilon", 1e-30, "-o", "command.h5", "--report", "-"
    shown = run("design", *given, status=3)
    assert "ask for --epsilon " in json.loads(shown.stdout)["advice"] in shown.stderr
    assert Path("python.h5").read_bytes() == Path("command.h5").read_bytes()


def test_an_exports_warnings_differ_by_interface(run):
    result = vqdesign.design(ROWS, 2, column_weights=[1, 2])
    (warning,) = vqdesign.export(result, "csv").warnings
    assert "give column_weights when" in warning
    vqdesign.save_code("c.h5", result)
    shown = run("export", "c.h5", "-o", "c.csv", "--report", "-")
    assert "give --column-weights when" in json.loads(shown.stdout)["warnings"][0] in shown.stderr
