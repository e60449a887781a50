"""Points with real algebraic coordinates. Arithmetic on irrational ones is z3's."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from math import prod
from typing import Any

from rbbm.algebra.expansion import exact
from rbbm.algebra.germ import Polynomial, exponents
from rbbm.algebra.solver import Root, from_solver
from rbbm.singular.proof.case import ProofError, demand

Number = Fraction | Root
Point = Sequence[Number]


def _term(number: Number) -> Any:
    import z3

    if isinstance(number, Fraction):
        return z3.RealVal(str(number))
    text = "0"
    for c in reversed(number.coefficients):
        text = f"(+ (* {text} x) (- {max(c, 0)} {max(-c, 0)}))"
    try:
        parsed = z3.parse_smt2_string(f"(assert (> (root-obj {text} {number.position + 1}) 0))")
    except z3.Z3Exception:
        raise ProofError("the polynomial has no such root") from None
    return parsed[0].arg(0)


def _simplified(term: Any) -> Any:
    import z3

    return z3.simplify(term, max_degree=10_000)


def sign(number: Number) -> int:
    if isinstance(number, Fraction):
        return (number > 0) - (number < 0)
    return bool(_simplified(_term(number) > 0)) - bool(_simplified(_term(number) < 0))


def solution(a: Number, b: Number, value: Number) -> Number:
    """The x with a·x + b = value."""
    if isinstance(a, Fraction) and isinstance(b, Fraction) and isinstance(value, Fraction):
        return (value - b) / a
    return from_solver(_simplified((_term(value) - _term(b)) / _term(a)))


def square_root(number: Number) -> Number:
    import z3

    return from_solver(_simplified(z3.Sqrt(_term(number))))


def value_at(polynomial: Polynomial, point: Point, opaque: Collection[int] = ()) -> Number:
    """The value, which must not depend on the ``opaque`` variables."""
    rational: dict[int | str, Any] = {
        i: exact(x) for i, x in enumerate(point) if isinstance(x, Fraction) and i not in opaque
    }
    rest = polynomial.subs(rational)
    groups: dict[tuple[int, ...], list[tuple[Fraction, list[Number]]]] = {}
    for v, c in zip(exponents(rest), rest.coeffs(), strict=True):
        roots = [point[i] for i, e in enumerate(v) if i not in opaque for _ in range(e)]
        groups.setdefault(tuple(v[i] for i in opaque), []).append((Fraction(str(c)), roots))
    sums = {key: _total(terms) for key, terms in groups.items()}
    known = sums.pop((0,) * len(opaque), Fraction())
    demand(not any(map(sign, sums.values())), "a value depends on the remainder of a series")
    return known


def _total(terms: list[tuple[Fraction, list[Number]]]) -> Number:
    if not any(roots for _, roots in terms):
        return sum((c for c, _ in terms), Fraction())
    return from_solver(_simplified(sum(_term(c) * prod(map(_term, roots)) for c, roots in terms)))
