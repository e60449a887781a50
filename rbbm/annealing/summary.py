"""Many rows in few dimensions, summarised by a few weighted points in each cell of a grid."""

import math
from functools import cached_property

import numpy as np

from rbbm.annealing.cells import Cells, cells_of
from rbbm.annealing.data import SearchData
from rbbm.annealing.distinct_rows import DistinctRows, unique_with_inverse
from rbbm.diagnostics import InputError
from rbbm.kernels.checks import Spheres
from rbbm.kernels.critical import PrincipalAxes
from rbbm.kernels.rows import Rows

# The side of a crowded cell, in units of a kernel's σ. At this side a cluster can gain about 1 in
# the total log-likelihood by fitting the summary's own points, and at 2.2 it can gain about 8.
_CROWDED_SIDE = 1.6
_LEAST_ROWS = 10_000  # With fewer distinct rows than this, a summary saves little.


class TooCoarseError(InputError):
    """No grid of an affordable size is fine enough for the kernels."""


class CellSummary(SearchData):
    """Points that stand for the rows of ``whole``, and have its sample size.

    ``grids`` run from coarse to fine. The summary starts on the coarsest, and replaces its ``rows``
    by those of a finer grid whenever the search asks for kernels that are too narrow for the cells.
    """

    can_be_summarised = False

    def __init__(self, grids: list[Cells], whole: SearchData) -> None:
        super().__init__(_points_of(grids[0], whole))
        self._grids, self._whole = grids, whole
        self._cells, self._coarsest_rows = grids[0], self.rows
        self.min_gain_per_cluster = whole.min_gain_per_cluster

    @property
    def rounding_step(self) -> float:
        return self._whole.rounding_step

    @cached_property
    def principal(self) -> PrincipalAxes:
        """These set the values of β that are tried, so they must not change with the grid."""
        return SearchData(self._coarsest_rows).principal

    def lack_of_fit(self, mixture: Spheres) -> float:
        return self._cells.lack_of_fit(mixture, self.n, self.n_threads)

    def require_resolution(self, beta: float) -> None:
        super().require_resolution(beta)
        if self._resolves(self._cells, beta):
            return
        for cells in self._grids:
            if self._resolves(cells, beta):
                self._cells, self.rows = cells, _points_of(cells, self._whole)
                return
        raise TooCoarseError(f"beta = {beta:.6g} is too high for the summary of X")

    def _resolves(self, cells: Cells, beta: float) -> bool:
        """Whether the side of a cell is small enough, in units of a kernel's σ."""
        # In one dimension a path holds the best fits, and a finer grid costs little.
        for_kernels = 0.35 if self.d == 1 else 1.0
        # The points of a cell miss its fourth moment by side⁴/180, which n samples must not detect.
        for_sample_size = math.pow(2.5e6 / self.n, 1 / 8)
        return cells.side * math.sqrt(2 * beta) <= min(for_kernels, for_sample_size)


def _points_of(cells: Cells, whole: SearchData) -> DistinctRows:
    points, shares = cells.points()
    return DistinctRows.of(points, shares * whole.n, whole.n_threads, whole.n)


class CrowdedCellSummary(SearchData):
    """The rows of ``whole``, with a few points in the place of each crowded cell, for one β.

    Rows in the other cells stay as they are, so it serves in more dimensions than ``CellSummary``.
    """

    def __init__(self, rows: DistinctRows, whole: SearchData) -> None:
        super().__init__(rows)
        self._whole = whole

    @property
    def rounding_step(self) -> float:
        return self._whole.rounding_step


def hessian_cost(data: SearchData, mixture: Spheres) -> int:
    """The rows times the squared parameters, by which to judge whether a summary is needed."""
    return len(data.rows) * (len(mixture) * (1 + data.d)) ** 2


def summarised(data: SearchData, beta: float) -> SearchData:
    """A summary for kernels of about this β if it halves the rows, and otherwise ``data``."""
    if not data.can_be_summarised or len(data.rows) < _LEAST_ROWS:
        return data
    rows, side = data.rows, _CROWDED_SIDE / math.sqrt(2 * beta)
    _, cell_of_row = unique_with_inverse(np.floor(rows.X / side))
    sizes, points_per_cell = np.bincount(cell_of_row), 2 * data.d
    if np.minimum(sizes, points_per_cell).sum() > len(rows) / 2:
        return data
    is_crowded = sizes[cell_of_row] > points_per_cell
    crowded = Rows(rows.X[is_crowded], rows.counts[is_crowded], 1.0, data.n_threads)
    cells = cells_of(crowded, side, len(sizes))
    assert cells is not None
    points, shares = cells.points()
    X = np.vstack([points, rows.X[~is_crowded]])
    counts = np.concatenate([shares * rows.counts[is_crowded].sum(), rows.counts[~is_crowded]])
    return CrowdedCellSummary(DistinctRows.of(X, counts, data.n_threads, data.n), data)
