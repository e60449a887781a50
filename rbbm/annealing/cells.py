"""Samples in up to three dimensions, reduced to their moments in the cells of a grid.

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
# Terms are rounded to this, in units of a side. With whole weights their sums are then free of
# rounding up to 2²⁹ samples in a cell, and the same in whatever order the samples come.
QUANTUM = 2.0**-24
_MAX_CELLS = 2**16
_NO_SPREAD = 1e-6  # a variance that the rounding of the terms could explain


@dataclass(frozen=True, eq=False)
class Cells:
    """The occupied cells. A sample x lies at ``side`` (key + f), with f in the unit cube."""

    side: float
    keys: Array  # (m, d) whole numbers
    moments: Array  # (m, 1 + d, 1 + d) the weighted sum of (1, f)(1, f)ᵀ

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
        keys, (m, size, _) = np.floor(self.keys / 2), self.moments.shape
        change = np.tile(np.diag([1.0] + [0.5] * (size - 1)), (m, 1, 1))
        change[:, 1:, 0] = self.keys / 2 - keys
        moments = change @ self.moments @ change.mT
        table = grouped([(keys, moments.reshape(m, -1))], m)
        assert table is not None
        return Cells(2 * self.side, table[0], table[1].reshape(-1, size, size))

    def lack_of_fit(self, mixture: Spheres, n: float, n_threads: int | None) -> float:
        """By how much per sample the cells' counts clearly beat the mixture: an estimate.

        It is half of Pearson's χ²/n, less what chance explains within three standard deviations.
        """
        d = self.keys.shape[1]
        widened = replace(mixture, beta=1 / (1 / mixture.beta + self.side**2 / 6))  # by a cell
        centres = Rows(self.side * (self.keys + 0.5), None, 1, n_threads)
        log_density = passes.per_sample("log_density", centres, widened)
        expected, found = n * np.exp(log_density + d * math.log(self.side)), n * self.shares
        tested = expected > 8
        if found[~tested].sum() > n / 10:  # the counts are too thin to show a misfit
            return math.inf
        full = tested | (found > 32)  # the others are pooled with the empty ones
        expected = np.append(expected[full], n - expected[full].sum()).clip(8)
        found = np.append(found[full], found[~full].sum())
        excess = ((found - expected) ** 2 / expected).sum() - len(found)
        return float(excess - 3 * math.sqrt(2 * len(found))) / (2 * n)

    def points(self) -> Tally:
        """Points and their shares: a pair on each axis along which a cell's samples spread."""
        raw = self.moments / self.moments[:, :1, :1]
        variances, axes = np.linalg.eigh(raw[:, 1:, 1:] - raw[:, 1:, :1] * raw[:, :1, 1:])
        spread = variances > _NO_SPREAD
        ranks, (cell, axis) = spread.sum(axis=1), np.nonzero(spread)
        offsets = axes[cell, :, axis] * np.sqrt(ranks[cell] * variances[cell, axis])[:, None]
        means, shares = self.means, self.shares
        pairs = [means[cell] + sign * self.side * offsets for sign in (-1, 1)]
        halves = shares[cell] / (2 * ranks[cell])
        return np.vstack([means[ranks == 0], *pairs]), np.r_[shares[ranks == 0], halves, halves]


def _entries(side: float, X: Array, weights: Array) -> Tally:
    """The key of each sample, and its terms in the upper triangle of the moments."""
    scaled = X / side
    keys = np.floor(scaled)
    ones_and_f = np.ones((1 + X.shape[1], len(X)))
    ones_and_f[1:] = (scaled - keys).T
    a, b = np.triu_indices(len(ones_and_f))
    terms = ones_and_f[a] * ones_and_f[b]
    terms += 2**52 * QUANTUM
    terms -= 2**52 * QUANTUM
    terms *= weights
    return keys, terms.T


def finest_cells(source: Source, sample: Array, magnitude: float) -> Cells:
    """The cells of as fine a grid as ``sample`` suggests. No |x| is over ``magnitude``."""
    top = math.frexp(magnitude)[1]
    exponents, nothing = range(top - 200, top + 1), np.empty((len(sample), 0))
    # The coarsest grid has a cell for each orthant.
    most = max(min(_MAX_CELLS // 4, 7 * len(sample) // 8), 2 ** sample.shape[1])

    def is_sparse(exponent: int) -> bool:
        keys = np.floor(np.ldexp(sample, -exponent))
        return grouped([(keys, nothing)], most) is not None

    exponent, leap = exponents[bisect_left(exponents, True, key=is_sparse)], 1
    while (table := tallied(source, partial(_entries, 2.0**exponent), _MAX_CELLS)) is None:
        exponent, leap = min(exponent + leap, top), 2 * leap
    keys, terms = table
    size = 1 + keys.shape[1]
    moments, (a, b) = np.empty((len(keys), size, size)), np.triu_indices(size)
    moments[:, a, b] = moments[:, b, a] = terms
    return Cells(2.0**exponent, keys, moments)
