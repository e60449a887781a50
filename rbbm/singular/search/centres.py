"""Choosing what to blow up: a few coordinates that meet every least term, and their weights."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

from rbbm.newton.germ import minimal
from rbbm.newton.linear import Vector, bits, mask_of
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.steps import BlowUp
from rbbm.singular.search.optima import optimum, project, spread, whole

_MAX_VISITS = 300


def blow_up(case: Case, terms: Iterable[Vector], cost: Callable[[list[int]], float]) -> BlowUp:
    """The weights are those of the Newton pair of the terms, seen from the centre."""
    least = minimal(terms)
    supports = sorted({mask_of(i for i, e in enumerate(v) if e) for v in least}, key=int.bit_count)
    centre = min((list(bits(found)) for found in _hitting_sets(supports)), key=cost)
    points = minimal(project(v, centre) for v in least)
    weights = optimum(points, (Fraction(1),) * len(centre)).weights
    return BlowUp(spread(whole(weights), centre, case.size))


def _hitting_sets(supports: Sequence[int]) -> list[int]:
    """Some sets, as bits, that meet every support and have no element to spare."""
    counts = Counter(i for support in supports for i in bits(support))
    found: dict[int, None] = {}
    visits, waiting = 0, [(0, 0)]
    while waiting and (visits < _MAX_VISITS or not found):
        visits += 1
        chosen, barred = waiting.pop()
        missed = next((s for s in supports if not s & chosen), 0)
        if not missed:
            for i in list(bits(chosen)):
                if all(s & chosen & ~(1 << i) for s in supports):
                    chosen &= ~(1 << i)
            found[chosen] = None
            continue
        options = []
        for i in sorted(bits(missed & ~barred), key=lambda i: -counts[i]):
            options.append((chosen | 1 << i, barred))
            barred |= 1 << i
        # The greedy choice is followed to its end first. After that the search goes wide.
        waiting = [*options[:0:-1], *waiting, *options[:1]]
    return list(found)
