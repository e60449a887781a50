"""The answer to "what is the learning coefficient?", and its derivation."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

from rbbm._text import visible
from rbbm.algebra.syntax import quoted
from rbbm.singular.certificate import CLOSED_FORM, RESOLUTION
from rbbm.singular.pairs import Pair

UNPROVEN_PRIOR = "the prior: it is taken to be integrable, which was neither proven nor refuted"
_MOVES_SHOWN = 10


class Move(NamedTuple):
    """A number of a network: the float that was given, and the rational that took its place."""

    given: float
    used: Fraction


@dataclass(frozen=True, repr=False)
class LearningCoefficient:
    """−λ is the largest pole of ∫|H|^z φ dw, and m is its order.

    Attributes
    ----------
    value : Fraction or None
        λ. It is ``None`` unless both λ and m are proven.
    multiplicity : int or None
        m, likewise.
    lower, upper : Fraction
        Proven bounds on λ. ``upper`` is the float infinity until a true parameter is found.
    variables : sequence of str
        The parameters, as the model has them. For a formula it is a tuple.
    reason : str or None
        Why the result is not exact.
    route : {"resolution", "closed form", "symmetry", "normal form", "minimum"}
        How it was found.
    point : dict or None
        A true parameter whose own λ is at most ``upper``.
    certificate : dict or None
        For an exact result, its proof, which ``rbbm.verify`` replays.
    trusted : tuple of str
        What the checker takes on another's word.
    lower_certificate : dict or None
        For any other result, the proof of ``lower``, if that is above 0.
    moved : dict
        For a network, each number that is not taken as it was given, by name. Its value is the
        pair ``(given, used)``, and the result holds for the numbers that were used.
    shows_from : float or None
        For a network, an estimate of the n from which a sample feels every regular direction. Below
        it, the free energy grows more slowly than λ log n. It is infinite if floats cannot tell.
    limited_by_inputs : bool or None
        For a network, an estimate of whether further inputs would raise the rank of the Jacobian.

    Examples
    --------
    >>> import rbbm
    >>> result = rbbm.learning_coefficient("x^2*y^2")
    >>> result.exact, result.value, result.multiplicity
    (True, Fraction(1, 2), 2)
    >>> result.generalization_error(100)
    0.005
    """

    value: Fraction | None
    multiplicity: int | None
    lower: Fraction
    upper: Fraction | float
    variables: Sequence[str]
    reason: str | None = None
    route: str = RESOLUTION
    point: dict[str, Any] | None = field(default=None, compare=False)
    certificate: dict[str, Any] | None = field(default=None, compare=False)
    trusted: tuple[str, ...] = field(default=(), compare=False)
    _derivation: tuple[str, ...] = field(default=(), compare=False)
    lower_certificate: dict[str, Any] | None = field(default=None, compare=False, kw_only=True)
    moved: dict[str, Move] = field(default_factory=dict, compare=False, kw_only=True)
    shows_from: float | None = field(default=None, compare=False, kw_only=True)
    limited_by_inputs: bool | None = field(default=None, compare=False, kw_only=True)

    @property
    def exact(self) -> bool:
        return self.value is not None

    def __repr__(self) -> str:
        if self.exact:
            shown = [f"value={self.value}", f"multiplicity={self.multiplicity}"]
            if self.route == CLOSED_FORM:
                shown.append(f"route={self.route!r}")
        else:
            shown = ["exact=False", f"lower={self.lower}", f"upper={self.upper}"]
            shown.append(f"reason={self.reason!r}")
        if self.moved:
            shown.append(f"moved=<{len(self.moved)} of the given numbers>")
        if self.limited_by_inputs:
            shown.append("limited_by_inputs=True")
        return f"LearningCoefficient({', '.join(shown)})"

    def free_energy(self, n: float) -> float:
        """λ log n − (m − 1) log log n: the stochastic complexity F(n), up to a bounded term."""
        value, multiplicity = self._pair(n)
        return value * math.log(n) - (multiplicity - 1) * math.log(math.log(n))

    def generalization_error(self, n: float) -> float:
        """λ/n: the leading term of the Bayesian generalization error G(n)."""
        return self._pair(n)[0] / n

    def _pair(self, n: float) -> tuple[float, int]:
        if self.value is None or self.multiplicity is None:
            raise ValueError(
                f"only bounds are known, {self.lower} ≤ λ ≤ {self.upper}: {self.reason}"
            )
        if not 1 < n < math.inf:
            raise ValueError(f"n must be a number of samples above 1, not {n}")
        return float(self.value), self.multiplicity

    def explain(self, *, latex: bool = False) -> str:
        """The derivation in numbered steps: as text, or as a whole LaTeX document."""
        sentences = [*self._derivation, self._conclusion(), *self._estimates()]
        if self.moved:
            sentences.insert(0, self._moves())
        if latex:
            from rbbm.singular.latex import document

            return document(sentences)
        from rbbm.singular.display import FORMULA

        return "\n".join(
            textwrap.fill(
                visible(FORMULA.sub(r"\1", sentence)),
                width=96,
                initial_indent=f"{i:2}. ",
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
            for i, sentence in enumerate(sentences, 1)
        )

    def _moves(self) -> str:
        steps = {name: float(used - Fraction(given)) for name, (given, used) in self.moved.items()}
        largest = sorted(steps, key=lambda name: -abs(steps[name]))[:_MOVES_SHOWN]
        shown = ", ".join(f"${quoted(name)}$ by {steps[name]:.2g}" for name in largest)
        return (
            f"To remove rounding error or within the tolerance, {len(steps)} of the given numbers "
            f"are moved. The largest moves are: {shown}."
        )

    def _estimates(self) -> list[str]:
        told = []
        if self.shows_from is not None:
            start = f"about {self.shows_from:.0e}" if self.shows_from < math.inf else "past 1e+28"
            told.append(f"The weakest regular direction shows only from an $n$ of {start} on.")
        if self.limited_by_inputs:
            told.append("The given inputs limit the value: further ones would raise the rank.")
        return told

    def _conclusion(self) -> str:
        if self.value is None or self.multiplicity is None:
            upper = f" ≤ {self.upper}" if self.upper < math.inf else ""
            return f"The search stops, as {self.reason}. Proven: ${self.lower} ≤ λ{upper}$."
        complexity, error = expansions(self.value, self.multiplicity)
        pair = f"$λ = {self.value}$ and $m = {self.multiplicity}$"
        return f"Hence {pair}: ${complexity}$ and ${error}$."


Report = Callable[[LearningCoefficient], None]
"""How the worker passes on its best result so far, which stands if the time then runs out."""


def trivial_bounds(
    variables: Sequence[str], reason: str | None = None, route: str = RESOLUTION
) -> LearningCoefficient:
    """The result before anything is proven: 0 ≤ λ ≤ ∞."""
    return LearningCoefficient(None, None, Fraction(0), math.inf, variables, reason, route)


def exact_result(
    pair: Pair,
    variables: Sequence[str],
    point: dict[str, Any] | None,
    certificate: dict[str, Any],
    trusted: Sequence[str],
    derivation: Sequence[str],
) -> LearningCoefficient:
    return LearningCoefficient(
        pair.value,
        pair.multiplicity,
        pair.value,
        pair.value,
        variables,
        route=certificate["route"],
        point=point,
        certificate=certificate,
        trusted=tuple(trusted),
        _derivation=tuple(derivation),
    )


def with_bounds_of(result: LearningCoefficient, other: LearningCoefficient) -> LearningCoefficient:
    """The result, with the other's bounds where they are better, and any estimates that it has."""
    if other.lower > result.lower:
        proof = other.lower_certificate
        result = replace(result, lower=other.lower, lower_certificate=proof, trusted=other.trusted)
    if other.upper < result.upper:
        result = replace(result, upper=other.upper, point=other.point)
    estimates = {name: getattr(other, name) for name in ("shows_from", "limited_by_inputs")}
    return replace(result, **{name: x for name, x in estimates.items() if x is not None})


def expansions(value: Fraction, multiplicity: int) -> tuple[str, str]:
    """F(n) and G(n), as formulas."""
    first = "log n" if value == 1 else f"{value} log n"
    second = {1: "", 2: " - log log n"}.get(multiplicity, f" - {multiplicity - 1} log log n")
    scale = "n" if value.denominator == 1 else f"({value.denominator} n)"
    return f"F(n) = {first}{second} + O(1)", f"G(n) = {value.numerator}/{scale} + o(1/n)"
