"""The certificate of a network code, and `verify` for it."""

import json
import math
from typing import Any

import numpy as np

from vqdesign.api.network_measure import as_given, measure_on, network_figures
from vqdesign.check.certificate import Certificate
from vqdesign.check.claim import Claim, confirm
from vqdesign.codes.code import Code
from vqdesign.distributions.source import COARSEST
from vqdesign.errors import InputError
from vqdesign.formats.code_file import Record
from vqdesign.network.bound import ceiling, lower_bound, terms_of
from vqdesign.network.claim import NetworkClaim
from vqdesign.network.record import Networked, from_record


def certificate_of(code: Networked, facts: dict[str, Any], proof: Any) -> Certificate:
    """Return the certificate of the figures in a design's report."""
    record, epsilon = code.record(), facts["epsilon"] if facts["certified"] else None
    figures = facts["distortion"], facts["lower_bound"], epsilon
    held = record.attributes["network"], tuple(record.arrays), tuple(record.arrays.values())
    return Certificate(
        NetworkClaim(facts["fingerprint"], np.empty((0, 0)), *figures, *held), proof, code.columns
    )


def code_in(claim: Claim) -> Networked:
    if not isinstance(claim, NetworkClaim):
        raise InputError("it is not for a network code")
    return from_record(Record("network", claim.named_arrays(), {"network": claim.network}))


def verify_network(
    x: Any,
    certificate: Certificate,
    columns: dict[str, Any],
    k: int | None,
    wanted: Code | None,
    epsilon: float | None,
) -> tuple[Code, Claim, dict[str, Any]]:
    """Return the code, its claim as recomputed, and its figures.

    `columns` has the rows' weights, side and target.
    """
    claim = certificate.claim
    code = code_in(claim)
    if k not in (None, own := math.prod(code.sizes)):
        raise InputError(f"it is for K = {own}, not K = {k}")
    if wanted is not None and _contents(wanted) != _contents(code):
        raise InputError("it is for another code")
    data = as_given(x, code, **columns)
    measured = measure_on(data, code)
    _, facts = network_figures(code, data, measured)
    if facts["fingerprint"] != claim.fingerprint:
        raise InputError(
            f"it is for other data (fingerprint {claim.fingerprint}, not {facts['fingerprint']}); "
            "give the same --source, or the same rows, columns and weights"
        )
    most, terms = ceiling(code, data, measured), terms_of(code.network, data)
    least = lower_bound(code.network, data, terms, certificate.proof)
    # The claim's release may have cut a source into fewer cells, which can only overstate.
    overstated = "source" in facts and claim.distortion > measured.distortion
    doubt = COARSEST * claim.distortion if overstated else 0.0
    found = confirm(claim, measured.distortion, doubt, most, least, epsilon)
    return code, found, facts


def _contents(code: Code) -> Any:
    """Return all of a code, except the columns that its training file had."""
    _, arrays, attributes, _ = code.record()
    shape = json.loads(attributes.get("network", "{}")) | {"layout": None}
    return shape, {name: (array.shape, array.tobytes()) for name, array in arrays.items()}
