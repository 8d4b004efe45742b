"""Check the size that a design is given: K, a budget of bits or a mean rate."""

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

_MOST_WITH_RATE = 1 << 20  # codewords
# With `bits`, these options pin parts of the choice of a code, and those are refused.
_PINS = ("split", "residual", "beam", "step", "range", "coarse", "rotate")
_NEED_K = ("init", "fix", "at_most")
_FIXED_RATE = "that is for codes whose indices have a fixed length"
_ON_A_STEP = "its levels go on past the data at a step of their own, which the rate decides"
# The options that `rate` refuses, and why.
_NOT_WITH_RATE = {
    **dict.fromkeys(("split", "residual", "coarse", "for_format"), _FIXED_RATE),
    **dict.fromkeys(("step", "range"), _ON_A_STEP),
    **dict.fromkeys(("init", "fix"), "it chooses its own codewords, and how many"),
    "beam": "a beam searches the stages of a residual code, and an entropy-coded one has none",
    "at_most": "it already keeps only the codewords that it has a use for",
    "bits": "one limits the mean length of a vector's indices, and the other every length",
    "balance": "entropy coding gains from uneven cells",
    "epsilon": "the proofs are for a number of codewords, and not for a rate",
    "method": "the paper's method is for a number of codewords, and not for a rate",
    "measure": "only the exact pass can show that the rate is met",
}


def with_budget(spec: Spec, arguments: Mapping[str, Any]) -> Spec:
    """Add any `bits` or `rate` among the `arguments` of `design`, and refuse what they rule out."""
    switches = {name: bool(arguments[name]) for name in ("rotate", "at_most")}
    switches |= {"measure": not arguments["measure"], "method": spec.method != "adaptive"}
    given = {k: value for k, value in arguments.items() if switches.get(k, value is not None)}
    if "rate" in given:
        return _with_rate(spec, given)
    if "bits" in given:
        return _with_bits(spec, given)
    for name in ("trellis", "for_format"):
        if name in given:
            rate = f" or {option('rate')}" * (name == "trellis")
            raise InputError(f"{option(name)} needs {option('bits')}{rate}, and no {option('k')}")
    if "k" not in given:
        raise InputError(
            f"give {option('k')}, the number of codewords, or {option('bits')} for each "
            f"vector, or a mean {option('rate')}"
        )
    return spec


def _with_bits(spec: Spec, given: Mapping[str, Any]) -> Spec:
    if "k" in given:
        raise InputError(f"give {option('k')} or {option('bits')}, not both")
    spec = replace(spec, bits=as_count(given["bits"], option("bits")))
    needing_k = [option(name) for name in _NEED_K if name in given]
    for name in needing_k + [option("method", spec.method)] * ("method" in given):
        raise InputError(f"{name} needs {option('k')} in place of {option('bits')}")
    pinned, format = tuple(name for name in _PINS if name in given), given.get("for_format")
    if "trellis" not in given:
        format = None if format is None else as_choice(format, EXPORT_FORMATS, "for_format")
        return replace(spec, pinned=pinned, for_format=format)
    states = _as_states(given["trellis"])
    if format is not None:
        raise InputError(f"{option('trellis')} leaves {option('for_format')} nothing to choose")
    for name in (name for name in pinned if name != "coarse"):
        raise InputError(f"a trellis code has no {option(name)}; leave out one of the two options")
    return replace(spec, trellis=states)


def _with_rate(spec: Spec, given: Mapping[str, Any]) -> Spec:
    name = option("rate")
    for key in (key for key in _NOT_WITH_RATE if key in given):
        refused = option(key, {"measure": False, "method": spec.method}.get(key))
        raise InputError(f"{name} takes no {refused}: {_NOT_WITH_RATE[key]}")
    for key in (key for key in ("trellis", "rotate") if key in given and "k" in given):
        raise InputError(
            f"with {name}, {option('k')} asks for one codebook, and {option(key)} for a table "
            "of levels on each axis; leave out one of the two"
        )
    if spec.k > _MOST_WITH_RATE:
        raise InputError(
            f"with {name}, {option('k')} can be at most {_MOST_WITH_RATE:,}; leave it out"
        )
    return replace(
        spec,
        k=1,
        rate=as_rate(given["rate"], name),
        most_codewords=spec.k if "k" in given else None,
        trellis=_as_states(given["trellis"]) if "trellis" in given else None,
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
