"""Which components of a mixture belong to one group.

The BIC has found that the components differ. That makes them groups, unless the rows show that they
are pieces of one of these:

- a *curve*, whose pieces are thin and lie end to end;
- a *plateau*, which is a flat stretch of density;
- a *cloud*, which is one skewed or heavy-tailed density (``clouds.py``).

Two near components *touch* if there is no deep valley between them (``valleys.py``). A component's
*log peak* is the logarithm of its density at its mean, times its rows. The steps are:

1. Merge the touching components that form a curve.
2. Merge two touching groups that form a plateau or a cloud, those that overlap most first. If there
   are none, merge three or more that form a cloud. Repeat this until nothing merges.
3. Mark as *background* each group that is a few stray rows, or a thin scatter around other groups.

References
----------
Hennig, C. (2010). Methods for merging Gaussian mixture components. Advances in Data Analysis and
Classification 4, 3–34. It surveys the problem; the rules here are this library's own.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rbbm.clustering.clouds import Clouds, bic_across_band
from rbbm.clustering.hierarchy import Labels, hierarchy_of, overlaps_of
from rbbm.clustering.points import Points
from rbbm.clustering.valleys import NEAR, Moments, Valley, moments_of, valley_between
from rbbm.kernels.checks import Array

Part = tuple[int, ...]
"""Some components, by their indices."""

# The pieces of a uniform density tile like squares, so each is compared with this many neighbours.
_NEIGHBOURS = 4
# On a flat stretch, the deepest window is seldom this many standard errors below the peaks.
_DEEP_VALLEY = 3.5
# It is often this many below them, so such a valley is no sign of two groups.
_SHALLOW_VALLEY = 1
# Two equal Gaussians have one mode up to this distance, in standard deviations.
_ONE_MODE = 2
# A greater ratio of two peaks is a change of spread, and no plateau.
_MOST_PEAK_RATIO = 2.5
# A component whose log peak is this far below those of two groups is only a bridge between them.
_MUCH_LOWER = np.log(4)
# A piece of a curve is more than this many times as long as it is wide.
_THIN = 2
# Two pieces lie end to end if this share of their distance is along the line between their means.
_END_TO_END = 0.75
# No shape can be judged from fewer rows than this.
_FEWEST_ROWS = 5
# Real rows miss the nearest smooth shape by up to this much log-likelihood each.
_MISFIT_PER_ROW = 0.02
# A row with a smaller responsibility than this cannot change the depth of a valley.
_NEGLIGIBLE = 1e-6
# In a small table a few rows can be a group, so stray rows must be under this share of all.
_RARE = 0.05
# Where all groups are small, none is stray for that. So it must be under this share of a usual one.
_SMALL = 0.4
# Each of a curve's many joints must hold, so it takes this high a log Bayes factor to break one.
_DECISIVE = 10


def groups_of(points: Points, n_parameters: Callable[[int], float]) -> Labels:
    """A label for each component, which is −1 for background.

    ``n_parameters(k)`` counts the parameters of a mixture of k such components.
    """
    k: int = points.responsibilities.shape[1]
    if k <= 1 or not len(points.x):
        return np.arange(k)
    return _Merging(points, n_parameters).run()


class _Union:
    """The rows that belong to some parts, and the tests of whether those parts are one group."""

    def __init__(self, points: Points, parts: tuple[Part, ...], n_parameters: float) -> None:
        r = points.responsibilities
        components = [component for part in parts for component in part]
        own = np.isin(r.argmax(axis=1), components)
        n = int(own.sum())
        shares = np.column_stack([r[own][:, part].sum(axis=1) for part in parts])
        total = shares.sum(axis=1)
        self._x = points.x[own]
        self._shares = shares / total[:, None]
        self.has_enough_rows = n >= _FEWEST_ROWS and self._shares.sum(axis=0).min() >= 1

        # These components by themselves are a mixture too, once their weights sum to one.
        weight = r[:, components].sum() / len(r)
        log_density = points.log_density[own] + np.log(total / (weight + 1e-300))
        self._bic_as_fitted = log_density.sum() - n_parameters * np.log(max(n, 1)) / 2

    @cached_property
    def _pair(self) -> Moments:
        return moments_of(self._x, self._shares)

    @cached_property
    def valley(self) -> Valley:
        return valley_between(self._x, np.ones(len(self._x)), self._pair)

    @cached_property
    def _axis(self) -> Array:
        """The discriminant of two parts, with unit length."""
        axis = self._pair.discriminant()
        return np.asarray(axis / (np.linalg.norm(axis) + 1e-300))

    @cached_property
    def _along_axis(self) -> Clouds:
        return Clouds(self._x @ self._axis[:, None])

    @cached_property
    def evidence_for_two(self) -> float:
        """The BIC of two clouds less that of one, along the discriminant alone."""
        return self._along_axis.best_bic(self._shares) - self._along_axis.bic_of_one

    @property
    def is_plateau(self) -> bool:
        if self.valley.depth > _SHALLOW_VALLEY or self.valley.peak_ratio > _MOST_PEAK_RATIO:
            return False
        return self._pair.distance(self._axis) < _ONE_MODE or self.evidence_for_two < 0

    @cached_property
    def is_cloud(self) -> bool:
        """Whether one cloud beats both the components as fitted and a cloud for each part.

        For two parts, one band may stand in for the cloud.
        """
        clouds = Clouds(self._x)
        bic = clouds.bic_of_one
        if self._shares.shape[1] == 2 and self._x.shape[1] > 1:
            # In many columns a transformation or a parabola may gain more than two groups do, for
            # other reasons. So whatever the discriminant shows of two groups counts against them.
            against = self.evidence_for_two - _MISFIT_PER_ROW * len(self._x)
            if against > 0:
                bic -= against
            else:
                bic = max(bic, self._along_axis.bic_of_one + bic_across_band(self._x, self._axis))
        if not bic > self._bic_as_fitted:
            return False
        return all(bic > of_several for of_several in clouds.bics(self._shares))


class _Merging:
    """The three steps. ``groups`` has each component's group, by the first component in it."""

    def __init__(self, points: Points, n_parameters: Callable[[int], float]) -> None:
        self._points = points
        self._n_parameters = n_parameters
        self._moments = moments_of(points.x, points.responsibilities)
        log_volumes = np.linalg.slogdet(self._moments.covariances)[1] / 2
        self._log_peaks = np.log(self._moments.mass) - log_volumes
        self._unions: dict[tuple[Part, ...], _Union] = {}
        self._depths = {pair: self._valley(*pair).depth for pair in self._neighbours()}
        self._touching = [pair for pair, depth in self._depths.items() if depth < _DEEP_VALLEY]
        self._on_curves: set[int] = set()
        self.groups = np.arange(len(self._moments.mass))

    def run(self) -> Labels:
        for a, b in self._touching:
            if self._is_curve(a, b):
                self._merge([self.groups[a], self.groups[b]])
                self._on_curves.update((a, b))
        while True:
            groups = self._next_pair() or self._next_branch()
            if not groups:
                break
            self._merge(groups)
        background = [g for g in set(self.groups.tolist()) if self._is_background(g)]
        self.groups[np.isin(self.groups, background)] = -1
        return self.groups

    def _neighbours(self) -> list[tuple[int, int]]:
        """The near pairs of components in which one is among the other's nearest."""
        distances = self._moments.distances()
        ranks = distances.argsort().argsort()
        near = (distances < NEAR) & (ranks < _NEIGHBOURS)
        return [(a, b) for a, b in np.argwhere(np.triu(near | near.T)).tolist()]

    def _valley(self, a: int, b: int) -> Valley:
        r = self._points.responsibilities
        weights = r[:, a] + r[:, b]
        near = np.flatnonzero(weights > _NEGLIGIBLE)
        return valley_between(self._points.x[near], weights[near], self._moments.of_pair(a, b))

    def _members(self, *groups: int) -> Part:
        return tuple(np.flatnonzero(np.isin(self.groups, groups)).tolist())

    def _union(self, *parts: Part) -> _Union:
        if parts not in self._unions:
            n_parameters = self._n_parameters(sum(map(len, parts)))
            self._unions[parts] = _Union(self._points, parts, n_parameters)
        return self._unions[parts]

    def _merge(self, groups: Sequence[int]) -> None:
        self.groups[np.isin(self.groups, groups)] = min(groups)

    def _touching_groups(self) -> set[tuple[int, int]]:
        """The pairs of different groups that have components which touch, the lower label first."""
        labels = self.groups.tolist()
        pairs = [(labels[a], labels[b]) for a, b in self._touching]
        return {(min(g, h), max(g, h)) for g, h in pairs if g != h}

    # Step 1: curves.

    def _is_curve(self, a: int, b: int) -> bool:
        """Whether two components are thin, end to end, and alike in density."""
        pair = self._moments.of_pair(a, b)
        chord = pair.means[1] - pair.means[0]
        if len(chord) == 1:
            return False
        across = np.sqrt(np.linalg.eigvalsh(pair.covariances)[:, :-1].sum(axis=1))
        if not (pair.widths(chord) > _THIN * across * np.linalg.norm(chord)).all():
            return False
        are_end_to_end = pair.distance(chord) > _END_TO_END * pair.distance(pair.discriminant())
        are_alike = abs(self._log_peaks[a] - self._log_peaks[b]) < _MUCH_LOWER
        if not (are_end_to_end and are_alike):
            return False
        union = self._union((a,), (b,))
        return bool(union.has_enough_rows and union.evidence_for_two < _DECISIVE)

    # Step 2: plateaus and clouds.

    def _next_pair(self) -> Sequence[int] | None:
        """The two touching groups that overlap most, among those that are one."""
        membership = self.groups == np.arange(len(self.groups))[:, None]
        overlaps = overlaps_of(membership @ self._points.responsibilities.T)
        for g, h in sorted(self._touching_groups(), key=lambda pair: (-overlaps[pair], pair)):
            if self._are_one(self._members(g), self._members(h)):
                return g, h
        return None

    def _contacts(self, first: Part, second: Part) -> list[tuple[int, int]]:
        """The touching pairs that have a component in each part."""
        return [
            (a, b)
            for a, b in self._touching
            if (a in first and b in second) or (a in second and b in first)
        ]

    def _are_one(self, first: Part, second: Part) -> bool:
        union = self._union(first, second)
        if not union.has_enough_rows:
            return False
        are_single = len(first) == len(second) == 1
        # Valleys are sought along a straight line, which says nothing beside a curve.
        if are_single or self._on_curves.isdisjoint(first + second):
            if union.valley.depth > _DEEP_VALLEY:
                return False
            contacts = self._contacts(first, second)
            if any(self._depths[pair] < _SHALLOW_VALLEY for pair in contacts) and union.is_plateau:
                return True
        if union.is_cloud:
            return True
        return not are_single and self._are_linked(first, second)

    def _are_linked(self, first: Part, second: Part) -> bool:
        """Whether a component of each part would be one group, and neither is a mere bridge."""
        lower_peak = min(self._log_peaks[list(part)].max() for part in (first, second))
        return any(
            self._log_peaks[[a, b]].min() > lower_peak - _MUCH_LOWER and self._are_one((a,), (b,))
            for a, b in self._contacts(first, second)
        )

    def _next_branch(self) -> Sequence[int] | None:
        """The highest branch of the hierarchy whose three or more groups are one cloud.

        No two of those groups need be one cloud by themselves.
        """
        r, touching = self._points.responsibilities, self._touching_groups()
        hierarchy = hierarchy_of(r, self._points.x, np.ones(len(r)), self.groups)
        nodes = [{g} for g in self.groups.tolist()]  # Each node has the groups below it.
        for a, b in hierarchy.merges:
            nodes.append(nodes[a] | nodes[b])

        for a, b in hierarchy.merges[::-1]:
            groups = nodes[a] | nodes[b]
            in_touch = {g for pair in touching if groups.issuperset(pair) for g in pair}
            if len(groups) <= 2 or in_touch != groups:
                continue
            halves = self._union(self._members(*nodes[a]), self._members(*nodes[b]))
            if halves.has_enough_rows and halves.valley.depth <= _DEEP_VALLEY and halves.is_cloud:
                each = self._union(*(self._members(g) for g in sorted(groups)))
                if not each.has_enough_rows or each.is_cloud:
                    return sorted(groups)
        return None

    # Step 3: background.

    def _is_background(self, group: int) -> bool:
        """Whether a group is a few stray rows, or a thin scatter centred on heavier groups."""
        mass, d = self._moments.mass, self._moments.means.shape[1]
        own = self.groups == group
        own_rows = mass[own].sum()
        rows_of_group = np.bincount(self.groups, mass)[self.groups]  # This is for each component.
        heavier = rows_of_group > own_rows + 1e-9
        if not heavier.any():
            return False

        is_sparse = self._log_peaks[own].max() < np.median(self._log_peaks[heavier]) - _MUCH_LOWER
        few = max(_FEWEST_ROWS, 2 * (d + 1) if is_sparse else d + 1)
        usual = np.quantile(rows_of_group, 0.5, method="inverted_cdf", weights=mass)
        if own_rows < min(few, _RARE * mass.sum(), _SMALL * usual):
            return True
        return all(self._surrounds_any(c, heavier) for c in np.flatnonzero(own).tolist())

    def _surrounds_any(self, c: int, others: NDArray[np.bool_]) -> bool:
        """Whether one of the ``others`` is far denser than component c, and lies at its centre."""
        mass, means, covariances = self._moments
        is_far_denser = self._log_peaks > self._log_peaks[c] + _MUCH_LOWER
        offsets = means[others & is_far_denser] - means[c]
        squares = (offsets.T * np.linalg.solve(covariances[c], offsets.T)).sum(axis=0)
        # The centre reaches for one standard deviation, and for the error of the mean.
        return bool((squares < 1 + 2 * means.shape[1] / mass[c]).any())
