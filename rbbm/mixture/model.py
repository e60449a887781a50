"""A mixture of any family: its settings, its fit, and what it says of rows."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm._estimator import all_or_nothing, column_labels, require_fit, settings_of, warn_caller
from rbbm._native.mixture import Passes, Status
from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator, seed_of
from rbbm.families.base import Family
from rbbm.families.product import family_of
from rbbm.families.table import Table, as_given, filled, table_of
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_count, check_level
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Meaning, Weights
from rbbm.mixture import posterior, storage, uncertainty
from rbbm.mixture.blocks import is_flat
from rbbm.mixture.candidates import Comparison
from rbbm.mixture.fitting import Settings, fitted
from rbbm.mixture.hierarchical import Draws, Priors
from rbbm.mixture.likelihood import Output, Point
from rbbm.mixture.prediction import Predictor, Unseen
from rbbm.mixture.sample import refuse_other_roles
from rbbm.mixture.summary import Errors, Lines

if TYPE_CHECKING:
    import pandas as pd

Known = ArrayLike | None
_RESULTS = "log_likelihood_", "n_parameters_", "nic_", "gap_", "gap_is_proven_", "converged_"
_MOST_SAVED_COLUMNS = 8  # With more, the draws of the prior would make ``save`` slow and large.


def refuse_unnamed(X: ArrayLike, y: object) -> None:
    """Beside a single column, a second argument was surely meant as something other than y."""
    if y is not None and is_flat(X):
        raise ValueError(
            "y is not used: pass sample_weight, trials, exposure or stderr by name. In a "
            "pipeline, X needs two dimensions"
        )


class MixtureModel:
    """All of ``rbbm.Mixture`` but scikit-learn's conventions. That class has the documentation."""

    _FORMAT = "rbbm.mixture"

    def __init__(
        self,
        family: Family | str | Mapping[Any, Family | str] = "gaussian",
        n_components: int | Literal["any"] | None = None,
        *,
        criterion: str = "auto",
        max_components: int | None = None,
        random_state: RandomState = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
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
        trials: Known = None,
        exposure: Known = None,
        stderr: Known = None,
    ) -> Self:
        """Fit to X, of shape (n_rows, n_columns) or (n_rows,). ``y`` is ignored."""
        refuse_unnamed(X, y)
        known = {"trials": trials, "exposure": exposure, "stderr": stderr}
        self._warn(self._fit(X, Weights.given(sample_weight, survey_weight), known))
        return self

    @serial_blas
    def _fit(self, X: ArrayLike, weights: Weights, known: Mapping[str, Known]) -> list[str]:
        """Returns the remarks on the fit, and leaves it to the caller to warn of them."""
        sizes, n_threads = (self.n_components, self.max_components), check_threads(self.n_threads)
        settings = Settings(family_of(self.family), *sizes, self.criterion, n_threads)
        with progress_bar(self.progress, "Fitting") as report:
            found, kept, names, gap = fitted(settings, X, weights, known, report)
        best = found.best
        self._set_fit(best.family, kept.point, names, column_labels(X) is not None)
        self._kept: uncertainty.Kept = kept
        self.log_likelihood_ = float(best.log_likelihood * best.likelihood.sample.unit)
        self.n_parameters_, self.nic_ = best.family.n_parameters(best.k), best.nic
        self.gap_, self.gap_is_proven_ = (gap.value, gap.is_proven) if gap else (np.inf, False)
        self.converged_, self.selection_ = best.point.converged, found.comparison
        self._priors: Draws | None = None
        theta = kept.point.theta
        if not theta.all():
            theta = best.family.off_boundary(theta, kept.likelihood.sums(*kept.point[:2])[2])
        self._unseen: Unseen | None = Unseen(theta, kept.likelihood.sample.n)
        return found.remarks

    def _warn(self, remarks: list[str]) -> None:
        for remark in remarks:
            warn_caller(remark)
        if not self.converged_:
            from sklearn.exceptions import ConvergenceWarning

            warn_caller("the fit stopped short of its maximum", ConvergenceWarning)

    def _set_fit(self, family: Family, point: Point, names: tuple[Any, ...], named: bool) -> None:
        self.family_, self._point, self._names, self._named = family, point, names, named
        self.n_components_, self.n_features_in_ = len(point.theta), len(names)
        self.weights_ = point.weights[: self.n_components_]
        self.noise_weight_ = float(point.weights[self.n_components_ :].sum())
        self.__dict__.pop("feature_names_in_", None)
        if named and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    @property
    def parameters_(self) -> dict[str, NDArray[Any]]:
        require_fit(self, "family_")  # made on request, since k d² numbers may be many
        return self.family_.parameters(self._point.theta)

    def _predictor(self, owner: str = "") -> Predictor:
        require_fit(self, "family_")
        fit = self.family_, self._point, self._names, self._named
        owner = owner or type(self).__name__
        return Predictor(*fit, check_threads(self.n_threads), owner, self._unseen)

    def _table(self, X: ArrayLike, known: Mapping[str, Known], owner: str = "") -> Table:
        """With the columns named as in the fit."""
        return self._predictor(owner).table(X, known)

    def _values(self, X: ArrayLike, known: Mapping[str, Known]) -> Array:
        return self._predictor().values(self._table(X, known))

    def _per_row(self, output: Output, values: Array) -> NDArray[Any]:
        return self._predictor().per_row(output, values)

    def predict(self, X: ArrayLike, **known: Known) -> NDArray[np.intp]:
        """The most probable component of each row, shape (n_rows,). Noise is −1."""
        return self._predictor().each_row(Predictor.labels, X, known, dtype=np.intp)

    def fit_predict(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        **known: Known,
    ) -> NDArray[np.intp]:
        """``fit``, then ``predict`` for the same rows."""
        self.fit(X, y, sample_weight, survey_weight=survey_weight, **known)
        return self.predict(X, **known)

    def predict_proba(self, X: ArrayLike, **known: Known) -> Array:
        """The responsibilities, shape (n_rows, n_components_), and a last column for any noise."""
        predictor = self._predictor()
        return predictor.each_row(Predictor.responsibilities, X, known, self._point.roots.shape)

    def score_samples(self, X: ArrayLike, **known: Known) -> Array:
        """log p(x) of the cells that each row has, shape (n_rows,).

        A new row is never impossible. If the fit rules it out, each probability or rate of exactly
        0 counts as that of half an event, and so does an answer that the fit never saw.
        """
        return self._predictor().each_table(lambda own, table: own.scores(table)[0], X, known)

    def score(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Known = None,
        exposure: Known = None,
        stderr: Known = None,
    ) -> float:
        """The mean log-likelihood of the rows that have any data."""
        known = {"trials": trials, "exposure": exposure, "stderr": stderr}
        return self._predictor().score(X, Weights.given(sample_weight, survey_weight), known)

    def impute(self, X: ArrayLike, **known: Known) -> Any:
        """A copy of X in which each missing cell has its conditional mean, given the row's other
        cells, or for a category its most probable one.
        """
        table = self._table(X, known)
        own = self.family_.read(table)
        responsibilities = self._per_row("responsibilities", self.family_.encode(own))
        guesses = self.family_.expected(own, self._point.theta, responsibilities)
        return filled(X, table, dict(zip(self.family_.columns, guesses, strict=True)))

    def posterior_mean(self, X: ArrayLike, **known: Known) -> Array:
        """Each row's own mean, rate or probability, with the fitted mixture as its prior.

        Where components are points θ_k, it is Σ_k r_ik θ_k. The shape is (n_rows,) for one column,
        and otherwise (n_rows, n_columns). A row that the prior rules out gets NaN.
        """
        predictor = self._predictor()
        posterior.effect_of(self.family_)
        means = predictor.each_row(posterior.plug_in_means, X, known, (len(self.family_.columns),))
        return means[:, 0] if means.shape[1] == 1 else means

    def posterior(
        self, X: ArrayLike, *, threshold: float = 0, level: float | None = None, **known: Known
    ) -> "pd.DataFrame":
        """A frame of each row's own mean, rate or probability, and of how uncertain that is.

        The uncertainty allows for the prior's own error. It comes from a hierarchical model with a
        smooth prior, by Monte Carlo with a fixed seed. With several columns, the names below are
        such as "height.mean".

        ``mean`` is ``posterior_mean``, unless the hierarchical mean is over two of its standard
        deviations away, as for a new row unlike all others: then it is that. ``sd`` is the root
        mean squared error of ``mean``.

        Parameters
        ----------
        X : array or frame
            The rows of the fit, or new ones.
        threshold : float
            ``p_above`` is the probability that the row's own value exceeds this.
        level : float or None
            A probability such as 0.95 adds ``lower`` and ``upper``, the ends of a central interval.
        """
        if not np.isfinite(threshold):
            raise ValueError(f"threshold must be a finite number, not {threshold!r}")
        level = None if level is None else check_level(level)
        table = self._table(X, known)
        return self._posterior(self._predictor().values(table), threshold, level, table.index)

    @serial_blas
    def _posterior(
        self, values: Array, threshold: float = 0, level: float | None = None, index: Any = None
    ) -> "pd.DataFrame":
        posterior.effect_of(self.family_)
        if (priors := self._drawn_priors()) is None:
            if not self._has_size:
                Meaning.FRACTIONS.require_size("the error of the prior")
            best = self.selection_._rows[0]  # A saved model has n only in the penalty of its BIC.
            n = np.exp(2 * (best["log_likelihood"] - best["bic"]) / best["n_parameters"])
            priors = posterior.priors_without_rows(self.family_, self._point, values, n)
        return posterior.frame(self._predictor(), priors, values, threshold, level, index)

    @property
    def _has_size(self) -> bool:
        """Whether n is known. Fractional repeats give none, and so no BIC."""
        return not np.isnan(self.selection_._rows[0]["bic"])

    def _drawn_priors(self) -> Draws | None:
        """They are drawn when first needed. That takes the rows of the fit, and their number."""
        if self._priors is None and isinstance(self._kept, uncertainty.Fit):
            sample = self._kept.likelihood.sample
            if sample.meaning is not Meaning.FRACTIONS:
                rows = sample.values, self._kept.observed_repeats
                self._priors = posterior.priors_of(self.family_, self._point, *rows)
        return self._priors

    def sample(
        self, n_samples: int = 1, random_state: RandomState = None, **known: Known
    ) -> tuple[Any, NDArray[np.intp]]:
        """New rows, in a frame if the fit had one, and the component of each."""
        require_fit(self, "family_")
        n, names = check_count(n_samples, "n_samples"), self.family_.columns
        blank = replace(table_of(np.zeros((n, len(names))), **known), names=names)
        refuse_other_roles(self.family_, blank.known)
        rng = generator(self.random_state if random_state is None else random_state)
        labels = rng.choice(len(self._point.roots), n, p=self._point.weights)
        columns = self.family_.draw(self.family_.read(blank), self._point.theta, labels, rng)
        drawn = Table(columns, names).select([name for name in self._names if name in set(names)])
        return as_given(drawn, self._named), np.where(labels < self.n_components_, labels, -1)

    @serial_blas
    def summary(
        self, level: float = 0.95, *, method: str = "auto", n_resamples: int = 500
    ) -> "pd.DataFrame":
        """A frame with a line for each weight and parameter, its standard error and its interval.

        It has ``parameter``, ``component``, ``estimate``, ``stderr``, ``lower``, ``upper``;
        the ``column`` of X that it is for; a ``detail``, which is a category or the second column
        of a covariance; and the ``method``. Its ``attrs["reason"]`` says why that method was used.
        The size and the covariance model are taken as given, even if the fit chose them.

        Parameters
        ----------
        level : float
            The intervals' confidence.
        method : "auto", "sandwich" or "bootstrap"
            The sandwich is H⁻¹DH⁻¹. "auto" takes the bootstrap in its place on or near a boundary,
            where H is singular or nearly so, and past 2,048 parameters. A loaded model has no rows
            to resample, and gives only the sandwich.
        n_resamples : int
            Each costs one climb from the fit.
        """
        require_fit(self, "family_")
        rng = generator(self.random_state)
        with progress_bar(self.progress, "Resampling") as report:
            errors = uncertainty.errors(self._kept, level, method, n_resamples, rng, report)
        return Lines(self.family_, self._point).frame(errors, level)

    @serial_blas
    def _state(self) -> dict[str, Any]:
        require_fit(self, "family_")
        priors = None
        if self.family_.effect and len(self.family_.columns) <= _MOST_SAVED_COLUMNS:
            priors = self._drawn_priors()
        return {
            "settings": settings_of(self) | {"random_state": seed_of(self.random_state)},
            "family": self.family_,
            "columns": self._names,
            "named": self._named,
            "weight_roots": self._point.roots,
            "theta": self._point.theta,
            "results": {name: getattr(self, name) for name in _RESULTS},
            "errors": uncertainty.without_rows(self._kept)._asdict(),
            "criterion": self.selection_.criterion,
            "candidates": list(self.selection_._rows),
            "unseen": self._unseen and self._unseen._asdict(),
            "priors": priors and priors._asdict() | {"priors": priors.priors._asdict()},
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        model, family = cls(**state["settings"]), state["family"]
        point = Point(state["weight_roots"], state["theta"])
        kernel = family.kernel(len(point.theta))
        rows = np.zeros((1, kernel.n_columns + family.has_noise))
        status = Passes(kernel, rows, None, family.has_noise).status(*point[:2])
        if status == Status.INVALID or not np.isfinite([*point.roots, point.theta.sum()]).all():
            raise ValueError("it is damaged, since its parameters give no density")
        model._set_fit(family, point, state["columns"], state["named"])
        model.__dict__.update({name: state["results"][name] for name in _RESULTS})
        model._kept = Errors(**state["errors"])
        model.selection_ = Comparison(state["criterion"], tuple(state["candidates"]))
        model._unseen = Unseen(**unseen) if (unseen := state.get("unseen")) else None
        model._priors = None
        if priors := state.get("priors"):
            model._priors = Draws(**priors | {"priors": Priors(**priors["priors"])})
        return model

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, for ``rbbm.load``. If that fails, an older file stays as it was.

        The file has no table of rows, but it does reveal the columns' names and categories, their
        medians and ranges, and any row that has a component to itself.
        """
        storage.write(path, self._FORMAT, self._state())
