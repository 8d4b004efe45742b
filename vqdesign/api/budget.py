"""Check a bit budget, and the options that come with it."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from vqdesign.api.arguments import as_choice, as_number
from vqdesign.codes.trellis import PARITY_CHECKS
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError, option
from vqdesign.formats.exports import EXPORT_FORMATS
from vqdesign.spec import Spec

_MOST_CAPPED = 1 << 20
_FIXED_RATE = "that is for codes whose indices have a fixed length"
_ON_A_STEP = "its levels go on past the data at a step of their own, which the rate decides"
# The options that `rate` refuses, and why.
_NOT_WITH_RATE = {
    **dict.fromkeys(("split", "residual", "beam", "coarse", "for_format"), _FIXED_RATE),
    **dict.fromkeys(("step", "range"), _ON_A_STEP),
    **dict.fromkeys(("init", "fix"), "it chooses its own codewords, and how many"),
    "bits": "one limits the mean length of a vector's indices, and the other every length",
    "balance": "entropy coding gains from uneven cells",
    "epsilon": "the proofs are for a number of codewords, and not for a rate",
    "method": "the paper's method is for a number of codewords, and not for a rate",
    "measure": "only the exact pass can show that the rate is met",
}


def with_budget(
    spec: Spec,
    k: int | None,
    bits: int | None,
    trellis: int | None,
    for_format: str | None,
    shape: Mapping[str, Any],
    others: Mapping[str, Any],
) -> Spec:
    """Add any budget. The mappings hold options by name, with None for those not given.

    Those in `shape` pin parts of the choice, and `others` need a known number of codewords.
    """
    if bits is None:
        for name, value in (("trellis", trellis), ("for_format", for_format)):
            if value is not None:
                rate = f" or {option('rate')}" * (name == "trellis")
                raise InputError(
                    f"{option(name)} needs {option('bits')}{rate}, and no {option('k')}"
                )
        if k is None:
            raise InputError(
                f"give {option('k')}, the number of codewords, or {option('bits')} for each "
                f"vector, or a mean {option('rate')}"
            )
        return spec
    if k is not None:
        raise InputError(f"give {option('k')} or {option('bits')}, not both")
    bits = as_count(bits, option("bits"))
    needing_k = [option(name) for name, value in others.items() if value is not None]
    for name in needing_k + [option("method", spec.method)] * (spec.method != "adaptive"):
        raise InputError(f"{name} needs {option('k')} in place of {option('bits')}")
    pinned = tuple(name for name, value in shape.items() if value is not None)
    if trellis is None:
        format = None if for_format is None else as_choice(for_format, EXPORT_FORMATS, "for_format")
        return replace(spec, bits=bits, pinned=pinned, for_format=format)
    trellis = _as_states(trellis)
    if for_format is not None:
        raise InputError(f"{option('trellis')} leaves {option('for_format')} nothing to choose")
    for name in (name for name in pinned if name != "coarse"):
        raise InputError(f"a trellis code has no {option(name)}; leave out one of the two options")
    return replace(spec, bits=bits, trellis=trellis)


def with_rate(
    spec: Spec, k: int | None, rate: float, trellis: int | None, others: Mapping[str, Any]
) -> Spec:
    """Add a mean rate. `others` holds the other options by name, with None for those not given."""
    name, given = option("rate"), [key for key, value in others.items() if value is not None]
    given += ["epsilon"] * (spec.epsilon is not None) + ["method"] * (spec.method != "adaptive")
    for key in (key for key in given if key in _NOT_WITH_RATE):
        refused = option(key, False) if key == "measure" else option(key)
        raise InputError(f"{name} takes no {refused}: {_NOT_WITH_RATE[key]}")
    for key in ["trellis"] * (trellis is not None) + ["rotate"] * ("rotate" in given):
        if k is not None:
            raise InputError(
                f"with {name}, {option('k')} asks for one codebook, and {option(key)} for a table "
                "of levels on each axis; leave out one of the two"
            )
    if k is not None and spec.k > _MOST_CAPPED:
        raise InputError(
            f"with {name}, {option('k')} can be at most {_MOST_CAPPED:,}; leave it out"
        )
    return replace(
        spec,
        k=1,
        rate=as_rate(rate, name),
        most_codewords=None if k is None else spec.k,
        trellis=None if trellis is None else _as_states(trellis),
    )


def as_rate(rate: Any, name: str) -> float:
    return as_number(rate, name, "a number of bits from 0.001 to 1e9", lambda r: 1e-3 <= r <= 1e9)


def check_rate_fits(spec: Spec, d: int) -> None:
    """Refuse what only a vector of several values can have."""
    if spec.rate and d == 1 and (spec.trellis or spec.rotate):
        raise InputError(
            f"{option('trellis' if spec.trellis else 'rotate')} works along the values of a "
            "vector, and these have one each; put many in a row, or leave it out"
        )


def _as_states(trellis: Any) -> int:
    if not (isinstance(trellis, Integral) and trellis in PARITY_CHECKS):
        raise InputError(f"{option('trellis')} must be 4, 8, 32 or 256 states, not {trellis!r}")
    return int(trellis)
