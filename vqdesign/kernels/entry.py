"""The function through which Python calls a kernel, written in LLVM's language.

It checks and unpacks the arguments, releases the GIL, runs the kernel and packs its result. It uses
only CPython's stable ABI and NumPy 2's structs, so it runs without numba, under any version of
either. It is also far smaller than numba's wrapper, and so quicker to compile and to call.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from vqdesign.kernels.llvm import I32, I64, call, types
from vqdesign.kernels.loader import ENTRY

_I1, _I8, _DOUBLE = ir.IntType(1), ir.IntType(8), ir.DoubleType()
_POINTER = _I8.as_pointer()
_HEAD = ir.ArrayType(_I8, object.__basicsize__)
# PyArrayObject: data, ndim, shape, strides, base, dtype, flags.
_ARRAY = ir.LiteralStructType(
    [_HEAD, _POINTER, I32, I64.as_pointer(), I64.as_pointer(), _POINTER, _POINTER, I32]
)
_DATA, _NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = 1, 2, 3, 4, 6, 7
# PyArray_Descr: type, kind, character, byte order, unused, number, flags, item size.
_DESCRIPTOR = ir.LiteralStructType([_HEAD, _POINTER, _I8, _I8, _I8, _I8, I32, I64, I64])
_KIND, _BYTE_ORDER, _ITEM_SIZE = 2, 4, 8
_SWAPPED = ord(">" if sys.byteorder == "little" else "<")
# The places in the tuple that loader.py binds the function to.
_NDARRAY, _NOT_IMPLEMENTED, _RAISE = range(3)
_CONVERTERS = {
    "bool": ("PyObject_IsTrue", I32),
    "int64": ("PyLong_AsLongLong", I64),
    "uint64": ("PyLong_AsUnsignedLongLongMask", I64),
    "float64": ("PyFloat_AsDouble", _DOUBLE),
}


class Entry:
    """Writes `PyObject *entry(PyObject *bound, PyObject *arguments)` into a module.

    `make_array(builder, type, data, shape, strides)` and `make_tuple(builder, type, items)` give
    numba's own form of those values.
    """

    def __init__(
        self, module: ir.Module, make_array: Callable[..., Any], make_tuple: Callable[..., Any]
    ) -> None:
        self._make_array, self._make_tuple = make_array, make_tuple
        self._is_array = _array_check(module)
        function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER] * 2), ENTRY)
        self._bound, self._arguments = function.args
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._ndarray = self._item(self._bound, _NDARRAY)
        self._refusal = function.append_basic_block()
        with self.builder.goto_block(self._refusal):
            call(self.builder, "PyErr_Clear", ir.VoidType(), [])
            self._return("O", [self._item(self._bound, _NOT_IMPLEMENTED)])

    def begin(self, kinds: Sequence[Any]) -> list[Any]:
        """Return the arguments, as values of these numba types, and release the GIL."""
        values = self._unpack_items(self._arguments, kinds)
        self._thread = call(self.builder, "PyEval_SaveThread", _POINTER, [])
        return values

    def end(self, kind: Any, result: Any, failed: Any, exception: Any) -> None:
        """Take the GIL, and return `result` or raise the pickled `exception`: (bytes, length)."""
        builder = self.builder
        call(builder, "PyEval_RestoreThread", ir.VoidType(), [self._thread])
        with builder.if_then(failed, likely=False):
            start, length = (_field(builder, exception, index) for index in (0, 1))
            text = [start, builder.sext(length, I64)]
            pickled = call(builder, "PyBytes_FromStringAndSize", _POINTER, text)
            fixed = [self._item(self._bound, _RAISE), self._text("N")]
            builder.ret(self._call_variadic("PyObject_CallFunction", fixed, [pickled]))
        self._return(*self._pack(kind, result))

    def _require(self, condition: Any) -> None:
        passed = self.builder.append_basic_block()
        self.builder.cbranch(condition, passed, self._refusal)
        self.builder.position_at_end(passed)

    def _item(self, items: Any, index: int) -> Any:
        return call(self.builder, "PyTuple_GetItem", _POINTER, [items, I64(index)])

    def _unpack_items(self, items: Any, kinds: Sequence[Any]) -> list[Any]:
        size = call(self.builder, "PyTuple_Size", I64, [items])  # -1 unless it is a tuple
        self._require(self.builder.icmp_signed("==", size, I64(len(kinds))))
        return [self._unpack(self._item(items, index), kind) for index, kind in enumerate(kinds)]

    def _unpack(self, value: Any, kind: Any) -> Any:
        builder = self.builder
        if isinstance(kind, types.BaseTuple):
            return self._make_tuple(builder, kind, self._unpack_items(value, kind.types))
        if isinstance(kind, types.Array):
            dtype = np.dtype(kind.dtype.name)
            wanted = I32(kind.ndim), I32(int(kind.layout == "C")), _I8(ord(dtype.kind))
            check = [value, self._ndarray, *wanted, I64(dtype.itemsize)]
            self._require(builder.call(self._is_array, check))
            array = builder.bitcast(value, _ARRAY.as_pointer())
            shape, strides = (
                [builder.load(builder.gep(numbers, [I64(axis)])) for axis in range(kind.ndim)]
                for numbers in (_field(builder, array, _SHAPE), _field(builder, array, _STRIDES))
            )
            return self._make_array(builder, kind, _field(builder, array, _DATA), shape, strides)
        number = call(builder, *_CONVERTERS[kind.name], [value])
        error = call(builder, "PyErr_Occurred", _POINTER, [])
        self._require(builder.icmp_unsigned("==", error, _POINTER(None)))
        return builder.trunc(number, _I1) if kind == types.boolean else number

    def _pack(self, kind: Any, value: Any) -> tuple[str, list[Any]]:
        """Return a format of Py_BuildValue, and its arguments."""
        builder, kind = self.builder, types.unliteral(kind)
        if kind == types.none:
            return "", []
        if kind == types.boolean:
            return "N", [call(builder, "PyBool_FromLong", _POINTER, [builder.zext(value, I64)])]
        if isinstance(kind, types.Integer):
            form, widen = ("L", builder.sext) if kind.signed else ("K", builder.zext)
            return form, [widen(value, I64)]
        if isinstance(kind, types.Float):
            return "d", [builder.fpext(value, _DOUBLE)]
        if isinstance(kind, types.BaseAnonymousTuple):
            parts = [self._pack(k, builder.extract_value(value, i)) for i, k in enumerate(kind)]
            forms = "".join(form for form, _ in parts)
            return f"({forms})", [argument for _, arguments in parts for argument in arguments]
        raise TypeError(f"a kernel returns numbers, a tuple of them or None, not {kind}")

    def _return(self, form: str, values: list[Any]) -> None:
        self.builder.ret(self._call_variadic("Py_BuildValue", [self._text(form)], values))

    def _call_variadic(self, name: str, fixed: list[Any], rest: list[Any]) -> Any:
        module, kind = self.builder.module, ir.FunctionType(_POINTER, [_POINTER] * len(fixed), True)
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return self.builder.call(function, fixed + rest)

    def _text(self, text: str) -> Any:
        module, data = self.builder.module, bytearray(text.encode() + b"\0")
        kind = ir.ArrayType(_I8, len(data))
        constant = ir.GlobalVariable(module, kind, module.get_unique_name("text"))
        constant.initializer, constant.global_constant = kind(data), True
        return self.builder.bitcast(constant, _POINTER)


def _field(builder: Any, struct: Any, index: int) -> Any:
    return builder.load(builder.gep(struct, [I32(0), I32(index)]))


def _array_check(module: ir.Module) -> ir.Function:
    """Write `is_array(object, ndarray, ndim, C-contiguous, dtype's kind, item size)`."""
    kind = ir.FunctionType(_I1, [_POINTER, _POINTER, I32, I32, _I8, I64])
    function = ir.Function(module, kind, "is_array")
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    value, ndarray, *wanted = function.args
    # Not isinstance, which believes the `__class__` of a proxy that has no array's struct.
    own_type = call(builder, "PyObject_Type", _POINTER, [value])
    is_instance = call(builder, "PyType_IsSubtype", I32, [own_type, ndarray])
    call(builder, "Py_DecRef", ir.VoidType(), [own_type])
    with builder.if_then(builder.icmp_signed("!=", is_instance, I32(1))):
        builder.ret(_I1(0))
    array = builder.bitcast(value, _ARRAY.as_pointer())
    dtype = builder.bitcast(_field(builder, array, _DTYPE), _DESCRIPTOR.as_pointer())
    found = (
        _field(builder, array, _NDIM),
        builder.and_(_field(builder, array, _FLAGS), I32(1)),  # NPY_ARRAY_C_CONTIGUOUS
        _field(builder, dtype, _KIND),
        _field(builder, dtype, _ITEM_SIZE),
    )
    matches = builder.icmp_signed("!=", _field(builder, dtype, _BYTE_ORDER), _I8(_SWAPPED))
    for pair in zip(found, wanted, strict=True):
        matches = builder.and_(matches, builder.icmp_signed("==", *pair))
    builder.ret(matches)
    return function
