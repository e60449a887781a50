"""The number of factors in factor analysis, by the singular BIC.

The model is one component of ``families/factors.py``: x is N(μ, ΛΛᵀ + Ψ) with q columns in Λ.
``mixture/factors.py`` finds its maximum for each q. With d columns and a truth of r factors, the
covariance has λ ≤ (d(q + 2) + r(d − q + 1))/4, and the mean adds d/2. For r = q that is half the
dimension of the model, which is exact for a generic truth.

References
----------
Drton, M., Gross, E., Kosta, D., Leykin, A., Sullivant, S. and Windisch, D. (2025). Singular
learning theory for factor analysis. arXiv:2511.15419.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rbbm.data.dataset import prepare
from rbbm.diagnostics import Diagnostic, InputError, Kind, warn_of
from rbbm.families.factors import ROWS_PER_FACTOR, ledermann_bound
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array
from rbbm.kernels.labelled import Labels
from rbbm.mixture.factors import FactorFit, FactorSearch
from rbbm.selection.bootstrap import StoppingRule, TestResult, sequential_test
from rbbm.selection.coefficients import Coefficient, Triangle, singular_bics
from rbbm.selection.ranks import RankSelection, best_rank, check_rank, with_labels

# By default the search ends once this many sizes past the best have been fitted.
_SIZES_PAST_BEST = 2
# A factor's test has up to 39 replicates, and the level 5%.
_TEST = StoppingRule(exceedances=2, most=39, shortcuts=True)
# By chance a factor gains about 1 for each parameter that it adds. A gain of twice that, and this
# much more, needs no test.
_CLEAR_MARGIN = 4.0


def select_factors(
    X: ArrayLike, *, max_factors: int | None = None, n_threads: int | None = None
) -> RankSelection:
    """The number of factors in Gaussian factor analysis, by the singular BIC.

    The covariance is ΛΛᵀ + Ψ with Ψ diagonal, and the mean is free. Each number of factors is
    fitted by maximum likelihood from several starts. The learning coefficients of a model with
    spare factors are the upper bounds of Drton and others, and are labelled so. With few rows the
    singular BIC charges a factor less than chance gains. So a factor whose gain is small must also
    pass a bootstrap test at the level of 5%, and a warning says where that decided.

    Parameters
    ----------
    X : array_like or frame of shape (n_samples, n_features)
        Numbers, in at least three columns. Cells may be missing at random. A constant column is
        left out, with a warning. Collinear columns, such as items beside their total, are refused.
    max_factors : int, optional
        Every number from 0 to this one is fitted. By default the search goes two past the best. It
        never passes the most that the columns identify, and q factors need 5(q + 1) rows.
    n_threads : int, optional
        For the kernels. It changes no result.

    Returns
    -------
    RankSelection

    References
    ----------
    Drton, M. and Plummer, M. (2017). A Bayesian information criterion for singular models. Journal
    of the Royal Statistical Society B 79, 323–380.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 10)) + rng.normal(size=(300, 10))
    >>> found = select_factors(X)
    >>> found.best, found.parameters()["loadings"].shape
    (2, (10, 2))
    """
    asked = None if max_factors is None else check_rank(max_factors, "max_factors")
    dataset = prepare(X, n_threads=n_threads)
    if len(dataset.names) < 3:
        raise InputError(f"factor analysis needs at least 3 columns, not {len(dataset.names)}")
    result = _choose(FactorSearch.of(dataset), asked, dataset.labels)
    warn_of(result.diagnostics)
    return result


@serial_blas
def _choose(search: FactorSearch, asked: int | None, labels: Labels) -> RankSelection:
    n, identified = search.n, ledermann_bound(search.d)
    # The mean and q factors fit any q + 1 distinct rows exactly.
    allowed = min(n // ROWS_PER_FACTOR - 1, len(search.sample.repeats) - 2)
    if allowed < 1:
        raise InputError(
            f"{n} rows are too few: one factor needs {2 * ROWS_PER_FACTOR}, and 3 that differ"
        )
    most = min(identified, allowed, identified if asked is None else asked)

    fits = [search.without_factors()]
    tests: dict[int, TestResult] = {}

    def is_significant(q: int) -> bool:
        if q not in tests:
            tests[q] = _test(search, fits[q - 1], fits[q])
        return tests[q].significant

    while True:
        coefficients = _coefficients(search, fits)
        log_likelihoods = np.array([fit.log_likelihood for fit in fits])
        scores = singular_bics(log_likelihoods, n, coefficients)
        best, doubts = best_rank(scores, is_significant)
        last = len(fits) - 1
        if last == most or (asked is None and last >= best + _SIZES_PAST_BEST):
            break
        fits.append(search.with_one_more(fits[-1]))

    search.refuse_collinear(fits[best])
    diagnostics = [*search.diagnostics(fits[best]), *doubts, *_limits(search, fits, best, asked)]
    return RankSelection(
        best=best,
        n_samples=n,
        log_likelihood=log_likelihoods,
        sbic=scores,
        p_value=np.array([tests[q].p_value if q in tests else np.nan for q in range(len(fits))]),
        coefficients=coefficients,
        diagnostics=tuple(diagnostics),
        _parameters=partial(_parameters, [search.parameters(fit) for fit in fits], labels),
    )


def _test(search: FactorSearch, smaller: FactorFit, larger: FactorFit) -> TestResult:
    gain = larger.log_likelihood - smaller.log_likelihood
    if gain > 2 * (search.d - smaller.q) + _CLEAR_MARGIN:
        return TestResult(significant=True)
    return sequential_test(gain, search.gains_by_chance(smaller), _TEST)


def _coefficients(search: FactorSearch, fits: Sequence[FactorFit]) -> Triangle:
    """λ for each number of factors q and each truth r, by the formula at the top of this file.

    Missing cells can only lower it, and they do not if every two columns occur together in a row.
    """
    d = search.d

    def coefficient(q: int, r: int) -> Coefficient:
        value = Fraction(d, 2) + Fraction(d * (q + 2) + r * (d - q + 1), 4)
        if fits[r].is_heywood.any():
            return Coefficient(value, 1, "approximate")
        is_exact = q == r and (q == 0 or search.pair_never_seen is None)
        return Coefficient(value, 1, "exact" if is_exact else "upper bound")

    return tuple(tuple(coefficient(q, r) for r in range(q + 1)) for q in range(len(fits)))


def _limits(
    search: FactorSearch, fits: Sequence[FactorFit], best: int, asked: int | None
) -> Iterator[Diagnostic]:
    """What other than the criterion may have decided the number of factors."""
    last, identified = len(fits) - 1, ledermann_bound(search.d)
    if not all(fit.converged for fit in fits[: best + 2]):
        yield Diagnostic(Kind.NOT_CONVERGED, "a fit stopped short of its maximum")
    if last == identified:
        cause = f"{search.d} independent columns identify"
        # Only a model with fewer parameters than a free covariance can have missed anything.
        is_in_doubt = best == last and (search.d - last) ** 2 > search.d + last
    else:
        cause = "max_factors allows" if last == asked else "so few distinct rows allow"
        is_in_doubt = best == last > 0
    if is_in_doubt:
        text = f"the best number of factors is {last}, the most that {cause}, so there may be more"
        yield Diagnostic(Kind.STOPPED_BY_CAP, text)
    elif asked is not None and last < asked:
        text = f"only up to {last} factor(s) were fitted, which is the most that {cause}"
        yield Diagnostic(Kind.STOPPED_BY_CAP, text)


def _parameters(each: list[dict[str, Array]], labels: Labels, q: int) -> dict[str, Any]:
    return {name: with_labels(values.copy(), labels) for name, values in each[q].items()}
