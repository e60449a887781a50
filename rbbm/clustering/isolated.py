"""Whether a table has isolated rows, which are far from their nearest neighbours.

The test needs no model, so it can decide before the fit whether to try a noise component.
"""

import numpy as np

from rbbm.kernels.checks import Array

# Every pair of rows is compared, so at most this many are taken.
_MOST_COMPARED = 1000
# With fewer rows than this, the usual distance between them is too uncertain.
_FEWEST_COMPARED = 50
# The distance is to this neighbour, so that five rows together, which may be a group, are not
# isolated.
_NEIGHBOUR = 4
# This quantile of those distances counts as usual, since it is above the bulk of a sparse group.
_USUAL_QUANTILE = 0.9
# A Gaussian's outermost row lies about 1 + this/√d usual distances from its neighbour.
_TAIL = 4
# Isolated rows that are under this share of all cost the mixture only one component.
_LEAST_ISOLATED_SHARE = 0.005


def has_isolated_rows(x: Array) -> bool:
    """Whether several of these distinct rows are far from all others, in the cells they share."""
    x = x[:: (len(x) - 1) // _MOST_COMPARED + 1]
    n, d = x.shape
    # On a line, a noise component would look like one more wide group.
    if n < _FEWEST_COMPARED or d == 1:
        return False
    to_neighbour = np.partition(_squared_distances(x), _NEIGHBOUR)[:, _NEIGHBOUR]
    to_neighbour = to_neighbour[np.isfinite(to_neighbour)]
    if not len(to_neighbour):
        return False
    limit = (1 + _TAIL / d**0.5) ** 2 * np.quantile(to_neighbour, _USUAL_QUANTILE)
    return bool((to_neighbour > limit).sum() >= max(2, _LEAST_ISOLATED_SHARE * n))


def _squared_distances(x: Array) -> Array:
    """Those between the standardised rows, (n, n).

    With missing cells, each is the mean over the cells that both rows have. It is infinite unless
    those are more than half of the first row's.
    """
    seen = (~np.isnan(x)).astype(float)
    count = seen.sum(axis=0).clip(1)
    z = np.nan_to_num(x)
    z = seen * (z - z.sum(axis=0) / count)
    z /= np.sqrt((z * z).sum(axis=0) / count) + 1e-100
    squares: Array = np.hstack([z * z, seen, z]) @ np.hstack([seen, z * z, -2 * z]).T
    if seen.all():
        return squares
    common = seen @ seen.T
    are_comparable = 2 * common > seen.sum(axis=1)[:, None]
    return np.asarray(np.where(are_comparable, squares, np.inf) / common.clip(1))
