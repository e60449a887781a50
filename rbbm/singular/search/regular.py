"""Finding what is regular at a point. Ranks are guessed modulo a prime, and proven later."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from flint import fmpq, fmpq_mat, nmod_mat

from rbbm.algebra.germ import Polynomial, constant_term
from rbbm.newton.vectors import kernel, primitive, rows
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.polynomials import Named, named
from rbbm.singular.proof.regular import Regular, Slice, rate_along

PRIME = 2**61 - 1
_FEWEST_VARIABLES = 7  # below this, one change of coordinates after another is quick enough
_MOST_UNKNOWNS, _MOST_TERMS = 700, 3_000_000
_EQUATIONS_EACH = 30  # a sample of the equations suggests a field, and all of them then test it

Field = dict[int, Polynomial]
Columns = dict[tuple[int, int | None], dict[int, fmpq]]


def pivots(rows: Sequence[Sequence[Any]]) -> list[int]:
    """The first columns that span all, modulo the prime."""
    if not rows or not rows[0]:
        return []
    reduced, rank = nmod_mat(list(rows), PRIME).rref()
    found, j = [], 0
    for i in range(rank):
        while not reduced[i, j]:
            j += 1
        found.append(j)
    return found


def residue(x: fmpq) -> int:
    return int(x.p) * pow(int(x.q) % PRIME or 1, -1, PRIME) % PRIME


def regular_step(case: Case) -> Regular | Slice | None:
    """At a single point with many variables: all the generators at once, or else a symmetry."""
    nonmonomial = [g for g in case.generators if g.variable is None]
    used = sorted(set().union(*(g.used for g in nonmonomial if len(g.polynomial) > 1)))
    if case.hidden or case.errors or len(used) < _FEWEST_VARIABLES or not case.zero >= {*used}:
        return None
    boundaries = (*case.boundaries, *case.monomials)
    free = sorted(set(used).difference(*(p.used for p in boundaries)))
    if len(free) == len(used) and all(g.used <= {*used} for g in nonmonomial):
        linear = [
            {v.index(1): g.polynomial[v] for v in g.points if sum(v) == 1} for g in nonmonomial
        ]
        slopes = [[residue(row[i]) if i in row else 0 for i in free] for row in linear]
        if len(columns := pivots(slopes)) in (len(nonmonomial), len(used)):
            chosen = pivots([[row[j] for row in slopes] for j in columns])
            places = tuple(case.generators.index(nonmonomial[j]) for j in chosen)
            return Regular(places, tuple(free[j] for j in columns))
    return _slice(nonmonomial, free, used)


def _slice(generators: Sequence[Named], free: Sequence[int], used: Sequence[int]) -> Slice | None:
    """Affine fields that keep every generator, and that do not vanish at the point.

    After a blow-up these are the row and column operations that clear a pivot's neighbours.
    """
    fields = symmetries(generators, free, used, shifting=True)
    values = [[residue(constant_term(f[i])) if i in f else 0 for i in free] for f in fields]
    if not (variables := tuple(free[j] for j in pivots(values))):
        return None
    fields = [fields[j] for j in pivots(list(zip(*values, strict=True)))]
    parts = tuple(tuple(map(named, field.values())) for field in fields)
    return Slice(variables, tuple(map(tuple, fields)), parts)


def symmetries(
    generators: Sequence[Named], free: Sequence[int], used: Sequence[int], *, shifting: bool
) -> list[Field]:
    """Fields along ``free`` that keep each generator: affine ones that shift 0, or linear ones."""
    ring, fields = generators[0].polynomial.context(), list[Field]()
    for group in _groups(_unknowns(generators, free, used, shifting), shifting):
        if len(group) > _MOST_UNKNOWNS:
            continue
        terms = sorted(set().union(*group.values()))[: _EQUATIONS_EACH * len(group)]
        table = fmpq_mat([[column.get(t, 0) for column in group.values()] for t in terms])
        for solution in kernel(rows(table.numer_denom()[0])):
            field: Field = {}
            for c, (i, j) in zip(primitive(solution), group, strict=True):
                if c:
                    field[i] = field.get(i, 0) + c * (
                        ring.constant(1) if j is None else ring.gen(j)
                    )
            wanted = not shifting or any(map(constant_term, field.values()))
            if wanted and not any(rate_along(field, g.polynomial) for g in generators):
                fields.append(field)
    return fields


def _unknowns(
    generators: Sequence[Named], free: Sequence[int], used: Sequence[int], shifting: bool
) -> Columns:
    """What w_j ∂_i, or ∂_i, makes of the generators, if no term of it is left with no partner.

    A monomial is held as a random linear form of its exponents, so that a product is a sum.
    """
    draw = random.Random(0)
    codes = [draw.getrandbits(48) for _ in range(generators[0].size)]
    slopes: dict[int, dict[int, fmpq]] = {i: {} for i in free}
    for g in generators:
        mark = draw.getrandbits(48)
        for v, c in zip(g.points, g.polynomial.coeffs(), strict=True):
            code = mark + sum(codes[i] * v[i] for i in g.used)
            for i in (i for i in g.used if v[i] and i in slopes):
                slopes[i][code - codes[i]] = c * v[i]
    if sum(map(len, slopes.values())) * len(used) > _MOST_TERMS:
        return {}
    shifts: dict[int | None, int] = {None: 0} if shifting else {}
    shifts |= {j: codes[j] for j in used}
    terms = {(i, j): [t + shift for t in slopes[i]] for i in free for j, shift in shifts.items()}
    before = 0
    while len(terms) != before and any(j is None or not shifting for _, j in terms):
        before = len(terms)
        counts = Counter(chain.from_iterable(terms.values()))
        alone = {t for t, n in counts.items() if n == 1}
        terms = {key: ts for key, ts in terms.items() if alone.isdisjoint(ts)}
    return {key: dict(zip(ts, slopes[key[0]].values(), strict=True)) for key, ts in terms.items()}


def _groups(columns: Columns, shifting: bool) -> Iterator[Columns]:
    """The columns that are linked by common terms: to some ∂_i, if ``shifting``."""
    holders: dict[int, list[tuple[int, int | None]]] = {}
    starts = [key for key in columns if key[1] is None or not shifting]
    for key, terms in columns.items() if starts else ():
        for t in terms:
            holders.setdefault(t, []).append(key)
    seen: set[tuple[int, int | None]] = set()
    for start in (key for key in starts if key not in seen):
        seen.add(start)
        group = [start]
        for key in group:
            linked = {other for t in columns[key] for other in holders.pop(t, ())} - seen
            seen |= linked
            group += sorted(linked, key=str)
        yield {key: columns[key] for key in sorted(group, key=lambda key: key[1] is None)}
