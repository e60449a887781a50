"""From a start to its local maximum of the likelihood, which is called a climb.

A climb begins with accelerated EM. Where components overlap, EM crawls, and Newton's method takes
over. Its steps are damped as in the method of Levenberg and Marquardt.

References
----------
Marquardt, D. W. (1963). An algorithm for least-squares estimation of nonlinear parameters. Journal
of the Society for Industrial and Applied Mathematics 11, 431–441.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from rbbm._native.mixture import ROUNDING, Status
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import expand
from rbbm.mixture.likelihood import Likelihood

# A maximum is found to this tolerance in the total log-likelihood.
TOL = 1e-7
# A fit that is reported is taken to the limit of float64.
FINAL_TOL = 1e-12
# With more parameters, the eigenvalues of the Hessian cost more than EM's steps.
_MAX_NEWTON_PARAMETERS = 600
# A climb on a nearly flat likelihood could go on for ever, so Newton's method stops here.
_MAX_NEWTON_STEPS = 300
# EM's steps are cheaper and shorter, so it gets ten times as many.
_MAX_EM_STEPS = 3000
# The Python in one Newton step takes as long as this many multiply-adds.
_NEWTON_OVERHEAD = 3e6
# Newton's method usually needs this many steps, and EM first gets the time that they would take.
_USUAL_NEWTON_STEPS = 6
# The Hessian has a diagonal of about 1, so the first step is nearly a full one.
_FIRST_DAMPING = 0.01
# Some damping always stays, so that a singular Hessian gives a finite step.
_LEAST_DAMPING = 1e-10
# A climb is cut short if it is below its target by this many times the gain that it still expects.
_MAX_LAG = 50
# Sharing this much of each row among all components is enough to lift a start off its boundary.
_SHARED_RESPONSIBILITY = 1e-3


def rounding_error(log_likelihood: float) -> float:
    """Two log-likelihoods that are closer than this cannot be told apart."""
    return ROUNDING * (1 + abs(log_likelihood))


def ranked(estimates: Iterable[Estimate], tol: float) -> list[Estimate]:
    """The most likely first, with only one of those whose log-likelihoods agree to ``tol``."""
    kept: list[Estimate] = []
    for estimate in sorted(estimates, key=lambda estimate: -estimate.log_likelihood):
        value = estimate.log_likelihood
        if not kept or kept[-1].log_likelihood - value > tol + rounding_error(value):
            kept.append(estimate)
    return kept


def climb(likelihood: Likelihood, starts: list[Estimate], tol: float) -> list[Estimate]:
    """The distinct local maxima that starts of one size lead to, the best first."""
    if not starts:
        return []
    k = starts[0].k
    if not _suits_newton(likelihood, k):
        return ranked(likelihood.em(starts, _MAX_EM_STEPS, tol), 10 * tol)
    after_em = likelihood.em(starts, _em_steps_before_newton(likelihood, k), tol)
    maxima: list[Estimate] = []
    for estimate in ranked(after_em, 10 * tol):
        if not estimate.converged:
            best_so_far = max((maximum.log_likelihood for maximum in maxima), default=-np.inf)
            estimate = newton(likelihood, estimate, tol, best_so_far)
        maxima.append(estimate)
    return ranked(maxima, 10 * tol)


def _suits_newton(likelihood: Likelihood, k: int) -> bool:
    """A regularised fit is no maximum of the likelihood, so only EM can find it."""
    is_small = 0 < likelihood.family.n_parameters(k) <= _MAX_NEWTON_PARAMETERS
    return is_small and not likelihood.is_regularised


def _em_steps_before_newton(likelihood: Likelihood, k: int) -> int:
    """As many as take the time of a usual run of Newton's method."""
    p, n_rows = likelihood.family.n_parameters(k), len(likelihood.sample.repeats)
    hessian_cost = _NEWTON_OVERHEAD + n_rows * p**2 + 20 * p**3
    per_newton_step = 2 + hessian_cost / likelihood.step_cost(k)
    return min(int(_USUAL_NEWTON_STEPS * per_newton_step), _MAX_EM_STEPS)


class _Quadratic(NamedTuple):
    """The log-likelihood near an estimate, as Σ_j (g_j s_j − λ_j s_j²/2) along H's eigenvectors."""

    slopes: Array  # g
    curvatures: Array  # λ, the least first.
    axes: Array  # The eigenvectors, in columns.
    remaining_gain: float  # Σ g²/λ, which is twice what an undamped step would gain.
    moved: Callable[[Array], Estimate]


