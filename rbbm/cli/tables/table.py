"""The numeric columns of a user's file. Importing this does not load pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rbbm.cli.tables.sheet import Sheet


@dataclass
class TextFormat:
    """What the user said about a text file. None is left to be guessed."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        words = {"tab": "\t", "\\t": "\t", "space": " "}
        self.separator = given = words.get(self.separator or "", self.separator)
        if given is not None and (len(given) != 1 or given in '"\r\n'):
            raise ValueError(f"--separator takes one character, tab or space, not {given!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes . or , and not {self.decimal!r}")


@dataclass(frozen=True, eq=False)
class NumericTable:
    """``values`` has the complete rows. ``complete`` has an entry for each row of the sheet."""

    sheet: "Sheet"
    names: list[str]
    values: NDArray[np.float64]
    complete: NDArray[np.bool_]

    def summary(self) -> str:
        return self.sheet.summary(self.names, len(self.complete) - len(self.values))

    def fields(self) -> dict[str, object]:
        """The summary, for JSON."""
        return self.sheet.fields(self.names, len(self.complete) - len(self.values))

    def check_codes(self) -> None:
        """Raise a ``Question`` at a value that may be a code for missing ones."""
        import pandas as pd

        from rbbm.data.doubts import check_codes

        frame = pd.DataFrame(self.values, columns=self.names)
        frame = frame.loc[:, ~frame.columns.duplicated()]
        check_codes(frame, dict.fromkeys(frame, "gaussian"))

    def write_labels(self, path: Path, name: str, labels: NDArray[np.intp]) -> None:
        """A line for each row of the data: its label if it is complete, and otherwise NA."""
        import pandas as pd

        cells = np.full(len(self.complete), np.nan)
        cells[self.complete] = labels
        self.sheet.write_beside(path, pd.DataFrame({name: cells}))


def read_table(
    path: Path,
    wanted: Sequence[str],
    form: TextFormat,
    drop_incomplete: bool = False,
    missing: Sequence[str] = (),
) -> NumericTable:
    from rbbm.cli.tables.codes import missing_codes, without_codes
    from rbbm.cli.tables.long import warn_if_long
    from rbbm.cli.tables.sheet import read_sheet

    sheet = read_sheet(path, form)
    sheet = without_codes(sheet, missing_codes(sheet, missing))
    table = _numeric_table(sheet, wanted, drop_incomplete)
    warn_if_long(table.sheet, table.names)
    return table


def _numeric_table(sheet: "Sheet", wanted: Sequence[str], drop_incomplete: bool) -> NumericTable:
    """The ``wanted`` columns, or every numeric one but the identifiers and the known labels."""
    from rbbm.data.columns import known_labels

    names = list(sheet.frame.columns)
    numeric = [i for i, dtype in enumerate(sheet.frame.dtypes) if dtype.kind == "f"]
    left_out = {*sheet.identifiers, *known_labels(sheet.frame)}
    columns = sheet.positions(wanted) or [i for i in numeric if names[i] not in left_out]
    if not columns:
        message = "no column holds numbers"
        if numeric:
            message += f", but for identifiers or labels: to use {names[numeric[0]]}, name it"
        raise sheet.error(message)
    sheet = sheet.as_numbers(columns)
    values = sheet.frame.iloc[:, columns].to_numpy()
    missing = np.isnan(values)
    is_bad = np.isinf(values) if drop_incomplete else ~np.isfinite(values)
    if is_bad.any():
        i, j = np.argwhere(is_bad)[0].tolist()
        empty = "no value: pass --drop-incomplete to leave out such rows"
        fault = empty if missing[i, j] else sheet.faults[columns[j]]
        raise ValueError(f"{sheet.place(i, names[columns[j]])}: {fault}")
    if not (complete := np.count_nonzero(missing, axis=1) == 0).any():
        raise sheet.error("every row is incomplete")
    return NumericTable(sheet, [names[i] for i in columns], values[complete], complete)
