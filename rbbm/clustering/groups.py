"""What fitted groups say of rows, of which there may be any number.

A row's probability of a group is the sum of its responsibilities for that group's components,
unless a refined model has replaced them. Background components belong to no group. A row that lies
far from every group is *stray*, and has the label −1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rbbm.clustering.hierarchy import Hierarchy, Labels, summed_by_group
from rbbm.clustering.skewed import Skewed
from rbbm.clustering.strays import completed
from rbbm.data.dataset import Dataset
from rbbm.families import optional
from rbbm.families.elliptical import Elliptical
from rbbm.kernels.checks import Array
from rbbm.mixture.prediction import Predictor

# At most this share of a row is spread evenly, so that the nearest group is still the likeliest.
_MOST_SPREAD = 0.999


@dataclass(frozen=True, eq=False)
class Groups:
    """The fitted groups. They hold no row of the data, so they can be sent to Dask's workers."""

    mixture: Predictor
    hierarchy: Hierarchy
    size: int
    skewed: Skewed | None  # The refined model, if there is one.
    labels_noise: bool  # Whether a noise component has the label −1. Otherwise it is background.
    median_log_density: float = 0  # That of the fit's rows, from which outlier scores are counted.
    minor: tuple[int, ...] = ()  # The components of the minor groups.
    shares: Array | None = None  # Each group's share of the fit's rows, counted by their labels.
    stray_level: float | None = None  # A row is stray if its log density in the foreground is less.

    @cached_property
    def of_components(self) -> Labels:
        """The group of each component, or −1 for background."""
        return self.hierarchy.cut(self.size)

    @cached_property
    def weights(self) -> Array:
        """The groups' shares of the rows, or the model's weights where no rows were counted."""
        if self.shares is not None:
            return self.shares
        k, of_mixture = len(self.of_components), self.mixture.estimate.weights
        weights: NDArray[Any]
        if self.skewed:
            weights = self.skewed.weights
        else:
            weights = np.bincount(self.of_components + 1, of_mixture[:k])[1:]
        noise = of_mixture[k:].sum() if self.labels_noise else 0
        return weights / float(weights.sum() + noise)

    def cut(self, size: int | None) -> "Groups":
        """At another ``size``, the groups are the hierarchy's, with no refinement."""
        if size is None:
            return self
        self.hierarchy.cut(size)  # This refuses a size that the hierarchy does not have.
        return self if size == self.size else replace(self, size=size, skewed=None, shares=None)

    @cached_property
    def _background(self) -> NDArray[np.bool_]:
        """Whether each component, and last any noise component, is background."""
        background = self.of_components < 0
        if optional.has_noise(self.mixture.family):
            return np.append(background, not self.labels_noise)
        return background

    def _without(self, components: NDArray[np.bool_]) -> Predictor:
        """The mixture in which these components have the weight 0."""
        estimate = self.mixture.estimate
        roots = np.where(components, 0, estimate.roots)
        return replace(self.mixture, estimate=estimate._replace(roots=roots))

    @cached_property
    def foreground(self) -> Predictor:
        """The mixture without its background."""
        return self._without(self._background)

    @property
    def n_labels(self) -> int:
        """The number of groups, and one more for a noise component that is not background."""
        return self.size + 1 if self.labels_noise else self.size

    def _are_stray(self, values: Array) -> NDArray[np.bool_]:
        if self.stray_level is None:
            return np.zeros(len(values), bool)
        return self.foreground.log_density(completed(self.mixture, values)) < self.stray_level

    def _given_a_group(self, values: Array) -> Array:
        """Each row's probability of each label, given that it is not from the background."""
        family = self.mixture.family
        if self.skewed and isinstance(family, Elliptical):
            return self.skewed.responsibilities(family, values, self.mixture.n_threads)
        responsibilities = self.foreground.responsibilities(values)
        return summed_by_group(responsibilities, self.of_components)[:, : self.n_labels]

    def probabilities(self, values: Array) -> Array:
        """Each row's probability of each label, (n, n_labels).

        A stray row, or one from the background, is in no group. That says nothing about which group
        is nearest, so the probability of it is spread evenly over the groups.
        """
        shares = self._given_a_group(values)
        in_no_group = self._are_stray(values).astype(float)
        if self._background.any():
            in_no_group += self.mixture.responsibilities(values) @ self._background
        spread = in_no_group.clip(max=_MOST_SPREAD)[:, None]
        of_groups = shares[:, : self.size]  # This is a view, so ``shares`` changes with it.
        of_groups += spread * (of_groups.mean(axis=1, keepdims=True) - of_groups)
        return shares

    def labels(self, values: Array) -> Labels:
        """Each row's likeliest group. It is −1 for a stray row, and for noise that has a label."""
        labels = self._given_a_group(values).argmax(axis=1)
        return np.where((labels < self.size) & ~self._are_stray(values), labels, -1)

    def outlier_scores(self, values: Array) -> Array:
        """By how much each row's log density is below that of the fit's median row.

        The density leaves out the background and the minor groups, or their rows would look usual.
        """
        is_minor = np.isin(np.arange(len(self._background)), self.minor)
        usual = self._without(self._background | is_minor)
        return self.median_log_density - usual.log_density(completed(self.mixture, values))

    def each_row(
        self,
        work: Callable[["Groups", Array], NDArray[Any]],
        dataset: Dataset,
        columns: tuple[int, ...] = (),
        dtype: DTypeLike = float,
    ) -> NDArray[Any]:
        """One of the methods above on a whole data set, as ``Predictor.each_row``."""

        def on_block(mixture: Predictor, values: Array) -> NDArray[Any]:
            return work(replace(self, mixture=mixture), values)

        return self.mixture.each_row(on_block, dataset, columns, dtype)
