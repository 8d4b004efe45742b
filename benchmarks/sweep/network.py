"""The network quantizers, and their codes through the other commands.

A design's peer is one random start of the numpy descent in benchmarks/network.py, and both are
scored on rows that neither saw. The other peers are the same job in plain numpy.
"""

from collections.abc import Iterator
from functools import cache, lru_cache, partial

import numpy as np

import vqdesign
from benchmarks.network import Peer, problems
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import path, rows

# The set, the scenario, and sizes in place of its usual ones.
GROWN = [
    ("tails1d", "descriptions", {}),
    ("islands2d", "side-info", {}),
    ("pixels5d", "channel", {}),
    ("repeats5d", "multiresolution", {}),
    ("cepstra12d", "broadcast", {}),
    ("bands24d", "remote", {}),
    ("patches100d", "multiresolution", {}),
    ("embed768d", "channel", {"k": 4}),
]
OTHERS = [
    ("tails1d", "channel", {"k": 2}),
    ("tails1d", "channel-side", {}),
    ("tails1d", "remote", {}),
    ("islands2d", "broadcast", {}),
    ("islands2d", "channel", {"k": 1024}),
    ("pixels5d", "descriptions", {"k": (16, 16)}),
    ("pixels5d", "side-info", {"k": 256}),
    ("pixels5d", "multiresolution", {"k": (8, 8, 8)}),
    ("repeats5d", "channel-side", {}),
    ("cepstra12d", "side-info", {}),
    ("cepstra12d", "channel", {"k": 256}),
    ("tails12d", "descriptions", {"k": (2, 2, 2, 2)}),
    ("tails12d", "remote", {"k": 2}),
    ("bands24d", "descriptions", {}),
    ("patches100d", "channel-side", {}),
    ("patches100d", "remote", {}),
    ("embed768d", "descriptions", {}),
    ("embed768d", "side-info", {}),
    ("embed768d", "remote", {}),
]
MOST_TESTED = 50_000

_DESCENT = """
import numpy as np
x = np.load({file!r})
flips = np.bitwise_count(np.arange(64)[:, None] ^ np.arange(64))
chances, x, last = 0.01**flips * 0.99 ** (6 - flips), x - x.mean(axis=0), np.inf
table, spread = x[:64].astype(float), np.square(x, dtype=float).sum()
for _ in range(300):
    costs = (chances @ np.square(table).sum(axis=1)).astype("f4"), (chances @ table).astype("f4")
    labels = (costs[0] - 2 * x @ costs[1].T).argmin(axis=1)
    sums = chances @ np.column_stack([np.bincount(labels, column, 64) for column in x.T])
    table = sums / (chances @ np.bincount(labels, minlength=64))[:, None]
    if last - (last := spread - (table * sums).sum()) < 1e-4 * last:
        break
np.save("table.npy", table)
print(last / len(x))
"""
_CODING = """
import h5py, numpy as np
with h5py.File("code.h5") as file:
    table, chances = file["table1"][:, 0], file["channel1"][:]
"""
_COSTS = """
x = np.load({file!r})
costs = chances @ np.square(table).sum(axis=1) - 2 * x @ (chances @ table).T
"""


@lru_cache(maxsize=1)
def _problems(name: str, size: str) -> dict[str, tuple]:
    return problems(rows(name, size).astype(float))


def _problem(name: str, scenario: str, sizes: dict, size: str) -> tuple:
    """Return a call of our design, and the columns to train and to test on."""
    design, settings, columns = _problems(name, size)[scenario]
    cut = len(columns["x"]) // 4  # a fixed share, so that ten times the set is ten times the rows
    parts = np.s_[cut:, : min(cut, MOST_TESTED)]
    train, test = ({key: a[part] for key, a in columns.items()} for part in parts)
    return partial(design, **train, **settings | sizes), train, test


def _design(name: str, scenario: str, sizes: dict, size: str, effort: str) -> Case:
    (design, train, test), made = _problem(name, scenario, sizes, size), []

    def ours():
        made[:] = [design(effort=effort).code]
        return made[0]

    def theirs():
        peer = Peer(made[0], train)
        return peer.as_code(peer.descend(0)[1])

    def loss(code) -> float:
        return vqdesign.evaluate(codebook=code, **test).distortion

    given = name + "".join(f", K = {k}" for k in sizes.values())
    return Case(f"{scenario} {effort}", given, ours, "numpy descent", theirs, loss)


