"""Formulas of any kind as text that the parser reads back. Plain text needs no heavy import."""

import numbers
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from rbbm.newton.syntax import Call, Node, Power, Product, Sum, quoted


def text_of(formula: object, symbols: dict[str, Any]) -> str:
    """A SymPy expression's symbols are added to ``symbols``, by name."""
    if isinstance(formula, str):
        return formula
    if isinstance(formula, numbers.Real) and not hasattr(formula, "is_Number"):
        return str(formula)  # a float means the decimal that it prints as
    from rbbm.newton.symbolic import tree_of

    return written(tree_of(formula, symbols))


def written(node: Node) -> str:
    match node:
        case Sum(terms):
            return " + ".join(map(written, terms))
        case Product(factors):
            return "*".join(_bracketed(factor, Sum) for factor in factors)
        case Power(base, exponent):
            return f"{_bracketed(base, Sum | Product | Power)}^{_bracketed(exponent, Sum)}"
        case Call(function, argument):
            return f"{function}({written(argument)})"
    return quoted(node) if isinstance(node, str) else str(node)


def _bracketed(node: Node, looser: Any) -> str:
    text = written(node)
    loose = isinstance(node, looser) or (isinstance(node, Fraction) and not text.isdecimal())
    return f"({text})" if loose else text


def natural(name: str) -> tuple[list[str | int], str]:
    """Sorts w2 before w10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def declared_nonnegative(symbols: Mapping[str, Any]) -> list[str]:
    """SymPy simplifies by a symbol's assumptions, so its formula holds only under them."""
    for name, symbol in symbols.items():
        if symbol.is_nonpositive or symbol.is_integer or symbol.is_real is False:
            raise ValueError(
                f"the SymPy symbol {name} may be declared real, positive or non-negative only"
            )
    return [name for name, symbol in symbols.items() if symbol.is_nonnegative]
