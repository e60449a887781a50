"""A partition of the rows into well separated clusters, by farthest-first traversal.

Adding one component at a time can miss many such clusters. Until nearly every cluster has a
component, a wide covariance explains the rest, and one more component gains less than it costs.

The traversal takes the row that is farthest from all the centres so far as the next centre. That
distance drops suddenly once every cluster has a centre, which gives their number.

References
----------
Gonzalez, T. F. (1985). Clustering to minimize the maximum intercluster distance. Theoretical
Computer Science 38, 293–306.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rbbm.families import optional
from rbbm.kernels.checks import Array
from rbbm.mixture.sample import Sample

# Each centre costs a pass, so the centres are sought among at most this many rows.
_MOST_ROWS = 2048
# Within one cluster, a further centre seldom shortens the greatest distance by this factor.
_SUDDEN_DROP = 1.3
# Fewer rows than this are outliers, and get no component.
_FEWEST_ROWS = 3


def separated_clusters(sample: Sample, most: int) -> Array | None:
    """Responsibilities of 0 and 1, or None if the rows show no separated clusters.

    The shape is (m, k) with k ≤ ``most``. If the family has noise, a further column takes the
    outliers.
    """
    x = sample.positions - sample.positions.mean(axis=0)
    some = x[:: math.ceil(len(x) / _MOST_ROWS)]
    norms = (some * some).sum(axis=1)
    centres = _centres(some, norms, most)
    if not centres:
        return None

    # These squared distances lack each row's own norm, which cannot change its nearest centre.
    distances = norms[centres] - 2 * (x @ some[centres].T)
    nearest = distances.argmin(axis=1)
    is_large = np.bincount(nearest, minlength=len(centres)) >= _FEWEST_ROWS
    k = int(is_large.sum())
    if k < 2:
        return None
    labels: NDArray[np.intp] = distances[:, is_large].argmin(axis=1)
    if optional.has_noise(sample.family):
        return np.eye(k + 1)[np.where(is_large[nearest], labels, k)]
    return np.eye(k)[labels]


def _centres(x: Array, norms: Array, most: int) -> list[int]:
    """The rows of the traversal up to its clearest drop, or none. ``norms`` are the ‖x_i‖²."""
    centres = [int(norms.argmax())]
    distances = np.full(len(x), np.inf)  # These are squared, from each row to its nearest centre.
    greatest = []
    for _ in range(min(most, len(x) // _FEWEST_ROWS)):
        last = centres[-1]
        distances = np.minimum(distances, norms + norms[last] - 2 * (x @ x[last]))
        farthest = int(distances.argmax())
        centres.append(farthest)
        greatest.append(max(distances[farthest], 1e-12 * norms[centres[0]]))

    drops = np.divide(greatest[:-1], greatest[1:])
    sudden = np.flatnonzero(drops > _SUDDEN_DROP**2)
    if not len(sudden):
        return []
    # The first few centres shorten the distance in any data, so a late drop says more.
    sizes = sudden + 2
    return centres[: sizes[(np.log(drops[sudden]) * sizes).argmax()]]
