"""Streamed sets and Dask beside their targets.

    python -m benchmarks.cluster FOLDER [PART...] [--scale 0.1]

The parts are narrow and wide (memory), minibatch, workloads, embeddings, patches and best (where
streaming starts), workers, daskml and zeros. The mixtures of 100 Gaussians, 6.4 GB in all, are
written to FOLDER once and kept.
"""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

import vqdesign
from benchmarks import workloads
from benchmarks.harness import Table, timed
from benchmarks.loopback import Loopback
from benchmarks.sweep import sets
from vqdesign.data.training import training_set
from vqdesign.formats.blocks import Block
from vqdesign.formats.limits import held_rows
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import read_blocks
from vqdesign.formats.shards import ArrayShard, Shards
from vqdesign.streaming.cluster import Cluster
from vqdesign.streaming.dataset import StreamedSet, streamed_set

NARROW, WIDE = (200_000_000, 4, 256), (5_000_000, 128, 1024)
DASK_ML_ROUNDS = 5  # of its start and of Lloyd; its default of up to 300 would take hours
MEASURED = """
import atexit
from vqdesign.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
main()
"""


def mixture(folder: Path, n: float, d: int, size: int = 4) -> Path:
    path, n = folder / f"mixture-{n:.0f}x{d}.f{8 * size}", int(n)
    if not path.exists():
        draws = np.random.default_rng(0)
        centres, spreads = 3 * draws.normal(size=(100, d)), draws.uniform(0.5, 1.5, (100, 1))
        with path.with_suffix(".part").open("wb") as file:
            for start in range(0, n, step := (1 << 20) // d):
                own = draws.integers(100, size=min(step, n - start))
                noise = draws.standard_normal((len(own), d), np.float32)
                file.write((centres[own] + spreads[own] * noise).astype(f"f{size}").data)
        path.with_suffix(".part").rename(path)
    return path


def in_passes(x: np.ndarray) -> StreamedSet:
    """Return the rows as a streamed set, however few they are."""
    return streamed_set(Shards((ArrayShard("x", range(len(x)), Block(x, None)),), x.shape[1]))


def command(*arguments: object) -> tuple[dict, float, np.ndarray]:
    """Run `design` as a process. Returns its report, its peak memory in MB, and the codebook."""
    with tempfile.TemporaryDirectory() as folder:
        report, words = Path(folder, "report.json"), Path(folder, "words.npy")
        line = map(str, ["design", *arguments, "-q", "-o", words, "--report", report])
        started = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", MEASURED, *line])) * 1024 / 1e6
        facts = json.loads(report.read_text()) | {"seconds": time.perf_counter() - started}
        return facts, peak, np.load(words)


def memory(folder: Path, scale: float, shapes: list) -> Table:
    columns = "n", "d", "K", "streamed", "seconds", "MB"
    table = Table("Peak memory: within 1 GB, and no more than 10% above a tenth's", *columns)
    for n, d, k in shapes:
        allowed = 1000.0
        for rows in (n * scale / 10, n * scale):
            report, peak, _ = command(mixture(folder, rows, d), "--dim", d, "-k", k)
            facts = int(rows), d, k, "streamed" in report, report["seconds"], peak
            table.row(*facts, met=peak <= allowed)
            allowed = min(allowed, 1.1 * peak)
    return table


def minibatch(folder: Path, scale: float) -> Table:
    from sklearn.cluster import MiniBatchKMeans

    n, d, k = NARROW
    path, model = mixture(folder, n * scale, d), MiniBatchKMeans(k, random_state=0)
    model.set_params(compute_labels=False)
    ours, started = command(path, "--dim", d, "-k", k)[0], time.perf_counter()
    for block in read_blocks([path], ReadOptions(dim=d)):
        model.partial_fit(block.rows)
    theirs = time.perf_counter() - started, model.cluster_centers_
    return duel("MiniBatchKMeans", path, ours["seconds"], ours["distortion"], *theirs)


def duel(
    peer: str, path: Path, seconds: float, distortion: float, taken: float, words: np.ndarray
) -> Table:
    columns = "seconds", f"{peer}, seconds", "time ÷ its", "distortion ÷ its"
    table = Table(f"Lower distortion than {peer} in half its time, on {path.stem}", *columns)
    ratio = (
        distortion / vqdesign.evaluate(vqdesign.files(path, dim=words.shape[1]), words).distortion
    )
    table.row(seconds, taken, seconds / taken, ratio, met=2 * seconds <= taken and ratio < 1)
    return table


def on_workloads(folder: Path, scale: float) -> Table:
    columns = "workload", "K", "excess, %", "excess with a sample of an eighth, %"
    table = Table("The streamed path within 0.5% of the one in memory", *columns)
    for name, (_, sizes) in workloads.WORKLOADS.items():
        x = workloads.load(name)
        data = in_passes(x)
        for k in sizes:
            held, ours = vqdesign.design(x, k).distortion, vqdesign.design(data, k).distortion
            eighth = data.statistics.distinct * (data.d + 4) // 8
            with mock.patch("vqdesign.streaming.coreset.SAMPLE_VALUES", eighth):
                starved = vqdesign.design(data, k).distortion
            excess = 100 * (ours / held - 1)
            table.row(name, k, excess, 100 * (starved / held - 1), met=excess <= 0.5)
    return table


def at_the_line(folder: Path, scale: float, name: str, efforts: tuple[str, ...]) -> Table:
    """Beside a set that is just small enough to hold, and beside the same rows made to be held."""
    columns = "effort", "rows", "time for each row ÷ a held set's", "excess, %"
    table = Table(f"No cliff where {name} starts to stream, at K = 256", *columns)
    x = sets.rows(name, "tenfold")
    line = held_rows(x.shape[1])
    for effort in efforts:
        design = partial(vqdesign.design, k=256, effort=effort)
        under = timed(partial(design, x[:line]))[0] / line
        for rows in (x[: line + line // 12], x):
            seconds, result = timed(partial(design, rows))
            excess = 100 * (result.distortion / design(training_set(rows)).distortion - 1)
            ratio = seconds / len(rows) / under
            table.row(effort, len(rows), ratio, excess, met=ratio <= 1 and excess <= 0.5)
    return table


class Meter:
    """Counts, for each pass, the time, the part of it spent joining sums, and the bytes."""

    def __init__(self) -> None:
        self.passes: list[defaultdict] = []
        self._map = Cluster.map

    def map(self, cluster, job, parts, receive) -> None:

        own = defaultdict(float, name=job.name, tasks=len(parts))
        own["out"], started = len(pickle.dumps(job)), time.perf_counter()

        def counted(place, sums):
            before = time.thread_time()
            receive(place, sums)
            own["joining"] += time.thread_time() - before
            own["back"] += sum(array.nbytes for array in sums)

        self._map(cluster, job, parts, counted)
        own["seconds"] = time.perf_counter() - started
        self.passes.append(own)


def on_dask(cluster: Loopback, path: Path, d: int, k: int) -> tuple[float, float, list]:
    """Return the seconds, the distortion and the passes of a design."""
    meter, started = Meter(), time.perf_counter()
    with mock.patch.object(Cluster, "map", lambda *task: meter.map(*task)):
        result = vqdesign.design(
            streamed_set(vqdesign.files(path, dim=d, scheduler=cluster.file)), k
        )
    return time.perf_counter() - started, result.distortion, meter.passes


def warm(cluster: Loopback, folder: Path) -> None:
    """Have every process load its kernels."""
    rows = vqdesign.files(mixture(folder, 4e6, 4), dim=4, scheduler=cluster.file)
    vqdesign.design(streamed_set(rows), 16, effort="fast")


def workers(folder: Path, scale: float) -> Table:
    (n, d, k), runs = NARROW, []
    path = mixture(folder, n * scale, d)
    with Loopback(folder) as cluster:
        for _ in range(2):
            cluster.add_workers(1)
            warm(cluster, folder)
            runs.append(on_dask(cluster, path, d, k))
    (one, distortion, passes), (two, same, shared) = runs
    columns = "pass", "seconds", "joining, seconds", "tasks", "MB to each worker", "MB back"
    table = Table("The passes with two workers", *columns)
    for own in shared:
        sizes = own["out"] / 1e6, own["back"] / 1e6
        table.row(own["name"], own["seconds"], own["joining"], own["tasks"], *sizes)
    serial = one - sum(own["seconds"] - own["joining"] for own in passes)
    columns = "one, seconds", "two, seconds", "speed-up", "serial, seconds", "serial share"
    table = Table(f"Two workers 1.7 times as fast as one, on {path.stem}", *columns)
    table.row(
        one, two, one / two, serial, serial / one, met=one >= 1.7 * two and same == distortion
    )
    return table


def daskml(folder: Path, scale: float) -> Table:
    """On a hundredth of the narrow set, which already takes dask-ml many seconds a round."""
    import dask.array
    from dask_ml.cluster import KMeans

    n, d, k = NARROW
    path, rows, step = mixture(folder, n * scale / 100, d), int(n * scale / 100), 1 << 17
    read = dask.delayed(lambda at, size: np.fromfile(path, "f4", size * d, offset=4 * d * at))
    sizes = {at: min(step, rows - at) for at in range(0, rows, step)}
    blocks = [dask.array.from_delayed(read(at, m), (m * d,), "f4") for at, m in sizes.items()]
    model = KMeans(k, random_state=0, max_iter=DASK_ML_ROUNDS, init_max_iter=DASK_ML_ROUNDS)
    # By default its start draws fewer than K points, and then takes minutes to add the rest.
    model.set_params(oversampling_factor=k // 2)
    with Loopback(folder) as cluster:
        cluster.add_workers(2)
        warm(cluster, folder)
        ours = on_dask(cluster, path, d, k)[:2]
        with dask.config.set(scheduler=cluster.client.get), cluster.client.as_current():
            x = dask.array.concatenate([block.reshape(-1, d) for block in blocks])
            taken, _ = timed(lambda: model.fit(x), budget=1e-9)
    return duel("dask-ml", path, *ours, taken, np.asarray(model.cluster_centers_))


def zeros(folder: Path, scale: float) -> Table:
    n, path = int(2**31 * scale) + 8, folder / "zeros.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (n,), np.uint8, chunks=(1 << 16,))[-1] = 1
    report, peak, words = command(path, "-k", 1)
    table = Table("Zeros, and a last 1", "n", "codeword × n", "seconds", "MB")
    met = report["n"] == n and abs(words[0, 0] * n - 1) < 1e-14
    table.row(report["n"], float(words[0, 0] * n), report["seconds"], peak, met=met)
    return table


def main() -> None:
    parts = {
        "narrow": partial(memory, shapes=[NARROW]),
        "wide": partial(memory, shapes=[WIDE]),
        "minibatch": minibatch,
        "workloads": on_workloads,
        "embeddings": partial(at_the_line, name="embed768d", efforts=("draft", "fast", "normal")),
        "patches": partial(at_the_line, name="patches100d", efforts=("draft", "fast", "normal")),
        "best": partial(at_the_line, name="patches100d", efforts=("best",)),
        "workers": workers,
        "daskml": daskml,
        "zeros": zeros,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--scale", type=float, default=1.0)
    given = parser.parse_args()
    (folder := given.folder.absolute()).mkdir(parents=True, exist_ok=True)
    sys.exit(any([parts[name](folder, given.scale).missed for name in given.parts or parts]))  # noqa: C419


if __name__ == "__main__":
    main()
