import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import vqdesign
from tests.support.codes import naive_distortion, random_code
from vqdesign import InputError

X = np.random.default_rng(0).normal(size=(600, 4)) * [9, 7, 5, 3]
WEIGHTS = [0.3, 2, 7, 1]
SHAPES = [{}, {"split": 2}, {"split": [1, 3]}, {"residual": 2}, {"residual": 3, "beam": 3}]
SHAPES += [{"split": [1, 3], "residual": 2, "beam": 2}]


def holds(table, word):
    return (table == word).all(axis=1).any()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("step", [None, 2])
@pytest.mark.parametrize("column_weights", [None, WEIGHTS])
@pytest.mark.parametrize("fix", [None, [[0, 0, 0, 0], [42, -6, 14, 22]]])
def test_every_combination_keeps_every_promise(shape, step, column_weights, fix):
    options = {**shape, "step": step, "column_weights": column_weights, "fix": fix}
    result = vqdesign.design(X[:200], 6, **options, effort="fast", validate=X[200:260])
    code = result.code
    assert set(code.sizes) == {6}
    assert result.distortion == pytest.approx(naive_distortion(X[:200], code))
    assert result.held_out_distortion == pytest.approx(naive_distortion(X[200:260], code))
    assert not step or not any((table % step).any() for table in code.tables)
    assert not fix or vqdesign.decode(vqdesign.encode(fix, result), result).tolist() == fix
    again = vqdesign.design(X[:200][::-1], 6, **options, effort="fast", threads=3)
    assert [t.tobytes() for t in again.code.tables] == [t.tobytes() for t in code.tables]
    better = vqdesign.design(X[:200], 6, step=step, fix=fix, init=result, effort="fast")
    assert better.distortion <= result.distortion * (1 + 1e-12)
    assert better.code.facts() == code.facts()


def test_a_product_is_the_designs_of_its_parts():
    result = vqdesign.design(X, 8, split=4, threads=2)
    parts = [vqdesign.design(X[:, [column]], 8) for column in range(4)]
    assert np.array_equal(result.code.tables, [part.codebook for part in parts])
    assert result.distortion == pytest.approx(sum(part.distortion for part in parts))
    assert vqdesign.encode(X, result.codebook).shape == (600, 4) and result.report()["rate"] == 12


def test_stages_code_what_is_left_and_a_beam_improves_on_them():
    greedy, first = vqdesign.design(X, 8, residual=2), vqdesign.design(X, 8).codebook
    rest = X - first[vqdesign.encode(X, first)]
    assert np.array_equal(greedy.code.tables, [first, vqdesign.design(rest, 8).codebook])
    searched = vqdesign.evaluate(X, greedy, beam=4).distortion
    assert vqdesign.design(X, 8, residual=2, beam=4).distortion < 0.97 * searched


@pytest.mark.parametrize("options", [{"split": 2}, {"residual": 3}, {"residual": 2, "beam": 2}])
@pytest.mark.parametrize("extra", [{}, {"step": 1}, {"column_weights": [3, 0.7]}])
def test_a_table_with_too_few_rows_is_padded(options, extra):
    result = vqdesign.design([[7, 0], [7, 1], [7, 5]], 4, **options, **extra)
    assert result.distortion == 0 and set(result.code.sizes) == {4}
    assert result.report()["unused"] == 1 + 3 * (len(result.code.tables) - 1)


def test_parts_in_stages_are_the_residual_codes_of_the_parts():
    parts = [vqdesign.design(part, 8, residual=2, beam=3) for part in np.hsplit(X, 2)]
    result = vqdesign.design(X, 8, split=2, residual=2, beam=3)
    assert np.array_equal(result.code.tables, parts[0].code.tables + parts[1].code.tables)
    assert result.report()["widths"] == [2, 2] and result.report()["rate"] == 12
    proven = vqdesign.design(X, 2, split=2, residual=2, epsilon=0.5)
    assert 0 < proven.lower_bound <= vqdesign.design(X, 16).distortion


def test_a_padded_table_is_designed_again_only_if_it_has_too_many_codewords(monkeypatch):
    halfway = np.array([[0.5, 0.5], [1.5, 0.5], [2.5, 0.5], [3.5, 0.5], [4.5, 0.5], [5.5, 0.5]])
    assert vqdesign.design(np.tile(halfway, 2), 3, split=2, step=1).distortion == 1
    tried = []

    def refuse(data, settings, artifacts):
        tried.append(settings.k)
        raise InputError("the disk is full")

    monkeypatch.setattr("vqdesign.codes.training.codebook.pipeline_for", refuse)
    with pytest.raises(InputError, match="disk"):
        vqdesign.design(X, 8, split=2, step=1, threads=1)
    assert tried == [8]


def test_column_weights_decide_which_way_to_split():
    corners = [[0, 0], [0, 1], [3, 0], [3, 1]]
    assert vqdesign.design(corners, 2).codebook.tolist() == [[0, 0.5], [3, 0.5]]
    result = vqdesign.design(corners, 2, column_weights=[2, 19])
    assert result.codebook.tolist() == [[1.5, 0], [1.5, 1]] and result.distortion == 4.5
    assert vqdesign.design(X[:40], 40, column_weights=WEIGHTS).distortion == 0


