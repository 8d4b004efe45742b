"""Read CSV and Parquet, beside the bare call of pyarrow, which makes no matrix and checks nothing.

python -m benchmarks.reading [csv] [parquet]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import Table, timed
from vqdesign.formats.matrices import csv_bytes
from vqdesign.formats.reading import read_vectors
from vqdesign.kernels.pool import using_threads

THREADS = 2
TARGET = 1.25


def compare(table: Table, label: str, path: Path, *peers) -> None:
    """The target is against the first of the `peers`."""
    calls = [partial(read_vectors, [path]), *(partial(peer, path) for peer in peers)]
    rounds = [[timed(call, budget=0.5)[0] for call in calls] for _ in range(3)]
    ours, theirs, *others = np.min(rounds, axis=0).tolist()
    table.row(
        label,
        ours,
        theirs,
        ours / theirs,
        *(ours / other for other in others),
        met=ours <= TARGET * theirs,
    )


def csv(path: Path) -> None:
    x = np.random.default_rng(0).normal(size=(1_000_000, 8))
    table = Table("Seconds to read 10⁶ × 8", "CSV of", "vqdesign", "pyarrow.csv.read_csv", "ratio")
    for label, values in [("17 digits", x), ("4 decimals", x.round(4))]:
        path.write_bytes(csv_bytes(values, [f"x{axis}" for axis in range(8)]))
        compare(table, label, path, pa.csv.read_csv)


def checked_matrix(path: Path) -> np.ndarray:
    """What a script does with pyarrow to get the same result as ours."""
    table = pa.parquet.read_table(path)
    if table.num_columns == 1:
        matrix = table[0].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    else:
        matrix = np.asarray(table.combine_chunks().to_batches()[0].to_tensor())
    assert np.isfinite(matrix).all()
    return matrix


def parquet(path: Path) -> None:
    values = np.random.default_rng(0).standard_normal(25_600_000, np.float32)
    fixed = pa.FixedSizeListArray.from_arrays(values, 128)
    lists = pa.table({"embedding": fixed.cast(pa.list_(pa.float32()))})
    columns = pa.table({f"x{axis}": values[axis::16] for axis in range(16)})
    table = Table(
        "Seconds to read 100 MB",
        "Parquet of",
        "vqdesign",
        "read_table",
        "ratio",
        "ratio, if it makes a matrix",
    )
    for label, contents, group in [
        ("lists of 128, in one row group", lists, None),
        ("lists of 128, in 20", lists, 10_000),
        ("fixed-size lists, in 20", pa.table({"embedding": fixed}), 10_000),
        ("16 columns, in 2", columns, None),
        ("16 columns, in 16", columns, 100_000),
    ]:
        pa.parquet.write_table(contents, path, row_group_size=group)
        compare(table, label, path, pa.parquet.read_table, checked_matrix)


def main() -> None:
    pa.set_cpu_count(THREADS)
    with tempfile.TemporaryDirectory() as folder, using_threads(THREADS):
        for case in (csv, parquet):
            if case.__name__ in (sys.argv[1:] or [case.__name__]):
                case(Path(folder, f"x.{case.__name__}"))


if __name__ == "__main__":
    main()
