"""The information matrices H and D, and the NIC, Tr H⁻¹D."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rbbm.kernels import passes
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, Mixture, Numbers, check_mixture, check_samples, check_shares
from rbbm.kernels.threads import check_threads

MAX_PARAMETERS = 8192
# Rounding leaves about 1e-16 in each entry of H, on a scale where a lone cluster has curvature 1.
_SINGULAR = 1e-13


@dataclass(frozen=True, eq=False)
class Information:
    """H = −⟨∂∂ log p⟩ and D = ⟨∂ log p ∂ log pᵀ⟩."""

    H: Array
    D: Array


def curvature(sums: passes.SecondOrder) -> Array:
    """H in the layout of ``sums.outer``, for relative changes of weight and steps of 2√β·w.

    In these coordinates the score is r (1, u), so D is ``sums.outer`` itself, and H adds the
    block ⟨r [[0, −uᵀ], [−u, I/2 − u uᵀ]]⟩ for each component.
    """
    k, size, _ = sums.moments.shape
    width = len(sums.outer) // k
    H, moments = sums.outer.copy(), sums.moments.copy()
    moments[:, 0, 0] = 0
    blocks = np.einsum("iaib->iab", H.reshape(k, width, k, width))
    blocks -= moments[:, -width:, -width:]  # first, since for a lone cluster this cancels
    np.einsum("iaa->ia", blocks)[:, 1 - size :] += sums.moments[:, :1, 0] / 2
    return H


def means_only(sums: passes.SecondOrder) -> passes.SecondOrder:
    """The same sums without the rows and columns of the weights."""
    k, size, _ = sums.moments.shape
    outer = sums.outer.reshape(k, size, k, size)[:, 1:, :, 1:]
    return sums._replace(outer=outer.reshape(k * (size - 1), -1))


def _on_simplex(matrix: Array, weights: Array, pivot: int) -> Array:
    """``matrix`` for relative changes of the other weights, with weight ``pivot`` making up."""
    width = len(matrix) // len(weights)
    ratios = weights / weights[pivot]
    matrix = matrix.copy()
    matrix[::width] -= np.outer(ratios, matrix[pivot * width])
    matrix[:, ::width] -= np.outer(matrix[:, pivot * width], ratios)
    others = np.delete(np.arange(len(matrix)), pivot * width)
    return matrix[np.ix_(others, others)]


def trace_ratio(sums: passes.SecondOrder, weights: Array) -> tuple[float, bool]:
    """Tr H⁻¹D, and whether H is positive definite. Raises ``LinAlgError`` if it is singular."""
    k, size, _ = sums.moments.shape
    H, D = curvature(sums), sums.outer
    width = len(H) // k
    # Measure each component against its own mass, so that a light one does not look flat.
    unit = np.repeat(np.sqrt(np.maximum(sums.moments[:, 0, 0], 1e-6 * weights)), width)
    if width == size:
        pivot = int(weights.argmax())
        H, D = _on_simplex(H, weights, pivot), _on_simplex(D, weights, pivot)
        unit = np.delete(unit, pivot * width)
    H, D = H / unit / unit[:, None], D / unit / unit[:, None]
    with suppress(np.linalg.LinAlgError):  # the usual case, at a third of the cost of the other
        np.linalg.cholesky(H - 1e-6 * np.eye(len(H)))
        return float(np.linalg.solve(H, D).trace()), True
    values, vectors = np.linalg.eigh(H)
    if np.abs(values).min() <= _SINGULAR * max(1.0, np.abs(values).max()):
        raise np.linalg.LinAlgError(
            "H is singular, so the NIC is not defined: the likelihood is flat in some direction, "
            "as it is at a transition or for a kernel that no sample reaches"
        )
    return float(((vectors * (D @ vectors)).sum(axis=0) / values).sum()), bool(values[0] > 0)


def distinct(mixture: Mixture) -> Mixture:
    """The same density, with coinciding kernels added up and weightless ones left out."""
    present = mixture.weights > 0
    means, which = np.unique(mixture.means[present], axis=0, return_inverse=True)
    weights = np.bincount(which.ravel(), mixture.weights[present]).astype(float)
    return Mixture(means, weights, mixture.beta)


def _sums(
    samples: Numbers,
    mixture: Mixture,
    sample_weight: ArrayLike | None,
    count_weights: bool,
    n_threads: int | None,
) -> passes.SecondOrder:
    width = samples.shape[1] + bool(count_weights)
    if len(mixture) * width > MAX_PARAMETERS:
        raise ValueError(
            f"means gives {len(mixture) * width:,} parameters, but H and D are dense matrices "
            f"of at most {MAX_PARAMETERS:,} rows"
        )
    shares = check_shares(sample_weight, len(samples), "sample_weight")
    sums = passes.second_order(samples, shares, mixture, width, check_threads(n_threads))
    if not (np.isfinite(sums.outer).all() and np.isfinite(sums.moments).all()):
        raise ValueError("beta times the squared distance from X to the means overflows float64")
    return sums


def information(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    count_weights: bool = False,
    n_threads: int | None = None,
) -> Information:
    """H = −⟨∂∂ log p⟩ and D = ⟨s sᵀ⟩ for the score s, as means per sample.

    The parameters are the k·d coordinates of the means, component-major. With ``count_weights``
    the first k − 1 mixing weights follow them, and the last weight is one minus their sum.
    """
    samples = check_samples(X)
    mixture = check_mixture(means, beta, weights, samples.shape[1])
    k, d = mixture.means.shape
    if count_weights and not mixture.weights.all():
        raise ValueError("weights must all be positive when count_weights is true")
    sums = _sums(samples, mixture, sample_weight, count_weights, n_threads)
    matrices = [curvature(sums), sums.outer]
    unit = np.full(k * d, 2 * np.sqrt(mixture.beta))
    if count_weights:
        is_mean = np.delete(np.arange(k * (1 + d)) % (1 + d) > 0, (k - 1) * (1 + d))
        order = np.argsort(~is_mean, kind="stable")
        matrices = [_on_simplex(M, mixture.weights, k - 1)[np.ix_(order, order)] for M in matrices]
        unit = np.concatenate([unit, 1 / mixture.weights[:-1]])
    with np.errstate(over="ignore", invalid="ignore"):
        H, D = ((M + M.T) / 2 * np.outer(unit, unit) for M in matrices)
    if not (np.isfinite(H).all() and np.isfinite(D).all()):
        raise ValueError("H and D overflow float64 at this beta and these weights: rescale X")
    return Information(H, D)


@serial_blas
def nic(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    count_weights: bool = False,
    n_threads: int | None = None,
) -> float:
    """The NIC, Tr H⁻¹D: at a maximum of the likelihood, n times the generalisation bias.

    Kernels that coincide count as one. ``count_weights`` adds the mixing weights to the
    parameters. Raises ``numpy.linalg.LinAlgError``, a ``ValueError``, if H is singular, and warns
    if H shows that the means are not at a maximum.
    """
    samples = check_samples(X)
    mixture = distinct(check_mixture(means, beta, weights, samples.shape[1]))
    sums = _sums(samples, mixture, sample_weight, count_weights, n_threads)
    value, is_maximum = trace_ratio(sums, mixture.weights)
    if not is_maximum:
        warnings.warn(
            "H is not positive definite: these parameters are not a maximum of the likelihood, "
            "so Tr H⁻¹D does not estimate a bias",
            RuntimeWarning,
            stacklevel=2,
        )
    return value
