"""A problem's chambers, the readings of each that are being tried, and the best proof so far."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from typing import Any

from rbbm.algebra.expansion import NoSeriesError
from rbbm.algebra.limits import MAX_CHAMBERS, TAYLOR_ORDERS, LimitError, require
from rbbm.algebra.linear import Vector
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import Case, ProofError
from rbbm.singular.proof.ends import Below, Empty, Unsolvable
from rbbm.singular.proof.inferences import Drawn, simplify
from rbbm.singular.proof.readings import Expansion, Factored, Interior, Rank, Reading, Root, Series
from rbbm.singular.proof.replay import start_of
from rbbm.singular.proof.solver import conditions_of
from rbbm.singular.proof.statement import Statement
from rbbm.singular.search import points
from rbbm.singular.search.degenerate import SLACK, degenerate
from rbbm.singular.search.entries import encoded, entries_of, listing
from rbbm.singular.search.groebner import completion
from rbbm.singular.search.jacobian import Jacobian
from rbbm.singular.search.resolver import Proof
from rbbm.singular.search.sweeps import FIRST_EFFORT
from rbbm.singular.search.terms import term_count

_SOLVER_SECONDS = 1.0  # to decide whether a chamber has an inside
_MANY_VARIABLES = 12  # from here a rank is worth trying before any expansion
_ORDERS_BESIDE = 3  # expansions in atoms that are tried where rational series, being quicker, go on
_EFFORT_PER_TRIAL = 100
_SMALL_IDEAL = 2_000  # terms


class Line:
    """Readings of one kind, by rising order. Each is worked out only when its turn comes."""

    root: Root

    def __init__(
        self,
        statement: Statement,
        signs: Vector,
        readings: Iterator[Reading],
        *,
        by_rank: bool = False,
    ) -> None:
        self.by_rank = by_rank
        self._statement, self.signs, self._readings = statement, signs, readings
        self.reading: Reading | None = None
        self.case: Case | None = None
        self.end: str | None = None  # why there is no further one
        self._due = True

    def start(self) -> bool:
        """Whether there is a reading that has not been found too short for good."""
        if self._due:
            self._due = False
            so_far = self.reading and f"no Taylor order up to {_order(self.reading)} decides it"
            try:
                self.read(next(self._readings))
            except StopIteration:
                self.end, self._readings = so_far or "", iter(())
            except (LimitError, ProofError) as error:
                self.end = f"{so_far}, and at the next order {error}" if so_far else str(error)
        return self.reading is not None

    def read(self, reading: Reading) -> None:
        root = self._statement.root(self.signs, reading)
        self.case = simplify(root.case, drawn := Drawn())
        self.root, self.reading, self._drawn, self._due = root, reading, drawn, False

    def longer(self) -> bool:
        self._due = self.end is None
        return self._due

    def side(self) -> dict[str, Any]:
        """All but its steps."""
        assert self.reading is not None
        start, reading = start_of(self.root.case), encoded(self.reading)
        return {"signs": list(self.signs), "reading": reading, "start": start} | listing(
            self._drawn
        )


def _order(reading: Reading) -> int:
    if isinstance(reading, Factored):
        return reading.orders[0] if reading.orders else 1
    return reading.order if isinstance(reading, Series | Expansion) else 1


class Chamber:
    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self._best: tuple[dict[str, Any], Proof] | None = None
        self._effort = -1

    @property
    def lower(self) -> Fraction | float:
        if self._best is None:
            return Fraction(0)
        return math.inf if (bound := self._best[1].bound) is None else bound.value

    def reaches(self, goal: Pair | None) -> bool:
        return self._best is not None and self._best[1].reaches(goal)

    def offer(self, line: Line, proof: Proof) -> None:
        if self._best is None or not self._best[1].reaches(proof.bound):
            self._best = line.side(), proof

    def offer_rank(self, statement: Statement, signs: Vector, rank: Rank) -> Line | None:
        """The bound by regular coordinates, if the minor can be shown not to be 0."""
        if not (line := Line(statement, signs, iter([rank]), by_rank=True)).start():
            return None
        assert line.case is not None
        below = Below((line.case.measure[0],))
        self.offer(line, Proof(below, (), below.bound(line.case)))
        return line

    def degenerate(self, effort: int, goal: Pair | None) -> None:
        """Try for a bound from the first cases' initial terms, harder than any time before."""
        enough = goal.value - SLACK if goal else None

        def leaf(case: Case | None) -> Proof | None:
            if case is None:
                return None
            trials = effort // (_EFFORT_PER_TRIAL + term_count(case) // 5)
            rule = degenerate(case, trials, enough, effort)
            return Proof(rule, (), rule.bound(case)) if rule else None

        for line in self.lines if effort > self._effort else ():
            if proof := leaf(case := line.case):
                self.offer(line, proof)
            # More members of the ideal have more initial terms.
            if (
                case
                and not case.hidden
                and effort > FIRST_EFFORT
                and term_count(case) < _SMALL_IDEAL
            ):
                with suppress(LimitError):
                    step = completion(case.generators, effort // 10)
                    if proof := leaf(step.child(case, 0, drawn := Drawn())):
                        self.offer(line, Proof(step, (proof,), proof.bound, (drawn,)))
        self._effort = max(effort, self._effort)

    def side(self) -> dict[str, Any]:
        assert self._best is not None
        return self._best[0] | {"steps": entries_of(self._best[1])}


def chambers_of(statement: Statement) -> list[Chamber]:
    """Raises where the problem cannot be read at all."""
    series = Line(statement, (), map(Series, TAYLOR_ORDERS[1:]))
    try:
        series.read(Series(TAYLOR_ORDERS[0]))
    except NoSeriesError:
        pass
    except LimitError:
        if statement.is_global or not statement.has_functions:
            raise
    else:
        return [_beside(statement, series)]
    chambers: list[Chamber] = []
    waiting: list[Vector] = [()]
    while waiting:
        require(len(chambers) + len(waiting), MAX_CHAMBERS, "the number of chambers of the kinks")
        if (signs := waiting.pop()) and (void := _without_volume(statement, signs)):
            chambers.append(void)
        elif statement.chamber(signs).trees is None:
            waiting += [(*signs, -1), (*signs, 1)]
        elif statement.is_global:
            (line := Line(statement, signs, iter(()))).read(Series(TAYLOR_ORDERS[0]))
            chambers.append(Chamber([line]))
        else:
            chambers.append(_analytic(statement, signs))
    return chambers


def _beside(statement: Statement, series: Line) -> Chamber:
    """Other readings serve only where a series has a remainder, or there are many variables."""
    many = len(statement.names) >= _MANY_VARIABLES
    if statement.is_global or not (series.root.case.opaque or many):
        return Chamber([series])
    try:
        if statement.chamber(()).trees is None:
            return Chamber([series])
        chamber = _analytic(statement, (), TAYLOR_ORDERS[:_ORDERS_BESIDE])
    except LimitError:
        return Chamber([series])
    if series.root.case.opaque:
        chamber.lines.insert(len(chamber.lines) // 2 if many else 0, series)
    else:
        chamber.lines[:] = [*(x for x in chamber.lines if x.by_rank), series]
    return chamber


def _analytic(statement: Statement, signs: Vector, orders: Vector = TAYLOR_ORDERS) -> Chamber:
    jacobian = Jacobian(statement.analytic(signs))
    lines = [
        Line(statement, signs, islice(jacobian.factored(), len(orders) + 1)),
        Line(statement, signs, map(Expansion, orders)),
    ]
    large = max(len(statement.names), len(statement.analytic(signs).trees)) >= _MANY_VARIABLES
    chamber = Chamber(lines if large or statement.is_design else lines[::-1])
    if statement.is_design:
        chamber.lines.insert(0, Line(statement, signs, jacobian.unexpanded()))
    if (rank := jacobian.rank()) and (line := chamber.offer_rank(statement, signs, rank)):
        if line.root.exact:
            chamber.lines[:] = [line]
        elif constant := jacobian.constant_rank(rank):
            chamber.lines.insert(0, Line(statement, signs, iter([constant]), by_rank=True))
    return chamber


def across_kinks(statement: Statement) -> tuple[Chamber, Chamber] | None:
    """All the chambers at once, bounded by a minor, and the one where that is likeliest attained.

    A ReLU unit whose weights are 0 has a kink for each input, and adds nothing where it is off.
    """
    if statement.is_global or not statement.has_kinks or not (signs := statement.inactive()):
        return None
    whole, rank = Chamber([]), Jacobian(statement.analytic(signs)).rank()
    if rank and whole.offer_rank(statement, (), rank):
        return whole, _analytic(statement, signs)
    return None


def _without_volume(statement: Statement, signs: Vector) -> Chamber | None:
    (line := Line(statement, signs, iter(()))).read(Interior())
    if line.case and points.find(conditions_of(line.case), (), _SOLVER_SECONDS).status != "none":
        return None
    chamber = Chamber([])
    chamber.offer(line, Proof(Unsolvable() if line.case else Empty()))
    return chamber
