"""Rows that are like no others."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from rbbm.families.gaussian import Elliptical
from rbbm.kernels.checks import Array
from rbbm.mixture.prediction import Predictor

_MOST_COMPARED, _FEWEST_COMPARED = 1000, 50  # rows
_NEIGHBOUR = 4  # so that five rows together, which may be a group, are not isolated
_USUAL = 0.9  # the quantile of the rows' distances to that neighbour, above a sparse group's bulk
_TAIL = 4  # a Gaussian's last row lies about 1 + this/√d usual distances from its neighbour
_SCATTER = 0.005  # of the rows; fewer isolated ones cost the mixture only a component
_FAR = 1e-9  # the chance that a Gaussian's row lies as far below its peak as a stray row does


def has_isolated_rows(x: Array) -> bool:
    """Whether several of these distinct rows are far from all others, in the cells they share."""
    x = x[:: (len(x) - 1) // _MOST_COMPARED + 1]
    (n, d), seen = x.shape, (~np.isnan(x)).astype(float)
    if n < _FEWEST_COMPARED or d == 1:  # on a line, uniform noise looks like one more wide group
        return False
    z = np.nan_to_num(x)
    z = seen * (z - z.sum(axis=0) / (count := seen.sum(axis=0).clip(1)))
    z /= np.sqrt((z * z).sum(axis=0) / count) + 1e-100
    squares = np.hstack([z * z, seen, z]) @ np.hstack([seen, z * z, -2 * z]).T
    if not seen.all():
        common = seen @ seen.T
        squares = np.where(2 * common > seen.sum(axis=1)[:, None], squares, np.inf) / common.clip(1)
    reach = np.partition(squares, _NEIGHBOUR)[:, _NEIGHBOUR]
    reach = reach[np.isfinite(reach)] if np.isfinite(reach).any() else np.zeros(1)
    isolated = reach > (1 + _TAIL / d**0.5) ** 2 * np.quantile(reach, _USUAL)
    return bool(isolated.sum() >= max(2, _SCATTER * n))


def completed(mixture: Predictor, values: Array) -> Array:
    """With missing measurements filled in, since densities of different cells do not compare."""
    family = mixture.family
    if not isinstance(family, Elliptical) or family.observed(values).all():
        return values
    return family.completed(values, mixture.estimate.theta, mixture.responsibilities(values))


def are_far(mixture: Predictor, values: Array) -> NDArray[np.bool_]:
    """Whether each complete row is far from every one of a mixture's ellipsoids."""
    family, estimate = mixture.family, mixture.estimate
    assert isinstance(family, Elliptical)
    centres = estimate.theta[estimate.roots[: estimate.k] != 0, : family.d]
    beside = np.zeros((len(centres), values.shape[1] - family.d))
    peaks = mixture.log_density(np.hstack([centres, beside]))
    return np.asarray(mixture.log_density(values) < peaks.min() - chdtri(family.d, _FAR) / 2)
