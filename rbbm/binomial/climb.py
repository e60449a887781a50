"""From many starts to their nearest maxima, all in step, so that each pass serves them all."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.binomial.likelihood import Expansion, Likelihood, folded
from rbbm.kernels.checks import Array

TRIAL_TOL = 1e-7  # of the total log-likelihood, while starts compete
_MAX_NEWTON_PARAMETERS = 600
_MAX_NEWTON_STEPS = 500
_MAX_EM_STEPS = 5000
_LEAST_DAMPING = 1e-10
_HOPE = 50  # a start is dropped if it trails by this many times the gain that it still expects


class Peaks(NamedTuple):
    """Mixtures of one size."""

    points: Array  # (b, k, 1 + d)
    heights: Array  # (b,)
    converged: NDArray[np.bool_]  # (b,)

    def ranked(self, tol: float) -> "Peaks":
        """The highest first, and only one of those whose heights agree to ``tol``."""
        order = np.argsort(-self.heights, kind="stable")
        apart = -np.diff(self.heights[order]) > tol + noise(self.heights)
        kept = order[np.r_[True, apart]]
        return Peaks(self.points[kept], self.heights[kept], self.converged[kept])

    def joined(self, other: "Peaks") -> "Peaks":
        return Peaks._make(map(np.concatenate, zip(self, other, strict=True))).ranked(
            10 * TRIAL_TOL
        )

    def beats(self, other: "Peaks") -> bool:
        """Whether the first of these is a higher peak than the other's, and not the same one."""
        return bool(self.heights[0] > other.heights[0] + 100 * TRIAL_TOL + noise(other.heights))


def noise(heights: Array | float) -> float:
    """Two heights closer than this cannot be told apart."""
    return 4e-15 * (1 + abs(float(np.asarray(heights).max())))


def run_em(likelihood: Likelihood, starts: Array, n_steps: int, tol: float) -> Peaks:
    """Step until a gain is below ``tol``. The heights are those before the last step."""
    points, heights = starts.copy(), np.full(len(starts), -np.inf)
    converged, active = np.zeros(len(starts), bool), np.arange(len(starts))
    for _ in range(n_steps):
        reached, points[active] = likelihood.em_step(points[active])
        converged[active] = reached - heights[active] < tol + noise(reached)
        heights[active] = reached
        active = active[~converged[active]]
        if not len(active):
            break
    return Peaks(points, heights, converged).ranked(tol)


def climb(likelihood: Likelihood, starts: Array, tol: float, rival: float = -np.inf) -> Peaks:
    """Damped Newton steps, until no start that could pass ``rival`` expects to gain ``tol``."""
    if starts[0].size > _MAX_NEWTON_PARAMETERS:
        return run_em(likelihood, starts, _MAX_EM_STEPS, tol)
    points, here = starts.copy(), likelihood.expand(starts)
    heights, converged = here.heights.copy(), np.zeros(len(starts), bool)
    active, damping = np.arange(len(starts)), np.full(len(starts), 0.01)
    for _ in range(_MAX_NEWTON_STEPS):
        steps, promised, remaining, flattest = _newton_steps(here, damping)
        least = noise(heights)
        converged[active] = (remaining < tol + least) | ((promised < least) & (damping > 1))
        deficit = max(rival, heights.max()) - here.heights
        going = ~converged[active] & (_HOPE * remaining > deficit)
        if not going.any():
            break
        if not going.all():
            here = Expansion(*(part[going] for part in here))
            active, damping, steps = active[going], damping[going], steps[going]
            promised, flattest = promised[going], flattest[going]
        trials = folded(points[active] + steps.reshape(-1, *points.shape[1:]))
        there = likelihood.expand(trials)
        agreement = (there.heights - here.heights) / np.maximum(promised, least)
        up = agreement > 0
        damping *= np.array([6, 2, 0.7, 0.15])[np.searchsorted([0, 0.2, 0.6], agreement)]
        damping = np.maximum(damping, _LEAST_DAMPING + ~up * flattest / 2)
        for old, new in zip(here, there, strict=True):
            old[up] = new[up]
        points[active[up]], heights[active] = trials[up], here.heights
    return Peaks(points, heights, converged).ranked(10 * tol)


def _newton_steps(here: Expansion, damping: Array) -> tuple[Array, Array, Array, Array]:
    """The steps, their expected gains, those without damping, and the least curvatures.

    Curvatures count by their size, so a step goes uphill where the likelihood is not concave.
    """
    values, vectors = np.linalg.eigh(here.curvature, "U")
    slopes = (here.gradient[:, None] @ vectors)[:, 0]
    # At a saddle the slope vanishes, and only the curvature shows the way up.
    slopes[:, 0] += np.copysign(0.01 * np.maximum(-values[:, 0], 0), slopes[:, 0])
    sizes = np.abs(values)
    lengths = slopes / (sizes + damping[:, None])
    return (
        (vectors @ lengths[:, :, None])[:, :, 0] * here.unit,
        (lengths * (slopes - values * lengths / 2)).sum(axis=1),
        (slopes**2 / (np.maximum(values, 0) + _LEAST_DAMPING)).sum(axis=1),
        sizes.min(axis=1),
    )
