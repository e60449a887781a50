"""The nearest maximum of the likelihood at one β. Clusters merge or die out on the way."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rbbm._native.annealing import Quadratic, largest_ratio, stepped
from rbbm.annealing.clusters import closest_distance, merged_within, mixture_of
from rbbm.annealing.data import SearchData
from rbbm.annealing.em import EXTINCT, rounding, run_em
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.passes import SecondOrder

MAX_NEWTON_PARAMETERS = 1536
_LEAST_DAMPING = 1e-13  # a little above the rounding error of H
_SADDLE = 1e-8  # a curvature upwards that is worth following
_LONGEST_STEP = 2.0
_MERGE_DISTANCE = 0.1  # closer than this, a merge is tried
_CROWD_DISTANCE = 0.02
_SAME_PLACE = 1e-5
# Levenberg and Marquardt's control: the damping is cut where the gain is near the model's promise.
_FIRST_DAMPING, _MOST_DAMPING, _DAMPING_CUT, _DAMPING_RISE, _AGREED = 1e-4, 1e12, 0.03, 5, 0.75
_WEIGHT_FLOOR = -0.9  # a weight is cut tenfold at most, and removed if the next step wants as much
_IN_REACH = 40  # about so many clusters in a plane have a share in one tile of rows
_PATIENCE = 12  # steps without a gain, in a valley too flat to fix the parameters


@dataclass(frozen=True, eq=False)
class SphericalFit:
    """A mixture of distinct clusters, with the sums of a pass over the data there."""

    mixture: Spheres
    sums: SecondOrder
    converged: bool
    cache: dict[str, float] = field(default_factory=dict)  # of what takes a pass to compute

    def __len__(self) -> int:
        return len(self.mixture)

    @property
    def beta(self) -> float:
        return self.mixture.beta

    @property
    def log_likelihood(self) -> float:
        return self.sums.log_likelihood

    @cached_property
    def rounding_error(self) -> float:
        """Two log-likelihoods closer than this cannot be told apart."""
        return 2e-15 * (1 + abs(self.log_likelihood) + self.squared_error)

    @property
    def mass(self) -> Array:
        """⟨r⟩, the share of the data that each cluster explains."""
        return self.sums.moments[:, 0, 0]

    @cached_property
    def squared_error(self) -> float:
        """β Σ_k ⟨r ‖x − w‖²⟩. The likelihood's slope in log β is d/2 minus this."""
        return float(self.sums.moments.diagonal(0, 1, 2)[:, 1:].sum())

    @cached_property
    def instability(self) -> tuple[Array, Array]:
        """2βλ − 1 for each cluster's largest variance λ, (k,), and its direction, (k, d)."""
        mass = np.maximum(self.mass, 1e-300)[:, None, None]
        values, vectors = np.linalg.eigh(self.sums.moments[:, 1:, 1:] / mass)
        return 2 * values[:, -1] - 1, vectors[:, :, -1]


