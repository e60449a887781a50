"""From a start to its nearest maximum: accelerated EM, and Newton's method where that crawls."""

from collections.abc import Iterable

import numpy as np

from rbbm._native.mixture import ROUNDING, Status
from rbbm.families import optional
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import expand
from rbbm.mixture.likelihood import Likelihood

_MAX_NEWTON_PARAMETERS = 600  # beyond this, the eigenvalues cost more than EM's steps
_MAX_NEWTON_STEPS = 300
_MAX_EM_STEPS = 3000
_NEWTON_OVERHEAD = 3e6  # the Python in one step, as multiply-adds
_USUAL_NEWTON_STEPS = 6
_LEAST_DAMPING = 1e-10
_HOPE = 50  # a start is dropped if it trails by this many times the gain that it still expects


def rounding(log_likelihood: float) -> float:
    """Two heights closer than this cannot be told apart."""
    return ROUNDING * (1 + abs(log_likelihood))


def ranked(estimates: Iterable[Estimate], tol: float) -> list[Estimate]:
    """The highest first, and only one of those whose heights agree to ``tol``."""
    kept: list[Estimate] = []
    for estimate in sorted(estimates, key=lambda estimate: -estimate.log_likelihood):
        if not kept or kept[-1].log_likelihood - estimate.log_likelihood > tol + rounding(
            estimate.log_likelihood
        ):
            kept.append(estimate)
    return kept


def _suits_newton(likelihood: Likelihood, k: int) -> bool:
    is_small = 0 < likelihood.family.n_parameters(k) <= _MAX_NEWTON_PARAMETERS
    return is_small and not likelihood.is_regularised


def climb(likelihood: Likelihood, starts: list[Estimate], tol: float) -> list[Estimate]:
    """The distinct maxima, ranked. EM gets as long as Newton's method would take."""
    if not starts:
        return []
    k = starts[0].k
    p, rows = likelihood.family.n_parameters(k), len(likelihood.sample.repeats)
    if not _suits_newton(likelihood, k):
        return ranked(likelihood.em(starts, _MAX_EM_STEPS, tol), 10 * tol)
    ratio = 2 + (_NEWTON_OVERHEAD + rows * p**2 + 20 * p**3) / likelihood.cost(k)
    n_steps = min(int(_USUAL_NEWTON_STEPS * ratio), _MAX_EM_STEPS)
    peaks: list[Estimate] = []
    for estimate in ranked(likelihood.em(starts, n_steps, tol), 10 * tol):
        rival = max((peak.log_likelihood for peak in peaks), default=-np.inf)
        peaks.append(estimate if estimate.converged else newton(likelihood, estimate, tol, rival))
    return ranked(peaks, 10 * tol)


def newton(
    likelihood: Likelihood,
    estimate: Estimate,
    tol: float,
    rival: float = -np.inf,
    max_steps: int = _MAX_NEWTON_STEPS,
) -> Estimate:
    """Damped steps, until it expects to gain less than ``tol`` or cannot pass ``rival``.

    Curvatures count by their size, so a step goes uphill where the likelihood is not concave.
    """
    if not _suits_newton(likelihood, estimate.k):
        return estimate
    damping, least, has_moved = 0.01, rounding(estimate.log_likelihood), True
    for _ in range(max_steps):
        if has_moved:
            here = expand(likelihood, estimate)
            if not np.isfinite(here.H).all():
                return estimate
            values, vectors = np.linalg.eigh(here.H)
            slopes = here.gradient @ vectors
            # At a saddle the slope vanishes, and only the curvature shows the way up.
            slopes[0] += np.copysign(0.01 * max(-values[0], 0), slopes[0])
            remaining = (slopes**2 / (np.maximum(values, 0) + _LEAST_DAMPING)).sum()
        lengths = slopes / (np.abs(values) + damping)
        promised = (lengths * (slopes - values * lengths / 2)).sum()
        if remaining < tol + least or (promised < least and damping > 1):
            return estimate._replace(converged=True)
        if _HOPE * remaining < rival - estimate.log_likelihood:
            break
        trial = here.moved(vectors @ lengths)
        valid = likelihood.status(trial) == Status.VALID
        log_likelihood = likelihood.sums(trial).log_likelihood if valid else -np.inf
        agreement = (log_likelihood - estimate.log_likelihood) / max(promised, least)
        if has_moved := agreement > 0:
            estimate = trial._replace(log_likelihood=log_likelihood)
            damping *= 2 if agreement < 0.2 else 0.7 if agreement < 0.6 else 0.15
        else:
            damping = max(6 * damping, np.abs(values).min() / 2)
        damping = max(damping, _LEAST_DAMPING)
    return estimate._replace(converged=False)


def tidied(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """With each parameter that only approaches a bound set to it, and the components sorted."""
    for theta in optional.on_boundary(
        likelihood.family, estimate.theta, likelihood.sums(estimate).statistics
    ):
        log_likelihood = likelihood.sums(Estimate(estimate.roots, theta)).log_likelihood
        if log_likelihood >= estimate.log_likelihood - rounding(estimate.log_likelihood):
            estimate = estimate._replace(theta=theta, log_likelihood=log_likelihood)
            break
    return estimate.reordered(np.lexsort(estimate.theta.T[::-1]))
