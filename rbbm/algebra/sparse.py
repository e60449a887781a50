"""Polynomials in any number of symbols, of which each uses few. FLINT's have a fixed ring."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from flint import fmpq

from rbbm.algebra.limits import MAX_DEGREE, MAX_TERMS, require

Monomial = tuple[int, ...]  # its symbols in order, each as often as its exponent


class Sparse:
    def __init__(self, terms: dict[Monomial, fmpq]) -> None:
        self.terms = terms

    @staticmethod
    def number(value: fmpq | int) -> "Sparse":
        return Sparse({(): fmpq(value)} if value else {})

    @staticmethod
    def symbol(index: int) -> "Sparse":
        return Sparse({(index,): fmpq(1)})

    @staticmethod
    def total(parts: Iterable["Sparse"]) -> "Sparse":
        terms: dict[Monomial, fmpq] = {}
        for part in parts:
            for monomial, c in part.terms.items():
                terms[monomial] = terms[monomial] + c if monomial in terms else c
            require(len(terms), MAX_TERMS // 4, "the number of terms in a series")
        return Sparse({monomial: c for monomial, c in terms.items() if c})

    @cached_property
    def symbols(self) -> frozenset[int]:
        return frozenset().union(*self.terms)

    @cached_property
    def key(self) -> tuple[tuple[Monomial, str], ...]:
        """Equal for equal polynomials, and quicker to hash than FLINT's fractions."""
        return tuple(sorted((monomial, str(c)) for monomial, c in self.terms.items()))

    @property
    def rational(self) -> fmpq | None:
        return None if self.symbols else self.terms.get((), fmpq())

    @property
    def lead(self) -> fmpq:
        """The coefficient by which multiples of one polynomial are told apart."""
        return self.terms[min(self.terms)]

    def __bool__(self) -> bool:
        return bool(self.terms)

    def scaled(self, factor: fmpq | int) -> "Sparse":
        return Sparse({m: c * factor for m, c in self.terms.items()} if factor else {})

    def __add__(self, other: "Sparse") -> "Sparse":
        return Sparse.total((self, other))

    def __sub__(self, other: "Sparse") -> "Sparse":
        return self + other.scaled(-1)

    def __mul__(self, other: "Sparse") -> "Sparse":
        few, many = (self, other) if len(self.terms) < len(other.terms) else (other, self)
        if len(few.terms) == 1 and () in few.terms:
            return many.scaled(few.terms[()])
        require(len(few.terms) * len(many.terms), MAX_TERMS, "the number of products of terms")
        parts = [
            Sparse({tuple(sorted(m + n)) if m else n: c * d for n, d in many.terms.items()})
            for m, c in few.terms.items()
        ]
        return parts[0] if len(parts) == 1 else Sparse.total(parts)

    def __pow__(self, exponent: int) -> "Sparse":
        if exponent < 2:
            return self if exponent else ONE
        require(max(map(len, self.terms), default=0) * exponent, MAX_DEGREE, "the degree")
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def substituted(self, image: Callable[[int], "Sparse | None"]) -> "Sparse":
        """Each symbol gives way to its image, unless that is ``None``."""
        images = {s: p for s in sorted(self.symbols) if (p := image(s)) is not None}
        if not images:
            return self
        groups: dict[Monomial, dict[Monomial, fmpq]] = {}
        for monomial, c in self.terms.items():
            moved = tuple(s for s in monomial if s in images)
            groups.setdefault(moved, {})[tuple(s for s in monomial if s not in images)] = c
        products: dict[Monomial, Sparse] = {(): ONE}

        def product(monomial: Monomial) -> Sparse:
            if monomial not in products:
                first = monomial.index(monomial[-1])
                last = images[monomial[-1]] ** (len(monomial) - first)
                products[monomial] = product(monomial[:first]) * last
            return products[monomial]

        return Sparse.total(Sparse(rest) * product(moved) for moved, rest in groups.items())

    def given(self, values: Mapping[int, fmpq]) -> "Sparse":
        """With a number in the place of each symbol that has one."""
        if values.keys().isdisjoint(self.symbols):
            return self
        terms: dict[Monomial, fmpq] = {}
        for monomial, c in self.terms.items():
            rest: Monomial = ()
            for s in monomial:
                c, rest = (c * values[s], rest) if s in values else (c, (*rest, s))
            terms[rest] = terms[rest] + c if rest in terms else c
        return Sparse({monomial: c for monomial, c in terms.items() if c})

    def by_power(self, symbol: int) -> list["Sparse"]:
        """The coefficients of the symbol's powers, from the 0th."""
        parts: list[dict[Monomial, fmpq]] = [{}]
        for monomial, c in self.terms.items():
            k = monomial.count(symbol)
            parts += ({} for _ in range(k + 1 - len(parts)))
            parts[k][tuple(s for s in monomial if s != symbol)] = c
        return list(map(Sparse, parts))


def derivatives(p: Sparse) -> dict[int, Sparse]:
    """The partial derivative in each symbol."""
    found: dict[int, dict[Monomial, fmpq]] = {}
    for monomial, c in p.terms.items():
        for i, s in enumerate(monomial):
            found.setdefault(s, {})[monomial[:i] + monomial[i + 1 :]] = c * monomial.count(s)
    return {s: Sparse(terms) for s, terms in found.items()}


ZERO, ONE = Sparse.number(0), Sparse.number(1)
