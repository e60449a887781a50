"""Decimals that look rounded. Read exactly, they can break a square that the user meant."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, islice
from numbers import Rational, Real
from typing import NamedTuple

from rbbm.algebra.floats import fraction_meant, significant_digits, simple_fraction_near
from rbbm.algebra.syntax import decimals_in

_COINCIDENCE = 0.002  # the chance that arbitrary numbers lie this close to simple ones
_FULL = 13  # significant digits from which a decimal is taken for a printed float64
_MOST_DIGITS = 40
_MOST_NUMBERS = 2_000  # that are looked at
_MOST_RELATED = 7  # decimals among which products are compared


class _Rounded(NamedTuple):
    text: str
    size: Fraction
    digits: int
    error: float  # relative, if it is rounded


def _rounded(text: str) -> _Rounded | None:
    number = Decimal(text)
    digits = significant_digits(number)
    if not 0 < len(digits) <= _MOST_DIGITS or abs(number.adjusted()) > 308:
        return None
    # A float has usually been through some arithmetic, which costs a few units in the last place.
    noise = 2e-14 if len(digits) >= _FULL else 1.2e-7 if 7 <= len(digits) <= 9 else 0
    return _Rounded(text, abs(Fraction(number)), len(digits), max(0.5 / int(digits), noise))


def _decimals(given: object) -> Iterator[str]:
    if isinstance(given, str):
        yield from decimals_in(given)
    elif hasattr(given, "free_symbols"):
        import sympy

        for part in given.coeffs() if isinstance(given, sympy.Poly) else [given]:
            floats = part.atoms(sympy.Float)  # type: ignore[union-attr]
            yield from sorted(str(x) for x in floats if not fraction_meant(x))
    elif isinstance(given, Real) and not isinstance(given, Rational):
        if not fraction_meant(given):
            yield from decimals_in(str(given))
    elif isinstance(given, Iterable) and not isinstance(given, Iterator):
        for part in given.values() if isinstance(given, Mapping) else given:
            yield from _decimals(part)


def _simpler(size: Fraction, error: float, tries: int) -> Fraction | None:
    """A simple fraction that is not quite ``size``."""
    near = simple_fraction_near(size, error, _COINCIDENCE / tries)
    return near if near != size else None


def _suspicion(numbers: list[_Rounded]) -> str | None:
    long = [x for x in numbers if x.digits > 3]
    for x in long:
        if near := _simpler(x.size, x.error, len(long)):
            return f"{x.text} looks like a rounded {near}"
    for x in long:
        if near := _simpler(x.size**2, 2 * x.error, len(long)):
            return f"{x.text} looks like a rounded sqrt({near})"
    # The coefficients of an expanded power have products in simple ratios. Rounding spoils those.
    some = [_Rounded("1", Fraction(1), 1, 0), *numbers[:_MOST_RELATED]]
    pairs = (
        list(combinations_with_replacement(some, 2)) if any(x.digits >= _FULL for x in some) else []
    )
    for (x, y), (z, w) in combinations(pairs, 2):
        full = [t for t in (x, y, z, w) if t.digits >= _FULL]
        ratio, error = x.size * y.size / (z.size * w.size), sum(t.error for t in full)
        if full and (near := _simpler(ratio, error, len(pairs) ** 2)):
            return f"{x.text} × {y.text} looks like a rounded {near} × {z.text} × {w.text}"
    return None


def warn_if_rounded(*given: object) -> None:
    """Look through formulas and numbers, and through lists and mappings of them."""
    texts = islice(dict.fromkeys(_decimals(given)), _MOST_NUMBERS)
    if suspicion := _suspicion([x for x in map(_rounded, texts) if x]):
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").startswith("rbbm."):
            frame, level = frame.f_back, level + 1
        warnings.warn(
            f"{suspicion}. It is read as exactly that decimal, and the slightest change in a "
            "coefficient can change λ. Write the number that you mean as a fraction, such as "
            '"1/3" or sympy.Rational(1, 3), or leave the formula unexpanded',
            stacklevel=level,
        )
