"""A code as a C header: flat constant arrays, in floating or fixed point."""

import re
import textwrap
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.singles import as_type

_FLOATS = {"float32": "float", "float64": "double"}
_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
_MOST_FRAC_BITS = 62
# The keywords of C and C++, what compilers or <stdint.h> define, and the names in a codec's usual
# headers that someone might give a table.
_TAKEN = re.compile(
    r"alignas|alignof|(and|or|xor|not)(_eq)?|asm|auto|bit(and|or)|bool|break|case|catch|char|class"
    r"|co_(await|return|yield)|compl|concept|const(eval|expr|init)?|continue|decltype|default"
    r"|delete|do|double|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int"
    r"|long|mutable|namespace|new|noexcept|nullptr|operator|private|protected|public|register"
    r"|requires|restrict|return|short|signed|sizeof|static(_assert)?|struct|switch|template|this"
    r"|thread_local|throw|true|try|type(def|id|name|of(_unqual)?)|union|unsigned|using|virtual"
    r"|void|volatile|while|main|linux|unix|i386|std|NULL|offsetof|\w+_(t|cast|MIN|MAX|WIDTH)"
    r"|(a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|[lt]?gamma|erfc?"
    r"|[jy][01n]|round|floor|ceil|trunc|remainder|nan)[fl]?|abs|div|rand(om)?|r?index|signal|time"
    r"|clock|read|write|errno|std(in|out|err)|complex|I|EOF|FILE|NAN|INFINITY"
)


class NumberType(NamedTuple):
    """A numpy type's name. An integer stands for itself ÷ 2^frac_bits."""

    dtype: str
    frac_bits: int | None

    @property
    def c_name(self) -> str:
        return _FLOATS.get(self.dtype, f"{self.dtype}_t")

    def store(self, values: Floats) -> Numbers:
        """Round to the nearest value of this type, refusing any that does not fit."""
        if self.frac_bits is None:
            return as_type(values, self.dtype)
        if (most := self.most_frac_bits(values)) < self.frac_bits:
            way = (
                f"use {option('frac_bits', most)} or a wider {option('ctype')}"
                if most >= 0
                else f"use another {option('ctype')}"
            )
            raise InputError(
                f"values from {values.min():g} to {values.max():g} overflow {self.c_name} with "
                f"{self.frac_bits} fraction bits; {way}"
            )
        return np.rint(np.ldexp(values, self.frac_bits)).astype(self.dtype)

    def value(self, stored: Numbers) -> Floats:
        return np.ldexp(stored.astype(np.float64), -(self.frac_bits or 0))

    def most_frac_bits(self, values: Floats) -> int:
        """Return the most fraction bits with which the values fit, or −1."""
        limits, bits = np.iinfo(self.dtype), np.arange(_MOST_FRAC_BITS + 1, dtype=np.int32)
        low, high = (np.rint(np.ldexp(end, bits)) for end in (values.min(), values.max()))
        return int(((low >= limits.min) & (high <= limits.max)).sum()) - 1


def number_type(ctype: str | None, frac_bits: int | None) -> NumberType:
    """`ctype` is C's or numpy's name. By default it is float or, with `frac_bits`, int16_t."""
    name = ctype or ("float" if frac_bits is None else "int16")
    dtype = {c: own for own, c in _FLOATS.items()}.get(name, name.removesuffix("_t"))
    if dtype in _FLOATS:
        if frac_bits is not None:
            raise InputError(
                f"{option('frac_bits')} needs an integer type, such as int16_t, not {name}"
            )
        return NumberType(dtype, None)
    if dtype not in _INTEGERS:
        known = ", ".join([*_FLOATS.values(), *(f"{name}_t" for name in _INTEGERS)])
        raise InputError(f"{option('ctype')} must be one of {known}, not {ctype!r}")
    if frac_bits not in (None, *range(_MOST_FRAC_BITS + 1)):
        raise InputError(
            f"{option('frac_bits')} must be from 0 to {_MOST_FRAC_BITS}, not {frac_bits!r}"
        )
    return NumberType(dtype, int(frac_bits or 0))


def identifier(name: str) -> str:
    """Return `name` if C and C++ allow it for an array, or else a name like it."""
    safe = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "codebook"
    return (
        f"vq_{safe}" if safe[0].isdigit() else f"{safe}_table" if _TAKEN.fullmatch(safe) else safe
    )


