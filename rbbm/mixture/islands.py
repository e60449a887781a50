"""Groups with wide gaps between them, which growth by one component at a time can miss.

Until nearly every such group has a component, a wide covariance explains the rest, and one more
gains less than it costs.
"""

import numpy as np

from rbbm.families import optional
from rbbm.kernels.checks import Array
from rbbm.mixture.sample import Sample

_MOST_ROWS = 2048  # among which centres are sought
_GAP = 1.3  # in one cloud, a further centre seldom shortens the radius by this factor
_FEWEST_ROWS = 3  # of an island


def islands(sample: Sample, most: int) -> Array | None:
    """Which island each row is on, (n, k), with a last column for any noise.

    The row farthest from all centres becomes the next (Gonzalez 1985). That distance drops
    suddenly once each island has a centre.
    """
    x = sample.positions - sample.positions.mean(axis=0)
    some = x[:: (len(x) - 1) // _MOST_ROWS + 1]
    norms = (some * some).sum(axis=1)
    rows, radii, nearest = [int(norms.argmax())], [], np.full(len(some), np.inf)
    for _ in range(min(most, len(some) // _FEWEST_ROWS)):
        nearest = np.minimum(nearest, norms + norms[rows[-1]] - 2 * (some @ some[rows[-1]]))
        rows.append(int(nearest.argmax()))
        radii.append(max(nearest[rows[-1]], 1e-12 * norms[rows[0]]))
    drops = np.divide(radii[:-1], radii[1:])
    if not len(clear := np.flatnonzero(drops > _GAP**2)):
        return None
    # The first few centres shorten it in any cloud, so a late drop says more than an early one.
    centres = rows[: clear[(np.log(drops[clear]) * (clear + 2)).argmax()] + 2]
    squares = norms[centres] - 2 * (x @ some[centres].T)
    large = np.bincount(own := squares.argmin(axis=1), minlength=len(centres)) >= _FEWEST_ROWS
    if (k := int(large.sum())) < 2:
        return None
    labels, noise = squares[:, large].argmin(axis=1), optional.has_noise(sample.family)
    return np.eye(k + noise)[np.where(large[own] | (not noise), labels, k)]
