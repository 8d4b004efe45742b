"""What a code may need to know beside the vectors or the indices. Most codes need nothing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from vqdesign.errors import InputError, option
from vqdesign.formats.names import Names, as_names


@dataclass(frozen=True, eq=False)
class Context:
    """The circumstances in which some rows are decoded or measured. None means "not given"."""

    side: ArrayLike | None = None  # what the decoder knows of each row: n labels, or (n, s) numbers
    target: ArrayLike | None = None  # for measuring: the (n, m) rows to rebuild, if not the input
    receiver: str | None = None  # which of several named decoders to use
    lost: ArrayLike | None = None  # packets that never arrive, counted from 1
    layers: int | None = None  # how many layers to use

    def refuse(self, kind: str) -> None:
        """Raise InputError if anything is given, as a code of this `kind` cannot use it."""
        for name, value in vars(self).items():
            if value is not None:
                raise InputError(
                    f"{option(name)} is only for network codes, and this one is {kind}"
                )


NO_CONTEXT = Context()


class Roles(NamedTuple):
    """Which columns of a file a code reads as its "input", its "target" and its "side"."""

    needed: tuple[str, ...]  # those beside the input, without which it cannot be measured
    layout: dict[str, Any]  # where its training file kept each: see `formats.roles.RoleReader`
    side_labels: set[str] | None  # the values of the side information, if that is text

    def names(self, role: str) -> Names:
        """Return the names that the columns of the "target" or the "side" had in training."""
        return as_names(self.layout.get(f"{role}_columns"))
