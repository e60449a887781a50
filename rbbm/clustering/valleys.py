"""Whether the rows thin out between two components, which is called a *valley*.

The rows are projected on the pair's linear discriminant. A window between the two means is a valley
if its rows are sparser than those on its left, and also than those on its right. No density with a
single mode has such a window, however flat or skewed it is.

References
----------
Anderson, T. W. and Bahadur, R. R. (1962). Classification into two multivariate normal distributions
with different covariance matrices. Annals of Mathematical Statistics 33, 420–431.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from rbbm.kernels.checks import Array

# The best discriminant changes slowly with the blend t of the two covariances, so a grid will do.
_BLENDS = np.linspace(0.1, 0.9, 5)[:, None, None]
# A window may begin or end at this many places on the inner side of each mean.
_PLACES = 10
# Those places lie within this many standard deviations, beyond which a component has no rows.
_REACH = 4
# The rows are counted as far as this many standard deviations on the outer side of each mean.
_OUTER = 1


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

    @property
    def log_peaks(self) -> Array:
        """Up to a constant, the logarithm of each part's density at its mean, times its rows."""
        return np.asarray(np.log(self.mass) - np.linalg.slogdet(self.covariances)[1] / 2)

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


def moments_of(x: Array, shares: Array) -> Moments:
    """Each covariance counts a further row of the pooled variances, so that few rows give one."""
    mass = shares.sum(axis=0) + 1e-9
    means = shares.T @ x / mass[:, None]
    scatter = np.array([(x - m).T * w @ (x - m) for m, w in zip(means, shares.T, strict=True)])
    pooled = np.diag(np.diag(scatter.sum(axis=0)) / mass.sum() + 1e-12)
    return Moments(mass, means, (scatter + pooled) / (mass[:, None, None] + 1))


def valley_depth(along: Array, weights: Array, centres: Array, widths: Array) -> float:
    """By how many standard errors the deepest window lies below the lower of its two sides.

    ``along`` has the places of a pair's rows on an axis, and the two rising ``centres`` and the
    ``widths`` are their means and standard deviations there. On a slope the depth is negative.
    """
    order = along.argsort()
    to_meeting = (centres[1] - centres[0]) / widths.sum()
    steps = np.append(-_OUTER, np.linspace(0, min(to_meeting, _REACH), _PLACES))
    places = np.append(centres[0] + widths[0] * steps, centres[1] - widths[1] * steps[::-1])
    before = np.append(0, weights[order].cumsum())[along[order].searchsorted(places)]

    starts, ends = 1 + np.array(np.triu_indices(2 * _PLACES, 1))
    count = before[ends] - before[starts]
    width = np.maximum(places[ends] - places[starts], 1e-12 * widths[0])
    below_left = shortfall(count, width, before[starts] - before[0], places[starts] - places[0])
    below_right = shortfall(count, width, before[-1] - before[ends], places[-1] - places[ends])
    return float(np.minimum(below_left, below_right).max())


def shortfall(count: Array, width: Array, other: Array, other_width: Array) -> Array:
    """By how many standard errors one Poisson rate is below another: the signed root deviance."""
    rate = (count + other + 1e-9) / (width + other_width)
    deviance = xlogy(count, count / (rate * width)) + xlogy(other, other / (rate * other_width))
    return np.asarray(np.sign(rate * width - count) * np.sqrt(2 * deviance.clip(0)))
