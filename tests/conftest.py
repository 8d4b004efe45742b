import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tests.kernels.record import RegistryCheck
from vqdesign.cli.main import cli

# The same examples on every run, and no deadline: a first call may have to compile.
settings.register_profile(
    "vqdesign",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("vqdesign")


def pytest_configure(config):
    # Only a run of the whole suite, and only its first process, checks the registry of kernels.
    whole = config.args_source is not pytest.Config.ArgsSource.ARGS
    if whole and not hasattr(config, "workerinput") and RegistryCheck.wanted():
        config.pluginmanager.register(RegistryCheck())


@pytest.fixture
def save(tmp_path, monkeypatch):
    """`save(name, contents)` writes text or bytes, untranslated, in an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, contents):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    return write


@pytest.fixture
def run(save, monkeypatch):
    """`run("design", "x.csv", "-k", 2, status=0)` runs a command in this process and folder."""
    # Whether a command has to compile depends on the tests before it.
    monkeypatch.delattr("vqdesign.cli.progress.Display.compiling")
    monkeypatch.setattr("vqdesign.progress.compile_seconds", lambda: 0.0)

    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def small(monkeypatch):
    """Sets of a few thousand rows are streamed."""
    from tests.support.streaming import shrink

    shrink(monkeypatch.setattr)
