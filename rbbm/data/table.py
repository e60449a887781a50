"""The user's table, as a family reads it. An error names the row and the column."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from rbbm.diagnostics import CellError, InputError, error
from rbbm.kernels.checks import Array
from rbbm.kernels.frames import (
    as_pandas,
    frame_labels,
    is_dask,
    is_dask_frame,
    is_pandas,
    is_sparse,
)
from rbbm.kernels.labelled import column_labels, masked_as_nan

Flags = NDArray[np.bool_]
Columns = Sequence[NDArray[Any]]


@dataclass(frozen=True)
class Unusable:
    """Stands in each cell of a column, such as one of dates, that is an error only once used."""

    dtype: str


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of numbers, with NaN for a missing cell, or of objects, with None.

    ``known`` has what is given beside the cells, such as "trials", by its role. In a block of a
    larger table, what differs between the rows is a ``Table`` itself. ``categoricals`` has the
    pandas dtype of each column that was a categorical, by its name.
    """

    columns: Columns
    names: tuple[Hashable, ...]  # the positions, where the columns have no names
    index: Any = None  # a frame's
    known: Mapping[str, Any] = field(default_factory=dict)
    categoricals: Mapping[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0])

    def levels_of(self, name: Hashable, if_ordered: bool = False) -> list[Any]:
        """Those of a categorical, in its own order. Any other column has none."""
        dtype = self.categoricals.get(name)
        if dtype is None or (if_ordered and not dtype.ordered):
            return []
        return [plain_answer(level) for level in dtype.categories]

    def select(self, names: Sequence[Hashable]) -> "Table":
        counts, columns = Counter(self.names), dict(zip(self.names, self.columns, strict=True))
        for name in names:
            if counts[name] != 1:
                found = f"are {counts[name]} columns named" if counts[name] else "is no column"
                message = f"there {found} {name!r}: the columns are {list(self.names)}"
                raise InputError(message, name)
        return replace(self, columns=[columns[name] for name in names], names=tuple(names))

    def take(self, rows: NDArray[Any]) -> "Table":
        """Some rows of a block."""
        known = {
            role: x.take(rows) if isinstance(x, Table) else x for role, x in self.known.items()
        }
        index = None if self.index is None else self.index[rows]
        columns = [column[rows] for column in self.columns]
        return replace(self, columns=columns, index=index, known=known)

    def with_missing(self, cells: Mapping[Hashable, Flags]) -> "Table":
        """A copy in which these cells of the named columns are missing."""
        columns = [
            np.where(cells[name], np.nan, column) if name in cells else column
            for name, column in zip(self.names, self.columns, strict=True)
        ]
        return replace(self, columns=columns)

    @staticmethod
    def stacked(blocks: Sequence["Table"]) -> "Table":
        first, *rest = blocks
        columns = [np.concatenate(own) for own in zip(*(b.columns for b in blocks), strict=True)]
        known = {
            role: Table.stacked([b.known[role] for b in blocks]) if isinstance(x, Table) else x
            for role, x in first.known.items()
        }
        index = None if first.index is None else first.index.append([b.index for b in rest])
        return replace(first, columns=columns, index=index, known=known)

    def fail(self, row: int, column: int, reason: str) -> NoReturn:
        """Refuse the cell at these positions."""
        label = int(row) if self.index is None else self.index[row]
        place = f"row {label}" if self.index is None else f"{self.index.name or 'row'} {label}"
        if self.names != (0,):
            place += f", column {self.names[column]!r}"
        raise CellError(place, reason, self.names[column], label)

    def refuse(self, bad: Flags, values: NDArray[Any], reason: str) -> None:
        """Fail at the first cell that is ``bad``, (n, d), with its value put into ``reason``."""
        if bad.any():
            row, column = divmod(int(bad.argmax()), bad.shape[1])
            self.fail(row, column, reason.format(values[row, column]))

    def refuse_empty(self, seen: Flags) -> None:
        if seen.size and seen.all():
            return
        if not (has_data := seen.any(axis=0)).all():
            name = self.names[has_data.argmin()]
            raise error("column {column!r} is empty: no row has any data in it", column=name)

    def refuse_unusable(self, column: int) -> None:
        for cell in self.columns[column][:1]:
            if isinstance(cell, Unusable):
                raise error(
                    "column {column!r} holds {dtype}, not real numbers or text",
                    column=self.names[column],
                    dtype=cell.dtype,
                )

    def numbers(self) -> Array:
        """The cells as an (n, d) array, with NaN for those that are missing."""
        numbers = np.empty((len(self), len(self.columns)))
        for j, column in enumerate(self.columns):
            if column.dtype == object:
                self._refuse_other_objects(j)
            try:
                numbers[:, j] = column
            except (TypeError, ValueError) as fault:
                raise type(fault)(f"column {self.names[j]!r} must hold numbers: {fault}") from None
        return numbers

    def _refuse_other_objects(self, j: int) -> None:
        self.refuse_unusable(j)
        for row, cell in enumerate(self.columns[j]):
            if isinstance(cell, str):
                self.fail(row, j, f"{cell!r} is text, and this family needs numbers")
            if isinstance(cell, date | time | timedelta | np.datetime64 | np.timedelta64):
                self.fail(row, j, f"{cell} is a date or a time, and this family needs numbers")

    def finite_numbers(self) -> Array:
        self.refuse(np.isinf(numbers := self.numbers()), numbers, "{} is not a finite number")
        return numbers

    def check_order(self, given: Any, name: str) -> None:
        """Rows are matched by position, which a frame's index must not contradict."""
        if self.index is None or not is_pandas(given) or given.index.equals(self.index):
            return
        if len(given) == len(self) and given.index.isin(self.index).all():
            raise InputError(
                f"{name} has the rows of X in another order: reindex it, or pass an array to "
                "match them by position"
            )

    def blanked(self, rows: Flags) -> "Table":
        """With all the cells of these rows missing."""
        if not rows.any():
            return self
        return replace(self, columns=[_blanked(column, rows) for column in self.columns])

    def beside(self, role: str) -> Array:
        """What is known under this role, as a read-only (n, d) array.

        It was given as a number, or with a value for each row, column or cell. A frame whose
        columns are named as the table's is matched by name.
        """
        given, n, d = self.known.get(role), len(self), len(self.columns)
        if given is None:
            raise error("{role_is_needed}", role=role)
        if isinstance(given, Table):
            other, named = given, given.names != tuple(range(len(given.names)))
        else:
            other = table_of(np.reshape(given, 1) if np.ndim(given) == 0 else given, role)
            named = column_labels(given) is not None
        if d > 1 and named and not set(other.names).isdisjoint(self.names):
            other = other.select(self.names)
        self.check_order(given, role)
        values = other.numbers()
        if values.shape not in ((1, 1), (n, 1), (1, d), (n, d)):
            if isinstance(given, Table):
                raise InputError(f"{role} must have 1 or {d} columns, not {len(other.names)}")
            shapes = f"({n},)" if d == 1 else f"({n},), (1, {d}) or ({n}, {d})"
            found = np.shape(given)
            raise InputError(f"{role} must be a number or have shape {shapes}, not {found}")
        return np.broadcast_to(values, (n, d))


