"""The kinds of code that a file can hold."""

from dataclasses import replace
from numbers import Real
from pkgutil import resolve_name

from vqdesign.codes.code import Code
from vqdesign.codes.transformed import ColumnWeights, Transformed
from vqdesign.data.columns import as_column_weights
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record

# Each name is part of the file format. Its function takes the `Record`, and `build` for any codes
# inside it, and checks what it reads. Modules load when they are needed, so start-up stays quick.
KINDS = {
    "plain": "vqdesign.codes.tables:from_record",
    "product": "vqdesign.codes.tables:from_record",
    "residual": "vqdesign.codes.tables:from_record",
    "product-residual": "vqdesign.codes.tables:from_record",
    "product-of-codes": "vqdesign.codes.product:Product.from_record",
    "residual-of-codes": "vqdesign.codes.additive:Additive.from_record",
    "trellis": "vqdesign.codes.trellis:from_record",
    "entropy-coded": "vqdesign.codes.entropy_codebook:from_record",
    "coefficients": "vqdesign.codes.coefficients:from_record",
    "gain-shape": "vqdesign.codes.gain:from_record",
    "scaled": "vqdesign.codes.scaling:from_record",
    "rotated": "vqdesign.codes.rotation:from_record",
    "coarse": "vqdesign.codes.coarse:Coarse.from_record",
    "cosine": "vqdesign.codes.cosine:from_record",
    "network": "vqdesign.network.record:from_record",
}


def build(record: Record) -> Code:
    """Return the code that a record holds, or raise InputError with the cause."""
    if record.kind not in KINDS:
        raise InputError(f"holds a code of kind {record.kind!r}; upgrade vqdesign")
    try:
        code: Code = resolve_name(KINDS[record.kind])(record, build)
    except KeyError as error:
        raise InputError(f"is damaged: its {record.kind} code lacks {error}") from error
    except RecursionError:
        raise InputError("is damaged: its codes nest too deeply") from None
    if (weights := record.arrays.get("column_weights")) is not None:  # any kind may have them
        code = Transformed(ColumnWeights(as_column_weights(weights, code.d)), code)
    if record.columns and len(record.columns) != code.d:
        raise InputError(f"is damaged: it names {len(record.columns)} of {code.d} columns")
    saved = record.attributes.get("distortion")
    distortion = float(saved) if isinstance(saved, Real) else None
    return replace(code, columns=record.columns, distortion=distortion)
