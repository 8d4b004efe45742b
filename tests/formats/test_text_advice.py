"""Following the advice in a refusal gives the right rows."""

import pytest

from tests.support.reading import refusal, rows_of

ROWS = [[1, 2], [3, 4]]
CLEAN = "x,y\n1,2\n3,4\n"


@pytest.mark.parametrize(
    ("text", "advice", "followed", "rows"),
    [
        ("x,y\n1,2\n3,\n3,4\n", "remove the row", CLEAN, ROWS),
        ("x,y\n1,2\n3,nan\n3,4\n", "remove the row", CLEAN, ROWS),
        ("x,y\n1,2\n3,4,5\n3,4\n", "correct the row", CLEAN, ROWS),
        ("x;y\n1,5;2%\n", "like -1234,5", "x;y\n1,5;0,02\n", [[1.5, 0.02]]),
        ("x,y\n1 kg,2 kg\n3 kg,4 kg\n", "plain numbers", CLEAN, ROWS),
        ("x,y\n1 kg,2\n3 kg,4\n", "as a plain number", CLEAN, ROWS),
        ('1,2,b\n1,2,"c\n3,4,d\n', "quote", '1,2,"c"\n3,4,d\n', ROWS),
        ("x,y,z\n1,2,3\n3,4,abc\n", "--columns", {"columns": "x,y"}, ROWS),
        ("x,y,z\n" + "1,2,a\n" * 300 + "3,4,5\n", "--columns", {"columns": "1-2"}, None),
        ("x,5\n1,2\n3,4\n", "--header", {"header": True}, ROWS),
        ("x,y\n1o,2o\n1,2\n3,4\n", "give --header", {"header": True}, ROWS),
        ("a,b,c\n1,2\n3,4\n", "correct the header", CLEAN, ROWS),
        ("a,b,c\n1,2\n3,4\n", "--no-header", {"header": False}, ROWS),
        ("1,02\n3,4\n", "--no-header for two", {"header": False}, ROWS),
        ("1,02\n3,4\n", "add a header", "x\n1,02\n3,4\n", [[1.02], [3.4]]),
        ("1,02\n3,4\n", "add a header", "x,y\n1,02\n3,4\n", ROWS),
        ("x;y\n1.234;2\n999;3\n", "with commas", "x,y\n1.234,2\n999,3\n", [[1.234, 2], [999, 3]]),
        ("x,y,weight\n1,2,5\n3,4,6\n", "--weights weight", {"weights": "weight"}, ROWS),
        ("x,y,weight\n1,2,5\n3,4,6\n", "--columns", {"columns": "x,y"}, ROWS),
        ("a,1,2\nb,3,4\nSum,4,6\n", "remove it", "a,1,2\nb,3,4\n", ROWS),
        ("0,1,2\n3,4,5\n", "give --header", {"header": True}, [[3, 4, 5]]),
        ("0,1,2\n3,4,5\n", "or --no-header", {"header": False}, [[0, 1, 2], [3, 4, 5]]),
        ("x\n1,2\n3,4\n", "commas (give --header)", {"header": True}, [[1.2], [3.4]]),
        ("x\n1,2\n3,4\n", "two columns (give --no-header)", {"header": False}, ROWS),
        ("a,1,2\n# b,3,4\n", 'in "quotes"', 'a,1,2\n"# b",3,4\n', ROWS),
        ("a,1,2\n# b,5,6\nc,3,4\n", "a comment, remove it", "a,1,2\nc,3,4\n", ROWS),
        ("a,1,2\nSum,3,4\n", "--columns", {"columns": "2-"}, ROWS),
    ],
    ids=lambda value: str(value)[:20],
)
def test_advice(save, text, advice, followed, rows):
    assert advice in refusal(save("x.csv", text))
    options = followed if isinstance(followed, dict) else {}
    found = rows_of(save("x.csv", text if options else followed), **options)
    assert found == (rows or [[1, 2]] * 300 + [[3, 4]])


def test_a_name_that_is_used_twice_is_chosen_by_number(save):
    assert "give a number" in refusal(save("x.csv", "a,a\n1,2\n"), columns="a")
    assert rows_of("x.csv", columns="2") == [[2]]
