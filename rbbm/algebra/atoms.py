"""Analytic functions near a point, exactly: as polynomials in offsets and in atoms.

The first symbols are the variables' offsets from the point. Each further one is an atom, which is
a function of a polynomial in earlier symbols, such as tanh(1/2 + x) or the constant tanh(1/2).
Equal polynomials are equal functions. The converse fails, so 0 is proven only by an identity, and
a sign only by an enclosure.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from math import factorial
from operator import mul
from typing import Any, NamedTuple

from flint import fmpq

from rbbm.algebra.balls import BALLS, Arithmetic, raised_ball
from rbbm.algebra.sparse import ONE, ZERO, Sparse
from rbbm.algebra.syntax import Call, Node, Power, Product, Sum

INVERSE, ROOT, TAIL = "inverse", "root", "tail"
_ODD, _EVEN = ("atan", "erf", "sin", "sinh", "tan", "tanh"), ("cos", "cosh")
_SMALL_POWER = 1_000


class Atom(NamedTuple):
    """``function(argument)``. A tail is what a series leaves, divided by the power that it cuts.

    A tail's ``argument`` is only its value at the point.
    """

    function: str
    argument: Sparse
    degree: int  # of a root
    variables: frozenset[int]  # those that it depends on


def slope_of(
    function: str, x: Sparse, y: Sparse, degree: int, call: Callable[..., Sparse]
) -> Sparse:
    """The derivative of y = function(x) in x, where ``degree`` is that of a root.

    ``call(function, x, degree=0)`` gives any further function that the derivative needs.
    """
    match function:
        case "exp":
            return y
        case "tan" | "tanh":
            return ONE + (y * y).scaled(1 if function == "tan" else -1)
        case "log" | "atan":
            return call(INVERSE, x if function == "log" else ONE + x * x)
        case "inverse":
            return (y * y).scaled(-1)
        case "root":
            return (y * call(INVERSE, x)).scaled(fmpq(1, degree))
        case "erf":  # The factor 2/√π is 1/√atan(1).
            factor = call(INVERSE, call(ROOT, call("atan", ONE), 2))
            return factor * call("exp", (x * x).scaled(-1))
    partner = {"sin": "cos", "cos": "sin", "sinh": "cosh", "cosh": "sinh"}[function]
    return call(partner, x).scaled(-1 if function == "cos" else 1)


class Atoms:
    def __init__(self, size: int) -> None:
        self.size = size
        self._dummy = size  # the variable in which derivatives are taken
        self._atoms: list[Atom] = []
        self._numbers: dict[object, int] = {}
        self._restrictions: dict[tuple[int, frozenset[int]], Sparse] = {}
        self._derivatives: dict[tuple[str, int], list[Sparse]] = {}

    def __getitem__(self, symbol: int) -> Atom:
        return self._atoms[symbol - self.size - 1]

    def of(self, p: Sparse) -> list[int]:
        """The atoms that are symbols of the polynomial. An argument has only earlier ones."""
        return sorted(s for s in p.symbols if s > self.size)

    def variables(self, p: Sparse) -> frozenset[int]:
        return frozenset().union(*(self[s].variables if s > self.size else (s,) for s in p.symbols))

    def _atom(self, key: object, atom: Atom) -> Sparse:
        if key not in self._numbers:
            self._atoms.append(atom)
            self._numbers[key] = self.size + len(self._atoms)
        return Sparse.symbol(self._numbers[key])

    def _plain(self, function: str, x: Sparse, degree: int = 0) -> Sparse:
        return self._atom((function, degree, x.key), Atom(function, x, degree, self.variables(x)))

    def call(self, function: str, x: Sparse, degree: int = 0) -> Sparse:
        """In a normal form. The caller sees to it that x lies in the function's domain."""
        if function == INVERSE:
            return self._inverse(x)
        if function in (ROOT, "log"):
            return self._multiplicative(function, x, degree)
        if not x:
            return ONE if function in (*_EVEN, "exp") else ZERO
        if function == "exp":
            return self._exponential(x)
        if x.lead < 0:
            return self._plain(function, x.scaled(-1)).scaled(-1 if function in _ODD else 1)
        return self._plain(function, x)

    def power(self, x: Sparse, exponent: Fraction | int) -> Sparse:
        p, q = exponent.as_integer_ratio()
        x = self.call(ROOT, x, q) if q > 1 else x
        return (x if p >= 0 else self._inverse(x)) ** abs(p)

    def _inverse(self, x: Sparse) -> Sparse:
        if len(x.terms) > 1:
            return self._plain(INVERSE, x.scaled(1 / x.lead)).scaled(1 / x.lead)
        result = Sparse.number(1 / x.lead)
        for s in min(x.terms):
            undone = s > self.size and self[s].function == INVERSE
            result *= self[s].argument if undone else self._plain(INVERSE, Sparse.symbol(s))
        return result

    def _exponential(self, x: Sparse) -> Sparse:
        """exp(c log y + z) is y^c exp(z)."""
        for monomial, c in x.terms.items():
            logarithm = len(monomial) == 1 and monomial[0] > self.size and self[monomial[0]]
            if logarithm and logarithm.function == "log" and max(abs(c.p), c.q) <= _SMALL_POWER:
                factor = self.power(logarithm.argument, Fraction(int(c.p), int(c.q)))
                return factor * self.call("exp", x - Sparse({monomial: c}))
        return self._plain("exp", x)

    def _multiplicative(self, function: str, x: Sparse, degree: int) -> Sparse:
        """A root or a logarithm. That of a number is split among its small prime factors."""
        if (number := x.rational) is None:
            if function == "log" and len(x.terms) == 1 and x.lead > 0:
                for s in self.of(x):
                    if self[s].function == "exp":
                        *_, rest = parts = x.by_power(s)
                        return self[s].argument.scaled(len(parts) - 1) + self.call("log", rest)
            return self._plain(function, x, degree)
        powers = [
            (Sparse.number(fmpq(prime)), side * int(k))
            for whole, side in ((number.p, 1), (number.q, -1))
            for prime, k in sorted(whole.factor_smooth())
        ]
        if function == "log":
            return Sparse.total(self._plain("log", prime).scaled(k) for prime, k in powers)
        factors = (
            self.power(prime, k // degree) * self._plain(ROOT, prime, degree) ** (k % degree)
            for prime, k in powers
        )
        return reduce(mul, factors, ONE)

    def restricted(self, p: Sparse, kept: frozenset[int] = frozenset()) -> Sparse:
        """With every variable at the point, but for those that are ``kept``."""

        def image(s: int) -> Sparse | None:
            if s <= self.size:
                return None if s in kept else ZERO
            if (atom := self[s]).variables <= kept:
                return None
            if atom.function == TAIL:
                assert kept.isdisjoint(atom.variables), "a tail is known only at the point"
                return atom.argument
            if (s, kept) not in self._restrictions:
                x = self.restricted(atom.argument, kept)
                self._restrictions[s, kept] = self.call(atom.function, x, atom.degree)
            return self._restrictions[s, kept]

        return p.substituted(image)

    def value(self, p: Sparse, known: dict[int, Any], arithmetic: Arithmetic = BALLS) -> Any:
        """At the point. ``known`` keeps the atoms' values, in this arithmetic and precision."""
        total = arithmetic.number(fmpq())
        for monomial, c in p.terms.items():
            if not monomial or monomial[0] > self.size:
                term = arithmetic.number(c)
                for s in dict.fromkeys(monomial):
                    if s not in known:
                        known[s] = self._value(self[s], known, arithmetic)
                    term *= raised_ball(known[s], monomial.count(s))
                total += term
        return total

    def _value(self, atom: Atom, known: dict[int, Any], arithmetic: Arithmetic) -> Any:
        x = self.value(atom.argument, known, arithmetic)
        if atom.function in (TAIL, INVERSE):
            return x if atom.function == TAIL else 1 / x
        return arithmetic.root(x, atom.degree) if atom.degree else arithmetic.call(atom.function, x)

    def derivative(self, p: Sparse, variable: int) -> Sparse:
        parts = []
        for s in sorted(p.symbols):
            if s == variable or (s > self.size and variable in self[s].variables):
                powers = enumerate(p.by_power(s)[1:])
                outer = Sparse.total((c * Sparse.symbol(s) ** k).scaled(k + 1) for k, c in powers)
                if s != variable:
                    outer *= self.slope(s) * self.derivative(self[s].argument, variable)
                parts.append(outer)
        return Sparse.total(parts)

    def slope(self, symbol: int) -> Sparse:
        """An atom's derivative in its argument."""
        function, x, degree, _ = self[symbol]
        return slope_of(function, x, Sparse.symbol(symbol), degree, self.call)

    def _coefficient(self, atom: Atom, k: int, base: Sparse) -> Sparse:
        """The k-th Taylor coefficient of the atom's function around ``base``."""
        table = self._derivatives.setdefault((atom.function, atom.degree), [])
        while len(table) <= k:
            dummy = Sparse.symbol(self._dummy)
            first = self._plain(atom.function, dummy, atom.degree)
            table.append(self.derivative(table[-1], self._dummy) if table else first)

        def image(s: int) -> Sparse:
            if s == self._dummy:
                return base
            return self.call(self[s].function, self[s].argument.substituted(image), self[s].degree)

        return table[k].substituted(image).scaled(fmpq(1, factorial(k)))

    def series(
        self, ps: Sequence[Sparse], orders: tuple[int, int], kept: frozenset[int] = frozenset()
    ) -> list[Sparse]:
        """The same functions, with each atom φ(base + δ) as Σ c_k δᵏ + δⁿ·tail, by Taylor.

        An atom that occurs twice has the same tail, so nothing is lost. n is the second of the
        ``orders`` where δ itself holds a function, and else the first. Atoms in the ``kept``
        variables alone stay, and ``base`` keeps those variables if they stand in the argument.
        """
        images: dict[int, Sparse] = {}

        def image(s: int) -> Sparse | None:
            if s <= self.size or (atom := self[s]).variables <= kept or atom.function == TAIL:
                return None
            if s not in images:
                x = atom.argument
                base = self.restricted(x, kept if kept & x.symbols else frozenset())
                step = (x - base).substituted(image)
                n = orders[any(self[inner].variables for inner in self.of(x))]
                n += not self._coefficient(atom, n, base)
                value = self.restricted(self._coefficient(atom, n, base))
                total = self._atom((s, n, kept), Atom(TAIL, value, 0, atom.variables))
                for k in reversed(range(n)):
                    total = total * step + self._coefficient(atom, k, base)
                images[s] = total
            return images[s]

        return [p.substituted(image) for p in ps]

    def tree(self, p: Sparse, offsets: Sequence[Node] | Mapping[int, Node]) -> Node:
        """A formula for a polynomial that holds no tail."""
        trees: dict[int, Node] = {}

        def of_symbol(s: int) -> Node:
            if s not in trees and s > self.size:
                function, x, degree, _ = self[s]
                exponent = Fraction(1, degree) if degree else Fraction(-1)
                plain = function not in (INVERSE, ROOT)
                trees[s] = Call(function, whole(x)) if plain else Power(whole(x), exponent)
            return trees[s] if s > self.size else offsets[s]

        def whole(p: Sparse) -> Node:
            terms = p.terms.items() or [((), fmpq())]
            parts = ((Fraction(int(c.p), int(c.q)), *map(of_symbol, m)) for m, c in terms)
            return Sum(tuple(map(Product, parts)))

        return whole(p)

    def among(self, ps: Sequence[Sparse], functions: Collection[str]) -> list[int]:
        return sorted({s for p in ps for s in self.of(p) if self[s].function in functions})
