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
    """The weights rounded to whole kernels, at least one each, by Σ weight·log(count)."""
    weights, counts = mixture.weights, np.maximum(kernel_counts(mixture, h), 1)
    while counts.sum() < h:
        counts[(weights * np.log1p(1 / counts)).argmax()] += 1
    while counts.sum() > h:
        losses = weights * np.log1p(1 / np.maximum(counts - 1, 1))
        counts[np.where(counts > 1, losses, np.inf).argmin()] -= 1
    return Spheres(mixture.means, counts / h, mixture.beta)


def transfers(data: SearchData, fit: SphericalFit, h: int, limit: int) -> list[Spheres]:
    """Moves of kernels between clusters, most promising first.

    They are ranked by the second-order model in which the means adapt to the new counts. The
    first may move many kernels, and the others move one.
    """
    mixture, k, size = fit.mixture, len(fit), 1 + data.d
    if k == 1:
        return []
    counts = kernel_counts(mixture, h)
    slope, stiffness = fit.mass / counts, np.diag(fit.mass)  # as for clusters that do not overlap
    if k * size <= MAX_NEWTON_PARAMETERS:
        H = curvature(data.second_order(mixture, size))
        is_mean = np.arange(k * size) % size > 0
        means, cross = H[is_mean][:, is_mean], H[is_mean][:, ::size]
        adapt = np.linalg.solve(means + 1e-12 * np.eye(len(means)), cross)
        stiffness = H[::size, ::size] - cross.T @ adapt
    stiffness = stiffness / counts / counts[:, None]
    own = stiffness.diagonal()
    resistance = np.maximum(own[:, None] + own - 2 * stiffness, 1e-300)  # [from, to]

    many, now = counts.copy(), slope
    for _ in range(4 * k):
        push = now - now[:, None]
        amounts = np.clip(np.rint(push.clip(0, h * resistance) / resistance), 0, many[:, None] - 1)
        gains = amounts * (push - amounts * resistance / 2)
        a, b = np.unravel_index(gains.argmax(), gains.shape)
        if gains[a, b] <= 0:
            break
        many[a], many[b] = many[a] - amounts[a, b], many[b] + amounts[a, b]
        now = now - amounts[a, b] * (stiffness[b] - stiffness[a])

    push = slope - slope[:, None]
    # The model can be off by a good part of its second-order term, so near misses are tried too.
    gains = np.where(push > resistance / 4, push - resistance / 2, -np.inf)
    options = [many] if np.abs(many - counts).sum() > 2 else []
    for best in np.argsort(-gains, axis=None, kind="stable")[:limit]:
        if gains.flat[best] > -np.inf:
            options.append(counts - (np.arange(k) == best // k) + (np.arange(k) == best % k))
    return [mixture_of(mixture.means, option, mixture.beta) for option in options]
