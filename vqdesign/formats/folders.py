"""A folder of pictures, or of Parquet part files as Spark, Dask and DuckDB write one table."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from vqdesign.errors import InputError
from vqdesign.formats.stream import open_stream, read_failures
from vqdesign.formats.suffixes import FilePath, is_picture_name
from vqdesign.wording import listed, quoted

_SPLIT = re.compile(r"(.+)-\d{5}-of-\d{5}")  # Hugging Face's train-00000-of-00002.parquet
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class PartFile(str):
    """The path of a file in a `folder`, whose name stands for all of them in a note."""

    folder = ""


def input_files(paths: Iterable[FilePath]) -> list[FilePath]:
    """Return `paths`, with each folder replaced by its part files."""
    return [
        file
        for path in paths
        for file in (
            _parts(os.fspath(path)) if path not in ("", "-") and _is_folder(path) else [path]
        )
    ]


def partition_keys(file: str) -> dict[str, str | None]:
    """Return the columns that Hive's layout keeps in the names of folders, such as year=2024."""
    names = takewhile(lambda name: "=" in name, reversed(Path(file).parent.parts))
    pairs = [name.split("=", 1) for name in names][::-1]
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def _is_folder(path: FilePath) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  (Path.is_dir raises where it may not look)


def _parts(folder: str) -> list[FilePath]:
    """Return them in the order of their numbers: part-2 comes before part-10."""
    if any(Path(folder).glob("_delta_log")) or any(Path(folder).glob("metadata/*.metadata.json")):
        raise InputError(
            f"{folder}: is a Delta or Iceberg table, whose files may hold deleted rows; "
            "export it as plain Parquet"
        )
    files = sorted(_parquet_files(Path(folder)), key=_natural)
    if len(tables := sorted({_table_of(file.relative_to(folder)) for file in files})) > 1:
        raise InputError(
            f"{folder}: holds several tables or splits ({listed(list(map(quoted, tables)))}); "
            "name the files of those that you want"
        )
    if not (files := files or sorted(_pictures(Path(folder)), key=_natural)):
        raise InputError(
            f"{folder}: is a folder with no Parquet files or pictures; name the files in it"
        )
    parts = list(map(PartFile, files))
    for part in parts:
        part.folder = folder
    return list(parts)


def _parquet_files(folder: Path) -> Iterator[Path]:
    """Writers start the names of markers, checksums and unfinished files with _ or a dot."""
    with read_failures(folder):
        paths = list(folder.iterdir())
    for path in paths:
        if path.name.startswith(("_", ".")) and "=" not in path.name:
            continue
        if _is_folder(path):
            yield from _parquet_files(path)
        elif path.suffix.lower() == ".parquet":
            yield path
        elif path.is_file() and path.stat().st_size:  # Hive and Athena give no extension
            with open_stream(path) as stream:
                yield from [path] * stream.head.startswith(b"PAR1")


def _pictures(folder: Path) -> Iterator[Path]:
    """Leave out hidden files. A name may start with _, as those from some cameras do."""
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if _is_folder(path):
            yield from _pictures(path)
        elif is_picture_name(path):
            yield path


def _natural(path: Path) -> list[str | int]:
    return [int(t) if i % 2 else t for i, t in enumerate(re.split(r"(\d+)", str(path)))] + [
        str(path)
    ]


def _table_of(file: Path) -> str:
    """Subfolders such as year=2024 are partitions of one table. Others set tables apart."""
    split = _SPLIT.match(file.name)
    names = [name for name in file.parent.parts if "=" not in name]
    return "/".join([*names, f"{split[1]}-*" if split else "*"])
