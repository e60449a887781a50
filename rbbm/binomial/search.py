"""The most likely mixture of each size in turn, each grown from the one before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from rbbm.binomial import moves
from rbbm.binomial.climb import TRIAL_TOL, Peaks, climb, noise, run_em
from rbbm.binomial.counts import Counts
from rbbm.binomial.likelihood import Likelihood, angles, folded
from rbbm.binomial.mixture import Binomials
from rbbm.kernels.checks import Array

_FINAL_TOL = 1e-12  # of the total log-likelihood, as is the next
_LEAST_GAIN = 1e-7
_SKETCH_ROWS = 128  # for each component, and for at least 8
_SKETCH_NOISE = 30  # a sketch cannot rank fits that differ by the deviance of fewer of its rows


class Fit(NamedTuple):
    mixture: Binomials  # sorted by probability
    log_likelihood: float  # the total, with the binomial coefficients
    converged: bool


class _Effort(NamedTuple):
    """How many starts of each kind are tried."""

    parents: int  # peaks of the size before, which are grown
    insertions: int
    scatterings: int
    swaps: int
    shakes: int
    em_steps: int


_NARROW = _Effort(parents=1, insertions=0, scatterings=0, swaps=4, shakes=0, em_steps=4)


def _broad(counts: Counts) -> _Effort:
    """Rows on a line can be grouped in few ways. Otherwise, few rows make many tries cheap."""
    m, d = counts.trials.shape
    if d == 1:
        return _Effort(parents=2, insertions=4, scatterings=6, swaps=8, shakes=3, em_steps=12)
    scatterings = 24 * max(1, min(6, 512 // m))
    return _Effort(2, insertions=6, scatterings=scatterings, swaps=16, shakes=12, em_steps=25)


@dataclass(frozen=True)
class _Search:
    likelihood: Likelihood
    effort: _Effort
    rng: np.random.Generator

    def grow(self, parents: Array, *more: Array) -> Peaks:
        """The best mixtures with one more component than ``parents``, which are ranked."""
        k, effort = parents.shape[1] + 1, self.effort
        starts = [self._additions(parent) for parent in parents[: effort.parents]]
        starts.append(moves.scattered(self.likelihood, k, effort.scatterings, self.rng))
        peaks = self._race(np.concatenate([*starts, *more]))
        while True:
            rivals = self._race(self._rearranged(peaks.points[0]), peaks.heights[0])
            if not rivals.beats(peaks):
                return peaks.joined(rivals)
            peaks = peaks.joined(rivals)

    def _rearranged(self, point: Array) -> Array:
        """Free a component where it does least and spend it where it does most; or shake all."""
        swaps = np.concatenate([moves.removals(grown)[:-1] for grown in self._additions(point)])
        swaps = run_em(self.likelihood, swaps, 2, TRIAL_TOL).points[: self.effort.swaps]
        return np.concatenate([swaps, moves.shaken(point, self.effort.shakes, self.rng)])

    def _additions(self, point: Array) -> Array:
        rows = moves.misfits(self.likelihood, point, self.rng)
        return np.concatenate(
            [
                moves.splits(self.likelihood, point),
                moves.births(self.likelihood, point, rows),
                moves.insertions(self.likelihood, point, rows[: self.effort.insertions]),
            ]
        )

    def _race(self, starts: Array, rival: float = -np.inf) -> Peaks:
        """EM decides which rows go together. Newton's method, which costs more, then finishes."""
        points = run_em(self.likelihood, starts, self.effort.em_steps, TRIAL_TOL).points
        affordable = min(64, 3 + int(2e6 / starts[0].size ** 3))
        return climb(self.likelihood, points[:affordable], TRIAL_TOL, rival)


