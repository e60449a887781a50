"""The second derivatives of Gaussian components on rows that have missing cells.

The information in the cells that are there is that of the completed rows, less the conditional
variance of the complete rows' scores (Louis 1982).

References
----------
Louis, T. A. (1982). Finding the observed information matrix when using the EM algorithm. Journal of
the Royal Statistical Society B 44, 226–233.
"""

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Flags
from rbbm.families.chart import Sums
from rbbm.families.covariance import SpectralForm
from rbbm.kernels.checks import Array

# A column's mass is found as a difference, which below this share of its terms is only rounding.
_ROUNDING = 1e-12
# The matrices of a batch of patterns have about this many entries, which bounds the memory.
_BATCH_ENTRIES = 2**18


def incomplete_rows(z: Array) -> NDArray[np.intp]:
    """The indices of the rows that have a missing cell."""
    is_incomplete = np.zeros(len(z), bool)
    is_incomplete[np.flatnonzero(np.isnan(z)) // z.shape[1]] = True
    return np.flatnonzero(is_incomplete)


def diagonal_curvature(form: SpectralForm, sums: Sums) -> Array:
    """Minus the Hessian of Σ r log f for independent columns, each on the rows that have it.

    The E step's squares have a variance for each missing cell, and the scores of the means have
    nothing there. So their difference counts the missing cells.
    """
    d = form.means.shape[1]
    variances = np.exp(form.logs)
    mass, first, completed_squares = np.split(sums.statistics, [1, 1 + d], axis=1)
    squares = sums.moments.diagonal(axis1=1, axis2=2)[:, 1 : 1 + d] * variances * variances
    column_masses = mass - (completed_squares - squares) / variances
    column_masses[column_masses < _ROUNDING * completed_squares / variances] = 0
    return form.curvature(np.hstack([mass, first, squares]), column_masses)


def lost_information(
    form: SpectralForm, values: Array, repeats: Array, responsibilities: Array
) -> Array:
    """Σ r Var(score | the cells that are there), (k, q, q), for a model with axes.

    With y the whitened row and v = (y, 1), each score is linear in the products v_a v_b. If v has
    the conditional mean m and covariance C, and M = m mᵀ + C/2, then by Isserlis's theorem

        Cov(v_a v_b, v_c v_e) = C_ac M_be + C_ae M_bc + C_bc M_ae + C_be M_ac.

    Rows with the same missing cells have the same C, so they are summed first.
    """
    k, d = form.means.shape
    a, b = np.triu_indices(d + 1)
    patterns, members = _patterns(values[:, :d])
    products = np.zeros((k, len(a), len(a)))  # These are the sums of r C M, for each two pairs.
    batch_size = max(_BATCH_ENTRIES // (k * len(a)), 1)
    for start in range(0, len(members), batch_size):
        batch = slice(start, start + batch_size)
        moments = [
            _moments(form, values[rows, :d], responsibilities[rows, :k].T * repeats[rows])
            for rows in members[batch]
        ]
        C, M = _conditional(form, patterns[batch], np.stack(moments, axis=1))
        products += C[..., a, b].mT @ M[..., a, b]

    pair = np.zeros((d + 1, d + 1), np.intp)
    pair[a, b] = pair[b, a] = np.arange(len(a))
    aa, ab, ba, bb = (pair[np.ix_(i, j)] for i in (a, b) for j in (a, b))
    covariances = (
        products[:, aa, bb] + products[:, ab, ba] + products[:, ba, ab] + products[:, bb, aa]
    )
    coefficients = _score_coefficients(form, pair)
    return np.asarray(coefficients.mT @ covariances @ coefficients)


def _patterns(z: Array) -> tuple[Flags, list[NDArray[np.intp]]]:
    """The distinct sets of missing cells, (g, d), and the indices of the rows that have each."""
    rows = incomplete_rows(z)
    missing = np.isnan(z[rows])
    if not len(rows):
        return missing, []
    keys = np.packbits(missing, axis=1)
    order = np.lexsort(keys.T)
    starts = 1 + np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1))
    return missing[order[np.r_[0, starts]]], np.split(rows[order], starts)


def _moments(form: SpectralForm, x: Array, weights: Array) -> Array:
    """Σ r (z, 1)(z, 1)ᵀ for rows x of one pattern, with z = x − mean, or 0 in a missing cell."""
    k, d = form.means.shape
    z = np.ones((k, d + 1, len(x)))
    np.subtract(x.T, form.means[:, :, None], out=z[:, :d])
    z[:, np.flatnonzero(np.isnan(x[0]))] = 0
    return np.asarray((z * weights[:, None]) @ z.mT)


def _conditional(form: SpectralForm, patterns: Flags, moments: Array) -> tuple[Array, Array]:
    """C and Σ r M for each component and pattern, (k, g, d + 1, d + 1), from the ``_moments``.

    C projects on the span of the whitening matrix's columns for the missing cells, and the
    conditional mean is what that projection leaves of the whitened row.
    """
    W, d = form.whitening, patterns.shape[1]
    C = np.zeros_like(moments)
    counts = patterns.sum(axis=1)
    for count in np.unique(counts):
        holes = np.nonzero(patterns[counts == count])[1].reshape(-1, count)
        basis = np.linalg.qr(W.mT[:, holes].mT)[0]
        C[:, counts == count, :d, :d] = basis @ basis.mT
    to_mean = np.zeros_like(moments)
    to_mean[..., :d, :d] = W[:, None] - C[..., :d, :d] @ W[:, None]
    to_mean[..., d, d] = 1
    masses = moments[..., d:, d:]
    return C, to_mean @ moments @ to_mean.mT + masses * C / 2


def _score_coefficients(form: SpectralForm, pair: NDArray[np.intp]) -> Array:
    """The coefficient of each product v_a v_b, at its ``pair[a, b]``, in each of the q scores."""
    k, d = form.means.shape
    i, j = np.triu_indices(d, 1)
    end = d + form.stretches.shape[1]  # The angles come after this.
    coefficients = np.zeros((k, pair.max() + 1, end + len(i)))
    coefficients[:, pair[:d, d], :d] = form.whitening
    coefficients[:, pair.diagonal()[:d], d:end] = form.stretches / 2
    ratios = np.exp((form.logs[:, j] - form.logs[:, i]) / 2)
    coefficients[:, pair[i, j], end + np.arange(len(i))] = ratios - 1 / ratios
    return coefficients
