"""The rows of a text file, parsed by pandas, under their line numbers."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from io import BytesIO
from itertools import islice, takewhile
from operator import not_
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbbm.cli.tables import cells, layout
from rbbm.cli.tables.layout import GLANCE
from rbbm.cli.tables.table import TextFormat

_OPTIONS = {"keep_default_na": False, "skip_blank_lines": False, "skipinitialspace": True}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # else a last digit may be wrong
    _OPTIONS |= {"float_precision": "round_trip", "low_memory": False}  # type: ignore[dict-item]
# Up to ten last lines that start with no number, as "Source: a census".
_NOTE = re.compile(r'(?!\s*\Z)((?! *[-+−.]?\d)[^"\n]*\n){1,10}').fullmatch
_MARKUP = re.compile(r'\s*(\[\s*[\[{]|\{\s*"[^"]*"\s*:|<(table|html|\?xml|!doctype))', re.I).match
_SHORTEST_CODE = 3  # Hours and months have two digits, with a leading zero.
_REMARK = re.compile(r"^([-+.,;\d\teE ]*\d)[\t ]+# *[^\W\d][^\t;,|\n]*$", re.M)  # after numbers


@dataclass(frozen=True, eq=False)
class Parsed:
    frame: pd.DataFrame  # its index holds the line numbers
    as_written: Callable[[], pd.DataFrame]  # the same cells as text, for columns that need it
    decimal: str | None = "."  # None if the first rows do not show it
    separator: str = ","
    has_points: bool = False  # before three digits, where they may group thousands
    empty: Sequence[int] = ()  # the lines of the empty rows among the data
    n_titles: int = 0
    n_comments: int = 0
    units: Mapping[str, str] = field(default_factory=dict)  # by the column
    row_names: Sequence[str] = ()  # the columns that were the index of a frame
    padded: Sequence[str] = ()  # the columns of codes with leading zeros, such as 00420
    # A workbook's typed cells, or the codes behind value labels. The other cells are NaN.
    numbers: NDArray[np.float64] | None = None
    is_typed: bool = False  # whether the file says which columns are numbers


def decoded(content: bytes, encoding: str) -> str:
    advice = "if the file is text, name its --encoding, or else save it as CSV, Excel or Parquet"
    try:
        text = content.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{error}; {advice}") from None
    if "\0" in text[:2] or "\0\0" in text:
        raise ValueError(f"it has zero bytes, and may be damaged; {advice}")
    if _MARKUP(text):
        raise ValueError("the file is JSON, HTML or XML: save it as CSV, Excel or Parquet")
    return text.replace("\0", "\ufffd")  # pandas would cut the cell short


def parse(text: str, form: TextFormat) -> Parsed:
    text, separator = text.removeprefix("\ufeff"), form.separator
    if separator and not separator.isascii():  # pandas splits at one byte
        text = text.replace(separator, separator := layout.NO_SEPARATOR)
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    is_ended = text.endswith("\n")
    text, comments = _without_comments(text if is_ended else f"{text}\n")
    separator = separator or layout.guess_separator(_head(text), form.decimal)
    note = text[text.rfind(separator) :].partition("\n")[2]
    text = text.removesuffix(note := note if separator != " " and _NOTE(note) else "")
    if not (rows := layout.split(head := _head(text), separator)):
        raise ValueError("the file is empty")
    top, units, data = layout.find_header(rows, layout.split(comments, separator), form.header)
    if not data:
        raise ValueError("there are no rows below the header")
    if separator == "," and not (top or form.separator or form.decimal):
        layout.check_split_decimals(head)
    names = layout.column_names(top, data, form.header, separator) if top else []
    names = names + [""] * (len(data[0].cells) - len(names))
    columns = filter(cells.is_numeric, ([row.at(i) for row in data] for i in range(len(names))))
    decimal = form.decimal or next(filter(None, map(cells.shown_mark, columns)), None)

    # In one column, a blank line below the header is an empty cell.
    start = rows[-len(data) - 1].line + 1 if len(names) == 1 and top in rows else data[0].line
    read = partial(_read, text.split("\n", start - 1)[-1], start, separator, len(names))
    frame = read(na_values=cells.NO_ANSWER, decimal=decimal or ".")
    lines = text.split("\n") if len(gaps := frame.index[frame.isna().all(axis=1)]) else []
    # A row of NA is data, as is a quoted empty cell alone on its line.
    blank = [i for i in gaps if lines[i - 1] != '""' and not lines[i - 1].strip(f'{separator}" \t')]
    frame = frame.drop(blank) if blank else frame
    while len(names) > 1 and not names[-1] and frame[len(names) - 1].isna().all():
        del frame[len(names) - 1], names[-1]
    # A short row may have lost any cell if spaces part them, or its end if the file stops there.
    if separator == " " or not is_ended:
        short = frame.index[frame[len(names) - 1].isna()]
        short = short if separator == " " else short[short == text.count("\n")]
        _warn_if_short(text, short, separator, len(names))
    # pandas and R write no name above an index, of however many levels.
    n_unnamed = min(len(list(takewhile(not_, names))), len(names) - 1) if top else 0
    names[0] = "the unnamed first column" if n_unnamed else names[0]
    frame.columns = pd.Index(names := [name or str(i) for i, name in enumerate(names, 1)])
    # A row of empty cells has separators. In a file of one column, it lies among the data.
    if len(names) > 1:
        empty = [*range(top.line + 1 if top else start, start), *blank]
        lines = lines or text.split("\n", start)
        empty = [i for i in empty if _has_only_separators(lines[i - 1], separator)]
    else:
        empty = [i for i in blank if i < frame.index[-1] and i not in comments]
    n_above = sum(line < data[0].line for line in comments)
    return Parsed(
        frame,
        cache(lambda: read(dtype=str, na_values=[""]).drop(blank)),
        decimal,
        separator,
        has_points=not decimal and bool(re.search(r"\.\d{3}", text)),
        empty=empty,
        n_titles=len(rows) - len(data) + n_above - bool(top),
        n_comments=len(comments) - n_above + len(_head(note)),
        units={
            name: re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit)
            for name, unit in zip(names, units, strict=False)
            if unit.lower() not in cells.MISSING
        },
        row_names=names[:n_unnamed],
        padded=[name for i, name in enumerate(names) if _is_padded([row.at(i) for row in data])],
    )


def _has_only_separators(line: str, separator: str) -> bool:
    return separator in line.strip(" ") and not line.strip(f'{separator}" \t')


def _is_padded(column: list[str]) -> bool:
    """Whether it has whole numbers of one length, some of which begin with a zero."""
    filled = [cell for cell in column if cell.lower() not in cells.MISSING]
    has_one_length = len(set(map(len, filled))) == 1 and len(filled[0]) >= _SHORTEST_CODE
    return has_one_length and "".join(filled).isdecimal() and min(filled).startswith("0")


def _warn_if_short(text: str, numbers: pd.Index, separator: str, width: int) -> None:
    lines = text.split("\n") if len(numbers) else []
    rows = layout.split({number: lines[number - 1] for number in numbers}, separator)
    if short := [row for row in rows if len(row.cells) < width]:
        found = f"line {short[0].line} has {len(short[0].cells)} cells, not {width}"
        warnings.warn(f"{found}, and may be damaged: the last are taken as missing", stacklevel=1)


def _head(text: str) -> dict[int, str]:
    """The first lines that are not blank, by number. A lone quoted empty cell is a missing one."""
    lines = enumerate((match[1] for match in re.finditer("(.*)\n", text)), 1)
    filled = ((i, "NA" if line == '""' else line) for i, line in lines if line.strip())
    return dict(islice(filled, GLANCE))


def _without_comments(text: str) -> tuple[str, dict[int, str]]:
    """The text with blank lines in place of those behind a #, and these by line number."""
    if "#" not in text:
        return text, {}
    whole = (line for line in _head(text).values() if line.count('"') % 2 == 0)
    starts = [line.lstrip(' "') for line in whole if re.search(r"\d", line)]
    plain, data = [line for line in starts if line[0] != "#"], cells.FAILED_NUMBER
    if 2 * sum(line[0] in "-+.0123456789" for line in plain) <= len(plain):  # rows start with names
        data += r"|#\d|#[\da-fA-F]{6}\b"  # as #1 or a colour
        if len(plain) <= 2 < sum(bool(re.match(rf"(?!{data})#[^\s#]", line)) for line in starts):
            data += r"|#\S"  # every row starts so
    text, found, line, position = "\n" + _REMARK.sub(r"\1", text), {}, 1, 0

    def blank(match: re.Match[str]) -> str:
        nonlocal line, position
        if match[0][0] == '"':  # a quoted cell, whose lines are no comments
            return match[0]
        line, position = line + text.count("\n", position, match.start()), match.start()
        found[line] = match[0].lstrip("\n# ")
        return "\n"

    return re.sub(rf'\n *(?!{data})#.*|"(?<=[\n\t;|, ]")[^"]*"', blank, text)[1:], found