def _grown(likelihood: Likelihood, parents: Peaks, rng: np.random.Generator) -> Peaks:
    """Many rows are searched through a sketch, and in full only for what it cannot resolve."""
    counts, size = likelihood.counts, _SKETCH_ROWS * max(8, parents.points.shape[1] + 1)
    if len(counts.repeats) <= 2 * size:
        return _Search(likelihood, _broad(counts), rng).grow(parents.points)
    # Rows that fit badly are drawn more often, and weigh less, so a rare cluster is not missed.
    deviance = likelihood.deviance(parents.points[0])
    importance = deviance + (counts.repeats * deviance).sum() / counts.n
    drawn, step = moves.evenly_drawn(counts.repeats * importance, size, rng)
    rows, times = np.unique(drawn, return_counts=True)
    sketch = Counts(counts.successes[rows], counts.trials[rows], times / importance[rows])
    sketch = replace(sketch, repeats=sketch.repeats * size / sketch.n)
    found = _Search(replace(likelihood, counts=sketch), _broad(sketch), rng).grow(parents.points)
    doubt = _SKETCH_NOISE * step / 2
    close = (found.heights[0] - found.heights) * counts.n / size < doubt
    peaks = climb(likelihood, found.points[close][:4], TRIAL_TOL)
    if peaks.heights[0] < parents.heights[0] + doubt:
        peaks = _Search(likelihood, _NARROW, rng).grow(parents.points, peaks.points)
    return peaks


def _transferred(likelihood: Likelihood, peaks: Peaks) -> Peaks:
    """The peaks, and those to which moving a few rows leads from the best."""
    while len(starts := moves.transfers(likelihood, peaks.points[0])):
        moved = run_em(likelihood, starts, 2, TRIAL_TOL)
        if not moved.beats(peaks):
            break
        peaks = peaks.joined(climb(likelihood, moved.points[:1], TRIAL_TOL))
    return peaks


def _pooled(counts: Counts) -> Peaks:
    """The one component that is best, in closed form."""
    totals = np.array([counts.repeats @ counts.successes, counts.repeats @ counts.failures])
    height = xlogy(totals, totals / totals.sum(axis=0)).sum()
    point = folded(np.r_[1, angles(*totals)][None, None])
    return Peaks(point, np.array([height]), np.array([True]))


def best_fits(counts: Counts, n_threads: int | None) -> Iterator[Fit]:
    """The fits of 1, 2, ... components, for as long as one more raises the likelihood."""
    # The tolerances suit weights that count rows.
    scaled = replace(counts, repeats=counts.repeats / min(counts.repeats.mean(), 1))
    likelihood = Likelihood(scaled, n_threads)
    rng = np.random.default_rng(0)  # fixed, so that a fit is a function of the data
    best = peaks = _pooled(scaled)
    while True:
        yield _finished(counts, best, n_threads)
        last, peaks = best.heights[0], _transferred(likelihood, _grown(likelihood, peaks, rng))
        best = climb(likelihood, peaks.points[:1], _FINAL_TOL)
        if best.heights[0] <= last + _LEAST_GAIN + noise(last):
            return


def _finished(counts: Counts, peaks: Peaks, n_threads: int | None) -> Fit:
    """The best peak, with each probability that only approaches 0 or 1 set to it."""
    point = peaks.points[0]
    weights, probabilities = point[:, 0] ** 2 / (point[:, 0] ** 2).sum(), np.sin(point[:, 1:]) ** 2

    def fit(probabilities: Array) -> Fit:
        order = np.lexsort(probabilities.T[::-1])
        mixture = Binomials(probabilities[order], weights[order])
        logs = mixture.per_row("log_density", counts.successes, counts.trials, n_threads)
        total = float((counts.repeats * logs).sum()) + counts.log_coefficient
        return Fit(mixture, total, bool(peaks.converged[0]))

    inside, edges = fit(probabilities), np.rint(probabilities)
    events = np.abs(probabilities - edges) * weights[:, None] * counts.mean_trials
    for few in 1e-2, 1e-5, 1e-8:  # the expected successes, or failures, that may be none
        if not (near := events * max(counts.n, len(counts.repeats)) < few).any():
            break
        snapped = fit(np.where(near, edges, probabilities))
        rounding = noise(inside.log_likelihood - counts.log_coefficient)
        if snapped.log_likelihood >= inside.log_likelihood - rounding:
            return snapped
    return inside
