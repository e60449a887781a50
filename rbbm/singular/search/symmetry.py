"""An order of the variables under which cases that differ only in their names mostly coincide."""

from collections import Counter

from rbbm.singular.proof.case import Case
from rbbm.singular.proof.steps import Rename

_MAX_TERMS = 600


def canonical(case: Case) -> Rename:
    """Variables are coloured by the terms around them, and ties are broken one at a time."""
    groups = [case.generators, case.walls, case.relations, case.conditions()]
    labelled = [(kind, p) for kind, group in enumerate(groups) for p in group]
    labelled += [(hash(h) + len(groups), d) for d, h in case.densities]
    used = sorted(set().union(*(p.used for _, p in labelled)))
    if sum(len(p.polynomial) for _, p in labelled) > _MAX_TERMS or len(used) > _MAX_TERMS // 6:
        return Rename(tuple(used))
    shapes = [
        (kind, [[(i, v[i]) for i in p.used if v[i]] for v in p.points]) for kind, p in labelled
    ]
    colours = {i: hash((i in case.zero, i in case.implicit, i in case.opaque)) for i in used}
    while True:
        classes = 0
        while classes < (classes := len(set(colours.values()))) < len(used):
            colours = _refined(colours, shapes)
        tied = [(count, c) for c, count in Counter(colours.values()).items() if count > 1]
        if not tied:
            return Rename(tuple(sorted(used, key=colours.__getitem__)))
        chosen = next(i for i in used if colours[i] == min(tied)[1])
        colours[chosen] = hash((colours[chosen], 1))


def _refined(
    colours: dict[int, int], shapes: list[tuple[int, list[list[tuple[int, int]]]]]
) -> dict[int, int]:
    around = dict.fromkeys(colours, 0)
    for kind, terms in shapes:
        marks = [hash(tuple(sorted((colours[i], e) for i, e in term))) for term in terms]
        whole = hash((kind, *sorted(marks)))
        for term, mark in zip(terms, marks, strict=True):
            for i, e in term:
                around[i] += hash((whole, mark, e)) ** 2
    return {i: hash((colour, around[i])) for i, colour in colours.items()}
