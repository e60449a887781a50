"""A user's file as a frame, and which of its rows and columns are the data."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rbbm._text import counted, spreadsheet_text
from rbbm.cli.files import read_bytes, replacing
from rbbm.cli.tables import cells, formats, margins, text, typed
from rbbm.cli.tables.layout import GLANCE
from rbbm.cli.tables.table import TextFormat
from rbbm.data.columns import MOST_CODES, identifiers

_MOST_GRADES = 10  # of a scale of answers such as "5 years"
# People write a few remarks among numbers, such as "n.d.". More different words make a column text.
_MOST_REMARKS = 10
_MOST_LISTED = 50  # columns that the summary names one by one
_WHOLE_BY_CHANCE = 0.002  # twice the share of numbers with three decimals that end in .000


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet(text.Parsed):
    """Every row and column of a file: floats with NaN, and text with NA.

    A bad cell of a numeric column is infinite, and ``faults`` has the reason for the first of each
    column, by the column's position. A fault matters only in a column that is used: see ``take``.
    """

    source: str
    faults: Mapping[int, str]
    identifiers: list[str]
    is_mark_given: bool = False  # Whether the user named the decimal mark.
    codes: Mapping[int, Sequence[str]] = field(default_factory=dict)  # Those that mean "missing".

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
        if len(repeated := frame.columns[frame.columns.duplicated()]):
            raise self.error(f"several columns are named {repeated[0]!r}: rename them")
        for i in columns:
            if self.faults.get(i) and self.frame.dtypes.iloc[i].kind == "f":
                row = int(np.argmax(self.frame.iloc[:, i] == np.inf))
                raise ValueError(f"{self.place(row, self.frame.columns[i])}: {self.faults[i]}")
        return frame

    def without_bad_cells(self) -> pd.DataFrame:
        """The frame by which columns are judged. A few bad cells do not change a column's kind."""
        frame = self.frame.copy(deep=False)
        for i in (i for i in self.faults if self.faults[i] and frame.dtypes.iloc[i] == np.float64):
            is_bad = np.isinf(column := frame.iloc[:, i])
            if 2 * is_bad.sum() < column.count():
                frame.isetitem(i, column.mask(is_bad).to_numpy())
        return frame

    def written(self, column: int) -> pd.Series:
        """The cells of a column as text, before any is taken for a number or for missing."""
        cell = self.as_written().iloc[:, column].astype("string[pyarrow]").str.strip()
        if codes := self.codes.get(column):
            values = _values_of(codes)
            spelt = [own for own in cell.dropna().unique() if set(_values_of([own])) & set(values)]
            is_code = cell.isin([*codes, *spelt]).to_numpy()
            if self.numbers is not None:
                is_code = is_code | np.isin(self.numbers[:, column], values)
            cell = cell.mask(is_code)
        return cell

    def with_missing(self, codes: Mapping[int, Sequence[str]]) -> "Sheet":
        """With no value in the cells that hold these codes, which are given by the column."""
        sheet = replace(self, frame=self.frame.copy(deep=False), codes=codes)
        reread = []
        for i, own in codes.items():
            column, values = self.frame.iloc[:, i], _values_of(own)
            if column.dtype == float and (self.is_typed or not self.faults.get(i)):
                sheet.frame.isetitem(i, column.mask(column.isin(values)).to_numpy())
            elif self.is_typed:
                sheet.frame.isetitem(i, column.mask(sheet.written(i).isna()).array)
            else:
                sheet.frame.isetitem(i, sheet.written(i).array)
                reread.append(i)
        if self.numbers is not None:
            numbers = self.numbers.copy()
            for i, own in codes.items():
                numbers[np.isin(numbers[:, i], _values_of(own)), i] = np.nan
            sheet = replace(sheet, numbers=numbers)
        # Without its codes, such as "n.d.", a column of text may be one of numbers.
        sheet = sheet.as_text(reread)
        return sheet.as_numbers(
            [i for i in reread if cells.is_numeric(_spread(sheet.frame.iloc[:, i]))]
        )

    def holds_numbers(self, column: int) -> bool:
        """Whether a column that is not numeric could be made so."""
        cell = self.frame.iloc[:, column]
        if (
            self.is_typed
            and self.numbers is not None
            and np.isfinite(self.numbers[:, column]).any()
        ):
            return True
        some = _spread(cell.astype("string[pyarrow]"))
        return cells.is_numeric(cells.without_common_sign(some)[0])

    def as_text(self, columns: Sequence[int]) -> "Sheet":
        """With these columns as text, whatever most of their cells hold."""
        frame = self.frame.copy(deep=False)
        for i in columns:
            cell = self.frame.iloc[:, i]
            if self.is_typed:  # Its numbers and its order of categories need no second reading.
                continue
            # Among grades such as + and ++, a - is a grade, and not missing.
            grades = {"-"} if cell.isin(["+", "++", "+++"]).any() else set()
            is_intact = pd.api.types.is_string_dtype(cell) and not grades
            cell = cell.astype("string[pyarrow]").str.strip() if is_intact else self.written(i)
            gaps = cell.isin(set(cells.NO_ANSWER) - grades)
            frame.isetitem(i, (cell.mask(gaps) if gaps.any() else cell).array)
        return replace(self, frame=frame)

    def as_numbers(self, columns: Sequence[int]) -> "Sheet":
        """With these columns numeric, whatever most of their cells hold."""
        frame, faults, units = self.frame.copy(deep=False), dict(self.faults), dict(self.units)
        for i in (i for i in columns if frame.dtypes.iloc[i] != np.float64):
            typed = np.full(len(frame), np.nan) if self.numbers is None else self.numbers[:, i]
            cell = frame.iloc[:, i].astype("string[pyarrow]").fillna("")
            codes, distinct = cell.where(np.isnan(typed), "").factorize()
            own, sign = cells.without_common_sign(np.asarray(distinct).tolist())
            units |= {frame.columns[i]: sign} if sign else {}
            shown = None if self.is_mark_given else cells.shown_mark(own)
            # A cell such as 2,913.21 shows which mark groups thousands, as does $519.12.
            has_both_marks = any("." in cell and "," in cell for cell in own)
            grouping = self.is_mark_given or bool(shown and (sign or has_both_marks))
            mark = shown or self.decimal or cells.likely_mark(own, self.separator)
            read = [cells.number(cell, mark, grouping) for cell in own]
            values = np.array([np.inf if isinstance(v, str) else v for v in read])[codes]
            frame.isetitem(i, np.where(np.isnan(typed), values, typed))
            faults[i] = next((value for value in read if isinstance(value, str)), "")
        return replace(self, frame=frame, faults=faults, units=units)

    def place(self, row: int, column: str) -> str:
        """Where a cell of the ``row``-th row came from, for an error message."""
        return f"{self.source}: {self.frame.index.name} {self.frame.index[row]}, column {column}"

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}: {message}")

    def summary(
        self, used: Sequence[str], n_incomplete: int = 0, reasons: Mapping[str, list[str]] = {}
    ) -> str:
        """One line on what was used, and what was not, with any ``reasons`` for that."""
        rows = counted(len(self.frame) - n_incomplete, "row")
        if n_incomplete:
            rows += f" ({n_incomplete:,} incomplete left out)"
        if self.empty:
            rows += f" ({counted(len(self.empty), 'empty row')} skipped)"
        if self.n_comments:
            rows += f" ({counted(self.n_comments, 'comment')} skipped)"
        if self.n_titles:
            rows += f" below {counted(self.n_titles, 'title line')}"
        unused = [name for name in self.frame.columns if name not in used]
        left_out = {"identifiers": [name for name in unused if name in self.identifiers], **reasons}
        others = [name for name in unused if not any(name in own for own in left_out.values())]
        lists = {f"left out as {why}": own for why, own in left_out.items()} | {"not used": others}
        parts = [f"{what}: {_listed(own)}" for what, own in lists.items() if own]
        return "; ".join([rows, f"columns used: {_listed(used)}", *parts])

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
        """A CSV file with a line for each row of the sheet, the empty ones too."""
        if self.empty:
            table = table.set_axis(self.frame.index).reindex(self.frame.index.union([*self.empty]))
        table = table.rename(columns=spreadsheet_text)
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            table.to_csv(file, index=False, na_rep="NA", float_format="%.10g", lineterminator="\n")


