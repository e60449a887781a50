"""Linear combinations of an ideal's generators."""

from collections.abc import Sequence

from rbbm.newton.germ import Germ
from rbbm.newton.linear import Vector


def echelon(generators: Sequence[Germ], *, lowest_first: bool) -> list[Germ]:
    """Gauss-Jordan elimination on the terms, which keeps the linear span.

    Cancelling the lowest terms first brings out generators of high order; the highest first,
    generators of low degree. A generator that is known exactly is never mixed with a series.
    """
    rows: list[tuple[Vector, Germ]] = []
    unknown = []
    for g in sorted(generators, key=lambda g: bool(g.remainder)):
        for pivot, row in rows:
            g = _cancelled(g, row, pivot)
        if not g.polynomial:
            unknown += [g] if g.remainder else []
            continue
        lead = len(g.polynomial) - 1 if lowest_first else 0
        pivot = tuple(map(int, g.polynomial.monomial(lead)))
        g = g.scaled(1 / g.polynomial[pivot])
        rows = [
            (own, _cancelled(row, g, pivot) if row.remainder or not g.remainder else row)
            for own, row in rows
        ]
        rows.append((pivot, g))
    return [row for _, row in rows] + unknown


def _cancelled(germ: Germ, row: Germ, pivot: Vector) -> Germ:
    coefficient = germ.polynomial[pivot]
    return germ - row.scaled(coefficient) if coefficient else germ
