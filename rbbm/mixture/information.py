"""The gradient and the information matrices H and D of a mixture, in free coordinates.

H is minus the Hessian of the total log-likelihood, by Louis's identity, and D is the sum of the
outer products of the rows' scores, in which design weights are squared.

The first coordinates move the square roots of the weights on their sphere, so a weight of 0 is an
ordinary maximum. The others are those of the family's chart. Each is scaled so that its information
would be about 1 if every row's component were known.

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

# With this many parameters, H and D take a second, and 200 MB while they are made.
MAX_PARAMETERS = 2048
# This keeps the scale of a coordinate finite if no row bears on it.
_NO_INFORMATION = 1e-150
# H has a diagonal of about 1, so a pivot below this is only rounding.
_SINGULAR = 1e-12


class Expansion(NamedTuple):
    """The log-likelihood to second order around an estimate, in its p free coordinates."""

    gradient: Array  # (p,)
    H: Array  # (p, p)
    D: Array  # (p, p)
    moved: Callable[[Array], Estimate]  # The estimate after a step (p,) in these coordinates.


def _submatrix(matrix: Array, kept: NDArray[np.bool_]) -> Array:
    return matrix if kept.all() else matrix[np.ix_(kept, kept)]


def _places(k: int, n_weights: int, shared: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The index of each coordinate of each component, (k, q). The weights come before them all.

    A coordinate that the components share has one index, which is that of the first component.
    """
    is_new = np.ones((k, len(shared)), bool)
    is_new[1:, shared] = False
    places = n_weights - 1 + is_new.cumsum().reshape(is_new.shape)
    places[:, shared] = places[0, shared]
    return np.asarray(places)


def expand(likelihood: Likelihood, estimate: Estimate) -> Expansion:
    """The gradient, H and D at an estimate, without the coordinates that the chart holds fixed."""
    chart = likelihood.family.chart(estimate.theta)
    roots = np.maximum(np.sqrt(estimate.weights), EDGE)
    k, n_weights = len(chart.theta), len(roots)
    places = _places(k, n_weights, likelihood.family.shared)
    sums = likelihood.second_order(Estimate(roots, chart.theta), chart, places)
    masses, moments, outer, curvature, *by_design = sums
    D = by_design[0] if by_design else outer

    # Louis's identity comes first, with the logarithms of the weights as unconstrained coordinates.
    H = outer.copy()
    gradient = np.zeros(len(D))
    labelled_information = np.zeros(len(D))
    H[k:n_weights, k:n_weights] -= masses[k:]  # Any noise has a weight and no parameters.
    gradient[k:n_weights] = masses[k:]
    moments[:, 1:, 1:] -= curvature
    for c in range(k):
        own = np.r_[c, places[c]]
        H[np.ix_(own, own)] -= moments[c]
        gradient[own] += moments[c, 0]
        labelled_information[places[c]] += np.abs(curvature[c].diagonal())

    # The chain rule then leads to the sphere of the roots, which has one coordinate fewer.
    n = masses.sum()
    basis = tangent_basis(roots, np.zeros(n_weights, int))
    jacobian = 2 * basis / roots[:, None]
    H[range(n_weights), range(n_weights)] += masses / 2
    gradient[1:n_weights] = gradient[:n_weights] @ jacobian
    for matrix in H, D:
        matrix[1:n_weights] = jacobian.T @ matrix[:n_weights]
        matrix[:, 1:n_weights] = matrix[:, :n_weights] @ jacobian
    gradient, H, D = gradient[1:], H[1:, 1:], D[1:, 1:]
    H[range(n_weights - 1), range(n_weights - 1)] += 2 * n
    labelled_information[:n_weights] = 4 * n

    unit = 1 / np.sqrt(np.maximum(labelled_information[1:], D.diagonal()) + _NO_INFORMATION)
    for matrix in H, D:
        matrix *= unit
        matrix *= unit[:, None]
    free = np.ones(len(unit), bool)
    free[places[0] - 1] = ~np.asarray(chart.held)

    def moved(free_step: Array) -> Estimate:
        step = np.zeros(len(unit))
        step[free] = free_step * unit[free]
        new_roots = np.maximum(np.abs(roots + basis @ step[: n_weights - 1]), EDGE)
        return Estimate(new_roots, chart.moved(step[places - 1]).theta)

    return Expansion((gradient * unit)[free], _submatrix(H, free), _submatrix(D, free), moved)


def nic(likelihood: Likelihood, estimate: Estimate) -> float:
    """Tr H⁻¹D. It is infinite where H is singular, and NaN past ``MAX_PARAMETERS``."""
    if likelihood.family.n_parameters(estimate.k) > MAX_PARAMETERS:
        return np.nan
    expansion = expand(likelihood, estimate)
    # A coordinate on which no row bears is left out, or it would make H singular.
    used = (expansion.H.diagonal() != 0) | (expansion.D.diagonal() != 0)
    H, D = _submatrix(expansion.H, used), _submatrix(expansion.D, used)
    if not len(H):
        return 0
    factor, failed = lapack.dpotrf(H.T, lower=True)
    if failed or not factor.diagonal().min() ** 2 > _SINGULAR:
        return np.inf
    # LAPACK gives one triangle of H⁻¹, so the entries off its diagonal count twice.
    triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    return float(2 * np.einsum("ij,ij", triangle, D) - triangle.diagonal() @ D.diagonal())
