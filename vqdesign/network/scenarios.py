"""The scenarios: who receives which parts of the index, wants what, and matters how much."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import LARGEST
from vqdesign.data.validation import as_count, as_vectors
from vqdesign.errors import InputError, option
from vqdesign.network.channels import as_probabilities, as_probability
from vqdesign.network.model import MOST_PARTS, Decoder, Network
from vqdesign.wording import listed, quoted

MOST_PACKETS = 8
_SPEC = ("sources", "parts", "receivers")

Receivers = Sequence[tuple[str, float, Sequence[int]]]


def single(scenario: str, k: int, d: int) -> Network:
    """One decoder: Wyner–Ziv coding, channel-optimised VQ or remote source coding, or a mixture."""
    return _one_source(scenario, as_sizes(as_count(k, option("k"))), [("decoder", 1.0, [0])], d)


def multiresolution(sizes: Any, mix: ArrayLike | None, d: int) -> Network:
    """Successive refinement: decoder n gets the first n layers, and has the weight mix[n]."""
    sizes = as_sizes(sizes)
    weights = np.ones(len(sizes)) if mix is None else as_vectors(mix, option("mix")).ravel()
    if len(weights) != len(sizes):
        raise InputError(
            f"{option('mix')} has {len(weights)} weights, but {option('k')} has {len(sizes)} layers"
        )
    layers = [(f"layer {n + 1}", weight, range(n + 1)) for n, weight in enumerate(weights.tolist())]
    return _one_source("multiresolution", sizes, layers, d)


def descriptions(sizes: Any, loss: Any, d: int) -> Network:
    """Multiple descriptions: a decoder for each set of packets, weighted by its probability.

    `loss` is one probability for all packets, one for each, or a table of patterns.
    """
    sizes = as_sizes(sizes)
    if len(sizes) > MOST_PACKETS:
        raise InputError(f"{option('k')} has {len(sizes)} packets, and the limit is {MOST_PACKETS}")
    patterns = list(product((1, 0), repeat=len(sizes)))
    table = as_vectors(np.reshape(loss, 1) if np.isscalar(loss) else loss, option("loss"))
    if np.ndim(loss) == 2:
        probabilities = _pattern_probabilities(table, len(sizes))
    elif len(table) in (1, len(sizes)):
        each = [as_probability(p, option("loss")) for p in np.resize(table, len(sizes)).tolist()]
        probabilities = {
            pattern: math.prod(1 - p if got else p for got, p in zip(pattern, each, strict=True))
            for pattern in patterns
        }
    else:
        raise InputError(
            f"{option('loss')} has {len(table)} probabilities, but {option('k')} has {len(sizes)} "
            "packets"
        )
    receivers = []
    for pattern in patterns:
        parts = [part for part, got in enumerate(pattern) if got]
        name = "packets " + "+".join(str(part + 1) for part in parts) if parts else "no packets"
        receivers.append((name, probabilities.get(pattern, 0.0), parts))
    return _one_source("descriptions", sizes, receivers, d)


def _pattern_probabilities(table: Any, packets: int) -> dict[tuple[int, ...], float]:
    form = f"{packets} columns of 1 (received) or 0 (lost), then the probability"
    if table.shape[1] != packets + 1 or not np.isin(table[:, :-1], (0, 1)).all():
        raise InputError(f"{option('loss')}: each row of the table needs {form}")
    patterns = list(map(tuple, table[:, :-1].astype(int).tolist()))
    if len(set(patterns)) < len(patterns):
        raise InputError(f"{option('loss')}: the table lists a pattern twice; give each once")
    return dict(
        zip(patterns, as_probabilities(table[None, :, -1], option("loss"))[0].tolist(), strict=True)
    )


def broadcast(spec: Mapping[str, Any], d: int) -> Network:
    """`spec` has `sources` (columns from 1), `parts` (sizes) and `receivers`, each by name."""
    sources, parts, receivers = (_section(spec, key) for key in _keys(spec, "the top level", _SPEC))
    columns = {name: _columns(name, listing, d) for name, listing in sources.items()}
    taken = [column for own in columns.values() for column in own]
    if len(set(taken)) < len(taken):
        raise InputError(
            f"{option('spec')}: a column is in two sources; a receiver may want several instead"
        )
    sizes = as_sizes(
        [as_count(size, f"{option('spec')}: part {quoted(name)}") for name, size in parts.items()]
    )
    decoders = []
    for name, receiver in receivers.items():
        where = f"receiver {quoted(name)}"
        _keys(receiver, where, ("receives", "wants"), ("weight",))
        weight = receiver.get("weight", 1)
        if isinstance(weight, bool) or not isinstance(weight, int | float) or abs(weight) > LARGEST:
            shown = quoted(str(weight))
            raise InputError(
                f"{option('spec')}: the weight of {where} must be a finite number, not {shown}"
            )
        gets = [list(parts).index(n) for n in _names(receiver["receives"], parts, where, "part")]
        wants = [c for n in _names(receiver["wants"], sources, where, "source") for c in columns[n]]
        decoders.append(Decoder(name, float(weight), tuple(sorted(gets)), tuple(sorted(wants))))
    for part, name in enumerate(parts):
        if not any(part in decoder.parts for decoder in decoders):
            raise InputError(
                f"{option('spec')}: no receiver gets the part {quoted(name)}; remove it"
            )
    return _network("broadcast", sizes, decoders, tuple(columns.values()))


def _keys(given: Any, where: str, needed: tuple[str, ...], more: tuple[str, ...] = ()) -> Any:
    if not isinstance(given, Mapping) or not set(needed) <= set(given) <= {*needed, *more}:
        has = f", but has {listed(list(map(repr, given)))}" if isinstance(given, Mapping) else ""
        may = f" (and may have {', '.join(more)})" * bool(more)
        raise InputError(f"{option('spec')}: {where} needs the keys {', '.join(needed)}{may}{has}")
    return needed


def _section(spec: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(spec[key], Mapping) or not spec[key]:
        raise InputError(
            option("spec") + f': "{key}" needs one or more names, as in {{"name": ...}}'
        )
    return {str(name): value for name, value in spec[key].items()}


def _names(given: Any, known: Mapping[str, Any], where: str, kind: str) -> list[str]:
    names = list(map(str, given)) if isinstance(given, list | tuple) else [str(given)]
    for name in names:
        if name not in known:
            choices = listed(list(map(quoted, known)))
            raise InputError(
                f"{option('spec')}: {where} names the {kind} {quoted(name)}; there are {choices}"
            )
    if not names:
        raise InputError(f"{option('spec')}: {where} needs at least one {kind}")
    return list(dict.fromkeys(names))


def _columns(name: str, listing: Any, d: int) -> tuple[int, ...]:
    numbers = listing if isinstance(listing, list | tuple | range) else [listing]
    for number in numbers or [None]:
        if not isinstance(number, int | np.integer) or not 1 <= number <= d:
            raise InputError(
                f"{option('spec')}: source {quoted(name)} needs column numbers from 1 to {d}, not "
                f"{number!r}"
            )
    return tuple(sorted(int(number) - 1 for number in numbers))


def as_sizes(sizes: Any) -> tuple[int, ...]:
    listing = np.atleast_1d(np.asarray(sizes, object)).tolist()
    checked = tuple(as_count(size, f"each size in {option('k')}") for size in listing)
    if not 1 <= len(checked) <= MOST_PARTS:
        raise InputError(f"need from 1 to {MOST_PARTS} sizes, not {len(checked)}")
    return checked


def _one_source(scenario: str, sizes: tuple[int, ...], receivers: Receivers, d: int) -> Network:
    columns = tuple(range(d))
    decoders = [Decoder(name, weight, tuple(parts), columns) for name, weight, parts in receivers]
    return _network(scenario, sizes, decoders, (columns,))


def _network(
    scenario: str,
    sizes: tuple[int, ...],
    decoders: list[Decoder],
    sources: tuple[tuple[int, ...], ...],
) -> Network:
    weights = [decoder.weight for decoder in decoders]
    if not all(0 <= weight <= LARGEST for weight in weights) or not any(weights):
        shown = listed([f"{weight:g}" for weight in weights])
        raise InputError(f"the weights ({shown}) must be finite, not negative, and not all zero")
    total = math.fsum(weights)
    scaled = tuple(replace(decoder, weight=decoder.weight / total) for decoder in decoders)
    return Network(scenario, sizes, (None,) * len(sizes), scaled, sources)
