"""Steps that only shorten the generators. They undo a change of coordinates, or a mixing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, permutations

from rbbm.algebra.germ import by_power, constant_term
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.polynomials import Named, named, substituted
from rbbm.singular.proof.steps import (
    Combine,
    Echelon,
    Split,
    Square,
    Step,
    Substitute,
    is_known_to_first_order,
)
from rbbm.singular.search.terms import least_terms, small

_FEWEST_SHIFTED = 7  # variables. With fewer, splitting along every constraint is quick enough.
_MAX_PAIRS = 400
_MAX_TRIALS = 40
_MAX_TERMS = 3_000


def _length(case: Case | None) -> int:
    return sum(len(g.polynomial) for g in case.generators) if case else 0


def tidier_generators(case: Case) -> Step | None:
    length = _length(case)
    shorter = (step for step in _mixings(case, length) if _length(step.child(case, 0)) < length)
    return next(shorter, None)


def _mixings(case: Case, length: int) -> Iterator[Step]:
    nonmonomial = [(j, g) for j, g in enumerate(case.generators) if len(g.polynomial) > 1]
    if len(nonmonomial) < 2 or length > _MAX_TERMS:
        return
    if len({v for g in case.generators for v in g.points}) < length:
        for step in (Echelon(lowest_first=False), Echelon(lowest_first=True)):
            if sum(map(len, step.rows(case))) < length:
                yield step
    for (j, g), (k, h) in islice(permutations(nonmonomial, 2), _MAX_PAIRS):
        if h.used <= g.used:
            multiple, rest = divmod(g.polynomial, h.polynomial)
            if len(rest) < len(g.polynomial):
                yield Combine(j, named(case.ring.constant(1)), named(multiple), k)


def recentring(case: Case) -> Substitute | None:
    """Over a whole region: a shift to a value inside it, from which the generators are shorter.

    They are often homogeneous about such a point, which then stands for all the others.
    """
    few = case.size < _FEWEST_SHIFTED and not case.relaxed
    if few or case.zero or case.conditions() or case.hidden:
        return None
    for i in sorted(set(range(case.size)).difference(*(d.used for d, _ in case.densities))):
        holders = [g.polynomial for g in case.generators if i in g.used]
        for *_, lower, top in (parts := [by_power(g, i) for g in holders[-3:]]):
            degree = max(len(p) for p in parts if p[-1] is top) - 1
            centre = -lower[top.monomial(0)] / (degree * top.coefficient(0))
            limits = (w.polynomial.subs({i: centre}) for w in case.constraints if w.used == {i})
            if not centre or not all(constant_term(limit) > 0 for limit in limits):
                continue
            images = [w + centre * (j == i) for j, w in enumerate(case.ring.gens())]
            if 10 * sum(len(g.compose(*images)) for g in holders) < 9 * sum(map(len, holders)):
                return Substitute(i, named(case.ring.gen(i) - centre))
    return None


def straightening(case: Case) -> Substitute | None:
    """Over a whole region: a proper factor c·w + (the others) becomes a coordinate everywhere."""
    if case.zero or case.conditions() or case.hidden:
        return None
    products = [g for g in case.generators if sum(k for _, k in g.factors) > 1]
    factors = [f for g in products for f, _ in g.factors]
    taken = {f.variable for f in factors}.union(*(d.used for d, _ in case.densities))
    for f in sorted(factors, key=lambda f: len(f.polynomial)):
        for i in sorted(f.used - taken):
            if len(parts := by_power(f.polynomial, i)) == 2 and parts[1].is_constant():
                return Substitute(i, f)
    return None


def squaring(case: Case) -> Step | None:
    """A step towards w² as a coordinate, if w has only even powers once a·w is one too.

    An odd activation gives such generators, as in Σ a·w^(2k + 1).
    """
    if case.hidden:
        return None
    terms = [v for g in case.generators for v in g.points]
    bound = [*case.boundaries, *case.equations, *case.positives, *case.relaxed]
    bound += (u for u in case.units if u.variable is None)
    free = sorted(set(range(case.size)).difference(case.zero, *(p.used for p in bound)))
    degrees = {i: max((v[i] for v in terms), default=0) for i in free}
    for i in (i for i in free if degrees[i] > 1):
        is_even = not any(v[i] % 2 for v in terms)
        partners = [j for j in free if degrees[j] == 1 and all(v[i] % 2 == v[j] for v in terms)]
        w = case.ring.gen(i)
        if (is_even or partners) and named(w) not in case.units:
            return Split(named(w))
        if is_even:
            return Square(i)
        if partners:
            return Substitute(partners[0], named(case.ring.gen(partners[0]) * w))
    return None


def shearing(case: Case) -> Substitute | None:
    """With no constraint left: w + c·w′ as a coordinate, if that shortens the generators. Or else a
    generator as one, in the place of a variable that only adds to it.

    Shares that sum to 1 hide a product of matrices in this way.
    """
    if case.hidden or case.conditions() or case.constraints or _length(case) > _MAX_TERMS:
        return None
    free = set(range(case.size)).difference(case.zero, *(d.used for d, _ in case.densities))
    cofactors = defaultdict(list)
    for g in case.generators:
        for v, c in zip(g.points, g.polynomial.coeffs(), strict=True):
            for i in (i for i in sorted(free) if v[i] == 1):
                cofactors[g, (*v[:i], 0, *v[i + 1 :])].append((i, c))
    pairs = (pair for group in cofactors.values() for pair in permutations(group, 2))
    votes = Counter((i, j, d / c) for (i, c), (j, d) in pairs)
    for (i, j, ratio), _ in votes.most_common(_MAX_TRIALS):
        step = Substitute(i, named(case.ring.gen(i) + ratio * case.ring.gen(j)))
        if _length(step.child(case, 0)) < _length(case):
            return step
    for g in (g for g in case.generators if len(g.polynomial) > 1):
        for i in sorted(g.used & free):
            if g.polynomial.derivative(i).is_constant():
                return Substitute(i, g)
    return None


def tidier_coordinates(case: Case, factors: Sequence[Named]) -> Substitute | None:
    """A coordinate in which the generators have fewer terms. Derivatives suggest the candidates."""
    if _length(case) > _MAX_TERMS:
        return None
    boundaries = (*case.boundaries, *case.relations, *case.monomials)
    free = small(case).difference(*(p.used for p in boundaries))
    best, saving = None, 0
    for i, q in islice(_candidates(case, factors, free), _MAX_TRIALS):
        b, a = by_power(q.polynomial, i)
        if not case.is_unit(named(a)) or not is_known_to_first_order(case, q):
            continue
        top = case.ring.gen(i) - b
        gain = sum(
            len(g.polynomial) - len(substituted(g.polynomial, i, top, a, even=False))
            for g in case.generators
            if i in g.used
        )
        if gain > saving:
            best, saving = Substitute(i, q), gain
    return best


def _candidates(
    case: Case, factors: Sequence[Named], free: frozenset[int]
) -> Iterator[tuple[int, Named]]:
    seen = set()
    for f in factors:
        for term in least_terms(case, f)[:_MAX_TRIALS]:
            for i in (i for i in free if term[i] and sum(term) < 10):
                derivative = f.polynomial
                for j, e in enumerate(term):
                    for _ in range(e - (j == i)):
                        derivative = derivative.derivative(j)
                for q, _ in named(derivative).factors:
                    b, *higher = by_power(q.polynomial, i)
                    if not b or not higher or not case.vanishes(q):
                        continue
                    linear = higher[0] * case.ring.gen(i)
                    lowest = case.ring.term(b.coefficient(len(b) - 1), b.monomial(len(b) - 1))
                    start = case.restricted(named(higher[0])).polynomial * case.ring.gen(i)
                    for p in (linear + b, start + lowest) if start else ():
                        if (key := (i, named(p / p.leading_coefficient()))) not in seen:
                            seen.add(key)
                            yield key
