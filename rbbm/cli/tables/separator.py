"""Which character separates the cells of a text file."""

import re
import warnings
from contextlib import suppress
from itertools import islice

from rbbm.cli.tables.cells import GLANCE, Row, like_number, split

_ONE_COLUMN = "\x1f"  # a separator that no table uses
_MARKS = "\t", ";", "|", ","


def _glance(lines: list[str], separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(ValueError):  # a fault is named when the whole file is read
        found = (row for row in split(lines, separator) if any(row.cells) and not row.is_comment)
        rows.extend(islice(found, GLANCE))
    return rows


def _digits(rows: list[Row], separator: str) -> int:
    """The digits in cells that are numbers, or −1 where the separator does not divide the data."""
    divided = [len(row.cells) > 1 for row in rows if row.has_number]
    only_in_titles = separator == " " and all(len(row.cells) == 1 for row in rows[-3:])
    if separator != _ONE_COLUMN and (only_in_titles or 2 * sum(divided) < max(len(divided), 1)):
        return -1
    numbers = (cell for row in rows for cell in row.cells if like_number(cell))
    return sum(map(str.isdigit, "".join(numbers)))


def guess_separator(lines: list[str], decimal: str | None) -> str:
    """The separator under which most digits lie in cells that are numbers."""
    order = [*_MARKS, " ", _ONE_COLUMN]
    rows = {separator: _glance(lines, separator) for separator in order}
    digits = {separator: _digits(rows[separator], separator) for separator in order}
    with_comma = (row.cells[0] for row in rows[_ONE_COLUMN] if "," in row.cells[0])
    if decimal == "," or (decimal and all(re.search(r",\d{3}\b", line) for line in with_comma)):
        order.append(order.pop(order.index(",")))  # 1,5 or 1,500.25 alone on a line is one number
    best, rival = max(order, key=digits.__getitem__), max(_MARKS, key=digits.__getitem__)
    if best != " " or digits[rival] <= 0 or all(map(like_number, rows[" "][-1].cells)):
        return best
    # Spaces would cut numbers out of text, as from 1 Jan 2020,5. But A 1,5 has a decimal comma.
    if rival != ",":
        return rival
    names = [row for row in rows[","] if not row.has_number]
    if not names and not decimal:
        raise ValueError("commas or spaces could separate the cells: pass --separator , or space")
    return "," if (len(names[-1].cells) > 1 if names else decimal == ".") else " "


def check_split_decimals(rows: list[Row]) -> None:
    """A bare column of 9,80 and 9,07 looks like two of integers, but for the leading zero."""
    if not all(re.fullmatch(r"[-+−]?\d+(,\d+)?", ",".join(row.cells)) for row in rows):
        return
    for row in rows:
        if re.fullmatch(r"0\d+", row.cell(1)):
            raise ValueError(
                f"line {row.line}: {','.join(row.cells)} could be one number or two: "
                "pass --decimal , or --separator ,"
            )
    if len(rows[0].cells) > 1 and all(len(row.cell(1)) < 2 for row in rows):
        line = ",".join(rows[0].cells)
        warnings.warn(f"{line} is read as two numbers: for one, pass --decimal ,", stacklevel=1)
