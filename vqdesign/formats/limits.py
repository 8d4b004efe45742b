"""The stated limits on n, d and K, and the size past which a set is streamed."""

from vqdesign.errors import InputError, command, either, option
from vqdesign.kernels.machine import memory_limit

MOST_ROWS = 1 << 40
MOST_COLUMNS = 1 << 20
MOST_CODEBOOK_VALUES = 1 << 25  # K × (d + 1)
MOST_CODE_VALUES = 1 << 28  # in all the tables of a code or a curve, with their counts
MOST_PADDED_VALUES = 1 << 24  # the same, where K exceeds the distinct rows
MOST_SOURCE_CODEWORDS = 1 << 17  # in all the stages of a residual code for a source
# Distinct rows × (d + 1), for about 1 GB. It decides the bytes, and the form of a certificate.
HELD_VALUES = 3 << 24


def held_rows(d: int) -> int:
    """Return how many distinct rows are worked on in memory. It depends on no machine."""
    return HELD_VALUES // (d + 1)


def check_shape(name: str, rows: int, d: int) -> None:
    if d > MOST_COLUMNS:
        raise InputError(
            f"{name}: has vectors of {d:,} values, but the limit is {MOST_COLUMNS:,}; "
            f"transpose it, or {either('reshape it', 'cut it with --dim')}"
        )
    if rows > MOST_ROWS:
        raise InputError(
            f"{name}: has {rows:,} rows, but the limit is {MOST_ROWS:,}; "
            f"run {command('reduce')} on parts of it, and design on the results"
        )


def check_codebook_size(k: int, d: int) -> None:
    if k * (d + 1) > MOST_CODEBOOK_VALUES:
        raise InputError(
            f"{option('k')} is {k}, but the limit in {d} dimensions is "
            f"{MOST_CODEBOOK_VALUES // (d + 1):,}; lower {option('k')}, or design a product or "
            "residual code"
        )


def check_code_size(k: int, stages: int, width: int, beam: int, rows: int | None) -> None:
    """Refuse a code of several tables that is too large, or far larger than its distinct `rows`.

    `width` is d plus the number of parts, as each codeword also has a count.
    """
    if rows is not None and k > rows and k * stages * max(width, beam) > MOST_PADDED_VALUES:
        raise InputError(
            f"{option('k')} is {k}, but the data has only {rows} distinct rows, and a code this "
            f"large cannot be filled with repeats; lower {option('k')} to {rows}"
        )
    if k * stages * width > MOST_CODE_VALUES:
        raise InputError(
            f"the code would hold {k * stages * width:,} numbers, but the limit is "
            f"{MOST_CODE_VALUES:,}; lower {option('k')} to {MOST_CODE_VALUES // (stages * width)}"
            + ", or use fewer stages"
            * (stages > 1)
        )


def check_source_stages(k: int, stages: int) -> None:
    """Refuse a residual code whose training points, several for each codeword, are too many."""
    if k * stages > MOST_SOURCE_CODEWORDS:
        raise InputError(
            f"{option('k')} times the stages is {k * stages:,}, but a source takes at most "
            f"{MOST_SOURCE_CODEWORDS:,}; lower {option('k')} to {MOST_SOURCE_CODEWORDS // stages}, "
            "or use fewer stages"
        )


def check_curve_size(sizes: list[int], d: int) -> None:
    if sum(sizes) * (d + 1) > MOST_CODE_VALUES:
        raise InputError(
            f"{option('sizes')} adds up to {sum(sizes):,}, but the limit in {d} dimensions is "
            f"{MOST_CODE_VALUES // (d + 1):,}; give fewer sizes, such as the powers of two"
        )


def check_room(name: str, rows: int, d: int) -> None:
    """Refuse rows that a command must hold as float64, if the job's memory cannot."""
    if rows > held_rows(d) and (need := 12 * rows * (d + 1)) > memory_limit():
        raise InputError(
            f"{name}: every row must be held in memory, which takes over {need / 1e9:.3g} GB, but "
            f"the job may use {memory_limit() / 1e9:.3g} GB; give it the output of "
            f"{command('reduce')}"
        )


def check_picture_room(name: str, need: int) -> None:
    """Refuse, before taking any memory, a picture whose stated size would `need` too many bytes."""
    if need > memory_limit():
        raise InputError(
            f"{name}: its picture takes {need / 1e9:,.1f} GB to put together, but the job may use "
            f"{memory_limit() / 1e9:.1f} GB; decode it to vectors, as CSV or raw numbers"
        )
