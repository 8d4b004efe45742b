"""What `encode` and `decode` share: the formats of a file of indices, progress and the report."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from vqdesign import progress
from vqdesign.formats.suffixes import named_format

if TYPE_CHECKING:
    from vqdesign.codes.code import Code

TEXT, ARRAYS = ("csv", "tsv"), ("npy", "h5")
# For each --format, the formats that the file's extension may name.
_SUFFIX_FORMATS = {
    "text": TEXT,
    "int32": ("int32", *ARRAYS),
    "packed-lsb": ("uint8", *ARRAYS),
    "packed-msb": ("uint8", *ARRAYS),
    "vqz": ("vqz",),
}

format_option = click.option(
    "--format",
    "format",
    type=click.Choice(list(_SUFFIX_FORMATS)),
    help="How the indices are stored: vqz is a compressed file with checksums, int32 is SPTK's, "
    "packed-lsb is faiss's and packed-msb is Codec2's. Default: by the extension (.vqz, .csv, "
    ".tsv, .parquet, .npy, .h5, .i32), or text.",
)


def index_format(path: str, given: str | None) -> tuple[str | None, bool]:
    """Return the --format of a file of indices, if known, and whether it is binary with no header.

    The file's name must fit any format that is `given`.
    """
    named = named_format(path)
    if (format := given or ("vqz" if named == "vqz" else None)) is None:
        return None, named == "int32"
    if named not in (None, *_SUFFIX_FORMATS[format]):
        raise click.UsageError(f"--format {format} does not fit the name {path}")
    return format, format != "text" and named not in ARRAYS


def counted(name: str, blocks: Iterable[Any]) -> Iterator[Any]:
    """Yield the blocks, and show their rows as progress."""
    with progress.task(name, unit="rows") as task:
        for block in blocks:
            yield block
            task.advance(len(getattr(block, "rows", block)))


def report_of(count: int, code: "Code", started: float) -> dict[str, Any]:
    return {"n": count, **code.outline(), "seconds": progress.clock() - started}
