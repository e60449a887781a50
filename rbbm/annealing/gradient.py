"""The gradient function G(θ) = ⟨φ_β(x − θ)/p(x)⟩, which peaks where a new cluster belongs.

φ_β is the density of one kernel. G − 1 is the derivative of the log-likelihood in the direction of
a new kernel at θ. By Jensen's inequality no mixture at this β is more likely than p by more than
log max G per sample.

References
----------
Lindsay, B. G. (1983). The geometry of mixture likelihoods: a general theory. Annals of Statistics
11, 86–94.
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
# More than a few starts on many rows climb a thinned G of about this many terms first.
_FEW_STARTS, _THINNED_SIZE = 8, 3000


class Peaks(NamedTuple):
    points: Array  # (m, d) Local maxima of G, the highest first.
    log_g: Array  # (m,)


class GradientFunction:
    """G(θ) = Σ_i c_i exp(−β‖x_i − θ‖²) for one mixture, where c_i = share_i φ_β(0)/p(x_i).

    Rows so light that no mixture could gain 1e-7 on them all, such as the far nodes of a
    quadrature rule, are left out. What it could gain on them is ``omitted_gain``.
    """

    def __init__(self, data: SearchData, mixture: Spheres) -> None:
        self.data, self.mixture = data, mixture
        rows = data.rows
        log_peak = data.d / 2 * (math.log(mixture.beta) - math.log(math.pi))
        self._log_ratio = log_peak - data.log_density(mixture)  # log φ_β(0)/p(x)
        self.log_c: Array = np.log(rows.shares) + self._log_ratio

        possible_gains = rows.shares * (1 + self._log_ratio)
        light = (possible_gains < _NEGLIGIBLE_GAIN).nonzero()[0]
        self.omitted_gain = 0.0
        if len(light):
            light = light[np.argsort(possible_gains[light], kind="stable")]
            omitted = light[np.cumsum(possible_gains[light]) < _NEGLIGIBLE_GAIN]
            self.omitted_gain = float(possible_gains[omitted].sum())
            self.log_c[omitted] = -np.inf
        self._sum = KernelSum(rows.X, self.log_c, mixture.beta, data.n_threads)

    def log(self, points: Array) -> Array:
        """log G at each point."""
        self.data.count_passes()
        return self._sum.log(points)

    def starting_points(self) -> Array:
        """Rows from which to climb: the worst explained, and others spread evenly in space."""
        X, count = self.data.rows.X, max(128, 6 * len(self.mixture))
        if len(X) <= count:
            return X[self.log_c > -np.inf]
        worst = np.argpartition(-self.log_c, count // 4)[: count // 4]
        # c is the share of a row over the density there, so drawing by c is uniform in space.
        cumulative = np.cumsum(np.exp(np.minimum(self.log_c - self.log_c[worst].min(), 0)))
        drawn = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
        return X[np.union1d(worst, drawn)]

    def climb(self, starts: Array, tol: float = 1e-7) -> Peaks:
        """Local maxima of G. Each climb stops when it expects to gain less than ``tol``."""
        if len(starts) > _FEW_STARTS and len(self.log_c) > 3 * _THINNED_SIZE:
            starts = self._climb(self._thinned(), starts, 1e-4)[0].points
        peaks, n_evaluations = self._climb(self._sum, starts, tol)
        self.data.count_passes(n_evaluations)
        return peaks

    def _climb(self, total: KernelSum, starts: Array, tol: float) -> tuple[Peaks, int]:
        """The peaks of this sum, and the number of times that it was evaluated."""
        ascent, trials, n_evaluations = Ascent(starts, self.mixture.beta, tol), starts, 0
        while n_evaluations <= _MAX_STEPS:
            ascent.update(*total.moments(trials, self.data.d <= MAX_NEWTON_DIMENSION))
            n_evaluations += 1
            trials = ascent.trials()
            if len(trials) == 0:
                break
        kept = ascent.needed.nonzero()[0]
        order = kept[(-ascent.values[kept]).argsort(kind="stable")]
        return Peaks(ascent.points[order], ascent.values[order]), n_evaluations

    def _thinned(self) -> KernelSum:
        """G from a few thousand rows: all with a large term, and a systematic sample of others."""
        terms = np.exp(self.log_c - self.log_c.max())
        spacing = terms.sum() / _THINNED_SIZE
        # A large term is taken only once, which leaves room for more of the others.
        for _ in range(3):
            spacing = np.minimum(terms, spacing).sum() / _THINNED_SIZE
        cumulative = np.floor(np.cumsum(np.minimum(terms / spacing, 1)) + 0.5)
        kept = np.flatnonzero(np.diff(cumulative, prepend=0))
        log_c = np.log(np.maximum(terms[kept], spacing)) + self.log_c.max()
        return KernelSum(self.data.rows.X[kept], log_c, self.mixture.beta, self.data.n_threads)

    def weights_and_gains(self, peaks: Peaks) -> tuple[Array, Array]:
        """Estimates of the best weight for a new cluster at each peak, and of its gain per sample.

        They take the ratio φ/p to be constant on some share of the data and zero elsewhere, with
        its true mean G and its true mean square.
        """
        data, beta = self.data, self.mixture.beta
        data.count_passes()
        mean_square = KernelSum(data.rows.X, self.log_c + self._log_ratio, 2 * beta, data.n_threads)
        share = np.exp(2 * peaks.log_g - mean_square.log(peaks.points)).clip(1e-300, 0.99)
        inverse_g = np.exp(-peaks.log_g)
        weights = share * (1 - inverse_g) / (1 - share * inverse_g)
        return weights, share * peaks.log_g + (1 - share) * np.log1p(-weights)
