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
