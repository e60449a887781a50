"""The nearest maximum of the likelihood at one β. Clusters may merge or vanish on the way.

The method is Newton's, with the damping of Levenberg and Marquardt. Where a Newton step would cost
many times more than one of EM, accelerated EM runs first. Among many clusters, the first Hessians
are rough, and ``quasi_newton.py`` takes each step further at the cost of a few passes of EM.

References
----------
Marquardt, D. W. (1963). An algorithm for least-squares estimation of nonlinear parameters. Journal
of the Society for Industrial and Applied Mathematics 11, 431–441.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbbm._native.annealing import Quadratic, largest_ratio, stepped
from rbbm.annealing.clusters import closest_distance, merged_within, mixture_of
from rbbm.annealing.data import SearchData
from rbbm.annealing.em import VANISHING_WEIGHT, least_step, run_em
from rbbm.annealing.quasi_newton import corrected_step
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.passes import SecondOrder

MAX_NEWTON_PARAMETERS = 1536
# About this many clusters have a responsibility that counts in one tile of rows.
_CLUSTERS_PER_TILE = 40
_CALL_COST = 1e6  # The overhead of a pass is worth this many multiply-adds.

# The damping falls after a step that gains most of what was predicted, and rises after a failure.
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-13, 1e-4, 1e12
_DAMPING_FALL, _DAMPING_RISE, _GOOD_GAIN_RATIO = 0.03, 5, 0.75
_LONGEST_STEP = 2.0
_SADDLE_CURVATURE = 1e-8  # An upward curvature above this is worth following.
# A step may cut a weight tenfold at most. If it does, the next step may remove that cluster.
_WEIGHT_FLOOR = -0.9
# On a ridge too flat to fix the parameters, the climb ends after this many steps without a gain.
_PATIENCE = 12

# A rough Hessian leaves a cluster out of each tile of rows in which its responsibilities are all
# below this, or proportionally less for a light cluster. The gradient is exact in any case.
_FAINT = 1e-3
_LEAST_ROUGH_PARAMETERS = 48  # With fewer parameters than this, the exact Hessian costs no more.
_MOST_ROUGH_PASSES = 300
# From this many parameters on, a Hessian costs several passes of EM, so its step is corrected.
_LEAST_CORRECTED_PARAMETERS = 120
_CLEAR_OF_ROUNDING = 100  # Only a step that promises this many rounding errors is corrected.

_MERGE_DISTANCE = 0.1  # A merge is tried for clusters that are closer than this.
_FIRST_MERGE_RADIUS = 0.02
_SAME_PLACE = 1e-5  # Clusters that are closer than this are merged whatever the likelihood does.


@dataclass(frozen=True, eq=False)
class SphericalFit:
    """A mixture of distinct clusters, with the sums of a pass over the data at those parameters."""

    mixture: Spheres
    sums: SecondOrder
    converged: bool
    # The NIC and the penalties can take a pass each, so they are kept here once they are known.
    cache: dict[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        """The number of clusters."""
        return len(self.mixture)

    @property
    def beta(self) -> float:
        return self.mixture.beta

    @property
    def log_likelihood(self) -> float:
        return self.sums.log_likelihood

    @property
    def width(self) -> int:
        """The number of parameters of each cluster for which the sums give H and D."""
        return len(self.sums.outer) // len(self)

    @cached_property
    def rounding_error(self) -> float:
        """Two log-likelihoods that are closer than this cannot be told apart."""
        return 2e-15 * (1 + abs(self.log_likelihood) + self.squared_error)

    @property
    def mass(self) -> Array:
        """⟨r⟩, the share of the data that each cluster explains."""
        return self.sums.moments[:, 0, 0]

    @cached_property
    def squared_error(self) -> float:
        """β Σ_k ⟨r ‖x − w‖²⟩. The slope of the log-likelihood in log β is d/2 minus this."""
        return float(self.sums.moments.diagonal(0, 1, 2)[:, 1:].sum())

    @cached_property
    def instability(self) -> tuple[Array, Array]:
        """The excess 2βλ − 1 of each cluster's largest variance λ, (k,), and its axis, (k, d).

        A cluster with a positive excess would gain by splitting along that axis.
        """
        mass = np.maximum(self.mass, 1e-300)[:, None, None]
        values, vectors = np.linalg.eigh(self.sums.moments[:, 1:, 1:] / mass)
        return 2 * values[:, -1] - 1, vectors[:, :, -1]


class _NewtonStep(NamedTuple):
    fit: SphericalFit  # Where the step ended.
    change: Array  # For each cluster, the relative change of a free weight, then that of the mean.
    next_damping: float


@dataclass(frozen=True)
class Solver:
    """``tol`` bounds the last step, in units of 1/√β, and ``max_iter`` bounds the passes."""

    data: SearchData
    free_weights: bool
    plain_em: bool = False
    tol: float = 1e-8
    max_iter: int = 10_000
    # The climb also ends once two steps together gain less than this per sample.
    least_gain: float = -math.inf
    # A rough solver may end on a rough Hessian, so its fits are compared but never reported.
    is_rough: bool = False
    # Whether to start with rough Hessians, and to correct the steps. The best fit of any size has
    # valleys that are too flat for either.
    shortcuts: bool = True
    only_em: bool = False  # Whether accelerated EM takes every step.

    def solve(self, start: Spheres) -> SphericalFit:
        """Climb from ``start`` to the nearest maximum."""
        data, mixture = self.data, start
        data.require_resolution(start.beta)
        last_pass = data.n_passes + self.max_iter
        while True:
            passes_left = last_pass - data.n_passes
            em_passes = min(passes_left, self._em_passes(mixture))
            if em_passes == 0 and passes_left > 0:
                return self._newton(mixture, last_pass)
            reached, converged = run_em(
                data,
                mixture,
                free_weights=self.free_weights,
                tol=self.tol,
                max_passes=em_passes,
                accelerate=not self.plain_em,
            )
            mixture = merged_within(reached, _SAME_PLACE)
            if converged or data.n_passes >= last_pass:
                return SphericalFit(mixture, data.second_order(mixture, 0), converged)
            # EM goes on while it merges clusters, or while they are too many for Newton's method.
            if len(mixture) == len(reached) and len(mixture) * self._width <= MAX_NEWTON_PARAMETERS:
                return self._newton(mixture, last_pass)

    def follow(self, fit: SphericalFit, beta: float) -> SphericalFit:
        """Continue a fit to another β."""
        return self.solve(replace(fit.mixture, beta=beta))

    def evaluated(self, fit: SphericalFit) -> SphericalFit:
        """A fit to nearly the same data, left where it is, with its sums on this solver's data."""
        sums = self.data.second_order(fit.mixture, fit.width)
        return SphericalFit(fit.mixture, sums, fit.converged)

    @property
    def _width(self) -> int:
        """The number of parameters of each cluster."""
        return self.data.n_coordinates + 1 if self.free_weights else self.data.n_coordinates

    def _em_passes(self, mixture: Spheres) -> int:
        """The EM steps to try first: as many as two Newton steps cost, if that is many."""
        if self.plain_em or self.only_em:
            return self.max_iter
        n, d = self.data.source.shape
        k, n_parameters = len(mixture), len(mixture) * self._width
        per_row = min(n_parameters, _CLUSTERS_PER_TILE * (d + 1))
        newton_cost = n * (k * (d + 2) ** 2 + per_row**2 / 8) + n_parameters**3 / 2
        em_cost = n * k * (2 * d + 16) + _CALL_COST
        ratio = newton_cost / em_cost
        return int(min(2 * ratio, 200)) if ratio > 10 else 0

    def _has_rough_hessian(self, mixture: Spheres) -> bool:
        return self.is_rough and len(mixture) * self._width >= _LEAST_ROUGH_PARAMETERS

    def _at(self, mixture: Spheres) -> SphericalFit:
        """The mixture with the sums that a Newton step needs."""
        negligible = _FAINT * len(mixture) if self._has_rough_hessian(mixture) else 0.0
        sums = self.data.second_order(mixture, self._width, negligible)
        return SphericalFit(mixture, sums, converged=False)

    def _after(self, old: Spheres, change: Array) -> SphericalFit:
        means, weights = stepped(old.means, old.weights, old.beta, change, VANISHING_WEIGHT)
        return self._at(Spheres(means, weights, old.beta))

    def _newton(self, mixture: Spheres, last_pass: int) -> SphericalFit:
        """Newton's method, which takes its first steps with a rough Hessian if that saves time."""
        rough = replace(self, is_rough=True)
        if self.shortcuts and not self.is_rough and rough._has_rough_hessian(mixture):
            last_rough_pass = min(last_pass, self.data.n_passes + _MOST_ROUGH_PASSES)
            mixture = rough._climb(mixture, last_rough_pass).mixture
        return self._climb(mixture, last_pass)

    def _climb(self, mixture: Spheres, last_pass: int) -> SphericalFit:
        """Each round merges close clusters, corrects the weights, or takes one Newton step."""
        fit, damping = self._at(mixture), _FIRST_DAMPING
        history = [fit.log_likelihood]
        # ``floors`` has the least relative change that the next step may make to each weight.
        floors, merge_below = np.full(len(fit), _WEIGHT_FLOOR), _MERGE_DISTANCE
        is_first_merge = True
        while self.data.n_passes < last_pass:
            if len(floors) != len(fit):
                floors, merge_below = np.full(len(fit), _WEIGHT_FLOOR), _MERGE_DISTANCE

            closest = closest_distance(fit.mixture)
            if closest < merge_below:
                radius = 1.5 * closest + 1e-9
                if is_first_merge:
                    # Kernels that start on the samples form large groups, best merged all at once.
                    radius = max(radius, _FIRST_MERGE_RADIUS)
                merged = self._at(merged_within(fit.mixture, radius))
                is_no_worse = merged.log_likelihood >= fit.log_likelihood - fit.rounding_error
                if is_first_merge:
                    is_first_merge = False
                    if is_no_worse:
                        fit = merged
                    continue
                if is_no_worse or closest < _SAME_PLACE:
                    fit = merged
                    continue
                merge_below = closest / 2

            if self.free_weights and largest_ratio(fit.sums.moments, fit.mixture.weights) > math.e:
                # The quadratic approximation is poor for a weight that is far off, so EM sets them.
                weights = np.where(fit.mass > 1e-9 * fit.mixture.weights, fit.mass, 0)
                fit = self._at(mixture_of(fit.mixture.means, weights, fit.beta))
                continue

            step = self._newton_step(fit, damping, floors)
            if step is None:
                return replace(fit, converged=True)
            fit, damping = step.fit, step.next_damping
            if self.free_weights:
                floors = np.where(step.change[:, 0] < _WEIGHT_FLOOR + 0.01, -1.0, _WEIGHT_FLOOR)
            history.append(fit.log_likelihood)
            if len(history) > 2 and history[-1] - history[-3] < self.least_gain:
                return replace(fit, converged=True)
            if len(history) > _PATIENCE:
                recent_gain = history[-1] - history[-1 - _PATIENCE]
                if recent_gain < self.tol * 1e-3 + fit.rounding_error:
                    return replace(fit, converged=True)
        return fit

    def _newton_step(self, fit: SphericalFit, damping: float, floors: Array) -> _NewtonStep | None:
        """One step that does not lower the likelihood, or None at a maximum."""
        quadratic = Quadratic(fit.mixture.weights, fit.sums.moments, fit.sums.outer)
        tol, error = self.tol + least_step(fit.mixture), fit.rounding_error
        was_rejected = False
        while damping < _MOST_DAMPING:
            quadratic.maximise(damping, floors)
            predicted = quadratic.gain
            if quadratic.size < tol:
                if was_rejected:
                    break
                if damping == _LEAST_DAMPING:
                    return None
                damping = _LEAST_DAMPING  # The damping alone may have made the step small.
                continue
            longest = _LONGEST_STEP if damping < 0.1 else math.inf
            if quadratic.size < longest and predicted > -error:
                change, trial = self._tried(fit, quadratic)
                if trial is not None:
                    gained = trial.log_likelihood - fit.log_likelihood
                    gain_ratio = (gained + error) / (predicted + 2 * error)
                    if gain_ratio > _GOOD_GAIN_RATIO or predicted < 10 * error:
                        damping *= _DAMPING_FALL
                    return _NewtonStep(trial, change, max(damping, _LEAST_DAMPING))
                damping = max(damping, predicted / (fit.mass @ quadratic.step**2).sum() / 4)
            damping, was_rejected = damping * _DAMPING_RISE, True
        if quadratic.is_concave(_SADDLE_CURVATURE):
            return None
        return self._step_from_saddle(fit, quadratic)

    def _tried(self, fit: SphericalFit, quadratic: Quadratic) -> tuple[Array, SphericalFit | None]:
        """The step of ``quadratic`` with any corrections, and its fit unless that is worse."""
        change, least = quadratic.step, fit.log_likelihood - fit.rounding_error
        noise = _CLEAR_OF_ROUNDING * fit.rounding_error
        is_costly = self.shortcuts and len(fit) * self._width >= _LEAST_CORRECTED_PARAMETERS
        removes_a_cluster = change[:, 0].min() < _WEIGHT_FLOOR - 0.01
        if is_costly and self.free_weights and quadratic.gain > noise and not removes_a_cluster:
            slope = fit.sums.moments[:, 0].copy()
            slope[:, 0] -= fit.mixture.weights
            change, log_likelihood = corrected_step(self.data, fit.mixture, slope, quadratic)
            if log_likelihood < least - noise:
                return change, None
        trial = self._after(fit.mixture, change)
        return change, (trial if trial.log_likelihood > least else None)

    def _step_from_saddle(self, fit: SphericalFit, quadratic: Quadratic) -> _NewtonStep | None:
        """A step in the direction in which the likelihood curves upwards most, if one gains."""
        direction = np.linalg.eigh(quadratic.hessian)[1][:, 0] * quadratic.unit
        direction = direction.reshape(len(fit), -1) / np.abs(direction).max()
        for length in (0.3, 0.03, 0.003):
            trial = self._after(fit.mixture, length * direction)
            if trial.log_likelihood > fit.log_likelihood + fit.rounding_error:
                return _NewtonStep(trial, length * direction, _FIRST_DAMPING)
        return None
