"""What every command does around its one call: check paths, read, then write and report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from vqdesign import progress
from vqdesign.cli.report import json_bytes, show_report
from vqdesign.errors import InputError, Message, about
from vqdesign.formats.options import ReadOptions
from vqdesign.kernels.helping import Help, offering
from vqdesign.wording import percent, proven

if TYPE_CHECKING:
    from vqdesign.arrays import Numbers
    from vqdesign.codes.code import Code
    from vqdesign.data.training import TrainingSet
    from vqdesign.distributions.source import Source
    from vqdesign.formats.blocks import Block
    from vqdesign.formats.detect import Opener
    from vqdesign.formats.names import NamedRows
    from vqdesign.formats.reading import InputColumns
    from vqdesign.formats.shards import Shards

NOT_PROVEN = 3


@dataclass(frozen=True)
class Inputs:
    """Where a command's vectors come from.

    `paths` are the INPUT files, and `options` say how to read them. With `source`, the name of a
    distribution, `paths` holds only a mixture's JSON file, so that no output overwrites it.
    `scheduler` is Dask's address or scheduler file.
    """

    paths: tuple[str, ...]
    options: ReadOptions
    source: str | None = None
    scheduler: str | None = None

    def for_cosine(self, cosine: bool) -> "Inputs":
        """If `cosine`, return inputs whose rows are scaled to length 1 before they are sorted."""
        return replace(self, options=replace(self.options, directions=cosine))

    def for_code(self, code: "Code | None") -> "Inputs":
        """Return inputs whose pictures are cut into the blocks that the code was designed for."""
        return replace(self, options=self.options.for_code(code.columns)) if code else self


@dataclass
class Job:
    """One run of a command: it checks paths, reads the inputs, and writes outputs and reports."""

    report_path: str | None
    quiet: bool
    artifacts: str | None = None
    # What the user should know about how the files were read. Both reports carry these.
    notes: list[str] = field(default_factory=list)
    # The length and column names of the inputs read so far, which later ones must match.
    _earlier: "list[InputColumns]" = field(default_factory=list)
    _is_reduced: bool = False  # whether the vectors are tables from `partition` or `reduce`
    _picture: dict[str, int] = field(default_factory=dict)  # a picture's peak, and a row's pixels
    _seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    _compiled_before: float = field(default_factory=lambda: progress.compile_seconds())

    @contextmanager
    def running(self, threads: int | None, command: str = "") -> Iterator[None]:
        """`command` names the typical run whose kernels spare cores compile, if any is missing."""
        from vqdesign.cli.progress import Display, Quiet
        from vqdesign.kernels.pool import thread_count, using_threads

        def helpers() -> Help:
            from vqdesign.kernels.ahead import Helpers

            return Helpers(command, count)

        listener = Quiet() if self.quiet else Display()
        with using_threads(threads), progress.listening(listener), offering(helpers):
            count = thread_count()
            yield

    @property
    def free_stdout(self) -> str | None:
        """The path of standard output, "-", or None if the report goes there."""
        return None if self.report_path in ("-", "/dev/stdout") else "-"

    def check_paths(self, outputs: Mapping[str, str | None], reads: Iterable[str | None]) -> None:
        """Refuse paths that cannot work, before any time is spent.

        `outputs` maps what a message calls each output to its path; --report is added here.
        `reads` lists every input. None stands for one that was not given.
        """
        from vqdesign.formats.folders import input_files
        from vqdesign.formats.output import SamePlace, check_outputs
        from vqdesign.formats.stream import check_readable

        files = input_files(path for path in reads if path is not None)
        if files.count("-") > 1:
            raise click.UsageError("standard input (-) can be read only once")
        try:
            check_outputs({**outputs, "--report": self.report_path}, files)
        except SamePlace as error:
            raise click.UsageError(error.message.command_line) from error
        for path in files:
            if path != "-":
                check_readable(str(path))
        if self.artifacts is not None:
            from vqdesign.formats.artifacts import Artifacts

            Artifacts(Path(self.artifacts))  # makes the folder, and tries to write there

    def read_blocks(self, inputs: Inputs, opener: "Opener") -> "Iterator[Block]":
        """Yield the rows and weights in the input's order, in bounded memory."""
        from vqdesign.formats.reading import read_blocks

        self._earlier.clear()
        return read_blocks(inputs.paths, inputs.options, self.notes, self._earlier, opener)

    def named(self, rows: "Numbers") -> "NamedRows":
        """Return rows that were just read, with the names of their columns."""
        from vqdesign.formats.names import NamedRows
        from vqdesign.formats.reading import heading_of

        return NamedRows(rows, heading_of(self._earlier))

    def axes_read(self, inputs: Inputs, d: int) -> tuple[int, ...]:
        """Return the shape of the input being read, less its first axis. Several are (n, d)."""
        from vqdesign.formats.folders import input_files

        is_one = self._earlier and len(input_files(inputs.paths)) == 1
        return self._earlier[0].axes if is_one else (d,)

    def read_vectors(self, inputs: Inputs, like_last: bool = False) -> "Block":
        """Return all rows and weights, in the input's order.

        With `like_last`, the columns are checked and ordered as those of the read before.
        """
        from vqdesign.formats.reading import read_vectors

        if not like_last:
            self._earlier.clear()
        with self._timing("read"):
            return read_vectors(inputs.paths, inputs.options, self.notes, self._earlier)

    def read_training_set(self, inputs: Inputs) -> "TrainingSet":
        """Return the distinct rows, sorted and weighted. The array that was read is freed."""
        return cast("TrainingSet", self._prepare(inputs, self.read_vectors(inputs)))

    def _prepare(self, inputs: Inputs, opened: "Block | Shards") -> "TrainingSet | Shards":
        from vqdesign.data.named import Origin, named_set  # late: bad input is refused sooner
        from vqdesign.data.sphere import unit_block
        from vqdesign.formats.blocks import Block
        from vqdesign.formats.reading import heading_of
        from vqdesign.formats.stream import input_name

        name = input_name(inputs.paths[0]) + " and the other inputs" * (len(inputs.paths) > 1)
        with about(name), self._timing("prepare"):
            if inputs.options.directions and isinstance(opened, Block):
                opened = unit_block(opened)
            origin = Origin(inputs.paths, inputs.options)
            return named_set(opened, heading_of(self._earlier), origin)

    def read_set(
        self, inputs: Inputs, like_last: bool = False, k: int = 1
    ) -> "TrainingSet | Shards":
        """As `read_training_set`, but a set that is too large to hold is left to be streamed."""
        from vqdesign.formats.shards import open_shards

        if not like_last:
            self._earlier.clear()
        with self._timing("read"):
            reading = inputs.options, self.notes, self._earlier, inputs.scheduler
            opened = open_shards(inputs.paths, *reading, k)
        self._is_reduced |= not like_last and self._earlier[-1].heading.reduction is not None
        if not like_last:
            self._picture = _picture_units(inputs, self._earlier)
        return self._prepare(inputs, opened)

    def read_data(self, inputs: Inputs, k: int = 1) -> "TrainingSet | Shards | Source":
        """Return the distribution that --source names, or else the set to train `k` codewords."""
        if inputs.source is None:
            return self.read_set(inputs, k=k)
        from vqdesign.api.sources import source

        return source(inputs.source, inputs.options.dim)

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        started = progress.clock()
        yield
        self._seconds[stage] += progress.clock() - started

    def finish(self, report: Mapping[str, Any], files: Mapping[str, bytes] | None = None) -> None:
        """Write `files` (path to contents) and the JSON report, then show the readable one."""
        from vqdesign.formats.output import write_files

        notes = [*report.get("notes", ()), *self.notes]
        report = {**report, "notes": [Message(note).command_line for note in notes]}
        if "warnings" in report:
            report["warnings"] = [Message(each).command_line for each in report["warnings"]]
        report |= {key: v.command_line for key, v in report.items() if isinstance(v, Message)}
        if "stage_seconds" in report:
            stages = self._seconds.copy()
            for stage, seconds in report["stage_seconds"].items():
                stages[stage] += seconds
            report["seconds"] += sum(self._seconds.values())
            report["stage_seconds"] = dict(stages)
        if compiled := progress.compile_seconds() - self._compiled_before:
            report["compile_seconds"] = compiled
        contents: dict[Any, bytes] = dict(files or {})
        if self.report_path is not None:
            contents[self.report_path] = json_bytes(report)
        write_files(contents)
        if not self.quiet:
            show_report(report | self._picture | {"is_reduced": self._is_reduced or None})


