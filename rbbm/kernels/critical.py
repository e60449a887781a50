"""The principal axes of the data, and the β at which one cluster becomes unstable."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rbbm.kernels import passes
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, Mixture, Numbers, check_finite, check_samples, check_shares
from rbbm.kernels.threads import check_threads


class PrincipalAxes(NamedTuple):
    mean: Array  # (d,)
    variances: Array  # (d,), largest first
    axes: Array  # (d, d), one in each row


def principal_axes(X: Numbers, shares: Array | None, n_threads: int | None) -> PrincipalAxes:
    """The mean and the eigensystem of the covariance, which divides by n."""
    d = X.shape[1]
    span = float(np.max(X.max(axis=0).astype(float) / 2 - X.min(axis=0).astype(float) / 2))
    if not math.isfinite(span):
        check_finite(X, "X")
    if span and not 1e-140 < span < 1e140:
        raise ValueError(f"X spans about {span:.0e}, so beta would not fit in float64: rescale X")
    beta = (span or 1.0) ** -2
    # Start from a sample, so that a constant column has a variance of exactly zero.
    first = X[0 if shares is None else shares.argmax()]
    one = Mixture(np.array(first, float, ndmin=2), np.ones(1), beta)
    one = passes.em_update(one, passes.first_order(X, shares, one, n_threads))
    moments = passes.second_order(X, shares, one, 0, n_threads).moments[0]
    residual = moments[0, 1:]
    variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(residual, residual))
    return PrincipalAxes(one.means.reshape(d), np.maximum(variances[::-1], 0) / beta, axes.T[::-1])


@serial_blas
def critical_beta(
    X: ArrayLike, *, sample_weight: ArrayLike | None = None, n_threads: int | None = None
) -> float:
    """β_c = 1/(2λ₁), where λ₁ is the largest eigenvalue of the covariance of ``X``.

    Above β_c a single cluster is unstable. Data with no spread never splits, and gives infinity.
    """
    samples = check_samples(X)
    with np.errstate(invalid="ignore"):  # infinity in X, which is then named
        shares = check_shares(sample_weight, len(samples), "sample_weight")
        variance = float(principal_axes(samples, shares, check_threads(n_threads)).variances[0])
    return 1 / (2 * variance) if variance else math.inf
