"""Which components of a mixture are pieces of one group.

A flat, bent or skewed group takes several components, and its rows pass from one to the next
without thinning out. So the *separation* of two neighbours measures how far they do thin out. It is
the depth of the valley between them (``valleys.py``) plus the narrowness of their neck
(``necks.py``). Within one group, both are near 0. Components that lie far apart are
separated by their distance, even if they have too few rows to show a valley.

The separations order the components in a tree (``hierarchy.py``). A group of k components has about
k joints, any of which may look like a valley by chance. The largest of k normal errors of size σ is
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
        """It joins the components of each of these ``groups`` first, and those with −1 last."""
        return hierarchy_of(self.of_pairs, self.log_peaks, self.mass, groups)

    def joined(self, background: Flags) -> Labels:
        """The group of each component, or −1 for the ``background``."""
        tree = self.tree(np.where(background, -1, 0))
        joints = tree.heights[: np.count_nonzero(~background) - 1]
        return tree.cut(1 + int(np.count_nonzero(joints > self.level)))

    def scatter(self) -> Flags:
        """Whether each component slopes up to far denser ones in two or more groups.

        It then holds the noise between groups, or the tails of several, unless it has most rows.
        """
        groups = self.joined(np.zeros(len(self.mass), bool))
        is_denser = self.log_peaks > self.log_peaks[:, None] + np.log(UNEVENNESS)
        slopes_up = is_denser & (self.of_pairs <= self.level)
        is_between = np.array([len(set(groups[own])) > 1 for own in slopes_up])
        return np.asarray(is_between & (self.mass < self.mass.sum() / 2))


def separations_of(points: Points, components: Moments) -> Separations:
    """Those of measurements. Only neighbours are measured, and any other pair ranks after them."""
    if points.responsibilities.shape[1] == 1:
        return Separations(np.zeros((1, 1)), np.zeros(1), np.array([len(points.x)], float))
    x, responsibilities = points.x, np.ascontiguousarray(points.responsibilities.T)
    moments = moments_of(x, points.responsibilities)
    links = Links(x, responsibilities.argmax(axis=0), moments)
    distances = moments.distances()
    are_near = distances.argsort(kind="stable").argsort() < _NEIGHBOURS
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
