"""Something smaller to search in the place of the data, and the way from its fits to the data's.

A search takes thousands of passes. With many rows it therefore runs on a surrogate, and only the
last few steps are taken on the data.
"""

import math

import numpy as np

from rbbm._progress import Report
from rbbm.annealing import temperature
from rbbm.annealing.cells import Cells
from rbbm.annealing.complexity import fitted_nic
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.summary import CellSummary

TOLERANCE = 1e-6  # A mean log-likelihood that is reported from a summary may be off by this much.
_MOST_FINE_POINTS = 2**18
# At these values of β side², the side of a cell is σ/16 and σ/3.
_VERY_FINE, _FINE = 1 / 512, 1 / 18


class Surrogate:
    """The ``data`` on which a search runs. In this class they are the real data themselves.

    In each method, ``search`` is the search on the real data.
    """

    # Whether the real data may support clusters that a search of the surrogate does not find.
    may_miss_clusters = False

    def __init__(self, data: SearchData) -> None:
        self.data = data

    def completed(self, search: Search, fit: SphericalFit) -> SphericalFit:
        """A fit to the surrogate, with any clusters that could not be added after ``refined``."""
        return fit

    def refined(
        self, search: Search, fit: SphericalFit, adjust_beta: bool, report: Report
    ) -> SphericalFit:
        """A fit to the surrogate, carried over to the real data."""
        return fit

    def refined_path(
        self, search: Search, fits: list[SphericalFit], report: Report
    ) -> tuple[SearchData, list[SphericalFit]]:
        """The fits of a path as they are to be reported, and the data to which they belong."""
        return search.data, [self.refined(search, fit, False, report) for fit in fits]

    def data_for_transitions(self, search: Search) -> SearchData:
        """The data on which the transitions of a path are located."""
        return search.data


class SampleSurrogate(Surrogate):
    """A random sample. It misses rare clusters, and those that only more rows would justify."""

    may_miss_clusters = True

    def refined(
        self, search: Search, fit: SphericalFit, adjust_beta: bool, report: Report
    ) -> SphericalFit:
        # Many clusters are searched for as β is adjusted, and far sooner than on all the rows.
        if not adjust_beta or not search.has_many_clusters(fit.mixture):
            fit = search.best(fit.mixture)
        if adjust_beta:
            fit = temperature.fit_beta_and_clusters(search, fit, report)
        report(f"refined at {temperature.status(fit)}")
        return fit


class SummarySurrogate(Surrogate):
    """A summary by cells. It has the same clusters as the data, so a local climb is enough."""

    def refined(
        self, search: Search, fit: SphericalFit, adjust_beta: bool, report: Report
    ) -> SphericalFit:
        fit = search.solver.solve(fit.mixture)
        if adjust_beta:
            fit = temperature.fit_beta(search, fit)
        report(f"refined at {temperature.status(fit)}")
        return fit


class StreamSummarySurrogate(SummarySurrogate):
    """A summary of streamed data. Passes are costly there, so finer ``grids`` save most of them."""

    def __init__(self, data: SearchData, streamed: SearchData, grids: list[Cells]) -> None:
        super().__init__(data)
        self._streamed, self._grids = streamed, grids

    def completed(self, search: Search, fit: SphericalFit) -> SphericalFit:
        """The gap of streamed data adds no clusters, so the gap of the summary must add them."""
        if search.is_concave:
            fit, _ = search.on(self.data).with_gap(fit)
        return fit

    def refined(
        self, search: Search, fit: SphericalFit, adjust_beta: bool, report: Report
    ) -> SphericalFit:
        # Adjusting β takes a dozen passes, so it is done on a fine summary if there is one.
        fine = self._fine_summary(fit.beta) if adjust_beta else None
        if fine is None:
            return super().refined(search, fit, adjust_beta, report)
        fit = super().refined(search.on(fine), fit, True, report)
        return super().refined(search, fit, False, report)

    def refined_path(
        self, search: Search, fits: list[SphericalFit], report: Report
    ) -> tuple[SearchData, list[SphericalFit]]:
        """The fits to a fine summary will do if it agrees with the data at the highest β."""
        fine = self._fine_summary(fits[-1].beta)
        if fine is not None:
            on_fine = search.on(fine)
            approximate = on_fine.solver.evaluated(fits[-1]).log_likelihood
            exact = search.data.first_order(fits[-1].mixture).log_likelihood
            if math.isclose(approximate, exact, rel_tol=0, abs_tol=TOLERANCE):
                return fine, [_on_finer_summary(on_fine, fit) for fit in fits]
        return super().refined_path(search, fits, report)

    def data_for_transitions(self, search: Search) -> SearchData:
        return self.data

    def _fine_summary(self, beta: float) -> CellSummary | None:
        """A summary whose cells are far smaller than the kernels, if one is affordable."""
        d = self._streamed.d
        affordable = [cells for cells in self._grids if 2 * d * len(cells) <= _MOST_FINE_POINTS]
        for cells in affordable:
            if beta * cells.side**2 <= _VERY_FINE:
                return CellSummary([cells], self._streamed)
        if affordable and beta * affordable[-1].side ** 2 <= _FINE:
            return CellSummary([affordable[-1]], self._streamed)
        return None


def _on_finer_summary(search: Search, fit: SphericalFit) -> SphericalFit:
    """A fit to one summary, as a fit to the finer one of ``search``."""
    if search.is_concave and search.data.d == 1:
        # The first summary was fine already, and the likelihood has flat ridges, along which a
        # climb is slow. So the fit stays where it is, provided that it is still a maximum.
        unmoved = search.solver.evaluated(fit)
        nics = [fitted_nic(search.data, unmoved, count_weights) for count_weights in (False, True)]
        if not np.isinf(nics).any():
            return unmoved
    return search.solver.solve(fit.mixture)
