"""From a loss and a point near a local minimum of it to the pair there. This runs in the worker."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from flint import ctx

from rbbm.algebra.balls import PRECISIONS, gradient
from rbbm.algebra.expansion import exact
from rbbm.algebra.germ import Polynomial, constant_term, ring_of
from rbbm.algebra.limits import LimitError
from rbbm.algebra.problem import Problem
from rbbm.algebra.rational import Quotients
from rbbm.algebra.syntax import functions_in, parse, quoted
from rbbm.singular import checking, resolution
from rbbm.singular.certificate import MINIMUM
from rbbm.singular.layout import Layout
from rbbm.singular.proof.case import ProofError
from rbbm.singular.proof.polynomials import named
from rbbm.singular.proof.routes import loss_of
from rbbm.singular.proof.solver import Condition, solve
from rbbm.singular.result import LearningCoefficient, Report, trivial_bounds
from rbbm.singular.search.critical import LossOnSlice

# The descent starts this many times at most, since each may cross a kink and change the symmetries.
_ROUNDS = 3
# A degenerate minimum is guessed by rounding to fractions, with each of these denominators.
_DENOMINATORS = 10**6, 10**4, 100
# The loss is evaluated in this many steps between such a guess and the point that floats found.
_PROBES = 16
# The guess must be the lowest point in a box of one of these radii.
_BOXES = Fraction(1, 100), Fraction(1, 10**8)
_SOLVER_SECONDS = 5


def resolve(job: tuple[dict[str, Any], Layout | None], report: Report) -> LearningCoefficient:
    """The job is a problem whose point is near the minimum, and its layout if it is a network.

    A minimum that is regular across its symmetries is proven by the Morse lemma. For a formula, one
    that is not is then guessed exactly, and resolved.
    """
    problem, layout = job
    problem = problem if layout else _with_rational_point(problem)
    names = tuple(name.strip("`") for name in problem["variables"])
    unknown = trivial_bounds(names, route=MINIMUM)
    report(unknown)
    reason = "no critical point is found: the loss may fall without end, or be least on a kink"
    try:
        with np.errstate(all="ignore"):
            for _ in range(_ROUNDS):
                loss = LossOnSlice(problem, layout and layout.shapes)
                if (x := loss.critical()) is not None:
                    problem = loss.problem_at(x)
                    result = checking.by_minimum(loss.certificate(x))
                    return replace(result, **loss.estimates(x, layout)) if layout else result
                problem = loss.problem_at(loss.descended())
    except (LimitError, ProofError) as error:
        reason = f"no minimum is proven, since {error}"
    if not layout and (resolved := _degenerate(problem, report)):
        return resolved
    return replace(unknown, reason=reason)


def _with_rational_point(problem: Mapping[str, Any]) -> dict[str, Any]:
    """With every variable named, and each coordinate rounded to a float."""
    read = Problem(problem["f"], problem["variables"], problem["at"], irrational=True)
    names = list(map(quoted, read.space.names))
    with ctx.workprec(PRECISIONS[0]):
        values = [str(Fraction(float(gradient(x, {})[0]))) for x in read.place]
    return {**problem, "variables": names, "at": dict(zip(names, values, strict=True))}


def _degenerate(problem: Mapping[str, Any], report: Report) -> LearningCoefficient | None:
    """A quotient of polynomials is resolved, if z3 finds it least at a simple point nearby."""
    text = loss_of(problem["f"])["outputs"][-1]
    if functions_in([parse(text)]):
        return None
    found = list(map(Fraction, problem["at"].values()))
    guesses = (tuple(x.limit_denominator(most) for x in found) for most in _DENOMINATORS)
    for guess in dict.fromkeys(guesses):
        at = dict(zip(problem["at"], guess, strict=True))
        with suppress(LimitError):
            if result := _at_guess(problem, text, at, report):
                return result
    return None


def _is_monotonic(top: Polynomial, bottom: Polynomial, end: Sequence[Fraction]) -> bool:
    """Whether the quotient only rises or only falls, at some points from the origin to the end."""
    points = [[exact(x * k / _PROBES) for x in end] for k in range(_PROBES + 1)]
    if not all(bottom(*point) for point in points):
        return False
    values = [top(*point) / bottom(*point) for point in points]
    return values in (sorted(values), sorted(values, reverse=True))


def _at_guess(
    problem: Mapping[str, Any], text: str, at: Mapping[str, Fraction], report: Report
) -> LearningCoefficient | None:
    """The guess must be a critical point, with no ridge between it and the problem's point."""
    ring = ring_of(len(at))
    moved = {w.strip("`"): g + exact(x) for (w, x), g in zip(at.items(), ring.gens(), strict=True)}
    top, bottom = Quotients(ring, moved).quotient(parse(text))
    if not _is_monotonic(top, bottom, [Fraction(problem["at"][w]) - x for w, x in at.items()]):
        return None
    least = constant_term(top) / constant_term(bottom)
    drop = (bottom * least - top) * bottom  # It is positive where the loss is below ``least``.
    if not drop or any(constant_term(drop.derivative(i)) for i in range(len(at))):
        return None
    for radius in _BOXES:
        box: list[Condition] = [(named(exact(radius) ** 2 - g * g), ">") for g in ring.gens()]
        status = solve([(named(drop), ">"), *box], _SOLVER_SECONDS).status
        if status == "none":
            shifted = {"f": f"{text} - ({least})", "at": {w: str(x) for w, x in at.items()}}
            result = resolution.resolve(({**problem, **shifted}, ()), report)
            note = f"the minimum: z3 finds no lower value within {radius} of the point"
            return replace(result, trusted=(*result.trusted, note))
    if status == "some":
        raise ValueError(
            "the critical point near the given one is a saddle, and has no learning "
            f"coefficient: the loss is lower within {float(radius):g} of it"
        )
    return None
