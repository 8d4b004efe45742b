"""Edit every field of every kind of proof: the check refuses it, or its bound still holds."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

import vqdesign
from tests.check.test_certificate import PENTAGONS
from tests.check.test_lattice_bound import found_step
from tests.proof.test_pair_proofs import pair_leaves
from tests.support.steps import KINDS
from tests.support.streaming import in_passes
from vqdesign import InputError
from vqdesign.api.datasets import as_dataset
from vqdesign.check.certificate import Certificate
from vqdesign.check.spread import ZeroBound
from vqdesign.effort import Effort
from vqdesign.proof.moments import moment_proof
from vqdesign.proof.spectral import spectral_proof
from vqdesign.streaming.bounds import GroupBounds, GuidedBounds, VarianceBound

ROWS = np.random.default_rng(0).normal(size=(24, 3))
SIMPLEX = np.eye(5) + np.random.default_rng(0).normal(size=(5, 5)) / 30
STRANGERS = None, "1", True, -1, 0, 10**400, (), (None,), ZeroBound(), VarianceBound(), np.ones(())
EXTREMES = 0.0, 5e-324, 1e-200, 1e99, 1e249, 1.7e308, -1.7e308, np.inf, np.nan
FACTORS = -1, 0.5, 0.999, 1.001, 2, 1e30


def designed(x, k, epsilon=0.001, **options):
    data = as_dataset(x, None)
    return data, vqdesign.design(data, k, epsilon=epsilon, effort="fast", **options).certificate


def found_by(search, rows=ROWS):
    data, certificate = designed(rows, 2)
    return data, replace(certificate, proof=search(data, certificate.claim.codebook))


def streamed(k, wrap):
    data = in_passes(ROWS)
    certificate = vqdesign.certify(data, designed(ROWS, k)[1].claim.codebook, 0.1).certificate
    return data, replace(certificate, proof=wrap(certificate.proof))


CASES = {
    "boxes": lambda: designed(ROWS, 3),
    "branch": lambda: designed(PENTAGONS, 5),
    "corners": lambda: designed(vqdesign.source("gaussian", 1), 3, 0.1),
    "grid": lambda: streamed(3, lambda proof: proof),
    "groups": lambda: streamed(3, lambda _: GroupBounds(1, (designed(ROWS, 3)[1].proof,))),
    "guided": lambda: streamed(3, lambda _: GuidedBounds(1, (), 1, ROWS[:3], 0.4)),
    "lattice": lambda: found_by(lambda data, _: found_step(data, 2, 0.1), ROWS[:7]),
    "moments": lambda: found_by(lambda data, _: moment_proof(data, 2, Effort.FAST, 0.0), SIMPLEX),
    "pairs": lambda: found_by(lambda data, words: [*pair_leaves(data, words)][-1]),
    "parts": lambda: designed(ROWS, 3, split=[1, 2], column_weights=[1, 2, 3]),
    "scalar": lambda: designed(ROWS[:, 0], 3),
    "spectral": lambda: found_by(lambda data, _: spectral_proof(data, 2, Effort.FAST)),
    "spread": lambda: designed(ROWS, 1),
    "variance": lambda: streamed(1, lambda proof: proof),
    "zero": lambda: designed(ROWS, len(ROWS)),
}


def edits(value):
    """Yield values to put in the place of this one, each differing from it in one field."""
    yield from STRANGERS
    if is_dataclass(value):
        for name in (field.name for field in fields(value)):
            yield from (replace(value, **{name: new}) for new in edits(getattr(value, name)))
    elif isinstance(value, tuple):
        yield from (value[1:], value[::-1], value + value)
        yield from ((new, *value[1:]) for first in value[:1] for new in edits(first))
    elif isinstance(value, np.ndarray):
        yield from (value[1:], value[:0], value[::-1], value[None], np.concatenate([value, value]))
        with np.errstate(all="ignore"):
            changed = [value * float(factor) for factor in FACTORS] + [value + 1]
            for extreme in EXTREMES:
                changed += [np.full(value.shape, extreme), value.astype(float)]
                changed[-1].flat[:1] = extreme
            changed = [new.astype(value.dtype) for new in changed]
        yield from changed
    elif isinstance(value, float):
        yield from (*EXTREMES, *(value * factor for factor in FACTORS))
    else:
        yield from (value - 1, value + 1, 2**61)


@pytest.mark.parametrize("kind", KINDS)
def test_no_edit_crashes_the_check_or_lifts_the_bound_above_a_real_codebook(kind):
    data, certificate = CASES[kind]()
    assert type(certificate.proof) is KINDS[kind]
    claim = replace(certificate.claim, lower_bound=0.0, epsilon=None)
    assert vqdesign.verify(data, Certificate(claim, certificate.proof)).ratio < 2
    for proof in edits(certificate.proof):
        try:
            checked = vqdesign.verify(data, Certificate(claim, proof), threads=1)
        except InputError:
            continue
        assert 0 <= checked.lower_bound <= claim.distortion, proof
