"""Groups made of a mixture's components, and what they say of rows."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rbbm._estimator import all_or_nothing, require_fit, settings_of
from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator, seed_of
from rbbm.clustering.fitting import grouped, mixture_for, screened
from rbbm.clustering.groups import Groups
from rbbm.clustering.hierarchy import Hierarchy, Labels
from rbbm.clustering.rows import Rows, rows_of
from rbbm.clustering.skewed import Skewed
from rbbm.clustering.stability import best_jaccard, thinned
from rbbm.families.base import Family
from rbbm.families.gaussian import Gaussian
from rbbm.families.product import family_of
from rbbm.kernels.checks import Array, check_count, check_weights
from rbbm.kernels.frames import as_pandas
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Weights, WeightSums
from rbbm.mixture import storage
from rbbm.mixture.model import Known, MixtureModel, refuse_unnamed
from rbbm.mixture.prediction import Predictor


class ClusteringModel:
    """All of ``rbbm.MixtureClustering`` but scikit-learn's conventions, as ``MixtureModel`` is."""

    _FORMAT = "rbbm.clustering"
    _MIXTURE: ClassVar[type[MixtureModel]] = MixtureModel

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        family: Family | str | Mapping[Any, Family | str] | None = None,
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

    def _checked_sizes(self) -> list[str]:
        """Returns a remark if the number of components must be raised."""
        if self.n_clusters is None:
            return []
        wanted = check_count(self.n_clusters, "n_clusters")
        if (most := self.max_components) and check_count(most, "max_components") < wanted:
            raise ValueError(f"n_clusters is {wanted}, which is more than max_components, {most}")
        if (k := self.n_components) and check_count(k, "n_components") < wanted:
            return [f"{wanted} groups need {wanted} components, so the fit has those, not {k}"]
        return []

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Known = None,
        exposure: Known = None,
        stderr: Known = None,
    ) -> Self:
        """Fit a mixture to X, and group its components. ``y`` is ignored."""
        refuse_unnamed(X, y)
        known = {"trials": trials, "exposure": exposure, "stderr": stderr}
        remarks = self._fit(X, Weights.given(sample_weight, survey_weight), known)
        self.mixture_._warn(remarks)
        return self

    def _fit(self, X: ArrayLike, weights: Weights, known: Mapping[str, Known]) -> list[str]:
        """Returns the remarks on the fit, and leaves it to the caller to warn of them."""
        X, remarks, settings = as_pandas(X), self._checked_sizes(), settings_of(self)
        wanted = settings.pop("n_clusters")
        mixture = self._MIXTURE(**settings)
        rows = rows_of(X, weights, known, self._n_threads)
        families = [family_of(self.family or "gaussian")]
        if all(given is None for given in (self.family, self.n_components, *known.values())):
            screening = screened(rows)
            families = [*screening.families]
            remarks += screening.remarks
        of_last_fit: list[str] = []

        def fit(family: Family, size: int | None) -> Predictor:
            mixture.family, mixture.n_components = family, size
            of_last_fit[:] = mixture._fit(X, weights, known)
            return mixture._predictor()

        mixture_for(fit, families, self.n_components, wanted, rows)
        usual = Gaussian(noise=True) if mixture.family_.has_noise else "gaussian"
        mixture.family = self.family or usual
        self._group(mixture, X, rows, known)
        return remarks + of_last_fit

    @classmethod
    def from_mixture(
        cls,
        mixture: MixtureModel,
        X: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        n_clusters: int | None = None,
        **known: Known,
    ) -> Self:
        """The groups of a fitted mixture's components, as the rows X show them."""
        predictor = mixture._predictor()
        groups = cls(n_clusters, **settings_of(mixture))
        X, weights = as_pandas(X), Weights.given(sample_weight, survey_weight)
        rows = rows_of(X, weights, known, groups._n_threads)
        return groups._group(mixture, X, rows.named(predictor._matched(X, rows.table.names)), known)

    @property
    def _n_threads(self) -> int | None:
        return check_threads(self.n_threads)

    @property
    def _labels_noise(self) -> bool:
        return family_of(self.family or "gaussian").has_noise

    def _group(
        self, mixture: MixtureModel, X: ArrayLike, rows: Rows, known: Mapping[str, Known]
    ) -> Self:
        shape = family_of(self.family or "gaussian").elliptical
        is_free = bool(shape and not (shape.covariance or shape.noise or self.n_components))
        found = grouped(mixture._predictor(), rows, self.n_clusters, is_free, self._labels_noise)
        self._set_fit(mixture, found, np.asarray(found.labels(X, known)))
        return self

    def _set_fit(self, mixture: MixtureModel, found: Groups, labels: Labels) -> None:
        self.mixture_, self._found, self.labels_ = mixture, found, labels
        self.hierarchy_, self.component_labels_ = found.hierarchy, found.of_components
        self.n_clusters_, self.weights_ = found.size, found.weights
        self.refined_, self.n_features_in_ = found.skewed is not None, mixture.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(mixture, "feature_names_in_"):
            self.feature_names_in_ = mixture.feature_names_in_

    def _groups(self, n_clusters: int | None = None) -> Groups:
        require_fit(self, "mixture_")
        own = replace(self._found.mixture, n_threads=self._n_threads, owner=type(self).__name__)
        return replace(self._found, mixture=own).cut(n_clusters)

    def predict_proba(
        self, X: ArrayLike, *, n_clusters: int | None = None, **known: Known
    ) -> Array:
        """Each group's probability, shape (n_rows, n_clusters_), and a last column for any noise
        that the family names.

        ``n_clusters`` cuts the hierarchy at another number than the fit's, with no refinement.
        """
        return self._groups(n_clusters).probabilities(X, known)

    def predict(self, X: ArrayLike, *, n_clusters: int | None = None, **known: Known) -> Labels:
        """The most probable group of each row, shape (n_rows,). Noise that is named is −1."""
        return self._groups(n_clusters).labels(X, known)

    def fit_predict(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        **known: Known,
    ) -> Labels:
        """``fit``, then its ``labels_``."""
        return self.fit(X, y, sample_weight, survey_weight=survey_weight, **known).labels_

    def outlier_score(self, X: ArrayLike, **known: Known) -> Array:
        """log p(median row of the fit) − log p(x), shape (n_rows,). Greater is more unusual.

        p is the mixture without its background. Missing measurements are imputed first.
        """
        return self._groups().outlier_scores(X, known)

    def stability(
        self,
        X: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        n_resamples: int = 20,
        random_state: RandomState = None,
        **known: Known,
    ) -> Array:
        """How well each group comes back under resampling, from 0 to 1, shape (n_clusters_,).

        The whole fit is repeated on the distinct rows of ``n_resamples`` bootstrap samples of X.
        A group's figure is its mean Jaccard index with the most similar group of each (Hennig
        2007). Above 0.85 it is very stable, and below 0.6 it is not to be trusted.
        """
        labels = np.asarray(self.predict(X, n_clusters=None, **known))
        given, weights = Weights.given(sample_weight, survey_weight), np.ones(len(labels))
        if given.values is not None:
            weights = check_weights(given.values, len(labels), given.name)
        given.meaning(WeightSums.of(weights)).require_size("resampling")
        rng = generator(self.random_state if random_state is None else random_state)
        again, indices = ClusteringModel(**settings_of(self)), []
        again.progress = False
        n_resamples = check_count(n_resamples, "n_resamples")
        with progress_bar(self.progress, "Resampling", n_resamples) as report:
            for done in range(n_resamples):
                again._fit(X, thinned(weights, given.is_survey, rng), known)
                indices.append(best_jaccard(labels, self.n_clusters_, again.labels_, weights))
                report(f"{done + 1} of {n_resamples}")
        return np.asarray(np.mean(indices, axis=0))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, for ``rbbm.load``. If that fails, an older file stays as it was.

        The file has each row's label, and reveals what that of the mixture does.
        """
        storage.write(path, self._FORMAT, self._state())

    def _state(self) -> dict[str, Any]:
        require_fit(self, "mixture_")
        return {
            "settings": settings_of(self) | {"random_state": seed_of(self.random_state)},
            "mixture": self.mixture_._state(),
            "merges": self.hierarchy_.merges,
            "heights": self.hierarchy_.heights,
            "background": self.hierarchy_.background,
            "n_clusters": self.n_clusters_,
            "labels": self.labels_,
            "median_log_density": self._found.typical,
            "refinement": self._found.skewed and self._found.skewed._asdict(),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        groups, mixture = cls(**state["settings"]), cls._MIXTURE._from_state(state["mixture"])
        hierarchy, k = (
            Hierarchy(state["merges"], state["heights"], state["background"]),
            mixture.n_components_,
        )
        if sorted(hierarchy.merges.ravel()) != list(range(2 * k - 2)):
            raise ValueError("it is damaged, since its hierarchy is no tree of its components")
        skewed = Skewed(**fields) if (fields := state.get("refinement")) else None
        about = state["n_clusters"], skewed, groups._labels_noise, state["median_log_density"]
        groups._set_fit(mixture, Groups(mixture._predictor(), hierarchy, *about), state["labels"])
        return groups
