"""Checks of the arguments that several public functions share."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from numbers import Real
from typing import Any

from vqdesign.effort import Effort
from vqdesign.errors import InputError, option

METHODS = ("adaptive", "paper")


def as_choice(value: str, choices: Collection[str], what: str) -> str:
    if value not in tuple(choices):  # a mapping would fail on a value with no hash
        raise InputError(f"{option(what)} must be one of {', '.join(choices)}, not {value!r}")
    return value


def as_effort(value: str) -> Effort:
    return Effort(as_choice(value, tuple(Effort), "effort"))


def as_number(value: Any, name: str, wanted: str, fits: Callable[[float], bool]) -> float:
    """Return a finite number that `fits`, or refuse it: `name` must be what is `wanted`."""
    with suppress(OverflowError):  # an integer may be too large for a float
        is_real = isinstance(value, Real) and not isinstance(value, bool)
        if is_real and math.isfinite(number := float(value)) and fits(number):
            return number
    raise InputError(f"{name} must be {wanted}, not {value!r}")


def as_epsilon(value: Any) -> float:
    return as_number(value, option("epsilon"), "a number above 0", lambda e: e > 0)


def as_slack(value: Any) -> float:
    return as_number(value, option("slack"), "a finite number of at least 0", lambda e: e >= 0)
