"""A user's table that is read block by block, from memory, a memory map or Dask."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rbbm.families.table import Table, table_of
from rbbm.kernels.checks import Array, as_float64
from rbbm.kernels.frames import as_pandas, frame_labels, is_dask, is_dask_frame, is_pandas
from rbbm.kernels.labelled import masked_as_nan
from rbbm.kernels.rows import BLOCK_VALUES, Rows, Source
from rbbm.kernels.sources import table_source
from rbbm.kernels.weights import Weights

T = TypeVar("T")

_MOST_BLOCK_ROWS = 2**15  # encoding makes several copies, which should stay in the cache
_LEAST_BLOCK_ROWS = 256  # which pay for the Python that each column costs
_BLOCK_COST = 400_000_000  # multiply-adds: some 50 ms, so that Ctrl-C need not wait


class Part(NamedTuple):
    """Some of the rows, with their places in the whole."""

    table: Table
    weights: Array
    places: NDArray[np.intp]

    def take(self, rows: NDArray[Any]) -> "Part":
        return Part(self.table.take(rows), self.weights[rows], self.places[rows])


def stacked(parts: Iterable[Part]) -> Part:
    tables, weights, places = zip(*parts, strict=True)
    return Part(Table.stacked(tables), np.concatenate(weights), np.concatenate(places))


def added(lists: Iterable[list[Any]]) -> list[Any]:
    return reduce(lambda a, b: [x + y for x, y in zip(a, b, strict=True)], lists)


def is_flat(X: Any) -> bool:
    """Whether X has one dimension. Dask's is not computed to find that out."""
    X = as_pandas(X)
    return bool((X if is_divisible(X) else np.asarray(X)).ndim == 1)


def is_divisible(X: Any) -> bool:
    """Whether a block of X's rows can be read by itself."""
    return (isinstance(X, np.ndarray) or is_pandas(X) or is_dask(X)) and X.ndim in (1, 2)


def block_rows(width: int, row_cost: int = 1) -> int:
    return max(
        min(_MOST_BLOCK_ROWS, BLOCK_VALUES // width, _BLOCK_COST // row_cost), _LEAST_BLOCK_ROWS
    )


@dataclass(frozen=True, eq=False)
class _Layout:
    """What makes a ``Table`` of a block. It holds no row, so it can be sent to Dask's workers."""

    names: tuple[Hashable, ...]
    common: Mapping[str, Any]  # what is known alike for every row
    labels: Mapping[str, tuple[Hashable, ...] | None]  # the columns of what each row has its own of

    def table(self, rows: Rows) -> Table:
        import pandas as pd

        table, known = table_of(rows.X), dict(self.common)
        for role, given in rows.beside.items():
            own = table_of(given, role)
            known[role] = Table(own.columns, self.labels[role] or own.names)
        places = pd.RangeIndex(rows.first_row, rows.first_row + len(table))
        return Table(
            table.columns, self.names, places if table.index is None else table.index, known
        )

    def results(self, work: Callable[[Part], T], every_row: bool, rows: Rows) -> list[T]:
        """``work`` on every row, or else on those of positive weight, unless there are none."""
        table = self.table(rows)
        weights = np.ones(len(table)) if rows.weights is None else as_float64(rows.weights)
        part = Part(table, weights, np.arange(rows.first_row, rows.first_row + len(table)))
        if every_row or weights.all():
            return [work(part)]
        return [work(part.take(np.flatnonzero(weights)))] if weights.any() else []


def _folded(fold: Callable[[Iterable[T]], T], lists: Iterable[list[T]]) -> list[T]:
    results = chain.from_iterable(lists)
    return next(([fold(chain([first], results))] for first in results), [])


@dataclass(frozen=True, eq=False)
class Blocks:
    source: Source
    _layout: _Layout

    @classmethod
    def of(
        cls,
        X: Any,
        weights: Weights,
        known: Mapping[str, Any],
        n_threads: int | None,
    ) -> "Blocks":
        """X must be divisible."""
        known = {role: as_pandas(given) for role, given in known.items() if given is not None}
        own = {role: given for role, given in known.items() if _has_many_rows(given)}
        own = {
            role: given if is_divisible(given) else np.asarray(masked_as_nan(given))
            for role, given in own.items()
        }
        if is_pandas(X):
            for name, given in (*own.items(), (weights.name, weights.values)):
                Table([X], (), X.index).check_order(given, name)
        source = table_source(X, weights, own, n_threads)
        label = X.name if X.ndim == 1 and (is_pandas(X) or is_dask_frame(X)) else None
        names = frame_labels(X) or (tuple(range(source.shape[1])) if label is None else (label,))
        common = {role: given for role, given in known.items() if role not in own}
        labels = {role: frame_labels(given) for role, given in own.items()}
        return cls(source, _Layout(names, common, labels))

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self._layout.names

    def named(self, names: tuple[Hashable, ...]) -> "Blocks":
        return replace(self, _layout=replace(self._layout, names=names))

    def reduce(
        self,
        work: Callable[[Part], T],
        fold: Callable[[Iterable[T]], T],
        size: int,
        every_row: bool = False,
    ) -> T:
        """``work`` on each block of ``size`` rows, folded in order.

        Rows of weight 0 are left out, unless ``every_row`` is wanted. ``fold`` also gets its own
        results, and must not change what it is given.
        """
        on_block = partial(self._layout.results, work, every_row)
        return self.source.reduce(
            lambda rows: _folded(fold, rows.pieces(on_block, size)),
            lambda *lists: _folded(fold, lists),
        )[0]

    def per_row(
        self, work: Callable[[Table], Any], columns: tuple[int, ...], dtype: DTypeLike, size: int
    ) -> NDArray[Any]:
        """``work`` on each block, stacked. It is lazy where the source is Dask's."""
        layout = self._layout

        def on_part(rows: Rows) -> NDArray[Any]:
            out, start = np.empty((len(rows.X), *columns), dtype), 0
            for block in rows.pieces(lambda piece: work(layout.table(piece)), size):
                out[start : (start := start + len(block))] = block
            return out

        return self.source.per_row(on_part, columns, dtype)


def _has_many_rows(given: Any) -> bool:
    return is_dask_frame(given) or np.shape(given)[:1] not in ((), (1,))
