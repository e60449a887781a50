"""From the tree of a formula to its germ at a point."""

from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from math import factorial
from operator import mul
from typing import NamedTuple

from flint import fmpq

from rbbm.algebra.germ import Germ, Polynomial, Ring, constant_term, ideal_power, raised
from rbbm.algebra.syntax import Call, Node, Power, Product, Sum


def exact(number: Fraction) -> fmpq:
    return fmpq(number.numerator, number.denominator)


class Ratio(NamedTuple):
    """A quotient whose denominator is 1 at the point. Rational functions thus stay exact."""

    numerator: Germ
    denominator: Germ

    @property
    def value(self) -> fmpq:
        return constant_term(self.numerator.polynomial)


def _quotient(top: list[fmpq], bottom: list[fmpq]) -> list[fmpq]:
    result: list[fmpq] = []
    for k, coefficient in enumerate(top):
        result.append(coefficient - sum((result[j] * bottom[k - j] for j in range(k)), fmpq()))
    return result


# The derivatives at 0, which repeat with period 4.
_CYCLES = {
    "exp": (1, 1, 1, 1),
    "sin": (0, 1, 0, -1),
    "cos": (1, 0, -1, 0),
    "sinh": (0, 1, 0, 1),
    "cosh": (1, 0, 1, 0),
}


def _taylor(function: str, size: int) -> list[fmpq]:
    """The first coefficients at 0; for the logarithm, at 1."""
    if function in _CYCLES:
        return [fmpq(_CYCLES[function][k % 4], factorial(k)) for k in range(size)]
    if function == "log":
        return [fmpq(), *(fmpq((-1) ** (k + 1), k) for k in range(1, size))]
    if function == "atan":
        return [fmpq(_CYCLES["sin"][k % 4], k or 1) for k in range(size)]
    suffix = function.removeprefix("tan")
    return _quotient(_taylor("sin" + suffix, size), _taylor("cos" + suffix, size))


def _binomial(exponent: fmpq, size: int) -> list[fmpq]:
    result = [fmpq(1)]
    for k in range(1, size):
        result.append(result[-1] * (exponent - k + 1) / k)
    return result


class NoSeriesError(ValueError):
    """The formula has a kink or an irrational coefficient, which ``Local`` can still read."""


def _irrational(what: str) -> ValueError:
    return NoSeriesError(
        f"{what} is irrational, and Taylor coefficients must be rational; "
        "rewrite the formula around the point, or rescale a variable"
    )


class Expander:
    """Expands trees around a point. A series in u keeps the powers of u below ``order``."""

    def __init__(self, ring: Ring, variables: Mapping[str, Polynomial], order: int) -> None:
        self._ring, self._variables, self._order = ring, variables, order
        self.one = Germ(ring.constant(1))

    def ratio(self, node: Node) -> Ratio:
        match node:
            case Fraction():
                return Ratio(self.one.scaled(exact(node)), self.one)
            case str():
                return Ratio(Germ(self._variables[node]), self.one)
            case Sum(terms):
                parts = [self.ratio(term) for term in terms]
                while len(parts) > 1:  # in pairs, so that a long sum is not copied once per term
                    pairs = zip(parts[::2], parts[1::2], strict=False)
                    parts = [*(self._add(a, b) for a, b in pairs), *parts[len(parts) & ~1 :]]
                return parts[0]
            case Product(factors):
                tops, bottoms = zip(*map(self.ratio, factors), strict=True)
                proper = [bottom for bottom in bottoms if bottom is not self.one]
                return Ratio(reduce(mul, tops), reduce(mul, proper) if proper else self.one)
            case Power(base, exponent):
                return self._power(self.ratio(base), exponent)
            case Call(function, argument):
                return self._call(function, self.ratio(argument))

    def _add(self, a: Ratio, b: Ratio) -> Ratio:
        if a.denominator == b.denominator and not a.denominator.remainder:
            return Ratio(a.numerator + b.numerator, a.denominator)
        top = a.numerator * b.denominator + b.numerator * a.denominator
        return Ratio(top, a.denominator * b.denominator)

    def _power(self, base: Ratio, exponent: Fraction) -> Ratio:
        value, (top, bottom) = base.value, base
        if exponent < 0 and value == 0:
            raise ValueError("a denominator vanishes at the point")
        if exponent.denominator == 1:
            if exponent < 0:
                top, bottom = bottom.scaled(1 / value), top.scaled(1 / value)
            k = abs(exponent.numerator)
            return Ratio(top**k, bottom if bottom is self.one else bottom**k)
        if value <= 0:
            raise ValueError(f"the power {exponent} of a base that is {value} is not analytic")
        root = fmpq(value.p.root(exponent.denominator), value.q.root(exponent.denominator))
        if root**exponent.denominator != value:
            raise _irrational(f"({value})^({exponent})")
        scale = raised(
            self._ring.constant(root if exponent > 0 else 1 / root), abs(exponent.numerator)
        )
        small = self._divided(Ratio(top.scaled(1 / value) - bottom, bottom))
        series = self._series(_binomial(exact(exponent), self._order + 2), small)
        return Ratio(series * Germ(scale), self.one)

    def _call(self, function: str, argument: Ratio) -> Ratio:
        value, (top, bottom) = argument.value, argument
        if function == "abs" and value != 0:
            return Ratio(top.scaled(1 if value > 0 else -1), bottom)
        if function == "abs":
            raise NoSeriesError("abs is not analytic at 0")
        if function == "erf":
            raise NoSeriesError("the series of erf is not rational")
        if function == "log" and value <= 0:
            raise ValueError(f"{function} is not analytic at {value}")
        if value != (1 if function == "log" else 0):
            raise _irrational(f"{function}({value})")
        small = self._divided(Ratio(top - bottom.scaled(value), bottom))
        return Ratio(self._series(_taylor(function, self._order + 2), small), self.one)

    def _divided(self, ratio: Ratio) -> Germ:
        if ratio.denominator == self.one:
            return ratio.numerator
        inverse = self._series(_binomial(fmpq(-1), self._order + 2), ratio.denominator - self.one)
        return ratio.numerator * inverse

    def _series(self, coefficients: list[fmpq], small: Germ) -> Germ:
        """Σ c_k uᵏ for u = ``small``, which is 0 at the point. What is cut is a multiple of uⁿ."""
        n = self._order if coefficients[self._order] else self._order + 1
        cut = ideal_power(small.points, n, self._ring.nvars())
        total, term = Germ(self._ring.constant(coefficients[0]), cut), self.one
        for coefficient in coefficients[1:n]:
            term = term * small
            total += term.scaled(coefficient)
            term = Germ.of(term.polynomial, term.remainder + cut)
        return total