def _values_of(codes: Sequence[str]) -> list[float]:
    """The codes that are numbers, under either decimal mark."""
    read = (cells.number(code, "," if "," in code else ".") for code in codes)
    return [value for value in read if isinstance(value, float) and not np.isnan(value)]


def _listed(names: Sequence[str]) -> str:
    if len(names) <= _MOST_LISTED:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_LISTED // 2])}, ..., {names[-1]} ({len(names):,} in all)"


def read_sheet(path: Path, form: TextFormat) -> Sheet:
    """Read a file of any format, a folder of Parquet files, or standard input for ``-``."""
    source = "standard input" if str(path) == "-" else str(path)
    content = path if path.is_dir() else read_bytes(path)
    try:
        raw = Sheet(**vars(_parse(content, form)), source=source, faults={}, identifiers=[])
        raw = replace(raw, is_mark_given=form.decimal is not None)
        sheet = _with_infinities_as_faults(raw) if raw.is_typed else _typed(raw)
        names = _identifiers(sheet)
        margins.check_summaries(raw.frame, sheet.frame.drop(columns=names).select_dtypes(float))
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return replace(sheet, identifiers=names)


def _identifiers(sheet: Sheet) -> list[str]:
    """Those that the cells show, and those that only the way they are written shows."""
    found = {*sheet.row_names, *identifiers(sheet.without_bad_cells())}
    if sheet.frame.shape[1] > 1:
        padded = (pair for pair in sheet.frame.items() if pair[0] in sheet.padded)
        found |= {name for name, column in padded if column.nunique() > MOST_CODES}
    return [name for name in sheet.frame.columns if name in found]


