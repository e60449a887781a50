"""Samples in few dimensions, reduced to their moments in the cells of a grid.

A few weighted points have the same mean and covariance as each cell. A mean over them of a
function that is smooth on the scale σ is off by a term of the order (side/σ)⁴.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.gather import Tally, grouped, tallied
from rbbm.kernels.rows import Rows, Source

MAX_CELL_DIMENSION = 3
# The terms of the moments are rounded to this, in units of a side. With whole weights their sums
# are then exact up to 2²⁹ samples in a cell, and the same in whatever order the samples come.
QUANTUM = 2.0**-24
_MAX_CELLS = 2**16
_NO_SPREAD = 1e-6  # The rounding of the terms could explain a variance below this.
_LEAST_EXPECTED = 8  # The χ² test pools the cells that expect fewer rows, unless they are crowded.


@dataclass(frozen=True, eq=False)
class Cells:
    """The occupied cells. A sample x lies at ``side`` (key + f), with f in the unit cube."""

    side: float
    keys: Array  # (m, d) Whole numbers.
    moments: Array  # (m, 1 + d, 1 + d) The weighted sum of (1, f)(1, f)ᵀ.

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def shares(self) -> Array:
        weights = self.moments[:, 0, 0]
        return weights / float(weights.sum())

    @property
    def means(self) -> Array:
        return self.side * (self.keys + self.moments[:, 0, 1:] / self.moments[:, 0, :1])

    def coarser(self) -> "Cells":
        """The cells of twice the side."""
        m, size, _ = self.moments.shape
        keys = np.floor(self.keys / 2)
        # These matrices take (1, f) in an old cell to (1, f) in the new cell that contains it.
        change = np.tile(np.diag([1.0] + [0.5] * (size - 1)), (m, 1, 1))
        change[:, 1:, 0] = self.keys / 2 - keys
        moments = change @ self.moments @ change.mT
        tally = grouped([(keys, moments.reshape(m, -1))], m)
        assert tally is not None
        keys, sums = tally
        return Cells(2 * self.side, keys, sums.reshape(-1, size, size))

    def lack_of_fit(self, mixture: Spheres, n: float, n_threads: int | None) -> float:
        """An estimate of how much more likely, per sample, the cells' own frequencies clearly are.

        It is half of Pearson's χ²/n, less what chance explains within three standard deviations.
        """
        d = self.keys.shape[1]
        # The probability of a cell is about its volume times the density at its centre, once the
        # kernels are widened by the variance of a uniform cell, side²/12.
        widened = replace(mixture, beta=1 / (1 / mixture.beta + self.side**2 / 6))
        centres = Rows(self.side * (self.keys + 0.5), None, 1, n_threads)
        log_density = passes.per_sample("log_density", centres, widened)
        expected, observed = n * np.exp(log_density + d * math.log(self.side)), n * self.shares
        is_testable = expected > _LEAST_EXPECTED
        if observed[~is_testable].sum() > n / 10:
            return math.inf  # The rows are spread too thinly for the test to show anything.
        # The other cells are pooled into one, together with the empty cells.
        is_own = is_testable | (observed > 4 * _LEAST_EXPECTED)
        expected = np.append(expected[is_own], n - expected[is_own].sum()).clip(_LEAST_EXPECTED)
        observed = np.append(observed[is_own], observed[~is_own].sum())
        excess = ((observed - expected) ** 2 / expected).sum() - len(observed)
        return float(excess - 3 * math.sqrt(2 * len(observed))) / (2 * n)

    def points(self) -> Tally:
        """Points and their shares: a pair on each axis along which a cell's samples spread."""
        raw = self.moments / self.moments[:, :1, :1]
        covariances = raw[:, 1:, 1:] - raw[:, 1:, :1] * raw[:, :1, 1:]
        variances, axes = np.linalg.eigh(covariances)
        has_spread = variances > _NO_SPREAD
        ranks = has_spread.sum(axis=1)
        cell, axis = np.nonzero(has_spread)
        offsets = axes[cell, :, axis] * np.sqrt(ranks[cell] * variances[cell, axis])[:, None]
        means, shares = self.means, self.shares
        pairs = [means[cell] + sign * self.side * offsets for sign in (-1, 1)]
        halves = shares[cell] / (2 * ranks[cell])
        # A cell with no spread is a single point.
        return np.vstack([means[ranks == 0], *pairs]), np.r_[shares[ranks == 0], halves, halves]


def _entries(side: float, X: Array, weights: Array) -> Tally:
    """The key of each sample, and its terms in the upper triangle of the moments."""
    scaled = X / side
    keys = np.floor(scaled)
    ones_and_f = np.ones((1 + X.shape[1], len(X)))
    ones_and_f[1:] = (scaled - keys).T
    a, b = np.triu_indices(len(ones_and_f))
    terms = ones_and_f[a] * ones_and_f[b]
    # Adding and then subtracting this number rounds each term to a multiple of QUANTUM.
    terms += 2**52 * QUANTUM
    terms -= 2**52 * QUANTUM
    terms *= weights
    return keys, terms.T


def finest_cells(source: Source, sample: Array, magnitude: float) -> Cells:
    """The cells of as fine a grid as ``sample`` suggests. No |x| is over ``magnitude``."""
    # The side is a power of two. The coarsest grid has one cell for each orthant.
    coarsest = math.frexp(magnitude)[1]
    most_in_sample = max(min(_MAX_CELLS // 4, 7 * len(sample) // 8), 2 ** sample.shape[1])

    def occupies_few_cells(exponent: int) -> bool:
        keys = np.floor(np.ldexp(sample, -exponent))
        return grouped([(keys, np.empty((len(sample), 0)))], most_in_sample) is not None

    exponents = range(coarsest - 200, coarsest + 1)
    exponent = exponents[bisect_left(exponents, True, key=occupies_few_cells)]
    # If all the rows occupy too many cells after all, the grid gets coarser in growing steps.
    increase = 1
    while (cells := cells_of(source, 2.0**exponent, _MAX_CELLS)) is None:
        exponent, increase = min(exponent + increase, coarsest), 2 * increase
    return cells


def cells_of(source: Source, side: float, most: int) -> Cells | None:
    """The cells of this side that the rows occupy, or None if they are more than ``most``."""
    tally = tallied(source, partial(_entries, side), most)
    if tally is None:
        return None
    keys, terms = tally
    size = 1 + keys.shape[1]
    moments, (a, b) = np.empty((len(keys), size, size)), np.triu_indices(size)
    moments[:, a, b] = moments[:, b, a] = terms
    return Cells(side, keys, moments)
