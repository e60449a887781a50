"""``rbbm.BinomialMixture``: a front to the binomial family, which takes its trials as y."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from rbbm._estimator import all_or_nothing, record_columns
from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator
from rbbm.data.dataset import Dataset, block_rows, prepare
from rbbm.data.table import Table, readable
from rbbm.diagnostics import CellError, InputError, Kind, warn_of
from rbbm.families.binomial import Binomial
from rbbm.families.counts import successes_and_trials
from rbbm.fitting import Settings, encode_for, fit_mixture
from rbbm.kernels.checks import Array, check_count, check_samples, check_shares
from rbbm.kernels.frames import as_pandas, is_pandas
from rbbm.kernels.labelled import matched_by_name
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Weights
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.result import MixtureFit


def _by_position(given: Any) -> Any:
    return given.reset_index(drop=True) if is_pandas(given) else as_pandas(given)


def counts_dataset(
    successes: ArrayLike, trials: Any, weights: Weights, n_threads: int | None
) -> Dataset:
    """Its rows are matched and named by their positions, whatever index a frame has."""
    X, known = _by_position(readable(successes, "successes")), {"trials": _by_position(trials)}
    return prepare(X, weights._replace(values=_by_position(weights.values)), known, n_threads)


def _complete_trials(table: Table) -> Array:
    """The trials of each cell. Unlike in ``Mixture``, no cell may be missing."""
    try:
        return successes_and_trials(table, complete=True)[1]
    except CellError as fault:
        cells = np.hstack([table.numbers(), table.beside("trials")])
        if ((cells >= 0) & (cells < np.inf)).all():
            raise
        # These are the words that scikit-learn's checks look for.
        reason = f"{fault.reason}. Negative values in data, NaN and inf are no counts"
        raise CellError(fault.place, reason, fault.column, fault.row) from None


def _range_of(trials: Iterable[Array]) -> Array:
    """The least and the most trials of each sample, in the rows that have any."""
    rows = np.vstack(list(trials))
    if not rows.all():
        rows = rows[rows.any(axis=1)]
    return np.array([rows.min(axis=0), rows.max(axis=0)]) if len(rows) else rows


def common_trials(dataset: Dataset) -> NDArray[np.int64] | None:
    """Checks every cell. Returns the trials, (1, d), if all rows that count have the same."""
    if dataset.is_small:
        trials = _complete_trials(dataset.whole.table)
        ends = _range_of([np.compress(dataset.whole.weights > 0, trials, axis=0)])
    else:
        size = block_rows(len(dataset.names))
        ends = dataset.reduce(
            lambda rows: _range_of([_complete_trials(rows.table)]), _range_of, size
        )
    return ends[:1].astype(np.int64) if len(ends) and (ends[0] == ends[1]).all() else None


class _OfCompleteCounts(Predictor):
    """A predictor that refuses a missing cell."""

    def values(self, table: Table) -> Array:
        _complete_trials(table)
        return super().values(table)


class BinomialMixture(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A mixture of binomials, fitted by maximum likelihood from many seeded starts.

    p(x) = Σ_k π_k Π_j Binomial(x_j | N_j, p_kj), where a row has x_j successes out of N_j trials
    in each of its samples j.

    In every method, ``successes`` has shape (n_rows,) or (n_rows, n_samples). ``trials`` is a
    number, or has shape (n_rows,), (1, n_samples) or that of ``successes``. Frames with the
    same column names are matched by name. The trials may stand in the place of ``y``, where
    cross-validation splits them with the rows. After the fit they default to ``trials_``.
    ``sample_weight`` counts repeats, as of a histogram. Large memory maps and Dask collections are
    read in blocks, as by ``Mixture``.

    Parameters
    ----------
    n_components : int
    trials : int or None
        The trials of every cell. With this, ``y`` is ignored, as a pipeline needs.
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

    Examples
    --------
    >>> import rbbm
    >>> model = rbbm.BinomialMixture(2).fit([1, 2, 3, 17, 18, 19], trials=20)
    >>> model.probabilities_.round(2).tolist()
    [0.1, 0.9]
    """

    __metadata_request__fit: ClassVar = {"trials": True, "successes": "$UNUSED$"}
    __metadata_request__score: ClassVar = __metadata_request__fit
    __metadata_request__predict: ClassVar = __metadata_request__fit
    __metadata_request__predict_proba: ClassVar = __metadata_request__fit

    def __init__(
        self,
        n_components: int = 1,
        *,
        trials: int | None = None,
        random_state: RandomState = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.trials = trials
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.categorical = True  # whole numbers
        return tags

    @classmethod
    def from_parameters(cls, probabilities: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """A model that predicts, scores and samples with these parameters, in the order given."""
        table, shares = _checked_parameters(probabilities, weights)
        model = cls(len(table))
        model.probabilities_ = table if np.ndim(probabilities) == 2 else table[:, 0]
        model.weights_, model.n_features_in_ = shares, table.shape[1]
        model.trials_ = model._labels = None
        return model

    def _trials(self, y: ArrayLike | None, trials: ArrayLike | None) -> ArrayLike | None:
        """The trials of the call, or else those of the constructor, or else y."""
        if trials is not None:
            return trials
        return y if self.trials is None else self.trials

    @all_or_nothing
    def fit(
        self,
        successes: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Find the most likely mixture. Warns if the data cannot identify it."""
        settings = Settings(Binomial(), check_count(self.n_components, "n_components")).checked()
        weights = Weights(sample_weight)
        dataset = counts_dataset(successes, self._trials(y, trials), weights, self.n_threads)
        common = common_trials(dataset)
        with progress_bar(self.progress, "Fitting", self.n_components) as report:
            fit = fit_mixture(encode_for(dataset, settings), settings, report)
        warn_of(each for each in fit.diagnostics if each.kind is not Kind.SPARE_COMPONENTS)
        return self._hold(fit, common, is_flat=dataset.X.ndim == 1)

    def _hold(self, fit: MixtureFit, common: NDArray[np.int64] | None, is_flat: bool) -> Self:
        table, names = fit.parameters["probability"], fit.predictor.names
        self.probabilities_ = table[:, 0] if is_flat else table
        self.weights_ = fit.weights
        self.log_likelihood_, self.converged_ = fit.log_likelihood, fit.converged
        self.trials_: Any = common
        self._labels: Any = names if fit.predictor.named else None
        record_columns(self, len(names), self._labels)
        return self

    def _predictor(self, names: tuple[Any, ...]) -> Predictor:
        """From the public attributes, which ``from_parameters`` sets too."""
        p, weights = _checked_parameters(self.probabilities_, self.weights_)
        # The family's parameters are the square roots of the chances of success and of failure.
        theta = np.sqrt(np.stack([p, 1 - p], axis=2)).reshape(len(p), -1)
        family = Binomial(learnt={"columns": names, "outcomes": [2] * len(names)})
        estimate, n_threads = Estimate(np.sqrt(weights), theta), check_threads(self.n_threads)
        return _OfCompleteCounts(family, estimate, names, False, n_threads=n_threads)

    def _dataset(
        self, successes: ArrayLike, trials: ArrayLike | None, weights: ArrayLike | None = None
    ) -> Dataset:
        check_is_fitted(self, "probabilities_")
        X, d = readable(successes, "successes"), self.n_features_in_
        if X.ndim == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
            X = matched_by_name(X, self._labels, "successes", "the fit")
        elif d > 1:
            raise InputError(f"Reshape your data: successes must have shape (n_rows, {d})")
        if trials is None and self.trials_ is None:
            raise InputError(
                "trials is needed, since the fit had no common number of them. In "
                "cross-validation, give them as y, as in search.fit(successes, trials), or enable "
                "scikit-learn's metadata routing"
            )
        trials = self.trials_ if trials is None else trials
        return counts_dataset(X, trials, Weights(weights), self.n_threads)

    def _each_row(
        self,
        work: Callable[[Predictor, Array], NDArray[Any]],
        successes: ArrayLike,
        trials: ArrayLike | None,
        dtype: DTypeLike = float,
    ) -> NDArray[Any]:
        dataset = self._dataset(successes, self._trials(None, trials))
        columns = self.weights_.shape if work is Predictor.responsibilities else ()
        return self._predictor(dataset.names).each_row(work, dataset, columns, dtype)

    def predict(self, successes: ArrayLike, trials: ArrayLike | None = None) -> NDArray[np.intp]:
        """The most probable component of each row, shape (n_rows,)."""
        return self._each_row(Predictor.labels, successes, trials, np.intp)

    def fit_predict(
        self,
        successes: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
    ) -> NDArray[np.intp]:
        """``fit``, then ``predict`` for the same rows."""
        trials = self._trials(y, trials)
        return self.fit(successes, None, sample_weight, trials=trials).predict(successes, trials)

    def predict_proba(self, successes: ArrayLike, trials: ArrayLike | None = None) -> Array:
        """The responsibilities, shape (n_rows, n_components). Without trials, the weights.

        A row that no component can produce goes to those that it contradicts in the fewest trials.
        """
        return self._each_row(Predictor.responsibilities, successes, trials)

    def score_samples(self, successes: ArrayLike, trials: ArrayLike | None = None) -> Array:
        """log p(x) for each row, shape (n_rows,); −∞ for one that no component can produce."""
        return self._each_row(Predictor.log_density, successes, trials)

    def score(
        self,
        successes: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
    ) -> float:
        """The mean log-likelihood of the rows that have trials."""
        dataset = self._dataset(successes, self._trials(y, trials), sample_weight)
        return self._predictor(dataset.names).score(dataset)

    def sample(
        self, n_samples: int = 1, trials: ArrayLike | None = None, random_state: RandomState = None
    ) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """The successes of ``n_samples`` new rows, and the component of each."""
        check_is_fitted(self, "probabilities_")
        p, weights = _checked_parameters(self.probabilities_, self.weights_)
        n, trials = check_count(n_samples, "n_samples"), self._trials(None, trials)
        names = self._labels or tuple(range(p.shape[1]))
        known = {"trials": self.trials_ if trials is None else trials}
        _, totals = successes_and_trials(Table([np.zeros(n)] * len(names), names, None, known))
        rng = generator(self.random_state if random_state is None else random_state)
        labels = rng.choice(len(weights), n, p=weights)
        successes = rng.binomial(totals.astype(np.int64), p[labels])
        return successes.reshape(n, *self.probabilities_.shape[1:]), labels


def _checked_parameters(probabilities: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array]:
    """The probabilities, (k, d), and the weights, (k,), which are equal unless they are given."""
    table = check_samples(probabilities, "probabilities").astype(float)
    if not (table.min() >= 0 and table.max() <= 1):
        raise ValueError("probabilities must lie between 0 and 1")
    shares = check_shares(weights, len(table), "weights")
    if shares is None:
        shares = np.full(len(table), 1 / len(table))
    return table, shares
