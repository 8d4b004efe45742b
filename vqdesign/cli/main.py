"""The `vqdesign` command: its list of subcommands, and how each way of ending is reported."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from vqdesign import __version__
from vqdesign.errors import InputError

# Each command, in the order of the work, and its module here. A module defines a command of
# that name, and imports numpy and the rest of the package only inside it.
COMMANDS = {
    "design": "design",
    "evaluate": "evaluate",
    "encode": "encode",
    "decode": "decode",
    "export": "export",
    "curve": "curve",
    "certify": "proofs",
    "verify": "proofs",
    "estimate": "stages",
    "partition": "stages",
    "net": "stages",
    "reduce": "stages",
    "network": "network",
    "tensors": "tensors",
    "metric": "metric",
    "compile": "compile",
}

CLOSED_PIPE = 141
INTERRUPTED = 130
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


class _Commands(click.Group):
    """Imports a command only when it is wanted, and turns each way of failing into a status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"vqdesign.cli.{COMMANDS[cmd_name]}"), cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:  # click suggests only among loaded commands
            name = error.command_name
            raise click.NoSuchCommand(name, possibilities=COMMANDS, ctx=ctx) from None

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _exit_status():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_status():
            return super().invoke(ctx)


@contextmanager
def _exit_status() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise click.ClickException(error.message.command_line) from error
    except MemoryError as error:
        raise click.ClickException("out of memory; use fewer rows or a smaller -k") from error
    except BrokenPipeError:
        sys.exit(CLOSED_PIPE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


@click.group("vqdesign", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Design vector quantizers: K codewords with the least squared error.

    A quantizer replaces each vector by the nearest of K codewords, as k-means does. Its distortion
    is the mean squared error per vector. The same data gives the same bytes, whatever the threads,
    row order or file format. Data goes to standard output; reports go to standard error.

    \b
    Start with:
      vqdesign design vectors.csv -k 256 -o codebook.csv
      vqdesign encode vectors.csv --codebook codebook.csv -o indices.csv
      vqdesign decode indices.csv --codebook codebook.csv -o restored.csv

    \b
    For tab completion, add this to ~/.bashrc (zsh: zsh_source, in ~/.zshrc):
      eval "$(_VQDESIGN_COMPLETE=bash_source vqdesign)"
    """


def main() -> None:
    """Run the command line as a process of its own."""
    from vqdesign.cli.signals import exit_on_signals

    exit_on_signals()
    # No result comes from BLAS, but loading numpy would start a thread of it for every core.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    # Importing numba makes many objects and little garbage; collecting it only costs time.
    gc.set_threshold(200_000)
    try:
        cli(prog_name="vqdesign")
    except SystemExit as end:
        _exit_quickly(int(end.code or 0))


def _exit_quickly(status: int) -> NoReturn:
    """Python would take numba apart, and print a traceback for a closed pipe or a full disk."""
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
