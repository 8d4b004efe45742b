import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from vqdesign.check.spread import SpreadBound
from vqdesign.errors import InputError


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_any_centre_gives_a_bound_and_the_centroid_a_sharp_one(seed):
    data, _, rng = awkward_set(seed)
    least = optimum(data.rows, data.weights, 1)
    centres = data.moments[0], data.rows[0], data.rows[0] * rng.normal(size=data.d)
    bounds = [SpreadBound(centre).bound(data.rows, data.weights, 1) for centre in centres]
    assert max(bounds) <= least
    assert bounds[0] >= least * (1 - 1e-9) - 1e-240


@pytest.mark.parametrize(("centre", "k"), [([0.0], 2), ([np.nan], 1), ([0.0, 0.0], 1)])
def test_malformed_fields_are_refused(centre, k):
    with pytest.raises(InputError, match="malformed"):
        SpreadBound(np.array(centre)).bound(np.array([[0.0], [1.0]]), np.ones(2), k)
