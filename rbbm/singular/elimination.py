"""Taking regular directions out of an ideal. Each adds a known amount to λ and leaves m alone."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from flint import fmpq_mat

from rbbm.newton.change import Change, cost
from rbbm.newton.generators import echelon
from rbbm.newton.germ import Germ
from rbbm.newton.ideal import Ideal
from rbbm.newton.limits import Deadline
from rbbm.newton.problem import Space


class Elimination(NamedTuple):
    """The ideal is ``generator``, in a variable of its own, together with ``rest``."""

    variable: int
    generator: Germ
    amount: Fraction
    rest: Ideal


def regular_rank(ideal: Ideal, space: Space) -> int | None:
    """r, if the gradients alone show that the ideal is that of r free coordinates."""
    generators, free = ideal.generators, space.free
    if any(sum(point) == 1 for g in generators for point in g.remainder):
        return None
    if not free or not any(g.slopes for g in generators):
        return None
    rank = fmpq_mat([[g.slopes.get(i, 0) for i in free] for g in generators]).rank()
    used = set().union(*(g.used_variables() for g in generators))
    return rank if rank in (len(generators), len(used)) else None


def eliminate(ideal: Ideal, space: Space, order: int, deadline: Deadline) -> Elimination | None:
    """Take one generator out of a simplified ideal, if one is regular or stands alone."""
    return _lone_power(ideal, space) or _regular(ideal, space, order, deadline)


def _lone_power(ideal: Ideal, space: Space) -> Elimination | None:
    """A power of a variable on which no other generator depends."""
    for g in ideal.generators:
        if not g.is_monomial or len(used := g.used_variables()) > 1:
            continue
        i, others = min(used), tuple(other for other in ideal.generators if other is not g)
        k = g.points[0][i]
        # A remainder may depend on any variable. For k = 1 that part is a multiple of g.
        if not any(i in other.used_variables() or (other.remainder and k > 1) for other in others):
            amount = (1 + space.prior[i]) / (k * ideal.power)
            return Elimination(i, g, amount, Ideal(others, ideal.power))
    return None


def _regular(ideal: Ideal, space: Space, order: int, deadline: Deadline) -> Elimination | None:
    """A generator with a slope in a free variable is a coordinate, and is 0 in the others."""

    free = set(space.free)

    def choices(system: Sequence[Germ]) -> list[tuple[object, int, int]]:
        size = sum(len(g.polynomial) for g in system)
        pairs = ((j, i) for j, g in enumerate(system) for i in g.slopes.keys() & free)
        return [((*cost(system[j], i), size), j, i) for j, i in pairs]

    if not choices(ideal.generators):
        return None
    exact = [g for g in ideal.generators if not g.remainder]
    series = [g for g in ideal.generators if g.remainder]
    systems = [list(ideal.generators), echelon(exact, lowest_first=False) + series]
    _, j, i, which = min((*c, n) for n, system in enumerate(systems) for c in choices(system))
    generator = systems[which].pop(j)
    change = Change(i, generator, order, deadline, eliminate=True)
    rest = tuple(change.apply(g).numerator for g in systems[which])
    shown = generator.scaled(1 / generator.slopes[i])
    return Elimination(i, shown, 1 / ideal.power, Ideal(rest, ideal.power))
