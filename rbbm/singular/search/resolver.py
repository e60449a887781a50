"""Branch and bound over the cases, in rounds of growing effort."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from rbbm.algebra.expansion import exact
from rbbm.algebra.limits import LimitError
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.degeneration import Degenerate
from rbbm.singular.proof.ends import Above, Below, Empty, Unsolvable
from rbbm.singular.proof.inferences import Drawn
from rbbm.singular.proof.polynomials import named
from rbbm.singular.proof.regular import Slice
from rbbm.singular.proof.replay import Witness
from rbbm.singular.proof.solver import conditions_of
from rbbm.singular.proof.steps import (
    BlowUp,
    Lift,
    Relax,
    Rename,
    Shrink,
    Split,
    Step,
    Substitute,
)
from rbbm.singular.search import optima, points
from rbbm.singular.search.degenerate import SLACK, degenerate
from rbbm.singular.search.groebner import shorter_basis
from rbbm.singular.search.moves import Moves, Style
from rbbm.singular.search.orbits import relaxing
from rbbm.singular.search.symmetry import canonical, symmetric
from rbbm.singular.search.terms import other_factors, small, term_count, terms_after

_TRIALS = 12  # for weights that end a branch, before it is blown up
_TERMS_PER_CASE = 60  # a case costs about as much as this many more terms


@dataclass(frozen=True, eq=False)
class Proof:
    """That a case's pair is at least ``bound``, or that it has no point if there is none."""

    rule: Step | Empty | Unsolvable | Below | Degenerate
    branches: tuple["Proof", ...] = ()
    bound: Pair | None = None
    inferences: tuple[Drawn, ...] = ()  # those that simplify each branch

    def reaches(self, goal: Pair | None) -> bool:
        return self.bound is None or (goal is not None and self.bound >= goal)


@dataclass
class Round:
    style: Style
    effort: int  # the terms that it may handle
    obstacles: set[str] = field(default_factory=set)
    aim: Fraction | None = None  # a lower bound on λ that it is content with


_EMPTY, _UNSOLVABLE = Proof(Empty()), Proof(Unsolvable())
_NOTHING = Proof(Below(()), (), Pair(Fraction(0), 1))


def cost(case: Case) -> int:
    """Each slope takes a determinant in the implicit variables."""
    return term_count(case) + _TERMS_PER_CASE + len(case.implicit) ** 3


def _may_recur(last: Step, step: Step | None) -> bool:
    """Whether a case between these steps is worth naming so that its twins are recognised."""
    if isinstance(last, Rename) or isinstance(step, Shrink | None):
        return False
    branched = isinstance(last, Split) and not isinstance(step, Split)
    branched |= isinstance(last, Slice) and isinstance(step, Split)
    return branched or isinstance(step, BlowUp) or isinstance(last, Shrink | BlowUp)


