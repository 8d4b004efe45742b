"""`range`, and a `step` for each column."""

import json
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqdesign
from tests.support.pictures import noise, saved
from tests.support.streaming import blobs
from vqdesign.constraints import Constraints

X = blobs(600, 4) * 8
STEP, RANGE = [1, 2, 0.5, 4], (-21, 30)


def obeys(code, step=STEP, limits=RANGE):
    """Put the tables of each stage side by side, so that each row has all the columns."""
    values = np.hstack([table[: min(code.sizes)] for table in code.tables])
    on_grid = step is None or not (values % np.resize(step, values.shape[1])).any()
    return on_grid and all(limits[0] <= t.min() and t.max() <= limits[1] for t in code.tables)


def test_white_in_rgb565(run, save):
    save("x.png", saved(np.uint8([[[255, 255, 255], [0, 0, 0], [101, 101, 101]]])))
    options = "-k", 3, "--step", "8,4,8", "--range", "0,255"
    for more in ([], ["--column-weights", "2,4,3"]):
        result = run("design", "x.png", *options, *more)
        assert result.stdout.replace(".0", "").split() == ["0,0,0", "104,100,104", "248,252,248"]
    assert "0, 255" in result.stderr and "8, 4, 8" in result.stderr
    in_blocks = vqdesign.read_picture(noise(4, 4, 3), block="1x2")
    assert obeys(vqdesign.design(in_blocks, 2, step=[8, 4, 8], range=RANGE).code, [8, 4, 8])


def test_a_limit_may_be_negative_or_infinite(run, save):
    save("x.csv", "-300\n-2\n500\n")
    found = run("design", "x.csv", "-k", 3, "--range", "-128,127").stdout
    assert found == "-128.0\n-2.0\n127.0\n"
    found = run("design", "x.csv", "-k", 2, "--range", "-inf,-1", "-o", "c.h5", "--report", "-")
    assert vqdesign.load_code("c.h5").codebook.tolist() == [[-300], [-1]]
    assert json.loads(found.stdout)["range"] == [None, -1]
    for text in ("5", "5,1", "0,nan", "1,2,3"):
        assert "--range" in run("design", "x.csv", "-k", 2, "--range", text, status=2).stderr


@given(st.integers(1, 30), st.integers(-50, 50), st.integers(0, 60), st.floats(-9, 9))
def test_snap_finds_the_nearest_allowed_value(tenths, low, width, value):
    grid = [n / 10 for n in range(low, low + width + 1) if n % tenths == 0]
    allowed = Constraints(step=tenths / 10).within(low / 10, (low + width) / 10)
    assert (allowed.limits[0] <= allowed.limits[1] + 1e-12) == bool(grid)
    if grid:
        found = allowed.snap(np.array([[value]]))[0, 0]
        assert low / 10 <= found <= (low + width) / 10
        assert min(abs(found - point) for point in grid) < 1e-12
        assert abs(found - value) <= min(abs(point - value) for point in grid) + 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_tiny_sets_are_near_enumeration_and_the_bound_is_below_it(seed):
    x = np.random.default_rng(seed).normal(2, 3, (12, 2))
    sites = np.array(list(product(range(6), range(0, 6, 2))))
    errors = ((x[:, None] - sites) ** 2).sum(axis=2)
    best = min(errors[:, own].min(axis=1).mean() for own in combinations(range(len(sites)), 3))
    result = vqdesign.design(x, 3, step=[1, 2], range=(0, 5), epsilon=0.05, effort="best")
    assert obeys(result.code, [1, 2], (0, 5))
    assert result.lower_bound <= vqdesign.design(x, 3).distortion <= best
    assert best * (1 - 1e-12) <= result.distortion <= 1.05 * best
    assert vqdesign.verify(x, result.certificate).distortion == result.distortion


@pytest.mark.parametrize("step", [STEP, None])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"effort": "draft"},
        {"column_weights": [3, 1, 2, 7]},
        {"split": [1, 3], "column_weights": [3, 1, 2, 7], "epsilon": 9},
        {"residual": 2, "beam": 2},
        {"split": 2, "residual": 2},
        {"coarse": 3, "split": 2},
        {"balance": 1.5},
        {"fix": [[0, 0, 0, 28]]},
        {"init": X[:6] * 2},
        {"k": None, "bits": 6, "effort": "fast"},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_kind_of_code_obeys(options, step):
    code = vqdesign.design(X, **{"k": 6, **options}, step=step, range=RANGE).code
    if options.keys() >= {"split", "residual"}:  # its tables come part by part
        code = type("Stages", (), {"tables": [code.tables[t] for t in (0, 2, 1, 3)], "sizes": [6]})
    assert obeys(code, step)


def test_a_narrow_range_is_searched_as_well_as_the_clipped_rows():
    rival = vqdesign.evaluate(X, vqdesign.design(np.clip(X, -9, 9), 16)).distortion
    assert vqdesign.design(X, 16, range=(-9, 9)).distortion <= 1.001 * rival


@pytest.mark.parametrize("options", [{}, {"split": 2, "column_weights": [3, 1, 2, 7]}])
@pytest.mark.parametrize("step", [STEP, None])
def test_streamed_sets_and_sources_obey(small, options, step):
    streamed = vqdesign.design(blobs(6000, 4) * 8, 6, step=step, range=RANGE, **options)
    assert streamed.report()["streamed"] and obeys(streamed.code, step)
    fine = step and np.divide(step, 16)
    source = vqdesign.source("gaussian", 4)
    code = vqdesign.design(source, 6, step=fine, range=(-0.3, 2), effort="fast", **options).code
    assert obeys(code, fine, (-0.3, 2))


def test_saved_work_is_not_reused_for_another_range(tmp_path):
    for high in (5, 9):
        assert vqdesign.design(X, 4, range=(0, high), artifacts=tmp_path).codebook.max() == high


def test_at_most_returns_the_clipped_rows():
    found = vqdesign.design([1, 7, 8, 9], 3, range=(0, 5), at_most=True)
    assert found.codebook.tolist() == [[1], [5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"range": (1, 0)}, "a low and then a high"),
        ({"range": 5}, "a low and then a high"),
        ({"range": (np.inf, np.inf)}, "a low and then a high"),
        ({"step": [1, 2]}, "has 2 numbers, but the vectors have 4"),
        ({"step": [1, 0, 1, 1]}, "must be a number from"),
        ({"step": STEP, "range": (1, 3)}, "no multiple of the step, 4, lies from 1 to 3"),
        ({"range": (900, 999)}, "only 1 distinct rows once clipped"),
        ({"range": RANGE, "fix": [[0, 0, 0, 31]]}, r"fix\[0, 3\]: 31.0 is not from -21 to 30"),
        ({"step": STEP, "fix": [[1, 1, 1, 4]]}, r"fix\[0, 1\].*multiple of the step, 2"),
        ({"range": (0, 9), "residual": 2}, "errors of both signs"),
        ({"range": (0, 9), "coarse": 2}, "errors of both signs"),
        ({"range": RANGE, "cosine": True}, "leave out range"),
        ({"range": RANGE, "split": 2, "rotate": True}, "rotate would turn"),
        ({"range": RANGE, "method": "paper", "epsilon": 1}, "need method"),
        ({"range": RANGE, "k": None, "bits": 8, "trellis": 4}, "has no range"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(vqdesign.InputError, match=message):
        vqdesign.design(X, **{"k": 2, **options})
