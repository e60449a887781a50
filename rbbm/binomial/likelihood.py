"""The likelihood of many binomial mixtures at once, with its EM step and its derivatives.

A mixture is a *point* of shape (k, 1 + d). Each component has the square root u of its weight,
and then an angle φ for each sample, with p = sin²φ. In these coordinates nothing is constrained:
a weight of 0 and a probability of 0 or 1 are ordinary maxima, which Newton's method reaches as
fast as any other. Every method takes a stack of points, (b, k, 1 + d).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rbbm.binomial.counts import Counts
from rbbm.kernels import binomial
from rbbm.kernels.checks import Array

EDGE = 1e-13  # the least angle and the least u, which keeps logarithms and scores finite
_NO_MASS = 1e-200


class Expansion(NamedTuple):
    """The log-likelihood to second order, in units in which EM assumes a curvature of one."""

    heights: Array  # (b,)
    unit: Array  # (b, k (1 + d))
    gradient: Array  # (b, k (1 + d))
    curvature: Array  # (b, k (1 + d), k (1 + d)); the upper triangle of minus the Hessian


def angles(successes: Array, failures: Array) -> Array:
    """The φ at which p = successes / (successes + failures)."""
    result: Array = np.arctan2(np.sqrt(successes), np.sqrt(failures))
    return result


def folded(points: Array) -> Array:
    """The same mixtures with u > 0, Σu² = 1 and 0 < φ < π/2."""
    out = np.abs(points)
    roots, phi = out[..., 0], out[..., 1:]
    roots /= np.sqrt((roots * roots).sum(axis=-1, keepdims=True))
    phi %= np.pi
    np.minimum(np.minimum(phi, np.pi - phi), np.pi / 2 - EDGE, out=phi)
    return np.maximum(out, EDGE, out=out)


def _logs(points: Array) -> tuple[Array, Array, Array]:
    """The log weights; log p and log(1 − p), side by side; and tan φ."""
    tangent = np.tan(points[..., 1:])
    odds = tangent * tangent
    logs = np.empty((*odds.shape, 2))
    logs[..., 0], logs[..., 1] = -np.log1p(1 / odds), -np.log1p(odds)
    return 2 * np.log(points[..., 0]), logs, tangent


@dataclass(frozen=True)
class Likelihood:
    """A *height* is a total log-likelihood without the binomial coefficients."""

    counts: Counts
    n_threads: int | None

    def _sums(self, points: Array, order: int) -> list[Array]:
        """Order 1 gives the sums of EM, 2 adds each component's moments, 3 their products."""
        log_weights, logs, tangent = _logs(points)
        slopes = None
        if order > 1:
            slopes = np.empty_like(logs)
            slopes[..., 0], slopes[..., 1] = 2 / tangent, -2 * tangent
        rows = self.counts.successes, self.counts.trials, self.counts.repeats
        return binomial.sums(*rows, log_weights, logs, self.n_threads, slopes, order > 2)

    def deviance(self, point: Array) -> Array:
        """For one mixture, how far each row's log-likelihood is below its greatest possible."""
        rows = self.counts.successes, self.counts.trials
        logs = binomial.per_row("log_density", *rows, *_logs(point)[:2], self.n_threads)
        result: Array = np.maximum(self.counts.saturated - logs, 1e-9)
        return result

    def em_step(self, points: Array, least_root: float = EDGE) -> tuple[Array, Array]:
        """The heights, and the points after one step. A component that no trial reaches stays."""
        heights, first = self._sums(points, 1)
        successes, failures = first[..., 1::2], first[..., 2::2]
        after = np.empty_like(points)
        after[..., 0] = np.maximum(np.sqrt(first[..., 0] / self.counts.n), least_root)
        reached = successes + failures > _NO_MASS
        moved = np.minimum(np.maximum(angles(successes, failures), EDGE), np.pi / 2 - EDGE)
        after[..., 1:] = np.where(reached, moved, points[..., 1:])
        return heights, after

    def _own_terms(self, points: Array, first: Array) -> tuple[Array, Array]:
        """For each angle, minus the second derivative of Σ r log f; and its expected value."""
        successes, failures, phi = first[..., 1::2], first[..., 2::2], points[..., 1:]
        observed = 2 * successes / np.sin(phi) ** 2 + 2 * failures / np.cos(phi) ** 2
        return observed, 4 * (successes + failures) + _NO_MASS

    def expand(self, points: Array) -> Expansion:
        """The weights are not tied to the simplex: n Σu² is subtracted, which peaks there too."""
        (b, k, width), n = points.shape, self.counts.n
        heights, first, moments, curvature = self._sums(points, 3)
        observed, expected = self._own_terms(points, first)
        roots = points[..., 0]
        gradient = moments[:, :, 0].copy()
        gradient[..., 0] -= n * roots**2
        # The kernel differentiates by the log weight, of which u's derivative is 2/u.
        diagonal = np.einsum("bkjj->bkj", moments)
        diagonal[..., 0] = gradient[..., 0] / 2
        diagonal[..., 1:] -= observed
        np.einsum("bkikj->bkij", curvature.reshape(b, k, width, k, width))[...] -= moments
        unit = np.empty_like(points)
        unit[..., 0] = 1 / np.sqrt(4 * n)
        unit[..., 1:] = 1 / np.sqrt(np.maximum(expected, observed / 2))
        scale = unit.copy()
        scale[..., 0] *= 2 / roots
        scale = scale.reshape(b, -1)
        curvature *= scale[:, :, None] * scale[:, None]
        return Expansion(heights, unit.reshape(b, -1), gradient.reshape(b, -1) * scale, curvature)

    def spreads(self, point: Array) -> Array:
        """For each component, the offset in φ along which its rows vary most beyond chance."""
        _, (first,), (moments,) = self._sums(point[None], 2)
        observed, expected = self._own_terms(point, first)
        excess = moments[:, 1:, 1:] - observed[:, :, None] * np.eye(observed.shape[1])
        unit = 1 / np.sqrt(expected)
        values, vectors = np.linalg.eigh(excess * unit[:, :, None] * unit[:, None])
        size = np.sqrt(np.maximum(values[:, -1], 0.2) * first[:, 0])
        offsets: Array = (size[:, None] * unit * vectors[:, :, -1]).clip(-0.4, 0.4)
        return offsets
