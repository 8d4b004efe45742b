"""Tell a text file's titles and header from its data, without ever losing a row of data."""

import re
from dataclasses import dataclass
from itertools import count, islice, pairwise, takewhile

from vqdesign.errors import option
from vqdesign.formats.options import NeedsOption, NoRows, ReadOptions
from vqdesign.formats.text.cells import Row, is_comment, is_missing, is_number_like, split_cells
from vqdesign.wording import listed, quoted

_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:m|g|s|[lL]|A|V|W|J|N|K|T|Pa|Hz|Wh|mol|bar|rad|[oO]hm|Ω|eV|B)|[CFh%1]"
    r"|°[CF]?|deg ?[CF]?|min|sec|ft|in|lbs?|psi|rpm|mph|ppm|px|USD|EUR|[$€£])\^?-?[\d²³]?"
)
# Anything in brackets, a rule of dashes, or symbols such as kg/m^3.
_UNIT = re.compile(rf"[\[(].*[\])]|[-=:|+_]+|{_SYMBOL}(?:[/*·. ]{_SYMBOL})*")


@dataclass(frozen=True)
class Preamble:
    """What lies above the data: the column `names`, and `notes` on the lines that are skipped."""

    names: list[str] | None
    width: int
    body: list[Row]  # the sampled rows of data
    first_line: int  # the one after the header and titles
    notes: list[str]
    maybe_remark: bool = False  # the names are from a comment that could also be prose


def split_preamble(
    name: str,
    lines: list[str],
    rows: list[Row],
    width: int,
    separator: str,
    options: ReadOptions,
) -> Preamble:
    """Split the sampled `rows` of `lines` into titles, header and data of `width` cells."""
    numeric = _number_columns(rows, width)
    start = next((i for i, row in enumerate(rows) if _is_data(row, numeric, width)), len(rows) - 1)
    headers = [row for row in rows[:start] if _is_header(row, numeric, width)]
    if headers and options.header is False:
        start, headers = rows.index(headers[0]), []
    above = rows.index(headers[-1]) + 1 if headers else 0
    # Below the header, only a line of words can be passed over. Anything else is a bad row.
    while above < start and _is_title(rows[above], numeric, width):
        above += 1
    body, notes = rows[above:], list[str]()
    # A sentence has a space after its commas, where the data has none.
    spaced = [f"{separator} " in line for line in lines[: body[0].line]]
    titles = [row for row in headers if spaced[row.line - 1] and not spaced[-1]]
    if options.every_row and options.header is None:
        _refuse_skipped_rows(name, rows[:above], [row for row in headers if row not in titles])
    titles = headers if separator == " " else titles
    header = _best_header(name, headers, numeric, options, titles) if headers else None
    if header is None and options.header is not False:
        header = _header_of_another_width(name, lines, rows[:above], body, width, separator)
    if header is None and starts_with_labels(name, body, numeric, options.header):
        header, body = body[0], body[1:]
        if not body:
            raise NoRows(f"{name}: has a header but no rows of numbers")
    if skipped := [str(row.line) for row in rows[:above] if not header or row.line != header.line]:
        notes.append(f"skipped line{'s' * (len(skipped) > 1)} {listed(skipped)}, above the data")
    names, maybe_remark = header.cells if header else None, False
    if names is None and options.header is not False:
        names, maybe_remark = _commented_names(lines[: body[0].line - 1], separator, width)
    last = max((row for row in rows if row.line < body[0].line), default=None)
    first_line = last.line + 1 if last else 1
    if last and lines[last.line - 1].count('"') % 2:  # it goes on in the next line
        first_line = body[0].line
    if not header and skipped:  # a title may have an empty row below it
        first_line = next(n for n in count(first_line) if lines[n - 1].strip(",;|\t \n"))
    return Preamble(
        _trimmed(names) if names else None, width, body, first_line, notes, maybe_remark
    )


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def _number_columns(rows: list[Row], width: int) -> list[int]:
    marks = [list(map(is_number_like, row.cells)) for row in rows if len(row.cells) == width]
    marks = [row for row in marks if any(row)]
    counts = [sum(column) for column in zip(*marks, strict=True)]
    most = max(counts)
    return [column for column, count in enumerate(counts) if 2 * count >= most]


