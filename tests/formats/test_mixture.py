import json

import pytest

from vqdesign import InputError, source

PLAIN = {"weights": [0.5, 0.5], "means": [[0, 1], [2, 3]], "variances": [[1, 1], [4, 4]]}
MEANS = {"means": PLAIN["means"]}
PARTS = [
    {"weight": 0.5, "mean": [0, 1], "variance": 1},
    {"weight": 0.5, "mean": [2, 3], "variance": 4},
]


@pytest.mark.parametrize(
    "contents",
    [
        {**PLAIN, "version": 1},
        {**MEANS, "variances": [1, 4]},
        {**MEANS, "covariances": [1, 4]},
        {**MEANS, "covariances": [[[1, 0], [0, 1]], [[4, 0], [0, 4]]]},
        {"components": PARTS},
        PARTS[::-1],
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_is_the_same_source(save, contents, encoding):
    save("a:b.json", json.dumps(contents).encode(encoding))
    assert source("mixture:a:b.json").fingerprint == source(PLAIN).fingerprint


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ('{"means": [1,\n 2,]}', "m.json, line 2, column"),
        ('{"means": [0], "variances": [1], "means": [5]}', "'means' is given 2 times"),
        (b"\x89HDF\xff", "not JSON"),
        ("3", "need an object"),
        ({**PLAIN, "version": 2}, "upgrade vqdesign"),
        ({**PLAIN, "sigma": 1}, "unknown key 'sigma'"),
        (MEANS, "either variances or covariances"),
        ({**PLAIN, "weights": [0.5, 0.6]}, "sum to 1.*1.1"),
        ({**PLAIN, "weights": [-0.5, 1.5]}, "0 or more"),
        ({**PLAIN, "weights": [1]}, "must list 2 numbers"),
        ({**PLAIN, "means": [[0, 1], [2]]}, "same shape"),
        ({**PLAIN, "means": [[0, 1], [2, "3"]]}, "only numbers"),
        ({**PLAIN, "means": [[0, 1], [2, float("nan")]]}, "only numbers"),
        ({**PLAIN, "means": [[0, 1], [2, 1e30]]}, "component 1: its spread is lost"),
        ({**PLAIN, "means": []}, "means must list"),
        ({**MEANS, "variances": [1, 2, 3]}, "for each of 2 components"),
        ({**MEANS, "variances": [1, 0]}, "component 1: a variance is 0"),
        ({**MEANS, "covariances": [[2, 1], [1, 2]]}, "one shared matrix or"),
        ({"means": [[0, 0]], "covariances": [[[1, 2], [2, 1]]]}, "not positive definite"),
        ({"means": [[0, 0]], "covariances": [[[1, 0.5], [0, 1]]]}, "not symmetric"),
        ({"means": [0] * 300, "variances": [1] * 300}, "the limits are 256"),
        ([PARTS[0], {"mean": [0, 0]}], "the same keys"),
    ],
)
def test_faults_are_named(save, contents, cause):
    save("m.json", contents if isinstance(contents, str | bytes) else json.dumps(contents))
    with pytest.raises(InputError, match=cause) as caught:
        source("mixture:m.json")
    assert str(caught.value).startswith("m.json")
