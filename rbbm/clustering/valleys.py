"""Whether the rows thin out between two components or groups, which is called a *valley*.

The rows are projected on the pair's linear discriminant, and counted in a window on each mean and
in windows between them. The counts are compared as Poisson rates.

References
----------
Anderson, T. W. and Bahadur, R. R. (1962). Classification into two multivariate normal distributions
with different covariance matrices. Annals of Mathematical Statistics 33, 420–431.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from rbbm.kernels.checks import Array

# Pieces of a uniform density lie √12 standard deviations apart, so pairs beyond this do not touch.
NEAR = 6
# The best discriminant changes slowly with the blend t of the two covariances, so a grid will do.
_BLENDS = np.linspace(0.1, 0.9, 5)[:, None, None]
# The window on a peak has this half width in standard deviations, over which the density is even.
_PEAK_HALF_WIDTH = 0.8
# A valley may be narrow or wide, so its windows have each of these half widths.
_HALF_WIDTHS = np.array([0.25, 0.45, 0.8])
# It may lie anywhere between the peaks, so each window is tried at these shares of its range.
_PLACES = np.linspace(-1, 1, 9)[:, None]


class Moments(NamedTuple):
    """The number (k,), the mean (k, d) and the covariance (k, d, d) of the rows of some parts."""

    mass: Array
    means: Array
    covariances: Array

    def widths(self, axis: Array) -> Array:
        """Each part's standard deviation along an axis, times the axis's length."""
        return np.asarray(np.sqrt(axis @ self.covariances @ axis) + 1e-100)

    def of_pair(self, a: int, b: int) -> "Moments":
        return Moments(*(field[[a, b]] for field in self))

    def distance(self, axis: Array) -> float:
        """The distance of a pair's means along an axis, over their mean standard deviation."""
        return float((self.means[1] - self.means[0]) @ axis / self.widths(axis).mean())

    def _discriminants(self, a: Any, b: Any) -> tuple[Array, Array]:
        """For each blend of each pair, its axis and the distance along that."""
        both = np.stack([self.covariances[a], self.covariances[b]])[..., None, :, :]
        gaps = (self.means[b] - self.means[a])[..., None, :, None]
        axes = np.linalg.solve(_BLENDS * both[0] + (1 - _BLENDS) * both[1], gaps)
        widths = np.sqrt(axes.mT @ both @ axes).mean(axis=0) + 1e-100
        return axes[..., 0], (gaps.mT @ axes / widths)[..., 0, 0]

    def discriminant(self) -> Array:
        """A pair's best axis. It is among (t Σ₀ + (1 − t) Σ₁)⁻¹ Δμ (Anderson and Bahadur 1962)."""
        axes, distances = self._discriminants(0, 1)
        return np.asarray(axes[distances.argmax()])

    def distances(self) -> Array:
        """The distance of each pair along its discriminant, (k, k). The diagonal is infinite."""
        k = len(self.mass)
        found = np.full((k, k), np.inf)
        for a in range(1, k):
            found[a, :a] = found[:a, a] = self._discriminants([a] * a, range(a))[1].max(axis=1)
        return found


class Valley(NamedTuple):
    depth: float  # Below the lower peak, in standard errors. A slope or a bump has a negative one.
    peak_ratio: float  # The density at the higher peak, over that at the lower.


def moments_of(x: Array, shares: Array) -> Moments:
    """Each covariance counts a further row of the pooled variances, so that few rows give one."""
    mass = shares.sum(axis=0) + 1e-9
    means = shares.T @ x / mass[:, None]
    scatter = np.array([(x - m).T * w @ (x - m) for m, w in zip(means, shares.T, strict=True)])
    pooled = np.diag(np.diag(scatter.sum(axis=0)) / mass.sum() + 1e-12)
    return Moments(mass, means, (scatter + pooled) / (mass[:, None, None] + 1))


def valley_between(x: Array, weights: Array, pair: Moments) -> Valley:
    """Count the rows in windows along the discriminant: one on each mean, and many between."""
    axis = pair.discriminant()
    centres, widths, distance = pair.means @ axis, pair.widths(axis), pair.distance(axis)
    along = x @ axis
    order = along.argsort()
    along, total = along[order], np.append(0, weights[order].cumsum())

    def count(low: Array, high: Array) -> Array:
        return np.asarray(total[along.searchsorted(high)] - total[along.searchsorted(low)])

    def place(u: Array) -> Array:
        """u is in standard deviations of the nearer part, from where the two meet."""
        return np.asarray(centres[0] + widths[0] * distance / 2 + u * np.where(u < 0, *widths))

    at_peaks = count(centres - _PEAK_HALF_WIDTH * widths, centres + _PEAK_HALF_WIDTH * widths)
    # The windows lie within this reach of the meeting place, and a last one spans all of it.
    reach = max(distance / 2 - _PEAK_HALF_WIDTH, _HALF_WIDTHS[0])
    middles = _PLACES * np.maximum(reach - _HALF_WIDTHS, 0)
    halves = np.minimum(_HALF_WIDTHS, reach)
    low = place(np.append(middles - halves, -reach))[:, None]
    high = place(np.append(middles + halves, reach))[:, None]
    peak_widths = 2 * _PEAK_HALF_WIDTH * widths
    depths = shortfall(count(low, high), high - low + 1e-100, at_peaks, peak_widths)
    densities = (at_peaks + 0.5) / widths
    return Valley(float(depths.min(axis=1).max()), float(densities.max() / densities.min()))


def shortfall(count: Array, width: Array, other: Array, other_width: Array) -> Array:
    """By how many standard errors one Poisson rate is below another: the signed root deviance."""
    rate = (count + other + 1e-9) / (width + other_width)
    deviance = xlogy(count, count / (rate * width)) + xlogy(other, other / (rate * other_width))
    return np.asarray(np.sign(rate * width - count) * np.sqrt(2 * deviance.clip(0)))
