"""``rbbm.MixtureClustering``: the groups in a table, as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from rbbm._estimator import all_or_nothing, require_fit
from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator
from rbbm.clustering.fitting import Clustering, fit_groups, group_mixture
from rbbm.clustering.groups import Groups
from rbbm.clustering.hierarchy import Labels
from rbbm.clustering.stability import stability
from rbbm.diagnostics import warn_of
from rbbm.estimators import saved, storage
from rbbm.estimators.automatic import resolved
from rbbm.estimators.base import Beside, Estimator
from rbbm.estimators.mixture import Mixture
from rbbm.families.names import FamilyLike
from rbbm.kernels.checks import Array, check_count
from rbbm.kernels.weights import Weights


class MixtureClustering(ClusterMixin, Estimator):  # type: ignore[misc]
    """The groups in a table, each made of one or more components of a mixture.

    A skewed, flat or curved group takes several Gaussian or t components. They are joined unless
    the rows thin out between them. The groups are then refined, if one skewed, heavy-tailed density
    for each suits the rows as well. In any other family each component is a group. The answer may
    be one group. It does not depend on the columns' units or on the order of the rows.

    X, the weights, ``trials``, ``exposure`` and ``stderr`` are as for ``Mixture``.

    Parameters
    ----------
    n_clusters : int or None
        None chooses the number of groups.
    family : str, Family, dict or None
        As for ``Mixture``. None is a Gaussian which, if it chooses ``n_components``, leaves out
        with a warning the columns that cannot help, and gives isolated rows to a uniform noise
        component, which counts as background.
    n_components, criterion, max_components, n_threads, progress
        As for ``Mixture``.
    random_state : int, Generator, RandomState or None
        For ``stability`` and ``mixture_.sample``.

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
        The most probable group of each row, or −1 for a stray row, which is far from every group.
        A family with ``noise=True`` labels all of its noise −1.
    n_clusters_ : int
    weights_ : array of shape (n_clusters_,)
        The groups' shares of the rows that are not stray. For measurements these are counted from
        ``labels_``, and in other families they are the components' weights.
    refined_ : bool
        Whether each group has a density of its own, which gives the labels and probabilities.
        Otherwise those are its components'. It never has if ``n_components``, a covariance model
        or a noise component was named.
    mixture_ : Mixture
        It takes the same X. It models the columns ``mixture_.family_.columns``.
    component_labels_ : array of shape (mixture_.n_components_,)
        The group of each component, or −1 for background: one that lies thinly between denser
        groups, or has too few rows. Its rows get about the same probability for every group, and
        the nearest one's label unless they are stray. After refinement, some of a component's rows
        may be in other groups.
    hierarchy_ : Hierarchy
        A tree of the components, with ``cut(n_clusters)`` and ``to_linkage()``.
    diagnostics_ : tuple of Diagnostic
        What the fit warned of, each with its ``kind`` and its ``columns``.

    References
    ----------
    Hennig, C. (2010). Methods for merging Gaussian mixture components. Advances in Data Analysis
    and Classification 4, 3–34.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> X = np.r_[rng.uniform(0, 1, (400, 2)), rng.uniform(2, 3, (200, 2))]
    >>> groups = rbbm.MixtureClustering().fit(X)
    >>> np.bincount(groups.labels_)
    array([400, 200])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        family: FamilyLike | None = None,
        n_components: int | None = None,
        criterion: str = "auto",
        max_components: int | None = None,
        random_state: RandomState = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.family = family
        self.n_components = n_components
        self.criterion = criterion
        self.max_components = max_components
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Beside = None,
        exposure: Beside = None,
        stderr: Beside = None,
    ) -> Self:
        """Fit a mixture to X, and group its components. ``y`` is ignored."""
        known = {"trials": trials, "exposure": exposure, "stderr": stderr}
        weights = Weights.given(sample_weight, survey_weight)
        dataset = self._training_data(X, y, weights, known)
        dataset, settings, left_out = resolved(dataset, self._settings)
        with progress_bar(self.progress, "Fitting") as report:
            found, _ = fit_groups(dataset, settings, self.n_clusters, report)
        self._hold(replace(found, diagnostics=left_out + found.diagnostics))
        warn_of(self.diagnostics_)
        return self

    @classmethod
    def from_mixture(
        cls,
        mixture: Mixture,
        X: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        n_clusters: int | None = None,
        **known: Beside,
    ) -> Self:
        """The groups of a fitted mixture's components, as the rows X show them."""
        fit, predictor, settings = mixture._fit, mixture._predictor, mixture._settings
        dataset = predictor.prepare(X, known, Weights.given(sample_weight, survey_weight))
        arguments = mixture.get_params(deep=False)
        del arguments["init"], arguments["membership"]
        model = cls(n_clusters, **arguments)
        model._hold(group_mixture(fit, dataset, settings, n_clusters))
        model.mixture_ = mixture
        return model

    def _hold(self, found: Clustering) -> Self:
        groups = found.groups
        self._result, self.labels_, self.diagnostics_ = found, found.labels, found.diagnostics
        self.mixture_ = Mixture._of(found.fit, found.settings, self._options)
        self.hierarchy_, self.component_labels_ = groups.hierarchy, groups.of_components
        self.n_clusters_, self.weights_ = groups.size, groups.weights
        self.refined_ = groups.skewed is not None
        self._record_columns(groups.mixture)
        return self

    def _groups(self, n_clusters: int | None = None) -> Groups:
        require_fit(self, "mixture_")
        groups = self._result.groups
        return replace(groups, mixture=self._own(groups.mixture)).cut(n_clusters)

    def predict_proba(
        self, X: ArrayLike, *, n_clusters: int | None = None, **known: Beside
    ) -> Array:
        """Each group's probability, shape (n_rows, n_clusters_), and a last column for any noise
        that the family names.

        ``n_clusters`` cuts the hierarchy at another number than the fit's, with no refinement.
        """
        groups = self._groups(n_clusters)
        dataset = groups.mixture.prepare(X, known)
        return groups.each_row(Groups.probabilities, dataset, (groups.n_labels,))

    def predict(self, X: ArrayLike, *, n_clusters: int | None = None, **known: Beside) -> Labels:
        """The most probable group of each row, shape (n_rows,). A stray row has −1."""
        groups = self._groups(n_clusters)
        return groups.each_row(Groups.labels, groups.mixture.prepare(X, known), dtype=np.intp)

    def fit_predict(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        **known: Beside,
    ) -> Labels:
        """``fit``, then its ``labels_``."""
        return self.fit(X, y, sample_weight, survey_weight=survey_weight, **known).labels_

    def outlier_score(self, X: ArrayLike, **known: Beside) -> Array:
        """log p(median row of the fit) − log p(x), shape (n_rows,). Greater is more unusual.

        p is the mixture without its background and its minor groups, which are far smaller than the
        usual one. So outliers that lie together score high too. Missing cells are imputed first.
        """
        groups = self._groups()
        return groups.each_row(Groups.outlier_scores, groups.mixture.prepare(X, known))

    def stability(
        self,
        X: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        n_resamples: int = 20,
        random_state: RandomState = None,
        **known: Beside,
    ) -> Array:
        """How well each group comes back under resampling, from 0 to 1, shape (n_clusters_,).

        The whole fit is repeated on the distinct rows of ``n_resamples`` bootstrap samples of X.
        A group's figure is its mean Jaccard index with the most similar group of each (Hennig
        2007). Above 0.85 it is very stable, and below 0.6 it is not to be trusted.
        """
        groups, count = self._groups(), check_count(n_resamples, "n_resamples")
        dataset = groups.mixture.prepare(X, known, Weights.given(sample_weight, survey_weight))
        labels = np.asarray(groups.each_row(Groups.labels, dataset, dtype=np.intp))
        dataset, settings, _ = resolved(dataset, self._settings)
        rng = generator(self.random_state if random_state is None else random_state)
        with progress_bar(self.progress, "Resampling", count) as report:
            return stability(
                dataset, labels, groups.size, settings, self.n_clusters, count, rng, report
            )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, for ``rbbm.load``. If that fails, an older file stays as it was.

        The file has each row's label, and reveals what that of the mixture does.
        """
        require_fit(self, "mixture_")
        state = saved.clustering_state(self._result, self._settings, self.n_clusters, self._options)
        storage.write(path, saved.CLUSTERING, state)

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state["settings"])._hold(saved.clustering_from(state))
