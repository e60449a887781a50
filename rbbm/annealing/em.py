"""EM to convergence, plain or accelerated by SQUAREM.

References
----------
Varadhan, R. and Roland, C. (2008). Simple and globally convergent methods for accelerating the
convergence of any EM algorithm. Scandinavian Journal of Statistics 35, 335–353.
"""

import math

import numpy as np

from rbbm.annealing.clusters import mixture_of
from rbbm.annealing.data import SearchData
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.passes import em_update

# A cluster is removed once its fitted weight is below this fraction of the lightest row's share.
VANISHING_WEIGHT = 1e-9


def least_step(mixture: Spheres) -> float:
    """The smallest step of a mean that float64 can resolve, in units of 1/√β."""
    return 2e-15 * (1 + float(np.abs(mixture.means).max()) * math.sqrt(mixture.beta))


def run_em(
    data: SearchData,
    mixture: Spheres,
    *,
    free_weights: bool,
    tol: float,
    max_passes: int,
    accelerate: bool,
) -> tuple[Spheres, bool]:
    """The last mixture, and whether its estimated distance to the limit is below ``tol``.

    Each round takes two steps. With ``accelerate`` it extrapolates from them, and keeps the result
    if the likelihood did not fall.
    """
    last_pass, longest = data.n_passes + max_passes, 4.0
    while data.n_passes < last_pass:
        once, _ = _step(data, mixture, free_weights)
        if data.n_passes == last_pass:
            return once, False
        twice, log_likelihood = _step(data, once, free_weights)
        if free_weights:
            has_vanished = twice.weights < VANISHING_WEIGHT * data.least_share
            if has_vanished.any():
                weights = np.where(has_vanished, 0, twice.weights)
                mixture = mixture_of(twice.means, weights, twice.beta)
                continue

        first, second = _change(mixture, once), _change(once, twice)
        # Steps that shrink geometrically from a to b add up to ab/(a − b) from the second on.
        a, b = np.abs(first).max(), np.abs(second).max()
        if b <= least_step(twice) or b * a < tol * (a - b):
            return twice, True
        if not accelerate or data.n_passes >= last_pass:
            mixture = twice
            continue

        length = min(_step_length(first, second, twice.weights), longest)
        guess = _moved(mixture, 2 * length * first + length**2 * (second - first), free_weights)
        stabilised, guess_log_likelihood = _step(data, guess, free_weights)
        if guess_log_likelihood >= log_likelihood:
            mixture = stabilised
            if length == longest:
                longest *= 4
        else:
            mixture, longest = twice, max(2.0, length / 4)
    return mixture, False


def _step(data: SearchData, mixture: Spheres, free_weights: bool) -> tuple[Spheres, float]:
    """The mixture after one step of EM, and the log-likelihood before it."""
    sums = data.first_order(mixture)
    after = em_update(mixture, sums)
    weights = np.maximum(after.weights, 1e-250) if free_weights else mixture.weights
    return Spheres(after.means, weights, mixture.beta), sums.log_likelihood


def _change(before: Spheres, after: Spheres) -> Array:
    """The change of each log weight beside that of each mean, of shape (k, 1 + d)."""
    moved = (after.means - before.means) * math.sqrt(before.beta)
    return np.column_stack([np.log(after.weights / before.weights), moved])


def _moved(mixture: Spheres, change: Array, free_weights: bool) -> Spheres:
    """The mixture after a change of the form that ``_change`` gives."""
    means = mixture.means + change[:, 1:] / math.sqrt(mixture.beta)
    if not free_weights:
        return Spheres(means, mixture.weights, mixture.beta)
    weights = mixture.weights * np.exp(change[:, 0].clip(-30, 30))
    return Spheres(means, weights / weights.sum(), mixture.beta)


def _step_length(first: Array, second: Array, weights: Array) -> float:
    """SQUAREM's ‖first‖/‖second − first‖, in which each cluster counts by its weight."""
    numerator = (weights[:, None] * first**2).sum()
    denominator = (weights[:, None] * (second - first) ** 2).sum()
    return max(math.sqrt(numerator / max(denominator, 1e-300)), 1.0)
