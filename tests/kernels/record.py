"""Write the registry of kernels (vqdesign/kernels/*.txt) from the calls that the tests make.

    python -m tests.kernels.record                    # afresh, from the whole suite
    python -m tests.kernels.record tests/search -x    # add what these arguments of pytest call

Run it after a kernel is added, renamed or moved, or is passed other types. Both forms drop the
lines of kernels that are gone.
"""

import os
import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import vqdesign
from vqdesign.kernels.jit import LOG_VARIABLE, Inline, Kernel
from vqdesign.kernels.registry import FIRST_RUNS, SIGNATURES, Form, all_forms

ROOT = Path(__file__).parents[2]
ADVICE = "run `python -m tests.kernels.record`"
TYPICAL_RUNS = {
    "design": "design sample_data/blocks.h5 -k 256",
    "design --epsilon": "design sample_data/colours.csv -k 16 --epsilon 0.05",
}


def logged(log):
    """Return the package's forms in a log, in order. Tests define kernels of their own too."""
    lines = Path(log).read_text(encoding="utf-8").splitlines()
    forms = map(Form.parse, dict.fromkeys(line.split(" ", 1)[1] for line in lines))
    return list(filter(is_current, forms))


def is_current(form):
    """Say whether the package has that kernel and its NamedTuples, with as many items."""

    def fits(kind):
        if isinstance(kind, str):
            return True
        module, _, name = kind[0].partition(":")
        if name:
            fields = getattr(getattr(sys.modules.get(module), name, None), "_fields", ())
            if not module.startswith("vqdesign.") or len(fields) != len(kind) - 1:
                return False
        return all(map(fits, kind[1:]))

    try:
        code = form.name.startswith("vqdesign.") and form.kernel.py_func.__code__
    except LookupError:
        return False
    return code and code.co_argcount == len(form.signature) and all(map(fits, form.signature))


def uncovered(forms):
    """Name the kernels of the package that are neither among `forms` nor called by them."""
    reached = list({form.kernel for form in forms})
    for caller in reached:
        function = caller.py_func
        spaces = [function.__globals__]
        names = function.__code__.co_names
        spaces += [vars(m) for n in names if type(m := function.__globals__.get(n)) is type(sys)]
        for callee in (space.get(name) for space in spaces for name in names):
            if isinstance(callee, Kernel | Inline) and callee not in reached:
                reached.append(callee)
    defined = set()
    for found in pkgutil.walk_packages(vqdesign.__path__, "vqdesign."):
        if b"@kernel" in Path(found.module_finder.find_spec(found.name).origin).read_bytes():
            values = vars(import_module(found.name)).values()
            defined |= {value for value in values if isinstance(value, Kernel)}
    return sorted(kernel.name for kernel in defined.difference(reached))


class RegistryCheck:
    """A pytest plug-in that fails the run if it, or any child process, called an unlisted form."""

    @staticmethod
    def wanted():
        return LOG_VARIABLE not in os.environ

    def __init__(self):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        os.environ[LOG_VARIABLE], self._missing = self._log.name, []

    def pytest_sessionfinish(self, session):
        self._missing = sorted(map(str, set(logged(self._log.name)) - set(all_forms())))
        if self._missing:
            session.exitstatus = session.exitstatus or 1

    def pytest_terminal_summary(self, terminalreporter):
        if self._missing:
            terminalreporter.section(f"FAILED: not in the registry of kernels; {ADVICE}", red=True)
            terminalreporter.line("\n".join(self._missing))


def called_by(*arguments):
    """Run Python, and return its exit status and the forms that it called."""
    with tempfile.NamedTemporaryFile() as log:
        environment = os.environ | {LOG_VARIABLE: log.name}
        done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment)
        return done.returncode, logged(log.name)


def write(forms):
    SIGNATURES.write_text("".join(sorted(f"{form}\n" for form in forms)), encoding="utf-8")


def main(arguments):
    old = set(filter(is_current, all_forms()))
    forms, lines = set(old if arguments else ()), []
    for key, command in TYPICAL_RUNS.items():
        status, called = called_by("-m", "vqdesign", *command.split(), "-q", "-o", os.devnull)
        if status:
            return status
        forms.update(called)
        lines += [f"{key}\t{name}\n" for name in dict.fromkeys(form.name for form in called)]
    FIRST_RUNS.write_text("".join(lines), encoding="utf-8")
    write(forms)  # for the tests that run `vqdesign compile`, which an old line could fail
    # The registry's own tests would load what it lists, and so keep every old line alive.
    others = "--ignore", "tests/kernels/test_registry.py"
    status = 1
    try:
        status, called = called_by("-m", "pytest", "-q", *others, *(arguments or ["-n", "auto"]))
        forms.update(called)
    finally:
        # A test that failed may have stopped short of its kernels.
        write(forms := forms | old if status else forms)
    print(f"{len(forms)} signatures are listed.")
    for name in (unseen := uncovered(forms)):
        print(f"No test called {name}.")
    return status or int(bool(unseen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
