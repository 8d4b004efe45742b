"""Check that all of a dataset is stored: HDF5 gives zeros, and no error, for what it lacks."""

import errno
import glob
import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
from h5py import h5f, h5s

from vqdesign.errors import InputError
from vqdesign.formats.stamp import Stamp
from vqdesign.formats.stream import reason

PIPED = "takes values from other files, which a pipe or gzip cannot lead to; give the file itself"


class Storage:
    """Follows datasets to the files that hold their values, and keeps a stamp of each."""

    def __init__(self, name: str, resources: ExitStack) -> None:
        self._name, self._resources = name, resources
        self._checked: set[h5py.Dataset] = set()
        self.stamps: dict[Stamp, None] = {}

    def check(self, node: Any, within: tuple[h5py.Dataset, ...] = (), filled: bool = False) -> None:
        """Refuse `node` unless all its values are stored.

        `within` are the virtual datasets that led here. `filled` allows unwritten cells.
        """
        if node in within:
            raise self._refusal("takes its values from itself; make the virtual dataset again")
        piped = node.file.driver == "fileobj"
        if not piped:
            self.stamps[Stamp.of(node.file.filename)] = None
        if not isinstance(node, h5py.Dataset) or node in self._checked or not node.size:
            return
        if node.is_virtual:
            self._check_virtual(node, within, piped)
        elif node.external:
            self._check_external(node)
        elif not filled and not _is_written(node):
            which = f"its source {node.file.filename} " if within else ""
            raise self._refusal(
                f"{which}has parts that were never written; finish it or, if they are meant to be "
                f"{node.fillvalue}, write them in h5py by dataset[...] = dataset[...]"
            )
        self._checked.add(node)

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self._name}: {problem}")

    def _check_external(self, dataset: h5py.Dataset) -> None:
        prefix, left = dataset.id.get_access_plist().get_efile_prefix(), dataset.nbytes
        for file, offset, size in dataset.external:
            path, size = Path(os.fsdecode(prefix), file), min(size, left)
            if size and not path.is_file():
                raise self._refusal(
                    f"keeps values in {str(path)!r}, which is missing; run from the folder that "
                    "has it, or name that folder in HDF5_EXTFILE_PREFIX"
                )
            if size:
                self.stamps[stamp := Stamp.of(path)], left = None, left - size
                if stamp.size < offset + size:
                    raise self._refusal(
                        f"keeps values in {str(path)!r}, which is cut short; restore it"
                    )

    def _check_virtual(self, dataset: h5py.Dataset, within: tuple[Any, ...], piped: bool) -> None:
        covered = _box(dataset.shape)
        covered.select_none()
        for target, file, path, selection in self._mappings(dataset):
            if file != "." and piped:
                raise self._refusal(PIPED)
            home = dataset.file if file == "." else self._open(dataset, file)
            source, needed = home.get(path), target.get_select_npoints()
            if not isinstance(source, h5py.Dataset) or not _fills(source, selection, needed):
                raise self._refusal(
                    f"takes values from {path!r} in {home.filename!r}, which is missing or of "
                    "another size; restore it, or make the virtual dataset again"
                )
            self.check(source, (*within, dataset))
            if covered.get_select_npoints():
                covered.modify_select(target, h5s.SELECT_OR)
            else:
                covered = target
        if gap := dataset.size - covered.get_select_npoints():
            raise self._refusal(
                f"has no source for {gap:,} of its values; map them all, or give its source files"
            )

    def _mappings(self, dataset: h5py.Dataset) -> Iterator[tuple[Any, str, str, Any]]:
        """Yield where values go, and their file, dataset and selection. %b counts a series."""
        for target, file, path, selection in dataset.virtual_sources():
            if target.get_select_type() == h5s.SEL_NONE:
                continue
            if "%b" not in (file + path).replace("%%", ""):
                target = _clipped(target, dataset.shape)
                if target.get_select_npoints():
                    yield target, _spelled(file), _spelled(path), selection
                continue
            start, stride, count, block = target.get_regular_hyperslab()
            axis = count.index(h5s.UNLIMITED)
            firsts = range(start[axis], dataset.shape[axis], stride[axis])
            for number, first in enumerate(firsts):
                one = _box(dataset.shape)
                own = [(*v[:axis], x, *v[axis + 1 :]) for v, x in ((start, first), (count, 1))]
                one.select_hyperslab(*own, stride, block)
                yield one, _spelled(file, number), _spelled(path, number), selection
            # HDF5 ends the series at the first file that it lacks.
            for place in _places(dataset, file) if "%b" in file else ():
                found = glob.glob(glob.escape(str(place)).replace("%b", "[0-9]*"))  # noqa: PTH207
                series = re.escape(str(place)).replace("%b", r"(?:0|[1-9]\d*)")
                if sum(bool(re.fullmatch(series, name)) for name in found) > len(firsts):
                    raise self._missing(dataset, _spelled(file, len(firsts)))

    def _missing(self, dataset: h5py.Dataset, file: str) -> InputError:
        place = Path(dataset.file.filename).parent / file
        return self._refusal(f"takes rows from {file!r}, which is missing; put it at {place}")

    def _open(self, dataset: h5py.Dataset, file: str) -> h5py.File:
        """Open a source as HDF5 will, and keep it open as HDF5 will, to meet the same faults."""
        if (path := next(filter(os.path.exists, _places(dataset, file)), None)) is None:
            raise self._missing(dataset, file)
        try:
            opened = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, dataset.file.id.get_access_plist())
        except OSError as error:
            way_out = {
                None: "restore it",
                errno.EACCES: "get permission to read it",
                errno.EAGAIN: "wait until its writer has closed it",
                errno.EMFILE: "raise ulimit -n, or give the source files as inputs",
            }.get(error.errno, "if its disk cannot lock, set HDF5_USE_FILE_LOCKING=FALSE")
            problem = f"its source {path} cannot be read: {reason(error)}; {way_out}"
            raise self._refusal(problem) from error
        return self._resources.enter_context(h5py.File(opened))


