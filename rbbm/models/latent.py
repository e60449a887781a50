"""Models with a hidden class or hidden factors."""

from fractions import Fraction
from functools import partial
from itertools import combinations
from typing import Any

from rbbm.models import parts
from rbbm.models.parts import WHOLE_LINE, Row
from rbbm.singular.families import ClosedForm
from rbbm.singular.model import Model
from rbbm.singular.names import Block


def naive_bayes(
    n_features: int,
    n_classes: int = 2,
    true_probabilities: Any = None,
    true_weights: Any = None,
    *,
    concentration: Any = 1,
) -> Model:
    """Binary features that are independent given a hidden class, of Dirichlet weight a_i.

    In class i, feature j is 1 with probability b_i_j. The 2ⁿ cells' probabilities and the means of
    the products of distinct features are linear functions of each other.

    Parameters
    ----------
    n_features : int
        n.
    n_classes : int, default 2
        The number of fitted classes.
    true_probabilities : sequence of rows, optional
        For each true class, n numbers strictly between 0 and 1. By default the features are
        independent and fair.
    true_weights : sequence, optional
        One for each true class, summing to exactly 1. Equal by default.
    concentration : number, default 1
        Of the Dirichlet prior on the weights. The other priors are uniform.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = naive_bayes(3)
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=2, multiplicity=1)
    """
    n, k = parts.size(n_features, "n_features"), parts.size(n_classes, "n_classes")
    truth = None
    if true_probabilities is not None:
        table = parts.rows(true_probabilities, "true_probabilities")
        if len(table[0]) != n or not all(0 < p < 1 for row in table for p in row):
            raise ValueError(f"each row of true_probabilities needs {n} numbers between 0 and 1")
        truth = parts.true_mixture(table, true_weights)
    elif true_weights is not None:
        parts.distribution(true_weights, 1, "true_weights")
    alpha = parts.concentration(concentration)
    is_known = k == 2 and alpha == 1 and (truth is None or len(truth) == 1)
    return parts.deferred(
        f"naive Bayes with {k} classes and {n} features",
        [Block("a", k - 1), Block("b", k, n)],
        parts.closed_form_if_valid("naive bayes", n_features=n) if is_known else None,
        partial(_naive_bayes_model, n, k, alpha, truth),
    )


def _naive_bayes_model(
    n: int,
    k: int,
    alpha: Fraction,
    truth: dict[Row, Fraction] | None,
    description: str,
    form: ClosedForm | None,
) -> Model:
    if truth is None:
        truth = {(Fraction(1, 2),) * n: Fraction(1)}
    weights, fitted = parts.dirichlet(k, alpha), parts.names("b", k, n)
    variables = weights.variables + parts.flat(fitted)
    return Model(
        description,
        partial(_product_gaps, weights.formulas, fitted, truth),
        variables,
        dict.fromkeys(variables, (0, 1)),
        weights.constraints,
        weights.prior,
        _domain=weights.domain | dict.fromkeys(parts.flat(fitted), (0, 1)),
        _closed_form=form,
    )


def _product_gaps(
    weights: list[str], fitted: list[list[str]], truth: dict[Row, Fraction]
) -> list[str]:
    n = len(fitted[0])
    parts.require_terms(len(fitted) * 2**n)
    indices = (index for k in range(1, n + 1) for index in combinations(range(n), k))
    return [parts.moment_gap(index, weights, fitted, truth) for index in indices]


def factor_analysis(n_features: int, n_factors: int, true_loadings: Any = None) -> Model:
    """A Gaussian with the covariance LLᵀ + diag(s), for loadings l_i_j and variances s_i ≥ 0.

    A centred Gaussian is a regular model in its covariance, so the gaps in the covariance's entries
    are the generators.

    Parameters
    ----------
    n_features, n_factors : int
        The numbers of rows and columns of L.
    true_loadings : sequence of rows, optional
        One for each feature. By default the features are independent. The true s_i are 1.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = factor_analysis(3, 1)
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=9/4, multiplicity=1)
    """
    p, k = parts.size(n_features, "n_features"), parts.size(n_factors, "n_factors")
    parts.require_writable(p * (k + 1))
    truth = parts.rows([0] * p if true_loadings is None else true_loadings, "true_loadings")
    if len(truth) != p:
        raise ValueError(f"true_loadings needs a row for each of the {p} features")
    loadings, variances = parts.names("l", p, k), parts.flat(parts.names("s", p))
    return Model(
        f"factor analysis of {p} features with {k} factors",
        partial(_covariance_gaps, loadings, variances, truth),
        parts.flat(loadings) + variances,
        dict.fromkeys(parts.flat(loadings), WHOLE_LINE) | dict.fromkeys(variances, (0, None)),
        _domain=dict.fromkeys(variances, (0, None)),
        _reach=parts.reach(*((sum(map(abs, row), Fraction()),) for row in truth)),
    )


def _covariance_gaps(
    loadings: list[list[str]], variances: tuple[str, ...], truth: list[Row]
) -> list[str]:
    gaps = []
    for i, j in parts.multi_indices(len(loadings), [2], len(loadings[0])):
        terms = [f"{x}*{y}" for x, y in zip(loadings[i], loadings[j], strict=True)]
        value = sum((x * y for x, y in zip(truth[i], truth[j], strict=True)), Fraction())
        if i == j:
            terms.append(variances[i])
            value += 1
        gaps.append(" + ".join(terms) + parts.minus(value))
    return gaps
