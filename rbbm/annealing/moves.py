"""Changes of structure to try on a fit: splits, births and merges, with guesses of their worth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rbbm.annealing.clusters import distances, mixture_of
from rbbm.annealing.gradient import GradientFunction, Peaks
from rbbm.annealing.solver import SphericalFit
from rbbm.kernels.checks import Array, Spheres

_LEAST_PEAK = 2e-7  # the least log G that is worth a cluster
_UNSTABLE = 1e-9
OWN_PEAK = 0.02  # a peak of G this near a cluster is that cluster's


class Move(NamedTuple):
    """Replace the clusters in ``old``, none for a birth, by those in ``means`` and ``weights``."""

    old: tuple[int, ...]
    means: Array
    weights: Array
    gain: float  # a guess, per sample; negative for a merge


def applied(mixture: Spheres, moves: Sequence[Move]) -> Spheres:
    weights = mixture.weights.copy()
    weights[[c for move in moves for c in move.old]] = 0
    return mixture_of(
        np.vstack([mixture.means, *(move.means for move in moves)]),
        np.concatenate([weights, *(move.weights for move in moves)]),
        mixture.beta,
    )


def _worth(weight: Array, excess: Array) -> Array:
    """The gain from explaining a variance that is 1 + excess times the kernel's."""
    return weight * (excess - np.log1p(excess)) / 2


def splits(fit: SphericalFit) -> list[Move]:
    """An even split of each unstable cluster along its principal axis."""
    excess, directions = fit.instability
    unstable = np.flatnonzero(excess > _UNSTABLE)
    excess = excess[unstable]
    # By the amplitude law the halves take up one to three times the excess variance. Newton's
    # method converges from the outside, so start there.
    reach = np.sqrt(np.minimum(3 * excess, 1 + excess) / 2 / fit.beta)
    offsets = reach[:, None, None] * directions[unstable, None] * [[-1], [1]]
    mixture, gains = fit.mixture, _worth(fit.mass[unstable], excess)
    return [
        Move((c,), mixture.means[c] + offset, np.full(2, mixture.weights[c] / 2), gain)
        for c, offset, gain in zip(unstable.tolist(), offsets, gains, strict=True)
    ]


def births(gradient: GradientFunction, starts: Array, tol: float = 1e-7) -> list[Move]:
    """A new cluster at each distinct peak of G above one that a climb from ``starts`` finds."""
    mixture = gradient.mixture
    points, logs = gradient.climb(starts, tol)
    clear = distances(points, mixture.means, mixture.beta).min(axis=1) > OWN_PEAK
    wanted = clear & (logs > _LEAST_PEAK)
    points, logs = points[wanted], logs[wanted]
    if len(points) == 0:
        return []
    highest = ~np.tril(distances(points, points, mixture.beta) < math.sqrt(0.5), -1).any(axis=1)
    peaks = Peaks(points[highest], logs[highest])
    weights, gains = gradient.newcomers(peaks)
    return [
        Move((), point[None], np.array([weight]), gain)
        for point, weight, gain in zip(peaks.points, weights, gains, strict=True)
    ]


def merges(fit: SphericalFit) -> list[Move]:
    """A merge of each cluster with the partner that costs least, cheapest first."""
    means, weights, mass = fit.mixture.means, fit.mixture.weights, fit.mass + 1e-300
    if len(fit) == 1:
        return []
    joint, apart2 = mass[:, None] + mass, distances(means, means, fit.beta) ** 2
    lighter = np.minimum(mass[:, None], mass)
    # A light cluster far away is no mere excess of variance: its samples lose their kernel.
    stranded = lighter * (apart2 + np.log(lighter / joint) - 1)
    excess = 2 * apart2 * (mass[:, None] / joint) * (mass / joint)
    costs = np.maximum(_worth(joint, excess), stranded)
    np.fill_diagonal(costs, np.inf)
    pairs = {(min(a, b), max(a, b)) for a, b in enumerate(costs.argmin(axis=1).tolist())}
    moves = []
    for a, b in sorted(pairs, key=lambda pair: (costs[pair], pair)):
        mean = means[a] + (means[b] - means[a]) * (mass[b] / joint[a, b])
        moves.append(Move((a, b), mean[None], np.array([weights[a] + weights[b]]), -costs[a, b]))
    return moves
