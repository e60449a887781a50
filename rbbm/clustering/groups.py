"""What fitted groups say of rows, of which there may be any number.

A row's probability of a group is the sum of its responsibilities for that group's components,
unless a refined model has replaced them. Background components belong to no group.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rbbm.clustering.hierarchy import Hierarchy, Labels, summed_by_group
from rbbm.clustering.skewed import Skewed
from rbbm.clustering.strays import are_far, completed
from rbbm.data.dataset import Dataset
from rbbm.families import optional
from rbbm.families.gaussian import Elliptical
from rbbm.kernels.checks import Array
from rbbm.mixture.prediction import Predictor

# At most this share of a row is spread evenly, so that the nearest group is still the likeliest.
_MOST_STRAY = 0.999


@dataclass(frozen=True, eq=False)
class Groups:
    """The fitted groups. They hold no row of the data, so they can be sent to Dask's workers."""

    mixture: Predictor
    hierarchy: Hierarchy
    size: int
    skewed: Skewed | None  # The refined model, if there is one.
    labels_noise: bool  # Whether the mixture's noise has the label −1. Otherwise it is background.
    median_log_density: float = 0  # That of the fit's rows, from which outlier scores are counted.

    @cached_property
    def of_components(self) -> Labels:
        return self.hierarchy.cut(self.size)

    @cached_property
    def weights(self) -> Array:
        """The groups' weights. They sum to one, less the weight of any noise that has a label."""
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
        return self if size == self.size else replace(self, size=size, skewed=None)

    @cached_property
    def _background(self) -> NDArray[np.bool_]:
        """Whether each component, and any noise, is background."""
        background = self.of_components < 0
        if optional.has_noise(self.mixture.family):
            return np.append(background, not self.labels_noise)
        return background

    @cached_property
    def _foreground(self) -> Predictor:
        """The mixture without its background."""
        estimate = self.mixture.estimate
        roots = np.where(self._background, 0, estimate.roots)
        return replace(self.mixture, estimate=estimate._replace(roots=roots))

    def _in_background(self, values: Array) -> Array:
        return np.asarray(self.mixture.responsibilities(values) @ self._background)

    @property
    def n_labels(self) -> int:
        """The groups, and any noise that has a label."""
        return self.size + 1 if self.labels_noise else self.size

    def probabilities(self, values: Array) -> Array:
        """Each row's probability of each label, (n, n_labels).

        To be background says nothing about a row's group, so that share is spread evenly.
        """
        family = self.mixture.family
        if self.skewed and isinstance(family, Elliptical):
            shares = self.skewed.responsibilities(family, values, self.mixture.n_threads)
        else:
            responsibilities = self._foreground.responsibilities(values)
            shares = summed_by_group(responsibilities, self.of_components)[:, : self.n_labels]
        if self._background.any():
            own, stray = shares[:, : self.size], self._in_background(values)
            own += stray.clip(max=_MOST_STRAY)[:, None] * (own.mean(axis=1, keepdims=True) - own)
        return shares

    def labels(self, values: Array) -> Labels:
        labels = self.probabilities(values).argmax(axis=1)
        return np.where(labels < self.size, labels, -1)

    def outlier_scores(self, values: Array) -> Array:
        """The background is left out, or it would make the stray rows look usual."""
        log_density = self._foreground.log_density(completed(self.mixture, values))
        return self.median_log_density - log_density

    def are_stray(self, values: Array) -> NDArray[np.bool_]:
        """Which rows of measurements are background, or far from all components."""
        values = completed(self.mixture, values)
        return are_far(self._foreground, values) | (self._in_background(values) > 0.5)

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
