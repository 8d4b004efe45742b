"""Turn what a caller passes as `x` into a `Dataset`."""

from numpy.typing import ArrayLike

from vqdesign.data.dataset import Dataset
from vqdesign.data.sphere import unit_block
from vqdesign.data.training import training_set
from vqdesign.data.validation import as_matrix, as_weights
from vqdesign.errors import VECTORS, InputError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.blocks import Block
from vqdesign.formats.checkpoints import keeping
from vqdesign.formats.limits import check_codebook_size, check_shape, held_rows
from vqdesign.formats.shards import ArrayShard, Shards
from vqdesign.version import VERSION

Vectors = ArrayLike | Shards | Dataset


def as_dataset(
    x: Vectors,
    weights: ArrayLike | None = None,
    k: int = 1,
    artifacts: Artifacts | None = None,
    cosine: bool = False,
) -> Dataset:
    """Return a dataset as it is, and rows in canonical form or, if there are many, streamed.

    A `k` past the limit is refused before any row is read. With `cosine`, the rows are scaled to
    length 1 first, so those that are distinct after that decide whether the set is streamed.
    """
    if isinstance(x, str):
        raise InputError(
            f"x: need numbers; for a file, give vqdesign.files({x!r}), "
            f"and for a distribution, vqdesign.source({x!r})"
        )
    if not isinstance(x, Dataset | Shards):
        x = as_matrix(x)
        check_shape(VECTORS, *x.shape)
        check_codebook_size(k, x.shape[1])
        whole = Block(x, None if weights is None else as_weights(weights, len(x)))
        if len(x) <= held_rows(x.shape[1]):
            return training_set(*(unit_block(whole) if cosine else whole))
        x = Shards((ArrayShard(VECTORS, range(len(x)), whole),), x.shape[1])
    elif weights is not None:
        raise InputError(
            "weights are for an array of rows; leave them out with a source, or with files, "
            "which name their own"
        )
    check_codebook_size(k, x.d)
    if isinstance(x, Dataset):
        return x.on_sphere() if cosine else x
    from vqdesign.streaming.dataset import held_or_streamed  # few runs need it
    from vqdesign.streaming.sphere import unit_set

    with keeping(artifacts, {"version": VERSION}, tidy=False):
        return unit_set(x) if cosine else held_or_streamed(x)
