"""What a first pass or two learn of many rows: a sample that shows all, and the distinct rows."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.data.dataset import Dataset, WeightedRows, block_rows, stacked
from rbbm.data.table import Table
from rbbm.kernels import gather

_MOST_LEVELS = 256  # The values of a column that are tracked, more than a family takes categories.
_MISSING = float(np.finfo(float).min)  # This stands for NaN in a key, which must be finite.


def _each_column(table: Table) -> list[NDArray[Any]]:
    """The table's own columns, and then those of what is known beside each row."""
    beside = (given.columns for given in table.known.values() if isinstance(given, Table))
    return [column for columns in (table.columns, *beside) for column in columns]


def _extreme_rows(column: NDArray[Any]) -> NDArray[np.intp]:
    """The first row with each of the first levels, with no value, with the least and the most."""
    import pandas as pd

    column = column if column.dtype == object else np.ascontiguousarray(column, float)
    for cells in column[: 4 * _MOST_LEVELS], column:  # The head suffices for measurements.
        firsts = np.flatnonzero(~pd.Series(cells, dtype=cells.dtype, copy=False).duplicated())
        if len(firsts) >= _MOST_LEVELS:
            break
    gone = pd.isna(column)
    ends = [gone.argmax()]
    if column.dtype != object:
        ends += [np.where(gone, np.inf, column).argmin(), np.where(gone, -np.inf, column).argmax()]
    return np.append(firsts[:_MOST_LEVELS], ends)


def _extremes(block: WeightedRows) -> WeightedRows:
    """The rows that show a family what a sample may not: each category, the range, any gaps."""
    numbers = (column for column in block.table.columns if column.dtype != object)
    with np.errstate(all="ignore"):
        columns = [*_each_column(block.table), sum(numbers, np.zeros(len(block.table)))]
    # Rows of weight 0 have extremes of their own, since their categories must be known too.
    kinds = [np.flatnonzero(block.weights > 0), np.flatnonzero(block.weights == 0)]
    found = [rows[_extreme_rows(column[rows])] for rows in kinds if len(rows) for column in columns]
    return block.take(np.unique(np.concatenate(found)))


class Overview(NamedTuple):
    drawn: list[WeightedRows]  # Random rows, each with the weight of all that it stands for.
    extremes: WeightedRows

    def merged(self, other: "Overview") -> "Overview":
        extremes = _extremes(stacked([self.extremes, other.extremes]))
        return Overview(self.drawn + other.drawn, extremes)

    def rows(self) -> WeightedRows:
        """Both kinds together. An extreme row is there for certain, and stands for itself alone."""
        rows = stacked([self.extremes, *self.drawn])
        return rows.take(np.unique(rows.places, return_index=True)[1])


def overview(dataset: Dataset, size: int) -> Overview:
    """One pass draws about ``size`` random rows, and finds the extreme ones."""
    unit = dataset.source.total / size
    found: Overview = dataset.reduce(
        lambda block: Overview([block.drawn(unit)], _extremes(block)),
        partial(reduce, Overview.merged),
        block_rows(len(dataset.names)),
        every_row=True,
    )
    return found


def tallied(dataset: Dataset, extremes: WeightedRows, most: int) -> WeightedRows | None:
    """One pass finds the distinct rows and sums their weights. None if there are over ``most``.

    Each row is made a key of numbers, in which text stands as its place among the column's levels.
    """
    import pandas as pd

    total, example = dataset.source.total, extremes.take(extremes.weights > 0).table
    levels = {
        j: pd.Index(pd.unique(column), dtype=object)
        for j, column in enumerate(_each_column(example))
        if column.dtype == object
    }
    if any(len(own) >= _MOST_LEVELS for own in levels.values()):
        return None

    def keyed(block: WeightedRows) -> gather.Tally | None:
        columns = _each_column(block.table)
        keys = np.empty((len(block.table), len(columns)))
        for j, column in enumerate(columns):
            is_text = j in levels
            keys[:, j] = (
                levels[j].get_indexer(pd.Index(column, dtype=object)) if is_text else column
            )
        keys[np.isnan(keys)] = _MISSING
        return keys, np.column_stack([block.weights, (block.weights / total) ** 2])

    def grouped(tallies: Iterable[gather.Tally | None]) -> gather.Tally | None:
        return gather.grouped(tallies, most)

    if (found := dataset.reduce(keyed, grouped, block_rows(len(dataset.names)))) is None:
        return None
    columns = (
        levels[j].to_numpy()[keys.astype(int)]
        if j in levels
        else np.where(keys > _MISSING, keys, np.nan)
        for j, keys in enumerate(found[0].T)
    )

    def refilled(table: Table) -> Table:
        return Table(
            [next(columns) for _ in table.names], table.names, categoricals=table.categoricals
        )

    table = refilled(example)
    known = {role: refilled(x) if isinstance(x, Table) else x for role, x in example.known.items()}
    unweighted = extremes.take(extremes.weights == 0).table
    table = Table.stacked([replace(table, known=known), unweighted])
    sums, squares = np.pad(found[1], ((0, len(unweighted)), (0, 0))).T
    return WeightedRows(
        table, sums, dataset.meaning, np.arange(len(sums)), total * np.sqrt(squares)
    )
