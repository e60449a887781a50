"""Cases that differ only in their variables' names, and charts that do."""

from collections import Counter

from rbbm.algebra.linear import Vector
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.steps import BlowUp, Rename
from rbbm.singular.proof.structure import SymmetricBlowUp, is_symmetry, orbit_leaders

_MAX_TERMS = 1_200
_FEWEST_CHARTS = 3
_MOST_FAILURES = 2  # variables of one colour need not be symmetric


Shapes = list[tuple[int, list[list[tuple[int, int]]]]]


def _coloured(case: Case) -> tuple[dict[int, int], Shapes | None]:
    """The first colours of the variables that occur, and the terms unless they are too many."""
    groups = [case.generators, case.constraints, case.relations, case.conditions()]
    groups += [case.errors, case.identities]
    labelled = [(kind, p) for kind, group in enumerate(groups) for p in group]
    labelled += [(hash(h) + len(groups), d) for d, h in case.densities]
    colours = {
        i: hash((i in case.zero, i in case.implicit, i in case.opaque, case.enclosures.get(i, 0)))
        for i in sorted(set().union(*(p.used for _, p in labelled)))
    }
    if sum(len(p.polynomial) for _, p in labelled) > _MAX_TERMS or len(colours) > _MAX_TERMS // 6:
        return colours, None
    return colours, [
        (kind, [[(i, v[i]) for i in p.used if v[i]] for v in p.points]) for kind, p in labelled
    ]


def _stable(colours: dict[int, int], shapes: Shapes) -> dict[int, int]:
    """Colour refinement, until no class splits or each variable has a colour of its own."""
    before = 0
    while before < (classes := len(set(colours.values()))) < len(colours):
        before, colours = classes, _refined(colours, shapes)
    return colours


def _ordered(colours: dict[int, int], shapes: Shapes, backwards: bool = False) -> list[int]:
    """Variables are coloured by the terms around them, and ties are broken one at a time."""
    while True:
        colours = _stable(colours, shapes)
        tied = [(count, c) for c, count in Counter(colours.values()).items() if count > 1]
        if not tied:
            return sorted(colours, key=colours.__getitem__)
        chosen = [i for i, colour in colours.items() if colour == min(tied)[1]][-backwards]
        colours = colours | {chosen: hash((colours[chosen], 1))}


def canonical(case: Case) -> Rename:
    colours, shapes = _coloured(case)
    others = set().union(*(case.restricted(p).used for p in case.relaxed)) - colours.keys()
    return Rename((*(_ordered(colours, shapes) if shapes else colours), *sorted(others)))


def symmetric(case: Case, step: BlowUp) -> BlowUp:
    """The same blow-up, with fewer charts if permutations are found that keep it."""
    centre = [i for i, a in enumerate(step.weights) if a]
    colours, shapes = _coloured(case)
    if case.hidden or not shapes or len(centre) < _FEWEST_CHARTS:
        return step
    colours = _stable({i: hash((c, step.weights[i])) for i, c in colours.items()}, shapes)
    found: list[Vector] = []
    orders: dict[int, list[int]] = {}  # by colour, with its first variable singled out
    failures = 0
    for i in (i for i in centre if i in colours):
        alike = sum(colours.get(j) == colours[i] for j in centre) > 1
        if not alike or failures > _MOST_FAILURES or orbit_leaders(case.size, found)[i] < i:
            continue
        order = _ordered(
            colours | {i: 0}, shapes, backwards=len(found) % 2 == 0 and colours[i] in orders
        )
        image = dict(zip(orders.setdefault(colours[i], order), order, strict=True))
        if order is not orders[colours[i]]:
            permutation = tuple(image.get(j, j) for j in range(case.size))
            keeps = all(step.weights[j] == step.weights[k] for j, k in image.items())
            if keeps and is_symmetry(case, permutation):
                found.append(permutation)
            else:
                failures += 1
    return SymmetricBlowUp(step.weights, tuple(found)) if found else step


def _refined(colours: dict[int, int], shapes: Shapes) -> dict[int, int]:
    around = dict.fromkeys(colours, 0)
    for kind, terms in shapes:
        marks = [hash(tuple(sorted((colours[i], e) for i, e in term))) for term in terms]
        whole = hash((kind, *sorted(marks)))
        for term, mark in zip(terms, marks, strict=True):
            for i, e in term:
                around[i] += hash((whole, mark, e)) ** 2
    return {i: hash((colour, around[i])) for i, colour in colours.items()}
