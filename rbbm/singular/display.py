"""Polynomials as text in the syntax that the parser reads."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from rbbm.algebra.germ import Polynomial

_SHOWN = 10  # terms of a polynomial, and items of a list
# A formula within a sentence. A name between backticks may itself hold a dollar sign.
FORMULA = re.compile(r"\$((?:`[^`]*`|[^$`])*)\$")


def listing(items: Iterable[str]) -> str:
    shown = list(islice(items, _SHOWN + 1))
    if len(shown) > _SHOWN:
        shown[_SHOWN] = "…"
    return ", ".join(shown)


def monomial_text(exponent: Sequence[int], names: Sequence[str]) -> str:
    powers = zip(names, exponent, strict=True)
    return "*".join(name if e == 1 else f"{name}^{e}" for name, e in powers if e) or "1"


def polynomial_text(polynomial: Polynomial, names: Sequence[str]) -> str:
    """The lowest terms, by rising degree."""
    positions = range(len(polynomial) - 1, -1, -1)[:_SHOWN]
    terms = sorted((sum(polynomial.monomial(j)), j) for j in positions)
    text = ""
    for degree, j in terms:
        c = polynomial.coefficient(j)
        size = str(abs(c)) if c.height_bits() < 2_000 else "…"
        factors = [size] if size != "1" or not degree else []
        factors += [monomial_text(polynomial.monomial(j), names)] if degree else []
        text += (" - " if c < 0 else " + ") + "*".join(factors)
    text += " + …" if len(polynomial) > _SHOWN else ""
    return ("-" if text.startswith(" - ") else "") + text[3:] if text else "0"
