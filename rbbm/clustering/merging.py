"""Which components of a mixture are pieces of one group.

A flat, bent or skewed group takes several components, and its rows pass from one to the next
without thinning out. So the *separation* of two neighbours measures how far they do thin out. It is
the depth of the valley between them (``valleys.py``) plus the narrowness of their neck
(``necks.py``). Within one group, both are near 0. Components that lie far apart are
separated by their distance, even if they have too few rows to show a valley.

The separations order the components in a tree (``hierarchy.py``). A group of k components has about
k joins, any of which may look like a valley by chance. The largest of k normal errors of size σ is
about σ√(2 log k), so the tree is cut at that height (Donoho and Johnstone's universal threshold).

References
----------
Hennig, C. (2010). Methods for merging Gaussian mixture components. Advances in Data Analysis and
Classification 4, 3–34.
Donoho, D. L. and Johnstone, I. M. (1994). Ideal spatial adaptation by wavelet shrinkage. Biometrika
81, 425–455.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from rbbm.clustering.hierarchy import UNEVENNESS, Hierarchy, Labels, hierarchy_of
from rbbm.clustering.necks import Links
from rbbm.clustering.points import Points
from rbbm.clustering.valleys import Moments, moments_of, valley_depth
from rbbm.data.table import Flags
from rbbm.kernels.checks import Array

# σ. It is more than 1, since the deepest of many windows is taken and the neck is added.
_CHANCE_SEPARATION = 1.85
# The pieces of a flat region tile it, so each is compared with this many of the nearest.
_NEIGHBOURS = 5
# A row with a smaller responsibility than this cannot change the depth of a valley.
_NEGLIGIBLE = 1e-3
# The pieces of one flat group lie this many standard deviations apart.
_USUAL_DISTANCE = 12**0.5
# Only the distance can separate two components of fewer rows than this, so it counts twice.
_FEW_ROWS = 20


class Separations(NamedTuple):
    """What the tree of k components is made from."""

    of_pairs: Array  # (k, k)
    log_peaks: Array  # (k,), the logarithm of each component's greatest density.
    mass: Array  # (k,), the rows of each.

    @property
    def level(self) -> float:
        """The separation that chance seldom reaches within one group."""
        return float(_CHANCE_SEPARATION * np.sqrt(2 * np.log(len(self.mass))))

    def tree(self, groups: Labels) -> Hierarchy:
        """The tree that joins within each of these ``groups`` first, and the background last."""
        return hierarchy_of(self.of_pairs, self.log_peaks, self.mass, groups)

    def merged(self, background: Flags | None = None) -> Labels:
        """The group of each component when the tree is cut at ``level``. Any background has −1."""
        if background is None:
            background = np.zeros(len(self.mass), bool)
        tree = self.tree(np.where(background, -1, 0))
        heights = tree.heights[: np.count_nonzero(~background) - 1]
        return tree.cut(1 + int(np.count_nonzero(heights > self.level)))

    def are_between_groups(self) -> Flags:
        """Whether each component slopes up, with no valley, to far denser ones in several groups.

        Such a component is background, since it holds the thin rows between the groups or their
        tails. One that has most of the rows never is.
        """
        groups = self.merged()
        is_denser = self.log_peaks > self.log_peaks[:, None] + np.log(UNEVENNESS)
        slopes_up = is_denser & (self.of_pairs <= self.level)
        is_between = np.array([len(set(groups[own])) > 1 for own in slopes_up])
        return np.asarray(is_between & (self.mass < self.mass.sum() / 2))


def separations_of(points: Points, components: Moments) -> Separations:
    """The separations of Gaussian or t components, whose fitted moments are ``components``.

    Valleys and necks are measured on the points, and only between neighbours. Those are the nearest
    few of each component, and the pairs in a minimum spanning tree, which connects them all. Any
    other pair ranks after them.
    """
    if points.responsibilities.shape[1] == 1:
        return Separations(np.zeros((1, 1)), np.zeros(1), np.array([len(points.x)], float))
    x, responsibilities = points.x, np.ascontiguousarray(points.responsibilities.T)
    moments = moments_of(x, points.responsibilities)
    links = Links(x, responsibilities.argmax(axis=0), moments)
    distances = moments.distances()
    ranks = distances.argsort(kind="stable").argsort()
    are_near = ranks < _NEIGHBOURS
    # SciPy takes a distance of 0 for no edge, so each gains 1.
    are_near |= minimum_spanning_tree(distances + 1).toarray() > 0
    are_near |= are_near.T

    of_pairs = np.zeros(distances.shape)
    for a, b in np.argwhere(np.triu(are_near, 1)).tolist():
        pair = moments.of_pair(a, b)
        axis = pair.discriminant()
        weights = responsibilities[a] + responsibilities[b]
        rows = np.flatnonzero(weights > _NEGLIGIBLE)
        depth = valley_depth(x[rows] @ axis, weights[rows], pair.means @ axis, pair.widths(axis))
        of_pairs[a, b] = of_pairs[b, a] = depth + links.neck(a, b, axis)
    of_pairs = np.where(are_near, of_pairs, of_pairs.max() + distances)
    # A few rows show no significant valley, however far apart they lie, so the distance counts too.
    further = components.distances() - _USUAL_DISTANCE
    have_few_rows = np.maximum.outer(moments.mass, moments.mass) < _FEW_ROWS
    of_pairs = np.maximum(of_pairs, np.where(have_few_rows, 2 * further, further))
    return Separations(of_pairs, moments.log_peaks, moments.mass)
