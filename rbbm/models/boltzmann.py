"""The restricted Boltzmann machine, which is polynomial in the tanh of its weights."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any

from flint import fmpq_mpoly_ctx

from rbbm.algebra.expansion import exact
from rbbm.algebra.germ import Polynomial, constant_term
from rbbm.algebra.limits import MAX_VARIABLES, require
from rbbm.algebra.text import listed
from rbbm.models import parts
from rbbm.singular.model import Model


def boltzmann_machine(
    n_visible: int,
    n_hidden: int,
    true_units: Any = (),
    *,
    biases: bool = False,
    limit: Any = None,
) -> Model:
    """A restricted Boltzmann machine whose units are ±1: p(x) ∝ Σ_h exp(Σ w_ij h_i x_j).

    The parameters are ti_j = tanh w_ij, for hidden unit i and visible unit j. On a bounded range
    that is an analytic change of coordinates. Since exp(wx) ∝ 1 + x tanh w, p is proportional to
    a polynomial Σ c_S Π_(j∈S) x_j, and the product over S has the mean c_S/c_∅. No cell is empty,
    and these means determine the cells linearly. So their gaps, times c_∅ > 0, are the generators.

    Parameters
    ----------
    n_visible, n_hidden : int
        The sizes of the two layers.
    true_units : sequence of rows, optional
        For each true hidden unit, the tanh of its weights, followed by that of its bias if there
        are ``biases``. The other true weights and biases are 0, so by default x is uniform.
    biases : bool, default False
        Whether the units have biases, whose tanh is bj for visible unit j and ci for hidden unit i.
    limit : number, optional
        No parameter is larger in size. It is below 1, and by default halfway there from the
        largest true one.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> rbbm.learning_coefficient(boltzmann_machine(3, 1))
    LearningCoefficient(value=3/4, multiplicity=1)
    """
    m, h = parts.size(n_visible, "n_visible", 1 if biases else 2), parts.size(n_hidden, "n_hidden")
    require(m * h + (m + h) * biases, MAX_VARIABLES, "the number of parameters")
    truth = parts.table(units, "true_units") if (units := listed(true_units)) else []
    if len(truth) > h or any(len(row) != m + biases for row in truth):
        raise ValueError(f"true_units must be at most {h} rows of {m + biases} numbers")
    largest = max((abs(x) for row in truth for x in row), default=Fraction())
    limit = (1 + largest) / 2 if limit is None else parts.number(limit, "limit")
    if not largest < limit < 1:
        raise ValueError("true_units holds values of tanh: their sizes must be below limit < 1")
    weights = parts.names("t", h, m)
    own, shared = (parts.names("c", h), parts.names("b", m)) if biases else ([[]] * h, [])
    fitted = [row + bias for row, bias in zip(weights, own, strict=True)]
    variables = parts.flat(weights, own, shared)
    ranges = dict.fromkeys(variables, (-limit, limit))
    return Model(
        f"restricted Boltzmann machine of {m} visible and {h} hidden units",
        partial(_correlation_gaps, variables, m, fitted, parts.flat(shared), truth),
        variables,
        dict(ranges),
        _domain=ranges,
    )


def _correlation_gaps(
    variables: Sequence[str],
    m: int,
    fitted: list[list[str]],
    visible: Sequence[str],
    truth: list[parts.Row],
) -> list[str]:
    terms = 2 ** (len(variables) - len(fitted))
    parts.require_terms(terms)
    ring = fmpq_mpoly_ctx.get(tuple(variables))
    named = dict(zip(variables, ring.gens(), strict=True))

    def times(c: list[Polynomial], row: Sequence[Any]) -> list[Polynomial]:
        """The coefficients, by the bits of S, times Π (1 + t_j x_j), where x_j² = 1."""
        for j, t in enumerate(row):
            bit = 1 << j if j < m else 0  # A bias comes last, and multiplies no x.
            c = [c[s] + t * c[s ^ bit] for s in range(len(c))]
        return c

    def coefficients(units: list[list[Any]]) -> list[Polynomial]:
        c = [ring.constant(s == 0) for s in range(2**m)]
        for row in units:
            pairs = zip(times(c, row), times(c, [-t for t in row]), strict=True)
            c = [(up + down) / 2 for up, down in pairs]
        return c

    c = times(
        coefficients([[named[t] for t in row] for row in fitted]), [named[b] for b in visible]
    )
    true = list(map(constant_term, coefficients([list(map(exact, row)) for row in truth])))
    gaps = (c[s] - c[0] * true[s] / true[0] for s in range(1, 2**m))
    return [str(gap) for gap in gaps if gap]
