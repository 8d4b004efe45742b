"""The help, suggestions for a mistyped command, and completion in real shells."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from man.generate import pages, walk
from vqdesign.cli.help import Command
from vqdesign.cli.main import cli

COMMANDS = {path[1:]: each for path, each in walk(cli) if not isinstance(each, click.Group)}


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_option_is_explained_once_in_a_short_list(run, path):
    command, shown = COMMANDS[path], run(*path, "--help").stdout
    options = [each for each in command.params if isinstance(each, click.Option)]
    listed = re.findall(r"(?m)^  (?:-\w, )?(--?[a-z][\w-]*)", shown[shown.index("\nOptions:") :])
    assert sorted(listed) == sorted([*(max(each.opts, key=len) for each in options), "--help"])
    assert all(each.help for each in options)
    assert isinstance(command, Command) or len(options) < 6
    assert max(section.count("\n  -") for section in shown.split("\n\n")) <= 12


def test_the_help_and_the_man_page_have_the_same_headings(run):
    headings = re.findall(r"(?m)^(\w.*):$", run("design", "-h").stdout)
    assert headings[:2] == ["Options", "Kind of code"]
    assert headings[1:] == re.findall(r"(?m)^\.SS (.*)", pages()["vqdesign-design.1"])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("desing", "design"), ("network chanel", "channel"), ("metric kcentre", "kcenter")],
)
def test_a_mistyped_command_gets_a_suggestion(run, typed, meant):
    assert re.search(f"Did you mean.*'{meant}'", run(*typed.split(), status=2).stderr)


# Each loads the completion as the manual says, and prints what a tab after $LINE offers.
SHELLS = {
    "bash": (
        ["--norc"],
        'eval "$(_VQDESIGN_COMPLETE=bash_source vqdesign)"; COMP_WORDS=($LINE); '
        "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _vqdesign_completion vqdesign; "
        'printf "%s\\n" "${COMPREPLY[@]}"',
    ),
    "zsh": (
        ["-f"],
        'autoload compinit; compinit -uD; eval "$(_VQDESIGN_COMPLETE=zsh_source vqdesign)"; '
        # These two work only at a prompt, so print the array that each is given.
        "compadd() { print -l -- ${(P)@[-1]} }; _describe() { print -l -- ${(P)@[-2]} }; "
        "words=(${=LINE}); CURRENT=$#words; $_comps[vqdesign]",
    ),
    "fish": (
        ["--no-config"],
        '_VQDESIGN_COMPLETE=fish_source vqdesign | source; complete -C "$LINE"',
    ),
}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("de", {"design", "decode"}),
        ("network ch", {"channel"}),
        ("design x.csv --eff", {"--effort"}),
        ("design --effort b", {"best"}),
        ("design --source la", {"laplacian"}),
    ],
)
def test_a_shell_completes(tmp_path, shell, line, offered):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    program = tmp_path / "vqdesign"
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m vqdesign "$@"')
    program.chmod(0o755)
    environment = os.environ | {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "HOME": str(tmp_path),
        "LINE": f"vqdesign {line}",
    }
    flags, script = SHELLS[shell]
    command = [shell, *flags, "-c", script]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert set(re.findall(r"(?m)^[\w-]+", done.stdout)) == offered, done.stderr
