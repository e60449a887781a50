"""A user's file as a frame, and which of its rows and columns are the data."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rbbm._text import spreadsheet_text
from rbbm.cli.files import read_bytes, replacing
from rbbm.cli.tables import cells, formats, margins, text
from rbbm.cli.tables.layout import GLANCE
from rbbm.cli.tables.table import TextFormat

_MOST_GRADES = 10  # of a scale of answers such as "5 years"
_MOST_LISTED = 50  # columns that the summary names one by one
_WHOLE_BY_CHANCE = 0.002  # twice the share of numbers with three decimals that end in .000
_WITH_UNIT = re.compile(r"-?[$€£][\d.,]+|-?[\d.,]+ ?[^\d\s]{1,6}").fullmatch


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet(text.Parsed):
    """Every row and column of a file: floats with NaN, and text with NA.

    A bad cell of a numeric column is infinite, and ``faults`` has the reason for the first of each
    column, by the column's position. A fault matters only in a column that is used: see ``take``.
    """

    source: str
    faults: Mapping[int, str]
    identifiers: list[str]

    def positions(self, wanted: Sequence[str]) -> list[int]:
        """Of columns given as x,y or one by one: by name, in any letter case, or counted from 1."""
        names, found = list(self.frame.columns), list[int]()
        for part in (p.strip() for w in wanted for p in ([w] if w in names else w.split(","))):
            hits = (
                [i for i, name in enumerate(names) if name == part]
                or [i for i, name in enumerate(names) if name.casefold() == part.casefold()]
                or [i for i in range(len(names)) if str(i + 1) == part.lstrip("0")]
            )
            if not hits:
                listed = ", ".join(names)
                raise self.error(f"there is no column {part!r}; the columns are: {listed}")
            if len(hits) > 1:
                own = " or ".join(str(i + 1) for i in hits)
                raise self.error(f"several columns are named {part!r}: give its position, {own}")
            if hits[0] in found:
                raise self.error(f"the column {names[hits[0]]!r} is asked for twice")
            found += hits
        return found

    def take(self, wanted: Sequence[str] = ()) -> pd.DataFrame:
        """The ``wanted`` columns, or all but the identifiers. A bad cell among them is an error."""
        every = [i for i, name in enumerate(self.frame) if name not in self.identifiers]
        frame = self.frame.iloc[:, columns := self.positions(wanted) or every]
        for name in frame.columns[frame.columns.duplicated()]:
            raise self.error(f"several columns are named {name!r}: rename them")
        for i in (
            i for i in columns if self.faults.get(i) and self.frame.dtypes.iloc[i].kind == "f"
        ):
            row = int(np.argmax(self.frame.iloc[:, i] == np.inf))
            raise ValueError(f"{self.place(row, self.frame.columns[i])}: {self.faults[i]}")
        return frame

    def written(self, column: int) -> pd.Series:
        """The cells of a column as text, before any is taken for a number or for missing."""
        return self.as_written().iloc[:, column].astype("string[pyarrow]").str.strip()

    def as_text(self, columns: Sequence[int]) -> "Sheet":
        """With these columns as text, whatever most of their cells hold."""
        frame = self.frame.copy(deep=False)
        for i in columns:
            cell = self.frame.iloc[:, i]
            # Among grades such as + and ++, a - is a grade, and not missing.
            grades = {"-"} if cell.isin(["+", "++", "+++"]).any() else set()
            is_intact = pd.api.types.is_string_dtype(cell) and not grades
            cell = cell.astype("string[pyarrow]").str.strip() if is_intact else self.written(i)
            gaps = cell.isin(set(cells.NO_ANSWER) - grades)
            frame.isetitem(i, (cell.mask(gaps) if gaps.any() else cell).array)
        return replace(self, frame=frame)

    def as_numbers(self, columns: Sequence[int], grouping: bool = False) -> "Sheet":
        """With these columns numeric, whatever most of their cells hold."""
        frame, faults = self.frame.copy(deep=False), dict(self.faults)
        for i in (i for i in columns if frame.dtypes.iloc[i] != np.float64):
            typed = np.full(len(frame), np.nan) if self.numbers is None else self.numbers[:, i]
            codes, distinct = frame.iloc[:, i].fillna("").where(np.isnan(typed), "").factorize()
            own: list[str] = np.asarray(distinct).tolist()
            mark = self.decimal if grouping else cells.shown_mark(own) or self.decimal
            mark = mark or cells.likely_mark(own, self.separator)
            read = [cells.number(cell, mark, grouping) for cell in own]
            values = np.array([np.inf if isinstance(v, str) else v for v in read])[codes]
            frame.isetitem(i, np.where(np.isnan(typed), values, typed))
            faults[i] = next((value for value in read if isinstance(value, str)), "")
        return replace(self, frame=frame, faults=faults)

    def place(self, row: int, column: str) -> str:
        """Where a cell of the ``row``-th row came from, for an error message."""
        return f"{self.source}: {self.frame.index.name} {self.frame.index[row]}, column {column}"

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}: {message}")

    def summary(
        self, used: Sequence[str], n_incomplete: int = 0, reasons: Mapping[str, list[str]] = {}
    ) -> str:
        """One line on what was used, and what was not, with any ``reasons`` for that."""
        n = len(self.frame) - n_incomplete
        unused = [name for name in self.frame.columns if name not in used]
        left_out = {"identifiers": [name for name in unused if name in self.identifiers], **reasons}
        others = [name for name in unused if not any(name in own for own in left_out.values())]
        lists = {f"left out as {why}": own for why, own in left_out.items()} | {"not used": others}
        return (
            f"{n:,} row{'s' * (n != 1)}"
            + f" ({n_incomplete:,} incomplete left out)" * bool(n_incomplete)
            + f" ({len(self.empty):,} empty passed over)" * bool(self.empty)
            + f" ({self.n_comments:,} of comment passed over)" * bool(self.n_comments)
            + f" below {self.n_titles} title line{'s' * (self.n_titles > 1)}" * bool(self.n_titles)
            + f"; columns used: {_listed(used)}"
            + "".join(f"; {what}: {_listed(own)}" for what, own in lists.items() if own)
        )

    def fields(self, used: Sequence[str], n_incomplete: int = 0) -> dict[str, object]:
        """The summary, for JSON."""
        return {
            "columns": list(used),
            "unused_columns": [name for name in self.frame.columns if name not in used],
            "n_rows": len(self.frame) - n_incomplete,
            "n_incomplete": n_incomplete,
            "n_empty": len(self.empty),
            "n_titles": self.n_titles,
            "n_comments": self.n_comments,
        }

    def write_beside(self, path: Path, table: pd.DataFrame) -> None:
        """A CSV file with a row for each of the sheet's, and for each gap in its only column."""
        if self.frame.shape[1] == 1:
            table = table.set_axis(self.frame.index).reindex(self.frame.index.union([*self.empty]))
        elif self.empty:
            warnings.warn(f"{path} has no line for a row of empty cells", stacklevel=1)
        table = table.rename(columns=spreadsheet_text)
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            table.to_csv(file, index=False, na_rep="NA", float_format="%.10g", lineterminator="\n")