def _coding(name: str, scenario: str, size: str) -> Iterator[Case]:
    """Code all the rows with a code that was designed on a few."""
    design, _, _ = _problem(name, scenario, {}, "small")
    columns = cache(lambda: _problems(name, size)[scenario][2])
    code, given = cache(lambda: design(effort="fast").code), f"{name}, {scenario}"
    indices = cache(lambda: vqdesign.encode(columns()["x"], code()))

    def by_numpy(measure: bool):
        peer = Peer(code(), columns())
        labels = peer.encode(peer.group.stacked(code().tables) - peer.origin)
        return peer.tables(labels) if measure else labels

    def encode():
        return vqdesign.encode(columns()["x"], code())

    def evaluate():
        return vqdesign.evaluate(codebook=code(), **columns())

    def decode():
        return vqdesign.decode(indices(), code(), side=columns().get("side"))

    def look_up():
        levels = code().side.levels(columns()["side"]) if code().side else 0
        symbols = np.ravel_multi_index(np.atleast_2d(indices().T), code().sizes)
        return max(code().tables, key=len)[symbols, levels]

    yield Case("encode", given, encode, "numpy", partial(by_numpy, False))
    yield Case("evaluate", given, evaluate, "numpy", partial(by_numpy, True))
    yield Case("decode", given, decode, "numpy", look_up)


def _chances(k: int, ber: float) -> np.ndarray:
    flips = np.bitwise_count(np.arange(k)[:, None] ^ np.arange(k))
    return ber**flips * (1 - ber) ** (np.log2(k) - flips)


def _swapped(x: np.ndarray, codewords: np.ndarray, ber: float) -> np.ndarray:
    """Binary switching: make the best swap of two indices, until none helps."""
    k, labels, chances = (
        len(codewords),
        vqdesign.encode(x, codewords),
        _chances(len(codewords), ber),
    )
    shares, norms = np.bincount(labels, minlength=k), np.square(codewords).sum(axis=1)
    costs = (shares[:, None] + shares) * (norms[:, None] + norms - 2 * codewords @ codewords.T)
    order = np.arange(k)
    while True:
        held = costs[np.ix_(order, order)]
        moved = held @ chances
        added = moved + moved.T - moved.diagonal() - moved.diagonal()[:, None]
        added += 2 * held * (chances - chances.diagonal())
        a, b = divmod(added.argmin(), k)
        if added[a, b] > -1e-9 * moved.trace():
            return codewords[order]
        order[[a, b]] = order[[b, a]]


def _over_channel(x: np.ndarray, ber: float, codewords: np.ndarray) -> float:
    labels, chances = vqdesign.encode(x, codewords), _chances(len(codewords), ber)
    means = chances @ codewords
    spreads = chances @ np.square(codewords).sum(axis=1) - np.square(means).sum(axis=1)
    return float((np.square(x - means[labels]).sum(axis=1) + spreads[labels]).mean())


def _reorder(name: str, k: int, size: str) -> Case:
    x = rows(name, size)
    codewords = cache(lambda: vqdesign.design(rows(name, "large"), k, effort="fast").codebook)
    return Case(
        "reorder",
        f"{name}, K = {k}",
        lambda: vqdesign.reorder(codewords(), x, ber=0.01).code.codebook,
        "numpy switching",
        lambda: _swapped(x, codewords(), 0.01),
        partial(_over_channel, x, 0.01),
    )


def _commands(name: str, size: str) -> Iterator[Case]:
    file, costs = path(name, size), _CODING + _COSTS.format(file=str(path(name, size)))
    code = vqdesign.channel(rows(name, "small"), 64, 0.01, effort="fast")
    vqdesign.save_code("code.h5", code)
    np.save("sent.npy", vqdesign.encode(rows(name, size), code))
    if size != "tenfold":
        ours = command(f"network channel {file} -k 64 --ber 0.01 -o made.h5 -q")
        theirs = script(_DESCENT.format(file=str(file)))
        yield Case("$ network channel", name, ours, "numpy descent", theirs, float)
    for job, arguments, source in [
        ("encode", f"{file} -o i.npy", costs + "np.save('i.npy', costs.argmin(axis=1))"),
        ("evaluate", file, costs + "print((costs.min(axis=1) + (x * x).sum(axis=1)).mean())"),
        ("decode", "sent.npy -o y.npy", _CODING + "np.save('y.npy', table[np.load('sent.npy')])"),
    ]:
        ours = command(f"{job} {arguments} --codebook code.h5 -q")
        yield Case(f"$ {job}", f"{name}, channel", ours, "numpy", script(source))
    if size == "small":
        ours = command("export code.h5 -o table.csv -q")
        theirs = script(_CODING + "np.savetxt('table.csv', table, delimiter=',')")
        yield Case("$ export", f"{name}, channel", ours, "numpy", theirs)


def cases(size: str) -> Iterator[Case]:
    for name, scenario, sizes in GROWN + OTHERS * (size != "tenfold"):
        if size != "small" or np.prod(sizes.get("k", 1)) < 256:
            both = size == "large" and (name, scenario, sizes) in GROWN
            for effort in ("fast", "normal") if both else ("normal",):
                yield _design(name, scenario, sizes, size, effort)
    for name, scenario in [
        ("tails1d", "descriptions"),
        ("pixels5d", "side-info"),
        ("bands24d", "remote"),
        ("embed768d", "multiresolution"),
    ]:
        yield from _coding(name, scenario, size)
    for name, k in [("islands2d", 16), ("cepstra12d", 256), ("patches100d", 64)]:
        yield _reorder(name, k, size)
    if size == "large":
        yield _reorder("pixels5d", 512, size)
    yield from _commands("cepstra12d", size)
