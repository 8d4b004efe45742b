"""What a user can say about how to read an input. Loads without numpy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from vqdesign.errors import InputError, option
from vqdesign.formats.pictures.layout import Layout, block_text, layout_of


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
    block: tuple[int, int] | None = None
    # The rest are set by commands, and not by users.
    # The output has a line for each row, so an empty row cannot be passed over.
    every_row: bool = False
    # The rows are for a cosine, so a row of zeros is refused while its line is known.
    directions: bool = False
    # How to read any picture, so that it agrees with the code or the other inputs.
    like: Layout | None = None

    def for_code(self, columns: tuple[str, ...] | None) -> "ReadOptions":
        """Return options that read a picture as those of the code with these columns were."""
        like = layout_of(columns)
        if like and self.block not in (None, like.block):
            raise InputError(
                f"{option('block', block_text(self.block or like.block))} does not fit the code, "
                f"which is for {like.describe()}; leave it out"
            )
        return replace(self, like=like)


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
