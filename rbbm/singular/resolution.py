"""From a problem to its result, with a report each time that a bound improves.

This runs in the worker. An exact pair or a lower bound is reported only once the checker has
replayed its certificate.
"""

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rbbm.algebra.identities import UndecidedError
from rbbm.algebra.limits import LimitError
from rbbm.singular import checking, narration, prior
from rbbm.singular.certificate import RESOLUTION, envelope, is_plain, lower_envelope
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import ProofError
from rbbm.singular.proof.readings import Factored
from rbbm.singular.proof.replay import Witness
from rbbm.singular.proof.statement import Statement
from rbbm.singular.result import LearningCoefficient, Report, trivial_bounds
from rbbm.singular.search.chambers import Chamber, across_kinks, chambers_of
from rbbm.singular.search.deep_points import deep_point
from rbbm.singular.search.entries import entries_above
from rbbm.singular.search.moves import Style
from rbbm.singular.search.resolver import Resolver, Round, cost
from rbbm.singular.search.sweeps import FIRST_EFFORT, LAST_EFFORT, sweeps

# After this many longer series that improve no bound, another style has its turn.
_IDLE_ORDERS = 6
# A round that only raises the lower bound tries to close this share of the gap to the upper one.
_SHARE_OF_GAP = Fraction(1, 4)
# Its aim is rounded to a grid with at least this many steps in a unit, and below the upper bound.
_AIMS = 12


def resolve(job: tuple[dict[str, Any], Collection[str]], report: Report) -> LearningCoefficient:
    """The job is a problem, and the variables over whose whole range the prior must integrate."""
    problem, ranged = job
    statement = Statement(problem)
    assumed = prior.assumed(statement, ranged)

    def noted(result: LearningCoefficient) -> LearningCoefficient:
        return replace(result, trusted=(*result.trusted, *assumed))

    return noted(_Resolution(statement, lambda result: report(noted(result))).run())


