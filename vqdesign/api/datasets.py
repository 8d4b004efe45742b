"""What a codebook is designed for: a training set, held or streamed, or a distribution."""

from numpy.typing import ArrayLike

from vqdesign.data.training import TrainingSet, training_set
from vqdesign.data.validation import as_matrix, as_weights
from vqdesign.distributions.source import MOST_CODEWORDS, Source
from vqdesign.errors import InputError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.blocks import Block
from vqdesign.formats.checkpoints import keeping
from vqdesign.formats.limits import check_codebook_size, check_shape, held_rows
from vqdesign.formats.shards import ArrayShard, Shards
from vqdesign.streaming.dataset import StreamedSet, held_or_streamed
from vqdesign.version import VERSION

Data = TrainingSet | StreamedSet | Source
Vectors = ArrayLike | Shards | Data


def as_data(
    x: Vectors, weights: ArrayLike | None = None, k: int = 1, artifacts: Artifacts | None = None
) -> Data:
    """Return a source as it is, and rows in canonical form or, if there are many, streamed.

    A `k` past the limit is refused before any row is read.
    """
    if isinstance(x, str):
        raise InputError(
            f"vectors: need numbers; for a file, give vqdesign.files({x!r}), "
            f"and for a distribution, vqdesign.source({x!r})"
        )
    if isinstance(x, Source | StreamedSet | Shards):
        if weights is not None:
            what = "a source" if isinstance(x, Source) else "files, which name their own"
            raise InputError(f"weights are for rows; leave them out with {what}")
    elif not isinstance(x, TrainingSet):
        x = as_matrix(x)
        check_shape("vectors", *x.shape)
        check_codebook_size(k, x.shape[1])
        if len(x) <= held_rows(x.shape[1]):
            return training_set(x, weights)
        whole = Block(x, None if weights is None else as_weights(weights, len(x)))
        x = Shards((ArrayShard("vectors", range(len(x)), whole),), x.shape[1])
    if isinstance(x, Source):
        return x
    check_codebook_size(k, x.d)
    if not isinstance(x, Shards):
        return training_set(x, weights) if isinstance(x, TrainingSet) else x
    with keeping(artifacts, {"version": VERSION}, tidy=False):
        return held_or_streamed(x)


def check_size(data: Data, k: int) -> None:
    """Refuse a number of codewords that cannot be designed. A streamed set has rows enough."""
    if isinstance(data, Source) and k > MOST_CODEWORDS:
        raise InputError(f"K is {k}, but a source takes at most {MOST_CODEWORDS}; lower K")
    if isinstance(data, TrainingSet) and k > len(data.rows):
        raise InputError(f"K is {k}, but the data has only {len(data.rows)} distinct rows; lower K")
