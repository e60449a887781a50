"""The order in which components are joined into groups.

It is an agglomerative clustering of the components, by their Bhattacharyya overlap on the rows. The
components that the merge tests put in one group are joined first, so one cut of the tree gives
those groups, and other cuts give more or fewer.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array, check_count

Labels = NDArray[np.intp]

# An overlap of 0 has no logarithm, so this is the least.
_LEAST_OVERLAP = 1e-300
# Past this distance no row lies between two nodes, so the rows cannot measure it.
_FAR = 12.0


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A tree whose leaves are the k components of a mixture.

    Step i joins the two nodes ``merges[i]`` into node k + i. Its height is how far apart they lie,
    √(−8 log B) for their Bhattacharyya overlap B on the rows, or the height of the step before if
    that is greater. For equal Gaussians, this is the Mahalanobis distance. Past 12, where no rows
    overlap, it is the distance between the nearest components, in pooled standard deviations.

    Attributes
    ----------
    merges : array of shape (k − 1, 2)
    heights : array of shape (k − 1,)
    background : array of int
        The components that hold stray rows, or the tails of several groups. They join last.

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
        nodes, unused = np.arange(k), self.background[: k - n_clusters]
        for step, pair in enumerate(self.merges[: k - n_clusters - len(unused)]):
            nodes[np.isin(nodes, pair)] = k + step
        firsts = (nodes[:, None] == nodes).argmax(axis=1)
        firsts[unused] = -1
        _, labels = np.unique(firsts, return_inverse=True)
        return labels - 1 if len(unused) else labels

    def to_linkage(self) -> Array:
        """The matrix that ``scipy.cluster.hierarchy.dendrogram`` draws, (k − 1, 4)."""
        sizes = [1] * self.n_components
        for a, b in self.merges:
            sizes.append(sizes[a] + sizes[b])
        return np.column_stack([self.merges, self.heights, sizes[self.n_components :]])


def overlaps_of(shares: Array) -> Array:
    """Bhattacharyya's Σ_i √(p_i q_i), for each two rows of ``shares`` once they sum to one."""
    shares = shares + _LEAST_OVERLAP  # A component may have the weight 0.
    roots = np.sqrt(shares / shares.sum(axis=1, keepdims=True))
    return np.asarray(roots @ roots.T)


def _centre_distances(shares: Array, positions: Array) -> Array:
    """The distances (k, k) of the means, in each column's standard deviation within components."""
    x, mass = positions - positions.mean(axis=0), shares.sum(axis=1)
    centres, total = shares @ x / mass[:, None], shares.sum(axis=0) @ x**2
    within = np.maximum(total - mass @ centres**2, 1e-12 * total + 1e-100)
    z = centres * np.sqrt(mass.sum() / within)
    return np.array([np.linalg.norm(z - centre, axis=1) for centre in z])


def _distances(overlaps: Array, otherwise: Array) -> Array:
    """√(−8 log B) for each overlap B, or ``otherwise`` where that is too far to be measured."""
    on_rows = np.sqrt(np.abs(8 * np.log(overlaps.clip(_LEAST_OVERLAP, 1))))
    return np.where(on_rows < _FAR, on_rows, otherwise)


def hierarchy_of(
    responsibilities: Array, positions: Array, repeats: Array, groups: Labels
) -> Hierarchy:
    """Join the nearest pair, first within the components' ``groups``, then across.

    The background, whose label is −1, joins last, and its heaviest component last of all.
    """
    k = len(groups)
    shares = responsibilities.T * repeats + _LEAST_OVERLAP
    roots = np.sqrt(shares / shares.sum(axis=1, keepdims=True))
    # These stand in where the rows cannot measure. Those that are raised to _FAR keep their order.
    of_centres = _centre_distances(shares, positions)
    of_centres = np.maximum(of_centres, _FAR + 1e-9 * of_centres)
    distances = _distances(roots @ roots.T, of_centres)

    background = np.flatnonzero(groups < 0)
    n_foreground_steps = k - 1 - len(background)
    open_pairs = np.triu(np.outer(groups >= 0, groups >= 0), 1)
    same_group = groups[:, None] == groups
    nodes = np.arange(k)  # This is the node that each row of the matrices now stands for.
    merges, heights = np.zeros((k - 1, 2), np.intp), np.zeros(k - 1)
    for step in range(n_foreground_steps):
        within_groups = open_pairs & same_group
        allowed = within_groups if within_groups.any() else open_pairs
        a, b = divmod(int(np.where(allowed, distances, np.inf).argmin()), k)
        merges[step] = sorted(nodes[[a, b]])
        heights[step] = distances[a, b]

        # The new node takes the row of a, and the row of b is closed.
        nodes[a] = k + step
        open_pairs[b] = open_pairs[:, b] = False
        shares[a] += shares[b]
        roots[a] = np.sqrt(shares[a] / shares[a].sum())
        of_centres[a] = of_centres[:, a] = np.minimum(of_centres[a], of_centres[b])
        distances[a] = distances[:, a] = _distances(roots @ roots[a], of_centres[a])

    top = nodes[(groups >= 0).argmax()]
    background = background[shares[background].sum(axis=1).argsort()]
    for step, component in enumerate(background, n_foreground_steps):
        merges[step] = sorted([component, top])
        top = k + step
    return Hierarchy(merges, np.maximum.accumulate(heights), background)


def summed_by_group(responsibilities: Array, groups: Labels) -> Array:
    """The groups' probabilities. A last column for noise stays one."""
    own, noise = np.split(responsibilities, [len(groups)], axis=1)
    sums = [own[:, groups == group].sum(axis=1) for group in range(groups.max() + 1)]
    return np.column_stack([*sums, noise]).clip(max=1)
