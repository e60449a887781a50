"""Counts that vary more than chance allows: what the two wider count families have in common.

theta has a location for each column, and then for each the log of a concentration. All components
share that, since with one each, extra variation could be a component's or a further component.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from rbbm._native import mixture as native
from rbbm.data.table import Flags
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums, diagonal_matrices
from rbbm.families.effects import Pair
from rbbm.families.protocols import Discrete, HasEffect, Positioned, Redrawn
from rbbm.kernels.checks import Array

# At this concentration for each unit of a count, the variance is within 0.1% of its limit.
_CAP_PER_COUNT = 1e3
# Small counts lose no digits to a higher cap, so it is never below this.
_LEAST_CAP = 1e6
# Every coordinate is a logarithm or a logit, so a Newton step moves it by at most this much.
_LONGEST_STEP = 5


def concentration_cap(largest_count: float) -> dict[str, float]:
    """The log of the concentration that stands for infinity. More would cost digits."""
    return {"cap": float(np.log(max(_LEAST_CAP, _CAP_PER_COUNT * largest_count)))}


class Dispersed(Family, Discrete, HasEffect, Positioned, Redrawn):
    """The base of ``NegativeBinomial`` and ``BetaBinomial``."""

    out_of_trials: ClassVar[bool]  # Whether the counts are successes, and not events.

    def kernel(self, k: int) -> native.Kernel:
        kernel = native.BetaBinomial if self.out_of_trials else native.NegativeBinomial
        return kernel(k, len(self.columns), self.learnt["cap"])

    @abstractmethod
    def distributions(self, theta: Array) -> Pair:
        """Those of the rows' own effects in each component and column: gamma or beta."""

    def split(self, theta: Array) -> tuple[Array, Array]:
        """The locations and the concentrations."""
        return theta[:, : len(self.columns)], np.exp(theta[:, len(self.columns) :])

    @property
    def initial(self) -> Array:
        return np.append(self.learnt["location"], np.ones(len(self.columns)))

    @property
    def shared(self) -> Flags:
        return np.repeat([False, True], len(self.columns))

    def positions(self, values: Array) -> Array:
        return self.start(values, np.tile(self.initial, (len(values), 1)))[:, : len(self.columns)]

    def chart(self, theta: Array) -> Chart:
        cap, k = np.where(self.shared, self.learnt["cap"], np.inf), len(theta)
        theta = np.minimum(theta, cap)

        def curvature(sums: Sums) -> Array:
            # The last three of a column's five statistics are its second derivatives.
            second = sums.statistics.reshape(k, -1, 5).T[2:].mT
            location, concentration, mixed = -diagonal_matrices(second)
            return np.block([[location, mixed], [mixed, concentration]])

        def moved(steps: Array) -> Chart:
            return self.chart(theta + steps.clip(-_LONGEST_STEP, _LONGEST_STEP))

        is_on_cap = theta[0] > cap - 1e-9
        return Chart(theta, np.zeros((k, 1)), moved, curvature, held=is_on_cap)
