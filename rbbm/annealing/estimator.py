"""The radial basis Boltzmann machine as a scikit-learn estimator."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rbbm._estimator import all_or_nothing, record_columns
from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator
from rbbm.annealing.fitting import RBBMFit, RBBMSettings, fit_rbbm
from rbbm.data.dataset import Dataset, prepare_numbers
from rbbm.diagnostics import InputError, warn_of
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres, check_count, check_mixture
from rbbm.kernels.criterion import distinct
from rbbm.kernels.frames import as_pandas, frame_labels, is_dask, is_pandas, refuse_dates
from rbbm.kernels.labelled import Labels, matched_by_name, refuse_masked
from rbbm.kernels.weights import Weights


class RBBM(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A mixture of spherical Gaussians that share one inverse temperature β = 1/(2σ²).

    p(x) = Σ_k π_k (β/π)^(d/2) exp(−β‖x − w_k‖²). Each term is a *kernel*. The fit is found by
    deterministic annealing: β starts low, where all kernels coincide, and rises step by step as
    they part. There are no random restarts.

    X may be a memory map or a Dask array or frame of any size; with Dask, predictions are lazy.
    A warning says when a constant column, a repeated value, a cap, fixed weights or groups that
    are not spheres have decided the result. A fit that fails leaves the estimator unfitted.

    Parameters
    ----------
    n_components : int or None
        The number of kernels, h. Kernels that coincide form one cluster, so there may be fewer
        clusters. None is the limit of large h, in which weights are free.
    beta : float, "nic", "cv" or "ml"
        A number gives the most likely mixture at that β. "nic" maximises the likelihood less the
        NIC, and "cv" cross-validates; both keep only clusters that gain more than their penalty.
        "ml" estimates β by maximum likelihood, and needs ``n_components``.
    equal_weights : bool
        Whether each of the ``n_components`` kernels has weight 1/h.
    init : "anneal", "samples" or array of shape (n_components, n_features)
        "samples" is the start of Akaho and Kappen: one kernel on each sample. It and an array of
        means lead to the nearest maximum, with no search.
    solver : "newton" or "em"
        Damped Newton steps, with accelerated EM for large models; or plain EM.
    tol : float
        The distance to the maximum at which to stop, in units of 1/√β.
    max_iter : int
        The most passes over the data in one climb to a maximum.
    cv : int
        The number of folds for ``beta="cv"``.
    random_state : int, Generator, RandomState or None
        For the folds of ``beta="cv"`` and for ``sample``. Nothing else is random.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.
    warm_start : bool
        Whether a further ``fit`` starts from the last one's clusters, and skips the annealing.

    Attributes
    ----------
    means_, weights_ : arrays of shape (n_clusters_, n_features) and (n_clusters_,)
        The distinct clusters, sorted by their means.
    multiplicities_ : array of shape (n_clusters_,) or None
        The kernels in each cluster, when weights are equal.
    beta_, n_clusters_, converged_
    log_likelihood_ : float
        The mean over the training samples.
    nic_, nic_with_weights_ : float
        The network information criterion Tr H⁻¹D over the means, and over the means and the
        weights. It is infinite where H is singular.
    gap_ : float
        No mixture of any size at ``beta_`` has a mean log-likelihood higher by more than this.
    gap_is_proven_ : bool
        True in up to three dimensions, unless X is too large to hold and its summary is coarse.
        Otherwise ``gap_`` is an estimate and may be too low.
    n_iter_ : int
        The passes over the data that the fit took, those for ``gap_`` and the NIC included.
    diagnostics_ : tuple of Diagnostic
        What the fit warned of, each with its ``kind`` and its ``columns``.

    References
    ----------
    Akaho, S. and Kappen, H. J. (2000). Nonmonotonic generalization bias of Gaussian mixture models.
    Neural Computation 12(6).
    Lindsay, B. G. (1983). The geometry of mixture likelihoods: a general theory. Annals of
    Statistics 11, 86–94.
    Rose, K., Gurewitz, E. and Fox, G. (1990). Statistical mechanics of phase transitions in
    clustering. Physical Review Letters 65, 945–948.

    Examples
    --------
    >>> import rbbm
    >>> X = [[-3.1], [-3.0], [-2.9], [2.9], [3.0], [3.1]]
    >>> rbbm.RBBM(beta=0.5).fit(X).means_.round(2).tolist()
    [[-3.0], [3.0]]
    """

    # scikit-learn's metadata routing hands the design weights to these methods without being asked.
    __metadata_request__fit: ClassVar = {"survey_weight": True}
    __metadata_request__score: ClassVar = {"survey_weight": True}

    _labels: Labels = None  # The names of the columns to which the means belong.

    def __init__(
        self,
        n_components: int | None = None,
        *,
        beta: float | Literal["nic", "cv", "ml"] = "nic",
        equal_weights: bool = True,
        init: Literal["anneal", "samples"] | ArrayLike = "anneal",
        solver: Literal["newton", "em"] = "newton",
        tol: float = 1e-8,
        max_iter: int = 10_000,
        cv: int = 5,
        random_state: RandomState = None,
        n_threads: int | None = None,
        progress: bool = False,
        warm_start: bool = False,
    ) -> None:
        self.n_components = n_components
        self.beta = beta
        self.equal_weights = equal_weights
        self.init = init
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cv = cv
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress
        self.warm_start = warm_start

    @classmethod
    def from_parameters(
        cls, means: ArrayLike, beta: float, weights: ArrayLike | None = None
    ) -> Self:
        """A model that predicts, scores and samples with these parameters, in the order given."""
        mixture = check_mixture(means, beta, weights)
        model = cls(len(mixture), beta=mixture.beta, equal_weights=weights is None)
        model._set_mixture(replace(mixture, means=mixture.means.copy()))
        model._set_labels(frame_labels(means))
        return model

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to X, of shape (n_samples, n_features).

        ``sample_weight`` counts repeats, and ``survey_weight`` holds design weights on any scale.
        """
        weights = Weights.given(sample_weight, survey_weight)
        previous = None
        if self.warm_start and hasattr(self, "means_"):
            previous = distinct(self._mixture())
        dataset = self._dataset(X, weights, reset=previous is None)
        settings = RBBMSettings(*(getattr(self, name) for name in RBBMSettings._fields))
        with progress_bar(self.progress, "Fitting") as report:
            fit = fit_rbbm(dataset, settings, previous, report)
        self._set_fit(fit)
        warn_of(self.diagnostics_)
        return self

    def _set_labels(self, labels: Labels) -> None:
        self._labels = labels
        record_columns(self, self.n_features_in_, labels)

    def _dataset(self, X: Any, weights: Weights, reset: bool) -> Dataset:
        """X with the model's columns. With ``reset``, the model takes its columns from X."""
        # scikit-learn's conversion would drop a mask, and turn dates into numbers.
        refuse_masked(X, "X")
        X = as_pandas(X)
        if is_pandas(X):
            refuse_dates(X, "X")
        if reset:
            self._labels = frame_labels(X)
        elif not hasattr(self, "feature_names_in_"):
            X = matched_by_name(X, self._labels, "X", "the model")
        dataset = prepare_numbers(self._checked_by_sklearn(X, reset), weights, self.n_threads)
        if self._labels is None:
            return dataset
        return replace(dataset, names=self._labels, named=True)

    def _checked_by_sklearn(self, X: Any, reset: bool) -> Any:
        """X as an array, after the checks of its shape and names that every estimator makes."""
        is_lazy = is_dask(X)
        if is_lazy:
            import pandas as pd

            from rbbm.kernels.distributed import as_dask_array

            labels, X = frame_labels(X), as_dask_array(X, "X")
            if labels:
                # scikit-learn finds no names in a Dask frame, so it gets an empty pandas frame.
                header = pd.DataFrame(columns=labels)
                validate_data(self, header, reset=reset, skip_check_array=True)
                return X
        if getattr(X, "shape", ())[:1] == (0,) or (isinstance(X, list) and not X):
            raise InputError("X is empty: it has 0 samples")
        # ``anneal`` takes one feature as a vector, so the model from its path must do so too.
        if not reset and self.n_features_in_ == 1 and np.ndim(X) == 1:
            X = X[:, None] if is_lazy else np.asarray(X)[:, None]
        if is_lazy and X.ndim != 2:
            raise InputError(f"X must have shape (n_samples, n_features), not {X.shape}")
        return validate_data(
            self, X, reset=reset, skip_check_array=is_lazy, ensure_all_finite=False
        )

    def _set_mixture(self, mixture: Spheres) -> None:
        self.means_, self.weights_, self.beta_ = mixture.means, mixture.weights, mixture.beta
        self.n_clusters_, self.n_features_in_ = mixture.means.shape

    def _set_fit(self, fit: RBBMFit) -> None:
        self._set_mixture(fit.mixture)
        self.multiplicities_ = fit.multiplicities
        self.log_likelihood_, self.converged_ = fit.log_likelihood, fit.converged
        self.nic_, self.nic_with_weights_ = fit.nic, fit.nic_with_weights
        self.gap_, self.gap_is_proven_ = fit.gap, fit.gap_is_proven
        self.n_iter_, self.diagnostics_ = fit.n_passes, fit.diagnostics

    def _mixture(self) -> Spheres:
        check_is_fitted(self, "means_")
        return check_mixture(self.means_, self.beta_, self.weights_)

    def _per_sample(
        self, output: Literal["log_density", "responsibilities", "labels"], X: ArrayLike
    ) -> NDArray[Any]:
        mixture = self._mixture()
        source = self._dataset(X, Weights(), reset=False).source
        return passes.per_sample(output, source, mixture)

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """The most probable cluster of each sample, shape (n_samples,)."""
        return self._per_sample("labels", X)

    def fit_predict(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
    ) -> NDArray[np.intp]:
        """``fit``, then ``predict`` for the same samples."""
        return self.fit(X, y, sample_weight, survey_weight=survey_weight).predict(X)

    def predict_proba(self, X: ArrayLike) -> Array:
        """The responsibilities, shape (n_samples, n_clusters_)."""
        return self._per_sample("responsibilities", X)

    def score_samples(self, X: ArrayLike) -> Array:
        """log p(x) for each sample, shape (n_samples,)."""
        return self._per_sample("log_density", X)

    def score(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
    ) -> float:
        """The mean log-likelihood."""
        mixture, weights = self._mixture(), Weights.given(sample_weight, survey_weight)
        source = self._dataset(X, weights, reset=False).source
        return passes.first_order(source, mixture).log_likelihood

    def sample(
        self, n_samples: int = 1, random_state: RandomState = None
    ) -> tuple[Array, NDArray[np.intp]]:
        """Draws from the model, (n_samples, n_features), and the cluster of each."""
        mixture = self._mixture()
        rng = generator(self.random_state if random_state is None else random_state)
        labels = rng.choice(len(mixture), check_count(n_samples, "n_samples"), p=mixture.weights)
        noise = rng.normal(size=(n_samples, self.n_features_in_)) / math.sqrt(2 * mixture.beta)
        return mixture.means[labels] + noise, labels
