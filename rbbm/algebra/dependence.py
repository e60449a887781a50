"""How many of some formulas are independent at a general point, by exact elimination."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from operator import add

from rbbm.algebra import linear
from rbbm.algebra.expansion import exact
from rbbm.algebra.germ import Polynomial, echelon, exponents, raised, ring_of, times
from rbbm.algebra.limits import require
from rbbm.algebra.syntax import Node, Power, Product, Sum, children

# Past these, each step of an elimination takes longer than all before it.
_MAX_TERMS, _MAX_PRODUCTS = 20_000, 2_000_000


def polynomial_parts(trees: Iterable[Node], names: Sequence[str]) -> list[Polynomial]:
    """Polynomials of which every tree is a function: its largest parts that are polynomials."""
    ring = ring_of(len(names))
    variables = dict(zip(names, ring.gens(), strict=True))
    known: dict[int, Polynomial | None] = {}
    parts: list[Polynomial | None] = []

    def read(node: Node) -> Polynomial | None:
        if type(node) is str:
            return variables[node]
        if type(node) is Fraction:
            return ring.constant(exact(node))
        if id(node) not in known:
            known[id(node)] = branch(node)
        return known[id(node)]

    def branch(node: Node) -> Polynomial | None:
        inner = [p for p in map(read, children(node)) if p is not None]
        if not inner:
            return None
        whole = reduce(times if isinstance(node, Product) else add, inner)
        if isinstance(node, Sum | Product) and len(inner) == len(children(node)):
            return whole
        if isinstance(node, Power) and node.exponent >= 0 and node.exponent.denominator == 1:
            return raised(whole, int(node.exponent))
        parts.append(whole)
        return None

    outermost = list(map(read, trees))
    return [p for p in (*parts, *outermost) if p is not None and not p.is_constant()]


def _fill(terms: int, in_row: int, in_column: int) -> int:
    """Markowitz's cost of a pivot, counted in terms. The cheapest keeps the rows short."""
    return (in_row - terms) * (in_column - terms) + (terms - 1) * in_row * in_column


def has_rank_at_most(polynomials: Sequence[Polynomial], most: int) -> bool:
    """Whether their Jacobian has, over the rational functions and so at every point."""
    if linear.rank(list({term for p in polynomials for term in exponents(p)})) <= most:
        return True  # they are functions of so many independent monomials
    basis = echelon(polynomials, lowest_first=False)
    rows = [{i: p.derivative(i) for i, e in enumerate(p.degrees()) if e > 0} for p in basis]
    return eliminates_to(rows, most)


def eliminates_to(rows: list[dict[int, Polynomial]], most: int) -> bool:
    """Whether a sparse matrix of polynomials has at most this rank. The rows are used up."""
    rank = products = 0
    while rank <= most:
        rows, columns = [row for row in rows if row], Counter[int]()
        for row in rows:
            columns.update({i: len(p) for i, p in row.items()})
        if rank + min(len(rows), len(columns)) <= most:
            return True
        lengths = [sum(map(len, row.values())) for row in rows]
        require(sum(lengths), _MAX_TERMS, "the number of terms in an elimination")
        _, j, column = min(
            (_fill(len(p), lengths[j], columns[i]), j, i)
            for j, row in enumerate(rows)
            for i, p in row.items()
        )
        top = rows.pop(j)
        pivot, rank = top.pop(column), rank + 1
        for row in (row for row in rows if column in row):
            common = pivot.gcd(entry := row.pop(column))
            keep, take, zero = pivot / common, entry / common, pivot * 0
            products += len(keep) * sum(map(len, row.values())) + len(take) * lengths[j]
            require(products, _MAX_PRODUCTS, "the work of an elimination")
            new = {i: keep * row.get(i, zero) - take * top.get(i, zero) for i in row | top}
            content = reduce(Polynomial.gcd, sorted(new.values(), key=len), zero)
            row.clear()
            row.update({i: p / content for i, p in new.items() if p})
    return False
