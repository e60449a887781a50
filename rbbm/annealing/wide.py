"""Data with more columns than rows, searched within the span of its rows.

A mean at a maximum is an average of rows, and spheres look the same in every basis. So n
coordinates are enough, and each of the other dimensions adds log(β/π)/2 to every log density.
"""

import math
from dataclasses import replace

import numpy as np

from rbbm.annealing.data import SearchData
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.rows import Rows

_LEAST_COLUMNS = 64  # with fewer, a matrix of columns by columns costs nothing


class ProjectedData(SearchData):
    """``X`` holds coordinates in an orthonormal basis, and ``d`` stays the number of columns."""

    def __init__(self, whole: SearchData, origin: Array, basis: Array) -> None:
        self._whole, self._origin, self._basis = whole, origin, basis
        self.X, self.counts, self.shares = (whole.X - origin) @ basis, whole.counts, whole.shares
        self.n, self.d, self.n_threads, self.n_passes = whole.n, whole.d, whole.n_threads, 0
        self.is_sample, self.is_distribution = whole.is_sample, whole.is_distribution
        self.source, self.least_share = (
            Rows(self.X, self.shares, 1.0, self.n_threads),
            whole.least_share,
        )
        self.readings, self.rounding_step = whole.readings, whole.rounding_step
        self.magnitude = whole.magnitude

    @property
    def original(self) -> SearchData:
        return self._whole

    def reweighted(self, counts: Array) -> SearchData:
        return ProjectedData(self._whole.reweighted(counts), self._origin, self._basis)

    def to_search_coordinates(self, mixture: Spheres) -> Spheres:
        return replace(mixture, means=(mixture.means - self._origin) @ self._basis)

    def to_user_coordinates(self, mixture: Spheres) -> Spheres:
        return replace(mixture, means=self._origin + mixture.means @ self._basis.T)

    def _unseen(self, mixture: Spheres) -> float:
        return (self.d - self.n_coordinates) / 2 * (math.log(mixture.beta) - math.log(math.pi))

    def first_order(self, mixture: Spheres) -> passes.FirstOrder:
        sums = super().first_order(mixture)
        return sums._replace(log_likelihood=sums.log_likelihood + self._unseen(mixture))

    def second_order(
        self, mixture: Spheres, width: int, negligible: float = 0
    ) -> passes.SecondOrder:
        sums = super().second_order(mixture, width, negligible)
        return sums._replace(log_likelihood=sums.log_likelihood + self._unseen(mixture))

    def log_density(self, mixture: Spheres) -> Array:
        return super().log_density(mixture) + self._unseen(mixture)


def narrowed(data: SearchData) -> SearchData:
    """The data in fewer coordinates, if it is held whole and that saves work."""
    if data.held is not data or len(data.X) == 1 or data.d <= max(len(data.X), _LEAST_COLUMNS):
        return data
    origin = data.shares @ data.X
    return ProjectedData(data, origin, np.linalg.qr((data.X - origin).T).Q)
