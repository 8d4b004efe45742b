"""What the passes of the search keep and share."""

from typing import NamedTuple

from vqdesign.arrays import Floats, Indices, Ints, Singles

# What a pass does. A row wants the cell that lowers the error once both means have moved
# (Hartigan's rule), which also draws it to any nearer codeword (Lloyd's).
HARTIGAN_BATCH = 0  # every such row moves, unless it is heavy
HARTIGAN_SERIAL = (
    1  # each is tested in turn against the means as they stand, so the error only falls
)
REMOVAL_COSTS = 2  # no row moves; sum what the loss of each codeword would cost
LLOYD = 3  # Lloyd's rule alone, for codewords that cannot follow their means


class Clustering(NamedTuple):
    """An assignment of rows to codewords, with each cell's moments kept up to date."""

    labels: Indices  # by place; −1 before the first pass
    codewords: Floats  # what rows are compared with; infinite for a codeword that is out of use
    means: Floats
    masses: Floats
    errors: Floats
    counts: Indices


class Shortlists(NamedTuple):
    """For each tile, the codewords that were nearest or second nearest at the last survey."""

    candidates: Indices
    lengths: Indices
    to_reassign: Ints  # by tile: a bit for each row that wants another cell
    targets: Indices  # by place: that cell


class PassScratch(NamedTuple):
    codewords: Singles
    norms: Singles
    slots: Indices
    found: Indices
    candidates: Indices  # the codeword at each place of `slots`
    slot_of: Indices  # by codeword
    listed_for: Indices  # by codeword: the last tile whose shortlist took it
    owners: Indices  # by slot: its codeword
    nearby: Indices  # the codewords within reach of a district, or the stack of a walk
    distances: Floats
    columns: Floats  # room for the values of those codewords, or the walk's distances
