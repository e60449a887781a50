"""A Dask array as a source of rows: the work goes to the chunks, and its results are merged there.

Each pass is one graph of pure tasks, so the scheduler redoes whatever a lost worker held. The
graph fixes the order of the merges, so which worker does what cannot change a bit.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from numpy.typing import DTypeLike, NDArray

from rbbm.kernels.checks import check_length, check_numbers, check_real, check_rows
from rbbm.kernels.frames import is_dask, is_dask_frame
from rbbm.kernels.rows import Rows
from rbbm.kernels.weights import Weights

T = TypeVar("T")

_FAN_IN = 8


def _on_chunk(
    work: Callable[[Rows], T],
    total: float,
    n_threads: int,
    is_table: bool,
    weights_name: str,
    first_row: int,
    chunks: Mapping[str, Any],
    shapes: Mapping[str, tuple[int, ...]],
) -> T:
    for name, chunk in chunks.items():
        if np.shape(chunk) != shapes[name]:
            raise ValueError(
                f"the chunk of {name} at row {first_row} has the shape {np.shape(chunk)}, but its "
                f"Dask array declares {shapes[name]}: give map_blocks the chunks that it makes"
            )
    beside = dict(chunks)
    X, weights = beside.pop("X"), None
    if weights_name in beside:
        weights = check_numbers(beside.pop(weights_name), weights_name)
    X = X if is_table else check_numbers(X, "X")
    return work(Rows(X, weights, total, n_threads, first_row, beside))


def _merged(merge: Callable[[T, T], T], *results: T) -> T:
    return functools.reduce(merge, results)


@dataclass(frozen=True, eq=False)
class DaskRows:
    """``chunks`` holds the first row of each, and by name its delayed arrays and their shapes."""

    chunks: list[tuple[int, dict[str, Any], dict[str, tuple[int, ...]]]]
    shape: tuple[int, int]
    total: float
    n_threads: int | None
    is_table: bool  # whose cells need not be numbers
    weights_name: str  # under which the chunks hold any weights

    def _tasks(self, work: Callable[[Rows], Any]) -> list[Any]:
        # Dask runs a task on each core already. The partial keeps Dask from looking into `work`.
        task = functools.partial(
            _on_chunk, work, self.total, self.n_threads or 1, self.is_table, self.weights_name
        )
        run = delayed(task, name=None, pure=False)
        return [run(*chunk) for chunk in self.chunks]

    def reduce(self, work: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        tasks, join = self._tasks(work), delayed(functools.partial(_merged, merge), pure=False)
        while len(tasks) > 1:
            tasks = [join(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
        result: T = tasks[0].compute()
        return result

    def per_row(
        self, work: Callable[[Rows], NDArray[Any]], columns: tuple[int, ...], dtype: DTypeLike
    ) -> NDArray[Any]:
        """A lazy Dask array, with the rows chunked as in X."""
        parts = [
            da.from_delayed(task, (shapes["X"][0], *columns), dtype)
            for task, (_, _, shapes) in zip(self._tasks(work), self.chunks, strict=True)
        ]
        stacked: NDArray[Any] = da.concatenate(parts)
        return stacked


def _with_known_chunks(array: Any) -> Any:
    """After a filter the lengths are unknown. Finding them changes the array, so take a view."""
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _partitions(frame: Any) -> tuple[list[Any], tuple[int, ...]]:
    """Those of a Dask frame or series, and their lengths.

    Dask may fuse partitions in one way for one query and in another way for the next. So the
    lengths are measured on the very partitions that are then read.
    """
    parts = frame.to_delayed()
    return parts, tuple(map(int, compute(*map(delayed(len), parts))))


def as_dask_array(values: Any, name: str) -> Any:
    """A Dask frame or series as an array, with NaN for a missing cell. Others pass unchanged."""
    if not is_dask_frame(values):
        return values
    for label, dtype in values.dtypes.items() if values.ndim == 2 else [(0, values.dtype)]:
        if dtype.kind not in "biuf":
            where = f" in the column {label!r}" * (values.ndim == 2)
            raise ValueError(f"{name} must hold real numbers, not {dtype}{where}")
    parts, lengths = _partitions(values.astype(float))
    width = (len(values.columns),) if values.ndim == 2 else ()
    chunks = [
        da.from_delayed(delayed(np.asarray)(part), (length, *width), float)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(chunks)


def _by_rows(array: Any, lengths: tuple[int, ...]) -> list[Any]:
    return list(np.ravel(array.rechunk((lengths, -1)[: array.ndim]).to_delayed()))


def dask_rows(
    X: Any, weights: Weights, beside: Mapping[str, Any] | None, n_threads: int | None
) -> DaskRows:
    """X is a table if it has a mapping ``beside`` it. ``total`` is left at the number of rows."""
    is_table, others = beside is not None, dict(beside or {})
    if is_table and is_dask_frame(X):  # It keeps its text.
        parts, lengths = _partitions(X)
        widths = {"X": (len(X.columns),) if X.ndim == 2 else ()}
    else:
        if (X := as_dask_array(X, "X")).ndim not in (1, 2):
            raise ValueError(f"X must have one or two dimensions, not shape {X.shape}")
        X = _with_known_chunks(X)
        if not is_table:
            check_real(X, "X")
        X = X[:, None] if X.ndim == 1 else X
        lengths, parts, widths = X.chunks[0], _by_rows(X, X.chunks[0]), {"X": X.shape[1:]}
    n, each = sum(lengths), {"X": parts}
    if not n:
        raise ValueError("X is empty: it has no rows")
    if is_dask(weights.values):
        others[weights.name] = weights.values
    elif weights.values is not None:
        others[weights.name] = check_numbers(weights.values, weights.name)
    for name, given in others.items():
        array = (
            as_dask_array(given, name) if is_dask(given) else da.from_array(np.asanyarray(given))
        )
        array = _with_known_chunks(array)
        if name == weights.name:
            check_real(array, name)
            check_length(array.shape, n, name)
        check_rows(array.shape, n, name)
        each[name], widths[name] = _by_rows(array, lengths), array.shape[1:]
    starts = accumulate(lengths[:-1], initial=0)
    chunks = [
        (start, {name: each[name][i] for name in each}, {name: (m, *widths[name]) for name in each})
        for i, (start, m) in enumerate(zip(starts, lengths, strict=True))
        if m
    ]
    return DaskRows(chunks, (n, math.prod(widths["X"])), n, n_threads, is_table, weights.name)
