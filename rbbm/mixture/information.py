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
from scipy.linalg import block_diag, lapack

from rbbm._native.mixture import EDGE
from rbbm.families.chart import coordinate_places, tangent_basis
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.logit import logit_of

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


class _Derivatives(NamedTuple):
    """In the weights' coordinates, if they have any, and then the chart's."""

    gradient: Array
    H: Array
    D: Array
    labelled_information: Array  # The diagonal that H would have if every component were known.


_MovedRoots = Callable[[Array], Array]
"""Gives the roots after a step in all the coordinates."""


def _on_sphere(
    by_logs: _Derivatives, roots: Array, masses: Array
) -> tuple[_Derivatives, _MovedRoots]:
    """The chain rule, to the sphere of the roots, which has one coordinate fewer than the logs."""
    gradient, H, D, labelled_information = by_logs
    n, n_weights = masses.sum(), len(roots)
    basis = tangent_basis(roots, np.zeros(n_weights, int))
    jacobian = 2 * basis / roots[:, None]
    H[range(n_weights), range(n_weights)] += masses / 2
    gradient[1:n_weights] = gradient[:n_weights] @ jacobian
    for matrix in H, D:
        matrix[1:n_weights] = jacobian.T @ matrix[:n_weights]
        matrix[:, 1:n_weights] = matrix[:, :n_weights] @ jacobian
    H[range(1, n_weights), range(1, n_weights)] += 2 * n
    labelled_information[:n_weights] = 4 * n

    def moved_roots(step: Array) -> Array:
        return np.asarray(np.abs(roots + basis @ step[: n_weights - 1]))

    return _Derivatives(gradient[1:], H[1:, 1:], D[1:, 1:], labelled_information[1:]), moved_roots


def _with_logit(
    by_logs: _Derivatives, outer: Array, own: NDArray[np.intp], curvature: Array, masses: Array
) -> tuple[_Derivatives, _MovedRoots]:
    """With a logit the weights have no coordinates, and its normaliser adds to the derivatives.

    ``own`` (k, p) are the logit's places. The last k p coordinates of ``outer`` and of D are the
    normaliser's scores π_c(z) z, which come off the scores at those places.
    """
    gradient, H, D, labelled_information = by_logs
    (k, p), n, n_weights = own.shape, masses.sum(), len(masses)
    own, last = own.ravel(), slice(-k * p, None)
    totals = outer[:n_weights, last].sum(axis=0)  # A row's responsibilities sum to 1.
    gradient[own] -= totals
    D[own] -= D[last]
    D[:, own] -= D[:, last]
    # The information between two components is −Σ π_c π_d zzᵀ. Each one's own is in H already.
    between = -outer[last, last] * (1 - np.kron(np.eye(k), np.ones((p, p))))
    H[np.ix_(own, own)] += between
    information = between + block_diag(*curvature[:, :p, :p])

    def moved_roots(step: Array) -> Array:
        """Each weight is the mean of its π_c(z), to first order, since z begins with 1."""
        shares = (totals + information @ step[own - n_weights])[::p] / n
        return np.asarray(np.sqrt(np.append(shares, 1 - shares.sum())[:n_weights].clip(0)))

    kept = slice(n_weights, -k * p)
    found = _Derivatives(gradient[kept], H[kept, kept], D[kept, kept], labelled_information[kept])
    return found, moved_roots


def expand(likelihood: Likelihood, estimate: Estimate) -> Expansion:
    """The gradient, H and D at an estimate, without the coordinates that the chart holds fixed."""
    chart = likelihood.family.chart(estimate.theta)
    roots = np.maximum(np.sqrt(estimate.weights), EDGE)
    k, n_weights = len(chart.theta), len(roots)
    places = n_weights + coordinate_places(k, likelihood.family.shared)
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

    by_logs = _Derivatives(gradient, H, D, labelled_information)
    if logit := logit_of(likelihood.family):
        found = _with_logit(by_logs, outer.copy(), places[:, : logit.p], curvature, masses)
    else:
        found = _on_sphere(by_logs, roots, masses)
    (gradient, H, D, labelled_information), moved_roots = found
    places -= n_weights if logit else 1

    unit = 1 / np.sqrt(np.maximum(labelled_information, D.diagonal()) + _NO_INFORMATION)
    for matrix in H, D:
        matrix *= unit
        matrix *= unit[:, None]
    free = np.ones(len(unit), bool)
    free[places[0]] = ~np.asarray(chart.held)

    def moved(free_step: Array) -> Estimate:
        step = np.zeros(len(unit))
        step[free] = free_step * unit[free]
        return Estimate(np.maximum(moved_roots(step), EDGE), chart.moved(step[places]).theta)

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
