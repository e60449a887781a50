"""Search on something much smaller than the data, and finish on the data.

The stand-in is a summary by cells where one resolves the kernels. Otherwise it is the data itself
if that is held, or a random sample of it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from rbbm._progress import Report
from rbbm.gaussian import temperature
from rbbm.gaussian.cells import MAX_CELL_DIMENSION, Cells, finest_cells
from rbbm.gaussian.data import Data
from rbbm.gaussian.search import Search
from rbbm.gaussian.solver import Fit
from rbbm.gaussian.stream import Stream
from rbbm.gaussian.stream_gap import stream_gap

T = TypeVar("T")

LEAST_SUMMARISED = 20_000  # rows
TOLERANCE = 1e-6  # of a mean log-likelihood that is reported from a summary
_FEWEST_CELLS = 512
_MOST_POINTS = 2**17
# The values of β side² at which a side is σ/16 and σ/8.
_VERY_FINE, _FINE = 1 / 512, 1 / 128


class _TooCoarse(Exception):
    def __init__(self, beta: float) -> None:
        self.beta = beta


def _finest_beta(cells: Cells) -> float:
    """Up to here, a side is at most σ/2.8, σ/2 or σ/1.6 in one, two or three dimensions."""
    return float(cells.keys.shape[1] / 16 / cells.side**2)


class Summary(Data):
    """Points that stand for the cells. They refuse a β at which the grid would show."""

    def __init__(self, cells: Cells, whole: Data) -> None:
        points, shares = cells.points()
        super().__init__(points, shares * whole.n, whole.n_threads, kish=whole.n)
        self.finest_beta, self.rounding_step = _finest_beta(cells), whole.rounding_step

    def check_resolution(self, beta: float) -> None:
        super().check_resolution(beta)
        if beta > self.finest_beta:
            raise _TooCoarse(beta)


@dataclass(frozen=True, eq=False)
class Ladder:
    """A data set and its stand-ins."""

    data: Data

    @cached_property
    def _grids(self) -> list[Cells]:
        """From coarse to fine."""
        data = self.data
        if isinstance(data, Stream):
            grids = [data.cells] if data.cells else []
        elif data.d <= MAX_CELL_DIMENSION and len(data.X) >= LEAST_SUMMARISED:
            grids = [finest_cells(data.source, data.X[:: 1 + len(data.X) // 2**15], data.magnitude)]
        else:
            grids = []
        while grids and len(grids[0]) > 2 * _FEWEST_CELLS:
            grids.insert(0, grids[0].coarser())
        return grids

    def _summaries(self) -> Iterator[Cells]:
        most = min(self.data.source.shape[0] // 2, _MOST_POINTS)
        return (cells for cells in self._grids if 2 * self.data.d * len(cells) <= most)

    def searched(self, search: Search, job: Callable[[Search], T]) -> tuple[Search, T]:
        """``job`` on the smallest stand-in that suffices, and the search that it ran with."""
        needed = 0.0
        for cells in self._summaries():
            if _finest_beta(cells) >= needed:
                rough = search.on(Summary(cells, self.data))
                try:
                    return rough, job(rough)
                except _TooCoarse as refusal:
                    needed = refusal.beta
        rough = search.on(self.data.sample) if isinstance(self.data, Stream) else search
        return rough, job(rough)

    def nearest_to_data(self, beta: float) -> Data:
        """For a stream, a summary far finer than the kernels, if there is one; else the data."""
        if isinstance(self.data, Stream):
            for limit in _VERY_FINE, _FINE:
                for cells in self._grids:
                    if beta * cells.side**2 <= limit and 2 * self.data.d * len(cells) <= 2**18:
                        return Summary(cells, self.data)
        return self.data

    def refined(self, search: Search, rough: Search, fit: Fit, tune: bool, report: Report) -> Fit:
        """The fit that ``rough`` found, as one of ``search``. ``tune`` adjusts its β too."""
        if rough.data is search.data:
            return fit
        if isinstance(rough.data, Summary):
            fit = search.solver.solve(fit.mixture)
            fit = temperature.fit_beta(search, fit) if tune else fit
        else:  # a sample misses rare clusters, and structure that only more data pays for
            fit = search.best(fit.mixture)
            fit = temperature.tuned(search, fit, report) if tune else fit
        report(f"refined at {temperature.status(fit)}")
        return fit

    def fitted(
        self, search: Search, job: Callable[[Search], Fit], tune: bool, report: Report
    ) -> Fit:
        """The fit that ``job`` finds, on the data."""

        def proven_job(rough: Search) -> Fit:
            return completed(search, rough, job(rough))

        rough, fit = self.searched(search, proven_job)
        if tune and isinstance(rough.data, Summary):  # that takes a dozen passes
            near = search.on(self.nearest_to_data(fit.beta))
            fit = self.refined(near, rough, fit, True, report)
            rough, tune = near, False
        return self.refined(search, rough, fit, tune, report)

    def proven(self, search: Search, fit: Fit) -> tuple[Fit, float]:
        """``search.proven``, but with a gap that holds for the data where that is a stream."""
        if isinstance(self.data, Stream):
            return fit, stream_gap(self.data, self._grids, fit.mixture)
        return search.proven(fit)

    def agrees(self, fit: Fit) -> bool:
        """Whether a fit to a summary has the same likelihood on the data, within the tolerance."""
        exact = self.data.first_order(fit.mixture).log_likelihood
        return math.isclose(fit.log_likelihood, exact, rel_tol=0, abs_tol=TOLERANCE)


def completed(search: Search, rough: Search, fit: Fit) -> Fit:
    """With the clusters that only the proof finds, where the data's own gap will not add them."""
    wanted = (
        rough.is_concave and isinstance(search.data, Stream) and isinstance(rough.data, Summary)
    )
    return rough.proven(fit)[0] if wanted else fit