small_sets = st.integers(1, 3).flatmap(
    lambda d: st.lists(
        st.lists(st.integers(-6, 6).map(lambda v: v / 2), min_size=d, max_size=d),
        min_size=1,
        max_size=12,
    )
)


@given(
    small_sets, st.integers(1, 8), st.sampled_from([None, 1, 2]), st.integers(0, 3), st.booleans()
)
@example([[0, 0], [0, 1.5], [0, -1.5], [0, 3]], 4, 2, 0, True)  # 3 is halfway between 2 and 4
def test_tiny_sets_get_distinct_used_codewords_or_a_refusal(rows, k, step, pinned, weighted):
    x = np.array(rows)
    fix = np.outer([0, 2, 40][: min(pinned, k)], np.ones(x.shape[1]))
    options = {"step": step, "fix": fix if pinned else None}
    options["column_weights"] = WEIGHTS[: x.shape[1]] if weighted else None
    for shape in ({"residual": 2}, {"split": x.shape[1]})[: x.shape[1]]:
        assert set(vqdesign.design(x, k, **options, **shape).code.sizes) == {k}
    try:
        result = vqdesign.design(x, k, **options)
    except InputError as error:
        assert "lower k" in str(error)
        assert step or k > len(np.unique(np.vstack([x + 0.0, fix]), axis=0))
        return
    words = result.codebook
    assert np.array_equal(np.unique(words, axis=0), words) and len(words) == k
    assert all(holds(words, word) for word in fix)
    assert all(n or holds(fix, word) for n, word in zip(result.counts, words, strict=True))
    assert not step or not (words % step).any()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("d", [1, 2])
def test_the_search_on_a_grid_reaches_the_enumerated_optimum(seed, d):
    x = np.random.default_rng(seed).uniform(0, 12 if d == 1 else 4, (30, d))
    grid = np.array(list(itertools.product(range(13 if d == 1 else 5), repeat=d)))
    squares = ((x[:, None] - grid) ** 2).sum(axis=2)
    trios = itertools.combinations(range(len(grid)), 3)
    best = min(squares[:, trio].min(axis=1).mean() for trio in trios)
    assert vqdesign.design(x, 3, step=1, effort="best").distortion == pytest.approx(best)


def test_the_grid_search_beats_rounding_afterwards():
    rounded = np.rint(vqdesign.design(X, 64).codebook / 4) * 4
    assert vqdesign.design(X, 64, step=4).distortion < vqdesign.evaluate(X, rounded).distortion


def test_free_codewords_make_room_for_a_fixed_one():
    result = vqdesign.design([1, 2, 10, 12], 2, fix=[0, -0.0])
    assert result.codebook.tolist() == [[0], [11]]
    assert vqdesign.design([1, 2, 10, 12], 2, fix=[0], init=[9, 3]).distortion == result.distortion
    assert vqdesign.design([1, 2, 10, 12], 2, fix=[0], init=[3]).distortion == result.distortion


@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_init_is_never_made_worse_and_its_repeats_are_put_to_use(effort):
    best = vqdesign.design(X, 12, effort="best")
    assert vqdesign.design(X, 12, init=best.codebook, effort=effort).distortion <= best.distortion
    mended = vqdesign.design(X, 12, init=np.full((12, 4), 1e6), effort=effort)
    assert mended.counts.all() and mended.distortion < 1.2 * best.distortion


def test_an_init_off_the_grid_is_rounded_first():
    start = vqdesign.design(X, 9).codebook
    result = vqdesign.design(X, 9, init=start, step=3)
    assert not (result.codebook % 3).any()
    assert result.distortion <= vqdesign.evaluate(X, np.rint(start / 3) * 3).distortion


def test_artifacts_keep_parts_and_rules_apart(tmp_path):
    for options in ({"split": 2}, {"step": 2, "column_weights": WEIGHTS}, {"fix": X[:1]}, {}):
        for _ in range(2):
            saved = vqdesign.design(X, 5, **options, artifacts=tmp_path)
            assert saved.distortion == vqdesign.design(X, 5, **options).distortion


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": 3}, "do not make 3 equal parts.*1,1,2"),
        ({"split": 5}, "do not make 5"),
        ({"split": [1, 2]}, "add up to 3"),
        ({"split": 0}, "split must be"),
        ({"residual": 10**9}, "residual must be from 1 to 256"),
        ({"beam": 2}, "residual"),
        ({"residual": 2, "beam": 5000}, "1024"),
        ({"step": 0}, "step must be"),
        ({"step": 1000}, "only 1 distinct rows once rounded"),
        ({"step": 1, "fix": [[0, 0, 0.5, 0]]}, r"fix\[0, 2\]: 0.5"),
        ({"fix": X[:5]}, "5 fixed"),
        ({"fix": [[0, 0]]}, "fix: .*2 columns"),
        ({"init": X[:5]}, "has 5 codewords, but k is 4"),
        ({"init": X[:4], "split": 2}, "same shape"),
        ({"init": random_code("product", 4, 4, 2), "split": 4}, "same shape"),
        ({"column_weights": [1, 2]}, "column_weights has 2"),
        ({"column_weights": [1, 2, np.nan, 1]}, "column 2, nan"),
        ({"validate": X[:, :2]}, "validate: has 2 columns"),
        ({"method": "paper", "epsilon": 1, "step": 1}, "adaptive"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        vqdesign.design(X, 4, **options)
