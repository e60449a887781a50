"""The radial basis Boltzmann machine as a scikit-learn estimator."""

import math
from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from rbbm._estimator import all_or_nothing, warn_caller
from rbbm._progress import Report, progress_bar
from rbbm._random import RandomState, generator
from rbbm.annealing import temperature
from rbbm.annealing.allocation import apportioned, kernel_counts
from rbbm.annealing.cautions import Terms, cautions
from rbbm.annealing.clusters import in_order
from rbbm.annealing.complexity import MAX_GROUP_PARAMETERS, fitted_nic
from rbbm.annealing.cross_validation import cross_validated_beta
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search, new_search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.stream import load
from rbbm.annealing.stream_gap import gap_is_proven
from rbbm.annealing.summary import Surrogates
from rbbm.annealing.wide import narrowed
from rbbm.kernels import passes
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, Spheres, check_count, check_mixture, check_positive
from rbbm.kernels.criterion import distinct
from rbbm.kernels.frames import as_pandas, frame_labels, is_dask, is_pandas, refuse_dates
from rbbm.kernels.labelled import Labels, matched_by_name, refuse_masked
from rbbm.kernels.sources import check_source, weighted_source
from rbbm.kernels.weights import Weights


def warn_about(beta: float, converged: bool, nic: float) -> None:
    """Say what is wrong with the numbers of a fit, if anything is."""
    if not converged:
        message = f"the fit at beta = {beta:.6g} did not converge: raise max_iter or tol"
        warn_caller(message, ConvergenceWarning)
    elif math.isinf(nic):
        warn_caller(f"H is singular at beta = {beta:.6g}, so the NIC is given as infinity")
    if math.isnan(nic):
        warn_caller(
            f"the NIC at beta = {beta:.6g} is not computed: clusters that overlap have more "
            f"than {MAX_GROUP_PARAMETERS:,} parameters"
        )


