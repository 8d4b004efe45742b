"""What the codes that are made of several others share."""

from collections.abc import Callable
from dataclasses import dataclass

from vqdesign.arrays import Floats, Numbers
from vqdesign.codes.code import Code
from vqdesign.data.columns import spans_of
from vqdesign.data.quantizer import Encoder
from vqdesign.data.validation import as_count
from vqdesign.formats.code_file import Record, table_record
from vqdesign.kernels.cached import cached_property


@dataclass(frozen=True, eq=False)
class Composite(Code):
    """A vector's indices are those of each of its `codes` in turn."""

    codes: tuple[Code, ...]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for code in self.codes for size in code.sizes)

    @cached_property
    def tables(self) -> tuple[Floats, ...]:
        return tuple(table for code in self.codes for table in code.tables)

    @cached_property
    def index_spans(self) -> list[slice]:
        """Where each code's indices stand in a row of them."""
        return spans_of(tuple(len(code.sizes) for code in self.codes))

    def encoder(self, slack: float = 0.0) -> Encoder:
        return self.weighted_encoder(None, slack)

    def record(self) -> Record:
        """Codebooks are stored as a flat list. Other codes' fields get a prefix each."""
        if (structure := self.structure) is not None:
            parts = structure.parts if structure.stages > 1 else 1
            return table_record(structure.kind, list(self.tables), structure.beam, parts)
        arrays: dict[str, Numbers] = {}
        attributes = {"codes": len(self.codes)}
        for number, code in enumerate(self.codes, 1):
            own, prefix = code.record(), f"code{number}."
            arrays |= {prefix + name: array for name, array in own.arrays.items()}
            attributes |= {prefix + k: v for k, v in {**own.attributes, "code": own.kind}.items()}
        return Record(f"{self.kind}-of-codes", arrays, attributes)

    @classmethod
    def from_record(cls, record: Record, build: Callable[[Record], Code]) -> Code:
        """Read what `record` wrote with prefixes. `build` reads a code of any kind."""

        def inner(number: int) -> Code:
            prefix = f"code{number}."
            arrays, attributes = (
                {k.removeprefix(prefix): v for k, v in fields.items() if k.startswith(prefix)}
                for fields in (record.arrays, record.attributes)
            )
            return build(Record(str(attributes["code"]), arrays, attributes))

        count = as_count(record.attributes["codes"], "the number of codes")
        return cls(tuple(map(inner, range(1, count + 1))))
