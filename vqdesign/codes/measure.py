"""How well any code codes a training set or a source."""

from dataclasses import dataclass

import numpy as np

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import Code, Encoder, TableCode
from vqdesign.data.measurement import Measurement, tally
from vqdesign.data.parts import measure_parts, source_parts
from vqdesign.data.training import TrainingSet
from vqdesign.distributions.measure import estimated
from vqdesign.distributions.source import Source
from vqdesign.kernels.cached import cached_property
from vqdesign.streaming.dataset import StreamedSet


@dataclass(frozen=True)
class _Encoding:
    """A code's encoder in a form that can be sent to a worker."""

    code: Code

    @cached_property
    def _encoder(self) -> Encoder:
        return self.code.encoder()

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        return self._encoder(rows)


def measure_code(data: Data, code: Code) -> Measurement:
    """Encode every row. The counts are those of each table in turn."""
    if isinstance(data, StreamedSet):
        return Measurement(*data.measure(_Encoding(code), code.sizes))
    if not isinstance(data, Source):
        return tally_code(data, code, *code.encoder()(data.rows))
    if isinstance(code, TableCode) and code.kind != "residual":
        return measure_parts(source_parts(data, code.tables, code.column_weights))
    return Measurement(*estimated(data, code.sizes, code.encoder()), None)


def tally_code(data: TrainingSet, code: Code, indices: Indices, errors: Floats) -> Measurement:
    tables = [tally(data, k, i, errors) for k, i in zip(code.sizes, indices.T, strict=True)]
    return Measurement(tables[0].distortion, np.concatenate([table.counts for table in tables]))
