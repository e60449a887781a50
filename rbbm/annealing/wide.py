"""Data with more columns than rows, searched within the span of the rows.

At a maximum of the likelihood each mean is an average of rows, and a spherical kernel looks the
same in every orthonormal basis. So n coordinates are enough, and each of the other dimensions adds
log(β/π)/2 to every log density.
"""

import math
from dataclasses import replace

import numpy as np

from rbbm.annealing.data import SearchData
from rbbm.annealing.rounding import Rounding
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres

_LEAST_COLUMNS = 64  # With fewer columns, the d × d matrices of a search cost little.


class ProjectedData(SearchData):
    """The rows of ``whole``, as coordinates along the columns of an orthonormal ``basis``."""

    can_be_summarised = False

    def __init__(self, whole: SearchData, origin: Array, basis: Array) -> None:
        super().__init__(replace(whole.rows, X=(whole.rows.X - origin) @ basis))
        self._whole, self._origin, self._basis = whole, origin, basis
        self._magnitude = whole.magnitude

    @property
    def d(self) -> int:
        return self._whole.d

    @property
    def magnitude(self) -> float:
        return self._magnitude

    @property
    def rounding(self) -> Rounding:
        return self._whole.rounding

    def reweighted(self, counts: Array) -> SearchData:
        return ProjectedData(self._whole.reweighted(counts), self._origin, self._basis)

    @property
    def in_user_coordinates(self) -> SearchData:
        return self._whole

    def to_search_coordinates(self, mixture: Spheres) -> Spheres:
        return replace(mixture, means=(mixture.means - self._origin) @ self._basis)

    def to_user_coordinates(self, mixture: Spheres) -> Spheres:
        return replace(mixture, means=self._origin + mixture.means @ self._basis.T)

    def _omitted_term(self, mixture: Spheres) -> float:
        """What the dimensions outside the span add to each log density."""
        return (self.d - self.n_coordinates) / 2 * (math.log(mixture.beta) - math.log(math.pi))

    def first_order(self, mixture: Spheres) -> passes.FirstOrder:
        sums = super().first_order(mixture)
        return sums._replace(log_likelihood=sums.log_likelihood + self._omitted_term(mixture))

    def second_order(
        self, mixture: Spheres, width: int, negligible: float = 0
    ) -> passes.SecondOrder:
        sums = super().second_order(mixture, width, negligible)
        return sums._replace(log_likelihood=sums.log_likelihood + self._omitted_term(mixture))

    def log_density(self, mixture: Spheres) -> Array:
        return super().log_density(mixture) + self._omitted_term(mixture)


def projected_if_wide(held: SearchData) -> SearchData:
    """Data that are held in memory, in fewer coordinates if that saves work."""
    rows = held.rows
    if len(rows) == 1 or held.d <= max(len(rows), _LEAST_COLUMNS):
        return held
    origin = rows.shares @ rows.X
    return ProjectedData(held, origin, np.linalg.qr((rows.X - origin).T).Q)
