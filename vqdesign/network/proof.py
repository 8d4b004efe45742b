"""Find a proof for each term of a network's bound, as tight as the sum needs."""

import math
from dataclasses import replace

import numpy as np

from vqdesign.check.parts import PartProofs
from vqdesign.check.verdict import Verdict, judge
from vqdesign.effort import Effort
from vqdesign.network.bound import ceiling, floor_of, lower_bound, terms_of
from vqdesign.network.claim import NetworkClaim
from vqdesign.network.code import NetworkCode
from vqdesign.network.encoder import DecoderErrors
from vqdesign.network.observed_source import ObservedSource
from vqdesign.network.samples import Samples
from vqdesign.pipeline import Pipeline, solver_for
from vqdesign.proof.advice import with_more_effort, with_way_out
from vqdesign.spec import Spec

_LOOSE_EPSILON = 0.05  # how tightly to bound each decoder when their sum cannot be enough


def prove_network(
    code: NetworkCode,
    data: Samples | ObservedSource,
    measured: DecoderErrors,
    epsilon: float,
    effort: Effort,
) -> Verdict:
    """Return the verdict on the code, with a certificate that holds it and each term's proof.

    Each term first gets an ordinary codebook. The room between the sum of their distortions and the
    bound that is needed sets the epsilon to which each is proven.
    """
    terms, most = terms_of(code.network, data), ceiling(code, data, measured)
    found = [Pipeline(term.data, Spec(term.k, None, effort)).found for term in terms]
    pairs = list(zip(terms, found, strict=True))
    apart = math.fsum(term.weight * own.measured.distortion for term, own in pairs)
    needed = most / (1 + epsilon) - floor_of(code.network, data)
    each = 0.9 * (apart / needed - 1) if 0 < needed < apart else max(epsilon, _LOOSE_EPSILON)
    proofs = [
        solver_for(t.data).prove(own.codebook, each, effort, improve=True) for t, own in pairs
    ]
    node = PartProofs(tuple(proof.step for proof in proofs))
    least = lower_bound(code.network, data, terms, node)
    record = code.record()
    stored = record.attributes["network"], tuple(record.arrays), tuple(record.arrays.values())
    figures = measured.distortion, least, None
    claim = NetworkClaim(data.fingerprint, np.empty((0, 0)), *figures, *stored)
    verdict = judge(claim, node, most, epsilon)
    cause = "the bound takes each decoder alone, with no noise and no hidden columns: accept it"
    if needed < apart:
        cause = with_more_effort("the bounds on the decoders are loose", effort)
    advice = "" if verdict.certified else with_way_out(cause, claim.ratio)
    return replace(verdict, advice=advice, among=code.bound_among)