def _under(row: Row, columns: list[int]) -> list[str]:
    return [row.cells[column] for column in columns if column < len(row.cells)]


def _is_data(row: Row, numeric: list[int], width: int) -> bool:
    full = len(row.cells) == width and all(map(is_number_like, _under(row, numeric)))
    return full or (is_number_like(row.cells[0]) and len(row.cells) == width) or _all_numbers(row)


def _all_numbers(row: Row) -> bool:
    return all(is_number_like(cell) for cell in row.cells if cell)


def _has_no_values(row: Row, numeric: list[int]) -> bool:
    cells = [cell for cell in _under(row, numeric) if cell]
    return not any(map(is_number_like, cells)) and not (cells and all(map(is_missing, cells)))


def _is_header(row: Row, numeric: list[int], width: int) -> bool:
    named = len(_trimmed(row.cells))
    fits = named <= width <= len(row.cells) or numeric[-1] < named == width - 1
    worded = any(_under(row, numeric)) and _has_no_values(row, numeric)
    return fits and worded and (named > 1 or numeric == [0])


def _is_title(row: Row, numeric: list[int], width: int) -> bool:
    if len(row.cells) == width or numeric[0] > 0:
        worded = numeric[0] == 0 and any(_under(row, numeric))
        return _has_no_values(row, numeric) and (worded or len(row.cells) != width)
    return not is_number_like(row.cells[0])


def _best_header(
    name: str, headers: list[Row], numeric: list[int], options: ReadOptions, titles: list[Row]
) -> Row:
    """Choose the names among lines of words, of which `titles` read like sentences.

    They are the line that the options refer to. Failing that, titles come above them, and units
    directly below.
    """
    last = headers[-1]
    below_name = len(headers) > 1 and headers[-2].line == last.line - 1
    mistyped = all(re.match(r"[-+.]?\d", cell) for cell in _under(last, numeric))
    if len(numeric) == 1:
        ambiguous = mistyped or (below_name and " " not in "".join(headers[-2].cells))
    else:
        ambiguous = mistyped and below_name
    if options.header is None and ambiguous:
        where = f"{name}, line {last.line}, column {numeric[0] + 1}"
        raise NeedsOption(
            f"{where}: {quoted(last.cells[numeric[0]])} is not a number",
            f"correct it, or give {option('header', True)} if it is a heading",
        )
    wanted = {"weight", *f"{options.weights},{options.columns}".lower().split(",")}

    named = {row.line for row in headers if row not in titles}
    lines = {row.line for row in headers}

    def rank(row: Row) -> tuple[int, bool, int, int]:
        labels = {cell.lower() for cell in row.cells}
        is_second = row.line - 1 in (lines if _are_units(row.cells) else named)
        return len(labels & wanted), not is_second, len(labels - {""}), row.line

    return max(headers, key=rank)


def _are_units(cells: list[str]) -> bool:
    return all(_UNIT.fullmatch(cell) for cell in cells if cell)


def _refuse_skipped_rows(name: str, skipped: list[Row], headers: list[Row]) -> None:
    """Words directly below a header could be a bad row, unless they are clearly units."""
    lines = {row.line for row in headers}
    for row in skipped:
        if row.line - 1 in lines and not _are_units(row.cells):
            raise NeedsOption(
                f"{name}, line {row.line}: {quoted(','.join(row.cells))} could be a row with no "
                "numbers, or a second line of the header",
                f"correct or remove the row, or give {option('header', True)} to skip it",
            )


