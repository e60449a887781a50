"""Where the table is in a text file: its titles, its header and its rows of data."""

import math
import re
from itertools import islice
from typing import NamedTuple

from rbbm.cli.tables.cells import (
    FAILED_NUMBER,
    GLANCE,
    MISSING,
    Row,
    like_number,
    lines_of,
    numeric_columns,
    split,
)
from rbbm.cli.tables.separator import check_split_decimals, guess_separator

_SUMMARY = re.compile(r"(totals?|grand total|sum|mean|average|median):?", re.IGNORECASE)
# What people write in place of a measurement: about 5, <LOD, n.d.
_LIKE_READING = re.compile(r"(.*\W)?\d.*|[<>].*|n\.?[ad]\.?|b?lo[dq]|bdl|missing", re.IGNORECASE)


class Layout(NamedTuple):
    separator: str
    header: list[str] | None
    rows: list[Row]
    n_titles: int  # rows above these that were passed over
    n_empty: int  # rows of empty cells among them, which were too


def find_layout(
    text: str, separator: str | None, decimal: str | None, header: bool | None
) -> Layout:
    lines, guessed = lines_of(text), not (separator or decimal)
    separator = separator or guess_separator(lines, decimal)
    every = list(split(lines, separator))
    rows = [row for row in every if any(row.cells)]
    columns = numeric_columns([row for row in rows[-GLANCE:] if not row.is_comment])
    if not columns:
        raise ValueError("no column holds numbers" if rows else "the file is empty")
    _refuse_summaries(rows)
    names, start = _names_and_start(rows, columns, separator, header)
    if guessed and separator == "," and names is None:
        check_split_decimals(rows)
    data = rows[start:]
    span = range(data[0].line, data[-1].line) if data else ()
    n_empty = sum(row.line in span for row in every if not any(row.cells))
    return Layout(separator, names, data, start - (names is not None), n_empty)


def _refuse_summaries(rows: list[Row]) -> None:
    """A label before a number in one of the last rows, which no row above has."""
    for i in range(max(len(rows) - 3, 1), len(rows)):
        cells = [cell.lower() for cell in rows[i].cells]
        for j, label in enumerate(cells):
            is_summary = _SUMMARY.fullmatch(label) and any(map(like_number, cells[j + 1 :]))
            if is_summary and not any(label in map(str.lower, row.cells) for row in rows[:i]):
                raise ValueError(f"line {rows[i].line} is labelled {label!r}: remove summary rows")


def _names_and_start(
    rows: list[Row], columns: list[int], separator: str, header: bool | None
) -> tuple[list[str] | None, int]:
    """The names of the columns, if they have any, and the index of the first row of data."""
    start = _first_data_row(rows, columns)
    first = rows[start]
    if header is False:
        while start and _may_be_data(rows[start - 1], first, columns):
            start -= 1
        return None, start

    names = _names(rows[start - 1], first, separator) if start else None
    mixed = any(first.cell(i) and not like_number(first.cell(i)) for i in columns)
    if header and (names is None or (mixed and rows[start - 1].width < first.width)):
        return first.cells, start + 1
    if names and not header and re.match(r"[-+−]?\d+[.,]\d", rows[start - 1].cell(columns[0])):
        raise _undecided(rows[start - 1])
    if names and not header and start > 1:
        above, top = rows[start - 1], rows[start - 2]
        if not top.is_comment and _may_be_data(above, top, columns):
            raise ValueError(
                f"line {above.line} could be the header, or bad data under line {top.line}: "
                "correct it, or pass --header"
            )
    if names is None and (mixed or _may_be_names(first, rows[start + 1 :][:GLANCE], columns)):
        raise _undecided(first)
    return names, start


def _undecided(row: Row) -> ValueError:
    return ValueError(f"line {row.line} could be the header or data: pass --header or --no-header")


def _first_data_row(rows: list[Row], columns: list[int]) -> int:
    """The first row with every number in place, or an incomplete row that comes just before it."""

    def numbers(row: Row) -> int:
        return 0 if row.is_comment else sum(like_number(row.cell(i)) for i in columns)

    first_wide = next((row.line for row in rows if row.width > 1 and not row.is_comment), math.inf)

    def is_blank(row: Row) -> bool:
        cells = [row.cell(i) for i in columns]
        missing = all(cell.lower() in MISSING or FAILED_NUMBER.fullmatch(cell) for cell in cells)
        is_title = row.is_comment or (_is_padded_title(row) and row.line < first_wide)
        return missing and len(row.cells) > columns[-1] and not is_title

    glance = islice((i for i, row in enumerate(rows) if not row.is_comment), GLANCE)
    top = max(glance, key=lambda i: numbers(rows[i]))
    while top and (numbers(rows[top - 1]) or is_blank(rows[top - 1])):
        top -= 1
    return top


def _is_padded_title(row: Row) -> bool:
    """As a spreadsheet saves a title: with an empty cell for each further column."""
    return row.width == 1 < len(row.cells) - 1 and row.cells[0].lower() not in MISSING


def _may_be_data(row: Row, neighbour: Row, columns: list[int]) -> bool:
    fits = row.width == neighbour.width and not row.is_comment
    return fits and _LIKE_READING.fullmatch(row.cell(columns[0])) is not None


def _may_be_names(first: Row, below: list[Row], columns: list[int]) -> bool:
    """Whole numbers that rise, as years or pandas' positions do, and are unlike those below."""
    positions = list(map(str, range(first.width)))
    if first.cells[: first.width] in (positions, ["", *positions[:-1]]):
        return first.width > 1 or all(row.cell(0) != "0" for row in below)
    named = [i for i in columns if first.cell(i)]
    labels = [float(first.cell(i)) for i in named if first.cell(i).isdecimal()]
    rising = len(labels) == len(named) > 1 and labels == sorted(set(labels))
    if len(below) < 2 or not rising:
        return False

    def is_unlike(label: float, cells: list[str]) -> bool:
        whole = [float(cell) for cell in cells if cell.isdecimal()]
        if 4 * len(whole) < len(cells):
            return True
        low, high = min(whole), max(whole)
        return not low - 3 * (high - low + 1) < label < high + 3 * (high - low + 1)

    return all(
        is_unlike(label, [row.cell(i) for row in below])
        for label, i in zip(labels, named, strict=True)
    )


def _names(above: Row, first: Row, separator: str) -> list[str] | None:
    """The names in the row above the data. A title or a comment that does not fit has none."""
    names = above.cells
    if above.is_comment:  # as numpy.savetxt writes it
        names = [names[0].lstrip("# "), *names[1:]][names[0] == "#" and separator == " " :]
        return names if len(names) == len(first.cells) else None
    if _is_padded_title(above):
        return None
    counted = first.cells[0] == "1" and separator in " \t"
    if len(names) + 1 == len(first.cells) and (counted or (above.quoted and first.quoted)):
        return ["", *names]  # R leaves out the name of its column of row names
    if len(names) < first.width:
        comma = "if commas are part of the numbers, pass --decimal; " * (separator == ",")
        raise ValueError(
            f"line {above.line} has {len(names)} name(s), but line {first.line} has "
            f"{first.width} cells: {comma}if line {above.line} is a title, pass --no-header"
        )
    return names
