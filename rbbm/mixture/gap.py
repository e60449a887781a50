"""A proven bound on what any mixture, of any size, could gain over a fit in one column.

The gradient function of a fit p is G(t) = Σ_i c_i exp(T_i·η(t)), the mean over the rows of
f(x_i | t)/p(x_i). By Jensen's inequality, no mixture has a mean log-likelihood above that of p by
more than log max G (Lindsay 1983). This holds for any positive numbers p(x_i), so their own
rounding is of no account. Each term has one peak, so G is greatest within the span of the peaks.
Branch and bound cuts that span into intervals m ± h, and closes each in one of two ways.

1. For complex |z| ≤ r, the family's majorant gives |G(m + z)| ≤ Σ c_i exp(T_i·(A + B Re z)).
   That is convex in Re z, so it is at most M(r), the greater of its values at ±r. An interval is
   closed if M(h) is low.
2. Near the maximum over all sizes G is almost flat, which needs a bound of high order. Let P
   interpolate G at the interval's N Chebyshev nodes. G is entire, so Cauchy's estimate gives
   |G⁽ᴺ⁾|/N! ≤ M(4h)/(3h)ᴺ on the interval, and so |G − P| ≤ 2 M(4h)/6ᴺ. As a function of the angle,
   P = Σ a_j cos jφ exceeds its greatest value on a grid of step Δ by at most Δ²/8 Σ j²|a_j|.

Rounding is allowed for in each exponent, in proportion to the size of its terms; in the sums; and
in the places of the nodes, by Cauchy's estimate of G′. Errors at the nodes reach P times at most
their Lebesgue constant. NumPy's exp and log are trusted to four units in the last place.

References
----------
Lindsay, B. G. (1983). The geometry of mixture likelihoods: a general theory. Annals of Statistics
11, 86–94.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from rbbm.families import optional
from rbbm.families.line import Line
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood

_EPS = float(np.finfo(float).eps)
# This is an exponent's error over the size of its terms. It covers T, η, c and a product of three.
_EXPONENT_ERROR = 16 * _EPS
# This relative error covers exp, the sums over the rows, and a cosine transform.
_SUM_ERROR = 1e-11
# This is N. So many Chebyshev nodes make the remainder far smaller than the tolerance.
_NODES = 16
_ANGLES = np.pi * (np.arange(_NODES) + 0.5) / _NODES
# The Lebesgue constant of those nodes is below 1 + (2/π) log 16, and so below this.
_LEBESGUE = 3
# Cauchy's estimate uses a disc of this many times an interval's half width.
_REACH = 4
# The interpolation errs by at most this times M(4h).
_REMAINDER = 2 / (2 * (_REACH - 1)) ** _NODES
# An interval is interpolated once that error is below this share of G.
_TOLERANCE = 2e-9
# A grid of this many steps of the angle is enough to find the peaks.
_COARSE = 2**9
# The highest peaks decide the bound, so they get this finer grid.
_FINE = 2**15
# An open interval is cut into this many.
_PIECES = 3
# Rounding would blur an interval that is narrower than this times its distance from 0.
_NARROWEST = 1e4 * _EPS
# This many terms take some ten seconds. A round that needs more ends with a looser bound.
_MOST_TERMS = 2e9
# Lower peaks are wanted as support points too, so those within this of the highest log G are found.
_PEAK_RANGE = 1.0
# The rows are taken in blocks of this many, so that they stay in the cache.
_BLOCK_ROWS = 1024
# For the same reason, only this many exponentials are computed at once.
_BLOCK_TERMS = 2**16


class Gap(NamedTuple):
    """How far a fit may be from the maximum over all sizes, in log-likelihood for each row."""

    value: float  # A bound on log G if it ``is_proven``, and otherwise the highest that was found.
    is_proven: bool
    peaks: Array  # The theta of the high local maxima of G.
    log_gradients: Array  # log G at each of those.


class _GradientFunction:
    """G, with bounds on its rounding errors.

    A block's largest row sets the allowance for all its rows, so rows of like size share a block.
    """

    def __init__(self, likelihood: Likelihood, estimate: Estimate) -> None:
        sample = likelihood.sample
        log_shares = np.log(sample.repeats / sample.n)
        log_p = likelihood.per_row("log_density", estimate)
        log_c = log_shares + sample.log_base - log_p
        size_of_log_c = np.abs(log_shares) + np.abs(sample.log_base) + np.abs(log_p)
        rows = np.column_stack([sample.values, log_c])
        sizes = np.column_stack([np.abs(sample.values), size_of_log_c])

        magnitudes = np.frexp(sample.values[:, 1])[1] // 8
        order = magnitudes.argsort(kind="stable")
        changes = np.flatnonzero(np.diff(magnitudes[order])) + 1
        starts = sorted({*range(0, len(rows), _BLOCK_ROWS), *changes})
        blocks = [order[start:end] for start, end in pairwise([*starts, len(rows)])]
        self.n_rows = len(rows)
        self._blocks = [(rows[block].T.copy(), sizes[block].max(axis=0)) for block in blocks]

    def enclosure(self, eta: Array, size: Array) -> tuple[Array, Array]:
        """Bounds on log Σ c_i exp(T_i·η), for pairs η that are sums of terms of this ``size``."""
        shape, ones = eta.shape[:-1], np.ones(eta.size // 2)
        eta = np.column_stack([eta.reshape(-1, 2), ones])
        errors = _EXPONENT_ERROR * np.column_stack([size.reshape(-1, 2) + 1, ones])
        low, high = np.full((2, len(eta)), -np.inf)
        logs = np.empty(len(eta))
        for rows, sizes in self._blocks:
            step = _BLOCK_TERMS // rows.shape[1]
            for start in range(0, len(eta), step):
                terms = eta[start : start + step] @ rows
                top = terms.max(axis=1)
                terms -= top[:, None]
                np.maximum(terms, -100, out=terms)  # An underflow would be slow.
                np.exp(terms, out=terms)
                logs[start : start + step] = top + np.log(terms.sum(axis=1))
            low = np.logaddexp(low, logs - errors @ sizes)
            high = np.logaddexp(high, logs + errors @ sizes)
        slack = _SUM_ERROR + 4 * _EPS * len(self._blocks) * (1 + np.abs(high))
        return (low - slack).reshape(shape), (high + slack).reshape(shape)

    def at(self, line: Line, t: Array) -> tuple[Array, Array]:
        """A lower and an upper bound on log G(t)."""
        eta = line.natural(t)
        return self.enclosure(eta, np.abs(eta))

    def on_disc(self, line: Line, middle: Array, radius: Array) -> Array:
        """log M(radius)."""
        level, slope = line.majorant(middle, radius)
        rise = slope * radius[:, None]
        size = np.abs(level) + np.abs(rise)
        ends = self.enclosure(np.array([level - rise, level + rise]), np.array([size, size]))
        return np.asarray(ends[1].max(axis=0))


def _on_grid(series: Array, steps: int) -> tuple[Array, Array]:
    """Each Σ a_j cos jφ for φ from 0 to π, and a bound on its maximum."""
    values = (scipy.fft.dct(series, 1, steps + 1) + series[:, :1]) / 2
    curvature = np.abs(series) @ np.arange(_NODES) ** 2
    return values, values.max(axis=1) + curvature * (np.pi / steps) ** 2 / 8


def _interpolated(
    G: _GradientFunction, line: Line, middle: Array, half: Array, log_reach: Array
) -> tuple[Array, Array, Array]:
    """For each interval, a bound on log G, a grid of points, and the approximate log G at those.

    ``log_reach`` is log M(4h).
    """
    low, high = G.at(line, middle[:, None] + half[:, None] * np.cos(_ANGLES))
    scale = np.maximum(high.max(axis=1), 0)
    low, high = np.exp(low - scale[:, None]), np.exp(high - scale[:, None])
    series = scipy.fft.dct((low + high) / 2) / _NODES
    series[:, 0] /= 2
    misplaced = 4 * _EPS * (np.abs(middle) + half) / ((_REACH - 1) * half)
    errors = np.exp(log_reach - scale) * (_REMAINDER + _LEBESGUE * misplaced) + _SUM_ERROR
    errors += _LEBESGUE * (high - low).max(axis=1) / 2
    values, tops = _on_grid(series, _COARSE)
    logs = np.log(np.maximum(values, _EPS)) + scale[:, None]
    for i in np.flatnonzero(np.log(tops + errors) + scale > max(logs.max(), 0) + _TOLERANCE):
        tops[i] = _on_grid(series[[i]], _FINE)[1][0]
    points = middle[:, None] + half[:, None] * np.cos(np.linspace(0, np.pi, _COARSE + 1))
    return np.log(tops + errors) + scale, points[:, ::-1], logs[:, ::-1]


def _peaks(points: Array, logs: Array) -> tuple[Array, Array]:
    """The local maxima above 0, along intervals that come in any order."""
    order = points[:, 0].argsort()
    points, logs = points[order].ravel(), logs[order].ravel()
    padded = np.r_[0, logs, 0].clip(0)
    highest = (logs > padded[:-2]) & (logs >= padded[2:])
    return points[highest], logs[highest]


def proven_gap(likelihood: Likelihood, estimate: Estimate) -> Gap | None:
    """None, unless the family has one parameter and a proof for it."""
    line = optional.line(likelihood.family, likelihood.sample.values)
    if line is None:
        return None
    G = _GradientFunction(likelihood, estimate)
    edges = np.linspace(*line.span, _PIECES**2 + 1)[None]  # Each row cuts one open interval.
    bound = 0.0  # This is above log G on all the closed intervals.
    best = 0.0  # This is the highest log G that is known to be reached.
    grids = [np.empty((2, 0, _COARSE + 1))]
    while edges.size:
        low, high = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        middle = (low + high) / 2
        half = np.maximum(high - middle, middle - low) * (1 + 4 * _EPS)

        # An interval is closed if M(h) is low, or if it is too narrow or too costly to go on.
        at_middle, _ = G.at(line, middle)
        bounds = G.on_disc(line, middle, half)
        best = max(best, at_middle.max())
        is_open = bounds > max(best - _PEAK_RANGE, 0) + _TOLERANCE
        is_open &= half > _NARROWEST * np.maximum(np.abs(middle), _EPS**2)
        if is_open.sum() * _NODES * (G.n_rows + _COARSE * _PIECES) > _MOST_TERMS:
            is_open[:] = False

        # It is also closed if G is smooth enough on it to be interpolated.
        reach = np.full(len(middle), np.inf)
        reach[is_open] = G.on_disc(line, middle[is_open], _REACH * half[is_open])
        smooth = reach + np.log(_REMAINDER / _TOLERANCE) < np.maximum(at_middle, 0)
        if smooth.any():
            tops, points, logs = _interpolated(G, line, middle[smooth], half[smooth], reach[smooth])
            bounds[smooth] = np.minimum(bounds[smooth], tops)
            is_open[smooth] = False
            grids.append(np.array([points, logs]))

        bound = max(bound, bounds[~is_open].max(initial=0))
        edges = np.linspace(low[is_open], high[is_open], _PIECES + 1, axis=1)
    peaks, log_g = _peaks(*np.concatenate(grids, axis=1))
    return Gap(float(bound) * (1 + 4 * _EPS), True, line.theta(peaks.clip(*line.span)), log_g)
