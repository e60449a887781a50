"""The steps of a proof. Each but ``Relax`` turns a case into cases whose least pair is the same."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

from rbbm.algebra.germ import Polynomial, by_power, constant_term, echelon, ring_of, times
from rbbm.algebra.limits import MAX_DEGREE, require
from rbbm.algebra.linear import Vector, dot
from rbbm.singular.proof.case import Case, at_zero, demand
from rbbm.singular.proof.inferences import Drawn, simplify
from rbbm.singular.proof.numbers import Point, solution, square_root, value_at
from rbbm.singular.proof.polynomials import Named, determinant, named, substituted


class Step(ABC):
    def branches(self, case: Case) -> int:
        return 1

    def child(self, case: Case, branch: int, drawn: Drawn | None = None) -> Case | None:
        """The case of one branch, or ``None`` if it plainly has no point of finite pair."""
        demand(0 <= branch < self.branches(case), "there is no such branch")
        return simplify(self._apply(case, branch), drawn)

    @abstractmethod
    def _apply(self, case: Case, branch: int) -> Case: ...

    def pulled_back(self, case: Case, point: Point) -> Point:
        """A point of a child's set, in the coordinates of ``case``."""
        return point


@dataclass(frozen=True)
class Split(Step):
    """Branch 0 is where the polynomial is not 0 on S, and branch 1 is where it is."""

    polynomial: Named

    def branches(self, case: Case) -> int:
        return 2

    def _apply(self, case: Case, branch: int) -> Case:
        if branch:
            return replace(case, equations=(*case.equations, self.polynomial))
        return replace(case, units=(*case.units, self.polynomial))


@dataclass(frozen=True)
class BlowUp(Step):
    """The weighted blow-up of the coordinates of positive weight, which are 0 on S.

    In the chart of coordinate k, w_k becomes ±w_k^a_k and each other w_i becomes w_k^a_i w_i. Each
    point of the exceptional divisor lies in the chart of its first coordinate that is not 0. One
    sign serves if a_k is odd and w_k may be negative. Where a constraint would change its sign with
    w_k, the charts are cut in half, with w_k ≥ 0.
    """

    weights: Vector

    def charts(self, case: Case) -> list[tuple[int, int, bool]]:
        """Each chart's coordinate, its sign, and whether it is cut in half."""
        demand(len(self.weights) == case.size, "the weights do not match the variables")
        demand(min(self.weights) >= 0 and any(self.weights), "the weights must be ≥ 0, not all 0")
        require(max(self.weights), MAX_DEGREE, "a weight")
        centre = [i for i, a in enumerate(self.weights) if a]
        demand((case.zero - case.hidden).issuperset(centre), "the centre must hold the whole set")
        halved = any(
            min(dot(self.weights, v) for v in constraint.points) % 2
            for constraint in case.constraints
        )
        return [
            (k, sign, halved)
            for k in centre
            for sign in ((1,) if self.weights[k] % 2 and not halved else (1, -1))
        ]

    def branches(self, case: Case) -> int:
        return len(self.charts(case))

    def _apply(self, case: Case, branch: int) -> Case:
        k, sign, halved = self.charts(case)[branch]
        u, centre = case.ring.gen(k), {i for i, a in enumerate(self.weights) if a}
        images = [w * u**a for w, a in zip(case.ring.gens(), self.weights, strict=True)]
        images[k] = sign * u ** self.weights[k]

        def move(p: Named, _: bool) -> Named:
            return p if centre.isdisjoint(p.used) else named(p.polynomial.compose(*images))

        moved = case.mapped(move, zero=case.zero - self._freed(case, k))
        return replace(
            moved,
            densities=(*moved.densities, (named(u), Fraction(sum(self.weights) - 1))),
            constraints=(*moved.constraints, named(u)) if halved else moved.constraints,
        )

    def _freed(self, case: Case, k: int) -> set[int]:
        """The coordinates that need not be 0 on the part of the divisor that chart k covers."""
        return {i for i, a in enumerate(self.weights) if a and i > k}

    def pulled_back(self, case: Case, point: Point) -> Point:
        return [Fraction() if a else x for a, x in zip(self.weights, point, strict=True)]


def slope(case: Case, polynomial: Named, variable: int) -> Named:
    """On S, a multiple by a unit of the derivative in a coordinate, with the relations kept."""
    columns = [*sorted(case.implicit), variable]
    if case.implicit.isdisjoint(polynomial.used):
        return case.restricted(named(polynomial.polynomial.derivative(variable)))
    rows = [
        [case.restricted(named(p.polynomial.derivative(i))).polynomial for i in columns]
        for p in (*case.relations, polynomial)
    ]
    return named(determinant(rows))


