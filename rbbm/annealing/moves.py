"""Changes to the clusters of a fit: splits, births and merges, with estimates of their gains."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rbbm.annealing.clusters import distances, mixture_of
from rbbm.annealing.gradient import GradientFunction, Peaks
from rbbm.annealing.solver import SphericalFit
from rbbm.kernels.checks import Array, Spheres

_LEAST_PEAK = 2e-7  # A peak with a lower log G is not worth a cluster.
_LEAST_EXCESS = 1e-9  # A cluster is unstable if its excess variance is above this.
_SAME_PLACES = 0.3  # Moves whose new clusters are this near are taken for the same move.
_APART = 1.0  # New clusters that are nearer to each other than this compete for the same rows.
OWN_PEAK = 0.02  # A peak of G that is this near to a cluster is that cluster's own.


class Move(NamedTuple):
    """Replace the clusters in ``old``, none for a birth, by those in ``means`` and ``weights``."""

    old: tuple[int, ...]
    means: Array
    weights: Array
    gain: float  # An estimate, per sample. It is negative for a merge.


def best_first(moves: Iterable[Move]) -> list[Move]:
    return sorted(moves, key=lambda move: -move.gain)


def applied(mixture: Spheres, moves: Sequence[Move]) -> Spheres:
    """The mixture after these moves. The new clusters come last."""
    weights = mixture.weights.copy()
    weights[[c for move in moves for c in move.old]] = 0
    return mixture_of(
        np.vstack([mixture.means, *(move.means for move in moves)]),
        np.concatenate([weights, *(move.weights for move in moves)]),
        mixture.beta,
    )


def are_alike(a: Move, b: Move, beta: float) -> bool:
    """Whether two moves are of one kind, and put their new clusters in nearly the same places."""
    if len(a.old) != len(b.old):
        return False
    return bool(distances(a.means, b.means, beta).min(axis=1).max() < _SAME_PLACES)


def far_apart(moves: Iterable[Move], beta: float, most: int) -> list[Move]:
    """The first ``most`` moves, but for any that would serve the same rows as an earlier one."""
    kept: list[Move] = []
    for move in moves:
        if len(kept) == most:
            break
        places = [other.means for other in kept]
        if not places or distances(move.means, np.vstack(places), beta).min() > _APART:
            kept.append(move)
    return kept


def _gain_of_variance(mass: Array, excess: Array) -> Array:
    """The gain from fitting a variance of 1 + excess times the kernel's, on this share of rows."""
    return mass * (excess - np.log1p(excess)) / 2


def splits(fit: SphericalFit) -> list[Move]:
    """An even split of each unstable cluster along its principal axis."""
    mixture, (excess, directions) = fit.mixture, fit.instability
    unstable = np.flatnonzero(excess > _LEAST_EXCESS)
    excess = excess[unstable]
    # By equation 3.2 of the paper, the halves take up one to three times the excess variance.
    # Newton's method converges from the outside, so they start at the larger distance.
    amplitudes = np.sqrt(np.minimum(3 * excess, 1 + excess) / 2 / fit.beta)
    offsets = amplitudes[:, None, None] * directions[unstable, None] * [[-1], [1]]
    gains = _gain_of_variance(fit.mass[unstable], excess)
    return [
        Move((c,), mixture.means[c] + offset, np.full(2, mixture.weights[c] / 2), gain)
        for c, offset, gain in zip(unstable.tolist(), offsets, gains, strict=True)
    ]


def births(gradient: GradientFunction, starts: Array, tol: float = 1e-7) -> list[Move]:
    """A new cluster at each distinct peak with G > 1 that a climb from ``starts`` finds."""
    mixture = gradient.mixture
    points, log_g = gradient.climb(starts, tol)
    is_new = distances(points, mixture.means, mixture.beta).min(axis=1) > OWN_PEAK
    wanted = is_new & (log_g > _LEAST_PEAK)
    points, log_g = points[wanted], log_g[wanted]
    if len(points) == 0:
        return []
    # A peak within one σ of a higher one is left out. The higher ones come first.
    are_close = distances(points, points, mixture.beta) < math.sqrt(0.5)
    is_highest = ~np.tril(are_close, -1).any(axis=1)
    peaks = Peaks(points[is_highest], log_g[is_highest])
    weights, gains = gradient.weights_and_gains(peaks)
    return [
        Move((), point[None], np.array([weight]), gain)
        for point, weight, gain in zip(peaks.points, weights, gains, strict=True)
    ]


def merges(fit: SphericalFit) -> list[Move]:
    """A merge of each cluster with the partner that loses least, the smallest loss first."""
    if len(fit) == 1:
        return []
    means, weights, mass = fit.mixture.means, fit.mixture.weights, fit.mass + 1e-300
    joint, lighter = mass[:, None] + mass, np.minimum(mass[:, None], mass)
    squares = distances(means, means, fit.beta) ** 2
    excess = 2 * squares * (mass[:, None] / joint) * (mass / joint)
    # A light cluster far away loses more than its excess variance says: its rows have no kernel.
    loss_if_far = lighter * (squares + np.log(lighter / joint) - 1)
    losses = np.maximum(_gain_of_variance(joint, excess), loss_if_far)
    np.fill_diagonal(losses, np.inf)

    pairs = {(min(a, b), max(a, b)) for a, b in enumerate(losses.argmin(axis=1).tolist())}
    moves = []
    for a, b in sorted(pairs):
        mean = means[a] + (means[b] - means[a]) * (mass[b] / joint[a, b])
        moves.append(Move((a, b), mean[None], np.array([weights[a] + weights[b]]), -losses[a, b]))
    return best_first(moves)
