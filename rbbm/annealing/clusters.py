"""Operations on the clusters of a mixture that need no data."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from rbbm._native import annealing
from rbbm.kernels.checks import Array, Spheres

Indices = NDArray[np.intp]

_ALL_PAIRS = 256  # With more clusters than this, a k-d tree finds neighbours sooner.


def mixture_of(means: Array, weights: Array, beta: float) -> Spheres:
    """The clusters of positive weight, with weights that sum to one."""
    present = weights > 0
    return Spheres(np.ascontiguousarray(means[present]), weights[present] / weights.sum(), beta)


def distances(a: Array, b: Array, beta: float) -> Array:
    """√β times the distance from each row of a to each of b. A kernel's σ is 0.71 of this unit."""
    result: Array = cdist(a, b) * math.sqrt(beta)
    return result


def closest_distance(mixture: Spheres) -> float:
    """The least distance between two clusters, in the unit of ``distances``."""
    if len(mixture) > _ALL_PAIRS:
        nearest = KDTree(mixture.means).query(mixture.means, k=2)[0][:, 1]
        return float(nearest.min()) * math.sqrt(mixture.beta)
    return annealing.closest_distance(mixture.means) * math.sqrt(mixture.beta)


def linked_groups(size: int, pairs: Indices) -> Indices:
    """A group number for each of ``size`` items, shared along the links in ``pairs`` (m, 2)."""
    # SciPy's connected_components spends longer on checking a small graph than this on the job.
    groups, (a, b) = np.arange(size), pairs.T
    while (groups[a] != groups[b]).any():
        # Across each link, the group of the higher number joins that of the lower.
        np.minimum.at(groups, np.maximum(groups[a], groups[b]), np.minimum(groups[a], groups[b]))
        # Each item then follows the chain of joins to its end.
        while (groups != groups[groups]).any():
            groups = groups[groups]
    return groups


def merged(mixture: Spheres, groups: Indices) -> Spheres:
    """One cluster for each group number, with the group's weight and mean."""
    weights = np.bincount(groups, mixture.weights).astype(float)
    # Averaging offsets from a member leaves a lone cluster exactly where it was.
    means = np.zeros((len(weights), mixture.means.shape[1]))
    means[groups] = mixture.means
    shares = mixture.weights / weights[groups]
    np.add.at(means, groups, shares[:, None] * (mixture.means - means[groups]))
    return mixture_of(means, weights, mixture.beta)


def merged_within(mixture: Spheres, radius: float) -> Spheres:
    """Clusters linked by ``distances`` of at most ``radius`` become one."""
    if len(mixture) > _ALL_PAIRS:
        reach = radius / math.sqrt(mixture.beta)
        pairs = KDTree(mixture.means).query_pairs(reach, output_type="ndarray")
    else:
        pairs = np.argwhere(distances(mixture.means, mixture.means, mixture.beta) <= radius)
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    if len(pairs) == 0:
        return mixture
    return merged(mixture, linked_groups(len(mixture), pairs))


def in_order(mixture: Spheres) -> Spheres:
    """The clusters sorted by their first coordinate, then their second, and so on."""
    order = np.lexsort(mixture.means.T[::-1])
    return Spheres(mixture.means[order], mixture.weights[order], mixture.beta)
