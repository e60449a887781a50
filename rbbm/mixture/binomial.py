"""A mixture of binomials as a scikit-learn estimator."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from rbbm._estimator import all_or_nothing, column_labels, matched_by_name, warn_caller
from rbbm._progress import Report, progress_bar
from rbbm._random import RandomState, generator
from rbbm.families.binomial import Binomial
from rbbm.families.counts import paired, successes_and_trials
from rbbm.families.table import Table, table_of
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_count, check_samples, check_shares, check_weights
from rbbm.kernels.frames import as_pandas, is_pandas
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Weights
from rbbm.mixture import limits
from rbbm.mixture.blocks import Blocks, Part, added, block_rows, is_divisible, is_flat
from rbbm.mixture.likelihood import Likelihood, Output, Point, per_row
from rbbm.mixture.refinement import of_stream
from rbbm.mixture.sample import RowWeights, Sample, sample_of
from rbbm.mixture.search import best_fits
from rbbm.mixture.stream import Stream
from rbbm.mixture.survey import load, many_rows


def _counts(table: Table) -> tuple[Array, Array]:
    """The successes and the trials, of which none may be missing."""
    try:
        return successes_and_trials(table, complete=True)
    except ValueError as error:
        if str(error).endswith(("negative", "missing")) or ", inf," in str(error):
            # In the words that scikit-learn's checks look for.
            error.args = (f"{error}. Negative values in data, NaN and inf are no counts",)
        raise


def _whole_table(successes: ArrayLike, trials: ArrayLike | None) -> Table:
    return replace(table_of(successes, "successes", trials=trials), index=None)  # by position


def _by_position(given: Any) -> Any:
    return given.reset_index(drop=True) if is_pandas(given) else as_pandas(given)


def binomial_sample(X: ArrayLike, trials: ArrayLike | None, weights: ArrayLike | None) -> Sample:
    limits.check_columns(len((table := _whole_table(X, trials)).names))
    _counts(table)
    return sample_of(Binomial(), table, RowWeights.of(Weights(weights), table))


def _range_of(trials: Iterable[Array]) -> Array:
    """The least and the most trials of each sample, in the rows that have any."""
    rows = np.vstack(list(trials))
    rows = rows[rows.any(axis=1)]
    return np.array([rows.min(axis=0), rows.max(axis=0)]) if len(rows) else rows


def _trials_of(sample: Sample) -> Array:
    return np.asarray(sample.values[:, ::2] + sample.values[:, 1::2])


def _loaded(
    successes: ArrayLike, trials: ArrayLike | None, weights: ArrayLike | None, n_threads: int | None
) -> tuple[Sample | Stream, Array]:
    """The checked rows, and some of their trials, among which are the least and the most."""
    X, known = _by_position(successes), {"trials": _by_position(trials)}
    if (blocks := many_rows(X, Weights(_by_position(weights)), known, n_threads)) is None:
        return (sample := binomial_sample(successes, trials, weights)), _trials_of(sample)
    size = block_rows(len(blocks.names))
    ends = blocks.reduce(lambda part: _range_of([_counts(part.table)[1]]), _range_of, size)
    data = load(Binomial(), X, Weights(_by_position(weights)), known, n_threads)
    return data if isinstance(data, Stream) else data.sample, ends


def _maximum(data: Sample | Stream, k: int, n_threads: int | None, report: Report) -> Point:
    """Of k components, or of fewer if more add nothing."""
    limits.check_numbers(data.family, k)
    sample = data.sample(data.drawn, data.n) if isinstance(data, Stream) else data
    if reason := sample.unidentified(k):
        warn_caller(reason)
    if isinstance(data, Stream):
        return of_stream(data, k, None, "bic", report).best.point
    for point in islice(best_fits(Likelihood(data.family, data, n_threads)), k):
        report(f"{len(point.theta)} components")
    return point


def _per_row(output: Output, point: Point, n_threads: int | None, table: Table) -> NDArray[Any]:
    hits, trials = _counts(table)
    family = Binomial(learnt={"outcomes": [2] * len(table.names)})
    return per_row(output, family, paired(hits, trials - hits), point, n_threads)


def _score_sums(point: Point, n_threads: int | None, table: Table, weights: Array) -> list[Any]:
    logs = _per_row("log_density", point, n_threads, table)
    used = table.beside("trials").any(axis=1) & (weights > 0)
    return [(logs[used] * weights[used]).sum(), weights[used].sum()]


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
        table, shares = _checked(probabilities, weights)
        model = cls(len(table))
        model.probabilities_ = table if np.ndim(probabilities) == 2 else table[:, 0]
        model.weights_, model.n_features_in_ = shares, table.shape[1]
        model.trials_ = model._labels = None
        return model

    def _trials(self, y: ArrayLike | None, trials: ArrayLike | None) -> ArrayLike | None:
        return next((given for given in (trials, self.trials, y) if given is not None), None)

    @all_or_nothing
    @serial_blas
    def fit(
        self,
        successes: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Find the most likely mixture. Warns if the data cannot identify it."""
        limits.check_components(k := check_count(self.n_components, "n_components"))
        n_threads = check_threads(self.n_threads)
        data, totals = _loaded(successes, self._trials(y, trials), sample_weight, n_threads)
        with progress_bar(self.progress, "Fitting", k) as report:
            point = _maximum(data, k, n_threads, report)
        return self._set_fit(point, data, totals, successes)

    def _set_fit(
        self, point: Point, sample: Sample | Stream, trials: Array, successes: ArrayLike
    ) -> Self:
        validate_data(self, successes, skip_check_array=True)  # records the names of the columns
        spare = self.n_components - len(point.theta)
        table = sample.family.parameters(point.theta)["probability"]
        table = np.pad(table, ((0, spare), (0, 0)), "edge")
        self.probabilities_ = table[:, 0] if is_flat(successes) else table
        self.weights_, self.n_features_in_ = np.pad(point.weights, (0, spare)), table.shape[1]
        self.trials_: Any = trials[:1].astype(np.int64) if (trials == trials[0]).all() else None
        self._labels = column_labels(successes)
        self.log_likelihood_ = (point.height + sample.constant) * sample.unit
        self.converged_ = point.converged
        if not point.converged:
            message = f"the fit of {self.n_components} components stopped short of its maximum"
            warn_caller(message, ConvergenceWarning)
        return self

    def _rows(
        self, successes: ArrayLike, trials: ArrayLike | None, weights: ArrayLike | None = None
    ) -> Table | Blocks:
        check_is_fitted(self, "probabilities_")
        if not is_flat(successes):
            if is_divisible(successes) or np.asarray(successes).ndim == 2:
                validate_data(self, successes, reset=False, skip_check_array=True)
            successes = matched_by_name(successes, self._labels, "successes", "the fit")
        elif (d := self.n_features_in_) > 1:
            raise ValueError(f"Reshape your data: successes must have shape (n_rows, {d})")
        if trials is None and self.trials_ is None:
            raise ValueError(
                "trials is needed, since the fit had no common number of them. In "
                "cross-validation, give them as y, as in search.fit(successes, trials), or enable "
                "scikit-learn's metadata routing"
            )
        trials = self.trials_ if trials is None else trials
        X, known = _by_position(successes), {"trials": _by_position(trials)}
        blocks = many_rows(X, Weights(_by_position(weights)), known, self.n_threads)
        return blocks or _whole_table(successes, trials)

    @property
    def _point(self) -> Point:
        p, weights = _checked(self.probabilities_, self.weights_)
        return Point(np.sqrt(weights), np.sqrt(np.stack([p, 1 - p], axis=2)).reshape(len(p), -1))

    def _each_row(
        self, output: Output, successes: ArrayLike, trials: ArrayLike | None
    ) -> NDArray[Any]:
        rows, point = self._rows(successes, self._trials(None, trials)), self._point
        if isinstance(rows, Table):
            return _per_row(output, point, check_threads(self.n_threads), rows)
        columns = point.roots.shape if output == "responsibilities" else ()
        dtype, size = np.intp if output == "labels" else float, block_rows(point.theta.size)
        return rows.per_row(partial(_per_row, output, point, 1), columns, dtype, size)

    def predict(self, successes: ArrayLike, trials: ArrayLike | None = None) -> NDArray[np.intp]:
        """The most probable component of each row, shape (n_rows,)."""
        return self._each_row("labels", successes, trials)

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
        return self._each_row("responsibilities", successes, trials)

    def score_samples(self, successes: ArrayLike, trials: ArrayLike | None = None) -> Array:
        """log p(x) for each row, shape (n_rows,); −∞ for one that no component can produce."""
        return self._each_row("log_density", successes, trials)

    def score(
        self,
        successes: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
    ) -> float:
        """The mean log-likelihood of the rows that have trials."""
        rows, point = self._rows(successes, self._trials(y, trials), sample_weight), self._point
        if isinstance(rows, Table):
            weights = np.ones(len(rows))
            if sample_weight is not None:
                weights = check_weights(sample_weight, len(rows), "sample_weight")
            total, size = _score_sums(point, check_threads(self.n_threads), rows, weights)
        else:

            def on_block(part: Part) -> list[Any]:
                return _score_sums(point, 1, part.table, part.weights)

            total, size = rows.reduce(on_block, added, block_rows(point.theta.size))
        if not size:
            raise ValueError("no row has any trials")
        return float(total / size)

    def sample(
        self, n_samples: int = 1, trials: ArrayLike | None = None, random_state: RandomState = None
    ) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """The successes of ``n_samples`` new rows, and the component of each."""
        check_is_fitted(self, "probabilities_")
        p, weights = _checked(self.probabilities_, self.weights_)
        n, trials = check_count(n_samples, "n_samples"), self._trials(None, trials)
        names = self._labels or tuple(range(p.shape[1]))
        known = {"trials": self.trials_ if trials is None else trials}
        _, totals = successes_and_trials(Table([np.zeros(n)] * len(names), names, None, known))
        rng = generator(self.random_state if random_state is None else random_state)
        labels = rng.choice(len(weights), n, p=weights)
        successes = rng.binomial(totals.astype(np.int64), p[labels])
        return successes.reshape(n, *self.probabilities_.shape[1:]), labels


def _checked(probabilities: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array]:
    table = check_samples(probabilities, "probabilities").astype(float)
    if not (table.min() >= 0 and table.max() <= 1):
        raise ValueError("probabilities must lie between 0 and 1")
    shares = check_shares(weights, len(table), "weights")
    return table, np.full(len(table), 1 / len(table)) if shares is None else shares
