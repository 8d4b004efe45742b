"""Checks of the arguments that several public functions share."""

import math
from numbers import Real

from vqdesign.effort import Effort
from vqdesign.errors import InputError, option

METHODS = ("adaptive", "paper")


def as_choice(value: str, choices: tuple[str, ...], what: str) -> str:
    if value not in choices:
        raise InputError(f"{option(what)} must be one of {', '.join(choices)}, not {value!r}")
    return value


def as_effort(value: str) -> Effort:
    return Effort(as_choice(value, tuple(Effort), "effort"))


def as_epsilon(value: float) -> float:
    if not (isinstance(value, Real) and math.isfinite(value) and value > 0):
        raise InputError(f"{option('epsilon')} must be a number above 0, not {value!r}")
    return float(value)
