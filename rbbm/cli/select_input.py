"""Which columns of a table are successes, trials and weights, for ``rbbm select``."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rbbm.cli.table import Table, TextFormat, read_table, warn_if_scales_differ
from rbbm.kernels.checks import Array

_LIKE_WEIGHTS = re.compile(r"(count|weight|freq|frequency|frequencies|repeat)s?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Input:
    table: Table
    X: Array  # the first columns of the table
    trials: Array | None
    weights: Array | None
    roles: dict[str, object]  # the names of the columns, or a number of trials

    @property
    def names(self) -> list[str]:
        return self.table.names[: self.X.shape[1]]


@dataclass(frozen=True)
class Reader:
    file: Path
    form: TextFormat
    drop_incomplete: bool
    weights: str | None

    def measurements(self, columns: list[str]) -> Input:
        if self.weights and not columns:
            raise ValueError("with --weights, name the other columns with --columns")
        table, weights, roles = self._read(columns)
        d = len(table.names) - (weights is not None)
        warn_if_scales_differ(table.names, table.values[:, :d], "rescale them, or use --columns")
        return Input(table, table.values[:, :d], None, weights, {"values": table.names[:d]} | roles)

    def counts(self, successes: str | None, trials: str | None, failures: str | None) -> Input:
        if trials and failures:
            raise ValueError("give --trials or --failures, not both")
        hits, totals = successes or "successes", failures or trials or "trials"
        fixed = None if failures else re.fullmatch(r"(n=)?(\d+)", totals)
        try:
            wanted = [hits] if fixed else [hits, totals.removeprefix("column=")]
            table, weights, roles = self._read(wanted)
        except ValueError as error:
            if not re.search("there is no column '(successes|trials)'", str(error)):
                raise
            hint = "name them with --successes and --trials, or give --beta for Gaussians"
            raise ValueError(f"{error}; {hint}") from None
        d = 1 if hits in table.names else hits.count(",") + 1
        end = len(table.names) - (weights is not None)
        X, other = table.values[:, :d], table.values[:, d:end]
        if fixed:
            _refuse_a_position(fixed, table)
            other = np.full((1, 1), float(fixed[2]))
        elif other.shape[1] != d and (failures or other.shape[1] != 1):
            kind = "failures" if failures else "trials"
            raise ValueError(f"there are {d} columns of successes, but {other.shape[1]} of {kind}")
        role = {
            "failures" if failures else "trials": int(fixed[2]) if fixed else table.names[d:end]
        }
        every = np.broadcast_to(X + other if failures else other, X.shape)

        from rbbm.binomial.counts import first_fault

        if fault := first_fault(X, every):
            _check_cells(table, 0, end, fault.row + 1)  # names the very cell, if one is to blame
            raise ValueError(f"{table.place(fault.row, fault.sample)}: {fault.reason}")
        return Input(table, X, every, weights, {"successes": table.names[:d]} | role | roles)

    def _read(self, wanted: list[str]) -> tuple[Table, Array | None, dict[str, object]]:
        if self.weights is None:
            table = read_table(self.file, wanted, self.form, self.drop_incomplete)
            for name in filter(_LIKE_WEIGHTS.fullmatch, table.unused):
                message = f"each row counts once: if the file is a histogram, pass --weights {name}"
                warnings.warn(message, stacklevel=1)
            return table, None, {}
        table = read_table(self.file, [*wanted, self.weights], self.form, self.drop_incomplete)
        if "," in self.weights and self.weights != table.names[-1]:
            raise ValueError("--weights takes one column")
        _check_cells(table, len(table.names) - 1, len(table.names), len(table.values))
        return table, table.values[:, -1], {"weights": table.names[-1]}


def _refuse_a_position(fixed: re.Match[str], table: Table) -> None:
    number = int(fixed[2])
    if not fixed[1] and table.unused and 1 <= number <= len(table.names) + len(table.unused):
        raise ValueError(
            f"--trials {number} could be a number or a column: "
            f"write --trials n={number} or --trials column={number}"
        )


def _check_cells(table: Table, start: int, stop: int, n_rows: int) -> None:
    cells = table.values[:n_rows, start:stop]
    for row, column in np.argwhere((cells < 0) | (cells != np.floor(cells))):
        place = table.place(row, start + column)
        raise ValueError(f"{place}: {cells[row, column]:.15g} is not a count")
