"""Export a code for another program."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from vqdesign.api.arguments import as_choice
from vqdesign.api.codes import CodeLike, as_code
from vqdesign.api.columns import in_order
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.results import Result, reported
from vqdesign.codes.code import Code
from vqdesign.codes.export import ExportOptions, export_code
from vqdesign.codes.narrowing import float32_harms
from vqdesign.errors import InputError, Message, option
from vqdesign.formats.exports import EXPORT_FORMATS
from vqdesign.formats.output import check_outputs, write_files
from vqdesign.formats.suffixes import FilePath
from vqdesign.stopwatch import Stopwatch

if TYPE_CHECKING:
    from vqdesign.data.training import TrainingSet

# The formats that write float32 unless told otherwise, and the way to keep every digit.
_NARROW = {
    "c": f"give {option('ctype', 'double')}, or {option('ctype', 'float')} to accept the loss",
    "sptk": f"give {option('sptk_version', 4)} for float64, or {option('sptk_version', 3)} "
    "to accept the loss",
    **dict.fromkeys(
        [name for name, holds in EXPORT_FORMATS.items() if holds.only_float32],
        f"subtract the columns' offsets and design again, or give {option('ctype', 'float')} to "
        "accept the loss",
    ),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Export(Result):
    """What `export` returns.

    Attributes
    ----------
    contents : list of bytes
        One file, or one for each table.
    code : Code
        The code that a reader of the files gets, after rounding.
    distortion : float or None
        That code's distortion on `data`, if any was given.
    warnings : list of str
        What the format loses.

    Examples
    --------
    >>> list(vqdesign.export([[0.5], [1.5]], "npy").files("levels.npy"))
    ['levels.npy']
    """

    contents: list[bytes] = field(repr=False)
    code: Code = field(repr=False)
    distortion: float | None = reported(lambda facts: facts.get("distortion"))
    warnings: list[str] = reported(lambda facts: facts["warnings"])

    def files(self, path: FilePath) -> dict[Any, bytes]:
        """Return each file by its path. Several are numbered: cb.txt gives cb-1.txt, cb-2.txt."""
        if len(self.contents) == 1:
            return {path: self.contents[0]}
        if os.fspath(path) == "-" or os.fspath(path).startswith(("/dev/", "/proc/")):
            raise InputError(f"each of the {len(self.contents)} tables needs a file, not {path}")
        (stem, suffix), digits = os.path.splitext(path), len(str(len(self.contents)))  # noqa: PTH122
        return {f"{stem}-{i + 1:0{digits}}{suffix}": c for i, c in enumerate(self.contents)}


@shared_parameters
def export(
    codebook: CodeLike,
    format: str,
    path: FilePath | None = None,
    *,
    name: str | None = None,
    ctype: str | None = None,
    frac_bits: int | None = None,
    sptk_version: int | None = None,
    data: ArrayLike | TrainingSet | None = None,
    weights: ArrayLike | None = None,
    side: ArrayLike | None = None,
    target: ArrayLike | None = None,
    threads: int | None = None,
) -> Export:
    """Convert a code to the files of another program.

    Where float32 would add over 0.1% to the distortion, it is refused unless you ask for it, with
    `ctype="float"` or `sptk_version=3`.

    Parameters
    ----------
    codebook : array of shape (k, d), Code, Design or path
    format : {"c", "codec2", "sptk", "faiss", "faiss-ivf", "npy", "csv", "h5"}
        "faiss-ivf" makes a plain codebook the coarse quantizer of an `IndexIVFFlat`.
    path : path, optional
        Where to write. Several files are numbered: cb.txt gives cb-1.txt, cb-2.txt. Without a
        path, only the result holds the contents.
    name : str, default "codebook"
        The name of a C header's array.
    ctype : str, default "float"
        Its type: "float", "double", or "int8_t" to "uint32_t". Codec2 and faiss take "float".
    frac_bits : int, optional
        The fraction bits of an integer type, which is then "int16_t" by default.
    sptk_version : {3, 4}, default 3
        SPTK 3 reads float32, and SPTK 4 float64.
    data : array of shape (n, d), optional
        Rows on which to measure the distortion before and after rounding.
    {weights}
    {side_and_target}
    {threads}

    Returns
    -------
    Export

    Examples
    --------
    >>> result = vqdesign.export([[0.3], [1.0]], "c", "levels.h", name="levels", frac_bits=2)
    >>> result.code.codebook.tolist()
    [[0.25], [1.0]]
    """
    watch, code = Stopwatch(), as_code(codebook)
    options = _as_options(format, name, ctype, frac_bits, sptk_version)
    facts: dict[str, Any] = {"format": format, **code.outline()}
    written = export_code(code, options)
    rounded, unrounded = written.code, written.unrounded or code
    facts |= written.facts
    if data is not None:
        from vqdesign.api.evaluate import evaluate  # only measuring needs the compiler
        from vqdesign.data.training import training_set

        data = in_order(data, code.columns, "data")
        if side is None and target is None and not code.cosine:  # sort once, measure twice
            data, weights = training_set(data, weights), None
        measure = partial(evaluate, data, weights=weights, side=side, target=target)
        facts |= measure(rounded, threads=threads).facts
        facts["distortion_before_rounding"] = measure(unrounded, threads=threads).distortion
        if unrounded.facts() != code.facts():
            facts["distortion_as_designed"] = measure(code, threads=threads).distortion
    if format in _NARROW and (ctype, frac_bits, sptk_version) == (None, None, None):
        known = facts.get("distortion_as_designed", facts.get("distortion_before_rounding"))
        _refuse_narrowing(code, code.distortion if known is None else known, _NARROW[format])
    result = Export(
        contents=written.files,
        code=rounded,
        facts={**facts, "warnings": list(map(Message, written.warnings))},
        stage_seconds=watch.lap("export"),
    )
    if path is not None:
        files = result.files(Path(path))
        check_outputs({os.fspath(each): each for each in files})
        write_files(files)
    return result


def _as_options(
    format: str,
    name: str | None,
    ctype: str | None,
    frac_bits: int | None,
    sptk_version: int | None,
) -> ExportOptions:
    holds = EXPORT_FORMATS[as_choice(format, EXPORT_FORMATS, "format")]
    accepted = holds.only_float32 and ctype == "float"
    if format != "c" and (name, None if accepted else ctype, frac_bits) != (None, None, None):
        raise InputError(
            f"{option('name')}, {option('ctype')} and {option('frac_bits')} are only for "
            f"{option('format', 'c')}"
        )
    if not isinstance(name, str | None) or not isinstance(ctype, str | None):
        raise InputError("name and ctype must be text")
    if sptk_version is not None and (format != "sptk" or sptk_version not in (3, 4)):
        raise InputError(
            f"{option('sptk_version')} is only for {option('format', 'sptk')}, and is 3 or 4"
        )
    return ExportOptions(format, name or "codebook", ctype, frac_bits, sptk_version)


def _refuse_narrowing(code: Code, distortion: float | None, way_out: str) -> None:
    if float32_harms(*code.weighted_tables(), distortion):
        raise InputError(
            f"float32 has too few digits for these codewords, and would add distortion; {way_out}"
        )
