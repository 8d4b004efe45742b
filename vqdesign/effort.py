"""How much work a search or a proof may do."""

from enum import StrEnum
from typing import TypeVar

Value = TypeVar("Value")


class Effort(StrEnum):
    """Each level buys a counted amount of work, never a time, so results do not depend on load."""

    DRAFT = "draft"
    FAST = "fast"
    NORMAL = "normal"
    BEST = "best"

    def pick(self, *, fast: Value, normal: Value, best: Value, draft: Value | None = None) -> Value:
        """Return the setting for this effort. A draft that has none of its own takes `fast`."""
        return {
            Effort.DRAFT: fast if draft is None else draft,
            Effort.FAST: fast,
            Effort.NORMAL: normal,
            Effort.BEST: best,
        }[self]

    @property
    def at_least_fast(self) -> "Effort":
        """Only the search for a codebook has a draft. To all other work it means `FAST`."""
        return Effort.FAST if self is Effort.DRAFT else self
