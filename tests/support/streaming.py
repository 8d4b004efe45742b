"""Small sets that take the streamed path."""

import numpy as np

from vqdesign.formats import limits
from vqdesign.formats.blocks import Block
from vqdesign.formats.shards import ArrayShard, Shards
from vqdesign.streaming import cells, passes, regions
from vqdesign.streaming import coreset as sample
from vqdesign.streaming import prove as proofs
from vqdesign.streaming.dataset import streamed_set

# The same, for a process of its own: `python -c SMALL_MAIN design ...`.
SMALL_MAIN = """
from tests.support.streaming import shrink
from vqdesign.cli.main import main
shrink(setattr)
main()
"""


def shrink(assign):
    """Stream from 20,000 values on, with a sample of 16,000 values and tasks of 4,000."""
    assign(limits, "HELD_VALUES", 20_000)
    assign(sample, "SAMPLE_VALUES", 16_000)
    assign(regions, "_TOO_FEW", 8)  # or so small a sample would be too thin for any K
    assign(cells, "CELL_VALUES", 8_000)
    assign(proofs, "GROUP_VALUES", 16_000)
    assign(passes, "_LEAST_TASK_VALUES", 4_000)


def in_passes(rows, weights=None, pieces=1):
    rows = np.asarray(rows, float).reshape(len(rows), -1)
    whole = Block(rows, None if weights is None else np.asarray(weights, float))
    edges = np.linspace(0, len(rows), pieces + 1).astype(int).tolist()
    runs = map(range, edges, edges[1:])
    return streamed_set(Shards(tuple(ArrayShard("x", r, whole) for r in runs), rows.shape[1]))


def blobs(n, d, seed=0):
    draws = np.random.default_rng(seed)
    centres = 4 * draws.normal(size=(12, d))
    return (centres[draws.integers(12, size=n)] + draws.normal(size=(n, d))).astype(np.float32)
