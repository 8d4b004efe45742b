"""Turn a kernel's machine code into a Python function, without importing numba."""

import ctypes
import pickle
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

import numpy as np
from llvmlite import binding

from vqdesign.kernels.target import target_machine

ENTRY = "entry"  # the one symbol that machine code exports; entry.py writes it


class MachineCode(NamedTuple):
    object_file: bytes
    needs_numba: bool  # whether it calls a C function that only numba supplies


class _MethodDef(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_METH_VARARGS = 1
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_loaded: list[object] = []  # keeps what the functions point into


def _raise(pickled: bytes) -> NoReturn:
    kind, arguments, _place = pickle.loads(pickled)
    raise kind(*arguments or ())


def load(code: MachineCode) -> Callable[..., Any]:
    """Return a function that runs the kernel, or gives NotImplemented for other types."""
    if code.needs_numba:
        import_module("vqdesign.kernels.internals").start()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    definition = _MethodDef(b"kernel", engine.get_function_address(ENTRY), _METH_VARARGS)
    engine.detach()  # never freed, since a thread may still run the code as Python exits
    _loaded.append(definition)
    return _new_function(definition, (np.ndarray, NotImplemented, _raise), None)
