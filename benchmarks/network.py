"""Time each network scenario beside the best of 20 random starts of plain alternating descent.

    python -m benchmarks.network [SET...] [SCENARIO...]

Both design on the same rows and are scored on held-out ones. The peer is written here, on numpy
and its threaded BLAS in float32. It passes over all rows until a pass gains under 0.01%. Where an
encoder must learn something first (the side levels' distribution, or the estimate of a remote
source), the peer borrows what vqdesign learnt, and that is not counted in its time.
"""

import sys
import time
from dataclasses import replace

import numpy as np

import vqdesign
from benchmarks import workloads
from benchmarks.harness import Table, timed
from vqdesign.network.groups import groups_of
from vqdesign.network.observations import observe

STARTS = 20


def gauss_markov(n: int = 400_000, rho: float = 0.9) -> np.ndarray:
    first, fresh = np.random.default_rng(0).standard_normal((2, n))
    return np.column_stack([first, rho * first + np.sqrt(1 - rho * rho) * fresh])


SETS = {"blocks4d": lambda: workloads.load("blocks4d").astype(float), "gauss-markov": gauss_markov}


def problems(x: np.ndarray) -> dict[str, tuple]:
    """Return each scenario's function, its arguments, and its columns: x, side and target."""
    rng, d, spread = np.random.default_rng(1), x.shape[1], x.std()
    side = x.mean(axis=1) + rng.normal(0, spread / 4, len(x))
    noisy = x + rng.normal(0, spread / 4, x.shape)
    spec = {
        "sources": {"a": list(range(1, d // 2 + 1)), "b": list(range(d // 2 + 1, d + 1))},
        "parts": {"common": 4, "a": 4, "b": 4},
        "receivers": {name: {"receives": ["common", name], "wants": [name]} for name in "ab"},
    }
    return {
        "multiresolution": (vqdesign.multiresolution, {"k": (4, 4, 4)}, {"x": x}),
        "descriptions": (vqdesign.descriptions, {"k": (8, 8), "loss": 0.05}, {"x": x}),
        "side-info": (vqdesign.side_info, {"k": 16, "side_levels": 8}, {"x": x, "side": side}),
        "broadcast": (vqdesign.broadcast, {"spec": spec}, {"x": x}),
        "channel": (vqdesign.channel, {"k": 64, "ber": 0.01}, {"x": x}),
        "channel-side": (
            vqdesign.channel,
            {"k": 16, "ber": 0.01, "side_levels": 8},
            {"x": x, "side": side},
        ),
        "remote": (vqdesign.remote, {"k": 64}, {"x": noisy, "target": x}),
    }


class Peer:
    """Plain alternating descent for the network of `code`, on the rows `columns`."""

    def __init__(self, code, columns: dict[str, np.ndarray]) -> None:
        (self.group,) = [group for group in groups_of(code.network) if group.parts]
        self.code, transitions, observations = (
            code,
            self.group.transitions,
            observe(columns["x"], code.estimator, code.side_model),
        )
        self.wanted = columns.get("target", columns["x"])
        self.origin, rows = self.wanted.mean(axis=0), len(self.wanted)
        self.levels = code.side.levels(columns["side"]) if code.side else np.zeros(rows, int)
        self.count = len(code.side) if code.side else 1
        self.probabilities = np.zeros((transitions.k, len(transitions.owners)))
        self.probabilities[transitions.senders, transitions.entries] = transitions.probabilities
        self.weights = transitions.weights[transitions.owners]
        self.centred = np.vstack([(self.wanted - self.origin).T, np.ones(rows)])
        self.spread = (np.square(self.centred[:-1]).sum(axis=1) * transitions.column_weights).sum()
        self.estimates = observations.estimates - self.origin
        features = np.column_stack([self.estimates, np.ones(rows)])[:, None]
        if (
            observations.side_model is not None
        ):  # a row's cost is linear in P(level) × (its mean there, 1)
            distribution, mean_estimates = (
                observations.side_model.distribution,
                observations.side_model.mean_estimates,
            )
            cells = np.arange(len(mean_estimates)).repeat(np.diff(distribution.starts))
            probability = np.zeros((len(mean_estimates), self.count, 1))
            shift = np.zeros((len(mean_estimates), self.count, features.shape[2]))
            probability[cells, distribution.levels, 0] = distribution.probabilities
            shift[cells, distribution.levels, :-1] = distribution.means - mean_estimates[cells]
            features = probability[observations.cells] * (features + shift[observations.cells])
        self.features = features.reshape(rows, -1).astype(np.float32)

    def tables(self, labels: np.ndarray) -> tuple[np.ndarray, float]:
        bins, shape = labels * self.count + self.levels, (len(self.probabilities), self.count)
        sums = [np.bincount(bins, line, np.prod(shape)).reshape(shape) for line in self.centred]
        sums = np.tensordot(self.probabilities.T, np.dstack(sums), 1)
        tables = sums[:, :, :-1] / np.maximum(sums[:, :, -1:], 1e-300)
        return tables, self.spread - (self.weights[:, None] * tables * sums[:, :, :-1]).sum()

    def encode(self, tables: np.ndarray) -> np.ndarray:
        weighted = self.weights[:, None] * tables
        terms = np.dstack([-2 * weighted, (weighted * tables).sum(axis=2)])
        costs = (self.probabilities @ terms.reshape(len(terms), -1)).T.astype(np.float32)
        blocks = np.array_split(self.features, len(self.features) // 4096 + 1)
        return np.concatenate([(block @ costs).argmin(axis=1) for block in blocks])

    def nearest(self, codewords: np.ndarray) -> np.ndarray:
        return vqdesign.encode(self.estimates, codewords)

    def descend(self, seed: int) -> tuple[float, np.ndarray]:
        chosen = np.random.default_rng(seed).choice(
            len(self.estimates), len(self.probabilities), False
        )
        tables, error = self.tables(self.nearest(self.estimates[chosen]))
        for _ in range(300):
            previous, (tables, error) = error, self.tables(self.encode(tables))
            if previous - error <= 1e-4 * error:
                break
        return error, tables

    def as_code(self, tables: np.ndarray):
        own = dict(enumerate(self.code.tables)) | self.group.unstacked(tables + self.origin)
        return replace(self.code, tables=tuple(own.values()))


def ordinary_distortion(peer: Peer, train: dict, test: dict) -> float:
    """Send the index of `design`'s codebook, as it comes, to decoders fitted to that encoder."""
    transitions, codewords = (
        peer.group.transitions,
        vqdesign.design(train["x"], len(peer.probabilities)).codebook,
    )
    tables = peer.tables(vqdesign.encode(train["x"], codewords))[0] + peer.origin
    code = peer.as_code(tables - peer.origin)
    labels, wanted = vqdesign.encode(test["x"], codewords), test.get("target", test["x"])
    levels = code.side.levels(test["side"]) if code.side else 0
    decoders, effective = code.network.decoders, transitions.effective_centroids(tables)
    gaps = np.square(wanted - effective.centres[labels, levels]) * transitions.column_weights
    error = (gaps.sum(axis=1) + effective.offsets[labels, levels]).mean()
    scale = decoders[peer.group.members[0]].weight / transitions.weights[0].max()
    deaf = sum(decoder.weight for decoder in decoders if not decoder.parts)
    return error * scale + deaf * np.square(wanted - peer.origin).sum(axis=1).mean()


def main(chosen: list[str]) -> int:
    columns = "set", "scenario", "distortion", "÷ peer", "seconds", "÷ peer", "dB over ordinary"
    table = Table("Network quantizers, on held-out rows", *columns)
    for name in [name for name in SETS if name in chosen] or SETS:
        x = SETS[name]()
        kept, cases = np.random.default_rng(2).random(len(x)) < 0.5, problems(x)
        for scenario in [scenario for scenario in cases if scenario in chosen] or cases:
            design, settings, rows = cases[scenario]
            train, test = ({key: a[part] for key, a in rows.items()} for part in (kept, ~kept))
            design(**{key: a[:5000] for key, a in train.items()}, **settings, effort="fast")
            seconds, ours = timed(lambda: design(**train, **settings))  # noqa: B023
            peer, started = Peer(ours.code, train), time.perf_counter()
            tables = min(map(peer.descend, range(STARTS)), key=lambda found: found[0])[1]
            peer_seconds = time.perf_counter() - started
            own, theirs = (
                vqdesign.evaluate(codebook=code, **test).distortion
                for code in (ours.code, peer.as_code(tables))
            )
            gain = 10 * np.log10(ordinary_distortion(peer, train, test) / own)
            cells = own, f"{own / theirs:.4f}", seconds, seconds / peer_seconds, f"{gain:.2f}"
            table.row(name, scenario, *cells, met=own <= theirs and seconds <= peer_seconds / 10)
    return table.missed


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
