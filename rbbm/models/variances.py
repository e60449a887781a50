"""Gaussian mixtures with free variances. docs/singular-models.md says which moments suffice."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from math import factorial
from typing import Any

from rbbm.algebra.text import listed
from rbbm.models import parts
from rbbm.models.parts import WHOLE_LINE, Row
from rbbm.singular.model import Model


def location_scale_mixture(
    n_components: int,
    true_means: Any = 0,
    true_variances: Any = 1,
    true_weights: Any = None,
    *,
    equal_variances: bool = False,
    variance_range: tuple[Any, Any] | None = None,
    concentration: Any = 1,
) -> Model:
    """Gaussians on the line with means bi, variances vi and Dirichlet weights ai.

    With H components and r true ones, the gap in the density changes its sign at most
    2(H + r − 1) times. So the gaps in the moments up to that degree bound it, and are the
    generators. They are of the size of the Kullback information while no variance reaches twice
    the largest true one.

    Parameters
    ----------
    n_components : int
        H.
    true_means, true_variances : number or sequence, default 0 and 1
        One for each true component. A single variance serves for all.
    true_weights : sequence, optional
        Equal by default.
    equal_variances : bool, default False
        Whether the components share one variance, v.
    variance_range : pair, optional
        It lies strictly between 0 and twice the largest true variance. By default it runs from
        half the smallest to 3/2 of the largest.
    concentration : number, default 1
        Of the Dirichlet prior on the weights.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> rbbm.learning_coefficient(location_scale_mixture(2, equal_variances=True))
    LearningCoefficient(value=7/6, multiplicity=1)
    """
    h, means = parts.size(n_components, "n_components"), parts.numbers_of(true_means, "true_means")
    spreads = parts.numbers_of(true_variances, "true_variances")
    if len(spreads) == 1:
        spreads *= len(means)
    if not means or len(spreads) != len(means) or min(spreads) <= 0:
        raise ValueError("true_variances must be a positive number for each of the true_means")
    truth = parts.true_mixture(list(zip(means, spreads, strict=True)), true_weights)
    least, most = min(v for _, v in truth), max(v for _, v in truth)
    if len(truth) > h or (equal_variances and least < most):
        raise ValueError(f"{h} such components cannot make up the {len(truth)} true ones")
    given = (least / 2, 3 * most / 2) if variance_range is None else listed(variance_range)
    ends = parts.numbers_of(given, "variance_range")
    if len(ends) != 2 or not 0 < ends[0] <= least <= most <= ends[1] < 2 * most:
        raise ValueError(
            "variance_range must be (low, high), hold the true variances, and lie strictly between "
            "0 and twice the largest: past that, moments understate the Kullback information"
        )
    parts.require_writable(3 * h)
    weights = parts.dirichlet(h, parts.concentration(concentration))
    centres = parts.flat(parts.names("b", h))
    variances = ("v",) * h if equal_variances else parts.flat(parts.names("v", h))
    ranges = dict.fromkeys(variances, (ends[0], ends[1]))
    return Model(
        f"Gaussian mixture of {h} components of {'equal' if equal_variances else 'free'} variances",
        partial(_hermite_gaps, weights.formulas, list(zip(centres, variances, strict=True)), truth),
        (*weights.variables, *centres, *ranges),
        dict.fromkeys(weights.variables, (0, 1)) | dict.fromkeys(centres, WHOLE_LINE) | ranges,
        weights.constraints,
        weights.prior,
        _reach=parts.reach(*truth),
        _domain={**weights.domain, **ranges},
    )


def _hermite_gaps(
    weights: Sequence[str], fitted: Sequence[Sequence[str]], truth: dict[Row, Fraction]
) -> list[str]:
    """The means of the first true component's Hermite polynomials, which span the moments.

    Under a component whose mean and variance are larger by b and v, that of degree k has the
    mean k! Σ_j b^(k − 2j) (v/2)^j / ((k − 2j)! j!).
    """
    origin, degree, gaps = next(iter(truth)), 2 * (len(fitted) + len(truth) - 1), []
    terms = len(fitted) * degree**2 // 4
    parts.require_terms(terms)
    offsets = [parts.measured_from(row, origin) for row in fitted]
    for k in range(1, degree + 1):
        series = {
            (k - 2 * j, j): factorial(k) // (factorial(k - 2 * j) * factorial(j) * 2**j)
            for j in range(k // 2 + 1)
        }
        means = (
            " + ".join(
                f"{c}*{parts.monomial(row, [0] * i + [1] * j)}" for (i, j), c in series.items()
            )
            for row in offsets
        )
        value = sum(
            share * c * (b - origin[0]) ** i * (v - origin[1]) ** j
            for (b, v), share in truth.items()
            for (i, j), c in series.items()
        )
        total = " + ".join(f"{a}*({mean})" for a, mean in zip(weights, means, strict=True))
        gaps.append(total + parts.minus(value))
    return gaps
