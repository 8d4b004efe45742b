"""The `decode` and `encode` functions of a C header: C99, with no allocation.

Each kind of code gives its own statements, through `Code.c_decode` and `Code.c_encode`. Every local
name ends in an underscore, which no table's name does, so none can hide a table.
"""

from itertools import count
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.formats.c_header import NumberType, array

Lines = list[str]


class Place(NamedTuple):
    """Where a code's vector lies in a C array, and where its indices start among all of them."""

    buffer: str
    column: int = 0
    first: int = 0

    def value(self, j: str = "j_") -> str:
        return f"{self.buffer}[{self.column} + {j}]" if self.column else f"{self.buffer}[{j}]"

    def code_index(self, t: str = "") -> str:
        return f"indices_[{self.first} + {t}]" if t else f"indices_[{self.first}]"

    def after(self, columns: int = 0, indices: int = 0) -> "Place":
        return Place(self.buffer, self.column + columns, self.first + indices)


def loop(variable: str, stop: int, *body: str) -> Lines:
    start = f"for (long {variable} = 0; {variable} < {stop}; {variable}++)"
    if len(body) == 1:
        return [f"{start} {body[0]}"]
    return [start + " {", *(f"    {line}" for line in body), "}"]


class CSource:
    """Collects the arrays that the statements need. `name` starts every name in the header."""

    def __init__(self, name: str, number: NumberType) -> None:
        self.name, self.number, self.arrays = name, number, list[str]()
        self.includes = ["stddef.h", "stdint.h"]
        self.real = "float" if number.dtype == "float32" else "double"  # of vectors
        self._numbers, self._known = count(1), dict[int, tuple[str, Numbers]]()

    def declared(self, values: Numbers, name: str) -> None:
        """Note that the header has this very array already."""
        self._known[id(values)] = name, values

    def constant(self, values: Numbers, what: str, c_name: str = "") -> str:
        """Return the name of a flat array of these values, and declare it if it is new."""
        if id(values) not in self._known:
            c_name = c_name or ("double" if values.dtype.kind == "f" else "long")
            name = f"{self.name}_{what}"
            if any(name == known for known, _ in self._known.values()):
                name += str(next(self._numbers))
            rows = np.atleast_2d(values.astype(np.float32) if c_name == "float" else values)
            self.arrays.append(array(c_name, name, rows))
            self.declared(values, name)
        return self._known[id(values)][0]

    def codeword(self, table: Floats, index: str) -> str:
        """Return the expression for value j_ of a codeword."""
        is_scaled = self.number.frac_bits and id(table) in self._known
        value = f"{self.constant(table, 'table')}[{index} * {table.shape[1]}L + j_]"
        return f"{value} * {2.0 ** -(self.number.frac_bits or 0)!r}" if is_scaled else value

    def scratch(self, d: int, like: Place, c_name: str = "") -> tuple[str, Place]:
        """Return the declaration of a vector on the stack, and its place."""
        buffer = f"v{next(self._numbers)}_"
        return f"{c_name or self.real} {buffer}[{d}];", Place(buffer, 0, like.first)

    def nearest(self, table: Floats, weights: Floats | None, vector: Place) -> Lines:
        """Return the search of one table. A tie goes to the lowest index."""
        factor = ""
        if weights is not None:
            own = Place(self.constant(weights, "column_weights"), vector.column)
            factor = f" * {own.value()}"
        gap = f"double gap_ = (double){vector.value()} - {self.codeword(table, 'i_')};"
        return loop(
            "i_",
            len(table),
            "double error_ = 0;",
            *loop("j_", table.shape[1], gap, f"error_ += gap_ * gap_{factor};"),
            f"if (!i_ || error_ < least_) least_ = error_, {vector.code_index()} = (int32_t)i_;",
        )

    def function(self, about: str, signature: str, body: Lines) -> str:
        statements = "".join(f"    {line}\n" for line in body)
        return f"/* {about} */\nstatic inline void {self.name}_{signature} {{\n{statements}}}"
