"""How coarsely the data were recorded, so that rounding is not mistaken for clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array

# Values are the same if they differ by less than this fraction of the interquartile range.
_FLOATING_POINT_ERROR = 1e-11
# Fewer levels than this may be real clusters, even if they are evenly spaced.
_LEAST_GRID_VALUES = 12


@dataclass(frozen=True, eq=False)
class Rounding:
    """The values that the columns of X take, in a sample of size n."""

    X: Array
    n: float

    @cached_property
    def levels(self) -> list[Array]:
        """Each column's distinct values. Where some repeat, 0.1 + 0.2 is a repeat of 0.3."""
        levels = []
        for column in self.X.T:
            values = np.unique(column)
            if len(values) < self.n:
                low, high = np.quantile(values, [0.25, 0.75], method="nearest")
                values = values[np.r_[True, np.diff(values) > _FLOATING_POINT_ERROR * (high - low)]]
            levels.append(values)
        return levels

    def codes(self, j: int) -> NDArray[np.intp]:
        """For each row, the position of its value among the levels of column j."""
        return np.searchsorted(self.levels[j], self.X[:, j], "right") - 1

    @cached_property
    def first_equal_row(self) -> NDArray[np.intp]:
        """For each row, the first row that has the same level in every column."""
        codes = [self.codes(j) for j in range(self.X.shape[1])]
        _, first, which = np.unique(codes, axis=1, return_index=True, return_inverse=True)
        return first[which.ravel()]

    @cached_property
    def unequal_rows(self) -> NDArray[np.intp]:
        """One row of each set of rows that differ by floating-point error at most."""
        return np.unique(self.first_equal_row)

    @cached_property
    def steps(self) -> Array:
        """The step of each column whose levels mostly fill an even grid; zero for the others."""
        steps = np.zeros(len(self.levels))
        for j, levels in enumerate(self.levels):
            gaps = np.diff(levels)
            if len(levels) >= _LEAST_GRID_VALUES and (gaps < 1.001 * gaps.min()).mean() > 0.5:
                steps[j] = gaps.min()
        return steps
