"""Check a bit budget, and the options that come with it."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from vqdesign.api.arguments import as_choice
from vqdesign.codes.trellis import PARITY_CHECKS
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError, option
from vqdesign.spec import Spec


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
                raise InputError(f"{option(name)} needs {option('bits')}, and no {option('k')}")
        if k is None:
            raise InputError(
                f"give {option('k')}, the number of codewords, or {option('bits')} for each vector"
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
        from vqdesign.api.export import FORMATS  # few runs need it

        format = None if for_format is None else as_choice(for_format, FORMATS, "for_format")
        return replace(spec, bits=bits, pinned=pinned, for_format=format)
    if not (isinstance(trellis, Integral) and trellis in PARITY_CHECKS):
        raise InputError(f"{option('trellis')} must be 4, 8, 32 or 256 states, not {trellis!r}")
    if for_format is not None:
        raise InputError(f"{option('trellis')} leaves {option('for_format')} nothing to choose")
    for name in (name for name in pinned if name != "coarse"):
        raise InputError(f"a trellis code has no {option(name)}; leave out one of the two options")
    return replace(spec, bits=bits, trellis=int(trellis))
