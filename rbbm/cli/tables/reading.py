"""From a file to the frame that a mixture takes. A saved model keeps the way, for new files."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbbm.cli.tables.answers import as_answers
from rbbm.cli.tables.long import crossed, key_text
from rbbm.cli.tables.sheet import Sheet
from rbbm.data.dataset import Dataset, prepare
from rbbm.data.table import table_of
from rbbm.diagnostics import CellError
from rbbm.kernels.weights import Weights

Role = list[str] | float
"""Where something known beside the cells is: in these columns, or the same for all."""


@dataclass(frozen=True, eq=False)
class FileRows:
    """``frame`` has a row for each of the sheet's or, in a long table, for each subject."""

    sheet: Sheet
    frame: pd.DataFrame
    of_line: NDArray[np.intp]  # the row of the frame, for each of the sheet's
    # For a long table, the sheet's column and rows behind each column of the frame.
    origins: dict[str, tuple[str, pd.Series]] = field(default_factory=dict)
    n_incomplete: int = 0  # The rows of the sheet whose cells were blanked, for lacking some.

    @property
    def unit(self) -> str:
        """What a row of the frame stands for: a "subject" in a long table, or else a "row"."""
        return "subject" if len(self.frame) < len(self.of_line) else "row"

    def complete(self, used: Sequence[str]) -> "FileRows":
        """With no data in the rows of the sheet that lack any of the ``used`` cells."""
        lacking = self.sheet.take(used).isna().any(axis=1).to_numpy()
        if self.origins:  # In a long table such a row is left out already, as a missing cell.
            return replace(self, n_incomplete=int(lacking.sum()))
        frame = self.frame.mask(np.broadcast_to(lacking[:, None], self.frame.shape))
        return replace(self, frame=frame, n_incomplete=int(lacking.sum()))

    def beside(self, column: str) -> pd.Series:
        """Another column of the sheet, with the first value of each subject."""
        return self.sheet.take([column]).iloc[:, 0].groupby(self.of_line).first()

    def outcome(self, column: str) -> NDArray[Any]:
        """``beside``, as numbers or as text, with None or NaN where it is missing."""
        return table_of(self.beside(column)).columns[0]

    def dataset(self, weights: str | None, is_survey: bool) -> Dataset:
        """The frame, with the weights in this column of the sheet."""
        return prepare(self.frame, Weights(self._weights(weights) if weights else None, is_survey))

    def _weights(self, column: str) -> NDArray[np.float64]:
        sheet = self.sheet.as_numbers(self.sheet.positions([column]))
        weights = sheet.take([column]).to_numpy(float)[:, 0]
        if not (is_valid := weights >= 0).all():
            row = int(is_valid.argmin())
            fault = "missing" if np.isnan(weights[row]) else "negative"
            raise ValueError(f"{sheet.place(row, column)}: the weight is {fault}")
        return weights

    @contextmanager
    def located(self) -> Iterator[None]:
        """Makes an error about a cell name the file, and in a long table the cell's own line."""
        try:
            yield
        except CellError as error:
            if error.column not in self.origins:
                raise self.sheet.error(str(error)) from None
            column, rows = self.origins[str(error.column)]
            line = self.sheet.frame.index[rows[cast(int, error.row)]]
            place = f"{self.sheet.frame.index.name} {line}, column {column!r}"
            raise self.sheet.error(f"{place}: {error.reason}") from None