def _places(dataset: h5py.Dataset, file: str) -> list[Path]:
    """Return where HDF5 looks for a source file, in its order (H5F_prefix_open_file)."""
    own, named = Path(dataset.file.filename), Path(file)
    prefixes = os.getenv("HDF5_VDS_PREFIX", "").split(":")
    prefixes.append(os.fsdecode(dataset.id.get_access_plist().get_virtual_prefix()))
    folders = [*map(Path, filter(None, prefixes)), own.parent, Path(), own.resolve().parent]
    if named.is_absolute():
        return [named, *(folder / named.name for folder in folders)]
    return [folder / named for folder in folders]


def _spelled(pattern: str, number: int = 0) -> str:
    return re.sub("%[%b]", lambda match: "%" if match[0] == "%%" else str(number), pattern)


def _box(shape: tuple[int, ...]) -> Any:
    space = h5s.create_simple(shape)
    space.select_hyperslab((0,) * len(shape), (1,) * len(shape), None, shape)
    return space


def _clipped(selection: Any, shape: tuple[int, ...]) -> Any:
    """Return the part of a selection, which may have no end, that is inside `shape`."""
    if selection.get_select_type() == h5s.SEL_ALL:
        return _box(shape)
    clipped = selection.copy()
    clipped.select_hyperslab((0,) * len(shape), (1,) * len(shape), None, shape, h5s.SELECT_AND)
    return clipped


def _fills(source: h5py.Dataset, selection: Any, needed: int) -> bool:
    if selection.get_select_type() == h5s.SEL_ALL:
        return bool(source.size == needed)
    if not source.size or len(selection.shape) != source.ndim:
        return False
    return bool(_clipped(selection, source.shape).get_select_npoints() >= needed)


def _is_written(dataset: h5py.Dataset) -> bool:
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    counts = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= math.prod(counts))
