"""The gradient and the information matrices H and D of a mixture, in free coordinates.

H is minus the Hessian of the total log-likelihood, by Louis's identity, and D is the sum of the
outer products of the rows' scores, in which design weights are squared.

The first coordinates move the square roots of the weights on
their sphere, so a weight of 0 is an ordinary maximum. The others are those of the family's chart.

References
----------
Louis, T. A. (1982). Finding the observed information matrix when using the EM algorithm. Journal of
the Royal Statistical Society B 44, 226–233.
Murata, N., Yoshizawa, S. and Amari, S. (1994). Network information criterion: determining the
number of hidden units for an artificial neural network model. IEEE Transactions on Neural
Networks 5, 865–872.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from rbbm._native.mixture import EDGE
from rbbm.families.chart import tangent_basis
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood

MAX_PARAMETERS = 2048  # H and D then take a second, and 200 MB while they are made
_NO_INFORMATION = 1e-150
_SINGULAR = 1e-12  # a pivot of H, which is scaled to a diagonal of about one


class Expansion(NamedTuple):
    """In units in which EM assumes a curvature of about one."""

    gradient: Array
    H: Array
    D: Array
    moved: Callable[[Array], Estimate]


def _part(matrix: Array, kept: NDArray[np.bool_]) -> Array:
    return matrix if kept.all() else matrix[np.ix_(kept, kept)]


def expand(likelihood: Likelihood, estimate: Estimate) -> Expansion:
    chart, shared = likelihood.family.chart(estimate.theta), likelihood.family.shared
    roots = np.maximum(np.sqrt(estimate.weights), EDGE)
    estimate, size, k = Estimate(roots, chart.theta), len(roots), len(chart.theta)
    new = np.ones((k, len(shared)), bool)
    new[1:, shared] = False
    places = size - 1 + new.cumsum().reshape(new.shape)
    places[:, shared] = places[0, shared]
    mass, moments, outer, own, *by_design = likelihood.second_order(estimate, chart, places)
    D = by_design[0] if by_design else outer

    # So far the coordinates of the weights are their logarithms, with no constraint.
    H, gradient, expected = outer.copy(), np.zeros(len(D)), np.zeros(len(D))
    H[k:size, k:size] -= mass[k:]
    gradient[k:size] = mass[k:]
    moments[:, 1:, 1:] -= own
    for c in range(k):
        where = np.r_[c, places[c]]
        H[np.ix_(where, where)] -= moments[c]
        gradient[where] += moments[c, 0]
        expected[places[c]] += np.abs(own[c].diagonal())
    n, basis = mass.sum(), tangent_basis(roots, np.zeros(size, int))
    H[range(size), range(size)] += mass / 2
    slopes = 2 * basis / roots[:, None]
    gradient[1:size] = gradient[:size] @ slopes
    for matrix in H, D:
        matrix[1:size] = slopes.T @ matrix[:size]
        matrix[:, 1:size] = matrix[:, :size] @ slopes
    gradient, H, D = gradient[1:], H[1:, 1:], D[1:, 1:]
    H[range(size - 1), range(size - 1)] += 2 * n
    expected[:size] = 4 * n
    unit = 1 / np.sqrt(np.maximum(expected[1:], D.diagonal()) + _NO_INFORMATION)
    free = np.ones(len(unit), bool)
    free[places[0] - 1] = ~np.asarray(chart.held)

    def moved(along: Array) -> Estimate:
        step = np.zeros(len(unit))
        step[free] = along * unit[free]
        turned = np.maximum(np.abs(roots + basis @ step[: size - 1]), EDGE)
        return Estimate(turned, chart.moved(step[places - 1]).theta)

    for matrix in H, D:
        matrix *= unit
        matrix *= unit[:, None]
    return Expansion((gradient * unit)[free], _part(H, free), _part(D, free), moved)


def nic(likelihood: Likelihood, estimate: Estimate) -> float:
    """Tr H⁻¹D. It is infinite where H is singular, and NaN past ``MAX_PARAMETERS``."""
    if likelihood.family.n_parameters(estimate.k) > MAX_PARAMETERS:
        return np.nan
    here = expand(likelihood, estimate)
    used = (here.H.diagonal() != 0) | (here.D.diagonal() != 0)  # no row bears on the others
    H, D = _part(here.H, used), _part(here.D, used)
    if not len(H):
        return 0
    factor, failed = lapack.dpotrf(H.T, lower=True)
    if failed or not factor.diagonal().min() ** 2 > _SINGULAR:
        return np.inf
    half = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T  # of the inverse
    return float(2 * np.einsum("ij,ij", half, D) - half.diagonal() @ D.diagonal())
