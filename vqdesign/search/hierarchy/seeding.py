"""Split cells: share the next level's codewords among them, and seed each by greedy k-means++."""

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Singles
from vqdesign.data.hashing import mix
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_items, shares
from vqdesign.kernels.simd import LANES, signed, splat, store, unsigned
from vqdesign.search.hierarchy.passes import Lists
from vqdesign.search.hierarchy.vectors import (
    RUN,
    Batch,
    Vectors,
    distances_at,
    multiply,
    new_batch,
    set_columns,
)

_TRIALS = 4  # candidates for each seed


def share_out(k: int, errors: Floats, most: Ints, d: int) -> Ints:
    """Return how many of k codewords each cell gets: from 1 to its `most`, by marginal gain.

    By Zador's law, j codewords leave a cell of squared error E with E × j^(−2/δ) in δ dimensions.
    So the last codewords gain alike where j is in proportion to E^(δ/(δ + 2)). δ is 2, 6 or 14,
    which takes only square roots; real data seldom fills more dimensions than that.
    """
    root = errors = np.maximum(errors / max(float(errors.max()), 1e-300), 1e-30)
    for _ in range(1 if d < 4 else 2 if d < 10 else 3):
        root = np.sqrt(root)
    claims = errors / root

    def counts(level: float) -> Ints:
        return np.clip(np.rint(claims * level), 1, most).astype(np.int64)

    low, high = 0.25, float((most / claims).max())
    while high > low * (1 + 1e-12) and counts(low).sum() < k:
        middle = np.sqrt(low) * np.sqrt(high)
        low, high = (middle, high) if counts(middle).sum() <= k else (low, middle)
    # Cells with equal claims step up together, so only the first of them may.
    found, steps = counts(low), counts(high) - counts(low)
    return found + np.clip(k - found.sum() - (np.cumsum(steps) - steps), 0, steps)


def seeds_for(
    rows: Vectors, weights: Floats, errors: Singles, members: Lists, starts: Ints, pool: int
) -> tuple[Indices, Floats]:
    """Return distinct rows, of which those from starts[i] to starts[i + 1] are members of cell i.

    They are chosen from a sample of `pool` rows for each. `errors` is each row's in its cell.
    Also returns, for each cell, the share of its sample's error that is left with those seeds.
    """
    seeds, counts = np.empty(starts[-1], np.int32), np.diff(starts)
    left = np.ones(len(counts))

    def work(share: tuple[int, int]) -> None:
        batch = new_batch(pool * int(counts[slice(*share)].max()) + 2)
        room = np.empty((_TRIALS + 2, len(batch.columns)), np.float32)
        _seed(rows, weights, errors, members, starts, *share, pool, batch, room, seeds, left)

    map_items(work, shares(counts * counts, 1 << 12))
    return seeds, left


@kernel
def _seed(
    rows: Vectors,
    weights: Floats,
    errors: Singles,
    members: Lists,
    starts: Ints,
    first: int,
    last: int,
    pool: int,
    batch: Batch,
    room: Singles,
    seeds: Indices,
    shares_left: Floats,
) -> None:
    masses, gaps = room[_TRIALS], room[_TRIALS + 1]  # a gap is −1 once its row is a seed
    for cell in range(first, last):
        own = seeds[starts[cell] : starts[cell + 1]]
        if not len(own):
            continue
        inside = members.items[members.starts[cell] : members.starts[cell + 1]]
        count = _draw_pool(weights, errors, inside, pool * len(own), batch.columns, masses)
        padded = set_columns(batch, rows, count)
        gaps[:count] = 1e6
        for number in range(len(own)):
            # Draw each candidate with a probability in proportion to mass × squared distance.
            whole = 0.0
            for j in range(count):
                whole += masses[j] * max(gaps[j], np.float32(0))
            random = mix(unsigned(starts[cell] + number + 1))
            chance, j, passed = signed(random >> unsigned(11)) * 2.0**-53, 0, 0.0
            trials = batch.products[RUN - 1]  # `multiply` fills only the first lines
            for trial in range(_TRIALS):
                while (
                    j < count - 1
                    and passed + masses[j] * max(gaps[j], np.float32(0))
                    <= whole * (trial + chance) / _TRIALS
                ):
                    passed += masses[j] * max(gaps[j], np.float32(0))
                    j += 1
                place = j
                while gaps[place] < 0:
                    place = (place + 1) % count
                trials[trial], trials[_TRIALS + trial] = batch.columns[place], place
            multiply(
                batch, rows.values, trials[:_TRIALS], signed(0), signed(_TRIALS), rows.values, count
            )
            for trial in range(_TRIALS):
                scale, norm = splat(rows.scales[trials[trial]]), splat(rows.norms[trials[trial]])
                for j in range(0, padded, LANES):
                    store(room[trial], j, distances_at(batch, trial, j, scale, norm))
            best, least = 0, np.inf
            for trial in range(_TRIALS):
                left = _error_with(room[trial], gaps, masses, count)
                if left < least:
                    best, least = trial, left
            for j in range(count):
                gaps[j] = min(gaps[j], max(room[best, j], np.float32(0)))
            own[number], gaps[trials[_TRIALS + best]] = trials[best], -1
        before = after = 1e-300
        for j in range(count):
            if gaps[j] >= 0:
                before += masses[j] * errors[batch.columns[j]]
                after += masses[j] * gaps[j]
        shares_left[cell] = after / before


@kernel
def _error_with(distances: Singles, gaps: Singles, masses: Singles, count: int) -> float:
    even = odd = 0.0
    for j in range(0, count - 1, 2):
        even += masses[j] * max(min(distances[j], gaps[j]), np.float32(0))
        odd += masses[j + 1] * max(min(distances[j + 1], gaps[j + 1]), np.float32(0))
    return even + odd


@kernel
def _draw_pool(
    weights: Floats, errors: Singles, inside: Indices, size: int, pool: Indices, masses: Singles
) -> int:
    """Draw about `size` rows by systematic sampling: half evenly, half by their weighted error.

    So a far or heavy row is sure to be drawn. `masses` gets the weight that each stands for.
    """
    mass = error = 1e-300
    for row in inside:
        mass, error = mass + weights[row], error + weights[row] * errors[row]
    count, due = 0, 0.5
    for row in inside:
        chance = min(size / 2 * (1 / len(inside) + weights[row] * errors[row] / error), 1.0)
        due += chance
        if due >= 1:
            pool[count], masses[count] = row, weights[row] / mass / chance
            count, due = count + 1, due - 1
    return count
