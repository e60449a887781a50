"""Weighted rows in memory, in the canonical form that the search works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from rbbm import _core
from rbbm.annealing.rounding import Rounding
from rbbm.kernels.checks import Array
from rbbm.kernels.extent import Extent, extent_of
from rbbm.kernels.rows import Rows
from rbbm.kernels.weights import Weights, WeightSums

# A row is left out if its weight is below this fraction of the largest. Its square would underflow.
NEGLIGIBLE_WEIGHT = 1e-200


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """The distinct rows of positive weight, with neighbours in space next to each other.

    In this form a fit cannot depend on the order of the rows, nor on whether repeats were written
    out. The kernels are faster too, since a run of neighbouring rows is near to few clusters.
    """

    X: Array  # (m, d)
    counts: Array  # (m,) The weights, scaled to sum to n.
    shares: Array  # (m,) The weights, scaled to sum to one.
    n: float  # The sample size.
    has_whole_counts: bool  # Whether each weight is the number of times that its row occurred.
    n_threads: int | None

    @classmethod
    def of(
        cls, X: Array, weights: Array, n_threads: int | None, n: float | None = None
    ) -> "DistinctRows":
        """From rows and weights that are checked already. By default the weights imply ``n``."""
        order = np.lexsort(X.T[::-1])
        order = order[weights[order] > NEGLIGIBLE_WEIGHT * weights.max()]
        X, weights = X[order], weights[order]
        # The weights are summed after sorting, so that the order of the rows changes no bit.
        sums = WeightSums.of(weights)
        if n is None:
            n = sums.size(Weights(weights).meaning(sums))

        firsts = np.flatnonzero(np.r_[True, (X[1:] != X[:-1]).any(axis=1)])
        X, weights = X[firsts], np.add.reduceat(weights, firsts)
        if X.shape[1] > 1:
            order = KDTree(X, leafsize=_core.TILE_SIZE // 4).indices
            X, weights = X[order], weights[order]

        if n == sums.total:
            counts, are_whole = weights, bool((weights == np.rint(weights)).all())
        else:
            counts, are_whole = weights / sums.total * n, False
        return cls(X, counts, weights / weights.sum(), n, are_whole, n_threads)

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def source(self) -> Rows:
        """The rows and their shares, as the kernels read them."""
        return Rows(self.X, self.shares, 1.0, self.n_threads)

    @cached_property
    def extent(self) -> Extent:
        return extent_of(self.source)

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding(self.X, self.n)


def unique_with_inverse(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Like ``np.unique(rows, axis=0, return_inverse=True)``, but several times faster."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    is_first = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    inverse = np.empty(len(rows), np.intp)
    inverse[order] = np.cumsum(is_first) - 1
    return ordered[is_first], inverse
