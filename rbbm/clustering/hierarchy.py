"""The order in which components are joined into groups.

It is single linkage: the two groups that have the least separation between any two of their
components are joined first. By itself, that would let a sparse component be a bridge between dense
groups. So, as in ToMATo, a link also counts by how far it lies below the peaks of both groups.

References
----------
Chazal, F., Guibas, L. J., Oudot, S. Y. and Skraba, P. (2013). Persistence-based clustering in
Riemannian manifolds. Journal of the ACM 60, article 41.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array, check_count

Labels = NDArray[np.intp]

# The components of one even region differ in density by up to this factor.
UNEVENNESS = 2
# A link that is sparser than that gains this much separation for each further factor of e.
_SEPARATION_PER_LOG_DENSITY = 10


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A tree whose leaves are the k components of a mixture.

    Step i joins the two nodes ``merges[i]`` into node k + i. Its height is their separation, or
    the height of the step before if that is greater. For measurements, that is roughly by how many
    standard errors the rows thin out between them, and far apart it is about their distance in
    standard deviations. For other families it is √(−8 log B), where B is
    Bhattacharyya's overlap on the rows.

    Attributes
    ----------
    merges : array of shape (k − 1, 2)
    heights : array of shape (k − 1,)
    background : array of int
        The components in no group, which lie between groups or have too few rows. They join last.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 6, 30], 100))
    >>> rbbm.MixtureClustering(n_components=3).fit(x).hierarchy_.cut(2)
    array([0, 0, 1])
    """

    merges: Labels = field(repr=False)
    heights: Array = field(repr=False)
    background: Labels = field(repr=False)

    @property
    def n_components(self) -> int:
        return len(self.merges) + 1

    def __repr__(self) -> str:
        return f"Hierarchy({self.n_components} components)"

    def cut(self, n_clusters: int) -> Labels:
        """The group of each component. Groups are numbered in the order of their first ones.

        Background has the label −1, unless so many groups are asked for that it must supply some.
        """
        k = self.n_components
        if check_count(n_clusters, "n_clusters") > k:
            raise ValueError(
                f"n_clusters is {n_clusters}, but the mixture has only {k} component(s): fit "
                "again with that n_clusters"
            )
        nodes, left_out = np.arange(k), self.background[: k - n_clusters]
        for step, pair in enumerate(self.merges[: k - n_clusters - len(left_out)]):
            nodes[np.isin(nodes, pair)] = k + step
        # Each component is labelled by the first one in its node, and the labels are then ranked.
        firsts = (nodes[:, None] == nodes).argmax(axis=1)
        firsts[left_out] = -1
        _, labels = np.unique(firsts, return_inverse=True)
        return labels - 1 if len(left_out) else labels

    def to_linkage(self) -> Array:
        """The matrix that ``scipy.cluster.hierarchy.dendrogram`` draws, (k − 1, 4)."""
        sizes = [1] * self.n_components
        for a, b in self.merges:
            sizes.append(sizes[a] + sizes[b])
        return np.column_stack([self.merges, self.heights, sizes[self.n_components :]])


def hierarchy_of(separations: Array, log_peaks: Array, mass: Array, groups: Labels) -> Hierarchy:
    """Join the least separated pair, first within the components' ``groups``, then across.

    The background, whose label is −1, joins last, and its heaviest component last of all.
    """
    k = len(groups)
    background = np.flatnonzero(groups < 0)
    n_foreground_steps = k - 1 - len(background)
    are_foreground = np.outer(groups >= 0, groups >= 0)
    same_group = groups[:, None] == groups
    # A link is as dense as the lower of its two peaks, with an allowance for unevenness.
    of_links = np.minimum.outer(log_peaks, log_peaks) + np.log(UNEVENNESS)
    # Each component has the node that it is now in, and the highest peak in that node.
    nodes, summits = np.arange(k), log_peaks.copy()
    merges, heights = np.zeros((k - 1, 2), np.intp), np.zeros(k - 1)
    for step in range(n_foreground_steps):
        is_open = are_foreground & (nodes[:, None] != nodes)
        if (is_open & same_group).any():
            is_open &= same_group
        drops = np.maximum(np.minimum.outer(summits, summits) - of_links, 0)
        costs = np.where(is_open, separations + _SEPARATION_PER_LOG_DENSITY * drops, np.inf)
        a, b = divmod(int(costs.argmin()), k)
        merges[step], heights[step] = sorted(nodes[[a, b]]), max(costs[a, b], 0)
        joined = (nodes == nodes[a]) | (nodes == nodes[b])
        nodes[joined], summits[joined] = k + step, max(summits[a], summits[b])

    top = nodes[(groups >= 0).argmax()]
    background = background[mass[background].argsort(kind="stable")]
    for step, component in enumerate(background, n_foreground_steps):
        merges[step] = sorted([component, top])
        top = k + step
    return Hierarchy(merges, np.maximum.accumulate(heights), background)


def summed_by_group(responsibilities: Array, groups: Labels) -> Array:
    """The responsibilities summed over each group. A last column for noise is kept as it is."""
    own, noise = np.split(responsibilities, [len(groups)], axis=1)
    sums = [own[:, groups == group].sum(axis=1) for group in range(groups.max() + 1)]
    return np.column_stack([*sums, noise]).clip(max=1)
