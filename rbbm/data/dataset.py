"""The ``Dataset``: a user's rows with their weights, held in memory or read block by block."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rbbm.data.table import Table, column_names, readable, table_of
from rbbm.kernels import gather
from rbbm.kernels.checks import Array, as_float64, check_samples
from rbbm.kernels.frames import as_pandas, frame_labels, is_dask, is_dask_frame, is_pandas
from rbbm.kernels.labelled import Labels, column_labels
from rbbm.kernels.rows import BLOCK_VALUES, Rows, Source
from rbbm.kernels.sources import table_source, weight_sums, weighted_source
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Meaning, Weights, WeightSums

T = TypeVar("T")

Known = Mapping[str, Any]
"""What is known beside the cells, by its role: "trials", "exposure", "stderr" or "labels"."""

_MOST_BLOCK_ROWS = 2**15  # Encoding makes several copies, which should stay in the cache.
_LEAST_BLOCK_ROWS = 256  # These pay for the Python that each column costs.
_BLOCK_COST = 400_000_000  # Multiply-adds that take some 50 ms, so that Ctrl-C need not wait.


class RowLimit(NamedTuple):
    """A number of rows that falls as they get wider: cells / width, from ``least`` to ``most``."""

    least: int
    most: int
    cells: int

    def at(self, width: int) -> int:
        return min(max(self.cells // width, self.least), self.most)


# A search takes about a dozen times the memory of its rows.
HELD = RowLimit(2**14, 2**19, 2**23)  # Up to this many rows are held in memory.
SAMPLED = RowLimit(2**13, 2**14, 2**20)  # Of more, a sample of this size is searched.


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Rows in memory with their checked weights: all of a data set, a block, or a sample."""

    table: Table
    weights: Array
    meaning: Meaning
    places: NDArray[np.intp]  # The position of each row in the data set.
    norms: Array | None = None  # Where a row stands for several, the norm of their weights.

    @property
    def counts(self) -> Array:
        """The weights for counting rows in a table or a figure. Design weights get a mean of 1."""
        if self.meaning is Meaning.DESIGN:
            return np.asarray(self.weights / self.weights[self.weights > 0].mean())
        return self.weights

    def take(self, rows: NDArray[Any]) -> "WeightedRows":
        return WeightedRows(
            self.table.take(rows), self.weights[rows], self.meaning, self.places[rows]
        )

    def drawn(self, unit: float) -> "WeightedRows":
        """Those of a block that are in a sample which takes one row for each ``unit`` of weight.

        A row's position fixes its luck, so the sample does not depend on the blocks.
        """
        some = self.take(gather.drawn(int(self.places[0]), self.weights / unit))
        return replace(some, weights=np.maximum(some.weights, unit))


def stacked(blocks: Iterable[WeightedRows]) -> WeightedRows:
    each = list(blocks)
    return WeightedRows(
        Table.stacked([block.table for block in each]),
        np.concatenate([block.weights for block in each]),
        each[0].meaning,
        np.concatenate([block.places for block in each]),
    )


def added(lists: Iterable[list[Any]]) -> list[Any]:
    """The fold for results that are lists of sums."""
    return reduce(lambda a, b: [x + y for x, y in zip(a, b, strict=True)], lists)


