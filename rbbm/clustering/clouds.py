"""The BIC of some rows as one cloud, as several, or as a band.

A *cloud* is a multivariate t, once each column has gone through a monotone transformation. So it
may be skewed, heavy-tailed or flat. A *band* is a t around a line or a parabola. Every BIC is on
the scale of the log-likelihood of the rows as they came, so larger is better.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np
from scipy.special import ndtri

from rbbm.clustering.skewed import log_sum_over_parts, t_log_density
from rbbm.kernels.checks import Array

Form = Literal["diagonal", "proportional", "scaled", "free"]
"""Covariances that are multiples of one diagonal or full matrix, share correlations, or differ."""

# The likelihood changes slowly with the degrees of freedom, so they are chosen from this grid.
_DEGREES = np.array([2.0, 4, 8, 20, 200])[:, None, None]
# EM starts from the mixture's own responsibilities, so it needs only this many steps.
_STEPS = 4
# Trying the whole grid is costly, so the degrees of freedom are chosen only at these steps.
_STEPS_THAT_CHOOSE_DEGREES = 0, 1, 3
# A stray row would move the extremes, so these quantiles give a column's edges and its middle.
_EDGE_QUANTILES = 0.01, 0.5, 0.99
# A logarithm has its origin beyond an edge, at these multiples of the distance to the median.
_LOG_ORIGINS = np.array([0.02, 0.07, 0.2, 0.5, 1.5])[:, None, None]
# A flat column's ends may not be sharp, so one probit extends its range by this share.
_SOFT_MARGIN = 0.03
# A band may widen, so its log width can change by each of these for a standard deviation along it.
_WIDENINGS = -0.6, -0.3, 0, 0.3, 0.6
# This many rows of the common covariance keep the covariance of a few rows from collapsing.
_PRIOR_ROWS = 2


class Clouds:
    """Models of the rows x, (n, d). A table of ``shares``, (n, m), divides them among m clouds."""

    def __init__(self, x: Array) -> None:
        self._transformed, self._log_jacobians = _transformations(x)
        self._log_jacobians[1:] -= np.log(len(x)) / 2  # A transformation costs one parameter.

    def normalised(self, shares: Array) -> tuple[Array, float]:
        """Each column under the transformation that makes it most nearly normal within the clouds.

        The second result is what those transformations add to a BIC.
        """
        y, mass = self._transformed, shares.sum(axis=0) + 1e-9
        scatter = (y**2 @ shares - (y @ shares) ** 2 / mass).clip(1e-300)
        pooled = scatter.sum(axis=2, keepdims=True) / mass.sum()
        variances = (scatter + _PRIOR_ROWS * pooled) / (mass + _PRIOR_ROWS)
        best = (self._log_jacobians - np.log(variances) @ mass / 2).argmax(axis=0)
        columns = np.arange(len(best))
        return y[best, columns].T, float(self._log_jacobians[best, columns].sum())

    def bics(self, shares: Array) -> Iterator[float]:
        """The BIC in each distinct ``Form``. The clouds share their transformations and tails."""
        y, log_jacobian = self.normalised(shares)
        forms: list[Form] = ["diagonal", "proportional", "scaled", "free"]
        if y.shape[1] == 1:
            forms = ["diagonal"]
        elif shares.shape[1] == 1:
            forms = ["diagonal", "proportional"]
        return (log_jacobian + _t_bic(y, shares, form) for form in forms)

    def best_bic(self, shares: Array) -> float:
        return max(self.bics(shares))

    @cached_property
    def bic_of_one(self) -> float:
        """The best BIC of a single cloud."""
        n = self._transformed.shape[2]
        return self.best_bic(np.ones((n, 1)))


def bic_across_band(x: Array, axis: Array) -> float:
    """The BIC of x given its place on a unit ``axis``, about a line or parabola that may widen."""
    n, d = x.shape
    rotated = x @ np.linalg.qr(axis[:, None], mode="complete")[0]
    along, across = rotated[:, :1], rotated[:, 1:]
    u = (along - along.mean()) / (along.std() + 1e-100)
    fits = []
    for degree, widening in product((1, 2), _WIDENINGS):
        scales = np.exp(widening * u)  # Their product is 1, so they need no Jacobian.
        design, response = u ** np.arange(degree + 1) / scales, across / scales
        residuals = response - design @ np.linalg.lstsq(design, response)[0]
        # The degrees of freedom have already been counted along the axis.
        n_parameters = degree * (d - 1) - 1
        if widening:
            n_parameters += 1
        penalty = n_parameters * np.log(n) / 2
        log_determinant = np.linalg.slogdet(residuals.T @ residuals + 1e-12 * np.eye(d - 1))[1]
        fits.append((n / 2 * log_determinant + penalty, penalty, residuals))
    _, penalty, residuals = min(fits, key=lambda fit: fit[0])
    return _t_bic(residuals, np.ones((n, 1)), "proportional") - float(penalty)


def _transformations(x: Array) -> tuple[Array, Array]:
    """Each column as it is, under logarithms and under probits, centred, (·, d, n).

    The second result, (·, d), has the sums of the logarithms of their slopes.
    """
    n = len(x)
    columns = np.ascontiguousarray(x.T)
    ranks = np.rint(np.multiply((0, *_EDGE_QUANTILES, 1), n - 1)).astype(int)
    least, low, middle, high, most = np.sort(columns)[:, ranks].T[..., None]

    # These serve a skewed column. The arcsinh is a logarithm that also takes rows past its origin.
    edges = np.array([low, high])[:, None]
    units = np.where(middle - edges, middle - edges, 1) * _LOG_ORIGINS / 2
    shifted = ((columns - edges) / units + 2).reshape(-1, *columns.shape)
    log_units = np.log(np.abs(units)).reshape(len(shifted), -1)
    of_logarithms = -np.log1p(shifted * shifted).sum(axis=2) / 2 - n * log_units

    # These serve a flat column, since a probit makes a uniform variable normal.
    margins = np.array([1 / n, _SOFT_MARGIN])[:, None, None]
    span = (most - least + 1e-100) * (1 + 2 * margins)
    probits = ndtri((columns - least) / span + margins / (1 + 2 * margins))
    of_probits = (probits * probits).sum(axis=2) / 2 + n * np.log(np.sqrt(2 * np.pi) / span[..., 0])

    transformed = np.concatenate([columns[None], np.arcsinh(shifted), probits])
    log_jacobians = np.vstack([np.zeros(len(columns)), of_logarithms, of_probits])
    return transformed - transformed.mean(axis=2, keepdims=True), log_jacobians


def _scale_matrices(scatter: Array, mass: Array, volumes: Array, form: Form) -> tuple[Array, Array]:
    """The M step for the matrices (m, d, d), and the volumes from which the next step starts."""
    n, d = mass.sum(), scatter.shape[1]
    ridge = np.eye(d) * d / n / 100  # There may be fewer rows than columns.
    shape = (scatter / volumes).sum(axis=0) / n + 1e-12 * np.eye(d)
    shape *= ridge + (np.eye(d) if form == "diagonal" else 1)
    traces = np.einsum("ij,cij->c", np.linalg.inv(shape), scatter)[:, None, None] / d
    volumes = (traces + 1) / (mass + 1)
    if form in ("diagonal", "proportional"):
        return volumes * shape, volumes
    own = (scatter + _PRIOR_ROWS * volumes * shape) / (mass + _PRIOR_ROWS)
    if form == "free":
        return own, volumes
    deviations = np.sqrt(own.diagonal(0, 1, 2))
    outer = deviations[:, :, None] * deviations[:, None]
    correlations = (scatter / outer).sum(axis=0) / n + ridge + 1e-12 * np.eye(d)
    return outer * correlations, volumes


def _n_parameters(m: int, d: int, form: Form) -> float:
    """Those of m clouds: the means, the weights, the degrees of freedom and the matrices."""
    full = d * (d + 1) / 2
    of_matrices = {
        "diagonal": d + m - 1,
        "proportional": full + m - 1,
        "scaled": full + (m - 1) * d,
        "free": m * full,
    }
    return m * (d + 1) + of_matrices[form]


def _t_bic(y: Array, shares: Array, form: Form) -> float:
    """The BIC of a mixture of t's, after a few EM steps from each row's ``shares``, (n, m)."""
    n, d = y.shape
    m = shares.shape[1]
    columns, r = np.ascontiguousarray(y.T), shares.T
    precisions = np.ones((m, n))  # A t is a Gaussian whose precision varies from row to row.
    volumes = np.ones((m, 1, 1))
    for step in range(_STEPS):
        # The M step.
        w = r * precisions + 1e-12
        mass = w.sum(axis=1)[:, None, None]
        offsets = columns - (w @ y)[..., None] / mass
        matrices, volumes = _scale_matrices(offsets * w[:, None] @ offsets.mT, mass, volumes, form)

        # The E step, for each of the degrees of freedom that are tried.
        factors = np.linalg.cholesky(matrices)
        whitened = np.linalg.inv(factors) @ offsets
        squares = np.einsum("mdn,mdn->mn", whitened, whitened)
        log_weights = np.log(r.sum(axis=1) / n + 1e-12)
        log_factors = log_weights - np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
        if step in _STEPS_THAT_CHOOSE_DEGREES:
            degrees = _DEGREES
        log_joint = log_factors[:, None] + t_log_density(squares, degrees, d)
        log_density = log_sum_over_parts(log_joint)
        log_likelihoods = log_density.sum(axis=1)
        best = log_likelihoods.argmax()
        degrees = degrees[best, None]
        r = np.exp(log_joint[best] - log_density[best])
        precisions = (degrees[0] + d) / (degrees[0] + squares)
    return float(log_likelihoods[best] - _n_parameters(m, d, form) * np.log(n) / 2)
