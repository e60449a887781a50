"""Where the table is in a text file: its separator, its header and its rows of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})

SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")

_LIKE_NUMBER = re.compile(r"[-+−]?(\d{1,3}([\s'’]\d{3})+([.,]\d*)?|[.,]?\d[\d.,]*([eE][-+−]?\d+)?)")
_FAILED_NUMBER = re.compile(r"[-+−]?inf(inity)?|#[A-Z/0]+[!?]|#N/A", re.IGNORECASE)
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})
_ONE_COLUMN = "\x1f"  # a separator that no table uses
_SEPARATORS = "\t", ";", "|", ",", " "
_GLANCE = 500  # the rows from which the layout is judged


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def width(self) -> int:
        """The number of cells, without empty ones at the end."""
        return max(i for i, cell in enumerate(self.cells, 1) if cell)

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not _FAILED_NUMBER.fullmatch(self.cells[0])


class Layout(NamedTuple):
    separator: str
    header: list[str] | None
    rows: list[Row]
    n_titles: int  # rows above these that were passed over


def like_number(cell: str) -> bool:
    """Whether the cell is a number under some choice of decimal mark."""
    return _LIKE_NUMBER.fullmatch(cell) is not None


def numeric_columns(rows: list[Row]) -> list[int]:
    """The columns in which at least half of the cells that are filled in are numbers."""
    numbers, filled = Counter[int](), Counter[int]()
    for row in rows:
        filled.update(i for i, cell in enumerate(row.cells) if cell.lower() not in MISSING)
        numbers.update(i for i, cell in enumerate(row.cells) if like_number(cell))
    return sorted(i for i in numbers if 2 * numbers[i] >= filled[i])


def _split(text: str, separator: str, limit: int | None = None) -> list[Row]:
    # In a table of one column, a quoted empty cell is a missing value and not an empty row.
    lines = ("NA" if line == '""\n' else line for line in io.StringIO(text, newline=None))
    spaced = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(
        spaced if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return list(islice((row for row in rows if any(row.cells)), limit))
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; is a quote left open?") from None


def _guess_separator(text: str, decimal: str | None) -> str:
    """The separator under which most digits lie in cells that are numbers."""

    def digits(separator: str) -> int:
        rows = _split(text, separator, _GLANCE)
        if separator != _ONE_COLUMN and 2 * sum(len(row.cells) > 1 for row in rows) < len(rows):
            return -1
        numbers = (cell for row in rows for cell in row.cells if like_number(cell))
        return sum(map(str.isdigit, "".join(numbers)))

    if decimal:  # then 1,5 or 1,500.25 alone on a line is one number
        whole = (row.cells[0] for row in _split(text, _ONE_COLUMN, _GLANCE))
        if decimal == "," or all(re.search(r",\d{3}\b", line) for line in whole if "," in line):
            return max((*_SEPARATORS[:3], " ", _ONE_COLUMN, ","), key=digits)
    return max((*_SEPARATORS, _ONE_COLUMN), key=digits)


def _first_data_row(rows: list[Row], columns: list[int]) -> int:
    """The first row with every number in place, or an incomplete row that comes just before it."""

    def numbers(row: Row) -> int:
        return 0 if row.is_comment else sum(like_number(row.cell(i)) for i in columns)

    def is_blank(row: Row) -> bool:
        cells = [row.cell(i) for i in columns]
        missing = all(cell.lower() in MISSING or _FAILED_NUMBER.fullmatch(cell) for cell in cells)
        return missing and len(row.cells) > columns[-1] and not row.is_comment

    start = max(range(min(len(rows), _GLANCE)), key=lambda i: numbers(rows[i]))
    top = start
    while top and (numbers(rows[top - 1]) or is_blank(rows[top - 1])):
        top -= 1
    return top


def _header(above: Row, first: Row, separator: str) -> list[str] | None:
    """The names in the row above the data. A comment that does not fit is no header."""
    names = above.cells
    if above.is_comment:  # as numpy.savetxt writes it
        names = [names[0].lstrip("# "), *names[1:]][names[0] == "#" and separator == " " :]
        return names if len(names) == len(first.cells) else None
    if len(names) + 1 == len(first.cells) and first.cells[0] == "1" and separator in " \t":
        return ["", *names]  # R leaves out the name of its column of row numbers
    if len(names) < first.width:
        comma = "if commas are part of the numbers, pass --decimal; " * (separator == ",")
        raise ValueError(
            f"line {above.line} has {len(names)} name(s), but line {first.line} has "
            f"{first.width} cells: {comma}if line {above.line} is a title, pass --no-header"
        )
    return names


def _refuse_split_decimals(rows: list[Row]) -> None:
    """A bare column of 9,80 and 9,07 looks like two of integers, but for the leading zero."""
    if all(re.fullmatch(r"[-+−]?\d+(,\d+)?", ",".join(row.cells)) for row in rows):
        for row in rows:
            if re.fullmatch(r"0\d+", row.cell(1)):
                raise ValueError(
                    f"line {row.line}: {','.join(row.cells)} could be one number or two: "
                    "pass --decimal , or --separator ,"
                )


def find_layout(
    text: str, separator: str | None, decimal: str | None, header: bool | None
) -> Layout:
    """Titles and comments above the header are passed over, and so are empty rows."""
    guessed = not (separator or decimal)
    separator = separator or _guess_separator(text, decimal)
    rows = _split(text, separator)
    if guessed and separator == ",":
        _refuse_split_decimals(rows)
    columns = numeric_columns([row for row in rows[-_GLANCE:] if not row.is_comment])
    if not columns:
        raise ValueError("no column holds numbers" if rows else "the file is empty")
    for label in _SUMMARIES.intersection(map(str.lower, rows[-1].cells)):
        if not any(label in map(str.lower, row.cells) for row in rows[:-1]):
            raise ValueError(f"line {rows[-1].line} is labelled {label!r}: remove summary rows")
    start = _first_data_row(rows, columns)
    first = rows[start]
    if header is False:
        return Layout(separator, None, rows[start:], start)
    names = _header(rows[start - 1], first, separator) if start else None
    mixed = any(first.cell(i) and not like_number(first.cell(i)) for i in columns)
    if header and (names is None or (mixed and start and rows[start - 1].width < first.width)):
        return Layout(separator, first.cells, rows[start + 1 :], start)
    if names and not header and start > 1 and not rows[start - 2].is_comment:
        above, top = rows[start - 1], rows[start - 2]
        if top.width == above.width and any(map(str.isdigit, above.cell(columns[0]))):
            raise ValueError(
                f"line {above.line} could be the header, or bad data under line {top.line}: "
                "correct it, or pass --header"
            )
    counting = [cell for cell in first.cells if cell] == list(map(str, range(first.width)))
    indexed = first.cells == ["", *map(str, range(first.width - 1))]
    if names is None and (mixed or indexed or (counting and first.width > 1)):
        raise ValueError(
            f"line {first.line} could be the header or data: pass --header or --no-header"
        )
    return Layout(separator, names, rows[start:], start - (names is not None))
