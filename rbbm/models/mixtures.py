"""Mixtures whose Kullback information is of the size of the gaps in their mixing moments.

Let there be r true components p_j, and put Q(b) = Π|b − p_j|². Any smooth function of b is a
polynomial of degree below 2r plus O(Q), by Hermite interpolation. So the gap in any moment, or in
the density, is bounded by the gaps in the moments below degree 2r, and by Σ a_i Q(b_i). That sum
is itself the gap in a moment of degree 2r. Its terms cannot cancel, so each is a generator.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from itertools import product
from math import comb
from typing import Any

from rbbm.algebra.text import listed
from rbbm.models import parts
from rbbm.models.custom import divergence
from rbbm.models.parts import WHOLE_LINE, Row
from rbbm.singular.families import ClosedForm
from rbbm.singular.model import Model
from rbbm.singular.names import Block


def binomial_mixture(
    n_components: int,
    trials: int,
    true_probabilities: Any = "1/2",
    true_weights: Any = None,
    *,
    concentration: Any = 1,
    probability_range: tuple[Any, Any] = (0, 1),
) -> Model:
    """Binomial components with probabilities b_i, and Dirichlet(``concentration``) weights a_i.

    The cells' probabilities and the mixing moments up to degree ``trials`` are linear functions
    of each other. With 2r trials or more, for r true components, the moments up to degree 2r
    bound the rest. Where a true cell is empty, the cells are used as ``discrete`` uses them.

    Parameters
    ----------
    n_components : int
        The number of fitted components.
    trials : int
        In each observation.
    true_probabilities : number or sequence, default "1/2"
        One for each true component.
    true_weights : sequence, optional
        One for each true component, summing to exactly 1. Equal by default.
    concentration : number, default 1
        Of the Dirichlet prior on the weights. The other priors are uniform.
    probability_range : pair, default (0, 1)
        The range of each b_i. It holds the true probabilities.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = binomial_mixture(2, trials=3, true_probabilities="1/3")
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=3/4, multiplicity=1)
    """
    trials = parts.size(trials, "trials")
    truth = _one_each(true_probabilities, true_weights, "true_probabilities")
    if len(ends := listed(probability_range)) != 2:
        raise ValueError(f"probability_range must be (low, high), not {probability_range!r}")
    low, high = parts.numbers_of(ends, "probability_range")
    if not 0 <= low < high <= 1 or not all(low <= p <= high for (p,) in truth):
        raise ValueError("probability_range must lie in [0, 1], and hold the true probabilities")
    name = f"binomial mixture of {n_components} components and {trials} trials"
    inside = all(low < p < high for (p,) in truth)
    build = _cells if all(p in (0, 1) for (p,) in truth) else _generators
    return _mixture(
        name, n_components, truth, concentration, trials, (low, high), inside, build, domain=(0, 1)
    )


def poisson_mixture(
    n_components: int, true_rates: Any = 1, true_weights: Any = None, *, concentration: Any = 1
) -> Model:
    """Poisson components with rates b_i, and Dirichlet(``concentration``) weights a_i.

    The factorial moments of the counts are the mixing moments. For r true components, those up to
    degree 2r bound the rest on any bounded range of rates.

    Parameters
    ----------
    n_components : int
        The number of fitted components.
    true_rates : number or sequence, default 1
        A positive rate for each true component.
    true_weights : sequence, optional
        One for each true component, summing to exactly 1. Equal by default.
    concentration : number, default 1
        Of the Dirichlet prior on the weights. The other priors are uniform.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = poisson_mixture(3)
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=1, multiplicity=1)
    """
    truth = _one_each(true_rates, true_weights, "true_rates")
    if min(truth)[0] <= 0:
        raise ValueError("true_rates must be positive")
    name = f"Poisson mixture of {n_components} components"
    return _mixture(name, n_components, truth, concentration, None, (0, None), domain=(0, None))


def multinomial_mixture(
    n_components: int,
    trials: int,
    true_probabilities: Any,
    true_weights: Any = None,
    *,
    concentration: Any = 1,
) -> Model:
    """Multinomial components, and Dirichlet(``concentration``) weights a_i.

    Component i has the probabilities b_i_j, and 1 minus their sum. As for binomials, the cells'
    probabilities are equivalent to the mixing moments up to degree ``trials``. For r true
    components, degree 2r is enough.

    Parameters
    ----------
    n_components : int
        The number of fitted components.
    trials : int
        In each observation.
    true_probabilities : sequence of rows
        For each true component, positive numbers that sum to exactly 1.
    true_weights : sequence, optional
        One for each true component, summing to exactly 1. Equal by default.
    concentration : number, default 1
        Of the Dirichlet prior on the weights. The other priors are uniform.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = multinomial_mixture(2, trials=2, true_probabilities=["1/3"] * 3)
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=3/2, multiplicity=2)
    """
    trials, table = (
        parts.size(trials, "trials"),
        parts.table(true_probabilities, "true_probabilities"),
    )
    if any(min(row) <= 0 or sum(row) != 1 or len(row) < 2 for row in table):
        raise ValueError("each row of true_probabilities must be positive and sum to exactly 1")
    truth = parts.true_mixture([row[:-1] for row in table], true_weights)
    name = f"multinomial mixture of {n_components} components and {trials} trials"
    return _mixture(
        name, n_components, truth, concentration, trials, (0, 1), domain=(0, 1), simplex=True
    )


def gaussian_mixture(
    n_components: int, true_means: Any = 0, true_weights: Any = None, *, concentration: Any = 1
) -> Model:
    """Gaussian components of known variance with means b_i, and Dirichlet weights a_i.

    The density's Hermite coefficients are the mixing moments. For r true components, those up to
    degree 2r bound the rest on any bounded range of means.

    Parameters
    ----------
    n_components : int
        The number of fitted components.
    true_means : number or sequence, default 0
        A number for each true component, or a row in several dimensions.
    true_weights : sequence, optional
        One for each true component, summing to exactly 1. Equal by default.
    concentration : number, default 1
        Of the Dirichlet prior on the weights. The other priors are uniform.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = gaussian_mixture(2, true_means=[[0, 0]])
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=3/2, multiplicity=2)
    """
    truth = parts.true_mixture(parts.rows(true_means, "true_means"), true_weights)
    name = f"Gaussian mixture of {n_components} components"
    return _mixture(name, n_components, truth, concentration, None, WHOLE_LINE, domain=None)


def equal_weight_rbbm(n_components: int, n_features: int = 1, true_means: Any = None) -> Model:
    """The radial basis Boltzmann machine at a known β: Gaussian kernels b_i of equal weight.

    The generators are those of ``gaussian_mixture``, with the weights fixed.

    Parameters
    ----------
    n_components : int
        The number of kernels.
    n_features : int, default 1
        Their dimension.
    true_means : sequence of rows, optional
        The true kernels, which may repeat. By default one, at 0.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = equal_weight_rbbm(2, n_features=2)
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=3/2, multiplicity=1)
    """
    h, d = parts.size(n_components, "n_components"), parts.size(n_features, "n_features")
    truth = None
    if true_means is not None:
        truth = parts.true_mixture(parts.rows(true_means, "true_means"), None)
        if any(len(row) != d for row in truth):
            raise ValueError(f"each true mean needs {d} coordinates")
        if any((share * h).denominator > 1 for share in truth.values()):
            raise ValueError(f"{h} kernels of equal weight cannot make up these true kernels")
    has_one_kernel = truth is None or len(truth) == 1
    form = (
        parts.closed_form_if_valid("rbbm", n_components=h, dimension=d) if has_one_kernel else None
    )
    means = Block("b", h, d if d > 1 else None)
    description = f"RBBM of {h} kernels in {d} dimensions"
    return parts.deferred(description, [means], form, partial(_rbbm_model, means, truth))


def _rbbm_model(
    means: Block, truth: dict[Row, Fraction] | None, description: str, form: ClosedForm | None
) -> Model:
    h, fitted = means.n_rows, parts.names(*means)
    if truth is None:
        truth = {(Fraction(),) * len(fitted[0]): Fraction(1)}
    return Model(
        description,
        partial(_generators, [f"1/{h}"] * h, fitted, truth, None),
        parts.flat(fitted),
        dict.fromkeys(parts.flat(fitted), WHOLE_LINE),
        _reach=parts.reach(*truth),
        _closed_form=form,
    )


def _one_each(values: Any, weights: Any, name: str) -> dict[Row, Fraction]:
    table = parts.rows(values, name)
    if len(table[0]) != 1:
        raise ValueError(f"{name} must be one number for each true component")
    return parts.true_mixture(table, weights)


def _generators(
    weights: Sequence[str], fitted: list[list[str]], truth: dict[Row, Fraction], trials: int | None
) -> list[str]:
    d, r = len(fitted[0]), len(truth)
    degrees = range(1, min(trials or 2 * r, 2 * r - 1) + 1)
    indices = parts.multi_indices(d, degrees, len(fitted))
    gaps = [parts.moment_gap(index, weights, fitted, truth) for index in indices]
    if trials is not None and trials < 2 * r:
        return gaps
    # Q(b) is of the size of the largest of these products.
    pairs = list(parts.multi_indices(d, [2], len(fitted) * comb(d + 1, 2) ** (r - 1)))
    for weight, row in zip(weights, fitted, strict=True):
        squares = [[parts.monomial(parts.measured_from(row, p), k) for k in pairs] for p in truth]
        gaps += ("*".join([weight, *choice]) for choice in product(*squares))
    return gaps


def _cells(
    weights: Sequence[str], fitted: list[list[str]], truth: dict[Row, Fraction], trials: int
) -> str:
    def cell(k: int) -> str:
        pairs = zip(weights, fitted, strict=True)
        return " + ".join(f"{a}*{b}^{k}*(1 - {b})^{trials - k}" for a, (b,) in pairs)

    ends = {int(p) * trials: share for (p,), share in truth.items()}
    counts = sorted({0, 1, trials - 1, trials})  # C(N, k) times these bound the cells between
    return divergence([cell(k) for k in counts], [ends.get(k, Fraction()) for k in counts])


def _mixture(
    name: str,
    n_components: int,
    truth: dict[Row, Fraction],
    concentration: Any,
    trials: int | None,
    ends: tuple[Any, Any],
    inside: bool = True,
    build: Any = _generators,
    *,
    domain: tuple[int, int | None] | None,
    simplex: bool = False,
) -> Model:
    """A mixture with Dirichlet weights, whose generators ``build`` writes.

    ``ends`` is the range of each component's parameter, and ``domain`` the widest range that a user
    may ask for. The closed form holds only if the truth is strictly ``inside`` the ends. With
    ``simplex``, the parameters of a component are probabilities whose sum is at most 1.
    """
    h, d = parts.size(n_components, "n_components"), len(next(iter(truth)))
    if len(truth) > h and (trials is None or trials >= 2 * h):
        raise ValueError(f"{h} components cannot make up {len(truth)} true ones")
    alpha = parts.concentration(concentration)
    sizes = {"n_components": h, "n_true": len(truth), "dimension": d, "trials": trials}
    form = parts.closed_form_if_valid(
        "mixture", **sizes, concentration=list(alpha.as_integer_ratio())
    )
    components = Block("b", h, d if d > 1 else None)
    generators = partial(build, truth=truth, trials=trials)
    write_out = partial(
        _mixture_model, components, alpha, generators, ends, domain, simplex, parts.reach(*truth)
    )
    return parts.deferred(
        name, [Block("a", h - 1), components], form if inside else None, write_out
    )


def _mixture_model(
    components: Block,
    alpha: Fraction,
    generators: Callable[[list[str], list[list[str]]], str | list[str]],
    ends: tuple[Any, Any],
    domain: tuple[int, int | None] | None,
    simplex: bool,
    reach: int,
    description: str,
    form: ClosedForm | None,
) -> Model:
    weights, fitted = parts.dirichlet(components.n_rows, alpha), parts.names(*components)
    sums = [f"1 - {' - '.join(row)}" for row in fitted if simplex and len(row) > 1]
    return Model(
        description,
        partial(generators, weights.formulas, fitted),
        weights.variables + parts.flat(fitted),
        dict.fromkeys(weights.variables, (0, 1)) | dict.fromkeys(parts.flat(fitted), ends),
        (*weights.constraints, *sums),
        weights.prior,
        _reach=reach,
        _closed_form=form,
        _domain=weights.domain | (dict.fromkeys(parts.flat(fitted), domain) if domain else {}),
    )
