"""Bounds on an ideal's pair that need no facet of its Newton polyhedron."""

from fractions import Fraction
from functools import reduce
from math import lcm

from rbbm.newton.display import listing, monomial_text, polynomial_text
from rbbm.newton.germ import Polynomial, exponents, factors_of, minimal
from rbbm.newton.ideal import Ideal
from rbbm.newton.problem import Space
from rbbm.newton.programme import newton_pair
from rbbm.newton.zeros import changes_sign
from rbbm.singular.pairs import Bound, Pair


def newton_bound(ideal: Ideal, space: Space) -> Bound:
    """From above: no function outgrows the sum of its terms. For monomials this is the pair."""
    points = minimal(point for g in ideal.generators for point in g.points)
    optimum = newton_pair(points, [h + 1 for h in space.prior])
    pair = Pair(optimum.value / ideal.power, optimum.multiplicity)
    terms = listing(monomial_text(point, space.names) for point in points)
    scale = lcm(*(a.denominator for a in optimum.weights))
    weights = (
        f"{name}: {a * scale}" for name, a in zip(space.names, optimum.weights, strict=True) if a
    )
    return Bound(
        pair,
        f"The generators' least terms are ${terms}$. "
        f"The linear programme picks the weights $({listing(weights)})$, under which the measure "
        f"has weight ${optimum.value * scale}$ and $H$ has weight ${ideal.power * scale}$. Their "
        f"ratio is ${pair.value}$, and the best weights form a cone of dimension "
        f"${pair.multiplicity}$. So the Newton pair is ${pair}$, which is an upper bound.",
    )


def hypersurface_bounds(ideal: Ideal, space: Space) -> list[Bound]:
    """From above: a common factor that changes sign vanishes on a smooth hypersurface."""
    if any(g.remainder or g.is_monomial for g in ideal.generators):
        return []
    common = reduce(Polynomial.gcd, (g.polynomial for g in ideal.generators))
    return [
        Bound(
            pair := Pair(1 / (k * ideal.power), 1),
            f"The factor ${polynomial_text(factor, space.names)}$ changes sign, so $H$ vanishes to "
            f"order ${k * ideal.power}$ on a hypersurface. That gives the upper bound ${pair}$.",
        )
        for factor, k in factors_of(common)
        if changes_sign(factor, space.nonnegative)
    ]


def lower_bound(ideal: Ideal, space: Space, newton: Bound) -> Bound:
    """From below: the better of what the monomial generators give and what the order gives."""
    monomials = tuple(g for g in ideal.generators if g.is_monomial)
    if len(monomials) == len(ideal.generators):
        return Bound(newton.pair, "The generators are monomials, so the Newton pair is attained.")
    bounds = [_order_bound(ideal, space)]
    if monomials:
        pair = newton_bound(Ideal(monomials, ideal.power), space).pair
        bounds.append(Bound(pair, f"The monomial generators alone give the lower bound ${pair}$."))
    return max(bounds)


def _order_bound(ideal: Ideal, space: Space) -> Bound:
    """If a k-th derivative is not 0, then |g| < ε on a set of volume O(ε^(1/k)).

    A prior that is unbounded costs a factor, by Hölder's inequality.
    """
    d = len(space.names)
    orders = [sum(exponents(g.polynomial)[-1]) for g in ideal.generators if g.polynomial]
    if not orders:
        return Bound(Pair(Fraction(0), d), "No term of the series is known to be non-zero.")
    least = min(Fraction(0), *space.prior)
    pair = Pair((1 + least) / (min(orders) * ideal.power), d if least else 1)
    return Bound(
        pair,
        f"A generator has a term of degree ${min(orders)}$, which gives the lower bound ${pair}$.",
    )
