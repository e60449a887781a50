"""The edge with SymPy: expressions in, expressions out. It is imported only when needed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import combinations_with_replacement, pairwise
from typing import Any

import sympy

from rbbm.algebra.expansion import Ratio
from rbbm.algebra.floats import fraction_meant, simple_fraction_near
from rbbm.algebra.germ import Germ, exponents
from rbbm.algebra.limits import MAX_NESTING, require
from rbbm.algebra.solver import Root
from rbbm.algebra.syntax import FUNCTIONS, Call, Node, Power, Product, Sum, parse, power, spelt_out

# The check is quadratic in the terms, so it reads only this many. A longer sum can escape it.
_TERMS_COMPARED = 40
_RATIO_ERROR = 1e-13  # of a ratio of four coefficients, each printed with 15 digits
_COINCIDENCE = 1e-6  # the chance that arbitrary coefficients have a simple ratio within that error


def tree_of(expression: object, symbols: dict[str, Any], depth: int = 0) -> Node:
    """The tree of a SymPy expression. Its symbols are added to ``symbols``, by name."""
    require(depth, 2 * MAX_NESTING, "the depth of a SymPy expression")
    if isinstance(expression, sympy.Poly):
        if expression.domain.is_RealField:
            _refuse_rounded_expansion(expression.as_expr())
        gens = [tree_of(gen, symbols) for gen in expression.gens]
        terms = (
            (
                tree_of(c, symbols),
                *(power(w, Fraction(e)) for w, e in zip(gens, v, strict=True) if e),
            )
            for v, c in expression.terms()
        )
        return Sum(tuple(map(Product, terms)))
    if not isinstance(expression, sympy.Expr):
        raise TypeError(f"expected a formula or a SymPy expression, not {expression!r}")
    if isinstance(expression, sympy.Symbol):
        if symbols.setdefault(expression.name, expression) != expression:
            raise ValueError(f"two different SymPy symbols are both named {expression.name}")
        return str(expression.name)
    if expression.is_Rational:
        return Fraction(int(expression.p), int(expression.q))
    if expression.is_Float:
        return fraction_meant(expression) or parse(str(expression))
    if expression is sympy.pi:
        return Product((Fraction(4), Call("atan", Fraction(1))))
    if expression is sympy.E:
        return Call("exp", Fraction(1))
    parts = tuple(tree_of(part, symbols, depth + 1) for part in expression.args)
    if expression.is_Add:
        _refuse_rounded_expansion(expression)
        return Sum(parts)
    if expression.is_Mul:
        return Product(parts)
    if expression.is_Pow and isinstance(parts[1], Fraction):
        return power(parts[0], parts[1])
    name = type(expression).__name__
    if isinstance(expression, sympy.Max | sympy.Min):
        return spelt_out(name.lower(), parts)
    if name.lower() in FUNCTIONS and type(expression) is getattr(sympy, name, None):
        return Call(name.lower(), parts[0])
    raise ValueError(
        f"cannot read {expression}: use rational numbers, symbols, rational powers and "
        f"{', '.join(FUNCTIONS)}"
    )


def _refuse_rounded_expansion(expression: Any) -> None:
    """Raise if a sum is a power or a product that was multiplied out in floats.

    In (ax + by)², the coefficient of xy squared is 4 times the product of those of x² and y².
    Rounding spoils such a ratio, and the result is no square and has another λ. Where the ratio
    holds only within rounding, the formula that was meant cannot be recovered.
    """
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(expression)]
    if not any(coefficient.is_Float for coefficient, _ in terms):
        return
    terms = sorted(terms, key=lambda term: sympy.default_sort_key(term[1]))[:_TERMS_COMPARED]
    sizes = [(abs(c), monomial) for x, monomial in terms if (c := _coefficient(x))]
    products = defaultdict(list)
    for (a, first), (b, second) in combinations_with_replacement(sizes, 2):
        products[first * second].append(a * b)
    ratios = [x / y for group in products.values() for x, y in pairwise(group)]
    for ratio in ratios:
        near = simple_fraction_near(ratio, _RATIO_ERROR, _COINCIDENCE / len(ratios))
        if near is not None and near != ratio:
            raise ValueError(
                "the formula looks like a power or a product that was expanded in floats: two "
                f"products of its coefficients have the ratio {near}, but only within rounding. "
                "That rounding can change λ. Leave the formula unexpanded, or expand it with exact "
                "numbers, such as sympy.Rational(1, 3) or sympy.sqrt(2)"
            )


def _coefficient(number: Any) -> Fraction | None:
    tree = tree_of(number, {})
    return tree if isinstance(tree, Fraction) else None


def expression_from(node: Node, values: Mapping[str, Fraction]) -> Any:
    match node:
        case Sum(terms):
            return sympy.Add(*(expression_from(term, values) for term in terms))
        case Product(factors):
            return sympy.Mul(*(expression_from(factor, values) for factor in factors))
        case Power(base, exponent):
            return expression_from(base, values) ** sympy.Rational(exponent)
        case Call(function, argument):
            apply = sympy.Abs if function == "abs" else getattr(sympy, function)
            return apply(expression_from(argument, values))
        case str():
            return sympy.Rational(values[node]) if node in values else sympy.Symbol(node)
    return sympy.Rational(node)


def symbols_for(variables: Iterable[Any]) -> tuple[Any, ...]:
    """A symbol for each name, and each of the user's own symbols as it is."""
    return tuple(sympy.Symbol(v) if isinstance(v, str) else v for v in variables)


def monomial(exponent: Sequence[int], variables: Iterable[Any]) -> Any:
    return sympy.Mul(*(s**e for s, e in zip(symbols_for(variables), exponent, strict=True) if e))


def expression_of(function: Germ | Ratio, variables: Sequence[Any]) -> Any:
    """A remainder appears as O(m₁, m₂, ...): a sum of analytic multiples of those monomials."""
    if isinstance(function, Ratio):
        top, bottom = (expression_of(germ, variables) for germ in function)
        return top / bottom
    symbols, polynomial = symbols_for(variables), function.polynomial
    pairs = zip(exponents(polynomial), polynomial.coeffs(), strict=True)
    terms = [sympy.Rational(int(c.p), int(c.q)) * monomial(e, symbols) for e, c in pairs]
    if function.remainder:
        terms.append(sympy.Function("O")(*(monomial(e, symbols) for e in function.remainder)))
    return sympy.Add(*terms)


def number_of(value: Fraction | Root) -> Any:
    if isinstance(value, Fraction):
        return sympy.Rational(value)
    return sympy.rootof(sympy.Poly(value.coefficients[::-1], sympy.Symbol("t")), value.position)
