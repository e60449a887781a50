"""Where the table is in a text, judged from its first rows: the separator, names and first row."""

import csv
import re
import warnings
from typing import NamedTuple

from rbbm.cli.tables.cells import FAILED_NUMBER, MISSING, is_amount, is_numeric, like_number
from rbbm.data.columns import ROWS_FOR_EACH

GLANCE = 500  # the lines from which a layout, and the kind of a column, are judged
NO_SEPARATOR = "\x1f"  # a character that no table uses
_FEWEST_SUBHEADINGS = 3  # Fewer unique answers in the first row could be chance.
# What people write in place of a measurement: about 5, <LOD, n.d.
_READING = re.compile(r"(.*\W)?\d.*|[<>].*|n\.?[ad]\.?|b?lo[dq]|bdl|missing", re.I).fullmatch
_DECIMAL = re.compile(r"[-+−]?\d+[.,]\d").match
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%°$€£].?|\w{1,4}/\w{1,4}|[kcmµμunp]?([mgslLVWJ]|mol|Pa|Hz)[²³]?"
    r"|min|sec|hr?|days?|years?|yrs?|in|ft|lbs?|ppm|mmHg|bpm|deg|USD|EUR|percent|inches|feet"
    r"|((kilo|centi|milli)?(met(er|re)|gram|lit(er|re)|second)|minute|hour|pound|degree)s"
).fullmatch


class Row(NamedTuple):
    line: int
    cells: list[str]
    width: int  # the number of cells, without empty ones at the end
    quoted: bool  # whether it starts with a quote

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def split(lines: dict[int, str], separator: str) -> list[Row]:
    """The rows of these numbered lines, but for the empty ones."""
    csv.field_size_limit(2**31 - 1)  # under the wrong separator, a wide row is one cell
    tidy = (s.replace("\t", " ").strip() if separator == " " else s for s in lines.values())
    reader = csv.reader((f"{line}\n" for line in tidy), delimiter=separator, skipinitialspace=True)
    numbers, rows, start = list(lines), [], 0
    for cells in ([cell.strip() for cell in cells] for cells in reader):
        line, start = numbers[start], reader.line_num
        if width := max((i for i, cell in enumerate(cells, 1) if cell), default=0):
            rows.append(Row(line, cells, width, lines[line][0] == '"'))
    return rows


