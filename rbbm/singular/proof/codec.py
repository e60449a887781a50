"""Steps and ends from JSON. A polynomial is written in w0, w1, ..., and a fraction as a string."""

import re
from dataclasses import fields
from fractions import Fraction
from typing import Any, get_args, get_origin

from rbbm.algebra.germ import Polynomial, ring_of
from rbbm.algebra.solver import Root
from rbbm.singular.proof import ends, readings, steps
from rbbm.singular.proof.case import ProofError, demand
from rbbm.singular.proof.degeneration import Degenerate
from rbbm.singular.proof.numbers import Number
from rbbm.singular.proof.polynomials import Named, named
from rbbm.singular.proof.regular import Flow, Regular, Slice
from rbbm.singular.proof.structure import Buchberger, SymmetricBlowUp

Rule = steps.Step | ends.Empty | ends.Unsolvable | ends.Below | ends.Above | Degenerate

_RULES: dict[str, type[Any]] = {
    "split": steps.Split,
    "blow up": steps.BlowUp,
    "substitute": steps.Substitute,
    "lift": steps.Lift,
    "combine": steps.Combine,
    "echelon": steps.Echelon,
    "shrink": steps.Shrink,
    "rename": steps.Rename,
    "empty": ends.Empty,
    "unsolvable": ends.Unsolvable,
    "below": ends.Below,
    "above": ends.Above,
}
# A certificate may use only the rules of its own format version, so each version's set is kept.
FIRST_RULES = frozenset(_RULES)
_RULES |= {
    "degenerate": Degenerate,
    "regular": Regular,
    "slice": Slice,
    "shrink inside": steps.ShrinkInside,
    "symmetric blow up": SymmetricBlowUp,
    "buchberger": Buchberger,
}
SECOND_RULES = frozenset(_RULES)
_RULES |= {"flow": Flow, "relax": steps.Relax}
THIRD_RULES = frozenset(_RULES)
_RULES |= {"square": steps.Square}
_READINGS: dict[str, type[Any]] = {
    "series": readings.Series,
    "expansion": readings.Expansion,
    "rank": readings.Rank,
    "constant rank": readings.ConstantRank,
    "factored": readings.Factored,
    "hollow": readings.Interior,
}
# As FLINT prints one. It reads more, and aborts the process on some of that, such as w0/0.
_FACTOR = r"(?:[0-9]++(?:/[1-9][0-9]*+)?|w[0-9]++(?:\^[0-9]{1,9})?)"
_POLYNOMIAL = re.compile(rf"-?{_FACTOR}(?: ?[-+*] ?{_FACTOR})*+")
NAMES = {kind: name for name, kind in (_RULES | _READINGS).items()}


def decoded(entry: Any, size: int, link: str) -> Rule:
    """The rule of an entry, for a case with ``size`` variables.

    ``link`` is the key by which a step says what follows it.
    """
    rule: Rule = _decoded(_RULES, entry, size, link)
    return rule


def reading_of(entry: Any) -> readings.Reading:
    reading: readings.Reading = _decoded(_READINGS, entry, 0, "")
    return reading


def _decoded(kinds: dict[str, type[Any]], entry: Any, size: int, link: str) -> Any:
    name = typed(entry, dict).get("rule")
    demand(isinstance(name, str) and name in kinds, f"there is no rule {name!r:.40}")
    kind = kinds[name]
    other_keys = ["rule", link] if issubclass(kind, steps.Step) else ["rule"]
    return record(kind, entry, *other_keys, size=size)


def record(kind: type[Any], entry: Any, *others: str, size: int = 0) -> Any:
    """A dataclass, from an object that has its fields and the ``others`` as keys."""
    exactly(entry, *others, *(field.name for field in fields(kind)))
    return kind(*(typed(entry[field.name], field.type, size) for field in fields(kind)))


def exactly(value: Any, *keys: str) -> dict[str, Any]:
    """An object with these keys. Any other would seem to have been checked, and is refused."""
    found: dict[str, Any] = typed(value, dict)
    for key in found:
        demand(key in keys, f"the key {key!r:.40} is no part of the format")
    for key in keys:
        demand(key in found, f"the key {key!r} is missing")
    return found


def typed(value: Any, kind: Any, size: int = 0) -> Any:
    """A JSON value as ``kind``, or a ``ProofError``."""
    if get_origin(kind) is tuple:
        return tuple(typed(item, get_args(kind)[0], size) for item in typed(value, list))
    if kind == Number and isinstance(value, dict):
        exactly(value, "coefficients", "position")
        coefficients = typed(value.get("coefficients"), tuple[int, ...])
        return Root(coefficients, typed(value.get("position"), int))
    if kind in (Fraction, Number):
        demand(re.fullmatch(r"-?[0-9]+(/[1-9][0-9]*)?", typed(value, str)), "a bad fraction")
        return Fraction(value)
    if kind is Named:
        demand(_POLYNOMIAL.fullmatch(typed(value, str)), "a bad polynomial")
        try:
            return named(Polynomial(value, ring_of(size)))
        except ValueError:
            raise ProofError(f"{value!r:.40} is no polynomial in {size} variables") from None
    demand(type(value) is kind, f"expected {kind.__name__}, not {value!r:.40}")
    return value
