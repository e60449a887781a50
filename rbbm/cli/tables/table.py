"""The numeric columns of a user's file."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.cli.files import read_bytes, replacing
from rbbm.cli.tables.cells import numeric_columns
from rbbm.cli.tables.layout import Layout, find_layout
from rbbm.cli.tables.numbers import decimal_mark, number


@dataclass(frozen=True)
class TextFormat:
    """What the user said about a text file. None is left to be guessed."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True, eq=False)
class Table:
    """``values`` has the complete rows. ``complete`` has an entry for each row of the file."""

    names: list[str]
    values: NDArray[np.float64]
    complete: NDArray[np.bool_]
    unused: list[str]
    n_titles: int
    n_empty: int
    source: str
    lines: list[int] | None  # of every row, in a text file

    def place(self, row: int, column: int) -> str:
        """Where an entry of ``values`` came from, for an error message."""
        index = int(np.flatnonzero(self.complete)[row])
        return f"{self.source}: {_place(self.lines, index, self.names[column])}"

    def fields(self) -> dict[str, object]:
        """The summary, for JSON."""
        return {
            "columns": self.names,
            "unused_columns": self.unused,
            "n_rows": len(self.values),
            "n_incomplete": len(self.complete) - len(self.values),
            "n_empty": self.n_empty,
            "n_titles": self.n_titles,
        }

    def write_labels(self, path: Path, name: str, labels: NDArray[np.intp]) -> None:
        """A line for each row of the data: its label if it is complete, and otherwise NA."""
        if self.n_empty:
            warnings.warn(f"{path} has no line for a row of empty cells", stacklevel=1)
        cells = np.full(len(self.complete), "NA", object)
        cells[self.complete] = labels
        with replacing(path) as scratch:
            np.savetxt(scratch, cells, fmt="%s", header=name, comments="")

    def summary(self) -> str:
        dropped = len(self.complete) - len(self.values)
        return (
            f"{len(self.values):,} row{'s' * (len(self.values) != 1)}"
            + f" ({dropped:,} incomplete left out)" * bool(dropped)
            + f" ({self.n_empty:,} empty passed over)" * bool(self.n_empty)
            + f" below {self.n_titles} title line{'s' * (self.n_titles > 1)}" * bool(self.n_titles)
            + f"; columns used: {', '.join(self.names)}"
            + f"; not used: {', '.join(self.unused)}" * bool(self.unused)
        )


class _Columns(NamedTuple):
    names: list[str]  # of all columns
    chosen: list[int]
    values: NDArray[np.float64]
    lines: list[int] | None = None
    n_titles: int = 0
    n_empty: int = 0
    unreadable: Mapping[tuple[int, int], str] = {}  # why a value is infinite, by row and column


def _place(lines: list[int] | None, row: int, name: str) -> str:
    return f"{f'line {lines[row]}' if lines else f'row {row + 1}'}, column {name}"


def _find_column(wanted: str, names: list[str]) -> int:
    """A column by its name, by its name in another letter case, or by its position from 1."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if name.casefold() == wanted.casefold()]
    if len(found) > 1:
        positions = " or ".join(str(i + 1) for i in found)
        raise ValueError(f"several columns are named {wanted!r}: give its position, {positions}")
    if found:
        return found[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise ValueError(f"there is no column {wanted!r}; the columns are: {', '.join(names)}")


def _find_columns(options: Sequence[str], names: list[str]) -> list[int]:
    parts = [[option] if option in names else option.split(",") for option in options]
    columns = [_find_column(wanted.strip(), names) for part in parts for wanted in part]
    if twice := [names[i] for i in columns if columns.count(i) > 1]:
        raise ValueError(f"the column {twice[0]!r} is asked for twice")
    return columns


def _text_layout(content: bytes, form: TextFormat) -> Layout:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(form.separator or "", form.separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator takes one character, tab or space, not {separator!r}")
    if form.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes . or , and not {form.decimal!r}")
    try:
        text = content.decode(form.encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{error}; name the file's encoding with --encoding") from None
    return find_layout(text.removeprefix("\ufeff"), separator, form.decimal, form.header)


def _from_text(content: bytes, wanted: Sequence[str], form: TextFormat) -> _Columns:
    layout = _text_layout(content, form)
    rows = layout.rows
    if not rows:
        raise ValueError("there are no rows below the header")
    header = layout.header or [""] * rows[0].width
    limit = max(len(header), len(rows[0].cells))
    if wide := next((row for row in rows if len(row.cells) > limit and row.width > limit), None):
        raise ValueError(
            f"line {wide.line} has {wide.width} cells, but the table has {len(header)}"
        )
    width = len(header) - (header[-1] == "")
    width = max(
        (row.width for row in rows if len(row.cells) > width and row.width > width), default=width
    )
    names = [name or str(i + 1) for i, name in enumerate([*header, *[""] * width][:width])]
    columns = _find_columns(wanted, names)
    if not wanted:
        columns = numeric_columns(rows)
        if layout.header and not header[0] and width > 1:  # the index that pandas and R write
            names[0], columns = "the unnamed first column", [i for i in columns if i]
        if not columns:
            raise ValueError("no column holds numbers")
    decimal = form.decimal or decimal_mark(layout, columns)
    values, unreadable = np.full((len(rows), len(columns)), np.inf), {}
    for j, column in enumerate(columns):
        for i, row in enumerate(rows):
            try:
                values[i, j] = number(row.cell(column), decimal, form.decimal is not None)
            except ValueError as error:
                unreadable[i, j] = str(error)
                break
    lines = [row.line for row in rows]
    return _Columns(names, columns, values, lines, layout.n_titles, layout.n_empty, unreadable)


def _from_array(content: bytes, wanted: Sequence[str]) -> _Columns:
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"a table of real numbers is needed, not {array.shape} of {array.dtype}")
    array = array.reshape(len(array), -1).astype(float)
    names = [str(i + 1) for i in range(array.shape[1])]
    columns = _find_columns(wanted, names) or list(range(len(names)))
    return _Columns(names, columns, array[:, columns])


def read_table(
    path: Path,
    wanted: Sequence[str],
    form: TextFormat,
    drop_incomplete: bool = False,
    check: Callable[[Table], object] | None = None,
) -> Table:
    """The ``wanted`` columns, or every numeric one. An error names the file, line and column.

    Before a bad cell is reported, ``check`` may find fault with the rows above it.
    """
    source = "standard input" if str(path) == "-" else str(path)
    content = read_bytes(path)
    try:
        is_array = content.startswith(np.lib.format.MAGIC_PREFIX)
        read = _from_array(content, wanted) if is_array else _from_text(content, wanted, form)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    names, columns, values, lines, n_titles, n_empty, unreadable = read
    missing = np.isnan(values)
    bad = np.argwhere(np.isinf(values) | (missing & (not drop_incomplete)))[:1].tolist()
    complete = np.count_nonzero(missing, axis=1) == 0
    complete[bad[0][0] if bad else len(values) :] = False
    unused = [name for i, name in enumerate(names) if i not in columns]
    used = [names[i] for i in columns]
    table = Table(used, values[complete], complete, unused, n_titles, n_empty, source, lines)
    for i, j in bad:
        if check and complete.any():
            check(table)
        empty = "no value: pass --drop-incomplete to leave out such rows"
        fault = empty if missing[i, j] else unreadable.get((i, j), "infinite value")
        raise ValueError(f"{source}: {_place(lines, i, used[j])}: {fault}")
    if not complete.any():
        raise ValueError(f"{source}: every row is incomplete")
    return table
