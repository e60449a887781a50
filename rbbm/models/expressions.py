"""The calculus that a user's own model needs, done by SymPy on trees and never on text."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import comb
from typing import Any, NamedTuple

import sympy
from flint import arb

from rbbm.algebra.balls import gradient, sign_of_ball
from rbbm.algebra.germ import Polynomial, exponents, ring_of
from rbbm.algebra.limits import MAX_BITS, require
from rbbm.algebra.rational import Quotients
from rbbm.algebra.symbolic import expression_from, tree_of
from rbbm.algebra.syntax import Node, Power, Product, Sum, degree_of, names_in
from rbbm.models import parts

_MAX_COEFFICIENTS = 200
_TERMS = {"exp": 1, "sin": 2, "cos": 2, "sinh": 2, "cosh": 2}  # exponentials in each function


def _expanded(node: Node, first: Sequence[Node] = ()) -> Polynomial:
    """The numerator, with each function or root as a variable. ``first`` are the first variables.

    FLINT does this at once, and refuses what is past a limit before it starts. SymPy does neither.
    """
    atoms = {atom: str(i) for i, atom in enumerate(first)}

    def plain(node: Node) -> Node:
        match node:
            case Fraction():
                return node
            case Sum(operands) | Product(operands):
                return type(node)(tuple(map(plain, operands)))
            case Power(base, exponent) if exponent.denominator == 1:
                return Power(plain(base), exponent)
        return atoms.setdefault(node, str(len(atoms)))

    tree, ring = plain(node), ring_of(max(len(atoms), 1))
    return Quotients(ring, dict(zip(atoms.values(), ring.gens(), strict=False))).quotient(tree)[0]


def sums_to_one(cells: Sequence[Node]) -> bool:
    gap = Sum((*cells, Fraction(-1)))
    if not _expanded(gap):
        return True
    point = {name: arb(1) / (7 + k) for k, name in enumerate(sorted(names_in(gap)))}
    if sign_of_ball(gradient(gap, point)[0]):
        return False
    expression = expression_from(gap, {})
    if expression.is_rational_function():
        return not _expanded(tree_of(expression, {}))
    expression = sympy.together(expression)
    return bool(sympy.expand(sympy.numer(expression)) == 0 or sympy.simplify(expression) == 0)


class _Span(NamedTuple):
    """A sum of at most this many exponentials, each times a polynomial of at most this degree."""

    exponentials: int
    degree: int


def _span(expression: Any, inputs: Sequence[Any]) -> _Span:
    """Each function of the inputs in the expression is taken as a variable of a polynomial."""
    calls = [call for call in expression.atoms(sympy.Function) if call.has(*inputs)]
    for call in calls:
        argument = call.args[0]
        linear = not any(argument.diff(x).has(*inputs) for x in inputs)
        if type(call).__name__ not in _TERMS or not linear:
            raise ValueError(
                f"no finite list of generators is known for {call}; give the inputs' values"
            )
    if any(p.has(*inputs) and not p.exp.is_Integer for p in expression.atoms(sympy.Pow)):
        raise ValueError("a fractional power of an input needs the inputs' values")
    first = [tree_of(atom, {}) for atom in (*calls, *inputs)]
    polynomial = _expanded(tree_of(expression, {}), first)
    parts.require_terms(len(polynomial))
    # Calls on one argument u share their exponentials: they are the powers of exp(u) or exp(iu).
    kinds = [(c.args[0], type(c).__name__ in ("sin", "cos")) for c in calls]
    found, degree = set(), 0
    for powers in {v[: len(first)] for v in exponents(polynomial)}:
        sums = {(0,) * len(calls)}
        for call, kind, power in zip(calls, kinds, powers, strict=False):
            j, steps = kinds.index(kind), (1, -1)[: _TERMS[type(call).__name__]]
            for _ in range(power):
                sums = {(*s[:j], s[j] + step, *s[j + 1 :]) for s in sums for step in steps}
                require(len(sums), _MAX_COEFFICIENTS, "the number of exponentials in the formula")
        found |= sums
        degree = max(degree, sum(powers[len(calls) :]))
    return _Span(len(found), degree)


def regression_generators(
    trees: Sequence[Node],
    inputs: Sequence[str],
    truth: Mapping[str, Fraction],
    design: Sequence[Sequence[Fraction]] | None,
) -> list[Node]:
    xs = list(map(sympy.Symbol, inputs))
    found: list[Any] = []
    guards: list[Node] = []
    values = (*truth.values(), *(x for row in design or () for x in row))
    bits = max((max(abs(x.numerator), x.denominator).bit_length() - 1 for x in values), default=0)
    for tree in trees:
        require(int(bits * degree_of(tree)), 4 * MAX_BITS, "the work on the numbers of the model")
        gap = expression_from(tree, {}) - expression_from(tree, truth)
        if design is None:
            coefficients, denominator = _coefficients(gap, xs)
            found += coefficients
            if denominator.free_symbols:  # a generator 0/D adds nothing, but is refused where D = 0
                guards.append(Product((Fraction(0), Power(tree_of(denominator, {}), Fraction(-1)))))
        else:
            found += (gap.subs(dict(zip(xs, map(sympy.Rational, x), strict=True))) for x in design)
    if any(g.has(sympy.zoo, sympy.nan) for g in found):
        raise ValueError("the formula divides by zero at the true parameter, or at an input of 0")
    if not (generators := [g for g in dict.fromkeys(found) if g != 0]):
        raise ValueError("the formula does not depend on its parameters at these inputs")
    return [*(tree_of(g, {}) for g in generators), *guards]


def _coefficients(gap: Any, xs: Sequence[Any]) -> tuple[list[Any], Any]:
    """The Taylor coefficients, up to factors, of as many degrees as the numerator's order.

    They bound the function only where its denominator at the origin, also returned, is not 0.
    """
    ratios = {sympy.tanh: (sympy.sinh, sympy.cosh), sympy.tan: (sympy.sin, sympy.cos)}
    split = {
        call: top(*call.args) / bottom(*call.args)
        for function, (top, bottom) in ratios.items()
        for call in gap.atoms(function)
        if call.has(*xs)
    }
    numerator, denominator = sympy.together(gap.xreplace(split)).as_numer_denom()
    span = _span(numerator, xs)
    order = span.exponentials * (span.degree + 1)
    require(comb(order - 1 + len(xs), len(xs)), _MAX_COEFFICIENTS, "the number of generators")
    origin, level = dict.fromkeys(xs, 0), [(0, gap)]
    found: list[Any] = []
    for degree in range(order):
        if degree:
            level = [
                (j, g.diff(xs[j]).expand(multinomial=False))
                for i, g in level
                for j in range(i, len(xs))
            ]
        found += (g.subs(origin) for _, g in level)
    return found, denominator.subs(origin)
