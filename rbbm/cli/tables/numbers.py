"""The number in a cell, under either decimal mark."""

import math
import re

from rbbm.cli.tables.cells import MISSING, like_number
from rbbm.cli.tables.layout import Layout

_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_PLAIN = {mark: re.compile(rf"-?\d{{1,99}}(?:[{mark}]\d*)?(?:[eE][-+]\d\d)?") for mark in ".,"}
_GROUPED = {
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def decimal_mark(layout: Layout, columns: list[int]) -> str:
    """The mark that some cell shows to be decimal. 1,234 alone could be either."""
    for column in columns:
        for cell in (row.cell(column) for row in layout.rows):
            for mark in ".,":
                if mark in cell and like_number(cell) and not _GROUPED[mark].fullmatch(cell):
                    return mark
    for column in columns:
        # Whatever wrote 2.500 as a decimal would not write 850 in the same column.
        has_whole = any(row.cell(column).isdecimal() for row in layout.rows)
        for row in layout.rows:
            cell = row.cell(column)
            odd_dot = layout.separator == ";" or (has_whole and cell.endswith("0"))
            for mark in ".," if odd_dot else ",":
                if mark in cell and like_number(cell):
                    raise ValueError(
                        f"line {row.line}: the {mark!r} in {cell} could mark decimals or "
                        "thousands: pass --decimal . or ,"
                    )
    return "."


def number(cell: str, decimal: str, grouping: bool) -> float:
    """The cell's value, and NaN if it is missing."""
    if _PLAIN[decimal].fullmatch(cell):  # nearly every cell; it needs none of the checks below
        return float(cell.replace(",", "."))
    if cell.lower() in MISSING:
        return math.nan
    other = "," if decimal == "." else "."
    grouped = other in cell and _GROUPED[other].fullmatch(cell)
    plain = cell.replace(other, "") if grouped and grouping else cell
    if other in plain or plain.count(decimal) > 1 or not like_number(plain):
        hint = f": if {other!r} groups thousands, pass --decimal {decimal}" if grouped else ""
        raise ValueError(f"{cell!r} is not a number{hint}")
    value = float(_SPACED_THOUSANDS.sub("", plain).replace(",", ".").replace("−", "-"))
    if math.isinf(value):
        raise ValueError(f"{cell} is too large")
    return value
