"""The first half of a pass: threads find the rows that want another cell."""

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.kernels.columns import TILE
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import lowest_bit, signed, unsigned
from vqdesign.metric.boxtree import BoxTree
from vqdesign.search.reach import candidates, enter_district
from vqdesign.search.scan import scan_tile
from vqdesign.search.state import CAREFUL, LOSSES, NEAREST, Cells, Scratch, Shortlists
from vqdesign.search.tiles import Tiles, narrow


@inline
def _single(found: Indices, line: int, lane: int) -> np.float32:
    return np.int32(found[line, lane]).view(np.float32)


@inline
def _renew(tile: int, size: int, lists: Shortlists, scratch: Scratch) -> None:
    names, listed_for, shortlist, length = scratch.names, scratch.listed_for, lists.names, 0
    for line in range(2, 4):
        for lane in range(size):
            j = unsigned(names[unsigned(scratch.found[line, lane])])
            shortlist[tile, unsigned(length)] = j
            length = min(length + (listed_for[j] != tile), shortlist.shape[1] - 1)
            listed_for[j] = tile
    lists.lengths[tile] = length


@inline
def _choose(
    tiles: Tiles,
    cells: Cells,
    wanted: Indices,
    start: int,
    size: int,
    doubt: float,
    slack: float,
    scratch: Scratch,
) -> int:
    """Return a bit for each row of a scanned tile that wants another cell, and note the cell.

    A row in its nearest cell stays if the second is `doubt` times as far or more.
    """
    found, names, labels, unsure = scratch.found, scratch.names, cells.labels, 0
    for lane in range(size):
        strayed = names[unsigned(found[2, lane])] != labels[unsigned(start + lane)]
        close = not _single(found, 1, lane) >= np.float32(doubt) * _single(found, 0, lane)
        unsure |= signed(strayed | close) << lane
    restless = unsure
    while unsure:
        lane = lowest_bit(unsure)
        unsure &= unsure - 1
        place, best = unsigned(start + lane), names[unsigned(found[2, lane])]
        if best == labels[place]:
            own, best = cells.masses[unsigned(best)], names[unsigned(found[3, lane])]
            other, weight = cells.masses[unsigned(best)], tiles.weights[tiles.order[place]]
            added = _single(found, 1, lane) * other / (other + weight)
            saved = _single(found, 0, lane) * own / (own - weight)
            restless ^= signed(not (0 < added < slack * saved and own > weight)) << lane
        wanted[place] = best
    return restless


@inline
def _add_losses(
    tiles: Tiles, cells: Cells, start: int, size: int, losses: Floats, heirs: Ints, scratch: Scratch
) -> None:
    """Add what each row would cost in its second cell to the loss of its first.

    heirs[j] is the least second distance among j's rows, then that codeword in 32 bits.
    """
    found, names = scratch.found, scratch.names
    for lane in range(size):
        own, heir = unsigned(names[unsigned(found[2, lane])]), names[unsigned(found[3, lane])]
        weight, mass = tiles.weights[unsigned(tiles.order[start + lane])], cells.masses[heir]
        losses[own] += weight * (mass / (mass + weight)) * _single(found, 1, lane)
        heirs[own] = min(heirs[own], signed(found[1, lane]) << 32 | heir)


@kernel
def look(
    tiles: Tiles,
    cells: Cells,
    lists: Shortlists,
    first: int,
    last: int,
    goal: int,
    survey: bool,
    breadth: float,
    columns: Floats,
    index: BoxTree,
    moved: Flags,
    losses: Floats,
    heirs: Ints,
    scratch: Scratch,
) -> None:
    """Scan the groups first to last.

    A survey chooses among all codewords, in `index` or else as the (d, K) `columns`, and renews the
    shortlists. Another pass tries a tile's shortlist, and only if a codeword on it has `moved`.
    """
    words, norms, slots, found, names, slot_of, listed_for, owners, _, _, _ = scratch
    near, next_district = 0, first
    slack, d = 1.005 if goal == CAREFUL else 0.0 if goal == NEAREST else 1.0, words.shape[1]
    for j in range(len(moved)):
        slot_of[j], listed_for[j] = 0, -1
    for group in range(first, last):
        used, count, lightest = 0, 0, np.inf
        if survey:
            if group == next_district and not index.depth:
                next_district, near = enter_district(tiles, group, last, columns, scratch)
            count = candidates(tiles, group, cells.labels, index, near, breadth, scratch)
        for tile in range(tiles.first_tiles[group], tiles.first_tiles[group + 1]):
            lists.restless[tile] = 0
            if not survey:
                count, stirred = lists.lengths[tile], False
                for place in range(count):
                    names[place] = lists.names[tile, place]
                    stirred |= moved[unsigned(names[place])]
                if not stirred:
                    continue
            if not (survey and used):
                for place in range(count):
                    j = signed(names[place])
                    if slot_of[unsigned(j)] == 0:
                        used += 1
                        slot_of[j], owners[used] = used, j
                        scale, at = -2 * tiles.scale, used * d
                        norms[used] = (
                            narrow(cells.words, j, tiles.origins, group, scale, words, at) / 4
                        )
                        lightest = min(lightest, cells.masses[j])
                    slots[place] = slot_of[unsigned(j)]
                slots[count] = slots[count + 1] = slots[count + 2] = 0
            scan_tile(tiles.values, tile, words, norms, slots, signed(count), found)
            start = tiles.first_places[group] + (tile - tiles.first_tiles[group]) * TILE
            size = min(TILE, tiles.first_places[group + 1] - start)
            if survey:
                _renew(tile, size, lists, scratch)
            if goal == LOSSES:
                _add_losses(tiles, cells, start, size, losses, heirs, scratch)
                continue
            heaviest = tiles.heaviest[tile]
            doubt = slack * (lightest + heaviest) / max(lightest - heaviest, 0.0)
            lists.restless[tile] = _choose(
                tiles, cells, lists.wanted, start, size, doubt, slack, scratch
            )
        for slot in range(1, used + 1):
            slot_of[owners[slot]] = 0
