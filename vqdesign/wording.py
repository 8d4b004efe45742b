"""How a user's own text, and a proven ratio, appear in a message."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context, Decimal


def quoted(text: str) -> str:
    """Return a user's text, cut short and with control characters escaped, for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(items: Sequence[str], most: int = 12) -> str:
    """Join the items with commas, and only count those past the first `most`."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def percent(share: float) -> str:
    """Return a share that a user gave, with all its digits: 0.05 is 5%."""
    value = Decimal(repr(float(share))).scaleb(2).normalize()
    return f"{value:f}%" if -7 < value.adjusted() < 9 else f"{value:g}%"


def excess(ratio: float) -> str:
    """Return by how much `ratio` is above 1, rounded up, so that it never claims too much."""
    # The margin covers the rounding of a distortion's sum. Only a distortion of 0 has ratio 1.
    share = Decimal(0 if ratio == 1 else max(ratio * (1 + 1e-9) - 1, 1e-9))
    return percent(float(Context(3, ROUND_CEILING).create_decimal(share)))


def proven(ratio: float | None) -> str:
    """Say what a proof that fell short did show. `ratio` is the distortion ÷ the lower bound."""
    if ratio is None or ratio == float("inf"):
        return "no distance from the optimum was proven"
    return f"only within {excess(ratio)} was proven"