class Resolver:
    """What is proven stays proven as the upper bound falls, so all rounds share their proofs."""

    def __init__(self, on_witness: Callable[[Witness], None], goal: Pair | None = None) -> None:
        """``goal`` is the lower bound to prove, until a witness of a smaller pair is found."""
        self.best: Witness | None = None
        self._goal = goal
        self._on_witness = on_witness
        self._proven: dict[Case, Proof] = {}
        self._path: list[tuple[Case, Step, int]] = []

    def attempt(self, root: Case | None, round_: Round) -> Proof:
        self._round, self._left = round_, round_.effort
        self._seconds = round_.effort / 200_000
        return self._close(root)

    def try_origin(self, case: Case | None, round_: Round) -> None:
        """Look for an upper bound at the origin of a region, where models are often deepest."""
        while case and (others := set(range(case.size)) - case.zero - case.hidden):
            self._path.append((case, step := Split(named(case.ring.gen(min(others)))), 1))
            case = step.child(case, 1)
        if self._path:
            self.attempt(case, round_)
            self._path.clear()

    def try_point(self, case: Case | None, point: Sequence[Fraction], round_: Round) -> None:
        """Look for an upper bound at this point of a region."""
        for i, x in enumerate(point):
            if case and x:
                self._path.append(
                    (case, step := Substitute(i, named(case.ring.gen(i) - exact(x))), 0)
                )
                case = step.child(case, 0)
        self.try_origin(case, round_)

    @property
    def _enough(self) -> Pair | None:
        if (aim := self._round.aim) is None or (self._goal and self._goal.value < aim):
            return self._goal
        return Pair(aim, sys.maxsize)

    def _close(self, case: Case | None) -> Proof:
        if case is None:
            return _EMPTY
        if (known := self._proven.get(case)) and known.reaches(self._enough):
            return known
        below = optima.below(case)
        leaf = Proof(below, (), below.bound(case)) if below else _NOTHING
        if leaf.reaches(self._enough):
            return leaf
        self._left -= cost(case)
        effort, outcome = self._round.effort, leaf
        if (
            self._left < 0
            or term_count(case) > effort // 20
            or len(self._path) > effort**0.5 + 3 * case.size
        ):
            self._round.obstacles.add("effort")
        else:
            try:
                outcome = self._advance(case, leaf)
            except LimitError as error:
                self._round.obstacles.add(str(error))
        if leaf.reaches(self._enough) or leaf.reaches(outcome.bound):
            outcome = leaf
        if outcome.reaches(self._enough):
            self._proven[case] = outcome
        elif self._left >= 0 and (rule := degenerate(case, 0, None)):
            initial = Proof(rule, (), rule.bound(case))
            return outcome if outcome.reaches(initial.bound) else initial
        return outcome

    def _advance(self, case: Case, leaf: Proof) -> Proof:
        style = self._round.style
        if not self._path and style.unconstrained and case.constraints:
            return self._branch(case, Relax(tuple(range(len(case.constraints)))))
        if not self._path and style.relax and (relax := relaxing(case)):
            return self._branch(case, relax)
        if self._round.aim and (pruned := self._degenerated(case)):
            return pruned
        moves = Moves(case, style, self._path)
        first = style.prepare and not self._path
        step = (shorter_basis(case, self._round.effort) if first else None) or moves.choose()
        if self._path and _may_recur(self._path[-1][1], step) and (name := canonical(case)).order:
            return self._branch(case, name)
        nonlinear = isinstance(step, Split) and any(r == "=" for _, r in conditions_of(case))
        if not self._path or nonlinear or isinstance(step, BlowUp | Lift | None):
            if not self._probe(case):
                return _UNSOLVABLE
            if leaf.reaches(self._enough):
                return leaf
        hard = isinstance(step, BlowUp | Lift | None) and not self._round.aim
        if hard and (pruned := self._degenerated(case)):
            return pruned
        if isinstance(step, BlowUp):
            step = symmetric(case, step)
        step = step or self._finishing(case, moves)
        if step is None:
            short = moves.needs_more_terms or case.errors
            self._round.obstacles.add("series" if short else "stuck")
            return leaf
        growth = (
            terms_after(case, step.polynomial, step.variable) if isinstance(step, Substitute) else 0
        )
        if growth > self._round.effort:
            self._round.obstacles.add("effort")
            return leaf
        return self._branch(case, step)

    def _degenerated(self, case: Case) -> Proof | None:
        """An end by initial terms, where the Newton bound leaves room for one."""
        goal, newton = self._enough, optima.newton_bound(case, small(case))
        if goal is None or (newton and newton.value <= goal.value):
            return None
        rule = degenerate(case, _TRIALS, goal.value - SLACK * (goal != self._goal), strict=True)
        proof = rule and Proof(rule, (), rule.bound(case))
        return proof if proof and proof.reaches(goal) else None

    def _branch(self, case: Case, step: Step) -> Proof:
        proofs, inferences = [], tuple(Drawn() for _ in range(step.branches(case)))
        for branch, drawn in enumerate(inferences):
            self._path.append((case, step, branch))
            try:
                proofs.append(self._close(step.child(case, branch, drawn)))
            finally:
                self._path.pop()
            if self._left < 0 and proofs[-1] is _NOTHING:
                return _NOTHING
        bound = min((p.bound for p in proofs if p.bound), default=None)
        return Proof(step, tuple(proofs), bound, inferences)

    def _probe(self, case: Case) -> bool:
        """Try a point of S for a better upper bound. False if S is shown to have no point."""
        newton = optima.newton_bound(case, small(case))
        if newton and (self._goal is None or newton < self._goal):
            answer = points.find(points.interior(case), case.nonnegative, self._seconds)
            point = tuple(answer.solution.get(i, Fraction()) for i in range(case.size))
            if answer.status == "some" and (negative := points.orthant(case, point)) is not None:
                end = Above(point, negative, optima.weights(case, small(case)))
                self.best = Witness(end.bound(case), tuple(self._path), case, end)
                self._goal = self.best.pair
                self._on_witness(self.best)
                return True
        status = points.find(conditions_of(case), case.nonnegative, self._seconds).status
        if status == "unknown":
            self._left -= self._round.effort // 10
            self._round.obstacles.add("effort")
        return status != "none"

    @staticmethod
    def _finishing(case: Case, moves: Moves) -> Step | None:
        """Monomials leave a gap while one has a free coordinate, or a constraint is in the way."""
        plain = (*case.monomials, *(d for d, h in case.densities if h <= -1))
        for i in sorted(set().union(*(g.used for g in plain)) - case.zero):
            return Split(named(case.ring.gen(i)))
        return moves.monomialise(
            [constraint for constraint in case.constraints if other_factors(case, constraint)]
        )
