"""What differs between data that are held and data that are streamed: surrogates, and the gap."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from rbbm._progress import Report
from rbbm.annealing import stream_gap
from rbbm.annealing.cells import MAX_CELL_DIMENSION, Cells, finest_cells
from rbbm.annealing.data import SearchData
from rbbm.annealing.gap import MAX_PROVEN_DIMENSION
from rbbm.annealing.search import Search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.stream import SAMPLE_ROWS, draw_sample
from rbbm.annealing.summary import CellSummary, TooCoarseError
from rbbm.annealing.surrogates import (
    SampleSurrogate,
    StreamSummarySurrogate,
    SummarySurrogate,
    Surrogate,
)

T = TypeVar("T")

# From these numbers of distinct rows on, a summary or a sample of held data saves time.
LEAST_SUMMARISED = 20_000
_LEAST_SAMPLED = 2 * SAMPLE_ROWS
# The finest grid is made coarser, again and again, until it has at most this many cells.
_MOST_COARSEST_CELLS = 1024
# A grid whose summary could have more points than this is not searched.
_MOST_SUMMARY_POINTS = 2**17
# The side of the finest cells is chosen on at most this many of the held rows.
_ROWS_TO_CHOOSE_A_GRID = 2**15


class Strategy(ABC):
    """How the ``data`` are searched, and how the gap of a fit to them is found.

    The search runs on a summary by cells if there is one that is fine enough for the kernels.
    Otherwise it runs on a random sample, or on the data themselves.
    """

    def __init__(self, data: SearchData) -> None:
        self.data = data

    @abstractmethod
    def _finest_cells(self) -> Cells | None:
        """The cells of the finest grid, or None if the data are not to be summarised."""

    @abstractmethod
    def _surrogate_for(self, summary: CellSummary) -> Surrogate:
        """The surrogate that searches this summary."""

    @abstractmethod
    def _surrogate_without_summary(self, search: Search) -> Surrogate:
        """A random sample, or the data themselves."""

    @abstractmethod
    def with_gap(self, search: Search, fit: SphericalFit) -> tuple[SphericalFit, float]:
        """The fit, which the search for its gap may have improved, and that gap."""

    @abstractmethod
    def gap_is_proven(self, beta: float) -> bool:
        """Whether ``with_gap`` gives an upper bound at this β, and not an estimate."""

    @cached_property
    def grids(self) -> list[Cells]:
        """The cells of each grid, from coarse to fine."""
        finest = self._finest_cells()
        if finest is None:
            return []
        grids = [finest]
        while len(grids[0]) > _MOST_COARSEST_CELLS:
            grids.insert(0, grids[0].coarser())
        return grids

    def run(self, search: Search, job: Callable[[Surrogate], T]) -> T:
        """The result of ``job`` on the best surrogate for this search."""
        # A cell has up to 2d points, and a summary must at least halve the number of rows.
        most_points = min(self.data.source.shape[0] // 2, _MOST_SUMMARY_POINTS)
        grids = [cells for cells in self.grids if 2 * self.data.d * len(cells) <= most_points]
        if grids:
            with suppress(TooCoarseError):
                return job(self._surrogate_for(CellSummary(grids, self.data)))
        return job(self._surrogate_without_summary(search))

    def fit(
        self,
        search: Search,
        find: Callable[[Search], SphericalFit],
        adjust_beta: bool,
        report: Report,
    ) -> SphericalFit:
        """The fit that ``find`` reaches on a surrogate, carried over to the data."""

        def job(surrogate: Surrogate) -> tuple[Surrogate, SphericalFit]:
            return surrogate, surrogate.completed(search, find(search.on(surrogate.data)))

        surrogate, fit = self.run(search, job)
        return surrogate.refined(search, fit, adjust_beta, report)


class HeldStrategy(Strategy):
    """For data in memory, which need a surrogate only to save time."""

    def _finest_cells(self) -> Cells | None:
        data, X = self.data, self.data.rows.X
        if data.d > MAX_CELL_DIMENSION or len(X) < LEAST_SUMMARISED:
            return None
        stride = 1 + len(X) // _ROWS_TO_CHOOSE_A_GRID
        return finest_cells(data.source, X[::stride], data.magnitude)

    def _surrogate_for(self, summary: CellSummary) -> Surrogate:
        return SummarySurrogate(summary)

    def _surrogate_without_summary(self, search: Search) -> Surrogate:
        data = search.data
        # Only the choice of β and of the clusters takes long enough for a sample to be worth it.
        if search.parsimonious and len(data.rows) >= _LEAST_SAMPLED:
            sample = draw_sample(data.source, data.extent, SAMPLE_ROWS, data.n)
            return SampleSurrogate(SearchData(sample))
        return Surrogate(data)

    def with_gap(self, search: Search, fit: SphericalFit) -> tuple[SphericalFit, float]:
        return search.with_gap(fit)

    def gap_is_proven(self, beta: float) -> bool:
        return self.data.d <= MAX_PROVEN_DIMENSION


class StreamedStrategy(Strategy):
    """For data that are read again for each pass, and so are never searched directly."""

    def _finest_cells(self) -> Cells | None:
        data = self.data
        if data.d > MAX_CELL_DIMENSION:
            return None
        return finest_cells(data.read(), data.rows.X, data.magnitude)

    def _surrogate_for(self, summary: CellSummary) -> Surrogate:
        return StreamSummarySurrogate(summary, self.data, self.grids)

    def _surrogate_without_summary(self, search: Search) -> Surrogate:
        return SampleSurrogate(self.data.in_memory)

    def with_gap(self, search: Search, fit: SphericalFit) -> tuple[SphericalFit, float]:
        if self.gap_is_proven(fit.beta):
            return fit, stream_gap.bound(self.data, self.grids, fit.mixture)
        return fit, stream_gap.estimate(self.data, fit.mixture)

    def gap_is_proven(self, beta: float) -> bool:
        return bool(self.grids) and stream_gap.can_bound(self.grids[-1], beta)