def _quadratic_at(likelihood: Likelihood, estimate: Estimate) -> _Quadratic | None:
    """None where the Hessian is not finite."""
    expansion = expand(likelihood, estimate)
    if not np.isfinite(expansion.H).all():
        return None
    curvatures, axes = np.linalg.eigh(expansion.H)
    slopes = expansion.gradient @ axes
    # At a saddle the slope vanishes, and only the curvature shows the way up.
    slopes[0] += np.copysign(0.01 * max(-curvatures[0], 0), slopes[0])
    remaining_gain = (slopes**2 / (np.maximum(curvatures, 0) + _LEAST_DAMPING)).sum()
    return _Quadratic(slopes, curvatures, axes, remaining_gain, expansion.moved)


def _damping_factor(gain_ratio: float) -> float:
    """The closer a step's real gain comes to the predicted one, the longer the next step may be."""
    if gain_ratio < 0.2:
        return 2
    if gain_ratio < 0.6:
        return 0.7
    return 0.15


def newton(
    likelihood: Likelihood,
    estimate: Estimate,
    tol: float,
    target: float = -np.inf,
    max_steps: int = _MAX_NEWTON_STEPS,
) -> Estimate:
    """Damped Newton steps, until less than ``tol`` is left to gain or ``target`` is out of reach.

    The step along eigenvector j is s_j = g_j / (|λ_j| + damping). With the absolute value, it goes
    uphill even where the log-likelihood is not concave.
    """
    if not _suits_newton(likelihood, estimate.k):
        return estimate
    damping = _FIRST_DAMPING
    resolution = rounding_error(estimate.log_likelihood)
    quadratic = None
    for _ in range(max_steps):
        if quadratic is None:
            quadratic = _quadratic_at(likelihood, estimate)
            if quadratic is None:
                return estimate
        slopes, curvatures, axes, remaining_gain, moved = quadratic
        step = slopes / (np.abs(curvatures) + damping)
        predicted_gain = (step * (slopes - curvatures * step / 2)).sum()
        is_stuck = predicted_gain < resolution and damping > 1
        if remaining_gain < tol + resolution or is_stuck:
            return estimate._replace(converged=True)
        if _MAX_LAG * remaining_gain < target - estimate.log_likelihood:
            break

        trial = moved(axes @ step)
        log_likelihood = -np.inf
        if likelihood.status(trial) == Status.VALID:
            log_likelihood = likelihood.e_step(trial).log_likelihood
        gain_ratio = (log_likelihood - estimate.log_likelihood) / max(predicted_gain, resolution)
        if gain_ratio > 0:
            estimate = trial._replace(log_likelihood=log_likelihood)
            quadratic = None
            damping *= _damping_factor(gain_ratio)
        else:
            damping = max(6 * damping, np.abs(curvatures).min() / 2)
        damping = max(damping, _LEAST_DAMPING)
    return estimate._replace(converged=False)


def shared_out(r: Array) -> Array:
    """Responsibilities in which each row gives a little to every component, so that none is 0."""
    return np.asarray(r + _SHARED_RESPONSIBILITY * (1 / r.shape[1] - r))


def lifted_off_boundary(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """A nearby start with no probability or rate of 0, which EM could never leave."""
    r = shared_out(likelihood.per_row("responsibilities", estimate))
    return likelihood.m_steps(estimate, r, 1) or estimate


def onto_boundary(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """The fit with each parameter that nears a bound set to it.

    EM only approaches a probability or a rate of 0. It is set to 0 if that loses no likelihood.
    """
    family = likelihood.family
    if optional.has_discrete_part(family):
        statistics = likelihood.e_step(estimate).statistics
        least = estimate.log_likelihood - rounding_error(estimate.log_likelihood)
        for theta in optional.on_boundary(family, estimate.theta, statistics):
            log_likelihood = likelihood.e_step(Estimate(estimate.roots, theta)).log_likelihood
            if log_likelihood >= least:
                estimate = estimate._replace(theta=theta, log_likelihood=log_likelihood)
                break
    return estimate


def sorted_components(family: Family, estimate: Estimate) -> Estimate:
    """The components sorted by their parameters, the first column's before the others'."""
    return estimate.reordered(np.lexsort(optional.sort_keys(family, estimate.theta).T[::-1]))
