"""From the components of a fitted mixture to its groups.

1. Measure how far the components are separated, and merge those that are not (``merging.py``).
2. Make background of the components that lie between groups, and of any group with too few rows.
3. Replace the merged components by one skewed density for each group, if that describes the rows as
   well (``refinement.py``).

Only Gaussians and t's are merged or refined. In any other family, each component is a group.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from rbbm.clustering.groups import Groups
from rbbm.clustering.hierarchy import Labels
from rbbm.clustering.merging import Separations, separations_of
from rbbm.clustering.overlaps import separations_by_overlap
from rbbm.clustering.points import Points, points_of
from rbbm.clustering.refinement import Refinement, can_refine
from rbbm.clustering.skewed import Skewed
from rbbm.clustering.strays import stray_level
from rbbm.clustering.valleys import Moments
from rbbm.data.dataset import Dataset, WeightedRows
from rbbm.data.table import Flags
from rbbm.diagnostics import InputError
from rbbm.families import optional
from rbbm.families.elliptical import Elliptical
from rbbm.families.factors import FactorAnalysers
from rbbm.families.gaussian import Gaussian
from rbbm.fitting import Settings
from rbbm.kernels.checks import Array
from rbbm.mixture.result import MixtureFit
from rbbm.mixture.sample import collapsed

# In more columns, components are not merged, since each pair costs their cube.
_MOST_COLUMNS = 400
# Where all groups are small, none is minor for that. So a group counts as small only if it has
# under this share of the rows of the median row's group.
_SHARE_OF_USUAL = 0.4
# A small group is minor if it has under this share of all rows, or too few rows for a shape.
# If both hold, it is background.
_SHARE_OF_ALL = 0.05
# No shape can be judged from fewer rows than this, nor from no more rows than there are columns.
_FEWEST_ROWS = 5


def _is_left_to_choose(settings: Settings) -> bool:
    """Whether the user has named no model, which a refined one would replace."""
    asked = settings.model_family
    if not isinstance(asked, Elliptical) or asked.covariance or asked.noise:
        return False
    has_factors = isinstance(asked, Gaussian | FactorAnalysers) and asked.factors is not None
    return not has_factors and not settings.n_components


def _n_groups(groups: Labels) -> int:
    """The number of groups among these labels, not counting the background."""
    return len(set(groups) - {-1})


class Grouping:
    """The ways to group the components of one fit. Call ``refined``, and then ``groups``.

    The groups are judged on ``rows``, which are all of the data set or a sample of it. ``values``
    are those rows as the fit's family encodes them.
    """

    def __init__(
        self,
        fit: MixtureFit,
        dataset: Dataset,
        rows: WeightedRows,
        values: Array,
        settings: Settings,
    ) -> None:
        self.values = values
        self._fit, self._settings = fit, settings
        self._sample = collapsed(fit.family, values, rows)
        if not self._sample.n:
            raise InputError("no row has any data")
        self._stands_for = dataset.n_rows / len(values)  # Each row of a sample stands for so many.
        # This is how many rows of the data set each component has.
        self._rows = fit.weights * self._sample.n * self._stands_for
        # This is the family if its components can be merged, and otherwise None.
        self._ellipsoids: Elliptical | None = None
        if isinstance(fit.family, Elliptical) and fit.family.d <= _MOST_COLUMNS:
            if fit.k > 1:
                dataset.meaning.require_n("the joining of components")
            self._ellipsoids = fit.family

    @cached_property
    def _points(self) -> Points:
        assert self._ellipsoids
        return points_of(self._ellipsoids, self._fit.estimate, self._sample)

    @cached_property
    def _separations(self) -> Separations:
        if self._ellipsoids and len(self._points.x):
            family, theta = self._ellipsoids, self._fit.estimate.theta
            components = Moments(self._rows, theta[:, : family.d], family.matrices(theta))
            return separations_of(self._points, components)
        responsibilities = self._fit.predictor.responsibilities(self._sample.values)
        return separations_by_overlap(responsibilities[:, : self._fit.k], self._sample)

    def _tests_of_size(self, groups: Labels) -> tuple[Flags, Flags]:
        """For each component, whether its group has too low a share, and whether too few rows.

        Either holds only for a group that is far smaller than the usual one.
        """
        group_rows = np.bincount(groups + 1, self._rows)[groups + 1]
        usual = np.quantile(group_rows, 0.5, method="inverted_cdf", weights=self._rows)
        is_small = group_rows < _SHARE_OF_USUAL * usual
        has_low_share = group_rows < _SHARE_OF_ALL * self._rows.sum()
        has_few_rows = group_rows < max(_FEWEST_ROWS, len(self._fit.family.columns) + 1)
        return is_small & has_low_share, is_small & has_few_rows

    def _are_minor(self, groups: Labels) -> Flags:
        """For each component, whether its group is so small that its rows count as outliers."""
        has_low_share, has_few_rows = self._tests_of_size(groups)
        return has_low_share | has_few_rows

    def _are_too_small(self, groups: Labels) -> Flags:
        """For each component, whether its group is so small that it becomes background."""
        has_low_share, has_few_rows = self._tests_of_size(groups)
        return has_low_share & has_few_rows

    @cached_property
    def _merged(self) -> Labels:
        """The group of each component, or −1 for background."""
        k = self._fit.k
        if not (self._ellipsoids and len(self._points.x)):
            return np.arange(k)
        merged = self._separations.merged(background=self._separations.are_between_groups())
        return np.where(self._are_too_small(merged), -1, merged)

    def refined(self, n_clusters: int | None, most: int | None) -> Skewed | None:
        """A refined model of at ``most`` so many groups, unless the merged ones are better."""
        if not (self._ellipsoids and _is_left_to_choose(self._settings)):
            return None
        if not can_refine(self._points):
            return None
        hierarchy, n_merged = self._separations.tree(self._merged), _n_groups(self._merged)
        n = len(self._points.x) * self._stands_for
        refinement = Refinement(self._ellipsoids, self._points, n, hierarchy, n_merged, most)
        return refinement.best(n_clusters)

    def groups(self, skewed: Skewed | None, n_clusters: int | None) -> Groups:
        """The groups of the refined model ``skewed`` if there is one, or else the merged groups."""
        groups = self._of_refinement(skewed) if skewed else self._of_merging(n_clusters)
        minor = np.flatnonzero(self._are_minor(groups.of_components))
        groups = replace(groups, minor=tuple(minor.tolist()))
        # The median is still 0, so the outlier score is minus the log density that it uses.
        log_density = -groups.outlier_scores(self._sample.values)
        median = np.quantile(log_density, 0.5, method="inverted_cdf", weights=self._sample.repeats)
        return replace(groups, median_log_density=float(median))

    def _cut(self, of_components: Labels, size: int, skewed: Skewed | None = None) -> Groups:
        """``size`` groups, from the tree that joins within the groups ``of_components`` first."""
        hierarchy = self._separations.tree(of_components)
        labels_noise = optional.has_noise(self._settings.model_family)
        groups = Groups(self._fit.predictor, hierarchy, size, skewed, labels_noise)
        return replace(groups, stray_level=stray_level(groups.foreground))

    def _of_merging(self, n_clusters: int | None) -> Groups:
        """A group that no row is labelled with becomes background, and the tree is cut again."""
        merged = self._merged
        while True:
            groups = self._cut(merged, n_clusters or _n_groups(merged))
            is_empty = ~np.isin(groups.of_components, groups.labels(self._sample.values))
            fewer = np.where(is_empty, -1, merged)
            if (fewer == merged).all() or (fewer < 0).all():
                return groups
            merged = fewer

    def _of_refinement(self, skewed: Skewed) -> Groups:
        """Each component goes to the part with most of its rows, and each part gets some."""
        assert self._ellipsoids
        points, size = self._points, len(skewed.weights)
        shares = skewed.responsibilities(self._ellipsoids, points.values, None)
        # This counts the rows that each component has in common with each part, (k, size).
        common = points.responsibilities.T @ shares
        parts = common.argmax(axis=1)
        losses = common.max(axis=1, keepdims=True) - common
        # The matching gives each part a component of its own, at the least loss of common rows.
        # A cost of 0 would be no edge, so each gains 1. Ties go to the heavier component.
        chosen, taken = min_weight_full_bipartite_matching(csr_array(1 + losses - 1e-9 * common))
        parts[self._are_too_small(self._separations.merged())] = -1
        parts[chosen] = taken
        # The parts are numbered in the order of their first components, as groups are.
        order = np.array(list(dict.fromkeys(parts[parts >= 0])))
        return self._cut(parts, size, skewed.ordered(order))
