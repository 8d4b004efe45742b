"""numba's type for an explicit vector, and its operators. Imported only to compile."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from vqdesign.kernels.llvm import DOUBLE_LANES, I32, LANES

_ELEMENTS = {types.float32: ir.FloatType(), types.int32: I32, types.float64: ir.DoubleType()}
# LLVM's instruction for each operator, on floats and on integers.
_INSTRUCTIONS = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.and_: (None, "and_"),
    operator.or_: (None, "or_"),
}


class VectorType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.lanes = DOUBLE_LANES if element == types.float64 else LANES
        self.llvm = ir.VectorType(_ELEMENTS[element], self.lanes)
        self.suffix = f"v{self.lanes}{element.name[0]}{element.bitwidth}"
        super().__init__(name=f"Vector({self.suffix})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _define(symbol: Callable[..., Any], on_floats: str | None, on_ints: str) -> None:
    @type_callable(symbol)
    def result_type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, VectorType) and a == b else None

    @lower_builtin(symbol, VectorType, VectorType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = on_ints if signature.return_type.element == types.int32 else str(on_floats)
        return getattr(builder, name)(*args)


for _symbol, _names in _INSTRUCTIONS.items():
    _define(_symbol, *_names)