def is_known_to_first_order(case: Case, polynomial: Named) -> bool:
    """Whether the remainders of series add nothing to the polynomial's gradient on S."""
    opaque = case.opaque & polynomial.used
    return all(case.vanishes(named(polynomial.polynomial.derivative(i))) for i in opaque)


def _demand_coordinate(case: Case, polynomial: Named, variable: int) -> None:
    demand(0 <= variable < case.size and variable not in case.hidden, "no such coordinate")
    demand(is_known_to_first_order(case, polynomial), "a remainder may change the slope")
    demand(case.is_unit(slope(case, polynomial, variable)), "the slope may be 0")


@dataclass(frozen=True)
class Substitute(Step):
    """The polynomial A·w + B, for a unit A, takes the place of the coordinate w."""

    variable: int
    polynomial: Named

    def _apply(self, case: Case, branch: int) -> Case:
        i, q = self.variable, self.polynomial
        _demand_coordinate(case, q, i)
        demand(q.polynomial.degrees()[i] == 1, "the polynomial is not linear in the variable")
        b, a = by_power(q.polynomial, i)
        demand(case.is_unit(named(a)), "the coefficient may be 0")
        w = case.ring.gen(i)

        def move(p: Named, signed: bool) -> Named:
            if i not in p.used:
                return p
            return named(substituted(p.polynomial, i, w - b, a, even=signed))

        equations = (*case.equations, named(w)) if i in case.zero else case.equations
        return replace(case, equations=equations, units=(*case.units, named(a))).mapped(
            move, zero=case.zero | {i} if case.vanishes(q) else case.zero - {i}
        )

    def pulled_back(self, case: Case, point: Point) -> Point:
        i = self.variable
        b, a = (value_at(part, point) for part in by_power(self.polynomial.polynomial, i))
        return [*point[:i], solution(a, b, point[i]), *point[i + 1 :]]


@dataclass(frozen=True)
class Lift(Step):
    """The polynomial becomes a new last coordinate, and the variable becomes implicit.

    Where the polynomial is a factor, the new coordinate stands in for it. No inverse is needed.
    """

    variable: int
    polynomial: Named

    def _apply(self, case: Case, branch: int) -> Case:
        _demand_coordinate(case, self.polynomial, self.variable)
        ring, q = ring_of(case.size + 1), self.polynomial.polynomial
        new, grown = ring.gen(case.size), q.project_to_context(ring)
        functions = set(case.functions()) - set(case.relations)

        def move(p: Named, _: bool) -> Named:
            whole = p.polynomial.project_to_context(ring)
            for f, power in p.factors if p in functions else ():
                if f.polynomial * q.leading_coefficient() == q:
                    whole = whole / grown**power * new**power
            return named(whole)

        zero = case.zero | {case.size} if case.vanishes(self.polynomial) else case.zero
        moved = case.mapped(
            move, size=case.size + 1, zero=zero, implicit=case.implicit | {self.variable}
        )
        return replace(moved, relations=(*moved.relations, named(grown - new)))

    def pulled_back(self, case: Case, point: Point) -> Point:
        return point[:-1]


