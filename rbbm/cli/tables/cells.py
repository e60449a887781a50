"""What a cell holds: a number under either decimal mark, nothing, or text."""

import math
import re
from collections.abc import Iterable, Sequence

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", r"\n", "none", "?", "-", "."}
# In a column of text, only as programs write them: "None" is an answer, and "Na" is sodium.
NO_ANSWER = ["NaN", *{spelt for cell in MISSING - {"none"} for spelt in (cell, cell.upper())}]
FAILED_NUMBER = r"(?i:[-+−]?inf(inity)?|#[A-Z/0]+[!?]|#N/A)"
like_number = re.compile(
    r"[-+−]?(\d{1,3}(,\d\d)*([.,\s'’]\d{3})+([.,]\d*)?|(\d+([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?)"
).fullmatch
_GROUPED = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?").fullmatch
    for mark, other in (".,", ",.")
}


_SIGN = r"[$€£¥₹%]"
_AMOUNT = re.compile(rf"([-+−]?)({_SIGN}?)\s?([-+−]?[\d.,\s'’]*\d)\s?({_SIGN}?)").fullmatch
with_unit = re.compile(r"([-+−]?[\d.,]*\d)\s?([^\W\d_][^\d\s]{0,5}|°.?)").fullmatch


def without_sign(cell: str) -> tuple[str, str]:
    """The number in a sum of money or a percentage, and its sign, such as $. Other text has none.

    Accountants write a negative sum in brackets.
    """
    is_debt = cell.startswith("(") and cell.endswith(")")
    found = _AMOUNT(cell[1:-1] if is_debt else cell)
    if not found or bool(found[2]) == bool(found[4]):
        return cell, ""
    return ("-" if is_debt else found[1]) + found[3], found[2] or found[4]


def _without_unit(cell: str) -> tuple[str, str]:
    found = with_unit(cell)
    return (found[1], found[2]) if found else without_sign(cell)


def without_common_sign(column: list[str]) -> tuple[list[str], str]:
    """The cells without their sign or unit, if all the numbers have the same. A 0 needs none."""
    pairs = list(map(_without_unit, column))
    signs = {sign for cell, sign in pairs if sign or (like_number(cell) and cell != "0")}
    return ([cell for cell, _ in pairs], signs.pop()) if len(signs) == 1 else (column, "")


def is_amount(cell: str) -> bool:
    """Whether it is written as a number, a sum of money or a percentage."""
    return bool(like_number(cell) or without_sign(cell)[1])


def is_numeric(column: Iterable[str]) -> bool:
    """Whether at least half of the cells that are filled in are numbers."""
    numbers = [is_amount(cell) for cell in column if cell.lower() not in MISSING]
    return 2 * sum(numbers) >= max(1, len(numbers))


def n_words(column: Iterable[str]) -> int:
    """The number of different cells that begin with a letter. Serial numbers have many, as A/51."""
    return len({cell for cell in column if cell[:1].isalpha() and cell.lower() not in MISSING})


def shown_mark(cells: Iterable[str]) -> str | None:
    """The mark that some cell shows to be decimal. 1,234 alone could be either."""
    numbers = filter(like_number, cells)
    return next((m for cell in numbers for m in ".," if m in cell and not _GROUPED[m](cell)), None)


def likely_mark(column: Sequence[str], separator: str) -> str | None:
    """The point, unless semicolons, or 2.500 beside 850, suggest that it groups thousands."""
    mixed = any(map(str.isdecimal, column)) and any("." in c and c[-1] == "0" for c in column)
    return None if separator == ";" or mixed or any("," in cell for cell in column) else "."


def number(cell: str, decimal: str | None, grouping: bool = False) -> float | str:
    """The cell's value, NaN if it is missing, or why it has no value."""
    if cell.lower() in MISSING:
        return math.nan
    if not decimal and (_GROUPED["."](cell) or _GROUPED[","](cell)):
        return f"the mark in {cell} could be for decimals or thousands: pass --decimal . or ,"
    other = "." if decimal == "," else ","
    plain = cell.replace(other, "") if grouping and _GROUPED[other](cell) else cell
    if other in plain or plain.count(decimal or ".") > 1 or not like_number(plain):
        reason = f"{cell!r} is not a number"
        if _GROUPED[other](cell):
            reason += f": if {other!r} groups thousands, pass --decimal {decimal}"
        return reason
    value = float(re.sub(r"[\s'’]", "", plain).replace(",", ".").replace("−", "-"))
    return value if math.isfinite(value) else f"{cell} is too large"
