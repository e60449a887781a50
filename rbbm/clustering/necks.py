"""Whether two components touch over only a small part of their width, which is called a *neck*.

Each row is linked to its nearest neighbours. The links that cross from one component to the other
are compared with those that a cut through the middle of either would break. Within one region the
two numbers are alike. A projection cannot see this where a curve passes the side of another.
"""

import numpy as np
from scipy.spatial import KDTree

from rbbm.clustering.hierarchy import Labels
from rbbm.clustering.valleys import Moments
from rbbm.kernels.checks import Array

_NEIGHBOURS = 10
# A search for neighbours takes n log n only in few dimensions, so it uses so many principal axes.
_MOST_AXES = 6
# Each count gains this many links, so that a few rows show no neck.
_PRIOR_LINKS = 5


class Links:
    """The graph of the nearest neighbours among the rows x, each of which has a component."""

    def __init__(self, x: Array, labels: Labels, moments: Moments) -> None:
        k = len(moments.mass)
        # The spread within components is the unit, since one far group would inflate the total.
        z = x / np.sqrt(moments.mass @ moments.covariances.diagonal(axis1=1, axis2=2))
        if z.shape[1] > _MOST_AXES:
            z = z @ np.linalg.eigh(np.cov(z.T))[1][:, -_MOST_AXES:]
        _, nearest = KDTree(z).query(z, range(1, min(_NEIGHBOURS + 1, len(z)) + 1))
        starts, ends = np.arange(len(z)).repeat(nearest.shape[1] - 1), nearest[:, 1:].ravel()
        counts = np.bincount(labels[starts] * k + labels[ends], minlength=k * k).reshape(k, k)
        self._crossing = counts + counts.T

        # Each component keeps its rows, and the links among them by their places in that list.
        places = np.empty(len(x), np.intp)
        self._rows, self._links = [], []
        inner = np.where(labels[starts] == labels[ends], labels[starts], -1)
        for c in range(k):
            is_member, is_inner = labels == c, inner == c
            places[is_member] = np.arange(is_member.sum())
            self._rows.append(x[is_member] - moments.means[c])
            self._links.append((places[starts[is_inner]], places[ends[is_inner]]))

    def _across_middle(self, component: int, axis: Array) -> int:
        side = self._rows[component] @ axis > 0
        starts, ends = self._links[component]
        return int(np.count_nonzero(side[starts] != side[ends]))

    def neck(self, a: int, b: int, axis: Array) -> float:
        """log(links across the narrower one's middle / links between the two), along an axis."""
        middle = min(self._across_middle(a, axis), self._across_middle(b, axis))
        return float(np.log((middle + _PRIOR_LINKS) / (self._crossing[a, b] + _PRIOR_LINKS)))