@dataclass(frozen=True)
class Solver:
    """``tol`` bounds the last step, in units of 1/√β; ``max_iter`` bounds the passes."""

    data: SearchData
    free_weights: bool  # whether the weights are fitted
    plain_em: bool = False
    tol: float = 1e-8
    max_iter: int = 10_000
    negligible: float = 0.0  # a responsibility, over its weight, that the steps may ignore

    def follow(self, fit: SphericalFit, beta: float) -> SphericalFit:
        """Continue a fit to another β."""
        return self.solve(replace(fit.mixture, beta=beta))

    def evaluated(self, fit: SphericalFit) -> SphericalFit:
        """A fit to nearly the same data, left where it is, with its sums on this data."""
        width = len(fit.sums.outer) // len(fit)
        return replace(fit, sums=self.data.second_order(fit.mixture, width), cache={})

    def solve(self, start: Spheres) -> SphericalFit:
        self.data.require_resolution(start.beta)
        last = self.data.n_passes + self.max_iter
        mixture = start
        while True:
            left = last - self.data.n_passes
            budget = min(left, self._em_budget(mixture))
            if budget == 0 and left > 0:
                return self._newton(mixture, last)
            stopped, converged = run_em(
                self.data, mixture, self.free_weights, self.tol, budget, not self.plain_em
            )
            mixture = merged_within(stopped, _SAME_PLACE)
            if converged or self.data.n_passes >= last:
                return SphericalFit(mixture, self.data.second_order(mixture, 0), converged)
            if self._parameters(mixture) <= MAX_NEWTON_PARAMETERS and len(mixture) == len(stopped):
                return self._newton(mixture, last)

    def _parameters(self, mixture: Spheres) -> int:
        return len(mixture) * (self.data.n_coordinates + self.free_weights)

    def _em_budget(self, mixture: Spheres) -> int:
        """The EM steps to try first: as many as two Newton steps cost, if that is many."""
        if self.plain_em:
            return self.max_iter
        (n, d), k, p = self.data.source.shape, len(mixture), self._parameters(mixture)
        in_reach = min(p, _IN_REACH * (d + 1)) if d <= 2 else p
        newton = n * (k * (d + 2) ** 2 + in_reach**2 / 8) + p**3 / 2
        ratio = newton / (n * k * (2 * d + 16) + 1e6)  # 1e6 multiply-adds: the cost of a call
        return int(min(2 * ratio, 200)) if ratio > 10 else 0

    def _measure(self, mixture: Spheres) -> SphericalFit:
        width = self.data.n_coordinates + self.free_weights
        return SphericalFit(mixture, self.data.second_order(mixture, width, self.negligible), False)

    def _after(self, old: Spheres, step: Array) -> SphericalFit:
        return self._measure(
            Spheres(*stepped(old.means, old.weights, old.beta, step, EXTINCT), old.beta)
        )

    def _newton(self, mixture: Spheres, last: int) -> SphericalFit:
        fit, damping, merge_below = self._measure(mixture), _FIRST_DAMPING, _MERGE_DISTANCE
        history, crowded = [fit.log_likelihood], _CROWD_DISTANCE
        floors = np.full(len(fit), _WEIGHT_FLOOR)
        while self.data.n_passes < last:
            if len(floors) != len(fit):
                floors, merge_below = np.full(len(fit), _WEIGHT_FLOOR), _MERGE_DISTANCE
            if (apart := closest_distance(fit.mixture)) < merge_below:
                # Kernels from the samples gather in crowds, which can go at a stroke.
                radius = max(1.5 * apart + 1e-9, crowded)
                joined = self._measure(merged_within(fit.mixture, radius))
                same = apart < _SAME_PLACE and not crowded
                if same or joined.log_likelihood >= fit.log_likelihood - fit.rounding_error:
                    fit, crowded = joined, 0.0
                    continue
                if crowded:
                    crowded = 0.0
                    continue
                merge_below = apart / 2
            if self.free_weights and largest_ratio(fit.sums.moments, fit.mixture.weights) > math.e:
                # The quadratic model is poor for a weight that is far off; EM's update is not.
                alive = fit.mass > 1e-9 * fit.mixture.weights
                fit = self._measure(mixture_of(fit.mixture.means, fit.mass * alive, fit.beta))
                continue
            moved = self._advance(fit, damping, floors)
            if moved is None:
                return replace(fit, converged=True)
            fit, damping, step = moved
            if self.free_weights:
                floors = np.where(step[:, 0] < _WEIGHT_FLOOR + 0.01, -1.0, _WEIGHT_FLOOR)
            history.append(fit.log_likelihood)
            gain = history[-1] - history[-1 - _PATIENCE] if len(history) > _PATIENCE else math.inf
            if gain < self.tol * 1e-3 + fit.rounding_error:
                return replace(fit, converged=True)
        return fit

    def _advance(
        self, fit: SphericalFit, damping: float, floors: Array
    ) -> tuple[SphericalFit, float, Array] | None:
        """One step that does not lower the likelihood, with the next damping; None at the top."""
        model = Quadratic(fit.mixture.weights, fit.sums.moments, fit.sums.outer)
        small, rejected = self.tol + rounding(fit.mixture), False
        while damping < _MOST_DAMPING:
            model.maximise(damping, floors)
            step, size, promised = model.step, model.size, model.gain
            if size < small:
                if rejected:
                    break
                if damping == _LEAST_DAMPING:
                    return None
                damping = _LEAST_DAMPING  # damping alone may have made the step small
                continue
            if (
                size < (_LONGEST_STEP if damping < 0.1 else math.inf)
                and promised > -fit.rounding_error
            ):
                trial = self._after(fit.mixture, step)
                gained = trial.log_likelihood - fit.log_likelihood
                if gained > -fit.rounding_error:
                    agreement = (gained + fit.rounding_error) / (promised + 2 * fit.rounding_error)
                    factor = (
                        _DAMPING_CUT
                        if agreement > _AGREED or promised < 10 * fit.rounding_error
                        else 1
                    )
                    return trial, max(damping * factor, _LEAST_DAMPING), step
                damping = max(damping, promised / (fit.mass @ step**2).sum() / 4)
            damping, rejected = damping * _DAMPING_RISE, True
        if model.is_concave(_SADDLE):
            return None
        # At a saddle, go where the likelihood curves upwards.
        direction = np.linalg.eigh(model.hessian)[1][:, 0] * model.unit
        direction = direction.reshape(len(fit), -1) / np.abs(direction).max()
        for length in (0.3, 0.03, 0.003):
            trial = self._after(fit.mixture, length * direction)
            if trial.log_likelihood > fit.log_likelihood + fit.rounding_error:
                return trial, _FIRST_DAMPING, length * direction
        return None
