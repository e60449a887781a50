"""Text as rows of cells, and what kind of thing a cell holds."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "none", "?", "-", "."}
)
FAILED_NUMBER = re.compile(r"[-+−]?inf(inity)?|#[A-Z/0]+[!?]|#N/A", re.IGNORECASE)
GLANCE = 500  # the rows from which a layout is judged

_LIKE_NUMBER = re.compile(
    r"(?!\d\d?\.\d\d?\.\d\d(\d\d)?$)"  # 01.02.2020 is a date
    r"[-+−]?(\d{1,3}([\s'’]\d{3})+([.,]\d*)?|[.,]?\d[\d.,]*([eE][-+−]?\d+)?)"
)


class Row(NamedTuple):
    line: int
    cells: list[str]
    quoted: bool  # whether it starts with a quote

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def width(self) -> int:
        """The number of cells, without empty ones at the end."""
        return max(i for i, cell in enumerate(self.cells, 1) if cell)

    @property
    def is_comment(self) -> bool:
        """``#1`` is an identifier, and ``#DIV/0!`` a spreadsheet's error."""
        first = self.cells[0]
        return first[:1] == "#" and not first[1:2].isdigit() and not FAILED_NUMBER.match(first)

    @property
    def has_number(self) -> bool:
        return any(map(like_number, self.cells))


def like_number(cell: str) -> bool:
    """Whether the cell is a number under some choice of decimal mark."""
    return _LIKE_NUMBER.fullmatch(cell) is not None


def numeric_columns(rows: list[Row]) -> list[int]:
    """The columns in which at least half of the cells that are filled in are numbers."""
    found = []
    for i, cells in enumerate(zip_longest(*(row.cells for row in rows), fillvalue="")):
        numbers = sum(map(bool, map(_LIKE_NUMBER.fullmatch, cells)))
        if 2 * numbers >= max(1, len(cells) - sum(cell.lower() in MISSING for cell in cells)):
            found.append(i)
    return found


def lines_of(text: str) -> list[str]:
    # In a table of one column, a quoted empty cell is a missing value and not an empty row.
    return ["NA" if line == '""\n' else line for line in io.StringIO(text, newline=None)]


def split(lines: list[str], separator: str) -> Iterator[Row]:
    """Blank lines are left out, but not rows of empty cells."""
    spaced = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(
        spaced if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    start = 0
    try:
        for cells in reader:
            if reader.line_num > start + 1:
                _refuse_swallowed_rows(cells, separator, start + 1)
            if len(cells := [cell.strip() for cell in cells]) > 1 or any(cells):
                yield Row(start + 1, cells, lines[start][0] == '"')
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {start + 1}: {error}; is a quote left open?") from None


def _refuse_swallowed_rows(cells: list[str], separator: str, line: int) -> None:
    """A quoted cell may span lines, but one that holds a row's worth of cells is a stray quote."""
    for cell in cells:
        parts = cell.replace("\n", separator).split(separator)
        whole_row = cell.count(separator) >= len(cells) - 1
        if "\n" in cell and whole_row and any(like_number(part.strip()) for part in parts):
            raise ValueError(f"line {line}: a quote opens here and takes in the rows below")
