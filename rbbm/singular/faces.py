"""Bounds on an ideal's pair from the real zeros on the compact faces of its Newton polyhedron.

In a toric chart the ideal is a monomial times a part that restricts to a face's polynomials.
Where those have no common zero, only the monomial counts, and its pair is at least the Newton
pair (τ, m). Near a zero of order at most k, the part is below ε on a set of volume O(ε^(1/k)),
uniformly in the chart's other coordinates. So it adds at worst a simple pole at 1/k, on top of
those of the monomial. For one generator and k = 1 the zero set is smooth, and that pole is there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from rbbm.newton.display import listing, polynomial_text
from rbbm.newton.germ import Polynomial, minimal, restricted
from rbbm.newton.ideal import Ideal
from rbbm.newton.limits import MAX_OBSTACLES, Deadline, LimitError
from rbbm.newton.linear import Vector, dot, rank
from rbbm.newton.polyhedra import Cell, Polyhedron
from rbbm.newton.problem import Space
from rbbm.newton.zeros import critical_system, torus_zeros
from rbbm.singular.pairs import Bound, Pair


class Obstacle(NamedTuple):
    """A face whose zeros may make the pair smaller than the upper bound."""

    pair: Pair  # no point above the face has a smaller one
    normal: Vector
    system: list[Polynomial]  # the face's polynomials, for the generators that are known there
    truncated: bool  # whether the remainder of a series reaches the face
    proven: bool  # whether a zero was found


@dataclass
class Survey:
    upper: Bound
    lower: Bound | None = None  # None if the survey did not reach every face
    obstacles: list[Obstacle] = field(default_factory=list)
    stopped: str | None = None  # the limit that ended it


def system_text(system: Sequence[Polynomial], space: Space) -> str:
    return listing(polynomial_text(p, space.names) for p in system)


def survey(ideal: Ideal, space: Space, newton: Pair, upper: Bound, deadline: Deadline) -> Survey:
    """Visit the faces, given the Newton pair and the best upper bound so far."""
    result = Survey(upper)
    try:
        _Surveyor(ideal, space, newton, deadline, result).run()
    except LimitError as error:
        result.stopped = str(error)
    result.obstacles.sort(key=lambda obstacle: obstacle.pair)
    return result


class _Surveyor:
    def __init__(
        self, ideal: Ideal, space: Space, newton: Pair, deadline: Deadline, result: Survey
    ) -> None:
        self._ideal, self._space, self._deadline, self._result = ideal, space, deadline, result
        self._newton = newton
        points = minimal(point for g in ideal.generators for point in g.points)
        self._polyhedron = Polyhedron(points, deadline)
        # A bound from a zero of higher order than this is no better than the rough one.
        self._highest = max(map(sum, points))
        self._optimal = []  # the facets that attain the Newton pair, with their levels
        for normal in self._polyhedron.normals:
            level = min(dot(normal, point) for point in points)
            measure = sum(a * (h + 1) for a, h in zip(normal, space.prior, strict=True))
            if measure == newton.value * ideal.power * level:
                self._optimal.append((normal, level))
        self._largest_order, self._by_solver = 0, False

    def run(self) -> None:
        result, spare = self._result, MAX_OBSTACLES
        monomials = [g.points[0] for g in self._ideal.generators if g.is_monomial]
        for cell in self._polyhedron.faces(compact=True, avoiding=monomials):
            self._visit(cell)
            spare -= bool(result.obstacles)
            if spare < 0:
                return
        pair = min([result.upper.pair, *(obstacle.pair for obstacle in result.obstacles)])
        if pair.value == 0:
            return
        found = (
            f"have no common real zero of order above ${self._largest_order}$"
            if self._largest_order
            else "have no common real zero"
        )
        source = " (partly on the word of the solver z3)" if self._by_solver else ""
        result.lower = Bound(
            pair,
            f"On each compact face, the generators' polynomials {found} off the coordinate "
            f"planes{source}. The toric charts then give the lower bound ${pair}$.",
        )

    def _pair(self, cell: Cell, order: int) -> Pair:
        """The least pair that zeros of this order on the face can bring."""
        value = 1 / (order * self._ideal.power)
        through = [a for a, level in self._optimal if all(dot(a, p) == level for p in cell.points)]
        return Pair(value, 1 + (rank(through) if value == self._newton.value else 0))

    def _visit(self, cell: Cell) -> None:
        generators, result = self._ideal.generators, self._result
        known = [g for g in generators if set(g.remainder).isdisjoint(cell.points)]
        system = [p for g in known if (p := restricted(g.polynomial, cell.points))]
        order, proven = self._order(cell, system) if system else (None, False)
        if order == 0:
            return
        self._largest_order = max(self._largest_order, order or 0)
        pair = self._pair(cell, order) if order else Pair(Fraction(0), 1)
        if pair >= result.upper.pair:
            return
        if order == 1 and proven and len(generators) == 1:
            result.upper = Bound(
                pair,
                f"The face polynomial ${system_text(system, self._space)}$ has smooth real zeros, "
                f"which bring a pole of their own. That gives the upper bound ${pair}$.",
            )
            result.obstacles = [o for o in result.obstacles if o.pair < pair]
        else:
            truncated = len(known) < len(generators)
            result.obstacles.append(Obstacle(pair, cell.normal, system, truncated, proven))

    def _order(self, cell: Cell, system: list[Polynomial]) -> tuple[int | None, bool]:
        """A bound on the order of the common zeros, and whether one is known to exist.

        Derivatives are added until a cheap test shows that no zero is left. Then the solver tries
        to do with fewer, for as long as that matters.
        """
        signs, deadline = self._space.nonnegative, self._deadline
        levels: list[list[Polynomial]] = []
        attained = 0  # some zero has at least this order
        while (zeros := torus_zeros(system, signs, deadline, use_solver=False)).status != "none":
            deadline.check()
            levels.append(system)
            attained = len(levels) if zeros.status == "some" else attained
            if len(levels) > self._highest:
                return None, attained > 0
            system = critical_system(system)
        while len(levels) > attained and self._pair(cell, len(levels)) < self._result.upper.pair:
            if self._result.obstacles:
                break
            zeros = torus_zeros(levels[-1], signs, deadline)
            if zeros.status != "none":
                return len(levels), attained > 0 or zeros.status == "some"
            self._by_solver = True
            levels.pop()
        return len(levels), attained > 0
