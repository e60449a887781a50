"""Weighted samples that are read block by block, wherever they lie."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from numpy.typing import DTypeLike, NDArray

from rbbm.kernels.checks import Array, Numbers, as_float64
from rbbm.kernels.frames import is_pandas
from rbbm.kernels.threads import MIN_ROWS, in_blocks

T = TypeVar("T")

# A block of a pass has sums of its own, so it is larger than the ``BLOCK_COST`` of ``threads.py``.
# This many multiply-adds take 2 ms, against 50 µs to start the block and add its sums.
PASS_BLOCK_COST = 48_000_000
# A block that is not float64 is copied, so it has at most about this many values.
BLOCK_VALUES = 2**18


class Source(Protocol):
    """Samples in one part, as ``Rows``, or in many, as ``DaskRows``."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def total(self) -> float:
        """The sum of the sample weights."""

    @property
    def n_threads(self) -> int | None: ...

    def reduce(self, work: "Callable[[Rows], T]", merge: Callable[[T, T], T]) -> T:
        """``work`` on each part, merged in order. ``merge`` must not change its arguments."""

    def per_row(
        self, work: "Callable[[Rows], NDArray[Any]]", columns: tuple[int, ...], dtype: DTypeLike
    ) -> NDArray[Any]:
        """``work`` on each part, stacked."""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows that the core can read, and their place in a part and in the whole."""

    X: Array
    weights: Array | None
    rows: slice
    first_row: int


@dataclass(frozen=True, eq=False)
class Rows:
    """An array in this process, of any real dtype and layout. It is never copied whole.

    As a part of a larger source, it starts at ``first_row``, and ``total`` is that of the whole.
    A mixture's table may be a frame, or hold text, and has arrays ``beside`` it, such as trials.
    It is read by ``pieces``.
    """

    X: Numbers
    weights: Numbers | None
    total: float
    n_threads: int | None
    first_row: int = 0
    beside: Mapping[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        n_columns = self.X.shape[1] if self.X.ndim > 1 else 1
        return self.X.shape[0], n_columns

    def reduce(self, work: "Callable[[Rows], T]", merge: Callable[[T, T], T]) -> T:
        return work(self)

    def per_row(
        self, work: "Callable[[Rows], NDArray[Any]]", columns: tuple[int, ...], dtype: DTypeLike
    ) -> NDArray[Any]:
        return work(self)

    def pieces(self, work: "Callable[[Rows], T]", size: int) -> Iterator[T]:
        """``work`` on each ``size`` rows in turn, as they are stored."""

        def read(rows: slice) -> T:
            def cut(array: Any) -> Any:
                if array is None:
                    return None
                return array.iloc[rows] if is_pandas(array) else array[rows]

            beside = {role: cut(given) for role, given in self.beside.items()}
            first = self.first_row + rows.start
            return work(Rows(cut(self.X), cut(self.weights), self.total, 1, first, beside))

        return in_blocks(read, len(self.X), size, self.n_threads)

    def blocks(
        self, work: Callable[[Block], T], row_cost: int, min_rows: int = MIN_ROWS
    ) -> Iterator[T]:
        """``work`` on each block in turn, where a row costs ``row_cost`` multiply-adds."""
        n, d = self.shape

        def read(rows: slice) -> T:
            weights = None if self.weights is None else as_float64(self.weights[rows])
            return work(Block(as_float64(self.X[rows]), weights, rows, self.first_row + rows.start))

        most = min(PASS_BLOCK_COST // row_cost, BLOCK_VALUES // d)
        return in_blocks(read, n, max(1, most // min_rows) * min_rows, self.n_threads)
