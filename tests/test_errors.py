"""One message, worded for Python and for the command line."""

import ast
import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
