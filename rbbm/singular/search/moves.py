"""Which step to take in a case.

S is first made a piece of a coordinate subspace. The generators are then treated as at a general
point of it: wherever a coefficient has to be a unit, the case is split, and the branch on which
the coefficient vanishes has a smaller S.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from rbbm.algebra.germ import Polynomial, by_power, minimal
from rbbm.singular.proof.case import Case, at_zero
from rbbm.singular.proof.polynomials import Named, named, product, remainder
from rbbm.singular.proof.replay import Path
from rbbm.singular.proof.steps import (
    BlowUp,
    Combine,
    Lift,
    Split,
    Step,
    Substitute,
    is_known_to_first_order,
    slope,
)
from rbbm.singular.search.centres import blow_up, hitting_sets
from rbbm.singular.search.optima import shrinking
from rbbm.singular.search.orbits import normal_form
from rbbm.singular.search.regular import regular_step
from rbbm.singular.search.terms import (
    coefficient,
    least_terms,
    order,
    other_factors,
    small,
    terms_after,
)
from rbbm.singular.search.tidy import (
    recentring,
    shearing,
    squaring,
    straightening,
    tidier_coordinates,
    tidier_generators,
)

_MANY_TERMS = 200
_PATIENCE = 2  # combinations in a row, after which a series is taken to be endless
_COMPARED = 12  # generators that are compared for the cheapest change of coordinates


@dataclass(frozen=True)
class Style:
    """No one order of preference suits every problem, so the search tries several."""

    keep_linear: bool = False  # leave the variables in which the generators are linear as they are
    wide: bool = False  # blow up every variable of the least terms, and not as few as will do
    eager: bool = False  # straighten a higher generator, where the lowest ones need a blow-up
    lift: bool = False  # lift, where a substitution would lengthen the other generators
    prepare: bool = False  # over a region, start from a Gröbner basis, straight factors and squares
    patient: bool = False  # expand a relation term by term, however long that takes
    factored: bool = False  # do not mix generators while one holds a power of a polynomial
    relax: bool = False  # leave out the constraints that seldom matter
    unconstrained: bool = False  # leave out every constraint, and then undo linear changes
    seed: int = 0  # breaks ties between centres, unless it is 0


STYLES = (
    Style(relax=True),
    Style(keep_linear=True),
    Style(wide=True, prepare=True, patient=True),
    Style(lift=True, eager=True, factored=True),
)


class Moves:
    def __init__(self, case: Case, style: Style, path: Path) -> None:
        self._case, self._style, steps = case, style, [step for _, step, _ in reversed(path)]
        self._revisited = any(case == old for old, step, _ in path if isinstance(step, Substitute))
        # Whether linear symmetries are still plain. Shearing brings them out, whatever its degree.
        self._affine = all(
            _is_affine(step) or (style.unconstrained and isinstance(step, Substitute))
            for step in steps
        )
        self._combined = len(list(takewhile(lambda step: isinstance(step, Combine), steps)))
        self._nonmonomial = sorted(
            set(case.generators).difference(case.monomials),
            key=lambda g: (order(case, g), len(g.polynomial), g.text),
        )
        self.needs_more_terms = False

    def choose(self) -> Step | None:
        """A step towards monomial generators and a monomial measure, if one is found."""
        case = self._case
        densities = [d for d, _ in case.densities if not case.is_coordinate(d)]
        constraints = [w for w in case.constraints if case.vanishes(w)]
        powers = (k > 1 and f.variable is None for g in self._nonmonomial for f, k in g.factors)
        return (
            (straightening(case) if self._style.prepare else None)
            or (shearing(case) if self._style.unconstrained else None)
            or recentring(case)
            or shrinking(case)
            or (squaring(case) if self._style.prepare else None)
            or (normal_form(case) if self._affine else None)
            or (None if self._style.factored and any(powers) else tidier_generators(case))
            or regular_step(case)
            or self._flatten()
            or self._expand()
            or self._straighten(constraints)
            or self.monomialise(densities)
            or self.monomialise(self._nonmonomial)
        )

    def monomialise(self, targets: Sequence[Named]) -> Step | None:
        return self._straighten(targets, split=True) or self._blow_up(targets)

    def split(self, p: Named) -> Split | None:
        """On one factor of a polynomial that is neither a unit nor 0 all over S."""
        case = self._case
        p = named(remainder(case.restricted(p).polynomial, case.divisors))
        open_ = [f for f, _ in p.factors if not case.is_unit(f)] if p.polynomial else []
        known = [f for f in open_ if case.opaque.isdisjoint(f.used)]
        self.needs_more_terms |= len(known) < len(open_)
        return Split(min(known, key=_complexity)) if known else None

    def _flatten(self) -> Step | None:
        """Make a coordinate of an equation of S, or of what is left of a generator on S."""
        case = self._case
        ties = [at_zero(r, small(case)).polynomial for r in case.relations]
        pending = list(case.equations)
        for i in case.implicit & case.zero:
            if not any(tie and not tie % case.ring.gen(i) for tie in ties):
                pending.append(named(case.ring.gen(i)))
        pending += (case.restricted(g) for g in case.generators if not case.vanishes(g))
        self.needs_more_terms |= any(case.opaque & e.used for e in pending)
        pending = sorted({e for e in pending if not case.opaque & e.used}, key=_complexity)
        for e in pending:
            factors = [f for f, _ in e.factors if f.used & case.zero or not case.is_unit(f)]
            if len(factors) > 1:
                return Split(min(factors, key=_complexity))
        pending = [f for e in pending for f, _ in e.factors if not case.is_unit(f)]
        for linear in (True, False):
            for e in pending:
                if step := self._coordinate_for(e, linear=linear):
                    return step
        return None

    def _coordinate_for(self, e: Named, *, linear: bool) -> Step | None:
        case = self._case
        # A constraint or a generator that reduces to the equation is a better coordinate than it.
        wholes = [f for p in (*case.boundaries, *self._nonmonomial) for f in other_factors(case, p)]
        wholes = [f for f in wholes if any(g == e for g, _ in case.restricted(f).factors)]
        wholes = [f for f in wholes if self._is_simple(f, e) and is_known_to_first_order(case, f)]
        options = []
        tied = set().union(*(r.used for r in case.relations)) if case.implicit & e.used else set()
        for i in (e.used | tied) - case.hidden - case.zero:
            q = next((f for f in wholes if f.polynomial.degrees()[i] == 1), None)
            q = q or (e if linear or not wholes else wholes[0])
            rate = slope(case, q, i)
            if linear != (q.polynomial.degrees()[i] == 1) or case.vanishes(rate):
                continue
            boundaries = [p for p in case.boundaries if i in p.used and not case.vanishes(p)]
            boundaries = [
                p for p in boundaries if not any(g == e for g, _ in case.restricted(p).factors)
            ]
            if any(i in g.used for g in case.monomials):
                boundaries.append(named(case.ring.gen(i)))
            cost = (
                (not case.is_unit(rate)) + len(boundaries) / 2,
                terms_after(case, q, i),
                _complexity(rate),
            )
            options.append((cost, i, q, rate, boundaries))
        if not options:
            return None
        _, i, q, rate, boundaries = min(options, key=lambda option: option[:2])
        for p in (rate, *boundaries):
            if not case.is_unit(p) and (step := self.split(p)):
                return step
        return self._change(q, i) if case.is_unit(rate) else None

    def _is_simple(self, f: Named, e: Named) -> bool:
        """Whether f is e times a unit on S."""
        case = self._case
        factors = case.restricted(f).factors
        return all(power == 1 if g == e else case.is_unit(g) for g, power in factors)

    def _change(self, q: Named, i: int) -> Step:
        case = self._case
        if (flipped := named(-q.polynomial)) in case.constraints:
            q = flipped
        parts = by_power(q.polynomial, i)
        solvable = len(parts) == 2 and case.is_unit(named(parts[1]))
        lengthens = self._style.lift and terms_after(case, q, i) > _MANY_TERMS
        return Substitute(i, q) if solvable and not lengthens else Lift(i, q)

    def _expand(self) -> Combine | None:
        """Where a least term's coefficient vanishes by a relation, trade it for higher terms."""
        case = self._case
        for g in self._nonmonomial if case.relations else ():
            for term in least_terms(case, g):
                c = coefficient(case, g, term)
                for k, relation in enumerate(case.relations if case.vanishes(c) else ()):
                    tie = at_zero(relation, small(case))
                    core = product(case.ring, (f for f in tie.factors if not case.is_unit(f.base)))
                    if not core.is_constant() and (share := c.polynomial // core):
                        unit = named(tie.polynomial / core)
                        multiple = named(share * case.ring.term(1, term))
                        # Higher terms of the relation that hold the core would bring it back.
                        if self._combined >= _PATIENCE and not self._style.patient:
                            whole = named(relation.polynomial // core)
                            unit = whole if case.is_unit(whole) else unit
                        j = case.generators.index(g)
                        return Combine(j, unit, multiple, len(case.generators) + k)
        return None

    def _straighten(self, targets: Sequence[Named], *, split: bool = False) -> Step | None:
        """Make a coordinate of a smooth factor, lowest targets first."""
        case = self._case
        for level in sorted({order(case, g) for g in targets}):
            group = [g for g in targets if order(case, g) == level]
            for start in range(0, len(group), _COMPARED):
                if step := self._straighten_one_of(group[start : start + _COMPARED], split=split):
                    return step
            if not self._style.eager:
                break
        return None

    def _straighten_one_of(self, targets: Sequence[Named], *, split: bool) -> Step | None:
        case = self._case
        factors = [(g, f) for g in targets for f in other_factors(case, g)]
        for _, f in factors if split else ():
            if not case.vanishes(f) and (step := self.split(f)):
                return step
        options = [option for g, f in factors for option in self._smooth(g, f)]
        for *_, i, f, rate in sorted(options, key=lambda option: option[:-2]):
            if case.is_unit(rate):
                change = self._change(f, i)
                # Lifting in place of a generator only makes that one implicit, without end.
                if (
                    isinstance(change, Lift)
                    and f.variable in case.implicit
                    and self._is_generator(i)
                ):
                    continue
                return change
            if step := self.split(rate):
                return step
        return None

    def _is_generator(self, i: int) -> bool:
        return any(g.variable == i for g in self._case.generators)

    def _smooth(self, g: Named, f: Named) -> Iterator[tuple[bool, bool, int, int, Named, Named]]:
        """The small coordinates that a factor f of g can replace, each with its cost and slope."""
        case = self._case
        if not case.vanishes(f):
            return
        if not is_known_to_first_order(case, f):
            self.needs_more_terms = True
            return
        # What the rest of g divides loses the coordinate altogether, and so does not bind it.
        rest = g.polynomial / f.polynomial
        ideal = g in case.generators and len(rest) == 1
        others = [p for p in case.generators if not ideal or p is g or _survives(p, rest)]
        bound = {h.variable for p in (*others, *case.boundaries) for h, _ in p.factors}
        linear = frozenset(term.index(1) for term in least_terms(case, f) if sum(term) == 1)
        if not order(case, f):  # it vanishes by the relations, which then hold its linear terms
            linear = small(case).intersection(f.used.union(*(r.used for r in case.relations)))
        for i in sorted(linear - bound):
            rate, degree = slope(case, f, i), f.polynomial.degrees()[i]
            if not case.vanishes(rate) and not self._spoils(f, i):
                yield degree != 1, not case.is_unit(rate), terms_after(case, f, i), i, f, rate

    def _spoils(self, f: Named, i: int) -> bool:
        if not self._style.keep_linear:
            return False
        degrees = self._degrees
        return degrees[i] > 1 and any(degrees[j] == 1 for j in f.used)

    @cached_property
    def _degrees(self) -> list[int]:
        rows = (
            f.polynomial.degrees() for g in self._nonmonomial for f in other_factors(self._case, g)
        )
        return [int(max(column)) for column in zip(*rows, strict=True)] or [0] * self._case.size

    def _blow_up(self, targets: Sequence[Named]) -> Step | None:
        case, style = self._case, self._style
        factors = [f for g in targets for f in other_factors(case, g) if order(case, f)]
        if not factors:
            return None
        # Tidying can undo a straightening, which then brings the same case back.
        if not self._revisited and (step := tidier_coordinates(case, factors)):
            return step
        degrees = self._degrees

        def cost(centre: list[int]) -> float:
            noise = hash((style.seed, *centre, 1)) % 1_000 / 400 if style.seed else 0
            linear = sum(degrees[i] == 1 for i in centre) * style.keep_linear
            height = sum(min(degrees[i], 9) for i in centre) / len(centre)
            return len(centre) + 10 * linear + noise - height / 10

        terms = minimal(v for f in factors for v in least_terms(case, f))
        centres = hitting_sets(terms, key=lambda i: (degrees[i] == 1) * style.keep_linear)
        every = sorted(set().union(*centres))
        return blow_up(case, terms, every if style.wide else min(centres, key=cost))


def _is_affine(step: Step) -> bool:
    if isinstance(step, Substitute):
        return step.polynomial.polynomial.total_degree() == 1
    return not isinstance(step, Lift | BlowUp)


def _survives(p: Named, monomial: Polynomial) -> bool:
    return not monomial.is_constant() and bool(p.polynomial % monomial)


def _complexity(p: Named) -> tuple[int, int, str]:
    return int(p.polynomial.total_degree()), len(p.polynomial), p.text
