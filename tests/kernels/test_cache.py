import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from vqdesign.kernels import cache, target
from vqdesign.kernels.jit import LOG_VARIABLE
from vqdesign.kernels.loader import MachineCode

SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from vqdesign.kernels.jit import kernel

@kernel
def double(x):
    return 2 * x[0]

@kernel
def quadruple(x):
    return 2 * double(x)

@kernel
def second(x):
    return x.reshape(-1)[1]

def fork_during_a_compile():
    import os, signal, threading
    from vqdesign.kernels import internals

    begun, forked, finish = threading.Event(), threading.Event(), internals._machine_code

    def slowly(module):
        begun.set()
        forked.wait(0.2)
        return finish(module)

    internals._machine_code = slowly
    threading.Thread(target=double, args=[floats]).start()
    begun.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(double(ints))
    forked.set()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def upgrade():
    script = Path(__file__)
    script.write_text(script.read_text().replace("2 * x[0]", "5 * x[0]"))

ints, floats = np.array([3]), np.array([1.25])
print(*(eval(call) for call in sys.argv[1:]), "numba" in sys.modules)
"""
CODE = MachineCode(b"code", False)


@pytest.fixture
def start(tmp_path):
    """Each job prints its results, and whether it had to import the compiler."""
    (tmp_path / "script.py").write_text(SCRIPT)
    settings = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), LOG_VARIABLE: ""}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)

    def popen(*values, environment=(), **more):
        command = [sys.executable, tmp_path / "script.py", *values]
        more["env"] = settings | dict(environment)
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **more)

    return popen


def test_jobs_share_a_cache_and_survive_its_damage(start, tmp_path):
    jobs = [start("double(ints)"), start("double(floats)")]
    assert [job.communicate()[0] for job in jobs] == ["6 True\n", "2.5 True\n"]
    assert start("double(ints)", "double(floats)").communicate()[0] == "6 2.5 False\n"
    one, other = (tmp_path / "cache").rglob("*.code")
    sound = one.read_bytes()
    one.write_bytes(sound[:-200] + bytes(200))
    other.write_bytes(sound)
    assert start("double(ints)", "double(floats)").communicate()[0] == "6 2.5 True\n"


def test_a_child_forked_while_a_thread_compiles_can_compile(start):
    assert start("fork_during_a_compile()").communicate()[0] == "6 True\n"


def test_kernels_compile_though_the_user_has_switched_numba_off(start):
    job = start("quadruple(ints)", "second(ints.repeat(2))", environment={"NUMBA_DISABLE_JIT": "1"})
    assert job.communicate()[0] == "12 3 True\n"


def test_a_session_that_outlives_an_upgrade_leaves_no_old_code_for_the_new_version(start):
    assert start("upgrade() or double(ints)").communicate()[0] == "6 True\n"
    assert start("double(ints)").communicate()[0] == "15 True\n"


def test_a_full_disk_costs_only_the_cache(start, tmp_path):
    job = start(
        "double(ints)", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert job.communicate()[0] == "6 True\n"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_callees_and_reshapes_are_cached_whole_until_the_source_changes(start, tmp_path):
    calls = "quadruple(ints)", "second(np.array([[4], [5]]))"
    assert start(*calls).communicate()[0] == "12 5 True\n"
    assert start(*calls).communicate()[0] == "12 5 False\n"
    (tmp_path / "script.py").write_text(SCRIPT.replace("2 * x[0]", "3 * x[0]"))
    assert start(calls[0]).communicate()[0] == "18 True\n"


def test_code_that_checks_bounds_has_its_own_entry(start):
    assert start("double(ints[:0])", environment={"NUMBA_BOUNDSCHECK": "0"}).communicate()[0]
    job = start("double(ints[:0])", environment={"NUMBA_BOUNDSCHECK": "1"}, stderr=subprocess.PIPE)
    assert "IndexError" in job.communicate()[1]


@pytest.fixture
def slot(monkeypatch, tmp_path):
    """Returns a slot as a new process would find it."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "SHIPPED", tmp_path / "shipped")
    for name in ("_platform", "_compiler_version"):
        monkeypatch.setattr(cache, name, getattr(cache, name).__wrapped__)
    return lambda: cache.Slot(cache.folder, ("int64",))


@pytest.mark.parametrize(
    ("name", "other", "shipped_code_serves"),
    [
        ("llvmlite.__version__", "0.1", True),
        ("numpy.__version__", "3.0", False),
        ("llvmlite.binding.get_process_triple", lambda: "arm64-apple-darwin", False),
        ("vqdesign.kernels.cache.target", lambda: target.Target("other", ""), False),
    ],
)
def test_another_platform_or_compiler_has_its_own_entry(
    name, other, shipped_code_serves, slot, monkeypatch
):
    slot().write(CODE)
    with monkeypatch.context() as changed:
        changed.setattr(name, other)
        assert slot().read() is None
    assert slot().read() == CODE
    slot().path.parent.rename(cache.SHIPPED)
    assert slot().read() == CODE
    monkeypatch.setattr(name, other)
    assert (slot().read() == CODE) == shipped_code_serves


@pytest.mark.parametrize("name", target.PORTABLE)
def test_a_processor_gets_portable_code_only_with_every_feature_of_it(name):
    portable = target.PORTABLE[name]
    needed = [f for f in portable.features.split(",") if f[0] == "+" and "fast-" not in f]
    for model in ("znver4", "icelake-server"):
        assert target.best_for(target.Target(model, ",".join([*needed, "+sha"]))) == portable
    for absent in needed:
        features = ",".join(f"-{f[1:]}" if f == absent else f for f in needed)
        assert not target.best_for(target.Target("model", features)).has(absent[1:])


def test_only_one_module_uses_the_private_parts_of_numba():
    private = re.compile(r"numba\.(core|np|cpython)|numba import .*\bcore\b|\b_nrt|context\.make_")
    home = Path(cache.__file__).with_name("internals.py")
    users = [f for f in home.parents[1].rglob("*.py") if private.search(f.read_text("utf-8"))]
    assert users == [home]