def _with_infinities_as_faults(raw: Sheet) -> Sheet:
    frame, faults = raw.frame.copy(deep=False), {}
    for i, (_, column) in enumerate(raw.frame.items()):
        if column.dtype == float and np.isinf(column).any():
            faults[i] = "the number is infinite"
            frame.isetitem(i, np.where(np.isinf(column), np.inf, column))
    return replace(raw, frame=frame, faults=faults)


def _parse(content: bytes | Path, form: TextFormat) -> text.Parsed:
    is_folder = isinstance(content, Path)
    try:
        found = (
            formats.parquet_folder(content)
            if isinstance(content, Path)
            else formats.unpack(content)
        )
    except MemoryError:
        raise
    except Exception as error:  # each format's library has errors of its own
        if type(error) is ValueError:
            raise
        if is_folder:
            raise ValueError(f"it is a folder, but not one of Parquet files: {error}") from None
        raise ValueError(f"the file is damaged, or is no table: {error}") from None
    if isinstance(found, formats.Worksheet):
        return _with_typed_numbers(text.parse(found.text, replace(form, separator="\t")), found)
    if isinstance(found, bytes):
        return text.parse(text.decoded(found, form.encoding), form)
    return typed.parsed(found)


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
    # Three digits after each comma may be thousands, and that needs a decision.
    return bool(sheet.written(column).str.contains(r",(?:\d{0,2}(?:\D|$)|\d{4})").any())


def _typed(raw: Sheet) -> Sheet:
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
        elif not raw.is_mark_given and _is_typed_as_text(raw, i):
            continue
        elif cells.is_numeric(some := _spread(column)):
            if cells.n_words(some) <= _MOST_REMARKS:
                numeric.append(i)
        elif all(map(cells.with_unit, some)) and len(set(some)) > _MOST_GRADES:
            if cells.without_common_sign(some)[1]:
                numeric.append(i)
            else:
                message = f"{name} is read as text, since its numbers have different units"
                warnings.warn(message, stacklevel=1)
    return sheet.as_numbers(numeric)


def _spread(column: pd.Series) -> list[str]:
    filled = np.flatnonzero(column.notna())
    return column.iloc[filled[:: len(filled) // GLANCE + 1]].tolist()