def plain_answer(answer: Any) -> str | float | int:
    """An answer as JSON holds it. The codes 1 and 1.0 are one answer."""
    if isinstance(answer, bool | np.bool_):
        return bool(answer)
    if isinstance(answer, Real):
        return int(float(answer)) if float(answer).is_integer() else float(answer)
    return str(answer)


def _blanked(column: NDArray[Any], rows: Flags) -> NDArray[Any]:
    return column if isinstance(column[0], Unusable) else np.where(rows, np.nan, column)


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _column(series: Any) -> NDArray[Any]:
    if _is_plain_number(series.dtype):
        return np.asarray(series.array, float)
    if series.dtype.kind in "iuf":
        return np.asarray(series.to_numpy(float, na_value=np.nan))
    if series.dtype.kind in "cmM":
        return np.broadcast_to(np.array(Unusable(str(series.dtype))), len(series))
    return np.asarray(series.to_numpy(object, na_value=None))


def readable(X: Any, name: str = "X") -> Any:
    """X as an array, or a frame or series of pandas or Dask, so that blocks can be cut from it.

    What is one of those already is neither read nor copied.
    """
    if is_sparse(X := as_pandas(X)):
        raise TypeError(f"{name} is sparse, but dense data is required: use {name}.toarray()")
    if not (isinstance(X, np.ndarray) or is_pandas(X) or is_dask(X)):
        cells = np.asarray(given := masked_as_nan(X))
        # NumPy would turn the numbers beside text into text.
        X = np.array(given, object) if cells.dtype.kind in "SU" else cells
    if isinstance(X, np.ndarray) and X.dtype.kind not in "biufOSU":
        kind = "Complex data" if X.dtype.kind == "c" else X.dtype
        raise InputError(f"{kind} not supported: {name} must hold real numbers or text")
    if X.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, not shape {X.shape}")
    if not is_dask(X) and not X.size:
        what = "feature(s)" if len(X) else "sample(s)"
        raise InputError(
            f"{name} is empty: it has 0 {what} (shape={X.shape}) while a minimum of 1 is required."
        )
    return X


def column_names(X: Any) -> tuple[Hashable, ...]:
    """Those of something ``readable``. Columns without names are known by their positions."""
    if X.ndim == 2:
        return frame_labels(X) or tuple(range(X.shape[1]))
    is_series = is_pandas(X) or is_dask_frame(X)
    return (X.name if is_series and X.name is not None else 0,)


def table_of(X: Any, name: str = "X", /, **known: Any) -> Table:
    """From a frame, or an array of one or two dimensions. A masked cell is a missing one."""
    known = {role: as_pandas(given) for role, given in known.items() if given is not None}
    X = readable(X.compute() if is_dask(X) else X, name)
    if is_pandas(X) and X.ndim == 2 and all(map(_is_plain_number, X.dtypes.tolist())):
        # This saves making a series of each column, which takes longer than a small fit's search.
        return Table(list(X.to_numpy(float).T), column_names(X), X.index, known)
    if is_pandas(X):
        series = [X] if X.ndim == 1 else [own for _, own in X.items()]
        names = column_names(X)
        categoricals = {
            label: own.dtype
            for label, own in zip(names, series, strict=True)
            if hasattr(own.dtype, "categories")
        }
        return Table([_column(own) for own in series], names, X.index, known, categoricals)
    cells = np.asarray(masked_as_nan(X))
    if cells.dtype.kind in "OSU":
        import pandas as pd

        cells = cells.astype(object)
        cells[pd.isna(cells)] = None
    return Table(list(cells.reshape(len(cells), -1).T), column_names(X), None, known)
