"""`verify(reference=True)`: hand rows and a certificate to the reference verifier."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from vqdesign.api.datasets import as_dataset
from vqdesign.arrays import whole_if_possible
from vqdesign.check import reference
from vqdesign.check.claim import Claim
from vqdesign.data.dataset import Dataset
from vqdesign.data.named import NamedSet
from vqdesign.data.validation import as_vectors, as_weights
from vqdesign.errors import InputError, option
from vqdesign.formats.blocks import Block
from vqdesign.formats.shards import Shards


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except reference.NotCovered as cause:
        raise InputError(f"{cause}; leave out {option('reference')}") from None
    except reference.Refused as cause:
        raise InputError(str(cause)) from None


def check_covered(content: bytes) -> None:
    """Refuse a certificate that the reference verifier cannot check, before any row is read."""
    with _refusals():
        reference.parse(content)


def given_rows(x: Any, weights: ArrayLike | None, cosine: bool) -> tuple[Block, str | None]:
    """Return the rows as they were given. If they were merged since, also their fingerprint."""
    if not isinstance(x, Dataset | Shards):
        rows = as_vectors(x)
        return Block(rows, None if weights is None else as_weights(weights, len(rows))), None
    if weights is not None:
        as_dataset(x, weights)  # which refuses them
    if isinstance(x, Shards):
        return x.whole(), None
    if isinstance(x, NamedSet) and x.given:
        return x.given, None
    if (held := x.in_memory) is None:
        raise InputError(f"{option('reference')} needs rows in memory; leave it out")
    return Block(held.rows, held.weights), as_dataset(held, cosine=cosine).fingerprint


def check(
    given: Block, fingerprint: str | None, content: bytes, claim: Claim, epsilon: float | None
) -> tuple[Claim, dict[str, Any]]:
    """Return the claim with the reference verifier's figures, and the report's fields."""
    with _refusals():
        proven = reference.verify(*given, content, epsilon, fingerprint)
    (n, d), weights = given.rows.shape, given.weights
    facts = {
        "n": n if weights is None else whole_if_possible(math.fsum(weights)),
        "d": d,
        "fingerprint": claim.fingerprint,
        "k": len(claim.codebook),
        "distortion": proven.distortion,
        "distortion_per_sample": proven.distortion / d,
        "verifier": "reference",
    }
    claim = replace(claim, distortion=proven.distortion, lower_bound=proven.lower_bound)
    return replace(claim, epsilon=proven.epsilon), facts
