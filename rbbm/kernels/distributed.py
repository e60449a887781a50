"""A Dask array as a source of rows: the work goes to the chunks, and its results are merged there.

Each pass is one graph of pure tasks, so the scheduler redoes whatever a lost worker held. The
graph fixes the order of the merges, so which worker does what cannot change a bit.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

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

_FAN_IN = 8  # Each task of the tree of merges takes this many results.


class _Chunk(NamedTuple):
    """A run of rows. X, any weights and whatever lies beside them each have their name."""

    first_row: int
    arrays: dict[str, Any]  # They are delayed.
    shapes: dict[str, tuple[int, ...]]  # These are the shapes that Dask declares for them.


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
    """On a worker: check one chunk's arrays, and do the ``work`` on them."""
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
    """A ``Source`` whose parts are Dask's chunks."""

    chunks: list[_Chunk]
    shape: tuple[int, int]
    total: float
    n_threads: int | None
    is_table: bool  # A table's cells need not be numbers.
    weights_name: str  # The chunks hold any weights under this name.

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
            da.from_delayed(task, (chunk.shapes["X"][0], *columns), dtype)
            for task, chunk in zip(self._tasks(work), self.chunks, strict=True)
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
    dtypes = values.dtypes.items() if values.ndim == 2 else [(0, values.dtype)]
    for label, dtype in dtypes:
        if dtype.kind not in "biuf":
            where = f" in the column {label!r}" if values.ndim == 2 else ""
            raise ValueError(f"{name} must hold real numbers, not {dtype}{where}")
    parts, lengths = _partitions(values.astype(float))
    width = (len(values.columns),) if values.ndim == 2 else ()
    chunks = [
        da.from_delayed(delayed(np.asarray)(part), (length, *width), float)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(chunks)


def _by_rows(array: Any, lengths: tuple[int, ...]) -> list[Any]:
    """The array as delayed runs of rows of these lengths, each with all the columns."""
    return list(np.ravel(array.rechunk((lengths, -1)[: array.ndim]).to_delayed()))


def _parts_of(X: Any, is_table: bool) -> tuple[list[Any], tuple[int, ...], tuple[int, ...]]:
    """X as delayed runs of rows, with their lengths, and the shape of one row."""
    if is_table and is_dask_frame(X):  # It stays a frame, and so keeps its text.
        parts, lengths = _partitions(X)
        return parts, lengths, (len(X.columns),) if X.ndim == 2 else ()
    X = as_dask_array(X, "X")
    if X.ndim not in (1, 2):
        raise ValueError(f"X must have one or two dimensions, not shape {X.shape}")
    X = _with_known_chunks(X)
    if not is_table:
        check_real(X, "X")
    if X.ndim == 1:
        X = X[:, None]
    return _by_rows(X, X.chunks[0]), X.chunks[0], X.shape[1:]


def dask_rows(
    X: Any, weights: Weights, beside: Mapping[str, Any] | None, n_threads: int | None
) -> DaskRows:
    """X as a source, with its weights and the arrays ``beside`` it cut into the same runs of rows.

    X is a table if ``beside`` is not None. The source's ``total`` is left at the number of rows.
    """
    is_table, others = beside is not None, dict(beside or {})
    parts_of_x, lengths, row_shape = _parts_of(X, is_table)
    n = sum(lengths)
    if not n:
        raise ValueError("X is empty: it has no rows")
    if is_dask(weights.values):
        others[weights.name] = weights.values
    elif weights.values is not None:
        others[weights.name] = check_numbers(weights.values, weights.name)

    parts, row_shapes = {"X": parts_of_x}, {"X": row_shape}
    for name, given in others.items():
        if is_dask(given):
            array = _with_known_chunks(as_dask_array(given, name))
        else:
            array = da.from_array(np.asanyarray(given))
        if name == weights.name:
            check_real(array, name)
            check_length(array.shape, n, name)
        check_rows(array.shape, n, name)
        parts[name], row_shapes[name] = _by_rows(array, lengths), array.shape[1:]

    chunks, first_row = [], 0
    for i, length in enumerate(lengths):
        if length:
            arrays = {name: own[i] for name, own in parts.items()}
            shapes = {name: (length, *own) for name, own in row_shapes.items()}
            chunks.append(_Chunk(first_row, arrays, shapes))
        first_row += length
    return DaskRows(chunks, (n, math.prod(row_shape)), n, n_threads, is_table, weights.name)
