"""The gradient function G(θ) = ⟨φ_β(x − θ)/p(x)⟩, which peaks where a new cluster belongs.

By Jensen's inequality no mixture at this β beats p by more than log max G per sample.
"""

import math
from typing import NamedTuple

import numpy as np

from rbbm._native.annealing import MAX_NEWTON_DIMENSION, Ascent
from rbbm.annealing.data import SearchData
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.kernel_sum import KernelSum

_NEGLIGIBLE_GAIN = 1e-7
_MAX_STEPS = 30
_THINNED_SIZE = 3000
_FEW_POINTS = 8


class Peaks(NamedTuple):
    points: Array  # (m, d) local maxima of G, highest first
    log_g: Array  # (m,) log G


class GradientFunction:
    """The gradient function G of one mixture.

    Samples so light that no mixture could gain 1e-7 on them all, such as the far nodes of a
    quadrature rule, are left out. What it could gain there is ``slack``.
    """

    def __init__(self, data: SearchData, mixture: Spheres) -> None:
        self.data, self.mixture = data, mixture
        log_peak = data.d / 2 * (math.log(mixture.beta) - math.log(math.pi))
        self._shortfall = log_peak - data.log_density(mixture)
        self.log_c: Array = np.log(data.rows.shares) + self._shortfall
        stakes = data.rows.shares * (1 + self._shortfall)
        self.slack = 0.0
        if len(light := (stakes < _NEGLIGIBLE_GAIN).nonzero()[0]):
            light = light[np.argsort(stakes[light], kind="stable")]
            light = light[np.cumsum(stakes[light]) < _NEGLIGIBLE_GAIN]
            self.slack = float(stakes[light].sum())
            self.log_c[light] = -np.inf
        self._sum = KernelSum(data.rows.X, self.log_c, mixture.beta, data.n_threads)

    def log(self, points: Array) -> Array:
        self.data.count_passes()
        return self._sum.log(points)

    def starting_points(self) -> Array:
        """Samples from which to climb: the worst explained, and others spread evenly in space."""
        count = max(128, 6 * len(self.mixture))
        if len(self.log_c) <= count:
            return self.data.rows.X[self.log_c > -np.inf]
        worst = np.argpartition(-self.log_c, count // 4)[: count // 4]
        # c is the share of a sample over the density there, so drawing by c is uniform in space.
        cumulative = np.cumsum(np.exp(np.minimum(self.log_c - self.log_c[worst].min(), 0)))
        spread = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
        return self.data.rows.X[np.union1d(worst, spread)]

    def _thinned(self) -> KernelSum:
        """G from a few thousand samples: all with a large term, and a draw from the others."""
        terms = np.exp(self.log_c - self.log_c.max())
        spacing = terms.sum() / _THINNED_SIZE
        for _ in range(3):  # large terms take one place each, which leaves more for the rest
            spacing = np.minimum(terms, spacing).sum() / _THINNED_SIZE
        cumulative = np.floor(np.cumsum(np.minimum(terms / spacing, 1)) + 0.5)
        kept = np.flatnonzero(np.diff(cumulative, prepend=0))
        log_c = np.log(np.maximum(terms[kept], spacing)) + self.log_c.max()
        return KernelSum(self.data.rows.X[kept], log_c, self.mixture.beta, self.data.n_threads)

    def climb(self, starts: Array, tol: float = 1e-7) -> Peaks:
        """Local maxima of G from the given starts; each stops when it stands to gain < ``tol``."""
        if len(starts) > _FEW_POINTS and len(self.log_c) > 3 * _THINNED_SIZE:
            starts = self._climb(self._thinned(), starts, 1e-4).points
        return self._climb(self._sum, starts, tol)

    def _climb(self, total: KernelSum, starts: Array, tol: float) -> Peaks:
        ascent, trials = Ascent(starts, self.mixture.beta, tol), starts
        for _ in range(_MAX_STEPS + 1):
            if total is self._sum:
                self.data.count_passes()
            ascent.update(*total.moments(trials, self.data.d <= MAX_NEWTON_DIMENSION))
            if not len(trials := ascent.trials()):
                break
        needed = ascent.needed.nonzero()[0]
        order = needed[(-ascent.values[needed]).argsort(kind="stable")]
        return Peaks(ascent.points[order], ascent.values[order])

    def newcomers(self, peaks: Peaks) -> tuple[Array, Array]:
        """The best weight for a new cluster at each peak, and its gain per sample: estimates.

        They take the ratio φ/p to be constant on a share a of the data and zero elsewhere, with
        the true mean G and mean square.
        """
        self.data.count_passes()
        data = self.data
        squares = KernelSum(
            data.rows.X, self.log_c + self._shortfall, 2 * self.mixture.beta, data.n_threads
        )
        share = np.exp(2 * peaks.log_g - squares.log(peaks.points)).clip(1e-300, 0.99)
        inverse = np.exp(-peaks.log_g)
        weights = share * (1 - inverse) / (1 - share * inverse)
        return weights, share * peaks.log_g + (1 - share) * np.log1p(-weights)
