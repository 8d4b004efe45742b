import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from vqdesign.kernels import internals
from vqdesign.kernels.cache import Cache

SCRIPT = """
import sys
from vqdesign.kernels.jit import kernel

@kernel
def double(x):
    return 2 * x

@kernel
def quadruple(x):
    return double(double(x))

print(*(eval(call) for call in sys.argv[1:]), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    settings = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)

    def popen(*values, environment=(), **more):
        command = [sys.executable, tmp_path / "script.py", *values]
        more["env"] = settings | dict(environment)
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **more)

    return popen


def test_jobs_share_a_cache_and_survive_its_damage(start, tmp_path):
    jobs = [start("double(3)"), start("double(1.25)")]
    assert [job.communicate()[0] for job in jobs] == ["6 0\n", "2.5 0\n"]
    assert start("double(3)", "double(1.25)").communicate()[0] == "6 2.5 2\n"
    one, other = (tmp_path / "cache").rglob("*.code")
    sound = one.read_bytes()
    one.write_bytes(sound[:-200] + bytes(200))
    other.write_bytes(sound)
    assert start("double(3)", "double(1.25)").communicate()[0] == "6 2.5 0\n"


def test_a_full_disk_costs_only_the_cache(start, tmp_path):
    job = start(
        "double(3)", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert job.communicate()[0] == "6 0\n"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_caller_of_a_loaded_kernel_is_cached_whole(start):
    assert start("double(3)").communicate()[0] == "6 0\n"
    assert start("quadruple(3)").communicate()[0] == "12 1\n"
    assert start("quadruple(3)").communicate()[0] == "12 0\n"


def test_loading_does_not_set_up_the_compiler(start):
    calls = "double(3)", "'numba.np.arraymath' in sys.modules"
    assert start(*calls).communicate()[0] == "6 True 0\n"
    assert start(*calls).communicate()[0] == "6 False 1\n"


def test_code_that_checks_bounds_has_its_own_entry(start):
    for checks in ("0", "1"):
        job = start("double(3)", environment={"NUMBA_BOUNDSCHECK": checks})
        assert job.communicate()[0] == "6 0\n"


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("importlib.machinery.EXTENSION_SUFFIXES", [".cpython-314t-x86_64-linux-gnu.so"]),
        ("numba.__version__", "0.1"),
        ("llvmlite.__version__", "0.1"),
        ("numpy.__version__", "0.1"),
    ],
)
def test_another_abi_or_compiler_has_its_own_entry(name, other, monkeypatch, tmp_path):
    monkeypatch.setattr("vqdesign.kernels.cache._folder", lambda file: tmp_path)
    cache = Cache(lambda: None)
    cache["key"] = b"code"
    with monkeypatch.context() as changed:
        changed.setattr(name, other)
        assert cache.get("key") is None
    assert cache.get("key") == b"code"


@pytest.mark.filterwarnings("error")
def test_the_installed_numba_passes_the_self_test():
    internals.self_test()


@pytest.mark.parametrize("hook", ["load_overload", "save_overload"])
def test_the_self_test_notices_a_hook_that_numba_no_longer_calls(hook, monkeypatch):
    monkeypatch.delattr(internals._Cache, hook)
    with pytest.warns(RuntimeWarning, match=f"numba {numba.__version__}"):
        internals.self_test()


def test_a_process_that_compiles_runs_the_self_test(start):
    job = start(
        "delattr(sys.modules['vqdesign.kernels.internals']._Cache, 'load_overload')",
        "setattr(double.py_func, '__module__', 'vqdesign.example')",
        "double(3)",
        stderr=subprocess.PIPE,
    )
    assert "cannot cache its kernels" in job.communicate()[1]


def test_only_one_module_uses_the_private_parts_of_numba():
    private = re.compile(r"numba\.(core|np|cpython)|numba import .*\bcore\b|\b_nrt|context\.make_")
    home = Path(internals.__file__)
    users = [f for f in home.parents[1].rglob("*.py") if private.search(f.read_text("utf-8"))]
    assert users == [home]