def guess_separator(lines: dict[int, str], decimal: str | None) -> str:
    """The one that divides most rows, and under which most digits lie in cells that are numbers."""
    split_by = {s: split(lines, s) or [Row(0, [""], 0, False)] for s in f"\t;|, {NO_SEPARATOR}"}
    rows = {s: [row.cells for row in own] for s, own in split_by.items()}
    middle = set(list(lines)[len(lines) // 3 : len(lines) - len(lines) // 4])  # no title or note

    def digits(separator: str) -> int:
        data = [row for row in rows[separator] if any(map(is_amount, row))] or rows[separator]
        divides = 2 * sum(len(row) > 1 for row in data) >= len(data)
        if separator != NO_SEPARATOR and not (divides and max(map(len, rows[separator][-3:])) > 1):
            return -1
        inner = (cell for row in split_by[separator] if row.line in middle for cell in row.cells)
        return sum(map(str.isdigit, "".join(filter(is_amount, inner))))

    scores = {separator: digits(separator) for separator in rows}
    with_comma = (line for line in lines.values() if "," in line)
    if decimal == "," or (decimal and all(re.search(r",\d{3}\b", line) for line in with_comma)):
        scores[","] = scores.pop(",")  # loses ties: 1,5 or 1,500.25 alone on a line is one number
    best, rival = max(scores, key=scores.__getitem__), max("\t;|,", key=scores.__getitem__)
    if best != " " or all(map(like_number, rows[" "][-1])):
        return best
    if scores[rival] <= 0:  # only spaces find numbers, if anything does: they may be within text
        is_even = len(set(map(len, rows[" "][len(rows[" "]) // 2 :]))) == 1
        return " " if is_even or (scores[" "] and scores[rival]) else rival
    # Spaces would cut numbers out of text, as from 1 Jan 2020,5. But A 1,5 has a decimal comma.
    names = [row for row in rows[","] if not any(map(like_number, row))]
    if rival == "," and not names and not decimal:
        raise ValueError("commas or spaces could separate the cells: pass --separator , or space")
    return rival if rival != "," or (len(names[-1]) > 1 if names else decimal == ".") else " "


def check_split_decimals(lines: dict[int, str]) -> None:
    """A bare column of 9,80 and 9,07 looks like two of integers, but for the leading zero."""
    lines = {line: text for line, text in lines.items() if text.lower() not in MISSING}
    if lines and all(re.fullmatch(r"[-+−]?\d+(, ?\d+)?", text) for text in lines.values()):
        for line, text in lines.items():
            if re.search(r",0\d|^-0,", text):
                advice = "could be one number or two: pass --decimal , or --separator ,"
                raise ValueError(f"line {line}: {text} {advice}")
        if not any(re.search(r", ?\d\d", text) for text in lines.values()):
            advice = "is read as two numbers: for one, pass --decimal ,"
            warnings.warn(f"{lines[min(lines)]} {advice}", stacklevel=1)


def find_header(
    rows: list[Row], comments: list[Row], header: bool | None
) -> tuple[Row | None, list[str], list[Row]]:
    """The row of names if there is one, the units below it, and the rows that are data."""
    names, units, data = _header_and_data(rows, comments, header)
    if names and len(data) > 1 and _is_second_header(data[0], data[1:]):
        return _with_subheadings(names, data[0]), units, data[1:]
    return names, units, data


def _header_and_data(
    rows: list[Row], comments: list[Row], header: bool | None
) -> tuple[Row | None, list[str], list[Row]]:
    if len(rows) > 2 and rows[2].at(0).startswith('{"ImportId"'):  # Qualtrics has three headers
        return rows[0], [], rows[3:]
    last = rows[-GLANCE // 2 :]
    width = max(row.width for row in last)
    if numeric := [i for i in range(width) if is_numeric(row.at(i) for row in last)]:
        start = _first_data_row(rows, comments, numeric, header)
    else:  # only the count of cells tells a title from names
        start = [2 * row.width > width for row in rows].index(True)
        header = header is not False
    above, data, first = rows[:start], rows[start:], rows[start]
    if header is False:
        return None, [], data
    if not numeric:
        return first, [], data[1:]
    units = above.pop().cells if start > 1 and _holds_units(above[-2], above[-1], numeric) else []
    if commented := _names_in_comment(comments, above[-1] if above else None, first):
        above = [commented]
    above = _without_annotations(above, width)
    names = above[-1] if above and not _is_padded_title(above[-1]) else None
    mixed = not all(is_amount(first.at(i)) or first.at(i).lower() in MISSING for i in numeric)
    if header and (not names or (mixed and names.width < first.width)):
        return first, [], data[1:]
    if names:
        below_names = len(above) > 1 and _may_be_data(names, above[-2], numeric)
        unsure = not header and (below_names or _DECIMAL(names.at(numeric[0])))
    else:
        unsure = mixed or _may_be_names(first, data[1:], numeric)
    if unsure:
        line = (names or first).line
        raise ValueError(f"line {line} could be the header or data: pass --header or --no-header")
    return names, units, data


def _without_annotations(above: list[Row], width: int) -> list[Row]:
    """Some programs write types or flags below the names. A mostly empty row is not the header."""

    def n_names(row: Row) -> int:
        return len(set(row.cells) - {""})

    if above and 2 * n_names(above[-1]) <= width:
        for i, row in enumerate(above[:-1]):
            if n_names(row) == width:
                return above[: i + 1]
    return above


def _is_second_header(row: Row, below: list[Row]) -> bool:
    """Whether, in every column of answers that it fills, it has words that nobody gave."""
    n_unique = 0
    for i, cell in enumerate(row.cells):
        answers = [other.at(i) for other in below]
        if cell.lower() in MISSING or ROWS_FOR_EACH * len(set(answers)) > len(answers):
            continue
        if cell in answers or is_amount(cell):
            return False
        n_unique += 1
    return n_unique >= _FEWEST_SUBHEADINGS


def _with_subheadings(names: Row, second: Row) -> Row:
    """Where one name spans several columns, each of them is named by the row below it."""
    width = max(len(names.cells), len(second.cells))
    is_spanned = [not names.at(i) or (i + 1 < width and not names.at(i + 1)) for i in range(width)]
    cells = [(is_spanned[i] and second.at(i)) or names.at(i) for i in range(width)]
    return names._replace(cells=cells, width=max(names.width, second.width))


def _first_data_row(
    rows: list[Row], comments: list[Row], numeric: list[int], header: bool | None
) -> int:
    """The first row with every number in place, or a row just before it that is like data."""
    counts = [sum(is_amount(row.at(i)) for i in numeric) for row in rows]

    def is_data(i: int) -> bool:
        row, cells = rows[i], [rows[i].at(j) for j in numeric]
        gaps = sum(c.lower() in MISSING or bool(re.fullmatch(FAILED_NUMBER, c)) for c in cells)
        on_top = all(other.width == 1 for other in rows[: i + 1])
        naming = _names_in_comment([c for c in comments if c.line > row.line], None, rows[i + 1])
        if naming and ((on_top and not counts[i]) or counts[i] + gaps < len(cells)):
            return False
        blank = gaps == len(cells) and len(row.cells) > numeric[-1]
        if counts[i] or (blank and not (on_top and _is_padded_title(row))):
            return True
        # Unlike names or units, answers such as 3+ come again in other rows.
        others = [other for other in rows[i + 1 :] if other.cells != row.cells]
        recurs = all(any(o.at(j) == row.at(j) != "" for o in others) for j in numeric)
        return (i > 0 and recurs) or (header is False and _may_be_data(row, rows[i + 1], numeric))

    top = counts.index(max(counts))
    while top and is_data(top - 1):
        top -= 1
    return top


def _names_in_comment(comments: list[Row], above: Row | None, first: Row) -> Row | None:
    """As numpy.savetxt writes them, unless the row ``above`` has names and runs into comments."""
    between = [row for row in comments if (above.line if above else 0) < row.line < first.line]
    runs_on = above and between and between[0].line == above.line + 1
    if above and runs_on and above.width >= first.width and not any(map(like_number, above.cells)):
        return None
    later = [row.cells for row in comments if row.line > first.line]
    for row in reversed(between):
        # "batch one" heads a part of the table if "batch two" comes later.
        heads_a_part = any(row.cells[0] == cells[0] and row.cells != cells for cells in later)
        fits = len(row.cells) == len(first.cells) and not any(map(_DECIMAL, row.cells))
        if fits and not heads_a_part:
            return row
    return None


def _is_padded_title(row: Row) -> bool:
    """As a spreadsheet saves a title: with an empty cell for each further column."""
    return row.width == 1 < len(row.cells) - 1 and row.cells[0].lower() not in MISSING


def _may_be_data(row: Row, neighbour: Row, numeric: list[int]) -> bool:
    return row.width == neighbour.width and bool(_READING(row.at(numeric[0])))


def _holds_units(names: Row, row: Row, numeric: list[int]) -> bool:
    units = [row.at(i) for i in numeric if row.at(i) not in MISSING]
    known = 2 * sum(map(bool, map(_UNIT, units))) > len(units)
    named = all(names.at(i) and not like_number(names.at(i)) for i in numeric if i)
    fits = names.line + 1 == row.line and len(names.cells) == len(row.cells)
    no_title = names.width > 1 or not re.fullmatch(r"\w|[a-z]{3,}", row.at(0))  # m or days
    return named and fits and no_title and (known or len(set(units)) == 1 < len(units))


def _may_be_names(first: Row, below: list[Row], numeric: list[int]) -> bool:
    """Whole numbers that rise, as years or pandas' positions do, and are unlike those below."""
    positions = list(map(str, range(first.width)))
    if first.cells[: first.width] in (positions, ["", *positions[:-1]]):
        return first.width > 1 or all(row.at(0) != "0" for row in below)

    def is_unlike(i: int) -> bool:
        whole = [float(row.at(i)) for row in below if row.at(i).isdecimal()]
        if 4 * len(whole) < len(below):
            return True
        margin = 3 * (max(whole) - min(whole) + 1)
        return not min(whole) - margin < float(first.at(i)) < max(whole) + margin

    named = [i for i in numeric if first.at(i)]
    labels = [float(first.at(i)) for i in named if first.at(i).isdecimal()]
    rising = len(labels) == len(named) > 1 and labels == sorted(set(labels))
    return rising and len(below) > 1 and all(map(is_unlike, named))


def column_names(names: Row, data: list[Row], header: bool | None, separator: str) -> list[str]:
    """With an empty one above R's row names, for which it writes none."""
    first, keys = data[0], [row.at(0) for row in data]
    # 1,5 and 2,5 could be decimals, unless the count goes on.
    counted = keys[:5] in (list("12345"), list("01234")) or (keys[0] == "1" and separator != ",")
    named = names.width > 1 and len(set(keys)) == len(keys) and (header or not is_numeric(keys))
    has_keys = (counted or named) and any(row.width > names.width for row in data)
    if len(names.cells) + 1 == len(first.cells) and (has_keys or (names.quoted and first.quoted)):
        return ["", *names.cells]
    if len(names.cells) < first.width:
        raise ValueError(
            f"line {names.line} has {len(names.cells)} name(s), but line {first.line} has "
            f"{first.width} cells: pass --decimal if commas are part of the numbers, --header if "
            f"the first column holds row names, or --no-header if line {names.line} is a title"
        )
    return names.cells
