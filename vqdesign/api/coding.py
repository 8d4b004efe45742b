"""Use a code: encode vectors with it, decode its indices, or measure it."""

import math
import time
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.codes import CodeLike, WeightsLike, as_code
from vqdesign.api.columns import as_rows, in_order, names_of, sized
from vqdesign.api.results import Evaluation, proof_facts
from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import Code
from vqdesign.data.validation import as_doubles, as_matrix, check_range
from vqdesign.errors import InputError
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.pool import map_blocks, using_threads

if TYPE_CHECKING:
    from vqdesign.api.datasets import Vectors


def encode(
    x: ArrayLike,
    codebook: CodeLike,
    *,
    slack: float = 0.0,
    beam: int | None = None,
    column_weights: WeightsLike | None = None,
    threads: int | None = None,
) -> Indices:
    """Return the index of the nearest codeword to each of the (n, d) rows `x`.

    A code of several tables gives a row of indices for each. A tie goes to the lowest index.

    x: if it and the code both name their columns, as a DataFrame does, they are matched by name.
    codebook: a (K, d) array, a code, the result of `design`, or the path of a codebook file.
    slack: allow a codeword up to 1 + slack times as far as the nearest, where that is faster.
    beam, column_weights: replace those of the code.
    """
    if _has_no_rows(x):
        return next(encode_blocks([x], as_code(codebook, math.prod(np.shape(x)[1:]))))
    with using_threads(threads):
        rows = as_rows(x)
        code = as_code(codebook, rows.d, column_weights, beam, columns=names_of(rows))
        return next(encode_blocks([rows], code, slack=slack))


def encode_blocks(
    blocks: Iterable[ArrayLike], codebook: CodeLike, *, slack: float = 0.0
) -> Iterator[Indices]:
    """Yield `encode` of each block of rows, preparing the search only once."""
    if not (isinstance(slack, Real) and 0 <= slack < math.inf):
        raise InputError(f"slack must be a number of at least 0, not {slack!r}")
    code = as_code(codebook)
    encoder, done, columns = code.encoder(float(slack)), 0, code.columns
    # A small table is searched about as fast as the rows are read, so its errors do the checking.
    quick = code.parts() is not None and max(code.sizes) <= 256 and not slack
    for block in blocks:
        if _has_no_rows(block):
            yield np.empty((0, len(code.sizes)) if len(code.sizes) > 1 else 0, np.int32)
            continue
        columns = columns or names_of(block)
        rows = as_matrix(
            in_order(block, columns, other="the code" if code.columns else "an earlier block")
        )
        as_code(code, rows.shape[1])
        if not quick:
            _check_rows(rows, done)
        indices, errors = encoder(rows)
        if quick and not errors.max() < 1e100:
            _check_rows(rows, done)
        done += len(rows)
        yield indices[:, 0] if len(code.sizes) == 1 else indices


def _has_no_rows(values: Any) -> bool:
    return bool(getattr(values, "shape", ())[:1] == (0,))


def _check_rows(rows: Numbers, before: int) -> None:
    """Refuse what `check_range` does, without a float64 copy of all the rows."""

    def is_ordinary(start: int, stop: int) -> bool:
        block = rows[start:stop]
        return float(block.min()) > -1e38 and float(block.max()) < 1e38

    step = piece_rows(rows.shape[1])
    for number, ordinary in enumerate(map_blocks(is_ordinary, len(rows), step)):
        if not ordinary:
            start = number * step
            check_range(as_doubles(rows[start : start + step]), before + start)


def decode(indices: ArrayLike, codebook: CodeLike, **decoder: Any) -> Floats:
    """Return the (n, d) vectors that the indices from `encode` stand for.

    A network code's decoder also takes:
    side: each row's side information.
    receiver: the name of a broadcast's receiver.
    lost: packets, counted from 1, that never arrive. An index of -1 is a lost packet too.
    layers: how many layers of a multiresolution code to use; by default, all those given.
    """
    code = as_code(codebook)
    if _has_no_rows(indices):
        return np.empty((0, code.d))
    if _is_network(code, decoder):
        from vqdesign.api.network_coding import decode_network

        (vectors,) = decode_network([indices], cast(Any, code), "indices", False, **decoder)
        return vectors
    return code.decode(_as_indices(indices, code, 0, "indices"))


def _is_network(code: Code, given: dict[str, Any]) -> bool:
    for option, value in given.items():
        if value is not None and code.kind != "network":
            raise InputError(f"--{option} is only for network codes, and this one is {code.kind}")
    return code.kind == "network"


def decode_blocks(
    blocks: Iterable[ArrayLike], codebook: CodeLike, *, name: str = "indices", **decoder: Any
) -> Iterator[Floats]:
    """Yield the vectors for blocks of indices, a few megabytes at a time."""
    code, done = as_code(codebook), 0
    blocks = (block for block in blocks if not _has_no_rows(block))
    if _is_network(code, decoder):
        from vqdesign.api.network_coding import decode_network

        yield from decode_network(blocks, cast(Any, code), name, True, **decoder)
        return
    for block in blocks:
        indices = _as_indices(block, code, done, name)
        done += len(indices)
        for start in range(0, len(indices), step := piece_rows(code.d)):
            yield code.decode(indices[start : start + step])


def _as_indices(values: ArrayLike, code: Code, before: int, name: str) -> Indices:
    given, sizes = as_matrix(values, name), np.array(code.sizes)
    if given.shape[1] != len(sizes):
        raise InputError(
            f"{name}: has {given.shape[1]} to a row, but the code needs {len(sizes)}: "
            "one index for each of its tables"
        )
    if given.dtype.kind != "f" and given.min() >= 0 and given.max() < min(code.sizes):
        return given.astype(np.int32, copy=False)
    valid = (given >= 0) & (given < sizes)
    if given.dtype.kind == "f":
        valid &= given == np.floor(given)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise InputError(
            f"{name}, row {before + row + 1}, column {column + 1}: {given[row, column]:.15g} is "
            f"not an index from 0 to {sizes[column] - 1}; use the codebook that encoded it"
        )
    return given.astype(np.int32)


def evaluate(
    x: "Vectors",
    codebook: CodeLike,
    *,
    weights: ArrayLike | None = None,
    beam: int | None = None,
    column_weights: WeightsLike | None = None,
    side: ArrayLike | None = None,
    target: ArrayLike | None = None,
    threads: int | None = None,
) -> Evaluation:
    """Measure any codebook on (n, d) rows or a source. The arguments are as for `encode`.

    A network code also takes the `side` and `target` of the rows, if it was designed with them.
    """
    # Imported here, so that decoding loads no compiler.
    from vqdesign.api.datasets import as_dataset
    from vqdesign.api.facts import figures

    started = time.perf_counter()
    with using_threads(threads):
        given = sized(x)  # a network code sorts the rows itself, beside their other columns
        code = as_code(codebook, given.d, column_weights, beam, columns=names_of(given))
        x = in_order(given, code.columns)
        if _is_network(code, {"side": side, "target": target}):
            from vqdesign.api.network_measure import evaluate_network

            return evaluate_network(x, cast(Any, code), weights, side, target)
        data = as_dataset(x, weights)
        measured = data.measure(code)
        facts = {**data.facts(), **figures(data, code, measured), **proof_facts(None)}
    seconds = {"evaluate": time.perf_counter() - started}
    return Evaluation(**vars(measured), facts=facts, stage_seconds=seconds)