def _listed(names: Sequence[str]) -> str:
    if len(names) <= _MOST_LISTED:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_LISTED // 2])}, ..., {names[-1]} ({len(names):,} in all)"


def read_sheet(path: Path, form: TextFormat) -> Sheet:
    """Read a file of any format, or standard input for ``-``."""
    source, content = "standard input" if str(path) == "-" else str(path), read_bytes(path)
    try:
        raw = Sheet(**vars(_parse(content, form)), source=source, faults={}, identifiers=[])
        sheet = _typed(raw, grouping=form.decimal is not None)
        names = margins.identifiers(sheet.frame, raw.row_names)
        margins.check_summaries(raw.frame, sheet.frame.drop(columns=names).select_dtypes(float))
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return replace(sheet, identifiers=names)


def _parse(content: bytes, form: TextFormat) -> text.Parsed:
    try:
        found = formats.unpack(content)
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise ValueError(f"the file is damaged, or is no table: {error}") from None
    if isinstance(found, formats.Worksheet):
        return _with_typed_numbers(text.parse(found.text, replace(form, separator="\t")), found)
    if isinstance(found, bytes):
        return text.parse(text.decoded(found, form.encoding), form)
    if found.empty:
        raise ValueError("the file is empty")
    frame = found.reset_index(drop=not any(found.index.names), allow_duplicates=True)
    frame = frame.rename(columns=str).set_axis(pd.RangeIndex(1, len(found) + 1, name="row"))
    index = frame.iloc[:, : frame.shape[1] - found.shape[1]].select_dtypes("number")
    return text.Parsed(frame, lambda: frame, row_names=list(index.columns))


def _with_typed_numbers(parsed: text.Parsed, worksheet: formats.Worksheet) -> text.Parsed:
    """The text has shown where the table is. Its numbers are those that the workbook holds."""
    frame, written = parsed.frame.copy(deep=False), parsed.as_written()
    numbers = worksheet.numbers[frame.index - 1, : frame.shape[1]]
    for i, column in enumerate(numbers.T):
        has_text = (written.iloc[:, i].notna() & np.isnan(column)).any()
        frame.isetitem(i, written.iloc[:, i].array if has_text else column)
    return replace(parsed, frame=frame, numbers=numbers, has_points=False)


def _is_typed_as_text(sheet: Sheet, column: int) -> bool:
    """In a workbook that types its numbers, a column of text such as 1,3 is a list of answers."""
    if sheet.numbers is None:
        return False
    has_numbers = np.asarray(~np.isnan(sheet.numbers).all(axis=0))
    if has_numbers[column] or not has_numbers.any():
        return False
    return bool(sheet.written(column).str.contains(",").any())


def _typed(raw: Sheet, grouping: bool) -> Sheet:
    """Numbers that pandas read beyond doubt are kept. Other columns are judged by their text."""

    def is_sure(column: pd.Series) -> bool:
        if column.dtype.kind != "f":
            return column.dtype.kind in "iu"
        values = column.to_numpy(float)
        # The point may group thousands, as in 2.500 beside 850.
        whole = np.mean(values == np.floor(values)) > _WHOLE_BY_CHANCE
        may_group = raw.has_points and not raw.decimal and (whole or raw.separator == ";")
        return not (may_group or np.isinf(values).any() or np.isnan(values).all())

    unsure = [i for i, (_, column) in enumerate(raw.frame.items()) if not is_sure(column)]
    sheet, numeric = raw.as_text(unsure), []
    for i, (name, column) in enumerate(sheet.frame.items()):
        if i not in unsure:
            sheet.frame.isetitem(i, column.to_numpy(float))
        elif not grouping and _is_typed_as_text(raw, i):
            continue
        elif cells.is_numeric(some := _spread(column)):
            numeric.append(i)
        elif all(map(_WITH_UNIT, some)) and len(set(some)) > _MOST_GRADES:
            message = f"{name} is read as text: for numbers, remove the unit from {some[0]!r}"
            warnings.warn(message, stacklevel=1)
    return sheet.as_numbers(numeric, grouping)


def _spread(column: pd.Series) -> list[str]:
    filled = np.flatnonzero(column.notna())
    return column.iloc[filled[:: len(filled) // GLANCE + 1]].tolist()
