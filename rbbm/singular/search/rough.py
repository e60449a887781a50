"""A lower bound on λ for a case that is left open. No certificate rests on it."""

from fractions import Fraction

from rbbm.singular.proof.case import Case
from rbbm.singular.proof.ends import has_plain_measure
from rbbm.singular.proof.polynomials import Named, named
from rbbm.singular.search.optima import below
from rbbm.singular.search.terms import coefficient, least_terms


def rough_lower_bound(case: Case) -> Fraction:
    """If a k-th derivative of f is not 0, then |f| < ε on a set of volume O(ε^(1/k)).

    By Hölder's inequality, 1/λ of a product is at most the sum of its factors' 1/λ, and a prior
    that is unbounded costs a factor.
    """
    if not has_plain_measure(case):
        return Fraction(0)
    least, plain = min(Fraction(1), *case.measure), below(case)
    best = plain.bound(case).value if plain else Fraction(0)
    for g in set(case.generators).difference(case.monomials):
        content = named(g.polynomial.term_content())
        if (whole := _order(case, g)) is not None:
            best = max(best, least / (whole * case.power))
        rest = _order(case, named(g.polynomial / content.polynomial))
        if rest is not None and case.hidden.isdisjoint(content.used):
            inverse = max((content.points[0][i] / case.measure[i] for i in content.used), default=0)
            best = max(best, 1 / ((inverse + Fraction(rest) / least) * case.power))
    return best


def _order(case: Case, p: Named) -> int | None:
    """A bound on the order of vanishing at every point of S."""
    for term in least_terms(case, p):
        if case.is_unit(coefficient(case, p, term)):
            return sum(term)
    return int(p.polynomial.total_degree()) if case.hidden.isdisjoint(p.used) else None
