"""Text as people save it gives the clean file's numbers, or a message that names the cause."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from tests.support.reading import read, refusal, rows_of

ROWS = [[1.5, -2.0], [3.0, 4.25], [5.5, 6.0]]
CLEAN = "x,y\n1.5,-2\n3,4.25\n5.5,6\n"
BODY = CLEAN.removeprefix("x,y\n")


def rewritten(text):
    lines = text.splitlines()
    return {
        "clean": text,
        "tabs": text.replace(",", "\t"),
        "semicolons": text.replace(",", ";"),
        "bars": text.replace(",", "|"),
        "spaces": text.replace(",", " "),
        "aligned": "".join("".join(f"{c:>9}" for c in x.split(",")) + " \n" for x in lines),
        "spaces and tabs": text.replace(",", " \t "),
        "space after comma": text.replace(",", ", "),
        "space around comma": text.replace(",", " , "),
        "tab after comma": text.replace(",", ",\t"),
        "decimal commas": text.replace(",", ";").replace(".", ","),
        "decimal commas, tabs": text.replace(",", "\t").replace(".", ","),
        "decimal commas, spaces": text.replace(",", " ").replace(".", ","),
        "decimal commas, quoted": "".join(
            '"' + x.replace(",", '"|"').replace(".", ",").replace("|", ",") + '"\n' for x in lines
        ),
        "byte-order mark": "\ufeff" + text,
        "CRLF": text.replace("\n", "\r\n"),
        "CR": text.replace("\n", "\r"),
        "CR CRLF": text.replace("\n", "\r\r\n"),
        "no last line end": text.rstrip(),
        "quotes": "".join('"' + x.replace(",", '","') + '"\n' for x in lines),
        "quotes after spaces": "".join('"' + x.replace(",", '", "') + '"\n' for x in lines),
        "blank lines": "\n" + text.replace("\n", "\n\n"),
        "lines of spaces": text.replace("\n", "\n  \n"),
        "bare separators": text + ",\n,\n",
        "trailing separator": text.replace("\n", ",\n"),
        "trailing separator on some": text.replace("-2\n", "-2,\n").replace("6\n", "6,\n"),
        "trailing tab": text.replace(",", "\t").replace("\n", "\t\n"),
        "trailing semicolon": text.replace(",", ";").replace("\n", ";\n"),
        "comments": "# made today\n# 1,2\n\n" + text.replace("4.25\n", "4.25\n# 7,8\n") + "# end",
        "tight comment": "#made today\n" + text,
        "title": "Speech frames of 2024\n\n" + text,
        "padded title": "Speech frames,\n,\n" + text,
        "sentence": "Frames, one to a row, in volts\n" + text,
        "export details": "Exported: 2024-05-06 12:00\nRows: 3\n\n" + text,
        "Excel's hint": "sep=;\n" + text.replace(",", ";"),
        "exponents": text.replace("1.5", "+15E-1").replace("6", "6.000e+00"),
    }


@pytest.mark.parametrize("text", [CLEAN, BODY], ids=["header", "none"])
@pytest.mark.parametrize("form", rewritten(CLEAN))
def test_every_form_matches_the_clean_file(save, text, form):
    contents = rewritten(text)[form]
    assert rows_of(save("x.csv", contents)) == ROWS
    assert rows_of(save("x.csv.gz", gzip.compress(contents.encode()))) == ROWS
    if text == CLEAN:
        assert rows_of("x.csv", columns="y,x") == [row[::-1] for row in ROWS]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (",x,y\n0,1.5,-2\n1,3,4.25\n2,5.5,6\n", "left out column 1: it is an unnamed index"),
        ("Unnamed: 0,x,y\n7,1.5,-2\n1,3,4.25\n2,5.5,6\n", "unnamed index"),
        ('"x" "y"\n"1" 1.5 -2\n"2" 3 4.25\n"3" 5.5 6\n', "unnamed index"),
        ("     x     y\n0  1.5 -2.00\n1  3.0  4.25\n2  5.5  6.00\n", "unnamed index"),
        ("x,kind,y\n1.5,a,-2\n3,b c,4.25\n5.5,,6\n", "left out column 2 ('kind'): it holds text"),
        ("a,1.5,-2\nb,3,4.25\nnan,5.5,6\n", "column 1"),
        ("#ff0000,1.5,-2\n#123456,3,4.25\n#00ff00,5.5,6\n", "column 1: it holds text"),
        ("Room 12 b,1.5,-2\nRoom 13 c,3,4.25\nRoom 14 d,5.5,6\n", "column 1: it holds text"),
        ("day;x;y\n01.02.2024;1,5;-2\n02.02.2024;3;4,25\n03.02.2024;5,5;6\n", "('day')"),
        ('x,y,say\n1.5,-2,"a,b"\n3,4.25,"two\n7,8,lines"\n5.5,6,5" disk\n', "('say')"),
        ("x,y,remark\n1.5,-2,\n3,4.25,\n5.5,6,\n", "column 3 ('remark'): it is empty"),
        ("x,y\nV,V\n" + BODY, "skipped line 2"),
        ("Version,3\nx,y\n" + BODY, "skipped line 1"),
        ("gr\xf6\xdfe,y\n" + BODY, ""),
    ],
)
def test_what_is_no_coordinate_is_left_out_and_noted(save, text, note):
    rows, _, notes = read(save("x.csv", text.encode("latin-1")))
    assert rows == ROWS
    assert note in notes


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,b\n10,20\n12,22\n", [[10, 20], [12, 22]]),
        (",x\n0,0\n1,1\n2,0\n3,1\n4,0\n5,1\n", [[0], [1], [0], [1], [0], [1]]),
        ("0,1,2\n" + "1.5,2.0,1e-05\n" * 7, [[1.5, 2, 1e-5]] * 7),
        ("name\tx\nRoom 12\t1.5\nRoom 13\t2\n", [[1.5], [2]]),
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]]),
        (",0\n0,5\n1,7\n", [[5], [7]]),
        ("0\n1\n2\n", [[0], [1], [2]]),
        ("0,1\n2,3\n", [[0, 1], [2, 3]]),
        ("0,0,0\n1.5,2.5,3.5\n", [[0, 0, 0], [1.5, 2.5, 3.5]]),
        ("1,2,3\n1.5,2.5,3.5\n", [[1, 2, 3], [1.5, 2.5, 3.5]]),
        ("0,1\n", [[0, 1]]),
        ("7", [[7]]),
        ("s,x\nlot 1 2 3,5\nlot 4 5 6,7\n", [[5], [7]]),
        ("1,5;2,5\n3,5;4,5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("1,5\n3,5\n", [[1, 5], [3, 5]]),
        ("100,200\n300,400\n", [[100, 200], [300, 400]]),
        ("100 200\n300 400\n", [[100, 200], [300, 400]]),
        ("100 200 300\n1 2 3\n", [[100, 200, 300], [1, 2, 3]]),
        ("x\n1,05\n3\n", [[1.05], [3]]),
        ("-0,5\n3,5\n", [[-0.5], [3.5]]),
        ("Signal 3 of 5\nvalue\n1\n2\n", [[1], [2]]),
        ("100Hz,200Hz\n1,2\n", [[1, 2]]),
        ("x;y\n" + "1;2\n" * 300 + "1,5;2\n", [[1, 2]] * 300 + [[1.5, 2]]),
        ("x;y\n" + "1;2\n" * 300 + "1.5;2\n", [[1, 2]] * 300 + [[1.5, 2]]),
    ],
)
def test_headers_are_told_from_data(save, text, rows):
    assert rows_of(save("x.csv", text)) == rows


@pytest.mark.parametrize(
    ("text", "with_header", "without"),
    [
        ("0,1,2\n3,4,5\n", [[3, 4, 5]], [[0, 1, 2], [3, 4, 5]]),
        ("0\n0.5\n0.25\n", [[0.5], [0.25]], [[0], [0.5], [0.25]]),
        ("0,1\n1.5,2.5\n", [[1.5, 2.5]], [[0, 1], [1.5, 2.5]]),
        ("0,1,kind\n1.5,2.0,a\n", [[1.5, 2]], [[0, 1], [1.5, 2]]),
        ("a,2019,2020\nb,1,2\nc,3,5\n", [[1, 2], [3, 5]], [[2019, 2020], [1, 2], [3, 5]]),
        ("0,1\n3,4.5\n", [[3, 4.5]], [[0, 1], [3, 4.5]]),
        ("400,410\n" + "0.5,1.5\n" * 10, [[0.5, 1.5]] * 10, [[400, 410]] + [[0.5, 1.5]] * 10),
        ("value\n1,5\n2,5\n", [[1.5], [2.5]], [[1, 5], [2, 5]]),
    ],
)
def test_an_option_settles_what_is_ambiguous(save, text, with_header, without):
    message = refusal(save("x.csv", text))
    assert "--header" in message and "--no-header" in message
    assert rows_of("x.csv", header=True) == with_header
    assert rows_of("x.csv", header=False) == without


def test_options_override_what_the_file_suggests(save):
    assert rows_of(save("x.csv", BODY), header=True) == ROWS[1:]
    assert rows_of(save("x.csv", CLEAN), header=True) == ROWS
    assert rows_of(save("x.csv", "id,2020\n" + BODY), header=True) == ROWS
    assert "line 1, column 1: 'x'" in refusal(save("x.csv", CLEAN), header=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[
            (f"{before}{cell},4\n5,6\n", f"line {line}, column 1")
            for cell in ["nan", "inf", "-Infinity", "", "NA", "#N/A", "abc", "1e999", "12o.5", "−4"]
            for before, line in [("1,2\n", 2), ("x,y\n", 2), ("", 1), ("x,y\n\n# so\n1,2\n", 5)]
        ],
        ("1,2\n3,abc\n", "line 2, column 2: 'abc'"),
        ("x,y\n1,abc\n3,4\n", "line 2, column 2 ('y'): 'abc'"),
        ("x,y\n1,abc\n2,def\n3,4\n4,ghi\n", "line 2, column 2 ('y'): 'abc'"),
        ("1,2\n3,\n", "line 2, column 2: is empty"),
        ("1,2\nabc,def\n5,6\n", "line 2, column 1"),
        ("x,y\n1,2\nx,y\n3,4\n", "line 3, column 1"),
        ("NA,NA\n1,2\n", "line 1, column 1"),
        ("1,nan\n2,nan\n", "line 1, column 2"),
        ("12o.5\n1\n2\n", "line 1, column 1"),
        ("x\nabc\n1\n", "line 2, column 1"),
        ('x\n1\n""\n2\n', "line 3, column 1 ('x'): is empty"),
        ("1\t2\t3\n4\t\t6\n7\t8\t9\n", "line 2, column 2: is empty"),
        ("1,2\n3\n5,6\n", "line 2: has 1 cell, not 2"),
        ("1,2\n3,4,5\n5,6\n", "line 2: has 3 cells, not 2"),
        ("1,2\n3,4,5\n", "line 2: has 3 cells, not 2"),
        ("1\n3,4\n5,6\n", "line 1: has 1 cell, not 2"),
        ("1,2,3\n3,4\n5,6\n", "line 1: has 3 cells, not 2"),
        ("a,1\nb,3,4\nc,5,6\n", "line 1: has 2 cells, not 3"),
        ("1 2\n3\n5 6\n", "line 2: has 1 cell, not 2"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: has 3 cells, but line 1 names 2"),
        ("a,b,c\n1,2\n4,5\n", "line 2: has 2 cells, but line 1 names 3"),
        ('1,2,a\n3,4,"b\n5,6,c\n', "line 2: a quote"),
        ('1,2,"a\n3,4,b\n5,6,"c\n7,8,d\n', "line 1: a quote"),
        ('x,y\n"1,234.5",2\n"2,345.5",3\n', "line 2, column 1 ('x'): '1,234.5' is not a plain"),
        ("x;y\n1.234,5;2,5\n", "line 2, column 1 ('x')"),
        ("x\ty\n1,234\t2\n999\t3\n", "decimals or thousands"),
        ("1,234\t2,345\n3,456\t4,567\n", "decimals or thousands"),
        ("x;y\n1.234;2\n999;3\n", "decimals or thousands"),
        ("x,y,name\n,,bob\n1,2,ann\n", "line 2, column 1 ('x'): is empty"),
        ("x,y\n12%,1\n15%,2\n", "'12%' is not a plain"),
        ("[[1,2,3]\n[4,5,6]]\n", "is one list of lists"),
        ("1,2,3;\n4,5,6;\n", "'3;' is not a plain"),
        ("1,05\n2,5\n", "decimal comma"),
        ("x,y\n", "no rows of numbers"),
        ("\n\n", "no rows of numbers"),
        ("", "is empty"),
        ("x,weight\n1,2\n", "--weights weight"),
        ("x,Weight\nm,kg\n1,2\n", "--weights weight"),
        ("# x weight\n1 2\n", "--weights weight"),
        ("0,1,weight\n1.5,2.5,3\n", "--weights weight"),
    ],
)
def test_bad_text_is_refused_with_its_place(save, text, cause):
    assert cause in refusal(save("x.csv", text))


def test_utf16_is_named(save):
    assert "UTF-16" in refusal(save("x.txt", CLEAN.encode("utf-16")))


@pytest.mark.parametrize("d", [1, 2, 5])
def test_what_numpy_and_pandas_write(save, d):
    x = np.random.default_rng(d).normal(size=(30, d))
    frame = pd.DataFrame(x, columns=list("abcde")[:d])
    texts = [
        pd.DataFrame(x).to_csv(),
        frame.to_csv(index=False),
        frame.to_csv(sep=";", decimal=","),
        frame.assign(name='a "b",\nc').to_csv(),
        frame.to_string(float_format=str),
    ]
    for settings in [
        {},
        {"delimiter": ","},
        {"fmt": "%26.18e", "header": "made up", "footer": "!"},
    ]:
        np.savetxt(buffer := io.StringIO(), x, **settings)
        texts.append(buffer.getvalue())
    for text in texts:
        assert rows_of(save("x.csv", text)) == x.tolist(), text[:80]


COUNTS = [[(3 * i + j * j) % 7 + j for j in range(3)] for i in range(9)]


@pytest.mark.parametrize("labels", ["2019,2020,2021", "400.5,402.6,404.8"])
@pytest.mark.parametrize("label", ["", "site,"])
def test_years_and_wavelengths_are_not_taken_for_data(save, labels, label):
    body = "".join(label + ",".join(map(str, row)) + "\n" for row in COUNTS)
    name = save("x.csv", f"{label}{labels}\n{body}")
    assert "could be a header or data" in refusal(name)
    assert rows_of(name, header=True) == COUNTS
    assert rows_of(save("y.csv", f"{label}1,2,3\n{body}")) == [[1, 2, 3], *COUNTS]


def test_numbers_beside_an_unnamed_index_of_words_are_a_header(save):
    frame = pd.DataFrame(ROWS, index=list("abc"), columns=[400, 410])
    assert rows_of(save("x.csv", frame.to_csv())) == ROWS


def test_a_first_row_of_mistyped_numbers_is_not_a_line_of_units(save):
    assert "line 2, column 1: '1o'" in refusal(save("x.csv", "x,y\n1o,2o\n" + BODY))
    assert rows_of(save("x.csv", "400nm,410nm\n" + BODY)) == ROWS


@pytest.mark.parametrize("kind", [list, tuple, np.array])
@pytest.mark.parametrize("separator", ",\t;")
def test_a_column_of_vectors_is_not_left_out_as_text(save, kind, separator):
    frame = pd.DataFrame({"id": [7, 8, 9], "vector": list(map(kind, ROWS))})
    name = save("x.csv", frame.to_csv(index=False, sep=separator))
    assert rows_of(name) == ROWS
    assert rows_of(name, columns="id") == [[7], [8], [9]]


@pytest.mark.parametrize("end", ["Total,4,6", '"grand total",4,6\r\n\r\n', "MEAN,4,6\n,,\n"])
def test_a_last_row_of_totals_is_refused(save, end):
    name = save("x.csv", "name,x,y\ntotal,1,2\nb,3,4\n" + end)
    assert "line 4" in refusal(name)
    assert rows_of(name, columns="x,y") == [[1, 2], [3, 4], [4, 6]]
    assert rows_of(save("x.csv", "grade,x,y\naverage,1,2\naverage,3,4\n")) == [[1, 2], [3, 4]]
