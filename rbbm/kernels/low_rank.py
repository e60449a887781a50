"""Tr H⁻¹D where there are fewer samples than parameters, through matrices of samples by samples.

With a row of scores for each sample in S, D = SᵀS and H = B + SᵀS, where B has a block for each
component. The trace is the derivative of log det(H + tD) at t = 0. Along each block's own axes,
B is diagonal. The axes on which it is clearly positive are eliminated by Woodbury's identity,
with K = I + S B⁻¹Sᵀ, and add Tr(I − K⁻¹). On the others, and on the weights, B may be singular
or negative where H is not. Those few stay, with the Schur complement B + SᵀK⁻¹S in the place of H
and its derivative SᵀK⁻²S in the place of D.
"""

import math
from typing import NamedTuple

import numpy as np

from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres, as_float64
from rbbm.kernels.curvature import LEAST_MASS, SINGULAR, singular, trace_on_simplex
from rbbm.kernels.rows import Rows

# A responsibility below this share of its component's weight adds nothing, as in the core.
_NEGLIGIBLE = 1e-20
# B is at most 1/2, so eliminating the axes on which it is above this loses under three digits.
_CLEARLY_POSITIVE = 1e-3


class _Component(NamedTuple):
    """Columns of S and entries of B, with the component's own mass as the unit of curvature."""

    eliminated: Array  # S B^(−1/2), on the axes that are eliminated.
    kept: Array  # S, on the weight if that counts, and on the axes that stay.
    curvature: Array  # B, on the same as ``kept``.
    unit: float


def _component(
    X: Array, shares: Array, r: Array, mean: Array, weight: float, beta: float, count_weights: bool
) -> _Component:
    near = np.flatnonzero(r > _NEGLIGIBLE * weight)
    mass = float(shares @ r)
    scale = max(mass, LEAST_MASS * weight)
    if mass / 2 / scale <= SINGULAR:
        raise singular()
    u = (X[near] - mean) * math.sqrt(beta)
    if len(near) < u.shape[1]:
        # There is no score outside the span of these samples, so a basis of that span will do.
        u = np.transpose(np.linalg.qr(u.T, mode="r"))
    own = shares[near] * r[near] / scale
    variances, axes = np.linalg.eigh((u.T * own) @ u)
    u, values = u @ axes, mass / 2 / scale - variances
    root = np.sqrt(shares / scale) * r
    scores = np.zeros((len(X), len(values)))
    scores[near] = root[near, None] * u
    goes = values > _CLEARLY_POSITIVE  # Whether each axis is eliminated.
    kept, curvature = scores[:, ~goes], np.diag(values[~goes])
    if count_weights:
        # Away from a maximum, B couples the weight to the mean. A shear undoes that for the axes
        # that go, and leaves the weight itself, and so the simplex, as it is.
        pull = own @ u
        shear = pull[goes] / values[goes]
        kept = np.column_stack([root + scores[:, goes] @ shear, kept])
        curvature = np.pad(curvature, (1, 0))
        curvature[0] = curvature[:, 0] = np.r_[-shear @ pull[goes], -pull[~goes]]
    return _Component(scores[:, goes] / np.sqrt(values[goes]), kept, curvature, math.sqrt(scale))


def low_rank_trace_ratio(
    rows: Rows, mixture: Spheres, count_weights: bool, most: int
) -> tuple[float, bool] | None:
    """As ``trace_ratio``, or None if more than ``most`` parameters cannot be eliminated."""
    X, n = as_float64(rows.X), len(rows.X)
    shares = (np.ones(n) if rows.weights is None else as_float64(rows.weights)) / rows.total
    responsibilities = passes.per_sample("responsibilities", rows, mixture).T
    K, n_kept = np.eye(n), 0
    parts, waiting = [], []  # The eliminated columns wait until they are added to K.
    for r, mean, weight in zip(responsibilities, mixture.means, mixture.weights, strict=True):
        part = _component(X, shares, r, mean, weight, mixture.beta, count_weights)
        waiting.append(part.eliminated)
        parts.append(part._replace(eliminated=np.empty(0)))
        n_kept += len(part.curvature)
        if n_kept > most:
            return None
        # Wide products are fast, and these take no more memory than K.
        if len(parts) == len(mixture) or sum(block.shape[1] for block in waiting) >= n:
            stacked, waiting = np.hstack(waiting), []
            K += stacked @ stacked.T
    inverse = np.linalg.inv(K)
    trace = float(np.einsum("ij,ij->", inverse, K - np.eye(n)))
    S = np.hstack([part.kept for part in parts])
    solved = inverse @ S
    H, D = S.T @ solved, solved.T @ solved
    border, start = np.zeros(n_kept), 0
    for part, weight in zip(parts, mixture.weights, strict=True):
        own = slice(start, start + len(part.curvature))
        start = own.stop
        H[own, own] += part.curvature
        if count_weights:
            border[own.start] = weight / part.unit
    rest, is_maximum = trace_on_simplex(H, D, border if count_weights else None)
    return trace + rest, is_maximum
