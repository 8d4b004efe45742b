"""The assignment step of Hartigan's method: find each row that should move to another cell.

It only notes the moves, so threads can share it. update.py then makes them, in a fixed order.
"""

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.kernels.columns import TILE
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import lowest_bit, signed, unsigned
from vqdesign.metric.boxtree import BoxTree
from vqdesign.search.candidates import group_candidates, prune_for_supergroup
from vqdesign.search.scan import scan_tile
from vqdesign.search.state import (
    HARTIGAN_SERIAL,
    LLOYD,
    REMOVAL_COSTS,
    Clustering,
    PassScratch,
    Shortlists,
)
from vqdesign.search.tiles import Tiles, narrow


@inline
def _distance(found: Indices, line: int, lane: int) -> np.float32:
    """Return a row's least (line 0) or second least (line 1) squared distance from a scan."""
    return np.int32(found[line, lane]).view(np.float32)


@inline
def _renew_shortlist(tile: int, size: int, lists: Shortlists, scratch: PassScratch) -> None:
    """List the codewords of a scanned tile: each row's nearest, then each row's second nearest."""
    candidates, listed_for, shortlist, length = (
        scratch.candidates,
        scratch.listed_for,
        lists.candidates,
        0,
    )
    for line in range(2, 4):
        for lane in range(size):
            j = unsigned(candidates[unsigned(scratch.found[line, lane])])
            shortlist[tile, unsigned(length)] = j
            length = min(length + (listed_for[j] != tile), shortlist.shape[1] - 1)
            listed_for[j] = tile
    lists.lengths[tile] = length


@inline
def _choose_targets(
    tiles: Tiles,
    cells: Clustering,
    targets: Indices,
    start: int,
    size: int,
    safe_ratio: float,
    slack: float,
    scratch: PassScratch,
) -> int:
    """Return a bit for each row of a scanned tile that should move, and set its target cell.

    A row goes to its nearest codeword. If it is there already, Hartigan's rule tests the second
    nearest, unless that one's squared distance is `safe_ratio` times as great, when the test must
    fail. `slack` scales the rule's right side: 0 gives Lloyd's rule, and a little over 1 passes
    borderline rows on to the update step's exact test.
    """
    found, candidates, labels, unsure = scratch.found, scratch.candidates, cells.labels, 0
    for lane in range(size):
        not_nearest = candidates[unsigned(found[2, lane])] != labels[unsigned(start + lane)]
        close = not _distance(found, 1, lane) >= np.float32(safe_ratio) * _distance(found, 0, lane)
        unsure |= signed(not_nearest | close) << lane
    to_reassign = unsure
    while unsure:
        lane = lowest_bit(unsure)
        unsure &= unsure - 1
        position, best = unsigned(start + lane), candidates[unsigned(found[2, lane])]
        if best == labels[position]:
            own, best = cells.masses[unsigned(best)], candidates[unsigned(found[3, lane])]
            other, weight = cells.masses[unsigned(best)], tiles.weights[tiles.order[position]]
            added = _distance(found, 1, lane) * other / (other + weight)
            saved = _distance(found, 0, lane) * own / (own - weight)
            to_reassign ^= signed(not (0 < added < slack * saved and own > weight)) << lane
        targets[position] = best
    return to_reassign


@inline
def _add_removal_costs(
    tiles: Tiles,
    cells: Clustering,
    start: int,
    size: int,
    removal_costs: Floats,
    runners_up: Ints,
    scratch: PassScratch,
) -> None:
    """Add what each row would cost in its second-nearest cell to its nearest codeword's sum.

    runners_up[j] packs a second distance above that codeword's index, so that one `min` finds the
    runner-up that is closest to a row of j.
    """
    found, candidates = scratch.found, scratch.candidates
    for lane in range(size):
        own, runner_up = (
            unsigned(candidates[unsigned(found[2, lane])]),
            candidates[unsigned(found[3, lane])],
        )
        weight, mass = tiles.weights[unsigned(tiles.order[start + lane])], cells.masses[runner_up]
        removal_costs[own] += weight * (mass / (mass + weight)) * _distance(found, 1, lane)
        runners_up[own] = min(runners_up[own], signed(found[1, lane]) << 32 | runner_up)


@kernel
def assign_rows(
    tiles: Tiles,
    cells: Clustering,
    lists: Shortlists,
    first: int,
    last: int,
    rule: int,
    full: bool,
    breadth: float,
    columns: Floats,
    index: BoxTree,
    moved: Flags,
    removal_costs: Floats,
    runners_up: Ints,
    scratch: PassScratch,
) -> None:
    """Run the assignment step on the groups from `first` up to `last`, and fill in `lists`.

    A `full` reassignment chooses among all codewords, and renews the shortlists. It finds them in
    the k-d tree `index` or, if that is empty, in the (d, K) array `columns`. Any other pass tries a
    tile's shortlist, and only if a codeword on it has `moved`. With the rule REMOVAL_COSTS, it
    fills in `removal_costs` and `runners_up` instead.
    """
    codewords, norms, slots, found, candidates, slot_of, listed_for, owners, _, _, _ = scratch
    near, next_supergroup = 0, first
    slack, d = (
        1.005 if rule == HARTIGAN_SERIAL else 0.0 if rule == LLOYD else 1.0,
        codewords.shape[1],
    )
    for j in range(len(moved)):
        slot_of[j], listed_for[j] = 0, -1
    for group in range(first, last):
        used, count, lightest = 0, 0, np.inf
        if full:
            if group == next_supergroup and not index.depth:
                next_supergroup, near = prune_for_supergroup(tiles, group, last, columns, scratch)
            count = group_candidates(tiles, group, cells.labels, index, near, breadth, scratch)
        for tile in range(tiles.first_tiles[group], tiles.first_tiles[group + 1]):
            lists.to_reassign[tile] = 0
            if not full:
                count, changed = lists.lengths[tile], False
                for position in range(count):
                    candidates[position] = lists.candidates[tile, position]
                    changed |= moved[unsigned(candidates[position])]
                if not changed:
                    continue
            if not (full and used):
                for position in range(count):
                    j = signed(candidates[position])
                    if slot_of[unsigned(j)] == 0:
                        used += 1
                        slot_of[j], owners[used] = used, j
                        scale, at = -2 * tiles.scale, used * d
                        norms[used] = (
                            narrow(cells.codewords, j, tiles.origins, group, scale, codewords, at)
                            / 4
                        )
                        lightest = min(lightest, cells.masses[j])
                    slots[position] = slot_of[unsigned(j)]
                slots[count] = slots[count + 1] = slots[count + 2] = 0
            scan_tile(tiles.values, tile, codewords, norms, slots, signed(count), found)
            start = tiles.first_positions[group] + (tile - tiles.first_tiles[group]) * TILE
            size = min(TILE, tiles.first_positions[group + 1] - start)
            if full:
                _renew_shortlist(tile, size, lists, scratch)
            if rule == REMOVAL_COSTS:
                _add_removal_costs(tiles, cells, start, size, removal_costs, runners_up, scratch)
                continue
            heaviest = tiles.heaviest[tile]
            safe_ratio = slack * (lightest + heaviest) / max(lightest - heaviest, 0.0)
            lists.to_reassign[tile] = _choose_targets(
                tiles, cells, lists.targets, start, size, safe_ratio, slack, scratch
            )
        for slot in range(1, used + 1):
            slot_of[owners[slot]] = 0
