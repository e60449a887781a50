"""Sharing h kernels of equal weight among clusters."""

import numpy as np

from rbbm.annealing.clusters import mixture_of
from rbbm.annealing.data import SearchData
from rbbm.annealing.solver import MAX_NEWTON_PARAMETERS, SphericalFit
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.curvature import curvature


def kernel_counts(mixture: Spheres, h: int) -> Array:
    return np.rint(mixture.weights * h)


def apportioned(mixture: Spheres, h: int) -> Spheres:
    """The weights rounded to whole kernels, at least one each, to maximise Σ weight·log(count)."""
    weights, counts = mixture.weights, np.maximum(kernel_counts(mixture, h), 1)
    while counts.sum() < h:
        counts[(weights * np.log1p(1 / counts)).argmax()] += 1
    while counts.sum() > h:
        losses = weights * np.log1p(1 / np.maximum(counts - 1, 1))
        counts[np.where(counts > 1, losses, np.inf).argmin()] -= 1
    return Spheres(mixture.means, counts / h, mixture.beta)


def transfers(data: SearchData, fit: SphericalFit, h: int, limit: int) -> list[Spheres]:
    """Mixtures in which kernels have moved between clusters, the most promising first.

    They are ranked by a quadratic approximation of the log-likelihood in the counts of kernels.
    The first may move many kernels, and up to ``limit`` others move one each.
    """
    mixture, k = fit.mixture, len(fit)
    if k == 1:
        return []
    counts = kernel_counts(mixture, h)
    slopes = fit.mass / counts
    information = _profile_information(data, fit) / counts / counts[:, None]
    # Moving m kernels from cluster a to cluster b gains m·slope[a, b] − m²·curvature[a, b]/2.
    diagonal = information.diagonal()
    pair_curvatures = np.maximum(diagonal[:, None] + diagonal - 2 * information, 1e-300)
    pair_slopes = slopes - slopes[:, None]

    candidates = []
    best_counts = _greedy_counts(counts, slopes, information, pair_curvatures, h)
    if np.abs(best_counts - counts).sum() > 2:
        candidates.append(best_counts)
    # The quadratic term can be off by much, so a transfer that narrowly fails to gain is tried too.
    is_plausible = pair_slopes > pair_curvatures / 4
    gains = np.where(is_plausible, pair_slopes - pair_curvatures / 2, -np.inf)
    for pair in np.argsort(-gains, axis=None, kind="stable")[:limit]:
        giver, taker = divmod(pair, k)
        if is_plausible[giver, taker]:
            moved = counts.copy()
            moved[giver] -= 1
            moved[taker] += 1
            candidates.append(moved)
    return [mixture_of(mixture.means, candidate, mixture.beta) for candidate in candidates]


def _profile_information(data: SearchData, fit: SphericalFit) -> Array:
    """Minus the Hessian in relative changes of the weights, when the means adapt to them."""
    k, width = len(fit), 1 + data.d
    if k * width > MAX_NEWTON_PARAMETERS:
        return np.diag(fit.mass)  # This is exact for clusters that do not overlap.
    H = curvature(data.second_order(fit.mixture, width))
    is_mean = np.arange(k * width) % width > 0
    of_weights, of_means, mixed = (
        H[::width, ::width],
        H[is_mean][:, is_mean],
        H[is_mean][:, ::width],
    )
    response = np.linalg.solve(of_means + 1e-12 * np.eye(len(of_means)), mixed)
    schur_complement: Array = of_weights - mixed.T @ response
    return schur_complement


def _greedy_counts(
    counts: Array, slopes: Array, information: Array, pair_curvatures: Array, h: int
) -> Array:
    """The counts after the best transfer has been made repeatedly, until none gains."""
    counts = counts.copy()
    for _ in range(4 * len(counts)):
        pair_slopes = slopes - slopes[:, None]
        amounts = np.rint(pair_slopes.clip(0, h * pair_curvatures) / pair_curvatures)
        amounts = np.clip(amounts, 0, counts[:, None] - 1)  # Each cluster keeps one kernel.
        gains = amounts * (pair_slopes - amounts * pair_curvatures / 2)
        giver, taker = np.unravel_index(gains.argmax(), gains.shape)
        if gains[giver, taker] <= 0:
            break
        amount = amounts[giver, taker]
        counts[giver] -= amount
        counts[taker] += amount
        slopes = slopes - amount * (information[taker] - information[giver])
    return counts
