"""Check a bit budget, and the options that come with it."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from vqdesign.codes.trellis import PARITY_CHECKS
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError, option
from vqdesign.spec import Spec


def with_budget(
    spec: Spec,
    k: int | None,
    bits: int | None,
    trellis: int | None,
    shape: Mapping[str, Any],
    others: Mapping[str, Any],
) -> Spec:
    """Add any budget. The mappings hold options by name, with None for those not given.

    Those in `shape` describe a code of tables, and `others` need a known number of codewords.
    """
    if bits is None:
        if trellis is not None:
            raise InputError(f"{option('trellis')} needs {option('bits')}, and no {option('k')}")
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
    if trellis is None:
        raise InputError(f"{option('bits')} needs {option('trellis')}")
    if not (isinstance(trellis, Integral) and trellis in PARITY_CHECKS):
        raise InputError(f"{option('trellis')} must be 4, 8, 32 or 256 states, not {trellis!r}")
    for name in (name for name, value in shape.items() if value is not None):
        raise InputError(f"a trellis code has no {option(name)}; leave out one of the two options")
    return replace(spec, bits=bits, trellis=int(trellis))