def _read(body: str, start: int, separator: str, width: int, **options: Any) -> pd.DataFrame:
    """The rows of a text whose first line has the number ``start``."""
    options |= _OPTIONS | {"sep": r"\s+" if separator == " " else separator, "names": range(width)}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame: pd.DataFrame = pd.read_csv(BytesIO(body.encode()), **options)
    except pd.errors.ParserError as error:
        if not (wide := re.search(r"line (\d+), saw (\d+)", str(error))):
            line = start + int(re.sub(r"\D", "", str(error)) or 0)
            raise ValueError(f"line {line}: a quote opens here and is never closed") from None
        # Empty cells at its end make a row no wider.
        if (trimmed := re.sub(rf"[{re.escape(separator)} ]+\n", "\n", body)) != body:
            return _read(trimmed, start, separator, width, **options)
        line = start + int(wide[1]) - 1
        raise ValueError(f"line {line} has {wide[2]} cells, not {width}") from None
    frame.index = pd.RangeIndex(start, start + len(frame), name="line")
    if '"' not in body or body.count("\n") == len(frame):
        return frame
    # A quoted cell may span lines, but one that holds a row's worth of cells is a stray quote.
    texts = frame.select_dtypes(exclude="number").fillna("").astype(str)
    breaks = sum((own.str.count("\n") for _, own in texts.items()), np.zeros(len(frame), int))
    frame.index = pd.Index(frame.index + np.cumsum(breaks) - breaks, name="line")
    for line, row in zip(frame.index[breaks > 0], texts[breaks > 0].to_numpy(), strict=True):
        for cell in (cell for cell in row if "\n" in cell and cell.count(separator) >= width - 1):
            if any(cells.like_number(s.strip()) for s in cell.replace(separator, "\n").split("\n")):
                raise ValueError(f"line {line}: a quote opens here and takes in the rows below")
    return frame
