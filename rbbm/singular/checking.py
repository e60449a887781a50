"""From a certificate to the result that it proves. This runs in the worker."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rbbm.algebra.solver import Root
from rbbm.algebra.syntax import Node
from rbbm.singular import narration
from rbbm.singular.certificate import (
    CLOSED_FORM,
    ENVELOPE,
    LOWER_BOUND,
    MINIMUM,
    NORMAL_FORM,
    RESOLUTION,
    SYMMETRY,
    CertificateError,
)
from rbbm.singular.families import ClosedForm
from rbbm.singular.pairs import Pair
from rbbm.singular.proof import chain, routes
from rbbm.singular.proof.case import ProofError, demand
from rbbm.singular.proof.codec import exactly, typed
from rbbm.singular.proof.network import Network
from rbbm.singular.proof.numbers import Number
from rbbm.singular.proof.replay import (
    Witness,
    attained,
    claim_of,
    replay_above,
    replay_below,
    sides_of,
    statement_of,
)
from rbbm.singular.proof.statement import Statement
from rbbm.singular.result import LearningCoefficient, exact_result

_LOWER_ENVELOPE = "format", "format_version", "route", "lower", "problem"


@contextmanager
def rejecting() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CertificateError(f"the certificate is rejected: {error}") from None


def check(certificate: Mapping[str, Any], _report: Callable[..., None]) -> LearningCoefficient:
    with rejecting():
        route = certificate.get("route")
        if certificate["format_version"] > 3 and (result := _without_steps(certificate)):
            return result
        if route == LOWER_BOUND and certificate["format_version"] > 1:
            whole = exactly(certificate, *_LOWER_ENVELOPE, "below")
            return by_lower_bound(statement_of(certificate), whole)
        demand(route in (RESOLUTION, CLOSED_FORM), f"there is no route {route!r:.40}")
        if route == CLOSED_FORM:
            return _by_formula(exactly(certificate, *ENVELOPE))
        whole = exactly(certificate, *ENVELOPE, "above", "below")
        return by_resolution(statement_of(whole), whole)


def _without_steps(certificate: Mapping[str, Any]) -> LearningCoefficient | None:
    """The routes of version 4 that resolve nothing, or ``None`` if it has another route."""
    route = certificate.get("route")
    if route == SYMMETRY:
        whole = exactly(certificate, *ENVELOPE, "minor", "fixed", "symmetries")
        return by_symmetry(routes.network_of(whole["problem"]), whole)
    if route == MINIMUM:
        return by_minimum(exactly(certificate, *ENVELOPE, "near", "radius", "symmetries"))
    if route == LOWER_BOUND and "minor" in certificate:
        whole = exactly(certificate, *_LOWER_ENVELOPE, "minor")
        return by_minor(routes.network_of(whole["problem"]), whole)
    if route == NORMAL_FORM or (route == LOWER_BOUND and "below" not in certificate):
        whole = exactly(certificate, *(ENVELOPE if route == NORMAL_FORM else _LOWER_ENVELOPE))
        return by_normal_form(chain.bounds_of(whole["problem"]), whole)
    return None


def _demand_claim(certificate: Mapping[str, Any], pair: Pair) -> None:
    demand(pair == claim_of(certificate), f"it gives {pair}, not {claim_of(certificate)}")


def by_symmetry(network: Network, certificate: dict[str, Any]) -> LearningCoefficient:
    _demand_claim(certificate, pair := routes.pair_by_symmetry(network, certificate))
    point = dict(zip(network.names, network.point, strict=True))
    told = narration.by_symmetry(network, certificate)
    return exact_result(pair, network.names, point, certificate, (), told)


def by_minimum(certificate: dict[str, Any]) -> LearningCoefficient:
    pair, network = routes.pair_at_minimum(certificate)
    _demand_claim(certificate, pair)
    numbers = map(float, network.point) if certificate["near"] else network.point
    point = dict(zip(network.names, numbers, strict=True))
    told = narration.by_minimum(network, certificate)
    return exact_result(pair, network.names, point, certificate, (), told)


def by_minor(network: Network, certificate: dict[str, Any]) -> LearningCoefficient:
    lower = routes.lower_by_minor(network, certificate["minor"])
    demand(lower == typed(certificate["lower"], Fraction), f"the minor gives {lower}")
    return _lower_result(
        network.names, certificate, (), narration.by_symmetry(network, certificate)
    )


def by_normal_form(bounds: chain.Bounds, certificate: dict[str, Any]) -> LearningCoefficient:
    trusted = bounds.form.result(()).trusted if bounds.form else ()
    told = narration.by_normal_form(bounds, certificate["problem"])
    if certificate["route"] == LOWER_BOUND:
        lower = bounds.lower.value
        demand(lower == typed(certificate["lower"], Fraction), f"the ranks give {lower}")
        return _lower_result((), certificate, trusted, told)
    demand(bounds.is_exact, "the ranks give only bounds")
    _demand_claim(certificate, bounds.lower)
    return exact_result(bounds.lower, (), None, certificate, trusted, told)


def _by_formula(certificate: Mapping[str, Any]) -> LearningCoefficient:
    problem = exactly(certificate["problem"], "family", "sizes")
    form = ClosedForm(typed(problem["family"], str), typed(problem["sizes"], dict))
    if (pair := form.pair()) != claim_of(certificate):
        raise ProofError(f"the formula gives {pair}, not {claim_of(certificate)}")
    return replace(form.result(()), certificate=dict(certificate))


def _trusted(statement: Statement, certificate: Mapping[str, Any], claim: Pair) -> list[str]:
    trusted = replay_below(statement, sides_of(certificate, "below"), claim)
    if statement.solver_used:
        trusted.append("the problem: z3 finds no zero in the region of what it divides by")
    return trusted


def by_resolution(statement: Statement, certificate: dict[str, Any]) -> LearningCoefficient:
    pair = claim_of(certificate)
    trusted = _trusted(statement, certificate, pair)
    (side,) = sides_of(certificate, "above")
    witness = replay_above(statement, side, pair)
    if not all(isinstance(x, Fraction) for x in witness.end.point):
        trusted.append("the point above: it is irrational, and z3 does the arithmetic on it")
    told = [
        narration.setting(statement),
        *narration.upper_bound(statement.root(side.signs, side.reading), side.signs, witness),
        narration.lower_bound(sides_of(certificate, "below"), pair),
    ]
    point = location(statement, witness)
    return exact_result(pair, statement.names, point, certificate, trusted, told)


def by_lower_bound(statement: Statement, certificate: dict[str, Any]) -> LearningCoefficient:
    lower = typed(certificate["lower"], Fraction)
    # No multiplicity is claimed. None can exceed the number of variables of a case.
    trusted = _trusted(statement, certificate, Pair(lower, sys.maxsize))
    return _lower_result(statement.names, certificate, trusted, [narration.setting(statement)])


def _lower_result(
    names: Sequence[str], certificate: dict[str, Any], trusted: Sequence[str], told: Sequence[str]
) -> LearningCoefficient:
    return LearningCoefficient(
        None,
        None,
        Fraction(certificate["lower"]),
        math.inf,
        names,
        "the certificate proves only a lower bound",
        trusted=tuple(trusted),
        lower_certificate=certificate,
        _derivation=tuple(told),
    )


def location(statement: Statement, witness: Witness | None) -> dict[str, Any]:
    """Where the upper bound is attained. An irrational coordinate is a SymPy number."""
    if statement.is_global and witness:
        return named_point(statement, attained(witness.path, witness.end))
    return named_point(statement, statement.place)


def named_point(statement: Statement, point: Sequence[Number | Node]) -> dict[str, Any]:
    if not all(isinstance(x, Fraction) for x in point):
        from rbbm.algebra.symbolic import expression_from, number_of

        def symbolic(x: Number | Node) -> Any:
            return number_of(x) if isinstance(x, Root) else expression_from(x, {})

        point = [x if isinstance(x, Fraction) else symbolic(x) for x in point]
    return dict(zip(statement.names, point, strict=False))