class RBBM(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A mixture of spherical Gaussians that share one inverse temperature β = 1/(2σ²).

    p(x) = Σ_k π_k (β/π)^(d/2) exp(−β‖x − w_k‖²). The fit is found by annealing, with no restarts.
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
        NIC, and "cv" cross-validates; both keep only clusters that pay for themselves. "ml"
        estimates β by maximum likelihood, and needs ``n_components``.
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
        Tr H⁻¹D over the means, and over means and weights. Infinite where H is singular.
    gap_ : float
        No mixture of any size at ``beta_`` has a mean log-likelihood higher by more than this.
    gap_is_proven_ : bool
        True in up to three dimensions, unless X is too large to hold and its summary is coarse.
        Otherwise ``gap_`` is an estimate and may be too low.
    n_iter_ : int
        The passes over the data that the fit took, those for ``gap_`` and the NIC included.

    Examples
    --------
    >>> import rbbm
    >>> X = [[-3.1], [-3.0], [-2.9], [2.9], [3.0], [3.1]]
    >>> rbbm.RBBM(beta=0.5).fit(X).means_.round(2).tolist()
    [[-3.0], [3.0]]
    """

    _labels: Labels = None  # of the columns that the means belong to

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

    @classmethod
    def _from_fit(cls, search: Search, fit: SphericalFit, gap: float, labels: Labels) -> Self:
        model = cls(
            search.n_components,
            beta="nic" if search.parsimonious else fit.beta,
            equal_weights=search.n_components is None or not search.solver.free_weights,
            n_threads=search.data.n_threads,
        )
        model._set_fit(search, fit, gap)
        model._set_labels(labels)
        return model

    @all_or_nothing
    @serial_blas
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
        last = distinct(self._mixture()) if self.warm_start and hasattr(self, "means_") else None
        init = self.init if isinstance(self.init, str) else None
        samples = self._validated(X, reset=last is None)
        data, meaning = load(samples, weights, self.n_threads, hold=init == "samples")
        if self.beta in ("nic", "cv"):
            meaning.require_size("the choice of beta")
        # Means that the user gives may lie outside the span of the rows.
        surrogates = Surrogates(narrowed(data) if init else data)
        last = last and surrogates.data.to_search_coordinates(last)
        search = self._search(surrogates.data)
        with progress_bar(self.progress, "Fitting") as report:
            if init == "anneal":
                fit, gap = surrogates.proven(
                    search, self._annealed(surrogates, search, last, report)
                )
            else:
                search, fit = self._climbed(search, last)
                gap = surrogates.proven(search, fit)[1]
        self._set_fit(search, fit, gap)
        warn_about(self.beta_, self.converged_, self.nic_)
        terms = Terms(self._labels)
        for message in cautions(search, self._mixture(), isinstance(self.beta, str), terms):
            warn_caller(message)
        return self

    def _set_labels(self, labels: Labels) -> None:
        """scikit-learn records names, and checks them later, only if all of them are strings."""
        self._labels = labels
        if labels and all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, object)

    def _validated(self, X: Any, reset: bool) -> Array:
        refuse_masked(X, "X")
        if is_pandas(X := as_pandas(X)):
            refuse_dates(X, "X")
        if reset:
            self._labels = frame_labels(X)
        elif not hasattr(self, "feature_names_in_"):
            X = matched_by_name(X, self._labels, "X", "the model")
        if lazy := is_dask(X):
            import pandas as pd

            from rbbm.kernels.distributed import as_dask_array

            labels, X = frame_labels(X), as_dask_array(X, "X")
            if labels:  # scikit-learn finds no names in a Dask frame
                validate_data(
                    self, pd.DataFrame(columns=labels), reset=reset, skip_check_array=True
                )
                return cast(Array, X)
        if getattr(X, "shape", ())[:1] == (0,) or (isinstance(X, list) and not X):
            raise ValueError("X is empty: it has 0 samples")
        if not reset and self.n_features_in_ == 1 and np.ndim(X) == 1:  # as ``anneal`` takes it
            X = (X if lazy else np.asarray(X))[:, None]
        if lazy and X.ndim != 2:
            raise ValueError(f"X must have shape (n_samples, n_features), not {X.shape}")
        samples: Array = validate_data(
            self, X, reset=reset, skip_check_array=lazy, ensure_all_finite=False
        )
        return samples

    def _search(self, data: SearchData) -> Search:
        if not isinstance(self.beta, str):
            check_positive(self.beta, "beta")
        elif self.beta not in ("nic", "cv", "ml"):
            raise ValueError(
                f'beta must be a positive number, "nic", "cv" or "ml", not {self.beta!r}'
            )
        if self.solver not in ("newton", "em"):
            raise ValueError(f'solver must be "newton" or "em", not {self.solver!r}')
        search = new_search(data, self.n_components, self.equal_weights, self.beta in ("nic", "cv"))
        solver = replace(
            search.solver,
            plain_em=self.solver == "em",
            tol=check_positive(self.tol, "tol"),
            max_iter=check_count(self.max_iter, "max_iter"),
        )
        return replace(search, solver=solver)

    def _annealed(
        self, surrogates: Surrogates, search: Search, last: Spheres | None, report: Report
    ) -> SphericalFit:
        beta = None if isinstance(self.beta, str) else float(self.beta)
        if self.beta == "ml":
            _check_bounded(search)
        if self.beta == "cv":
            if check_count(self.cv, "cv") < 2:
                raise ValueError("cv must be at least 2")
            held = search.on(search.data.held)
            beta = cross_validated_beta(held, self.cv, generator(self.random_state), report)

        def job(rough: Search) -> SphericalFit:
            if last is not None:
                fit = rough.best(_restart(rough, last, beta or last.beta))
                return fit if beta else temperature.tuned(rough, fit, report)
            if beta:
                return temperature.fit_at(rough, beta, report)
            return temperature.choose(rough, temperature.explore(rough, report), report)

        return surrogates.fitted(search, job, beta is None, report)

    def _climbed(self, search: Search, last: Spheres | None) -> tuple[Search, SphericalFit]:
        """The maximum nearest to ``init`` or to ``last``, and the search to which it belongs."""
        data = search.data
        if self.beta in ("nic", "cv"):
            raise ValueError(f'beta={self.beta!r} needs init="anneal": give beta as a number')
        beta = data.critical_beta if self.beta == "ml" else float(self.beta)
        if not isinstance(self.init, str):
            try:
                init = matched_by_name(self.init, self._labels, "it", "X")
                start = check_mixture(init, beta, None, data.d)
            except ValueError as error:
                raise ValueError(f"init is not a valid array of means: {error}") from None
            h = len(start)
        elif self.init == "samples":
            start = Spheres(data.X, data.shares, beta)
            h = round(data.n) if data.is_sample else len(data.X)
        else:
            raise ValueError(f'init must be "anneal", "samples" or an array, not {self.init!r}')
        if self.n_components not in (None, h):
            raise ValueError(f"init gives {h} kernels, but n_components is {self.n_components}")
        search = replace(
            search,
            solver=replace(search.solver, free_weights=not self.equal_weights),
            n_components=h,
        )
        start = distinct(start) if last is None else _restart(search, last, beta)
        if self.beta != "ml":
            return search, search.nearest(start)
        _check_bounded(search)
        start = temperature.with_nearest_mean_beta(data, start)
        return search, temperature.fit_beta(search, search.nearest(start))

    def _set_mixture(self, mixture: Spheres) -> None:
        self.means_, self.weights_, self.beta_ = mixture.means, mixture.weights, mixture.beta
        self.n_clusters_, self.n_features_in_ = mixture.means.shape

    def _set_fit(self, search: Search, fit: SphericalFit, gap: float) -> None:
        data, mixture = search.data, in_order(search.data.to_user_coordinates(fit.mixture))
        self._set_mixture(mixture)
        self.multiplicities_ = None
        if not search.solver.free_weights and search.n_components:
            counts = kernel_counts(mixture, search.n_components)
            if np.allclose(counts, mixture.weights * search.n_components):  # not for a quadrature
                self.multiplicities_ = counts.astype(int)
        self.log_likelihood_, self.converged_ = fit.log_likelihood, fit.converged
        self.nic_ = fitted_nic(data, fit, count_weights=False)
        self.nic_with_weights_ = fitted_nic(data, fit, count_weights=True)
        self.gap_, self.gap_is_proven_ = gap, gap_is_proven(data, fit.beta)
        self.n_iter_ = data.n_passes

    def _mixture(self) -> Spheres:
        check_is_fitted(self, "means_")
        return check_mixture(self.means_, self.beta_, self.weights_)

    def _per_sample(
        self, output: Literal["log_density", "responsibilities", "labels"], X: ArrayLike
    ) -> NDArray[Any]:
        mixture = self._mixture()
        source = check_source(self._validated(X, reset=False), None, self.n_threads)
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
        source = weighted_source(self._validated(X, reset=False), weights, self.n_threads)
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


def _restart(search: Search, last: Spheres, beta: float) -> Spheres:
    """The clusters of the last fit, as a start for this search."""
    h, start = search.n_components, replace(last, beta=beta)
    if h is not None and len(last) > h:
        raise ValueError(f"warm_start has {len(last)} clusters, but n_components is {h}")
    return start if h is None or search.solver.free_weights else apportioned(start, h)


def _check_bounded(search: Search) -> None:
    rows = search.data.source.shape[0]
    if search.n_components is None:
        raise ValueError(
            'beta="ml" needs n_components: with any number, the likelihood is unbounded'
        )
    if search.n_components >= rows:
        raise ValueError(
            f'beta="ml" needs n_components below the number of distinct samples, but X has '
            f"{rows} sample{'s' * (rows > 1)}: the likelihood is unbounded"
        )