@dataclass(frozen=True)
class Reading:
    """``roles`` has, for "trials" and the like, the column or number that goes with each column."""

    columns: list[str]
    roles: dict[str, dict[str, str | float]] = field(default_factory=dict)
    subject: str | None = None
    sample: str | None = None
    samples: list[str] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)  # With them is a regression's subject.
    missing: dict[str, list[str]] = field(default_factory=dict)  # The codes, by the column.

    def __post_init__(self) -> None:
        if (self.subject is None) != (self.sample is None):
            raise ValueError("--subject and --sample go together")

    @property
    def values(self) -> list[str]:
        """The fitted columns, those of the roles, and the covariates."""
        beside = (s for role in self.roles.values() for s in role.values() if isinstance(s, str))
        return list(dict.fromkeys([*self.columns, *beside, *self.covariates]))

    @property
    def used(self) -> list[str]:
        return [*self.values, *filter(None, (self.subject, self.sample))]

    def with_samples(self, sheet: Sheet) -> "Reading":
        if self.sample is None:
            return self
        found = sheet.take([self.sample]).iloc[:, 0].dropna().unique()
        return replace(self, samples=list(map(key_text, found)))

    def widened(self, names: Sequence[str]) -> list[str]:
        """The frame's columns that stand for these."""
        return [f"{name}[{sample}]" for name in names for sample in self.samples] or list(names)

    def sources(self, columns: Sequence[str], wanted: Collection[str]) -> dict[str, Any]:
        """What a family of these columns is to find in the frame, by its ``wanted`` fields."""
        found: dict[str, Any] = {}
        for key, role in self.roles.items():
            if (own := key.replace("failures", "trials")) not in wanted:
                continue
            each = [f"{c}+{role[c]}" if key == "failures" else role[c] for c in columns]
            names = self.widened([name for name in each if isinstance(name, str)])
            found[own] = (names if len(set(names)) > 1 else names[0]) if names else each[0]
        return found

    def rows(
        self, sheet: Sheet, categories: Mapping[str, Any], renamed: Mapping[str, str] | None = None
    ) -> FileRows:
        """``categories`` is as for ``as_answers``, and ``renamed`` has the sheet's own names."""
        own = {name: name for name in self.used} | dict(renamed or {})
        there = {name.lower() for name in sheet.frame.columns}
        if absent := [name for name in own.values() if name.lower() not in there]:
            noun = "columns" if len(absent) > 1 else "column"
            raise sheet.error(
                f"the model needs the {noun} {', '.join(absent)}; "
                f"the file has {', '.join(sheet.frame.columns)}"
            )
        failures = self.roles.get("failures", {})
        counts = [name for pair in failures.items() for name in pair if isinstance(name, str)]
        # Value labels, and digits that a file types as text, give way where numbers are needed.
        numeric = [own[n] for n in self.values if n not in (*categories, *self.covariates)]
        typed = [i for i in sheet.positions(numeric) if sheet.frame.dtypes.iloc[i] != np.float64]
        sheet = sheet.as_numbers([i for i in typed if sheet.holds_numbers(i)])
        sheet = sheet.as_numbers(sheet.positions([own[name] for name in dict.fromkeys(counts)]))
        sheet = as_answers(sheet, {own[name]: known for name, known in categories.items()})
        frame = sheet.take([own[name] for name in self.values]).set_axis(self.values, axis=1)
        for name in (name for name in failures.values() if isinstance(name, str)):
            if (is_bad := (frame[name] < 0) | (frame[name] % 1 > 0)).any():
                row = int(is_bad.argmax())
                fault = f"{frame[name].iloc[row]:.15g} is not a count"
                raise ValueError(f"{sheet.place(row, own[name])}: {fault}")
        for hits, misses in failures.items():
            other = frame[misses] if isinstance(misses, str) else misses
            frame[f"{hits}+{misses}"] = frame[hits] + other
        frame = frame.drop(columns=[name for name in set(counts) if name not in self.columns])
        if self.subject is None or self.sample is None:
            return FileRows(sheet, frame, np.arange(len(frame)))
        rows, of_line = crossed(sheet, self.subject, self.sample)
        if others := [name for name in rows.columns if name not in self.samples]:
            if len(others) == rows.shape[1]:
                listed = ", ".join(self.samples)
                raise sheet.error(f"no {self.sample} is one of the model's: {listed}")
            message = f"{self.sample} {', '.join(others)} is not in the model, and is passed over"
            warnings.warn(message, stacklevel=1)
        rows = rows.reindex(columns=self.samples, fill_value=-1)
        origins = {f"{c}[{s}]": (c, rows[s]) for c in frame.columns for s in self.samples}
        frame = frame.reset_index(drop=True)
        wide = {
            name: frame[c].reindex(own).set_axis(rows.index) for name, (c, own) in origins.items()
        }
        return FileRows(sheet, pd.DataFrame(wide), of_line, origins)
