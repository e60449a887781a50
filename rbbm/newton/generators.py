"""Rewriting an ideal's generators without changing its size near the origin."""

from collections.abc import Collection, Sequence
from functools import reduce
from math import gcd

from rbbm.newton.germ import (
    Germ,
    Polynomial,
    constant_term,
    exponents,
    factors_of,
    minimal,
    raised,
    restricted,
    times,
    undivided,
)
from rbbm.newton.ideal import Ideal
from rbbm.newton.limits import Deadline
from rbbm.newton.linear import Vector
from rbbm.newton.zeros import has_one_sign


def simplified(ideal: Ideal, nonnegative: Collection[int], deadline: Deadline) -> Ideal:
    """Split off monomials, drop factors that do not vanish, and take a common root."""
    generators, power = _with_monomials(ideal.generators, nonnegative), ideal.power
    while not all(g.is_monomial for g in generators):
        factored = {}
        for i, g in enumerate(generators):
            deadline.check()
            if not g.remainder:
                factored[i] = _vanishing_factors(g.polynomial)
        root = gcd(*(k for factors in factored.values() for _, k in factors))
        root = root if len(factored) == len(generators) else 1
        rebuilt = [
            Germ(reduce(times, (raised(f, k // root) for f, k in factored[i])))
            if i in factored
            else g
            for i, g in enumerate(generators)
        ]
        if root == 1 and all(map(_same_degree, generators, rebuilt)):
            break
        generators, power = _with_monomials(rebuilt, nonnegative), power * root
    return Ideal(tuple(generators), power)


def _same_degree(a: Germ, b: Germ) -> bool:
    return bool(a.polynomial.total_degree() == b.polynomial.total_degree())


def _vanishing_factors(polynomial: Polynomial) -> list[tuple[Polynomial, int]]:
    powers = zip(polynomial.context().gens(), exponents(polynomial.term_content())[0], strict=True)
    found = [(f, k) for f, k in factors_of(polynomial) if not constant_term(f)]
    return found + [(w, k) for w, k in powers if k]


def _is_monomial_in_size(germ: Germ, nonnegative: Collection[int]) -> bool:
    """Whether the least terms are known and cannot cancel, so that they outweigh the rest."""
    if germ.is_monomial:
        return True
    least = restricted(germ.polynomial, germ.points)
    return len(least) == len(germ.points) and has_one_sign(least, nonnegative)


def _with_monomials(generators: Sequence[Germ], nonnegative: Collection[int]) -> list[Germ]:
    """Monomials first; then the others, without their terms that those monomials divide."""
    monomials: tuple[Vector, ...] = ()
    others = list(generators)
    while True:
        found: list[Vector] = []
        left: list[Germ] = []
        for g in others:
            if _is_monomial_in_size(g, nonnegative):
                found += g.points
            elif not g.is_zero and (g.remainder or g not in left):
                left.append(g)
        if not found:
            return [Germ.monomial(generators[0].ring, point) for point in monomials] + left
        monomials = minimal([*monomials, *found])
        others = [
            Germ(
                restricted(g.polynomial, undivided(exponents(g.polynomial), monomials)),
                tuple(undivided(g.remainder, monomials)),
            )
            for g in left
        ]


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