def block_rows(width: int, row_cost: int = 1) -> int:
    """The rows of a block, if each has so many numbers and takes so many multiply-adds."""
    affordable = min(_MOST_BLOCK_ROWS, BLOCK_VALUES // width, _BLOCK_COST // row_cost)
    return max(affordable, _LEAST_BLOCK_ROWS)


@dataclass(frozen=True, eq=False)
class _BlockReader:
    """What makes a ``Table`` of a block. It holds no row, so it can be sent to Dask's workers."""

    names: tuple[Hashable, ...]
    common: Known  # What is known alike for every row.
    labels: Mapping[str, tuple[Hashable, ...] | None]  # The columns of what differs between rows.

    def table(self, rows: Rows) -> Table:
        import pandas as pd

        table, known = table_of(rows.X), dict(self.common)
        for role, given in rows.beside.items():
            own = table_of(given, role)
            known[role] = Table(own.columns, self.labels[role] or own.names)
        index = table.index
        if index is None:
            index = pd.RangeIndex(rows.first_row, rows.first_row + len(table))
        return replace(table, names=self.names, index=index, known=known)

    def results(
        self, work: Callable[[WeightedRows], T], meaning: Meaning, every_row: bool, rows: Rows
    ) -> list[T]:
        """``work`` on every row, or else on those of positive weight, unless there are none."""
        table = self.table(rows)
        weights = np.ones(len(table)) if rows.weights is None else as_float64(rows.weights)
        block = WeightedRows(table, weights, meaning, rows.first_row + np.arange(len(table)))
        if every_row or weights.all():
            return [work(block)]
        return [work(block.take(np.flatnonzero(weights)))] if weights.any() else []


def _folded(fold: Callable[[Iterable[T]], T], lists: Iterable[list[T]]) -> list[T]:
    """A list of the one result of folding all the items, or an empty list if there are none."""
    items = chain.from_iterable(lists)
    first = list(islice(items, 1))
    return [fold(chain(first, items))] if first else []


def _has_many_rows(given: Any) -> bool:
    return is_dask_frame(given) or np.shape(given)[:1] not in ((), (1,))


@dataclass(frozen=True, eq=False)
class Dataset:
    """X is read when it is first needed: once as a ``whole``, or by ``reduce`` for each pass."""

    X: Any  # An array, or a frame or series of pandas or Dask.
    weights: Weights
    n_threads: int | None
    names: tuple[Hashable, ...]
    named: bool  # Whether the names are a frame's, and not positions.
    known: Known = field(default_factory=dict)
    numbers_only: bool = False  # Whether text and missing cells are refused, as in annealing.

    @cached_property
    def source(self) -> Source:
        """The rows and the checked weights, where they lie."""
        # An array in memory was checked by ``prepare_numbers``. Dask's chunks are checked as read.
        if self.numbers_only and is_dask(self.X):
            return weighted_source(self.X, self.weights, self.n_threads)
        own = {role: readable(x, role) for role, x in self.known.items() if _has_many_rows(x)}
        if is_pandas(self.X):
            for name, given in (*own.items(), (self.weights.name, self.weights.values)):
                Table([self.X], (), self.X.index).check_order(given, name)
        return table_source(self.X, self.weights, own, self.n_threads)

    @cached_property
    def _weight_sums(self) -> WeightSums:
        return weight_sums(self.source, self.weights)

    @property
    def meaning(self) -> Meaning:
        """What the weights are."""
        return self.weights.meaning(self._weight_sums)

    @property
    def n(self) -> float:
        """The number of rows that the weights stand for."""
        return self._weight_sums.size(self.meaning)

    @property
    def n_rows(self) -> int:
        return self.source.shape[0] if is_dask(self.X) else len(self.X)

    @property
    def labels(self) -> Labels:
        """The names of the columns, if they are a frame's."""
        return self.names if self.named else None

    @property
    def is_small(self) -> bool:
        """Whether a fit can hold all the rows in memory."""
        return self.n_rows <= HELD.at(len(self.names))

    @cached_property
    def whole(self) -> WeightedRows:
        table = replace(table_of(self.X, **self.known), names=self.names)
        weights = self.weights.checked(len(table))
        table.check_order(self.weights.values, self.weights.name)
        meaning = self.weights.meaning(WeightSums.of(weights))
        return WeightedRows(table, weights, meaning, np.arange(len(table)))

    def sample(self) -> WeightedRows:
        """All the rows if they are few, or else a sample in which a weight counts the draws."""
        if self.is_small:
            return self.whole
        unit = self.source.total / SAMPLED.at(len(self.names))
        size = block_rows(len(self.names))
        rows = self.reduce(lambda block: block.drawn(unit), stacked, size, every_row=True)
        return replace(rows, weights=rows.weights / unit, meaning=Meaning.FRACTIONS)

    @cached_property
    def _reader(self) -> _BlockReader:
        common = {role: x for role, x in self.known.items() if not _has_many_rows(x)}
        labels = {role: frame_labels(x) for role, x in self.known.items() if role not in common}
        return _BlockReader(self.names, common, labels)

    def reduce(
        self,
        work: Callable[[WeightedRows], T],
        fold: Callable[[Iterable[T]], T],
        size: int,
        every_row: bool = False,
    ) -> T:
        """One pass: ``work`` on each block of ``size`` rows, with the results folded in order.

        Rows of weight 0 are left out, unless ``every_row`` is wanted. ``fold`` also gets its own
        results, and must not change what it is given.
        """
        on_block = partial(self._reader.results, work, self.meaning, every_row)
        return self.source.reduce(
            lambda rows: _folded(fold, rows.pieces(on_block, size)),
            lambda *lists: _folded(fold, lists),
        )[0]

    def per_row(
        self, work: Callable[[Table], Any], columns: tuple[int, ...], dtype: DTypeLike, size: int
    ) -> NDArray[Any]:
        """``work`` on each block of ``size`` rows, stacked. It is lazy where X is Dask's."""
        reader = self._reader

        def on_part(rows: Rows) -> NDArray[Any]:
            out, start = np.empty((len(rows.X), *columns), dtype), 0
            for block in rows.pieces(lambda piece: work(reader.table(piece)), size):
                out[start : start + len(block)] = block
                start += len(block)
            return out

        return self.source.per_row(on_part, columns, dtype)


def prepare(
    X: ArrayLike,
    weights: Weights | None = None,
    known: Known | None = None,
    n_threads: int | None = None,
) -> Dataset:
    """The data set of a table, which may have text and missing cells."""
    table = readable(X)
    given = {role: as_pandas(x) for role, x in (known or {}).items() if x is not None}
    names, named = column_names(table), column_labels(table) is not None
    return Dataset(table, weights or Weights(), check_threads(n_threads), names, named, given)


def prepare_numbers(X: ArrayLike, weights: Weights, n_threads: int | None = None) -> Dataset:
    """The data set of complete rows of numbers, whose ``source`` the spherical kernels can read.

    A frame's labels are names even if they are 0, 1, 2, …, so that swapped columns are noticed.
    """
    numbers: Any = X
    if not is_dask(X):
        numbers = check_samples(X)
    elif not is_dask_frame(X) and np.isnan(numbers.size):
        numbers = numbers.copy().compute_chunk_sizes()  # A filter leaves the shape unknown.
    labels = frame_labels(X)
    names, named = labels or column_names(numbers), labels is not None
    return Dataset(numbers, weights, check_threads(n_threads), names, named, numbers_only=True)