def _header_of_another_width(
    name: str,
    lines: list[str],
    titles: list[Row],
    body: list[Row],
    width: int,
    separator: str,
) -> Row | None:
    """R, and pandas when it prints, put no cell above the row names."""
    if not titles or titles[-1].line != body[0].line - 1:
        return None
    line, cells = titles[-1].line, _trimmed(titles[-1].cells)
    firsts = [row.cells[0] for row in body]
    counted = any(firsts == [str(i + base) for i in range(len(body))] for base in (0, 1))
    marked = lines[line - 1][0] in '" ' or (len(cells) > 1 and separator != " ")
    in_quotes = all(lines[row.line - 1].startswith('"') for row in body)
    row_names = counted or in_quotes or not any(map(is_number_like, firsts))
    if len(cells) == width - 1 and marked and row_names:
        return Row(line, ["", *cells])
    sentence = separator == " " or f"{separator} " in lines[line - 1]
    if len(cells) > 1 and not sentence and not any(map(is_number_like, cells)):
        raise NeedsOption(
            f"{name}, line {line + 1}: has {width} cells, but line {line} names {len(cells)}",
            f"correct the header, or give {option('header', False)} if that line is a title",
        )
    return None


def starts_with_labels(name: str, body: list[Row], numeric: list[int], header: bool | None) -> bool:
    """Whether the first row is a header although it holds numbers, as 0,1,2 from pandas does."""
    if header is not None:
        return header
    line, cells = body[0].line, _trimmed(body[0].cells)
    labels = [cell for cell in _under(body[0], numeric) if cell]
    whole = [cell for cell in labels if cell.isascii() and cell.isdecimal() and len(cell) < 19]
    counts = bool(whole) and whole == [str(i) for i in range(len(whole))]
    # An index of labels has an empty cell above it.
    corner = cells[:1] == [""] and all(cells[1:]) and all(row.cells[0] for row in body[1:])
    if corner and ((counts and cells[1] == "0") or (numeric[0] > 0 and len(body) > 2)):
        return True
    ambiguous = _is_axis_of_labels(labels, body[1:], numeric)
    if len(whole) < len(labels):
        if counts and len(whole) > 1 and cells[-1].lower() == "weight":
            return True
    elif all(int(a) < int(b) for a, b in pairwise(whole)):
        others = [cell for row in body[1:] for cell in _under(row, numeric)]
        fractions = sum(re.search(r"[.,eE]", cell) is not None for cell in others)
        unlike = 0 < fractions == len(others)
        if counts and unlike and len(whole) > 2 and fractions >= 20:
            return True
        ambiguous |= counts and (unlike or len(whole) > 2 or (len(whole) == 2 and fractions > 0))
        ambiguous |= unlike and len(whole) > 1 and fractions >= 20
    if ambiguous:
        raise NeedsOption(
            f"{name}, line {line}: {quoted(','.join(cells))} could be a header or data",
            f"give {option('header', True)} or {option('header', False)}",
        )
    return False


def _is_axis_of_labels(labels: list[str], rows: list[Row], numeric: list[int]) -> bool:
    """Whether `labels` are years or wavelengths: evenly spaced, and far from the values below."""
    years = all(re.fullmatch(r"(?:19|20)\d\d", label) for label in labels)
    if len(rows) < (2 if years else 8) or len(labels) < 2 + any("." in cell for cell in labels):
        return False
    if "e" in labels[0]:  # no heading has an exponent
        return False
    try:
        first = [float(label.replace(",", ".")) for label in labels]
        steps = [b - a for a, b in pairwise(first)]
        if not 0 < max(steps) <= 1.5 * min(steps):
            return False
        rest = ([float(cell.replace(",", ".")) for cell in _under(row, numeric)] for row in rows)
        ends = [(min(column), max(column)) for column in zip(*rest, strict=True)]
        return all(
            low < high and not 2 * low - high <= label <= 2 * high - low
            for label, (low, high) in zip(first, ends, strict=True)
        )
    except ValueError:
        return False


def _commented_names(above: list[str], separator: str, width: int) -> tuple[list[str] | None, bool]:
    """numpy.savetxt writes its header as a comment. A line of units may follow it.

    Also return whether that comment could be a remark: "# x y" and "# made today" look alike.
    """
    comments = takewhile(is_comment, filter(str.strip, reversed(above)))
    texts = [line.strip().lstrip("#%/") for line in islice(comments, 2)]
    split = (split_cells(text, separator) for text in texts)
    if not (fitting := list(takewhile(lambda cells: len(cells) == width, split))):
        return None, False
    place = len(fitting) - 1 if _are_units(fitting[0]) else 0
    return fitting[place], width == 1 or " " in texts[place].strip()
