"""The lines of the readable report."""

import pytest

from vqdesign.cli.report import report_lines


@pytest.mark.parametrize(
    ("facts", "text"),
    [
        ({"k": 2}, "2"),
        ({"k": 2, "code": "product", "tables": 3}, "2 in each of 3 tables"),
        ({"k": 2, "code": "coarse", "tables": 2, "coarse": 5}, "2, after a coarse stage of 5"),
        (
            {"k": 2, "code": "coarse", "tables": 4, "coarse": 5},
            "2 in each of 3 tables, after a coarse stage of 5",
        ),
        ({"k": 8, "code": "network", "scenario": "descriptions", "sizes": [2, 4]}, "8 (2 × 4)"),
        ({"k": 8, "code": "network", "scenario": "channel", "sizes": [8]}, "8"),
    ],
)
def test_the_line_on_codewords_tells_of_every_table(facts, text):
    assert dict(report_lines(facts))["codewords"] == text


@pytest.mark.parametrize(
    ("most", "least", "text", "advises"),
    [(3, 2, "at most 50.1%", True), (1.01, 1, "at most 1.01%", False), (3, 0, "none", True)],
)
def test_a_proof_on_reduced_tables_is_not_passed_off_as_one_for_the_rows(
    most, least, text, advises
):
    proof = {"ratio": 1.005, "epsilon": 0.05, "certified": True, "is_reduced": True}
    lines = dict(report_lines(proof | {"original_distortion": most, "original_lower_bound": least}))
    assert lines["proof"].startswith("for the reduced table, ")
    assert lines["guarantee"].startswith(text)
    assert ("larger -k" in lines["guarantee"]) is advises


def test_a_code_that_flatters_its_rows_says_so():
    facts = {"trials": [{"options": {"k": 4}, "rows": 9, "held_out_distortion": 2.7}]}
    assert "2.7 times" in dict(report_lines(facts | {"distortion": 1}))["new rows"]
    for more in ({"distortion": 2.5}, {"distortion": 1, "held_out_distortion": 2}):
        assert "new rows" not in dict(report_lines(facts | more))


def test_a_runner_up_with_better_figures_says_why_it_lost():
    trials = [
        {"structure": "s", "rows": 9, "held_out_distortion": error, "held_out_rate": rate}
        for error, rate in [(100, 8), (99.9, 8), (99, 9), (101, 8)]
    ]
    marked = ["too slight" in text for _, text in report_lines({"trials": trials})]
    assert marked == [False, True, False, False]


def test_terms_of_art_are_explained():
    lines = dict(report_lines({"icm": True, "relative_error": 0.01}))
    assert "each index in turn" in lines["refined"] and "squared" in lines["relative error"]