def _picture_units(inputs: Inputs, read: "list[InputColumns]") -> dict[str, int]:
    """Return nothing unless the rows are pictures' own: a table's colours may have any scale."""
    from vqdesign.formats.folders import input_files
    from vqdesign.formats.pictures.layout import layout_of
    from vqdesign.formats.reading import heading_of
    from vqdesign.formats.suffixes import is_picture_name

    if inputs.options.weights is not None or not (layout := layout_of(heading_of(read).names)):
        return {}
    if not all(map(is_picture_name, input_files(inputs.paths))):
        return {}
    return {"peak": layout.peak, "pixels": layout.d // len(layout.channels)}


@contextmanager
def as_usage_error(advice: str = "") -> Iterator[None]:
    """Report an InputError as bad usage, with status 2, and with `advice` after its message."""
    try:
        yield
    except InputError as error:
        raise click.UsageError(error.message.command_line + advice) from error


def warn(message: str) -> None:
    """Say something that --quiet does not silence."""
    click.echo(f"Warning: {Message(message).command_line}", err=True)


def exit_unless_proven(result: Any, epsilon: float | None) -> None:
    """End with status 3 if a proof was asked for and not reached. Call it after `finish`."""
    if epsilon is not None and not result.certified:
        verdict = f"within {percent(epsilon)} of the optimum: not proven; {proven(result.ratio)}"
        warn(verdict + (f"; {Message(result.advice).marked}" if result.advice else ""))
        raise click.exceptions.Exit(NOT_PROVEN)
