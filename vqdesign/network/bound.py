"""Rigorous bounds for a network: from below on every code, and from above on a given one.

A decoder that can tell T symbols apart outputs one of T vectors at each side level, so it does no
better than the best T codewords for that level's rows. The lower bound is the weighted sum of those
ordinary bounds. It ignores noise, and that the decoders share an encoder. `verify` runs all of
this, so it imports nothing that searches.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from vqdesign.check.claim import Claim, confirm
from vqdesign.check.parts import proofs_in
from vqdesign.check.step import Step, require
from vqdesign.data.dataset import Dataset
from vqdesign.data.rounding import above, below, ceiling_before_moving, margin
from vqdesign.distributions.measurement import source_ceiling
from vqdesign.distributions.source import COARSEST
from vqdesign.errors import SOURCE, InputError
from vqdesign.network.code import NetworkCode
from vqdesign.network.encoder import DecoderErrors
from vqdesign.network.evaluation import figures, measure
from vqdesign.network.groups import LEAST_WEIGHT, DecoderGroup
from vqdesign.network.model import MOST_TRANSITIONS, Network
from vqdesign.network.observed_source import ObservedSource
from vqdesign.network.samples import Samples


def verify(
    code: NetworkCode, dataset: Dataset, claim: Claim, proof: Step, epsilon: float | None
) -> tuple[Claim, dict[str, Any]]:
    """Recompute a claim about the code, or raise InputError. Also return the report's fields."""
    data, measured = measure(code, dataset)
    _, facts = figures(code, data, measured)
    if data.fingerprint != claim.fingerprint:
        raise InputError(
            f"it is for other data (fingerprint {claim.fingerprint}, not {data.fingerprint}); "
            f"give the same {SOURCE}, or the same rows, columns and weights"
        )
    most, terms = ceiling(code, data, measured), terms_of(code.network, data)
    least = lower_bound(code.network, data, terms, proof)
    # The claim's release may have cut a source into fewer cells, which can only overstate.
    overstated = "source" in facts and claim.distortion > measured.distortion
    tolerance = COARSEST * claim.distortion if overstated else 0.0
    return confirm(claim, measured.distortion, tolerance, most, least, epsilon), facts


class Term(NamedTuple):
    """The least distortion of k codewords on `data`, times `weight`, is part of the bound."""

    weight: float
    data: Dataset
    k: int


def terms_of(network: Network, data: Samples | ObservedSource) -> list[Term]:
    """Return the terms in the order that a certificate has their proofs."""
    weights: dict[tuple[tuple[int, ...], int], float] = {}
    for decoder in network.decoders:
        key = decoder.columns, network.distinguished(decoder)
        weights[key] = weights.get(key, 0.0) + decoder.weight
    return [
        Term(weight * share, piece, k)
        for (columns, k), weight in weights.items()
        for share, piece in (data.by_level(columns) if weight else ())
        if piece.in_memory is None or k < len(piece.in_memory.rows)
    ]


def floor_of(network: Network, data: Samples | ObservedSource) -> float:
    """Return the error that no decoder can remove."""
    return network.objective([data.floor(decoder.columns) for decoder in network.decoders])


def lower_bound(
    network: Network, data: Samples | ObservedSource, terms: list[Term], proof: Any
) -> float:
    """Return the bound that a proof for each term gives on every code for the network."""
    pairs = zip(terms, proofs_in(proof, len(terms), "decoder"), strict=True)
    total = math.fsum(t.weight * node.distortion_bound(t.data, t.k) for t, node in pairs)
    return below(total + floor_of(network, data), MOST_TRANSITIONS + data.roundings)


def ceiling(code: NetworkCode, data: Samples | ObservedSource, measured: DecoderErrors) -> float:
    """Return an upper bound on the code's distortion."""
    network, most = code.network, measured.distortion
    if not most:
        return 0.0
    steps = MOST_TRANSITIONS + data.roundings  # the first are those behind any probability
    if isinstance(data, ObservedSource):
        require(data.integrates(code), "a size at which boxes can measure the source")
        # A cell goes whole to one index, which is no better by the weights that the encoder uses.
        most += LEAST_WEIGHT * math.fsum(measured.distortions)
        most = source_ceiling(data.coded or data.source, most, steps)
    # A noisy index's error is measured about its mean output, which is rounded.
    moves = [
        float(np.square(margin(len(table)) * 4 * np.abs(table).max(axis=(0, 1))).sum())
        * DecoderGroup(network, decoder.parts, (number,)).transitions.noisy
        for number, (decoder, table) in enumerate(zip(network.decoders, code.tables, strict=True))
    ]
    return ceiling_before_moving(above(most, steps), network.objective(moves))