class _Resolution:
    def __init__(self, statement: Statement, report: Report) -> None:
        self._statement, self._report = statement, report
        self._resolver = Resolver(self._take)
        setting = (narration.setting(statement),)
        self._known = replace(trivial_bounds(statement.names), _derivation=setting)
        self._above: dict[str, Any] = {}
        self._chambers: list[Chamber] = []
        self._inside: Pair | None = None  # at a point that is strictly inside the region

    def _take(self, witness: Witness) -> None:
        line = self._line
        self._above = line.side()
        told = narration.upper_bound(line.root, line.signs, witness)
        self._known = replace(
            self._known,
            upper=witness.pair.value,
            point=checking.location(self._statement, witness),
            _derivation=(self._known._derivation[0], *told),
        )
        self._report(self._known)

    def run(self) -> LearningCoefficient:
        """Sweeps of growing effort, until each chamber's lower bound meets the best upper bound.

        A sweep has a round for each style of search. A round that fails names its obstacles:
        "effort" calls for a further sweep, and "series" for a higher Taylor order. Any other is
        final. Between sweeps, cheaper searches improve the bounds, in case the time runs out.
        """
        try:
            if self._decides_across_kinks():
                return self._certified()
            self._chambers = chambers_of(self._statement)
        except LimitError as error:
            if not (isinstance(error, UndecidedError) or self._known.lower):
                raise
            return replace(self._known, reason=str(error))
        self._report(self._known)
        if not any(line.by_rank and line.case for c in self._chambers for line in c.lines):
            self._raise_lower(FIRST_EFFORT // 10)
        obstacles: set[str] = set()
        for number, rounds in enumerate(sweeps(_first_effort(self._chambers))):
            obstacles.clear()
            for round_ in rounds:
                for chamber in self._chambers:
                    obstacles |= self._work(chamber, round_)
                if self._is_done():
                    return self._certified()
                self._raise_lower(round_.effort)
                if not number and round_ is rounds[0] and (regular := self._by_minimum()):
                    return regular
                if round_ is rounds[0] and self._decides_from_inside(round_, is_first=not number):
                    return self._certified()
            while "effort" not in obstacles and "series" in obstacles:
                obstacles = set().union(*(self._work(c, rounds[0]) for c in self._chambers))
                if self._is_done():
                    return self._certified()
                self._raise_lower(rounds[0].effort)
            if "effort" not in obstacles:
                break
            for line in (c.lines[0] for c in self._chambers if c.lines and not self._goal()):
                self._line = line
                self._resolver.try_origin(line.case, rounds[0])
            while self._proves_higher_bound(rounds[0]):
                self._raise_lower(0)
        return replace(self._known, reason=self._reason(obstacles))

    def _by_minimum(self) -> LearningCoefficient | None:
        """A formula that is no plain sum of squares may still be one across its symmetries."""
        problem = self._statement.problem
        if not is_plain(problem) or not isinstance(problem["f"], str):
            return None
        from rbbm.singular.search.critical import at_the_point  # which loads SciPy

        with suppress(LimitError, ProofError):
            if certificate := at_the_point(problem):
                return checking.by_minimum(certificate)
        return None

    def _decides_from_inside(self, round_: Round, *, is_first: bool) -> bool:
        """Whether a point inside the region is as deep as any, even without the constraints."""
        if not self._statement.is_global or len(self._chambers) > 1:
            return False
        (chamber,) = self._chambers
        if is_first and chamber.lines:
            line = chamber.lines[0]
            if line.case and (point := deep_point(line.case)):
                self._line, before = line, self._goal()
                self._resolver.try_point(line.case, point, Round(round_.style, round_.effort))
                self._inside = self._goal() if self._goal() != before else None
        if self._inside and self._inside == self._goal():
            self._work(chamber, Round(Style(unconstrained=True), round_.effort))
        return self._is_done()

    def _decides_across_kinks(self) -> bool:
        """Whether one chamber attains a bound that holds in all, so that they need no listing."""
        if not (found := across_kinks(self._statement)):
            return False
        whole, likeliest = found
        self._chambers = [whole]
        self._raise_lower(0)
        self._work(likeliest, next(sweeps(_first_effort([likeliest])))[0])
        return self._is_done()

    def _goal(self) -> Pair | None:
        return self._resolver.best and self._resolver.best.pair

    def _is_done(self) -> bool:
        return all(chamber.reaches(self._goal()) for chamber in self._chambers)

    def _work(self, chamber: Chamber, round_: Round) -> set[str]:
        """One round on each reading, with longer series while those are what is missing."""
        obstacles, lines, idle = set[str](), list(chamber.lines), 0
        while lines and not chamber.reaches(self._goal()):
            self._line = line = lines.pop(0)
            if not line.start():
                continue
            before, attempt = chamber.lower, Round(round_.style, round_.effort)
            chamber.offer(line, self._resolver.attempt(line.case, attempt))
            idle = idle + 1 if chamber.lower == before else 0
            if (
                "series" in attempt.obstacles
                and not chamber.reaches(self._goal())
                and line.longer()
            ):
                if idle <= _IDLE_ORDERS * len(chamber.lines):
                    lines.insert(0 if isinstance(line.reading, Factored) else len(lines), line)
                    continue
                obstacles.add("series")
            obstacles |= attempt.obstacles - {"series"}
        return set() if chamber.reaches(self._goal()) else obstacles

    def _proves_higher_bound(self, round_: Round) -> bool:
        """Whether a round proves a somewhat higher lower bound, for which branches end sooner."""
        lower, upper = self._known.lower, min(self._known.upper, 2 * self._known.lower + 1)
        grid = _AIMS * math.ceil(1 / upper) if upper else _AIMS
        aim = Fraction(math.ceil(grid * (lower + (upper - lower) * _SHARE_OF_GAP)), grid)
        if aim >= upper:
            return False
        for chamber in self._chambers:
            for line in (line for line in chamber.lines if line.case and chamber.lower < aim):
                self._line, attempt = line, Round(round_.style, round_.effort // 2, aim=aim)
                chamber.offer(line, self._resolver.attempt(line.case, attempt))
            if chamber.lower < aim:
                return False
        return True

    def _raise_lower(self, effort: int) -> None:
        for chamber in self._chambers:
            if not chamber.reaches(self._goal()):
                chamber.degenerate(effort, self._goal())
        lower = min(self._known.upper, *(chamber.lower for chamber in self._chambers))
        if self._known.lower < lower < math.inf:
            below = [chamber.side() for chamber in self._chambers]
            certificate = lower_envelope(lower, problem=self._statement.problem, below=below)
            proven = checking.by_lower_bound(self._statement, certificate)
            self._known = replace(
                self._known,
                lower=proven.lower,
                lower_certificate=certificate,
                trusted=proven.trusted,
            )
            self._report(self._known)

    def _reason(self, obstacles: set[str]) -> str:
        lines = [line for c in self._chambers if not c.reaches(self._goal()) for line in c.lines]
        if ends := [line.end for line in lines if line.end]:
            return ends[0]
        if limits := sorted(obstacles - {"effort", "stuck"}):
            return limits[0]
        if "effort" in obstacles:
            return "the resolution is larger than the search allows"
        return "the search finds no further step in some chart"

    def _certified(self) -> LearningCoefficient:
        if (witness := self._resolver.best) is None:
            raise ValueError(
                "no parameter is true: the function does not vanish in the region, "
                "or the region has no interior"
            )
        if not (pair := witness.pair).value and len(self._chambers) == 1:
            raise ValueError("the function is zero everywhere")
        above = self._above | {"steps": entries_above(witness)}
        sides = [chamber.side() for chamber in self._chambers]
        below: Any = sides
        if len(sides) == 1 and all(s["reading"]["rule"] == "series" for s in (above, *sides)):
            above, below = _short(above), _short(sides[0])
        problem = self._statement.problem
        certificate = envelope(RESOLUTION, pair, problem=problem, above=above, below=below)
        return checking.by_resolution(self._statement, certificate)


def _first_effort(chambers: Iterable[Chamber]) -> int:
    """The first sweep can afford a step for each variable, twice over."""
    cases = (line.case for chamber in chambers for line in chamber.lines if line.case)
    return min(max([FIRST_EFFORT, *(2 * case.size * cost(case) for case in cases)]), LAST_EFFORT)


def _short(side: dict[str, Any]) -> dict[str, Any]:
    """A side without kinks that is read by series needs only the order of those."""
    rest = {key: value for key, value in side.items() if key not in ("signs", "reading")}
    return {"order": side["reading"]["order"], **rest}
