"""The first passes over many rows, after which they are either held or streamed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.families.base import Family
from rbbm.families.table import Table, table_of
from rbbm.kernels import gather
from rbbm.kernels.checks import Array
from rbbm.kernels.frames import as_pandas, is_dask
from rbbm.kernels.weights import Weights, WeightSums
from rbbm.mixture.blocks import Blocks, Part, block_rows, is_divisible, stacked
from rbbm.mixture.limits import check_columns
from rbbm.mixture.sample import RowWeights, Sample, distinct_rows, refuse_other_roles, sample_of
from rbbm.mixture.stream import Stream, stream_of


class _Size(NamedTuple):
    """A number of rows, which falls as they get wider."""

    least: int
    most: int
    values: int

    def of(self, width: int) -> int:
        return min(max(self.values // width, self.least), self.most)


# A search takes about a dozen times the memory of its rows.
HELD = _Size(2**14, 2**17, 2**23)  # rows that are taken as they are
TALLIED = _Size(2**13, 2**18, 2**20)  # distinct rows, among more
SAMPLED = _Size(2**13, 2**14, 2**20)  # rows that are searched, where all are too many
MOST_HELD_CELLS = 2**23  # for what cannot be streamed
_MOST_LEVELS = 256  # of a column, which is more than any family takes for categories
_SHOWS_REPEATS = 0.95  # distinct rows in a sample, where there are few enough of them to tally
_MISSING = float(np.finfo(float).min)  # in a key, which must be finite


class Held(NamedTuple):
    sample: Sample
    table: Table  # which the sample was made of, with these
    weights: RowWeights


def _each_column(table: Table) -> list[NDArray[Any]]:
    beside = (given.columns for given in table.known.values() if isinstance(given, Table))
    return [column for columns in (table.columns, *beside) for column in columns]


def _extreme_rows(column: NDArray[Any]) -> NDArray[np.intp]:
    """The first row with each of the first levels, with no value, with the least and the most."""
    import pandas as pd

    column = column if column.dtype == object else np.ascontiguousarray(column, float)
    for cells in column[: 4 * _MOST_LEVELS], column:
        firsts = np.flatnonzero(~pd.Series(cells, dtype=cells.dtype, copy=False).duplicated())
        if len(firsts) >= _MOST_LEVELS:
            break
    ends = [(gone := pd.isna(column)).argmax()]
    if column.dtype != object:
        ends += [np.where(gone, np.inf, column).argmin(), np.where(gone, -np.inf, column).argmax()]
    return np.append(firsts[:_MOST_LEVELS], ends)


def _extremes(part: Part) -> Part:
    """The rows that show a family what a sample may not: each category, the range, any gaps."""
    numbers = (column for column in part.table.columns if column.dtype != object)
    with np.errstate(all="ignore"):
        columns = [*_each_column(part.table), sum(numbers, np.zeros(len(part.table)))]
    # Rows of weight 0 have extremes of their own, since their categories must be known too.
    kinds = [np.flatnonzero(part.weights > 0), np.flatnonzero(part.weights == 0)]
    found = [rows[_extreme_rows(column[rows])] for rows in kinds if len(rows) for column in columns]
    return part.take(np.unique(np.concatenate(found)))


class _Survey(NamedTuple):
    drawn: list[Part]  # with the weights of all that they stand for
    extremes: Part
    sums: WeightSums

    def merged(self, other: "_Survey") -> "_Survey":
        extremes = _extremes(stacked([self.extremes, other.extremes]))
        return _Survey(self.drawn + other.drawn, extremes, self.sums.merged(other.sums))


def _surveyed(blocks: Blocks, size: int) -> tuple[Part, _Survey]:
    """About ``size`` random rows and the extreme ones, weighted to stand for all."""
    total = blocks.source.total

    def on_block(part: Part) -> _Survey:
        first = int(part.places[0])
        lots = gather.lots(first, int(part.places[-1]) + 1 - first)[part.places - first]
        drawn = part.take(np.flatnonzero(lots < part.weights / (total / size)))
        drawn = drawn._replace(weights=np.maximum(drawn.weights, total / size))
        return _Survey([drawn], _extremes(part), WeightSums.of(part.weights))

    fold = partial(reduce, _Survey.merged)
    survey = blocks.reduce(on_block, fold, block_rows(len(blocks.names)), every_row=True)
    # An extreme row is there for certain, so it stands for itself alone.
    rows = stacked([survey.extremes, *survey.drawn])
    return rows.take(np.unique(rows.places, return_index=True)[1]), survey


def _tallied(
    blocks: Blocks, extreme_rows: Part, capacity: int
) -> tuple[Table, Array, Array] | None:
    """The distinct rows, with the sums and the norms of their weights, if they are few enough.

    Text is keyed by its level.
    """
    import pandas as pd

    total, extremes = blocks.source.total, extreme_rows.take(extreme_rows.weights > 0).table
    levels = {
        j: pd.Index(pd.unique(column), dtype=object)
        for j, column in enumerate(_each_column(extremes))
        if column.dtype == object
    }
    if any(len(known) >= _MOST_LEVELS for known in levels.values()):
        return None

    def keyed(part: Part) -> gather.Table | None:
        keys = np.empty((len(part.table), len(columns := _each_column(part.table))))
        for j, column in enumerate(columns):
            keys[:, j] = (
                levels[j].get_indexer(pd.Index(column, dtype=object)) if j in levels else column
            )
        keys[np.isnan(keys)] = _MISSING
        return keys, np.column_stack([part.weights, (part.weights / total) ** 2])

    def grouped(tables: Iterable[gather.Table | None]) -> gather.Table | None:
        return gather.grouped(tables, capacity)

    if (found := blocks.reduce(keyed, grouped, block_rows(len(blocks.names)))) is None:
        return None
    cells = (
        levels[j].to_numpy()[keys.astype(int)]
        if j in levels
        else np.where(keys > _MISSING, keys, np.nan)
        for j, keys in enumerate(found[0].T)
    )

    def refilled(table: Table) -> Table:
        return Table([next(cells) for _ in table.names], table.names)

    table = refilled(extremes)
    known = {role: refilled(x) if isinstance(x, Table) else x for role, x in extremes.known.items()}
    unweighted = extreme_rows.take(extreme_rows.weights == 0).table
    sums, squares = np.pad(found[1], ((0, len(unweighted)), (0, 0))).T
    return Table.stacked([replace(table, known=known), unweighted]), sums, total * np.sqrt(squares)


def _as_given(family: Family, X: Any, weights: Weights, known: Mapping[str, Any]) -> Held:
    check_columns(len((table := table_of(X, **known)).names))
    checked = RowWeights.of(weights, table)
    return Held(sample_of(family, table, checked), table, checked)


def many_rows(
    X: Any, weights: Weights, known: Mapping[str, Any], n_threads: int | None
) -> Blocks | None:
    """None, if X has few enough rows to be taken as it is."""
    if not is_divisible(X) or not (
        is_dask(X) or len(X) > HELD.of(max(X.size // max(len(X), 1), 1))
    ):
        return None
    blocks = Blocks.of(X, weights, known, n_threads)
    n, d = blocks.source.shape
    return blocks if n > HELD.of(d) else None


def load(
    family: Family,
    X: Any,
    weights: Weights,
    known: Mapping[str, Any],
    n_threads: int | None,
    held_for: str | None = None,
) -> Held | Stream:
    """A ``Stream`` if X has too many distinct rows to hold, unless they are ``held_for`` a task."""
    X = as_pandas(X)
    if (blocks := many_rows(X, weights, known, n_threads)) is None:
        return _as_given(family, X, weights, known)
    n, d = blocks.source.shape
    check_columns(d)
    drawn, survey = _surveyed(blocks, size := SAMPLED.of(d))
    refuse_other_roles(family, drawn.table.known)
    learnt = family.fitted_to(drawn.table, drawn.weights * (size / blocks.source.total))
    width = learnt.kernel(1).n_columns
    if (thinning := size // SAMPLED.of(width)) > 1:  # categories take a column for each answer
        drawn = _surveyed(blocks, size // thinning)[0]
    drawn = drawn.take(np.flatnonzero(drawn.weights))
    values, meaning = learnt.encode(learnt.read(drawn.table)), weights.meaning(survey.sums)
    all_differ = len(distinct_rows(values, drawn.weights)[0]) / len(values)
    stream = partial(stream_of, blocks, learnt, values, drawn, survey.sums, meaning)
    if all_differ < _SHOWS_REPEATS and (
        tally := _tallied(blocks, survey.extremes, TALLIED.of(width))
    ):
        table, summed = tally[0], RowWeights(tally[1], meaning, tally[2])
        try:
            sample = sample_of(family, table, summed)
        except ValueError:
            stream()  # which finds the row, if a cell is at fault
            raise
        return Held(sample, table, summed)
    if not held_for:
        return stream()
    if n * d > MOST_HELD_CELLS:
        raise ValueError(
            f"{held_for} needs the rows in memory, and takes at most {MOST_HELD_CELLS:,} cells "
            f"unless the rows repeat, but X has {n * d:,}: fit a sample of the rows, or leave that "
            "setting out"
        )
    return _as_given(family, X, weights, known)
