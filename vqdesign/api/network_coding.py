"""`decode` for a network code."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.columns import in_order
from vqdesign.arrays import Floats
from vqdesign.data.validation import as_count, as_matrix
from vqdesign.errors import InputError
from vqdesign.formats.table import piece_rows
from vqdesign.network.decoder import Receiver
from vqdesign.network.record import Networked


def check_needed(given: Any, by: Any, option: str) -> None:
    """Refuse an option that is `given` without being needed `by` the code, or the reverse."""
    if (given is None) != (by is None):
        raise InputError(f"this code {'needs' if by else 'was designed without'} {option}")


def in_role(values: Any, code: Networked, role: str) -> Any:
    """Return the "side" or "target" in the code's order. Naming other columns for it is usual."""
    return in_order(values, code.role_columns(role), role, renamed=True)


def decode_network(
    blocks: Iterable[ArrayLike],
    code: Networked,
    name: str,
    in_pieces: bool,
    side: ArrayLike | None = None,
    receiver: str | None = None,
    lost: ArrayLike | None = None,
    layers: int | None = None,
) -> Iterator[Floats]:
    """Yield the decoders' output for each block of indices, or piece of it. `side` covers all."""
    check_needed(side, code.side, "--side")
    side = in_role(side, code, "side")
    decoder, done = Receiver(code, receiver, _missing(code, lost, layers)), 0
    levels = None if side is None or code.side is None else code.side.levels(side)
    width = max(table.shape[2] for table in code.tables)
    for block in blocks:
        indices = as_matrix(block, name)
        if levels is not None and done + len(indices) > len(levels):
            raise InputError(f"{name}: has more rows than the side information")
        for start in range(
            0, len(indices), step := piece_rows(width) if in_pieces else len(indices)
        ):
            piece = indices[start : start + step]
            own_levels = None if levels is None else levels[done : done + len(piece)]
            yield decoder.decode(piece, own_levels, name, done)
            done += len(piece)
    if levels is not None and done < len(levels):
        raise InputError(f"{name}: has {done:,} rows, but the side information has {len(levels):,}")


def _missing(code: Networked, lost: ArrayLike | None, layers: int | None) -> list[int]:
    """Return the parts that never arrive."""
    count, scenario = len(code.network.sizes), code.network.scenario
    for given, option, own in (
        (lost, "--lost", "descriptions"),
        (layers, "--layers", "multiresolution"),
    ):
        if given is not None and scenario != own:
            raise InputError(f"{option} is for {own} codes, and this one is {scenario}")
    packets = [] if lost is None else [as_count(p, "--lost") for p in np.ravel(lost).tolist()]
    kept = count if layers is None else as_count(layers, "--layers")
    if max([*packets, kept]) > count:
        raise InputError(f"this code has only {count} {'layers' if layers else 'packets'}")
    return [*(packet - 1 for packet in packets), *range(kept, count)]
