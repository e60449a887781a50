"""Whether a prior has an integral. This runs in the worker.

Write φ = Π|p|^h, and let D be the product of p^⌈−h⌉ over the poles, which are the factors with
h < 0. Then φ = |D|⁻¹ψ for a bounded ψ, so φ is integrable exactly where the learning coefficient
of D under ψ exceeds 1. That is resolved like any other, and the checker replays the proof.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import ceil
from typing import Any

from rbbm._text import visible
from rbbm.algebra.germ import echelon, ring_of
from rbbm.singular.certificate import CLOSED_FORM
from rbbm.singular.checking import check, named_point, rejecting
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.inferences import simplify
from rbbm.singular.proof.numbers import solution
from rbbm.singular.proof.polynomials import Named, named, product
from rbbm.singular.proof.replay import Witness, attained, check_below, statement_of
from rbbm.singular.proof.statement import Statement
from rbbm.singular.result import UNPROVEN_PRIOR
from rbbm.singular.search.entries import entries_of
from rbbm.singular.search.resolver import Resolver
from rbbm.singular.search.sweeps import FIRST_EFFORT, sweeps

_ABOVE_ONE = Pair(Fraction(1), 0)  # the pairs that are no smaller are those with λ > 1
_LAST_EFFORT = 10 * FIRST_EFFORT


def assumed(statement: Statement, ranged: Collection[str] = ()) -> tuple[str, ...]:
    """What must be taken on trust for the prior to be integrable. Raises if it is not.

    A local problem needs it near its point. It is also asked of the whole range of the
    variables ``ranged``.
    """
    poles = {named(p): h for p, h in statement.densities if h < 0}
    if min(poles.values(), default=0) > -1 and all(map(_cross_normally, _groups(poles))):
        return ()
    size = len(statement.names)
    powers = [(p, ceil(-h)) for p, h in poles.items()]
    densities = ((named(p), h + max(ceil(-h), 0)) for p, h in statement.densities)
    names = statement.problem["variables"]
    free = {i for i in statement.bounded if statement.is_global or names[i] in ranged}
    root = simplify(
        Case(
            size,
            Fraction(1),
            (named(product(ring_of(size), powers)),),
            tuple(densities),
            tuple(map(named, statement.constraints)),
            frozenset(range(size)) - free,
        )
    )

    def refuse(witness: Witness) -> None:
        offsets = zip(attained(witness.path, witness.end), statement.origin, strict=False)
        point = named_point(statement, [solution(Fraction(1), -x, step) for step, x in offsets])
        used = set().union(*(p.used for p in poles))
        place = ", ".join(f"{k} = {x}" for i, (k, x) in enumerate(point.items()) if i in used)
        raise ValueError(
            f"the prior is not integrable: its integral diverges near {visible(place)}. "
            "Weaken its pole, or keep that point out of the bounds"
        )

    resolver = Resolver(refuse, _ABOVE_ONE)
    for round_ in (r for rounds in sweeps(FIRST_EFFORT, _LAST_EFFORT) for r in rounds):
        if (proof := resolver.attempt(root, round_)).reaches(_ABOVE_ONE):
            unsolvable = check_below(root, entries_of(proof), _ABOVE_ONE, listing=True)
            return ("the prior: z3 helps to show that it is integrable",) if unsolvable else ()
    return (UNPROVEN_PRIOR,)


def _groups(poles: Mapping[Named, Fraction]) -> Iterator[list[Named]]:
    """The poles, in groups that share no variable."""
    left = list(poles)
    while left:
        group = [left.pop()]
        for p in group:
            group += (q for q in left if p.used & q.used)
            left = [q for q in left if q not in group]
        yield group


def _cross_normally(poles: list[Named]) -> bool:
    """True only if the poles that vanish at a point have independent gradients there."""
    if any(p.polynomial.total_degree() != 1 for p in poles):
        return False
    # Where they vanish, a relation among the gradients is one among the polynomials too.
    independent = len(echelon([p.polynomial for p in poles], lowest_first=True)) == len(poles)
    return independent or all(len(p.used) == 1 for p in poles)


def of_certificate(certificate: Mapping[str, Any], report: Callable[..., None]) -> Any:
    """``checking.check``, and then the prior, of which a certificate holds no proof."""
    result = check(certificate, report)
    if result.route == CLOSED_FORM or certificate["problem"].get("prior") is None:
        return result
    with rejecting():
        more = assumed(statement_of(certificate))
    return replace(result, trusted=(*result.trusted, *more))


def of_box(problem: Mapping[str, Any], _report: Callable[..., None]) -> bool:
    """Whether the sampler's prior is shown to have an integral. Raises if it is shown not to.

    The sampler also takes priors and constraints that cannot be read here.
    """
    try:
        statement = Statement(problem)
    except ValueError:
        with suppress(ValueError):  # an integral over the whole box is one over any part
            return UNPROVEN_PRIOR not in assumed(Statement({**problem, "constraints": []}))
        return False
    return UNPROVEN_PRIOR not in assumed(statement)
