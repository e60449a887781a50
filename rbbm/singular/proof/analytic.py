"""From analytic generators near a point to a first case, whose generators are polynomials."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, reduce
from itertools import count
from typing import Any, NamedTuple

from flint import arb_mat, ctx, fmpq, fmpq_mat

from rbbm.algebra.atoms import ROOT, TAIL
from rbbm.algebra.balls import PRECISIONS, gradient, sign_of_ball
from rbbm.algebra.dependence import has_rank_at_most, polynomial_parts
from rbbm.algebra.germ import Polynomial, exponents, raised, ring_of, times
from rbbm.algebra.identities import UndecidedError, sign_at_point, simplified
from rbbm.algebra.limits import MAX_NODES, MAX_VARIABLES, TAYLOR_ORDERS, require
from rbbm.algebra.linear import Vector
from rbbm.algebra.local import Local
from rbbm.algebra.sparse import Monomial, Sparse
from rbbm.algebra.syntax import Node, Power, Product, quoted
from rbbm.singular.proof.case import Case, demand
from rbbm.singular.proof.polynomials import Constant, Named, named, variables_of
from rbbm.singular.proof.readings import ConstantRank, Expansion, Factored, Rank, Root


def sparse(p: Polynomial) -> Sparse:
    monomials = (tuple(i for i, e in enumerate(v) for _ in range(e)) for v in exponents(p))
    return Sparse(dict(zip(monomials, p.coeffs(), strict=True)))


def _powers(tree: Node) -> list[tuple[Node, int]]:
    if isinstance(tree, Product):
        return [power for factor in tree.factors for power in _powers(factor)]
    if isinstance(tree, Power) and tree.exponent > 0 and tree.exponent.denominator == 1:
        return [(base, k * int(tree.exponent)) for base, k in _powers(tree.base)]
    return [(tree, 1)]


class Factors(NamedTuple):
    """The i-th generator is Σ_j ``matrix``[i][j]·``basis``[j], once the regular variables rest."""

    basis: list[Sparse]
    matrix: list[dict[int, Sparse]]


class Analytic:
    """Σ|tree|^power in one chamber. All ``constraints`` and ``densities`` are 0 at the point."""

    def __init__(
        self,
        local: Local,
        trees: Sequence[Node],
        power: Fraction,
        constraints: Sequence[Sparse],
        densities: Sequence[tuple[Sparse, Fraction]],
    ) -> None:
        self.local, self.trees, self._power = local, trees, power
        self._atoms, self._constraints, self._densities = local.atoms, constraints, densities
        self._factors: dict[tuple[Vector, Vector, Vector], Factors] = {}

    @cached_property
    def constrained(self) -> frozenset[int]:
        """The variables of the constraints and of the prior."""
        boundaries = (*self._constraints, *(d for d, _ in self._densities))
        return frozenset().union(*map(self._atoms.variables, boundaries))

    def root(self, reading: Expansion | Rank | Factored) -> Root:
        if isinstance(reading, Rank):
            return self._by_rank(reading)
        if isinstance(reading, Factored):
            return self._by_factors(reading)
        # Factors are rewritten one by one, since an identity could hide them in their product.
        products = list(map(_powers, self.trees))
        bases = [self.local.read(f, self.local.everything) for fs in products for f, _ in fs]
        root = self._realised(0, bases, [], reading.order, [])
        found = iter(root.case.generators)
        whole = (
            reduce(times, [raised(next(found).polynomial, k) for _, k in fs]) for fs in products
        )
        return root._replace(case=replace(root.case, generators=tuple(map(named, whole))))

    def _by_rank(self, reading: Rank) -> Root:
        r = len(reading.rows)
        demand(r > 0 and all(h > 0 for _, h in self._densities), "the prior has a pole")
        self._demand_minor(reading.rows, reading.columns, (), None)
        note = f"A minor shows that the Jacobian of the generators has a rank of at least ${r}$."
        if isinstance(reading, ConstantRank):
            parts = polynomial_parts(self.trees, self.local.names)
            bound = any(self.constrained & variables_of(p) for p in parts)
            demand(not bound, "a constraint or the prior binds a variable")
            demand(has_rank_at_most(parts, r), "the rank may be higher nearby")
            notes = [note, "Elimination shows that it is nowhere higher."]
            return self._realised(r, [], [], TAYLOR_ORDERS[0], notes)
        plain = Analytic(self.local, (), self._power, (), ())
        exact = r in (len(self.trees), self._atoms.size) and not self.constrained
        return plain._realised(r, [], [], TAYLOR_ORDERS[0], [note])._replace(exact=exact)

    def _by_factors(self, reading: Factored) -> Root:
        demand(
            self.constrained.isdisjoint(reading.regular),
            "a constraint or the prior binds a variable",
        )
        factors = self.factors(reading.regular, reading.kept, reading.orders)
        self._demand_minor(reading.rows, reading.regular, reading.chosen, factors)
        vanish = not any(sign_at_point(self._atoms, g) for g in factors.basis)
        demand(vanish, "a factor is not 0 at the point")
        chosen = [factors.basis[j] for j in reading.chosen]
        errors = [g for j, g in enumerate(factors.basis) if j not in reading.chosen]
        note = (
            f"The generators are analytic combinations of ${len(reading.regular)}$ regular "
            f"variables and ${len(chosen)}$ functions of the others, up to small terms. A minor "
            "shows that the combinations are independent."
        )
        return self._realised(
            len(reading.regular), chosen, errors, max([2, *reading.orders]), [note]
        )

    def factors(self, regular: Vector, kept: Vector, orders: Vector) -> Factors:
        if (key := (regular, kept, orders)) not in self._factors:
            are_known = len(orders) == 2 and {*orders} <= {1, *TAYLOR_ORDERS}
            demand(are_known or not orders, "there is no such order")
            demand({*regular, *kept} <= self.local.everything, "there is no such variable")
            free = self.local.everything - {*regular}
            whole = [self.local.read(tree, free) for tree in self.trees]
            if orders:
                whole = self._atoms.series(whole, (orders[0], orders[1]), frozenset(kept))
            self._factors[key] = self._factored(whole)
        return self._factors[key]

    def _factored(self, generators: Sequence[Sparse]) -> Factors:
        """The atoms of most generators go into the basis, and the others into the matrix."""
        atoms = self._atoms
        uses = Counter(s for g in generators for s in atoms.of(g))
        rare = {s for s, n in uses.items() if 2 * n <= len(generators)}
        parts: list[dict[Monomial, dict[Monomial, fmpq]]] = [{} for _ in generators]
        for g, part in zip(generators, parts, strict=True):
            for monomial, c in g.terms.items():
                own = tuple(s for s in monomial if s in rare)
                part.setdefault(own, {})[tuple(s for s in monomial if s not in rare)] = c
        spanning = [terms for part in parts for terms in part.values()]
        monomials = sorted(set().union(*spanning), key=lambda m: (self.degree(m), m))
        require(len(spanning) * len(monomials), MAX_NODES, "the size of a linear system")
        reduced, rank = fmpq_mat([[t.get(m, 0) for m in monomials] for t in spanning]).rref()
        rows = ([reduced[j, k] for k in range(len(monomials))] for j in range(rank))
        basis = [Sparse({m: c for m, c in zip(monomials, r, strict=True) if c}) for r in rows]
        pivots = {next(iter(g.terms)): j for j, g in enumerate(basis)}
        matrix: list[dict[int, Sparse]] = []
        for part in parts:
            entries: dict[int, dict[Monomial, fmpq]] = {}
            for own, terms in part.items():
                for m in terms.keys() & pivots.keys():
                    entries.setdefault(pivots[m], {})[own] = terms[m]
            matrix.append({j: Sparse(terms) for j, terms in entries.items()})
        return Factors(basis, matrix)

    def degree(self, monomial: Monomial) -> int:
        return sum(s < self._atoms.size for s in monomial)

    def _demand_minor(
        self, rows: Vector, variables: Vector, chosen: Vector, factors: Factors | None
    ) -> None:
        """The derivatives in the variables, beside the chosen columns, are not singular."""
        demand(len(rows) == len(variables) + len(chosen), "the minor is not square")
        demand(all(0 <= i < len(self.trees) for i in rows), "there is no such generator")
        demand({*variables} <= self.local.everything, "there is no such variable")
        local, names = self.local, [self.local.names[i] for i in variables]
        for precision in PRECISIONS if rows else ():
            with ctx.workprec(precision):
                known: dict[int, Any] = {}
                point = {
                    w: self._atoms.value(local.read(w, frozenset()), known) for w in local.names
                }
                table = []
                for i in rows:
                    slopes = gradient(self.trees[i], point)[1] if names else {}
                    entries = (factors.matrix[i].get(j) for j in chosen if factors)
                    table.append([slopes.get(name, 0) for name in names])
                    table[-1] += (self._atoms.value(p, known) if p else 0 for p in entries)
                if sign_of_ball(arb_mat(table).det()):
                    return
        if rows:
            raise UndecidedError(f"{PRECISIONS[-1]:,} bits do not show that a minor is not 0")

    def _realised(
        self,
        regular: int,
        generators: list[Sparse],
        errors: list[Sparse],
        order: int,
        notes: list[str],
    ) -> Root:
        """``regular`` coordinates ride along as their radius, whose measure is r^(regular − 1)."""
        demand(order in TAYLOR_ORDERS, "there is no such Taylor order")
        atoms, n, k = self._atoms, len(self._constraints), len(generators)
        ps = simplified(atoms, [*self._constraints, *generators, *errors], signed=n)
        ps, moved = self._straightened(ps)
        ps = simplified(atoms, atoms.series(ps, (order, order)), signed=n)
        densities = [d for d, _ in self._densities]
        symbols = sorted(frozenset().union(*(p.symbols for p in (*ps, *densities))))
        size = max(len(symbols) + bool(regular), 1)
        require(size, 2 * MAX_VARIABLES, "the number of variables and remainders")
        ring, place = ring_of(size), {s: i for i, s in enumerate(symbols)}

        def dense(p: Sparse) -> Named:
            terms = {}
            for monomial, c in p.terms.items():
                exponent = [0] * size
                for s in monomial:
                    exponent[place[s]] += 1
                terms[tuple(exponent)] = c
            return named(ring.from_dict(terms))

        tails = [s for s in symbols if s > atoms.size and atoms[s].function == TAIL]
        constants = [s for s in symbols if s > atoms.size and s not in tails]
        roots = [s for s in constants if atoms[s].function == ROOT]
        identities = [Sparse.symbol(s) ** atoms[s].degree - atoms[s].argument for s in roots]
        radius = [named(ring.gen(size - 1))] if regular else []
        case = Case(
            size,
            self._power,
            (*map(dense, ps[n : n + k]), *radius),
            (
                *((dense(d), h) for d, h in self._densities),
                *((r, Fraction(regular - 1)) for r in radius),
            ),
            tuple(map(dense, ps[:n])),
            frozenset(range(size)) - {place[s] for s in (*tails, *constants)},
            opaque=frozenset(place[s] for s in tails),
            constants=tuple((place[s], self._enclosed(s)) for s in constants),
            identities=tuple(dense(p) for p in identities if p.symbols <= place.keys()),
            errors=tuple(map(dense, ps[n + k :])),
        )
        fresh = {letter: self._fresh(letter) for letter in "θκρ"}
        names = [
            quoted(self.local.names[s]) if s < atoms.size else next(fresh["κθ"[s in tails]])
            for s in symbols
        ]
        names.append(next(fresh["ρ"]))
        if moved:
            changed = ", ".join(quoted(self.local.names[i]) for i in sorted(moved)[:10])
            notes.append(f"The one function in which it occurs replaces each of ${changed}$.")
        if regular:
            notes.append(f"${names[-1]}$ is the radius in ${regular}$ regular coordinates.")
        if constants:
            notes.append("Each $κ$ is an irrational constant, with a proven enclosure.")
        return Root(case, names[:size], notes)

    def _fresh(self, letter: str) -> Iterator[str]:
        return (name for j in count(1) if (name := f"{letter}_{j}") not in self.local.names)

    def _straightened(self, ps: list[Sparse]) -> tuple[list[Sparse], list[int]]:
        """A variable that occurs only in one atom, with a slope, gives way to the atom's change."""
        atoms = self._atoms
        symbols = frozenset().union(*(p.symbols for p in (*ps, *(d for d, _ in self._densities))))
        uses = Counter(i for s in symbols for i in atoms.variables(Sparse.symbol(s)))
        images: dict[int, Sparse] = {}
        moved = []
        for s in (s for s in sorted(symbols) if s > atoms.size and atoms[s].function != TAIL):
            atom = Sparse.symbol(s)
            for i in sorted(atoms[s].variables):
                if uses[i] == 1 and sign_at_point(atoms, atoms.derivative(atom, i)):
                    images[s] = atoms.restricted(atom) + Sparse.symbol(i)
                    moved.append(i)
                    break
        return [p.substituted(images.get) for p in ps], moved

    def _enclosed(self, symbol: int) -> Constant:
        with ctx.workprec(PRECISIONS[0]):
            ball = self._atoms.value(Sparse.symbol(symbol), {})
            if (
                not ball.is_finite()
                or max(abs(x.man_exp()[1]) for x in (ball.mid(), ball.rad())) > 9_999
            ):
                raise UndecidedError("a constant is too large or too small to be enclosed")
            ends = (end.man_exp() for end in (ball.lower(), ball.upper()))
            return Constant(*(int(m) * Fraction(2) ** int(e) for m, e in ends))
