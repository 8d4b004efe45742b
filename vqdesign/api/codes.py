"""Load and save codes, and check the one that a caller passes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, TypeAlias, cast

from numpy.typing import ArrayLike

from vqdesign.api.columns import in_order, names_of, weights_for
from vqdesign.api.results import Proven
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.context import Context
from vqdesign.codes.files import code_bytes, load
from vqdesign.codes.tables import code_of_tables, recompose, structure_of, under_cosine, with_beam
from vqdesign.data.validation import as_count, as_vectors
from vqdesign.errors import VECTORS, InputError, Message, either, option
from vqdesign.formats.names import Names, column_order
from vqdesign.formats.output import check_outputs, write_files
from vqdesign.formats.suffixes import FilePath, matrix_format

# A (K, d) array, several as a list or one array, a code, the path or paths that `load_code` takes,
# or the result of `design`.
CodeLike: TypeAlias = ArrayLike | Code | Proven | FilePath | Sequence[FilePath | ArrayLike]
# A weight for each column: a list in order, or a mapping or pandas Series by name.
WeightsLike: TypeAlias = ArrayLike | Mapping[str, float]


def load_code(
    path: FilePath | Sequence[FilePath] | ArrayLike,
    *,
    dim: int | None = None,
    dtype: str | None = None,
    notes: list[str] | None = None,
) -> Code:
    """Read a code from CSV, .npy, HDF5, Codec2 text, raw numbers (SPTK) or a faiss index.

    Parameters
    ----------
    path : path, list of paths, list of arrays, or array of shape (tables, k, width)
        One file, or a file or an array for each table. Tables are the parts of a product code if
        their widths differ or add up to `dim`, and the stages of a residual code if each is `dim`
        wide.
    dim : int, optional
        The length of a vector, which raw files and several tables of one width do not tell.
    dtype : str, optional
        The type of the numbers in a raw file, such as "float64".
    notes : list, optional
        Remarks on how the files were read are appended to it.

    Returns
    -------
    Code

    Examples
    --------
    >>> np.save("table.npy", [[0.0, 0.0], [1.0, 2.0]])
    >>> vqdesign.load_code("table.npy").codebook.tolist()
    [[0.0, 0.0], [1.0, 2.0]]
    >>> vqdesign.load_code(["table.npy", "table.npy"], dim=4).kind
    'product'
    """
    d = None if dim is None else as_count(dim, option("dim"))
    if _is_several_tables(path):
        return as_code(path, d)
    paths = [path] if isinstance(path, str | PathLike) else [*cast(Sequence[FilePath], path)]
    if not paths:
        raise InputError("codebook: need at least one file")
    said: list[str] = []
    code = load(paths, d, dtype, said)
    if notes is not None:
        notes += map(Message, said)
    return code


def save_code(path: FilePath, codebook: CodeLike) -> None:
    """Write a code to a file, whole or not at all.

    Parameters
    ----------
    path : path
        A name in .h5 holds any code, with the names of its columns and a result's report. CSV and
        .npy hold only one table, without column weights or `cosine`.
    codebook : array of shape (k, d), Code, Design or path

    Returns
    -------
    None

    Examples
    --------
    >>> vqdesign.save_code("code.h5", vqdesign.design([0, 2, 10, 12], 2))
    >>> vqdesign.load_code("code.h5").codebook.tolist()
    [[1.0], [11.0]]
    """
    code = as_code(codebook)
    if code.column_weights is not None and matrix_format(path) != "h5":
        raise InputError(f"{path}: cannot hold column weights; name a file that ends in .h5")
    if code.cosine and matrix_format(path) != "h5":
        raise InputError(f"{path}: cannot say that it is for cosines; name a file that ends in .h5")
    check_outputs({"path": path})
    report = codebook.report() if hasattr(codebook, "report") else {}
    write_files({path: code_bytes(path, code, report)})


def as_code(
    codebook: CodeLike,
    d: int | None = None,
    column_weights: WeightsLike | None = None,
    beam: int | None = None,
    tables_for: str | None = None,
    columns: Names = None,
    file: str | None = None,
    cosine: bool = False,
) -> Code:
    """Return a checked code for vectors of length d. `column_weights` and `beam` replace its own.

    `tables_for` names a purpose that only tables of codewords can serve. `columns` names those of
    the vectors, which the caller then puts `in_order`, and `file` is where they were read. `cosine`
    makes it a code for directions.
    """
    code = unchecked_code(codebook, d)
    if tables_for:
        structure_of(code, tables_for)
    order = column_order(columns, code.columns, file or VECTORS, "the code")
    if d not in (None, code.d):
        raise InputError(
            f"{file}: "
            * bool(file)
            + f"the codebook has {code.d} columns, but the vectors have {d}; "
            f"choose the columns{either('', ', or the --dim or --block,')} that it was designed for"
        )
    changes: dict[str, Any] = {} if beam is None else {"beam": as_count(beam, option("beam"))}
    if column_weights is not None:
        changes["column_weights"] = weights_for(
            column_weights, code.d, code.columns or columns, bool(order)
        )
    if cosine and not code.cosine:
        code = under_cosine(code, "codebook")
    if not changes:
        return code
    if column_weights is None:
        return with_beam(code, changes["beam"])
    structure = structure_of(code, "column weights")
    return recompose(code, structure=replace(structure, **changes))


def unchecked_code(codebook: CodeLike, d: int | None) -> Code:
    """Return the code, of any width. Only raw files and lists of tables need `d` to be read."""
    code: Any = getattr(codebook, "code", codebook)
    first = code[0] if isinstance(code, list | tuple) and code else code
    if isinstance(first, str | PathLike):
        code = load_code(code, dim=d)
    elif _is_several_tables(code):
        code = code_of_tables(code, d)
    if isinstance(code, Code):
        return code
    return Codebook(as_vectors(code, "codebook"), columns=names_of(code))


def as_context(code: Code, given: Context) -> Context:
    """Return the context with the columns of its side and its target in the code's order.

    Their names may differ altogether from those in training: naming other columns is usual.
    """
    if (roles := code.roles) is None:
        return given
    side = in_order(given.side, roles.names("side"), "side", renamed=True)
    target = in_order(given.target, roles.names("target"), "target", renamed=True)
    return replace(given, side=side, target=target)


def _is_several_tables(code: Any) -> bool:
    """Whether it nests three deep: tables, codewords, values."""
    depth = 0
    while isinstance(code, list | tuple) and code:
        code, depth = code[0], depth + 1
    return depth + getattr(code, "ndim", 0) == 3 and 0 not in getattr(code, "shape", ())
