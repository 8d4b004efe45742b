import pytest

import vqdesign as vq

X = [[0.0], [1.0], [4.0], [6.0]]
CALLS = {
    "epsilon": lambda value: vq.design(X, 2, epsilon=value),
    "rate": lambda value: vq.design(X, rate=value),
    "balance": lambda value: vq.design(X, 2, balance=value),
    "step": lambda value: vq.design(X, 2, step=value),
    "slack": lambda value: vq.encode(X, X, slack=value),
    "noise": lambda value: vq.remote(vq.source("gaussian"), 2, noise=value),
    "radius": lambda value: vq.rnet(X, value),
    "mass": lambda value: vq.hit(X, "balls", value),
    "delta": lambda value: vq.hit(X, "balls", 0.5, value),
}


@pytest.mark.parametrize("name", CALLS)
def test_what_is_no_usable_number_is_refused_by_name(name):
    for value in (-1, float("nan"), float("inf"), 10**400, True, "0.5"):
        with pytest.raises(vq.InputError, match=f"^{name} must be a"):
            CALLS[name](value)
