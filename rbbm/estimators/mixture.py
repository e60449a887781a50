"""``rbbm.Mixture``: a mixture of any family, as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin

from rbbm._estimator import all_or_nothing
from rbbm._progress import Report, progress_bar, silent
from rbbm._random import RandomState, generator
from rbbm.data.output import as_given, filled
from rbbm.diagnostics import warn_of
from rbbm.estimators import saved, storage
from rbbm.estimators.automatic import resolved
from rbbm.estimators.base import WITH_DESIGN, Beside
from rbbm.estimators.fitted import FittedMixture
from rbbm.families.names import FamilyLike
from rbbm.fitting import Settings, Size, encode_for, fit_from, fit_with_strays
from rbbm.kernels.checks import Array, check_count
from rbbm.kernels.weights import Weights
from rbbm.mixture import posterior
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.result import MixtureFit
from rbbm.selection import initialised

if TYPE_CHECKING:
    import pandas as pd


class Mixture(DensityMixin, FittedMixture):  # type: ignore[misc]
    """A finite mixture p(x) = Σ_k π_k f(x | θ_k), of a size and a form that it can choose itself.

    The fit is the most likely one that is not degenerate, as far as a search can tell. The search
    has nothing to tune, and the fit is a function of the data.

    X is an array or a frame, in which NaN, None or a mask marks a missing cell. A frame's columns
    are matched by name. Every method takes ``trials``, ``exposure`` or ``stderr``, where the
    family has them: a number, or a value for each row, column or cell. A family can instead name
    the columns of X that hold them.

    ``sample_weight`` counts repeats. ``survey_weight`` holds design weights, on any scale.
    Repeats that are fractions give the maximum of a named model, but no number of rows, and so no
    choice of a model and no standard errors.

    X may also be a memory map, or a Dask array or frame. Past about 500,000 distinct rows it is
    read in blocks: the search is then of a sample, and the fit and its numbers are of all the rows.

    Parameters
    ----------
    family : str, Family or dict
        One of ``rbbm.families`` or its name. For a mixed table, a dict from a column, or a tuple
        of columns, to its family. "auto" chooses the columns of a frame and their families by the
        rules of ``rbbm fit``. It warns of the columns that it leaves out. If the frame can be read
        in several ways, it raises an error that gives the call for each.
    n_components : int, None or "any"
        None chooses the number. "any" gives the nonparametric maximum, the most likely mixture of
        any size, for Poisson, binomial or multinomial counts and for Gaussians with ``stderr``.
    membership : str or None
        Covariates on which the weights depend, by a multinomial logit, such as ``"age + sex"``.
        These columns of X are not modelled, and none of their cells may be missing.
    criterion : "auto", "bic", "icl", "nic", "bootstrap", "sbic", "evidence" or "wbic"
        What chooses the number of components and the covariance model. "auto" is a bootstrap test
        for counts, categories and known errors, and otherwise the BIC.
    max_components : int or None
        The most to try. By default the search goes on for as long as the criterion gains, to 100,
        or to 8 for the last three criteria.
        "any" is refused if it needs more, by default than 1,000.
    init : labels, a fitted Mixture or None
        A start of your own, from which the fit makes one climb and no search. The components keep
        its order, which for labels is the rising one. A missing label, or −1, places no row.
    random_state : int, Generator, RandomState or None
        For ``sample``, and for the bootstrap of ``summary``.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    family_ : Family
        With the covariance model that was chosen.
    n_components_ : int
    weights_ : array of shape (n_components_,)
        They sum to one, less ``noise_weight_``. With ``membership`` they are means over the rows.
    noise_weight_ : float
    parameters_ : dict
        Arrays in the data's units, with the components first. Each family names its own.
        "membership" has the log odds against component 0, or against any noise.
    membership_terms_ : list of str
        The names of those log odds.
    log_likelihood_ : float
        The total over the rows, with all constants.
    n_parameters_ : int
    nic_ : float
        Tr H⁻¹D, the effective number of parameters. It is infinite where H is singular, and NaN
        for more than 2,048 parameters.
    gap_ : float
        No mixture of any size has a mean log-likelihood higher by more than this. It is infinite
        where none is known.
    gap_is_proven_ : bool
        True for one column of Poisson or binomial counts, or of Gaussians with ``stderr``, unless
        the rows were streamed. Otherwise a finite ``gap_`` is an estimate, and may be too low.
    converged_ : bool
    selection_ : Comparison
        Its ``to_frame()`` has a row for each candidate that was tried.
    diagnostics_ : tuple of Diagnostic
        What the fit warned of, each with its ``kind`` and its ``columns``.

    References
    ----------
    McLachlan, G. and Peel, D. (2000). Finite Mixture Models. Wiley.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> X = np.r_[rng.normal(0, 1, 300), rng.normal(8, 3, 200)]
    >>> model = rbbm.Mixture().fit(X)
    >>> model.n_components_, model.family_
    (2, Gaussian(covariance='V'))
    """

    __metadata_request__score: ClassVar = WITH_DESIGN

    def __init__(
        self,
        family: FamilyLike = "gaussian",
        n_components: Size = None,
        *,
        membership: str | None = None,
        criterion: str = "auto",
        max_components: int | None = None,
        init: "ArrayLike | Mixture | None" = None,
        random_state: RandomState = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.family = family
        self.n_components = n_components
        self.membership = membership
        self.criterion = criterion
        self.max_components = max_components
        self.init = init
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
        """Fit to X, of shape (n_rows, n_columns) or (n_rows,).

        ``y`` is ignored, by scikit-learn's convention. ``MixtureClassifier`` uses known labels.
        """
        known = {"trials": trials, "exposure": exposure, "stderr": stderr}
        with progress_bar(self.progress, "Fitting") as report:
            self._hold(self._fitted(X, y, sample_weight, survey_weight, report, **known))
        warn_of(self.diagnostics_)
        return self

    def _fitted(
        self,
        X: ArrayLike,
        y: object,
        sample_weight: ArrayLike | None = None,
        survey_weight: ArrayLike | None = None,
        report: Report = silent,
        **known: Beside,
    ) -> MixtureFit:
        """The result of a fit, which neither changes the estimator nor warns."""
        dataset = self._training_data(X, y, Weights.given(sample_weight, survey_weight), known)
        dataset, settings, left_out = resolved(dataset, self._settings)
        encoded = encode_for(dataset, settings)
        if self.init is None:
            fit = fit_with_strays(encoded, settings, report)[0]
        elif isinstance(self.init, Mixture):
            fit = fit_from(
                encoded, settings, initialised.from_mixture(encoded, self.init._predictor)
            )
        else:
            fit = fit_from(encoded, settings, initialised.from_labels(encoded, self.init))
        return replace(fit, diagnostics=left_out + fit.diagnostics) if left_out else fit

    def __sklearn_clone__(self) -> Self:
        """scikit-learn would clone a mixture in ``init`` too, and so lose its fit."""
        cloned: Self = super().__sklearn_clone__()
        if isinstance(self.init, Mixture):
            cloned.init = self.init
        return cloned

    # These take a pass over the rows, and so are made when they are read.

    @property
    def gap_(self) -> float:
        return self._fit.bound.gap

    @property
    def gap_is_proven_(self) -> bool:
        return self._fit.bound.is_proven

    def predict(self, X: ArrayLike, **known: Beside) -> NDArray[np.intp]:
        """The most probable component of each row, shape (n_rows,). Noise is −1."""
        predictor = self._predictor
        return predictor.each_row(Predictor.labels, predictor.prepare(X, known), dtype=np.intp)

    def fit_predict(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        **known: Beside,
    ) -> NDArray[np.intp]:
        """``fit``, then ``predict`` for the same rows."""
        self.fit(X, y, sample_weight, survey_weight=survey_weight, **known)
        return self.predict(X, **known)

    def predict_proba(self, X: ArrayLike, **known: Beside) -> Array:
        """The responsibilities, shape (n_rows, n_components_), and a last column for any noise."""
        predictor = self._predictor
        dataset, columns = predictor.prepare(X, known), predictor.estimate.roots.shape
        return predictor.each_row(Predictor.responsibilities, dataset, columns)

    def score_samples(self, X: ArrayLike, **known: Beside) -> Array:
        """log p(x) of the cells that each row has, shape (n_rows,).

        A new row is never impossible. If the fit rules it out, each probability or rate of exactly
        0 counts as that of half an event, and so does an answer that the fit never saw.
        """
        predictor = self._predictor
        dataset = predictor.prepare(X, known)
        return predictor.each_table(lambda own, table: own.scores(table)[0], dataset)

    def score(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Beside = None,
        exposure: Beside = None,
        stderr: Beside = None,
    ) -> float:
        """The mean log-likelihood of the rows that have any data."""
        known = {"trials": trials, "exposure": exposure, "stderr": stderr}
        weights = Weights.given(sample_weight, survey_weight)
        return self._predictor.score(self._predictor.prepare(X, known, weights))

    def impute(self, X: ArrayLike, **known: Beside) -> Any:
        """A copy of X in which each missing cell has its conditional mean, given the row's other
        cells, or for a category its most probable one.
        """
        table = self._predictor.prepare(X, known).whole.table
        return filled(X, table, self._predictor.imputed(table))

    def posterior_mean(self, X: ArrayLike, **known: Beside) -> Array:
        """Each row's own mean, rate or probability, with the fitted mixture as its prior.

        Where components are points θ_k, it is Σ_k r_ik θ_k. The shape is (n_rows,) for one column,
        and otherwise (n_rows, n_columns). A row that the prior rules out gets NaN.
        """
        predictor, d = self._predictor, len(self._fit.family.columns)
        posterior.effect_of(predictor.family)
        means = predictor.each_row(posterior.plug_in_means, predictor.prepare(X, known), (d,))
        return means[:, 0] if d == 1 else means

    def posterior(
        self, X: ArrayLike, *, threshold: float = 0, level: float | None = None, **known: Beside
    ) -> "pd.DataFrame":
        """A frame of each row's own mean, rate or probability, and of how uncertain that is.

        The uncertainty allows for the prior's own error. It comes from a hierarchical model with a
        smooth prior, by Monte Carlo with a fixed seed. With several columns, the names below are
        such as "height.mean".

        ``mean`` is ``posterior_mean``, unless the hierarchical mean is over three of its standard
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
        predictor = self._predictor
        table = predictor.prepare(X, known).whole.table
        values = predictor.values(table)
        return self._fit.posterior(values, threshold, level, table.index, predictor.n_threads)

    def sample(
        self, n_samples: int = 1, random_state: RandomState = None, **known: Beside
    ) -> tuple[Any, NDArray[np.intp]]:
        """New rows, in a frame if the fit had one, and the component of each."""
        predictor, n = self._predictor, check_count(n_samples, "n_samples")
        rng = generator(self.random_state if random_state is None else random_state)
        table, labels = predictor.drawn(n, known, rng)
        return as_given(table, predictor.named), labels

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, for ``rbbm.load``. If that fails, an older file stays as it was.

        The file has no table of rows, but it does reveal the columns' names and categories, their
        medians and ranges, and any row that has a component to itself. For a family with a
        ``posterior`` it has draws of the prior, which show roughly where any outlying row lies.
        """
        given = saved.arguments(self._settings, self._options)
        storage.write(path, saved.MIXTURE, saved.mixture_state(self._fit, given))

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state["settings"])._hold(saved.mixture_from(state))

    @classmethod
    def _of(cls, fit: MixtureFit, settings: Settings, options: saved.Options) -> Self:
        """An estimator around a fit that another call has made."""
        model = cls(**saved.arguments(settings, options) | options._asdict())
        return model._hold(fit)
