"""The number in a cell, under either decimal mark."""

import math
import re

from rbbm.cli.tables.layout import MISSING, SPACED_THOUSANDS, Layout, like_number

_GROUPED = {
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def decimal_mark(layout: Layout, columns: list[int]) -> str:
    """The mark that some cell shows to be decimal. 1,234 alone could be either."""
    doubtful = None
    for row in layout.rows:
        for cell in map(row.cell, columns):
            for mark in ".,":
                if mark not in cell or not like_number(cell):
                    continue
                if not _GROUPED[mark].fullmatch(cell):
                    return mark
                if mark == "," or layout.separator == ";":
                    doubtful = doubtful or f"line {row.line}: the {mark!r} in {cell}"
    if doubtful:
        raise ValueError(f"{doubtful} could mark decimals or thousands: pass --decimal . or ,")
    return "."


def number(cell: str, decimal: str, grouping: bool) -> float:
    """The cell's value, and NaN if it is missing."""
    if cell.isdecimal() and len(cell) < 16:  # a count, which needs none of the checks below
        return float(cell)
    if cell.lower() in MISSING:
        return math.nan
    other = "," if decimal == "." else "."
    grouped = other in cell and _GROUPED[other].fullmatch(cell)
    plain = cell.replace(other, "") if grouped and grouping else cell
    if other in plain or plain.count(decimal) > 1 or not like_number(plain):
        hint = f": if {other!r} groups thousands, pass --decimal {decimal}" if grouped else ""
        raise ValueError(f"{cell!r} is not a number{hint}")
    value = float(SPACED_THOUSANDS.sub("", plain).replace(",", ".").replace("−", "-"))
    if math.isinf(value):
        raise ValueError(f"{cell} is too large")
    return value
