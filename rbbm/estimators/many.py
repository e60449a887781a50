"""``rbbm.fit_many``: one model, fitted to each of many data sets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm._estimator import warn_caller
from rbbm._progress import progress_bar
from rbbm.diagnostics import InputError
from rbbm.estimators.mixture import Mixture
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array
from rbbm.kernels.frames import is_pandas
from rbbm.kernels.threads import check_threads, in_order
from rbbm.mixture.result import MixtureFit

_KEYWORDS = "sample_weight", "survey_weight", "trials", "exposure", "stderr"


@dataclass(frozen=True, eq=False)
class Fits(Sequence[Mixture]):
    """The result of ``fit_many``. ``fits[i]`` is the fitted ``Mixture`` of data set i.

    Attributes
    ----------
    log_likelihood : array of float
        For each data set. It is NaN for one that could not be fitted.
    n_components : array of int
        It is 0 for one that could not be fitted.
    converged : array of bool
    errors : dict
        From the index of each data set that could not be fitted to its ``InputError``, which
        ``fits[i]`` raises.

    Examples
    --------
    >>> import rbbm
    >>> fits = rbbm.fit_many(rbbm.Mixture("poisson", 1), [[1, 2, 3], [4, 6]])
    >>> [round(fit.parameters_["rate"].item(), 6) for fit in fits]
    [2.0, 5.0]
    """

    log_likelihood: Array
    n_components: NDArray[np.intp]
    converged: NDArray[np.bool_]
    errors: Mapping[int, InputError]
    _model: Mixture = field(repr=False)
    _results: Sequence[MixtureFit | InputError] = field(repr=False)

    def __len__(self) -> int:
        return len(self._results)

    @overload
    def __getitem__(self, index: int) -> Mixture: ...
    @overload
    def __getitem__(self, index: slice) -> list[Mixture]: ...
    def __getitem__(self, index: int | slice) -> Mixture | list[Mixture]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        result = self._results[index]
        if isinstance(result, InputError):
            raise result
        return copy(self._model)._hold(result)


def _keywords(given: Mapping[str, Any], count: int) -> Iterator[dict[str, Any]]:
    """Those of each data set in turn."""
    each = {}
    for name, value in given.items():
        if name not in _KEYWORDS:
            raise TypeError(f"fit_many takes no {name!r}, but only {', '.join(_KEYWORDS)}")
        each[name] = [value] * count if value is None or np.isscalar(value) else list(value)
        if len(each[name]) != count:
            raise InputError(
                f"{name} must be one number, or have an entry for each of the {count:,} data sets, "
                f"not {len(each[name]):,}"
            )
    return ({name: values[i] for name, values in each.items()} for i in range(count))


def _warn(results: Sequence[MixtureFit | InputError], errors: Mapping[int, InputError]) -> None:
    """One warning for the errors and one for each kind of diagnostic, each with its first case."""
    total = len(results)
    if errors:
        first = min(errors)
        warn_caller(
            f"{len(errors):,} of {total:,} data sets could not be fitted, and are listed in "
            f"`errors`. Data set {first}: {errors[first]}"
        )
    counts, firsts = Counter[str](), dict[str, str]()
    for i, result in enumerate(results):
        if isinstance(result, MixtureFit):
            counts.update({each.kind for each in result.diagnostics})
            for each in result.diagnostics:
                firsts.setdefault(each.kind, f"Data set {i}: {each}")
    for kind, count in counts.items():
        warn_caller(f"{count:,} of {total:,} fits have the diagnostic '{kind}'. {firsts[kind]}")


@serial_blas
def fit_many(model: Mixture, datasets: Sequence[ArrayLike] | ArrayLike, **keywords: Any) -> Fits:
    """Fit the model to each data set, as for a simulation or a bootstrap.

    The data sets are shared among the model's ``n_threads``. Each fit has the bits that
    ``model.fit`` would give it. A data set that cannot be fitted does not stop the others, and each
    kind of warning is given once.

    Parameters
    ----------
    model : Mixture
        It is left as it is.
    datasets : sequence, or array of shape (n_datasets, n_rows, n_columns) or (n_datasets, n_rows)
        Each entry is an X of ``Mixture.fit``. They may differ in shape.
    **keywords
        ``sample_weight``, ``survey_weight``, ``trials``, ``exposure`` or ``stderr``: one number for
        all, or a sequence with an entry for each data set.

    Returns
    -------
    Fits

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> datasets = rng.normal(size=(20, 200, 1)) + 6 * rng.integers(2, size=(20, 200, 1))
    >>> fits = rbbm.fit_many(rbbm.Mixture(), datasets)
    >>> int((fits.n_components == 2).sum()), fits[0].parameters_["mean"].round().ravel().tolist()[1]
    (20, 6.0)
    """
    if not isinstance(model, Mixture):
        raise TypeError(f"fit_many takes a Mixture, not {type(model).__name__}")
    if is_pandas(datasets) or isinstance(datasets, Mapping | str):
        raise TypeError(
            f"datasets must be a sequence or an array of data sets, not a {type(datasets).__name__}"
        )
    tables = list(datasets)  # type: ignore[arg-type]
    model._settings.checked()
    unfitted = model.__sklearn_clone__()
    # Each data set has a thread to itself.
    on_one_thread: Mixture = copy(unfitted).set_params(n_threads=1)

    def fit(job: tuple[Any, dict[str, Any]]) -> MixtureFit | InputError:
        X, own_keywords = job
        try:
            return on_one_thread._fitted(X, None, **own_keywords)
        except InputError as error:
            return error
        except ValueError as error:  # NumPy raises this for rows of unequal lengths.
            return InputError(str(error))

    results: list[MixtureFit | InputError] = []
    jobs = zip(tables, _keywords(keywords, len(tables)), strict=True)
    with progress_bar(model.progress, "Fitting", len(tables)) as report:
        for result in in_order(fit, jobs, check_threads(model.n_threads)):
            results.append(result)
            report(f"{len(results):,} of {len(tables):,}")

    errors = {i: result for i, result in enumerate(results) if isinstance(result, InputError)}
    if errors and len(errors) == len(results):
        raise errors[0]
    _warn(results, errors)
    fits = [result if isinstance(result, MixtureFit) else None for result in results]
    return Fits(
        np.array([fit.log_likelihood if fit else np.nan for fit in fits], float),
        np.array([fit.k if fit else 0 for fit in fits], np.intp),
        np.array([bool(fit and fit.converged) for fit in fits], bool),
        errors,
        unfitted,
        results,
    )
