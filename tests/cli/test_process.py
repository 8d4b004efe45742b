"""What only a real process shows: imports, pipes, terminals and signals."""

import os
import pty
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import pytest

import vqdesign
from vqdesign.cli.main import COMMANDS

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(vqdesign.__file__).parents[1])}
PROGRESS = "Compiling", "["  # a slow first run says these
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": ENVIRONMENT, "text": True}


@pytest.fixture(autouse=True)
def square(save, run):
    run("design", save("x.csv", "0,0\n0,2\n10,0\n10,2\n"), "-k", 2)  # leaves the kernels compiled


def shell(line):
    script = f'vqdesign() {{ "{sys.executable}" -m vqdesign "$@"; }}; set -o pipefail; {line}'
    return subprocess.run(["bash", "-c", script], **PIPES)


def python(script, **settings):
    return subprocess.Popen([sys.executable, "-c", script], **{**PIPES, **settings})


def test_help_lists_the_commands_in_order_and_loads_nothing_heavy(run):
    script = "import sys; from vqdesign.cli.main import cli; cli(['-h'], standalone_mode=False)\n"
    shown, loaded = python(script + "print(*sys.modules, file=sys.stderr)").communicate()
    assert [line.split()[0] for line in shown.split("Commands:\n")[1].splitlines()] == [*COMMANDS]
    assert not {"numpy", "numba", "h5py", "pyarrow", "tqdm"} & set(loaded.split())
    assert run("--version").stdout == f"vqdesign {vqdesign.__version__}\n"


def test_a_quiet_design_of_text_loads_only_what_it_needs():
    script = "import sys; from vqdesign.cli.main import cli\n"
    script += "cli(['design', 'x.csv', '-k2', '-q'], standalone_mode=False); print(*sys.modules)"
    loaded = set(python(script).communicate()[0].split())
    assert "llvmlite" in loaded and not {"numba", "h5py", "pandas", "tqdm"} & loaded
    unused = "proof", "check", "streaming", "distributions", "network", "paper"
    assert not {f"vqdesign.{package}" for package in unused} & loaded


def test_standard_input_process_substitution_and_descriptors():
    line = "head -1 x.csv | vqdesign design /dev/stdin <(tail -3 x.csv | gzip) -k 2 -q"
    done = shell(f"echo kept > c; {line} -o /dev/stdout --report /dev/null >> c; cat c")
    assert (done.stdout, done.stderr) == ("kept\n0.0,1.0\n10.0,1.0\n", "")


@pytest.mark.parametrize("line", ["x.csv >> x.csv", "- -o x.csv < x.csv"])
def test_a_redirection_does_not_hide_an_input(line):
    before = Path("x.csv").read_bytes()
    done = shell(f"vqdesign design -k 2 {line}")
    assert done.returncode == 1 and "would overwrite" in done.stderr
    assert Path("x.csv").read_bytes() == before


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_silent(unbuffered):
    np.save("x.npy", np.random.default_rng(0).normal(size=(600, 40)))
    done = shell(f"PYTHONUNBUFFERED={unbuffered} vqdesign design x.npy -k 500 | head -1")
    stderr = [line for line in done.stderr.splitlines() if not line.startswith(PROGRESS)]
    assert (done.returncode, stderr, done.stdout.count("\n")) == (141, [], 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    done = shell("vqdesign design x.csv -k 2 > /dev/full")
    message = "Error: standard output: cannot be written: No space left on device\n"
    assert (done.returncode, done.stderr) == (1, message)


STUCK = """
import signal, sys, vqdesign
from numba import njit
from vqdesign.cli.main import main
from vqdesign.formats.output import writing

@njit("int64(int64)", nogil=True)
def spin(x):
    while x:
        x = x * 3 % 7
    return x

def design(*arguments, **settings):
    with writing("c.csv") as file:
        file.write(b"half")
        print(flush=True)
        spin(1)

signal.signal(signal.SIGINT, signal.default_int_handler)
vqdesign.design, sys.argv[1:] = design, ["design", "x.csv", "-k2", "-q"]
main()
"""


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_an_endless_kernel_and_leaves_no_file(stop, status):
    with python(STUCK) as process:
        try:
            process.stdout.readline()
            time.sleep(0.2)
            assert len(list(Path().iterdir())) == 2
            process.send_signal(stop)
            assert (process.wait(20), process.stderr.read()) == (status, "")
        finally:
            process.kill()
    assert [path.name for path in Path().iterdir()] == ["x.csv"]


SLOW = """
import time
from vqdesign import progress
from vqdesign.cli.job import Job

job = Job(None, quiet={quiet})
with job.running(None), progress.task("polish", 4) as task:
    for step in range(4):
        progress.listener().compiling("a.module:_walk", 4 - step).close()
        time.sleep(0.2)
        task.advance(note="lower")
job.finish({{"distortion": 1.5, "notes": ["[red]as typed"]}})
"""


def on_a_terminal(script):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    shown = b""
    with python(script, stderr=theirs), open(ours, "rb", 0) as screen:  # noqa: PTH123
        os.close(theirs)
        with suppress(OSError):  # how Linux tells that the other end has closed
            while more := screen.read(4096):
                shown += more
    return shown.decode()


def test_a_report_wraps_to_the_terminal_under_its_label():
    script = "from vqdesign.cli.report import show_report; show_report({'notes': ['word ' * 20]})"
    lines = click.unstyle(on_a_terminal(script)).splitlines()
    assert lines == ["note  " + " ".join(["word"] * 15), " " * 6 + " ".join(["word"] * 5)]


def test_bars_show_on_a_terminal_only():
    shown = on_a_terminal(SLOW.format(quiet=False))
    assert "polish: " in shown and "lower" in shown and "[red]as typed" in shown
    logged = python(SLOW.format(quiet=False)).communicate()[1]
    assert "1.5 mean squared error per vector" in logged and not {"\r", "\x1b"} & set(logged)
    assert "compiling: kernel 3 (walk), about 2 to go" in shown
    assert shown.count("Compiling") == logged.count("Compiling") == 1
    assert on_a_terminal(SLOW.format(quiet=True)) == ""
