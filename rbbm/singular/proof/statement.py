"""From a problem, as the text that a certificate holds, to the first case of its proof."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import count, islice
from typing import Any

from rbbm.algebra.design import Design
from rbbm.algebra.expansion import NoSeriesError, exact
from rbbm.algebra.germ import Germ, Polynomial, constant_term, ring_of
from rbbm.algebra.ideal import Ideal, UntrueError, ZeroFunctionError
from rbbm.algebra.kinks import Chamber, chamber
from rbbm.algebra.limits import MAX_VARIABLES, TAYLOR_ORDERS, require
from rbbm.algebra.linear import Vector
from rbbm.algebra.local import Generators, Local, LocalReader
from rbbm.algebra.problem import Problem
from rbbm.algebra.rational import Quotients, RegionReader
from rbbm.algebra.syntax import (
    Call,
    Node,
    Power,
    Product,
    Sum,
    branches,
    functions_in,
    names_in,
    parse,
    quoted,
)
from rbbm.algebra.text import read_number, written
from rbbm.singular.proof.analytic import Analytic, sparse
from rbbm.singular.proof.case import Case, demand
from rbbm.singular.proof.polynomials import Named, named
from rbbm.singular.proof.readings import Interior, Rank, Reading, Root, Series
from rbbm.singular.proof.solver import Condition, solve


def _has_domain(node: Node) -> bool:
    if isinstance(node, Power):
        return node.exponent < 0 or node.exponent.denominator > 1
    return isinstance(node, Call) and node.function in ("log", "tan")


class Statement:
    """``problem`` holds the arguments of ``learning_coefficient``, with every formula as text.

    With bounds and no point it is global, and the coordinates are the user's own. Otherwise they
    are measured from the point. ``constraints`` and ``densities`` leave out what depends on an
    irrational coordinate.
    """

    def __init__(self, problem: Mapping[str, Any]) -> None:
        f, bounds, constraints, prior = (
            problem[k] for k in ("f", "bounds", "constraints", "prior")
        )
        self.is_global = bounds is not None and problem["at"] is None
        self.is_design = isinstance(f, dict)
        if self.is_design and problem["at"] is None:
            raise ValueError("a network at given weights has only a local value, at those weights")
        has_region = bounds is not None or bool(constraints)
        values = problem["at"].values() if isinstance(problem["at"], dict) else problem["at"]
        rational = all(isinstance(parse(x), Fraction) for x in values or ())
        self._read = read = Problem(
            Design(f) if self.is_design else f,
            problem["variables"],
            problem["at"],
            problem["nonnegative"],
            None if has_region or not rational else prior,
            also=list(bounds) if self.is_global else (),
            irrational=True,
        )
        self.names, self.place, self.origin = read.space.names, read.place, read.point
        self._local = Local(self.names, self.place)
        self._irrational = {
            w for w, x in zip(self.names, self.place, strict=True) if not isinstance(x, Fraction)
        }
        ring = ring_of(len(self.names))
        moved = [w + exact(x) for w, x in zip(ring.gens(), read.point, strict=True)]
        self._variables = dict(zip(self.names, moved, strict=True))
        self._quotients = Quotients(ring, self._variables)
        self.solver_used = False

        self.constraints = [ring.gen(i) for i in read.space.nonnegative]
        self._irrational_constraints: list[Node] = []
        ranges = read.by_known_name(bounds or {}, "bounds")
        self.bounded = frozenset(map(self.names.index, ranges.keys() - self._irrational))
        listed = (read.tree(constraint, "a constraint") for constraint in constraints)
        for tree in (*self._box(ranges), *listed, *sorted(self._irrational & {*read.signed})):
            self._add_constraint(tree)
        self.densities = [(w, h) for w, h in zip(ring.gens(), read.space.prior, strict=True) if h]
        if prior is not None and (has_region or not rational):
            self.densities = self._prior(read.tree(prior, "the prior"))
        self._roots: dict[tuple[Vector, Reading], Root] = {}
        self._chambers: dict[Vector, Chamber] = {}
        self._analytic: dict[Vector, Analytic] = {}
        self._demand_finite(self._quotients.divisors, self.constraints)

        names = list(map(quoted, self.names))
        at = None if self.is_global else dict(zip(names, map(written, self.place), strict=True))
        self.problem = {**problem, "variables": names, "at": at}

    def _add_constraint(self, tree: Node) -> None:
        if self._irrational.isdisjoint(names_in(tree)):
            top, bottom = self._quotients.quotient(tree)
            self.constraints.append(top * bottom)
            outside = not self.is_global and constant_term(self.constraints[-1]) < 0
        else:
            if "abs" in functions_in([tree]):
                raise ValueError("cannot read abs in a constraint")
            sign = self._local.sign(tree)
            if sign == 0:  # Only a constraint through the point matters near it.
                self._irrational_constraints.append(tree)
            outside = sign < 0
        if outside:
            raise ValueError("the point lies outside the bounds or the constraints")

    def _box(self, bounds: Mapping[str, Any]) -> list[Node]:
        if self.is_global and (missing := [name for name in self.names if name not in bounds]):
            raise ValueError(
                f"bounds gives no range for {missing[0]}; for the whole line, give (None, None)"
            )
        constraints: list[Node] = []
        for name, ends in bounds.items():
            low, high = (None if end is None else read_number(end, name) for end in ends)
            if low is not None and high is not None and low >= high:
                raise ValueError(f"the range of {name} must have low < high, not ({low}, {high})")
            constraints += [] if low is None else [Sum((name, -low))]
            constraints += [] if high is None else [Sum((high, Product((Fraction(-1), name))))]
        return constraints

    def _prior(self, prior: Node) -> list[tuple[Polynomial, Fraction]]:
        if not self._irrational.isdisjoint(names_in(prior)):
            if not self._local.sign(prior):
                raise ValueError("a prior in an irrational coordinate may not be 0 at the point")
            return []
        total: dict[Named, Fraction] = {}
        for p, h in self._quotients.powers(prior):
            if not p:
                raise ValueError("the prior is zero, or divides by zero")
            for f, power in named(p).factors:
                total[f] = total.get(f, 0) + h * power
        return [(f.polynomial, h) for f, h in total.items()]

    def _demand_finite(self, divisors: list[Polynomial], constraints: list[Polynomial]) -> None:
        for p in divisors:
            if self.is_global and not p.is_constant():
                self.solver_used = True
                region: list[Condition] = [(named(constraint), "≥") for constraint in constraints]
                vanishes = solve([(named(p), "="), *region]).status != "none"
            else:
                vanishes = not constant_term(p)
            if vanishes:
                raise ValueError("a denominator vanishes in the region")

    @cached_property
    def has_functions(self) -> bool:
        return bool(functions_in(self._read.sample))

    @cached_property
    def has_kinks(self) -> bool:
        return "abs" in functions_in(self._read.sample)

    @cached_property
    def _generators(self) -> Generators:
        read = self._read
        if self.is_global or self.is_design:
            return Generators(tuple(read.trees), Fraction(2))
        signed = [self.names[i] for i in read.space.nonnegative]
        return LocalReader(self._local, signed).generators(read.trees, squared=read.squared)

    def _cleared(self, tree: Node) -> Polynomial:
        """A polynomial with the sign of a quotient, wherever that is finite."""
        top, bottom = Quotients(ring_of(len(self.names)), self._variables).quotient(tree)
        return top * bottom

    def chamber(self, signs: Vector) -> Chamber:
        demand({*signs} <= {-1, 1}, "a sign must be 1 or -1")
        if signs not in self._chambers:
            trees = self._generators.trees
            cleared = (lambda u: sparse(self._cleared(u))) if self.is_global else None
            self._chambers[signs] = (
                chamber(self._local, trees, signs, cleared)
                if signs or self.has_kinks
                else Chamber((), trees)
            )
        return self._chambers[signs]

    def inactive(self) -> Vector:
        """The signs of the chamber in which no kink through the point has a positive argument."""
        return (-1,) * len(chamber(self._local, self._generators.trees, (), None, -1).constraints)

    def analytic(self, signs: Vector) -> Analytic:
        """Where a kink divides the chamber, the trees keep their kinks."""
        if signs not in self._analytic:
            demand(not self.is_global, "the reading needs a point")
            local, (constraints, smooth) = self._local, self.chamber(signs)
            trees = self._generators.trees if smooth is None else smooth
            if self.is_design and any(map(_has_domain, branches(self._read.sample))):
                for tree in trees:
                    local.sign(tree)  # raises unless it is analytic, which the reader has not seen
            curved = (
                local.read(w, local.everything)
                for w in (*self._irrational_constraints, *constraints)
            )
            self._analytic[signs] = Analytic(
                local,
                trees,
                self._generators.power,
                [
                    *(
                        sparse(constraint)
                        for constraint in self.constraints
                        if not constant_term(constraint)
                    ),
                    *curved,
                ],
                [(sparse(p), h) for p, h in self.densities if not constant_term(p)],
            )
        return self._analytic[signs]

    def root(self, signs: Vector, reading: Reading) -> Root:
        """The first case of a chamber, not yet simplified."""
        if (key := (signs, reading)) not in self._roots:
            if isinstance(reading, Series):
                self._roots[key] = self._series(signs, reading.order)
            elif isinstance(reading, Interior):
                self._roots[key] = self._inside(signs)
            else:
                divided = self.chamber(signs).trees is None
                demand(not divided or type(reading) is Rank, "a kink divides the chamber")
                root = self.analytic(signs).root(reading)
                self._roots[key] = root._replace(exact=False) if divided else root
        return self._roots[key]

    def _inside(self, signs: Vector) -> Root:
        size, strict = len(self.names), []
        for constraint in self.chamber(signs).constraints:
            if not functions_in([constraint]) and self._irrational.isdisjoint(names_in(constraint)):
                strict.append(named(self._cleared(constraint)))
        constraints = tuple(map(named, self.constraints))
        case = Case(size, Fraction(1), (), (), constraints, frozenset(), positives=tuple(strict))
        return Root(case, self.problem["variables"], exact=False)

    def _over_region(self, signs: Vector) -> tuple[Ideal, list[Polynomial]]:
        """With no signs, the kinks stay as they are if only their sizes matter."""
        if not signs:
            with suppress(NoSeriesError):
                return self._in_chamber((), self._read.trees)
        kinks, trees = self.chamber(signs)
        if trees is None:
            raise NoSeriesError("a kink divides the chamber")
        return self._in_chamber(kinks, trees)

    def _in_chamber(
        self, kinks: Sequence[Node], trees: Sequence[Node]
    ) -> tuple[Ideal, list[Polynomial]]:
        quotients = Quotients(ring_of(len(self.names)), self._variables)
        constraints = [
            *self.constraints,
            *(top * bottom for top, bottom in map(quotients.quotient, kinks)),
        ]
        try:
            ideal = RegionReader(quotients, constraints).ideal(trees, squared=self._read.squared)
        except ZeroFunctionError:
            if not kinks:
                raise
            ideal = Ideal((), Fraction(1))
        except UntrueError:
            if not kinks:
                raise
            ideal = Ideal((Germ(ring_of(len(self.names)).constant(1)),), Fraction(1))
        self._demand_finite(quotients.divisors, constraints)
        return ideal, constraints

    def _series(self, signs: Vector, order: int) -> Root:
        """Each monomial of a remainder gets an opaque variable as its coefficient."""
        demand(order in TAYLOR_ORDERS, "there is no such Taylor order")
        if self.is_global:
            ideal, constraints = self._over_region(signs)
        elif signs or self.is_design or self._irrational:
            raise NoSeriesError("the problem has no rational series")
        else:
            ideal, constraints = self._read.ideal(order), self.constraints
        d = size = len(self.names)
        total = d + sum(len(g.remainder) for g in ideal.generators)
        require(total, 2 * MAX_VARIABLES, "the number of variables and remainders")
        ring, generators = ring_of(total), []
        for g in ideal.generators:
            whole = g.polynomial.project_to_context(ring)
            for point in g.remainder:
                whole += ring.term(1, (*point, *(0,) * (total - d))) * ring.gen(size)
                size += 1
            generators.append(named(whole))
        case = Case(
            total,
            ideal.power,
            tuple(generators),
            tuple((named(p.project_to_context(ring)), h) for p, h in self.densities),
            tuple(named(constraint.project_to_context(ring)) for constraint in constraints),
            frozenset(() if self.is_global else range(d)),
            opaque=frozenset(range(d, total)),
        )
        tails = (name for j in count(1) if (name := f"θ_{j}") not in self.names)
        return Root(case, [*self.problem["variables"], *islice(tails, total - d)])