_USE = {
    "plain": "Value j of codeword i is {name}[i * {NAME}_DIM + j].",
    "product": "A vector is one codeword from each table, side by side. Value j of codeword i of "
    "table t is {name}[t][i * {name}_widths[t] + j].",
    "residual": "A vector is the sum of one codeword from each table. The encoder keeps the "
    "{NAME}_BEAM best sums after each table. Value j of codeword i of table t is "
    "{name}[t][i * {NAME}_DIM + j].",
    "product-residual": "A vector is parts side by side, each the sum of one codeword from each of "
    "{NAME}_STAGES tables in a row. The encoder keeps a part's {NAME}_BEAM best sums after each "
    "table. Value j of codeword i of table t is {name}[t][i * {name}_widths[t] + j].",
}


class Sections(NamedTuple):
    """A header's opening comment, with {name} and {NAME}, its macros and its declarations."""

    about: str
    macros: dict[str, int]
    arrays: list[str]


def table_names(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{place + 1}" for place in range(count)]


def table_sections(
    name: str,
    kind: str,
    tables: list[Numbers],
    number: NumberType,
    column_weights: Floats | None,
    beam: int,
    stages: int,
    coarse: Numbers | None = None,
    cosine: bool = False,
) -> Sections:
    """Declare tables that `number` has stored. `name` is an identifier."""
    widths = [table.shape[1] for table in tables]
    about = f"A {kind} vector quantizer, written by vqdesign. {_USE[kind]}"
    macros = {"K": max(map(len, tables)), "DIM": sum(widths) // stages}
    if kind == "plain":
        arrays = [array(number.c_name, name, tables[0])]
    else:
        macros |= {"TABLES": len(tables)} | (
            {} if kind == "product" else {"STAGES": stages, "BEAM": beam}
        )
        names = table_names(name, len(tables))
        arrays = [array(number.c_name, *pair) for pair in zip(names, tables, strict=True)]
        arrays.append(_declare(f"{number.c_name} *const", name, [names]))
        arrays.append(array("long", f"{name}_sizes", np.array([[*map(len, tables)]])))
        arrays.append(array("long", f"{name}_widths", np.array([widths])))
    if coarse is not None:
        macros["COARSE"] = len(coarse)
        arrays.append(array(number.c_name, f"{name}_coarse", coarse))
        about += (
            " That codes what is left of a vector after the nearest of {NAME}_COARSE codewords, "
            "whose index comes first. Value j of that codeword i is "
            "{name}_coarse[i * {NAME}_DIM + j]."
        )
    if cosine:
        macros["COSINE"] = 1
        about += " Scale each vector to length 1 before encoding it."
    if column_weights is not None:
        arrays.append(array("double", f"{name}_column_weights", column_weights[None]))
        about += " Multiply the squared error of column j by {name}_column_weights[j]."
    return Sections(about, macros, arrays)


def assemble(
    name: str,
    about: str,
    macros: dict[str, int],
    arrays: list[str],
    number: NumberType,
    includes: list[str],
) -> bytes:
    """Return a header of these declarations. `about` is its comment, with {name} and {NAME}."""
    upper = name.upper()
    if number.frac_bits is not None:
        macros = {**macros, "FRAC_BITS": number.frac_bits}
        about += " Each integer in a table is its value times 2 to the power {NAME}_FRAC_BITS."
    comment = textwrap.wrap(about.format(name=name, NAME=upper), 92, break_long_words=False)
    sections = [
        "/* " + "\n * ".join(comment) + " */",
        f"#ifndef VQDESIGN_{upper}_H\n#define VQDESIGN_{upper}_H",
        "\n".join(f"#include <{header}>" for header in includes),
        "\n".join(f"#define {upper}_{key} {value}" for key, value in macros.items()),
        *arrays,
        "#endif\n",
    ]
    return "\n\n".join(sections).encode()


def array(c_name: str, name: str, table: Numbers) -> str:
    # Nine significant digits give back any float32.
    literal = "{:.8e}f".format if table.dtype == np.float32 else repr
    return _declare(c_name, name, [[literal(value) for value in row] for row in table.tolist()])


def _declare(c_name: str, name: str, rows: list[list[str]]) -> str:
    step = max(92 // (2 + max(len(text) for row in rows for text in row)), 1)
    lines = [", ".join(row[at : at + step]) for row in rows for at in range(0, len(row), step)]
    body = "".join(f"    {line},\n" for line in lines)
    return f"static const {c_name} {name}[{sum(map(len, rows))}] = {{\n{body}}};"
