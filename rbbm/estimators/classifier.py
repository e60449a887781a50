"""``rbbm.MixtureClassifier``: a mixture for each class, which also learns from unlabelled rows."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from rbbm._estimator import all_or_nothing, require_fit, warn_caller
from rbbm._progress import progress_bar
from rbbm._random import RandomState
from rbbm.data.dataset import Dataset, prepare
from rbbm.data.table import Table
from rbbm.diagnostics import Diagnostic, InputError, Kind, Message, warn_of
from rbbm.estimators import saved, storage
from rbbm.estimators.base import WITH_DESIGN, Beside, Estimator
from rbbm.families import optional
from rbbm.families.names import FamilyLike
from rbbm.families.product import Product
from rbbm.fitting import Settings, encode_for, fit_mixture
from rbbm.kernels.checks import Array, check_count, check_length
from rbbm.kernels.frames import as_pandas, is_pandas
from rbbm.kernels.weights import Weights
from rbbm.mixture.membership import UNLABELLED, Labelled, without_membership
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.result import MixtureFit, Record
from rbbm.mixture.summary import Errors

_CRITERIA = "bic", "icl"
_MOST_ADDED = 99  # The components beyond one for each class, where the user sets no limit.


def _labels_of(y: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The labels as an array, and which of them are known."""
    if y is None:
        raise InputError("MixtureClassifier requires y to be passed, but the target y is None")
    y = as_pandas(y)
    if is_pandas(y):
        has_missing = pd.DataFrame(y).isna().to_numpy().any()
        y = y.to_numpy(object) if has_missing else y.to_numpy()
    elif isinstance(y, np.ma.MaskedArray):
        y = np.array(y.tolist(), object)
    elif isinstance(y, list | tuple) and len({type(each) for each in y}) > 1:
        y = np.array(y, object)  # NumPy would turn a NaN or a −1 beside text into text.
    labels = column_or_1d(y, warn=True)
    is_known = ~pd.isna(labels)
    if labels.dtype.kind in "ifO":
        is_known[is_known] = labels[is_known] != -1
    return labels, is_known


class MixtureClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Discriminant analysis with one or more components for each class.

    The density of class g is Σ π_c f(x | θ_c) over its components c. A labelled row counts in its
    own class, and an unlabelled row in all of them, so those rows help to place the components. The
    BIC chooses how many each class has, and one covariance model for all. With one component for
    each class, that choice includes linear and quadratic discriminant analysis and naive Bayes.

    X, the weights, ``trials``, ``exposure`` and ``stderr`` are as for ``Mixture``, but X needs two
    dimensions. A row is unlabelled if its y is missing, or is the number −1. If the only numbers
    are −1 and 1, they are two classes. A row without any data is left out.

    Parameters
    ----------
    family : str, Family or dict
        As for ``Mixture``, but without a component of noise.
    n_components : int or None
        The components of each class. None chooses them, and classes may then differ.
    criterion : "bic" or "icl"
    max_components : int or None
        The most that one class may have.
    random_state : int, Generator, RandomState or None
        It is not used, since the fit is a function of the data.
    n_threads, progress
        As for ``Mixture``.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    n_components_ : array of shape (n_classes,)
        The components of each class.
    component_classes_ : array of shape (n_components_.sum(),)
        The class of each component.
    family_, weights_, parameters_, n_parameters_, converged_, selection_, diagnostics_
        As for ``Mixture``, of all the components together.
    log_likelihood_ : float
        The total of log p(x, y) over the labelled rows, and of log p(x) over the others.

    References
    ----------
    Bensmail, H. and Celeux, G. (1996). Regularized Gaussian discriminant analysis through
    eigenvalue decomposition. Journal of the American Statistical Association 91, 1743–1748.
    Dean, N., Murphy, T. B. and Downey, G. (2006). Using unlabelled data to update classification
    rules with applications in food authenticity studies. Applied Statistics 55, 1–14.

    Examples
    --------
    One class lies on both sides of the other, and only every fifth row has a label.

    >>> import numpy as np, rbbm
    >>> X = np.random.default_rng(0).normal(np.repeat([[-7, 0], [0, 0], [7, 0]], 100, axis=0))
    >>> y = np.repeat(["outer", "inner", "outer"], 100).astype(object)
    >>> y[np.arange(300) % 5 > 0] = None
    >>> model = rbbm.MixtureClassifier().fit(X, y)
    >>> model.n_components_.tolist(), model.predict([[6, 1], [1, 0]]).tolist()
    ([1, 2], ['outer', 'inner'])
    """

    __metadata_request__score: ClassVar = WITH_DESIGN

    def __init__(
        self,
        family: FamilyLike = "gaussian",
        n_components: int | None = None,
        *,
        criterion: str = "bic",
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

    def _plan(self, n_classes: int) -> tuple[Settings, Labelled]:
        """The fit's settings, whose sizes count all classes together, and its membership."""
        if self.criterion not in _CRITERIA:
            raise InputError(f"criterion must be one of {_CRITERIA}, not {self.criterion!r}")
        settings = Settings(self.family, None, self.criterion, n_classes + _MOST_ADDED)
        if optional.has_noise(settings.model_family):
            raise InputError("a classifier has no component of noise: leave out noise=True")
        each = None
        if self.n_components is not None:
            each = check_count(self.n_components, "n_components")
            settings = settings._replace(n_components=n_classes * each)
        elif self.max_components is not None:
            each = check_count(self.max_components, "max_components")
            settings = settings._replace(max_components=n_classes * each)
        return settings, Labelled(n_classes, each)

    def _with_classes(self, dataset: Dataset, y: Any) -> tuple[Dataset, NDArray[Any]]:
        """The data set with each row's place among the classes beside it, and those classes."""
        labels, is_known = _labels_of(y)
        check_length(labels.shape, dataset.n_rows, "y")
        if set(labels[~pd.isna(labels)]) == {-1, 1}:  # Here −1 is a class.
            is_known = ~pd.isna(labels)
        is_known &= dataset.weights.checked(len(labels)) > 0
        known = labels[is_known]
        if known.dtype == object and all(isinstance(each, Number) for each in known):
            known = np.array(known.tolist())
        if len(known):
            check_classification_targets(known)
        classes, places = np.unique(known, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"y has {len(classes)} class among its labelled rows, and 2 are needed"
            )
        codes = np.full(len(labels), float(UNLABELLED))
        codes[is_known] = places
        beside = pd.Series(codes, y.index) if is_pandas(y) else codes
        return replace(dataset, known={**dataset.known, "labels": beside}), classes

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Beside = None,
        exposure: Beside = None,
        stderr: Beside = None,
    ) -> Self:
        """Fit to X, of shape (n_rows, n_columns), and the labels y. Some labels may be missing."""
        known = {"trials": trials, "exposure": exposure, "stderr": stderr}
        dataset = prepare(X, Weights.given(sample_weight, survey_weight), known, self.n_threads)
        if dataset.X.ndim == 1:
            raise InputError("Reshape your data: X must have shape (n_rows, n_columns)")
        dataset, classes = self._with_classes(dataset, y)
        settings, membership = self._plan(len(classes))
        with progress_bar(self.progress, "Fitting") as report:
            encoded = encode_for(dataset, settings, membership=membership)
            fit = fit_mixture(encoded, settings, report)
        fit, places = _of_new_rows(fit, isinstance(settings.model_family, Product))
        sizes = np.bincount(places, minlength=len(classes))
        if not sizes.all():
            raise InputError(f"no row of the class {classes.tolist()[sizes.argmin()]!r} has data")
        diagnostics = self._diagnostics(fit, classes, sizes)
        self._hold(replace(fit, diagnostics=diagnostics), places, classes)
        warn_of(self.diagnostics_)
        return self

    def _diagnostics(
        self, fit: MixtureFit, classes: NDArray[Any], sizes: NDArray[np.intp]
    ) -> tuple[Diagnostic, ...]:
        """Those of the fit that apply to a classifier. ``sizes`` counts each class's components."""
        # The fit's cap is on all classes together, so the one for each class is reported instead.
        irrelevant = {Kind.STOPPED_BY_CAP}
        if sizes.max() == 1:
            # Tied values attract components of their own, but no class has one to spare.
            irrelevant.add(Kind.TIED_VALUES)
        found = [each for each in fit.diagnostics if each.kind not in irrelevant]
        is_at_cap = sizes.max() == self.max_components and self.max_components != 1
        if self.n_components is None and is_at_cap:
            message = Message(
                "a cap decided on {k} components for the class {name!r}: raise {max_components}",
                k=self.max_components,
                name=classes.tolist()[sizes.argmax()],
            )
            found.append(Diagnostic(Kind.STOPPED_BY_CAP, message))
        return tuple(found)

    def _hold(self, fit: MixtureFit, places: NDArray[np.intp], classes: NDArray[Any]) -> Self:
        self._result, self._places, self.classes_ = fit, places, classes
        self.component_classes_ = classes[places]
        self.n_components_ = np.bincount(places, minlength=len(classes))
        self.family_, self.weights_, self.n_parameters_ = fit.family, fit.weights, fit.n_parameters
        self.log_likelihood_, self.converged_ = fit.log_likelihood, fit.converged
        self.selection_, self.diagnostics_ = fit.comparison, fit.diagnostics
        self._record_columns(fit.predictor)
        return self

    @property
    def parameters_(self) -> dict[str, NDArray[Any]]:
        require_fit(self, "classes_")
        return self._result.parameters

    def predict_proba(self, X: ArrayLike, **known: Beside) -> Array:
        """The probability of each of ``classes_`` for each row, shape (n_rows, n_classes).

        A count or an answer that a class never showed has the chance of half an event there, so it
        cannot rule the class out. An answer that no class showed is taken for a missing one.
        """
        require_fit(self, "classes_")
        predictor = self._own(self._result.predictor).smoothed
        belongs = np.eye(len(self.classes_))[self._places]

        def by_class(own: Predictor, table: Table) -> Array:
            new = optional.new_answers(own.family, table)
            for name, cells in new.items():
                if cells.any():
                    warn_caller(
                        f"column {name!r} has answers that the fit never saw: they are ignored"
                    )
            shares = own.responsibilities(own.values(table.with_missing(new))) @ belongs
            # Without this division, rounding could leave a probability above 1.
            return np.asarray(shares / shares.sum(axis=1, keepdims=True))

        return predictor.each_table(by_class, predictor.prepare(X, known), self.classes_.shape)

    def predict(self, X: ArrayLike, **known: Beside) -> NDArray[Any]:
        """The most probable class of each row, shape (n_rows,)."""
        places = np.asarray(self.predict_proba(X, **known).argmax(axis=1))
        return np.asarray(self.classes_[places])

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        survey_weight: ArrayLike | None = None,
        trials: Beside = None,
        exposure: Beside = None,
        stderr: Beside = None,
    ) -> float:
        """The share of the labelled rows whose class is predicted rightly."""
        predicted = self.predict(X, trials=trials, exposure=exposure, stderr=stderr)
        labels, is_known = _labels_of(y)
        check_length(labels.shape, len(predicted), "y")
        if -1 in self.classes_.tolist():
            is_known = ~pd.isna(labels)
        weights = Weights.given(sample_weight, survey_weight).checked(len(labels))
        if not weights[is_known].any():
            raise InputError("no row has a label")
        return float(np.average(predicted[is_known] == labels[is_known], weights=weights[is_known]))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, for ``rbbm.load``. It reveals what that of a ``Mixture`` does."""
        require_fit(self, "classes_")
        state = saved.mixture_state(self._result, saved.arguments(self._settings, self._options))
        state |= {"classes": self.classes_.tolist(), "component_classes": self._places}
        storage.write(path, saved.CLASSIFIER, state)

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        fit, places = saved.mixture_from(state), state["component_classes"]
        return cls(**state["settings"])._hold(fit, places, np.array(state["classes"]))


def _of_new_rows(fit: MixtureFit, is_mixed_table: bool) -> tuple[MixtureFit, NDArray[np.intp]]:
    """The fit for rows that have no labels, and the place of each component's class among all.

    That fit has no membership, and keeps none of the rows that it was fitted to.
    """
    family, estimate, classes = without_membership(fit.family, fit.estimate, is_mixed_table)
    _, smoothed, _ = without_membership(fit.family, fit.predictor.smoothed.estimate, is_mixed_table)
    assert fit.predictor.unseen
    unseen = fit.predictor.unseen._replace(theta=smoothed.theta)
    predictor = replace(fit.predictor, family=family, estimate=estimate, unseen=unseen)
    none = Errors("none", "a classifier has no summary", np.zeros(0))
    plain = replace(fit, predictor=predictor, source=Record(np.nan, none, none), rows=None)
    return plain, classes[:, 0].astype(np.intp)
