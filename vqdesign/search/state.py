"""The arrays that the passes of a descent share, and the rules for reassigning a row.

Hartigan's rule moves a row x of weight w from cell a to cell b if that lowers the total error once
both means have shifted. With means c and masses m, that is when

    |x − c_b|² m_b / (m_b + w)  <  |x − c_a|² m_a / (m_a − w).

Lloyd's rule leaves out the two fractions, so Hartigan's makes all of Lloyd's moves, and more.
"""

from typing import NamedTuple

from vqdesign.arrays import Floats, Indices, Ints, Singles

# The rule of a pass.
HARTIGAN_BATCH = 0  # all rows are tested against the same means, and then move together
HARTIGAN_SERIAL = 1  # each is tested again as the means stand at its turn, so the error only falls
REMOVAL_COSTS = 2  # no row moves; sum up what removing each codeword would cost
LLOYD = 3  # to the nearest codeword; for codewords on a grid, which cannot follow their means


class Clustering(NamedTuple):
    """An assignment of n rows to K cells, with each cell's moments kept up to date.

    K counts the spare slots that swaps use. A position is an index into `Tiles.order`.
    """

    labels: Indices  # (n,) by position; −1 before the first pass
    codewords: Floats  # (K, d): what rows are compared with; infinite in a spare slot
    means: Floats  # (K, d)
    masses: Floats  # (K,): the total weight of each cell
    errors: Floats  # (K,): its weighted squared error about the mean
    counts: Indices  # (K,): its number of rows


class Shortlists(NamedTuple):
    """What the assignment step remembers for each tile, and what it hands to the update step.

    A tile's shortlist holds the codewords that were nearest or second nearest to one of its rows at
    the last full reassignment.
    """

    candidates: Indices  # (tiles, longest + 1): codeword indices
    lengths: Indices  # (tiles,)
    to_reassign: Ints  # (tiles,): a bit for each row that should move
    targets: Indices  # (n,) by position: the cell that it should move to


class PassScratch(NamedTuple):
    """One thread's working arrays for the assignment step.

    A slot holds a codeword that has been shifted to a group's origin and rounded, for `scan_tile`.
    """

    codewords: Singles  # by slot: −2 × the codeword
    norms: Singles  # by slot: its squared length
    slots: Indices  # the slot of each of `candidates`
    found: Indices  # the result of `scan_tile`
    candidates: Indices  # the indices of the codewords to try
    slot_of: Indices  # by codeword: its slot, or 0
    listed_for: Indices  # by codeword: the last tile whose shortlist took it
    owners: Indices  # by slot: its codeword
    nearby: Indices  # a supergroup's candidates, or the stack of a walk in the k-d tree
    distances: Floats  # squared, from a group's origin to each candidate
    columns: Floats  # the values of `nearby` as (d, count), or the walk's distances
