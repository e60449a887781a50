"""``rbbm.MixtureRegression``: a mixture of regressions, as a scikit-learn estimator."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from rbbm._estimator import all_or_nothing, record_columns
from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator
from rbbm.data.dataset import Dataset, Known
from rbbm.data.formula import sides_of
from rbbm.data.response import with_response
from rbbm.diagnostics import InputError, warn_of
from rbbm.estimators import saved, storage
from rbbm.estimators.base import Beside
from rbbm.estimators.fitted import FittedMixture
from rbbm.families.names import FamilyLike
from rbbm.families.regression import Regression
from rbbm.families.specification import Specification
from rbbm.fitting import encode_for, fit_with_strays
from rbbm.kernels.checks import Array, check_level
from rbbm.kernels.weights import Weights
from rbbm.mixture import curves
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.result import MixtureFit

if TYPE_CHECKING:
    import pandas as pd

_N_RESAMPLES = 500  # For the intervals of curves, where the sandwich fails.


class MixtureRegression(RegressorMixin, FittedMixture):  # type: ignore[misc]
    """A mixture of regressions, p(y | x, z) = Σ_k π_k(z) f(y | xᵀβ_k).

    It takes a formula and a frame, or else X and y as any regressor does. The search, the choice of
    size and the weights are those of ``Mixture``. A response may be missing, and a covariate may
    not. A formula is only text: nothing in it runs as code.

    Parameters
    ----------
    formula : str or None
        Such as ``"y ~ dose * sex + log(age)"``. Without one, y is regressed on an intercept and
        every column of X. The columns of an array are named x0, x1 and so on.
    family : str or Family
        "gaussian", "student-t", "poisson" or "negative-binomial" with a log link, or "binomial"
        with a logit link. An object can name its column, as ``Binomial(trials="total")`` and
        ``Poisson(exposure="years")`` do. Without trials, a binomial response is 0 or 1.
    n_components : int or None
        None chooses the number.
    common : str or None
        Further terms, whose coefficients all components have in common.
    membership : str or None
        Terms on which the weights π_k depend, by a multinomial logit.
    subject : str or None
        A column. The rows that have the same value in it belong to one component. The subject is
        then the unit of the standard errors, of the weights and of the BIC's n.
    random : str or None
        Terms with Gaussian random effects for each subject, such as ``"1 + time"``. Each component
        has its own covariance of them.
    zero_inflated : bool
        Whether there is a point mass at 0 beside the components. It has the label −1.
    criterion, max_components, random_state, n_threads, progress
        As for ``Mixture``.

    Attributes
    ----------
    terms_ : list of str
        The names of the coefficients.
    parameters_ : dict
        "coefficient", (k, len(terms_)). Where the model has them, also "sigma", "df" and
        "dispersion", (k,); "random covariance", (k, q, q); and "membership", the log odds against
        component 0 or against the point mass, (k, len(membership_terms_)).
    noise_weight_ : float
        That of the point mass, or of the uniform component that a Gaussian regression of a chosen
        size adds for stray rows. Either has the label −1.
    n_components_, weights_, log_likelihood_, n_parameters_, nic_, converged_ : object
        As for ``Mixture``.
    family_, membership_terms_, selection_, diagnostics_ : object
        As for ``Mixture``.

    References
    ----------
    DeSarbo, W. S. and Cron, W. L. (1988). A maximum likelihood methodology for clusterwise linear
    regression. Journal of Classification 5, 249–282.

    Examples
    --------
    >>> import numpy as np, pandas as pd, rbbm
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 10, 400)
    >>> y = np.where(rng.random(400) < 0.5, 1 + 2 * x, 8 - x) + rng.normal(size=400)
    >>> model = rbbm.MixtureRegression("y ~ x").fit(pd.DataFrame({"x": x, "y": y}))
    >>> model.terms_, model.parameters_["coefficient"].round().tolist()
    (['Intercept', 'x'], [[8.0, -1.0], [1.0, 2.0]])
    """

    def __init__(
        self,
        formula: str | None = None,
        family: FamilyLike = "gaussian",
        n_components: int | None = None,
        *,
        common: str | None = None,
        membership: str | None = None,
        subject: Hashable = None,
        random: str | None = None,
        zero_inflated: bool = False,
        criterion: str = "auto",
        max_components: int | None = None,
        random_state: RandomState = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.formula = formula
        self.family = family
        self.n_components = n_components
        self.common = common
        self.membership = membership
        self.subject = subject
        self.random = random
        self.zero_inflated = zero_inflated
        self.criterion = criterion
        self.max_components = max_components
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        tags.target_tags.required = self.formula is None
        return tags

    @property
    def _specification(self) -> Specification:
        return Specification(*(getattr(self, name) for name in Specification._fields))

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Beside = None,
        exposure: Beside = None,
    ) -> Self:
        """Fit to a frame that has the formula's columns, or to X and y."""
        if self.formula is None and y is None:
            raise InputError(
                "without a formula, MixtureRegression requires y to be passed, but the target y is "
                "None"
            )
        response = None
        if self.formula is not None:
            left_side, _ = sides_of(self.formula)
            response = left_side.variables[0]
        weights = Weights.given(sample_weight, survey_weight)
        known = {"trials": trials, "exposure": exposure}
        dataset = with_response(X, y, response, weights, known, self.n_threads)
        settings = self._settings._replace(family=self._specification.regression(dataset.names))
        with progress_bar(self.progress, "Fitting") as report:
            self._hold(fit_with_strays(encode_for(dataset, settings), settings, report)[0])
        warn_of(self.diagnostics_)
        return self

    def _hold(self, fit: MixtureFit) -> Self:
        super()._hold(fit)
        self.terms_ = list(self._regression.design.names)
        return self

    def _record_columns(self, predictor: Predictor) -> None:
        # Without a formula, the last column is y, which is no feature.
        names = predictor.names[:-1] if self.formula is None else predictor.names
        record_columns(self, len(names), names if predictor.named else None)

    @property
    def _regression(self) -> Regression:
        return curves.regression_of(self._fit.family, self._fit.estimate)[0]

    def _new_rows(
        self, X: ArrayLike, known: Known, weights: Weights | None = None, y: Any = None
    ) -> Dataset:
        """A frame's columns are matched by name, and an array's by position."""
        predictor, (response,) = self._predictor, self._regression.columns
        predictor.refuse_other_roles(known)
        dataset = with_response(X, y, response, weights, known, predictor.n_threads)
        if dataset.named and predictor.named:
            return dataset
        covariates = tuple(name for name in predictor.names if name != response)
        n_given = len(dataset.names) - (y is not None)
        if n_given != len(covariates):
            raise InputError(
                f"X has {n_given} features, but MixtureRegression is expecting {len(covariates)} "
                "features as input"
            )
        return replace(dataset, names=(*covariates, response)[: len(dataset.names)])

    def predict(self, X: ArrayLike, **known: Beside) -> Array:
        """The mean response given the covariates, Σ_k π_k(z) μ_k(x), shape (n_rows,).

        It takes no account of any response in X, or of a subject's other rows.
        """

        def means(own: Predictor, table: Any) -> Array:
            return curves.mean_response(own.family, own.estimate, table)

        return self._predictor.each_table(means, self._new_rows(X, known))

    def responsibilities(self, X: ArrayLike, y: ArrayLike | None = None, **known: Beside) -> Array:
        """P(component | y, x), shape (n_rows, n_components_), and a last column for any noise.

        Each row has those of its subject. Without a response they are the weights π_k(z).
        """
        predictor, dataset = self._predictor, self._new_rows(X, known, y=y)
        columns = predictor.estimate.roots.shape
        return predictor.each_row(Predictor.responsibilities, dataset, columns)

    @available_if(lambda model: model.formula is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike, **known: Beside) -> Array:
        """The ``responsibilities`` of a frame's rows, as in ``Mixture``.

        It needs a formula, since scikit-learn does not let a plain regressor have this method.
        """
        return self.responsibilities(X, **known)

    def predict_component(
        self, X: ArrayLike, y: ArrayLike | None = None, **known: Beside
    ) -> NDArray[np.intp]:
        """The most probable component of each row, shape (n_rows,). Noise is −1."""
        dataset = self._new_rows(X, known, y=y)
        return self._predictor.each_row(Predictor.labels, dataset, dtype=np.intp)

    def log_likelihood(self, X: ArrayLike, y: ArrayLike | None = None, **known: Beside) -> Array:
        """log p(y | x) of each row, or of each subject in the order of their names.

        On rows that the fit has not seen, their sum compares models as R² cannot.
        """
        predictor, dataset = self._predictor, self._new_rows(X, known, y=y)
        return predictor.each_unit(Predictor.log_density, dataset)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Beside = None,
        exposure: Beside = None,
    ) -> float:
        """R² of ``predict``, as for any regressor, on the rows that have a response."""
        from sklearn.metrics import r2_score

        known = {"trials": trials, "exposure": exposure}
        rows = self._new_rows(X, known, Weights.given(sample_weight, survey_weight), y).whole
        observed = self._regression.observed_responses(rows.table)
        means, used = self.predict(X, **known), ~np.isnan(observed)
        return float(r2_score(observed[used], means[used], sample_weight=rows.weights[used]))

    def curves(self, X: ArrayLike, level: float = 0.95) -> "pd.DataFrame":
        """A frame of each component's mean response at each row of X, with a pointwise interval.

        It has ``row``, ``component``, ``estimate``, ``stderr``, ``lower`` and ``upper``. A mean is
        that of one trial or one unit of exposure. The errors come from the method of ``summary``.

        Parameters
        ----------
        X : array or frame
            It needs only the covariates of the formula and of ``common``.
        level : float
            The intervals' confidence.
        """
        import pandas as pd

        fit, table = self._fit, self._new_rows(X, {}).whole.table
        with progress_bar(self.progress, "Resampling") as report:
            errors = fit.errors(level, "auto", _N_RESAMPLES, generator(self.random_state), report)
        found = curves.curves(fit.family, fit.estimate, table, errors, check_level(level))
        rows = np.arange(len(table)) if table.index is None else table.index.to_numpy()
        labels = {"row": np.tile(rows, fit.k), "component": np.arange(fit.k).repeat(len(table))}
        return pd.DataFrame(labels | {name: x.T.ravel() for name, x in found._asdict().items()})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, for ``rbbm.load``. If that fails, an older file stays as it was.

        The file has no table of rows. It does reveal the covariates' names, levels, means and
        covariances, and the knots of any spline.
        """
        given = saved.regression_arguments(self._settings, self._specification, self._options)
        storage.write(path, saved.REGRESSION, saved.mixture_state(self._fit, given))

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state["settings"])._hold(saved.mixture_from(state))
