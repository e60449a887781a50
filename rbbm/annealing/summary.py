"""Search on something much smaller than the data, and finish on the data.

The surrogate is a summary by cells where one resolves the kernels. Otherwise it is a random
sample. Data that is held needs that only for choosing β and the clusters, which takes longest.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from rbbm._progress import Report
from rbbm.annealing import temperature
from rbbm.annealing.cells import MAX_CELL_DIMENSION, Cells, finest_cells
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.stream import SAMPLE_ROWS, StreamedData, draw_sample
from rbbm.annealing.stream_gap import stream_gap
from rbbm.kernels.checks import Spheres

T = TypeVar("T")

LEAST_SUMMARISED = 20_000  # rows
_LEAST_SAMPLED = 2 * SAMPLE_ROWS  # from here, the search on a sample saves more than it adds
TOLERANCE = 1e-6  # of a mean log-likelihood that is reported from a summary
_FEWEST_CELLS = 512
_MOST_POINTS = 2**17
# The values of β side² at which a side is σ/16 and σ/3.
_VERY_FINE, _FINE = 1 / 512, 1 / 18


class _TooCoarse(ValueError):
    """No grid of an affordable size resolves the kernels."""


class CellSummary(SearchData):
    """Points that stand for the cells of one of ``grids``, which run from coarse to fine.

    It moves on to a finer grid whenever a solver asks for a β at which the present one would show.
    """

    def __init__(self, grids: list[Cells], whole: SearchData) -> None:
        points, shares = grids[0].points()
        super().__init__(points, shares * whole.n, whole.n_threads, n=whole.n)
        self._grids, self._whole = grids, whole
        self.rounding_step, self.min_gain_per_cluster = (
            whole.rounding_step,
            whole.min_gain_per_cluster,
        )

    def _resolves(self, cells: Cells, beta: float) -> bool:
        # The points of a cell miss its fourth moment by side⁴/180, which n samples must not notice.
        # In one dimension, where a path holds the best fits, a finer grid costs little.
        most = min(0.35 if self.d == 1 else 1.0, math.pow(2.5e6 / self.n, 1 / 8))
        return cells.side * math.sqrt(2 * beta) <= most

    def check_resolution(self, beta: float) -> None:
        super().check_resolution(beta)
        if self._resolves(self._grids[0], beta):
            return
        grids = [cells for cells in self._grids if self._resolves(cells, beta)]
        if not grids:
            raise _TooCoarse(f"beta = {beta:.6g} is too high for the summary of X")
        self.__dict__ = vars(CellSummary(grids, self._whole)) | {
            "n_passes": self.n_passes,
            "principal": self.principal,  # it sets the grid of β
        }

    def lack_of_fit(self, mixture: Spheres) -> float:
        return self._grids[0].lack_of_fit(mixture, self.n, self.n_threads)


@dataclass(frozen=True, eq=False)
class Surrogates:
    """A data set and its surrogates."""

    data: SearchData

    @cached_property
    def _grids(self) -> list[Cells]:
        """From coarse to fine."""
        data = self.data
        if isinstance(data, StreamedData):
            grids = [data.cells] if data.cells else []
        elif data.d <= MAX_CELL_DIMENSION and len(data.X) >= LEAST_SUMMARISED:
            grids = [finest_cells(data.source, data.X[:: 1 + len(data.X) // 2**15], data.magnitude)]
        else:
            grids = []
        while grids and len(grids[0]) > 2 * _FEWEST_CELLS:
            grids.insert(0, grids[0].coarser())
        return grids

    def searched(self, search: Search, job: Callable[[Search], T]) -> tuple[Search, T]:
        """``job`` on the best surrogate, and the search that it ran with."""
        most = min(self.data.source.shape[0] // 2, _MOST_POINTS) // (2 * self.data.d)
        if grids := [cells for cells in self._grids if len(cells) <= most]:
            rough = search.on(CellSummary(grids, self.data))
            with suppress(_TooCoarse):
                return rough, job(rough)
        data, rough = self.data, search
        if isinstance(data, StreamedData):
            rough = search.on(data.sample)
        elif search.parsimonious and len(data.X) >= _LEAST_SAMPLED:
            rough = search.on(draw_sample(data.source, data.extent, SAMPLE_ROWS, data.n))
        return rough, job(rough)

    def nearest_to_data(self, beta: float) -> SearchData:
        """For a stream, a summary far finer than the kernels, if there is one; else the data."""
        if isinstance(self.data, StreamedData):
            grids = [cells for cells in self._grids if 2 * self.data.d * len(cells) <= 2**18]
            fine = [cells for cells in grids if beta * cells.side**2 <= _VERY_FINE] or grids[-1:]
            if fine and beta * fine[0].side ** 2 <= _FINE:
                return CellSummary(fine[:1], self.data)
        return self.data

    def refined(
        self, search: Search, rough: Search, fit: SphericalFit, tune: bool, report: Report
    ) -> SphericalFit:
        """The fit that ``rough`` found, as one of ``search``. ``tune`` adjusts its β too."""
        if rough.data is search.data:
            return fit
        if isinstance(rough.data, CellSummary):
            fit = search.solver.solve(fit.mixture)
            fit = temperature.fit_beta(search, fit) if tune else fit
        else:  # a sample misses rare clusters, and structure that only more data pays for
            fit = search.best(fit.mixture)
            fit = temperature.tuned(search, fit, report) if tune else fit
        report(f"refined at {temperature.status(fit)}")
        return fit

    def fitted(
        self, search: Search, job: Callable[[Search], SphericalFit], tune: bool, report: Report
    ) -> SphericalFit:
        """The fit that ``job`` finds, on the data."""

        def proven_job(rough: Search) -> SphericalFit:
            return completed(search, rough, job(rough))

        rough, fit = self.searched(search, proven_job)
        if tune and isinstance(rough.data, CellSummary):  # that takes a dozen passes
            near = search.on(self.nearest_to_data(fit.beta))
            fit = self.refined(near, rough, fit, True, report)
            rough, tune = near, False
        return self.refined(search, rough, fit, tune, report)

    def proven(self, search: Search, fit: SphericalFit) -> tuple[SphericalFit, float]:
        """``search.proven``, but with a gap that holds for the data where that is a stream."""
        if isinstance(self.data, StreamedData):
            return fit, stream_gap(self.data, self._grids, fit.mixture)
        return search.proven(fit)

    def agrees(self, fit: SphericalFit) -> bool:
        """Whether a fit to a summary has the same likelihood on the data, within the tolerance."""
        exact = self.data.first_order(fit.mixture).log_likelihood
        return math.isclose(fit.log_likelihood, exact, rel_tol=0, abs_tol=TOLERANCE)


def completed(search: Search, rough: Search, fit: SphericalFit) -> SphericalFit:
    """With the clusters that only the proof finds, where the data's own gap will not add them."""
    wanted = (
        rough.is_concave
        and isinstance(search.data, StreamedData)
        and isinstance(rough.data, CellSummary)
    )
    return rough.proven(fit)[0] if wanted else fit
