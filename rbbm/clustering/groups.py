"""What fitted groups say of rows, of which there may be any number."""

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

_MOST_STRAY = 0.999  # of a row's probability, so that the nearest group is still the likeliest


@dataclass(frozen=True, eq=False)
class Groups:
    """It holds no row of the data, so it can be sent to Dask's workers."""

    mixture: Predictor
    hierarchy: Hierarchy
    size: int
    skewed: Skewed | None
    labels_noise: bool  # whether the mixture's noise has the label −1, or is background
    typical: float = 0  # the log density of the fit's median row

    @cached_property
    def of_components(self) -> Labels:
        return self.hierarchy.cut(self.size)

    @cached_property
    def weights(self) -> Array:
        k, all_weights = len(self.of_components), self.mixture.estimate.weights
        summed = np.bincount(self.of_components + 1, all_weights[:k])[1:]
        weights = self.skewed.weights if self.skewed else summed
        return weights / float(weights.sum() + all_weights[k:].sum() * self.labels_noise)

    def cut(self, size: int | None) -> "Groups":
        """At another ``size``, the groups are the hierarchy's, with no refinement."""
        if size is None:
            return self
        self.hierarchy.cut(size)
        return self if size == self.size else replace(self, size=size, skewed=None)

    @cached_property
    def _background(self) -> NDArray[np.bool_]:
        """Of the components, and of any noise."""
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
        return self.size + self.labels_noise

    def probabilities(self, values: Array) -> Array:
        """To be background says nothing about a row's group."""
        if self.skewed and isinstance(family := self.mixture.family, Elliptical):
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
        return self.typical - self._foreground.log_density(completed(self.mixture, values))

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
