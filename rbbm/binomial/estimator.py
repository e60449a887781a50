"""A mixture of binomials as a scikit-learn estimator."""

import warnings
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator
from rbbm.binomial.counts import Counts, check_counts, collapse, log_coefficients
from rbbm.binomial.dimension import dimension, n_parameters
from rbbm.binomial.mixture import Binomials
from rbbm.binomial.search import Fit, best_fits
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import (
    Array,
    check_count,
    check_finite,
    check_samples,
    check_shares,
    check_weights,
)
from rbbm.kernels.threads import check_threads


def warn_if_unidentified(trials: Array, n_components: int) -> None:
    """Tell the caller's caller if many mixtures of this size give the same distribution."""
    k, d = n_components, trials.shape[1]
    if (known := dimension(trials, k)) < n_parameters(k, d):
        need = f" ({2 * k - 1} are needed in some row, but the most is {known})" * (d == 1)
        message = (
            f"the trials are too few to identify {k} components{need}: they determine {known} of "
            f"the {n_parameters(k, d)} parameters, so other mixtures may fit exactly as well"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)


class BinomialMixture(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A mixture of binomials, fitted by maximum likelihood with no restarts.

    p(x) = Σ_k π_k Π_j Binomial(x_j | N_j, p_kj), where a row has x_j successes out of N_j trials
    in each of its samples j.

    In every method, ``successes`` has shape (n_rows,) or (n_rows, n_samples). ``trials`` is a
    number, or has shape (n_rows,), (1, n_samples) or that of ``successes``. It stands where
    scikit-learn passes ``y``, so cross-validation splits it with the rows. After the fit it
    defaults to ``trials_``. ``sample_weight`` counts repeats, as of a histogram.

    Parameters
    ----------
    n_components : int
    random_state : int, Generator, RandomState or None
        For ``sample``. The fit is a function of the data.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    probabilities_ : array of shape (n_components,) or (n_components, n_samples)
        In rising order. They may be exactly 0 or 1.
    weights_ : array of shape (n_components,)
        Components that would not raise the likelihood come last, with weight 0.
    log_likelihood_ : float
        The total over the rows, with the binomial coefficients.
    trials_ : array of shape (1, n_samples) or None
        The trials, if all rows had the same.
    converged_ : bool
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        random_state: RandomState = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    @classmethod
    def from_parameters(cls, probabilities: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """A model that predicts, scores and samples with these parameters, in the order given."""
        mixture = _checked(probabilities, weights)
        model = cls(len(mixture.weights))
        model._set_mixture(mixture, np.ndim(probabilities), None)
        return model

    @serial_blas
    def fit(
        self,
        successes: ArrayLike,
        trials: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Find the most likely mixture. Warns if the trials are too few to identify it."""
        k = check_count(self.n_components, "n_components")
        counts = collapse(successes, trials, sample_weight)
        warn_if_unidentified(counts.trials, k)
        with progress_bar(self.progress, "Fitting", k) as report:
            for fit in islice(best_fits(counts, check_threads(self.n_threads)), k):
                report(f"log-likelihood {fit.log_likelihood:.3f}")
        return self._set_fit(fit, counts, successes)

    def _set_fit(self, fit: Fit, counts: Counts, successes: ArrayLike) -> Self:
        validate_data(self, successes, skip_check_array=True)  # records the names of the columns
        spare = self.n_components - len(fit.mixture.weights)
        mixture = Binomials(
            np.pad(fit.mixture.probabilities, ((0, spare), (0, 0)), "edge"),
            np.pad(fit.mixture.weights, (0, spare)),
        )
        common = counts.trials[:1].astype(np.int64)
        self._set_mixture(
            mixture, np.ndim(successes), common if (counts.trials == common).all() else None
        )
        self.log_likelihood_, self.converged_ = fit.log_likelihood, fit.converged
        if not fit.converged:
            message = f"the fit of {self.n_components} components stopped short of its maximum"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    def _set_mixture(self, mixture: Binomials, ndim: int, trials: NDArray[np.int64] | None) -> None:
        self.probabilities_ = mixture.probabilities if ndim == 2 else mixture.probabilities[:, 0]
        self.weights_, self.trials_ = mixture.weights, trials
        self.n_features_in_ = mixture.probabilities.shape[1]

    def _mixture(self) -> Binomials:
        check_is_fitted(self, "probabilities_")
        return _checked(self.probabilities_, self.weights_)

    def _per_row(
        self,
        output: Literal["log_density", "responsibilities", "labels"],
        successes: ArrayLike,
        trials: ArrayLike | None,
    ) -> NDArray[Any]:
        mixture = self._mixture()
        if np.ndim(successes) == 2:
            validate_data(self, successes, reset=False, skip_check_array=True)
        elif self.n_features_in_ > 1:
            raise ValueError(f"successes must have shape (n_rows, {self.n_features_in_})")
        rows = check_counts(successes, self.trials_ if trials is None else trials)
        out = mixture.per_row(output, *rows, check_threads(self.n_threads))
        if output == "log_density":
            out += log_coefficients(*rows)
            out[~rows[1].any(axis=1)] = 0  # and not the rounding error of the weights' sum
        return out

    def predict(self, successes: ArrayLike, trials: ArrayLike | None = None) -> NDArray[np.intp]:
        """The most probable component of each row, shape (n_rows,)."""
        return self._per_row("labels", successes, trials)

    def fit_predict(
        self,
        successes: ArrayLike,
        trials: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> NDArray[np.intp]:
        """``fit``, then ``predict`` for the same rows."""
        return self.fit(successes, trials, sample_weight).predict(successes, trials)

    def predict_proba(self, successes: ArrayLike, trials: ArrayLike | None = None) -> Array:
        """The responsibilities, shape (n_rows, n_components). Without trials, the weights.

        A row that no component can produce goes to those that it contradicts in the fewest trials.
        """
        return self._per_row("responsibilities", successes, trials)

    def score_samples(self, successes: ArrayLike, trials: ArrayLike | None = None) -> Array:
        """log p(x) for each row, shape (n_rows,); −∞ for one that no component can produce."""
        return self._per_row("log_density", successes, trials)

    def score(
        self,
        successes: ArrayLike,
        trials: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """The mean log-likelihood of the rows that have trials."""
        logs = self.score_samples(successes, trials)
        tried = check_counts(successes, self.trials_ if trials is None else trials)[1].any(axis=1)
        weights = tried.astype(float)
        if sample_weight is not None:
            weights *= check_weights(sample_weight, len(logs), "sample_weight")
        if not weights.any():
            raise ValueError("no row has any trials")
        return float(np.average(logs[weights > 0], weights=weights[weights > 0]))

    def sample(
        self, n_samples: int = 1, trials: ArrayLike | None = None, random_state: RandomState = None
    ) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """The successes of ``n_samples`` new rows, and the component of each."""
        mixture, n = self._mixture(), check_count(n_samples, "n_samples")
        blank = np.zeros((n, self.n_features_in_))
        _, totals = check_counts(blank, self.trials_ if trials is None else trials)
        rng = generator(self.random_state if random_state is None else random_state)
        labels = rng.choice(len(mixture.weights), n, p=mixture.weights)
        successes = rng.binomial(totals.astype(np.int64), mixture.probabilities[labels])
        return successes.reshape(n, *self.probabilities_.shape[1:]), labels


def _checked(probabilities: ArrayLike, weights: ArrayLike | None) -> Binomials:
    table = check_samples(probabilities, "probabilities").astype(float)
    check_finite(table, "probabilities")
    if table.min() < 0 or table.max() > 1:
        raise ValueError("probabilities must lie between 0 and 1")
    shares = check_shares(weights, len(table), "weights")
    return Binomials(table, np.full(len(table), 1 / len(table)) if shares is None else shares)
