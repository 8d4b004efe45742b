"""The types of a kernel's arguments, as plain values that need no compiler and can be saved.

A scalar has the type of its annotation, whatever kind of number is passed. An array is typed by
its dtype, its number of axes and whether it is C-contiguous, but not by whether it is read-only.
So the ways in which callers hold the same data share one compiled form.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, get_args, get_type_hints

import numpy as np

# "int64" is a scalar, "float32[2]" a C-contiguous matrix, "float32[2 strided]" any other matrix,
# ("tuple", *items) a tuple, and ("module:Class", *items) a NamedTuple.
Type = str | tuple[Any, ...]
Signature = tuple[Type, ...]

_SCALARS = {bool: "bool", int: "int64", float: "float64", np.uint64: "uint64"}


def signature_of(function: Callable[..., Any], arguments: Sequence[Any]) -> Signature:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    if len(names) != len(arguments):
        raise TypeError(f"{function.__name__} takes {len(names)} arguments, not {len(arguments)}")
    return tuple(map(_type_of, arguments, map(get_type_hints(function).get, names)))


def _type_of(value: Any, annotation: Any) -> Type:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if isinstance(value, np.ndarray) and value.dtype.isnative:
        return f"{value.dtype.name}[{value.ndim}{'' if value.flags.c_contiguous else ' strided'}]"
    if isinstance(value, tuple):
        if (kind := type(value)) is tuple:
            pairs = zip_longest(value, get_args(annotation)[: len(value)])
            return "tuple", *(_type_of(*pair) for pair in pairs)
        name = f"{kind.__module__}:{kind.__name__}"
        return name, *map(_type_of, value, get_type_hints(kind).values())
    for kind, name in _SCALARS.items():
        if isinstance(value, kind):
            return name
    raise TypeError(f"a kernel cannot take {value!r} as {annotation}")
