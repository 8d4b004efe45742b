"""What a user can say about how to read an input. Loads without numpy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from vqdesign.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """The input options that every command shares. None leaves the choice to the file."""

    columns: str | None = None
    dataset: str | None = None
    weights: str | None = None
    dim: int | None = None
    dtype: str | None = None
    header: bool | None = None
    by_position: bool | None = None
    # The output has a line for each row, so an empty row cannot be passed over. No user sets it.
    every_row: bool = False
    # The rows are for a cosine, so a row of zeros is refused while its line is known. Likewise.
    directions: bool = False


class NoRows(InputError):
    """The input is empty, which is no fault in one shard of several."""


class NeedsOption(InputError):
    """The file can be read in several ways, and one of the `ReadOptions` must settle which."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"{cause}; {advice}")
        self.cause, self.advice = cause, advice


@contextmanager
def without_options(advice: str) -> Iterator[None]:
    """Read a file to which the input options do not apply, so that `advice` replaces theirs."""
    try:
        yield
    except NeedsOption as error:
        raise InputError(f"{error.cause}; {advice}") from error
