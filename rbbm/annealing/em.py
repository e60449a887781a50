"""EM to convergence, plain or accelerated."""

import math

import numpy as np

from rbbm.annealing.clusters import mixture_of
from rbbm.annealing.data import SearchData
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.passes import em_update

# A free weight below this fraction of the lightest sample's has died out.
EXTINCT = 1e-9


def rounding(mixture: Spheres) -> float:
    """The least step that means something in float64, in units of 1/√β."""
    return 2e-15 * (1 + float(np.abs(mixture.means).max()) * math.sqrt(mixture.beta))


def _step(data: SearchData, mixture: Spheres, free_weights: bool) -> tuple[Spheres, float]:
    sums = data.first_order(mixture)
    after = em_update(mixture, sums)
    weights = np.maximum(after.weights, 1e-250) if free_weights else mixture.weights
    return Spheres(after.means, weights, mixture.beta), sums.log_likelihood


def _change(before: Spheres, after: Spheres) -> Array:
    """Relative changes of weight beside changes of mean in units of 1/√β, shape (k, 1 + d)."""
    moved = (after.means - before.means) * math.sqrt(before.beta)
    return np.column_stack([np.log(after.weights / before.weights), moved])


def run_em(
    data: SearchData,
    mixture: Spheres,
    free_weights: bool,
    tol: float,
    max_passes: int,
    accelerate: bool,
) -> tuple[Spheres, bool]:
    """Iterate until the distance to the limit, judged from the rate, is below ``tol``.

    The acceleration is SQUAREM: extrapolate from two steps, and keep the result if the
    likelihood did not fall. Returns the last mixture and whether it converged.
    """
    last, reach = data.n_passes + max_passes, 4.0
    while data.n_passes < last:
        once, _ = _step(data, mixture, free_weights)
        if data.n_passes == last:
            return once, False
        twice, value = _step(data, once, free_weights)
        if free_weights and (dead := twice.weights < EXTINCT * data.least_share).any():
            mixture = mixture_of(twice.means, np.where(dead, 0, twice.weights), twice.beta)
            continue
        first, second = _change(mixture, once), _change(once, twice)
        before, after = np.abs(first).max(), np.abs(second).max()
        if after <= rounding(twice) or after * before < tol * (before - after):
            return twice, True
        if accelerate and data.n_passes < last:
            bend, weights = second - first, twice.weights[:, None]
            ratio = (weights * first**2).sum() / max((weights * bend**2).sum(), 1e-300)
            length = min(max(math.sqrt(ratio), 1.0), reach)
            jump = 2 * length * first + length**2 * bend
            means = mixture.means + jump[:, 1:] / math.sqrt(mixture.beta)
            grown = mixture.weights * np.exp(jump[:, 0].clip(-30, 30))
            guess = Spheres(
                means, grown / grown.sum() if free_weights else mixture.weights, mixture.beta
            )
            stabilised, guess_value = _step(data, guess, free_weights)
            if guess_value >= value:
                twice, reach = stabilised, reach * (4 if length == reach else 1)
            else:
                reach = max(2.0, length / 4)
        mixture = twice
    return mixture, False
