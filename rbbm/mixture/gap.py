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
_EXPONENT_ERROR = 16 * _EPS  # over the size of its terms: those of T, η, c and a product of three
_SUM_ERROR = 1e-11  # relative: of exp, of the sums over the rows, and of a cosine transform
_NODES, _LEBESGUE, _REACH = 16, 3, 4  # the Lebesgue constant is below 1 + (2/π) log 16
_REMAINDER = 2 / (2 * (_REACH - 1)) ** _NODES
_ANGLES = np.pi * (np.arange(_NODES) + 0.5) / _NODES
_TOLERANCE = 2e-9  # of the interpolation, relative to G
_COARSE, _FINE = 2**9, 2**15  # steps of the angle: to find the peaks, and to bound the highest
_PIECES = 3
_NARROWEST = 1e4 * _EPS  # an interval, over its distance from 0
_MOST_TERMS = 2e9  # in one round, some ten seconds. Past it the bound holds, but is loose
_RIVALS = 1.0  # peaks are resolved if they may be within this of the highest log G
_BLOCK_ROWS, _BLOCK_TERMS = 1024, 2**16  # which stay in the cache


class Gap(NamedTuple):
    value: float  # a bound on log G if it ``is_proven``, and otherwise the highest that was found
    is_proven: bool
    peaks: Array  # theta of the high local maxima of G
    heights: Array  # their log G


class _GradientFunction:
    """Rows of like size share a block, so that a large one spoils no other's allowance."""

    def __init__(self, likelihood: Likelihood, estimate: Estimate) -> None:
        sample = likelihood.sample
        logs = np.log(sample.repeats / sample.n), sample.log_base
        log_p = likelihood.per_row("log_density", estimate)
        rows = np.column_stack([sample.values, sum(logs) - log_p])
        sizes = np.column_stack([np.abs(sample.values), sum(map(np.abs, (*logs, log_p)))])
        scales = np.frexp(sample.values[:, 1])[1] // 8
        order = scales.argsort(kind="stable")
        cuts = {*range(0, len(rows), _BLOCK_ROWS), *np.flatnonzero(np.diff(scales[order])) + 1}
        blocks = [order[a:b] for a, b in pairwise([*sorted(cuts), len(rows)])]
        self.n_rows = len(rows)
        self._blocks = [(rows[block].T.copy(), sizes[block].max(axis=0)) for block in blocks]

    def enclosure(self, eta: Array, size: Array) -> tuple[Array, Array]:
        """Bounds on log Σ c_i exp(T_i·η), for pairs η that are sums of terms of this ``size``."""
        shape, ones = eta.shape[:-1], np.ones(eta.size // 2)
        eta = np.column_stack([eta.reshape(-1, 2), ones])
        errors = _EXPONENT_ERROR * np.column_stack([size.reshape(-1, 2) + 1, ones])
        (low, high), logs = np.full((2, len(eta)), -np.inf), np.empty(len(eta))
        for rows, sizes in self._blocks:
            for start in range(0, len(eta), step := _BLOCK_TERMS // rows.shape[1]):
                terms = eta[start : start + step] @ rows
                terms -= (top := terms.max(axis=1))[:, None]
                np.exp(np.maximum(terms, -100, out=terms), out=terms)  # underflow is slow
                logs[start : start + step] = top + np.log(terms.sum(axis=1))
            low = np.logaddexp(low, logs - errors @ sizes)
            high = np.logaddexp(high, logs + errors @ sizes)
        slack = _SUM_ERROR + 4 * _EPS * len(self._blocks) * (1 + np.abs(high))
        return (low - slack).reshape(shape), (high + slack).reshape(shape)

    def at(self, line: Line, t: Array) -> tuple[Array, Array]:
        return self.enclosure(eta := line.natural(t), np.abs(eta))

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
    bend = np.abs(series) @ np.arange(_NODES) ** 2
    return values, values.max(axis=1) + bend * (np.pi / steps) ** 2 / 8


def _interpolated(
    G: _GradientFunction, line: Line, middle: Array, half: Array, log_reach: Array
) -> tuple[Array, Array, Array]:
    """For each interval a bound on log G; and points that cover it, with about their log G."""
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
    if (line := optional.line(likelihood.family, likelihood.sample.values)) is None:
        return None
    G, edges = (
        _GradientFunction(likelihood, estimate),
        np.linspace(*line.span, _PIECES**2 + 1)[None],
    )
    bound, best, covered = 0.0, 0.0, [np.empty((2, 0, _COARSE + 1))]
    while edges.size:
        low, high = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        middle = (low + high) / 2
        half = np.maximum(high - middle, middle - low) * (1 + 4 * _EPS)
        here, bounds = G.at(line, middle)[0], G.on_disc(line, middle, half)
        best = max(best, here.max())
        is_open = bounds > max(best - _RIVALS, 0) + _TOLERANCE
        is_open &= half > _NARROWEST * np.maximum(np.abs(middle), _EPS**2)
        if is_open.sum() * _NODES * (G.n_rows + _COARSE * _PIECES) > _MOST_TERMS:
            is_open[:] = False
        reach = np.full(len(middle), np.inf)
        reach[is_open] = G.on_disc(line, middle[is_open], _REACH * half[is_open])
        if (smooth := reach + np.log(_REMAINDER / _TOLERANCE) < np.maximum(here, 0)).any():
            tops, *grid = _interpolated(G, line, middle[smooth], half[smooth], reach[smooth])
            bounds[smooth], is_open[smooth] = np.minimum(bounds[smooth], tops), False
            covered.append(np.array(grid))
        bound = max(bound, bounds[~is_open].max(initial=0))
        edges = np.linspace(low[is_open], high[is_open], _PIECES + 1, axis=1)
    places, heights = _peaks(*np.concatenate(covered, axis=1))
    return Gap(float(bound) * (1 + 4 * _EPS), True, line.theta(places.clip(*line.span)), heights)