@dataclass(frozen=True)
class Square(Step):
    """A coordinate that is nowhere 0 on S, and in which the case is even, becomes its square."""

    variable: int

    def _apply(self, case: Case, branch: int) -> Case:
        i = self.variable
        demand(0 <= i < case.size and not case.hidden, "no such coordinate")
        w = named(case.ring.gen(i))
        demand(w in case.units and i not in case.zero, "the coordinate may be 0")

        def move(p: Named, _: bool) -> Named:
            demand(not any(v[i] % 2 for v in p.points), "a polynomial is not even in it")
            halved = ((*v[:i], v[i] // 2, *v[i + 1 :]) for v in p.points)
            return named(case.ring.from_dict(dict(zip(halved, p.polynomial.coeffs(), strict=True))))

        moved = replace(case, units=tuple(u for u in case.units if u != w)).mapped(move)
        return replace(moved, positives=(*moved.positives, w))

    def pulled_back(self, case: Case, point: Point) -> Point:
        i = self.variable
        return [*point[:i], square_root(point[i]), *point[i + 1 :]]


@dataclass(frozen=True)
class Combine(Step):
    """A generator g becomes unit·g − multiple·h, for another generator or a relation h."""

    generator: int
    unit: Named
    multiple: Named
    other: int  # counts the generators, and then the relations

    def _apply(self, case: Case, branch: int) -> Case:
        j, others = self.generator, (*case.generators, *case.relations)
        demand(0 <= j < len(case.generators), "there is no such generator")
        demand(0 <= self.other < len(others) and self.other != j, "there is no such other one")
        demand(case.is_unit(self.unit), "the factor may be 0")
        combined = times(self.unit.polynomial, others[j].polynomial)
        combined -= times(self.multiple.polynomial, others[self.other].polynomial)
        return replace(
            case, generators=(*case.generators[:j], named(combined), *case.generators[j + 1 :])
        )


@dataclass(frozen=True)
class Echelon(Step):
    """The generators give way to the reduced basis of their linear span."""

    lowest_first: bool

    def rows(self, case: Case) -> list[Polynomial]:
        return echelon([g.polynomial for g in case.generators], lowest_first=self.lowest_first)

    def _apply(self, case: Case, branch: int) -> Case:
        return replace(case, generators=tuple(map(named, self.rows(case))))


@dataclass(frozen=True)
class Shrink(Step):
    """The scaling w_i → t^a_i w_i keeps the case, and as t → 0 it takes S into a part of itself.

    The pair is constant along an orbit, and no larger at its limit. So the coordinates of positive
    weight may be taken to be 0. One that is 0 already may have any weight.
    """

    weights: Vector

    def _apply(self, case: Case, branch: int) -> Case:
        demand(len(self.weights) == case.size, "the weights do not match the variables")
        demand(
            not (case.opaque or case.errors), "the remainder of a series need not be homogeneous"
        )
        scaled = {i for i, a in enumerate(self.weights) if a}
        demand(all(self.weights[i] > 0 for i in scaled - case.zero), "an orbit has no limit")
        demand(scaled.isdisjoint(case.enclosures), "the scaling moves a constant")
        fixed = (*case.conditions(), *case.relations)
        demand(all(scaled.isdisjoint(p.used) for p in fixed), "the scaling moves a condition")
        for p in self._homogeneous(case, frozenset(scaled)):
            demand(len({dot(self.weights, v) for v in p.points}) == 1, "it is not homogeneous")
        return replace(case, zero=case.zero | scaled)

    def _homogeneous(self, case: Case, scaled: frozenset[int]) -> Iterable[Named]:
        return case.functions()


@dataclass(frozen=True)
class ShrinkInside(Shrink):
    """The same, where a constraint need not be homogeneous if its limit is a positive number.

    Without it the pair could only fall, and is then attained where it does not bind.
    """

    def _homogeneous(self, case: Case, scaled: frozenset[int]) -> Iterable[Named]:
        limits = (
            (constraint, at_zero(constraint, scaled).polynomial) for constraint in case.constraints
        )
        constraints = (
            w for w, limit in limits if not (limit.is_constant() and constant_term(limit) > 0)
        )
        return replace(case, constraints=tuple(constraints)).functions()


@dataclass(frozen=True)
class Relax(Step):
    """Without these constraints the pair can only fall. Strictly inside them it stays."""

    walls: Vector  # their positions, under the key that a certificate has for constraints

    def _apply(self, case: Case, branch: int) -> Case:
        demand({*self.walls} <= {*range(len(case.constraints))}, "there is no such constraint")
        kept = tuple(p for j, p in enumerate(case.constraints) if j not in self.walls)
        relaxed = (*case.relaxed, *(case.constraints[j] for j in self.walls))
        return replace(case, constraints=kept, relaxed=relaxed)


@dataclass(frozen=True)
class Rename(Step):
    """These variables are numbered from 0, in this order. The others occur nowhere."""

    order: Vector

    def _apply(self, case: Case, branch: int) -> Case:
        place = {old: new for new, old in enumerate(self.order)}
        demand(len(place) == len(self.order) > 0, "each variable must be named once")
        demand(all(0 <= i < case.size for i in place), "there is no such variable")
        ring = ring_of(len(place))
        images = [ring.gen(place.get(i, 0)) for i in range(case.size)]

        def move(p: Named, _: bool) -> Named:
            demand(p.used <= place.keys(), "a variable that occurs is left out")
            return named(p.polynomial.compose(*images, ctx=ring))

        zero, implicit, opaque = (
            frozenset(place[i] for i in variables if i in place)
            for variables in (case.zero, case.implicit, case.opaque)
        )
        constants = tuple(sorted((place[i], x) for i, x in case.constants if i in place))
        return case.mapped(
            move, size=len(place), zero=zero, implicit=implicit, opaque=opaque, constants=constants
        )

    def pulled_back(self, case: Case, point: Point) -> Point:
        known = dict(zip(self.order, point, strict=True))
        return [known.get(i, Fraction()) for i in range(case.size)]
