"""Encode vectors with a code, and decode its indices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api import compressed
from vqdesign.api.arguments import as_slack
from vqdesign.api.codes import CodeLike, WeightsLike, as_code, as_context, unchecked_code
from vqdesign.api.columns import as_rows, in_order, names_of
from vqdesign.api.compressed import Compressed
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.encoded import Frame, encoded_table, only_indices, split_kept
from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.code import Code
from vqdesign.codes.compressed import file_pieces
from vqdesign.codes.context import Context
from vqdesign.data.validation import as_doubles, as_matrix, check_range
from vqdesign.errors import VECTORS, InputError, command, element, option
from vqdesign.formats.blocks import Block
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.pool import map_blocks, using_threads


@overload
def encode(
    x: ArrayLike,
    codebook: CodeLike,
    *,
    keep: str | Sequence[str] | None = None,
    distances: bool = False,
    format: None = None,
    slack: float = 0.0,
    beam: int | None = None,
    column_weights: WeightsLike | None = None,
    cosine: bool = False,
    threads: int | None = None,
) -> Indices | Frame: ...
@overload
def encode(
    x: ArrayLike,
    codebook: CodeLike,
    *,
    format: Literal["vqz"],
    slack: float = 0.0,
    beam: int | None = None,
    column_weights: WeightsLike | None = None,
    cosine: bool = False,
    threads: int | None = None,
) -> bytes: ...
@shared_parameters
def encode(
    x: ArrayLike,
    codebook: CodeLike,
    *,
    keep: str | Sequence[str] | None = None,
    distances: bool = False,
    format: Literal["vqz"] | None = None,
    slack: float = 0.0,
    beam: int | None = None,
    column_weights: WeightsLike | None = None,
    cosine: bool = False,
    threads: int | None = None,
) -> Indices | Frame | bytes:
    """Replace each vector by the index of its nearest codeword.

    Parameters
    ----------
    {rows}
    {codebook}
    {keep_and_distances}
    {vqz_format}
    {slack}
    {beam}
    {column_weights}
    {cosine}
    {threads}

    Returns
    -------
    array of shape (n,), or (n, tables) for a code of several tables
        Indices from 0, as int32. A tie goes to the lowest. With `keep` or `distances`, a table
        instead: the kept columns, `index` (or `index1`, `index2`, ...) and `squared_error`. It is
        a DataFrame of pandas or polars if `x` is of that library, and otherwise an Arrow table.
        With `format`, bytes.

    Examples
    --------
    >>> vqdesign.encode([[0.2], [0.9]], [[0.0], [1.0]]).tolist()
    [0, 1]
    >>> import pyarrow
    >>> rows = pyarrow.table(dict(id=["007", "008"], embedding=[[0.5, 0.0], [4.0, 2.0]]))
    >>> vqdesign.encode(rows, [[0, 0], [4, 4]], keep="id", distances=True).to_pydict()
    {'id': ['007', '008'], 'index': [0, 1], 'squared_error': [0.25, 4.0]}
    >>> vqdesign.decode(vqdesign.encode([0.2, 0.9], [0, 1], format="vqz"), [0, 1]).tolist()
    [0.0, 1.0]
    """
    if compressed.is_compressing(format, keep, distances):
        x, axes = compressed.flattened(x, lambda: as_code(codebook))
    rows, kept = split_kept(x, keep)
    with using_threads(threads):
        if _has_no_rows(rows):
            is_array = isinstance(rows, np.ndarray)
            code = given = as_code(codebook, math.prod(rows.shape[1:]) if is_array else None)
        else:
            rows = as_rows(rows)
            given, names = unchecked_code(codebook, rows.d), names_of(rows)
            code = as_code(given, rows.d, column_weights, beam, columns=names, cosine=cosine)
        indices, errors = next(encoded_blocks([rows], code, slack, distances))
    if format:  # of the code as `decode` will get it, before `cosine` scales its codewords
        shape = compressed.picture_shape(x, code) or compressed.array_shape(axes, code)
        return b"".join(file_pieces(given, [indices], shape))
    return indices if keep is None and not distances else encoded_table(x, kept, indices, errors)


@overload
def encode_blocks(
    blocks: Iterable[ArrayLike],
    codebook: CodeLike,
    *,
    keep: str | Sequence[str] | None = None,
    distances: bool = False,
    format: None = None,
    slack: float = 0.0,
) -> Iterator[Indices | Frame]: ...
@overload
def encode_blocks(
    blocks: Iterable[ArrayLike],
    codebook: CodeLike,
    *,
    format: Literal["vqz"],
    slack: float = 0.0,
) -> Iterator[bytes]: ...
@shared_parameters
def encode_blocks(
    blocks: Iterable[ArrayLike],
    codebook: CodeLike,
    *,
    keep: str | Sequence[str] | None = None,
    distances: bool = False,
    format: Literal["vqz"] | None = None,
    slack: float = 0.0,
) -> Iterator[Indices | Frame | bytes]:
    """Encode a stream of vectors in bounded memory, preparing the search only once.

    Parameters
    ----------
    blocks : iterable of arrays of shape (rows, d)
    {codebook}
    {keep_and_distances}
    {vqz_format}
    {slack}

    Returns
    -------
    iterator of arrays
        What `encode` gives for each block. With `format`, the bytes of one file, in pieces.

    Examples
    --------
    >>> [each.tolist() for each in vqdesign.encode_blocks([[0.2, 0.9], [0.7]], [0.0, 1.0])]
    [[0, 1], [1]]
    """
    if compressed.is_compressing(format, keep, distances):
        code = as_code(codebook)
        yield from compressed.compressed_blocks(
            blocks, code, lambda rows: (i for i, _ in encoded_blocks(rows, code, slack, False))
        )
        return
    given: list[Any] = []  # the block that is being encoded, and its kept columns

    def vectors() -> Iterator[Any]:
        for block in blocks:
            rows, kept = split_kept(block, keep)
            given[:] = block, kept
            yield rows

    for indices, errors in encoded_blocks(vectors(), as_code(codebook), slack, distances):
        is_bare = keep is None and not distances
        yield indices if is_bare else encoded_table(given[0], given[1], indices, errors)


def encoded_blocks(
    blocks: Iterable[Any], code: Code, slack: float, distances: bool
) -> Iterator[tuple[Indices, Floats | None]]:
    """Yield each block's indices and, if `distances`, its rows' squared errors."""
    if distances and code.roles is not None:
        raise InputError(
            f"{option('distances')}: a network code's errors depend on its decoders; "
            f"{command('evaluate')} reports them"
        )
    encoder = code.weighted_encoder(None, as_slack(slack), exact_errors=distances)
    done, columns = 0, code.columns
    # A small table is searched about as fast as the rows are read, so its errors do the checking.
    quick = code.parts() is not None and max(code.sizes) <= 256 and not slack
    for block in blocks:
        if _has_no_rows(block):
            none = np.empty((0, len(code.sizes)) if len(code.sizes) > 1 else 0, np.int32)
            yield none, np.empty(0) if distances else None
            continue
        columns = columns or names_of(block)
        other = "the code" if code.columns else "an earlier block"
        rows = as_matrix(in_order(block, columns, other=other), first_row=done)
        as_code(code, rows.shape[1])
        if not quick:
            _check_rows(rows, done)
        if code.cosine:
            Block(rows, None).refuse_zeros(lambda row: element(VECTORS, done + row))  # noqa: B023
        indices, errors = encoder(rows)
        if quick and not errors.max() < 1e100:
            _check_rows(rows, done)
        done += len(rows)
        yield indices[:, 0] if len(code.sizes) == 1 else indices, errors if distances else None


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


def decode(
    indices: ArrayLike | Compressed,
    codebook: CodeLike,
    *,
    side: ArrayLike | None = None,
    receiver: str | None = None,
    lost: ArrayLike | None = None,
    layers: int | None = None,
) -> Floats:
    """Turn indices back into vectors.

    Parameters
    ----------
    indices : array of shape (n,), or (n, tables) for a code of several tables
        As `encode` returns them, a table too. For a network code, -1 marks a lost packet or layer.
        Or a .vqz file: its path, its bytes, or an open binary file.
    codebook : array of shape (k, d), Code, Design or path
    side : array of shape (n,) or (n, s), optional
        Each row's side information, for a network code that was designed with it.
    receiver : str, optional
        For a `broadcast` code, the name of the receiver that decodes.
    lost : int or list of int, optional
        For a `descriptions` code, the packets that never arrive, counted from 1.
    layers : int, optional
        For a `multiresolution` code, how many layers to use. By default, all that are given.

    Returns
    -------
    array of shape (n, d)
        For a network code, d counts the columns that its decoder rebuilds. A .vqz file gives the
        shape that was encoded.

    Examples
    --------
    >>> vqdesign.decode([1, 0], [[0.0, 0.0], [1.0, 2.0]]).tolist()
    [[1.0, 2.0], [0.0, 0.0]]
    """
    given = Context(side=side, receiver=receiver, lost=lost, layers=layers)
    if compressed.is_compressed(indices):
        return compressed.decompressed(indices, codebook, given)
    code = as_code(codebook)
    context = as_context(code, given)
    if _has_no_rows(indices):
        return np.empty((0, code.decoded_width(context)))
    (vectors,) = code.decode_blocks([only_indices(indices)], context, in_pieces=False)
    return vectors


def decode_blocks(
    blocks: Iterable[ArrayLike] | Compressed,
    codebook: CodeLike,
    *,
    name: str = "indices",
    side: ArrayLike | None = None,
    receiver: str | None = None,
    lost: ArrayLike | None = None,
    layers: int | None = None,
) -> Iterator[Floats]:
    """Decode a stream of indices in bounded memory.

    Parameters
    ----------
    blocks : iterable of arrays
        Consecutive rows of indices, each block as for `decode`. Or one .vqz file, as for `decode`:
        each of its chunks is verified before its vectors are given.
    codebook : array of shape (k, d), Code, Design or path
    name : str, default "indices"
        What error messages call the stream, such as the name of its file.
    side, receiver, lost, layers : optional
        As for `decode`. `side` has a row for each row of the whole stream.

    Returns
    -------
    iterator of arrays of shape (rows, d)
        The vectors in order, a few megabytes at a time. A large block gives several arrays.

    Examples
    --------
    >>> blocks = vqdesign.decode_blocks([[1, 0], [1]], [[0.0], [5.0]])
    >>> np.concatenate(list(blocks)).tolist()
    [[5.0], [0.0], [5.0]]
    """
    given = Context(side=side, receiver=receiver, lost=lost, layers=layers)
    if compressed.is_compressed(blocks):
        yield from compressed.decompressed_blocks(blocks, codebook, given, name)
        return
    code = as_code(codebook)
    context = as_context(code, given)
    filled = (
        only_indices(block) for block in cast(Iterable[Any], blocks) if not _has_no_rows(block)
    )
    yield from code.decode_blocks(filled, context, name)
