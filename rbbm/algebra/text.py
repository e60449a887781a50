"""Formulas of any kind, as trees or as text for the parser. Plain text needs no heavy import."""

import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, TypeVar

from rbbm._text import visible
from rbbm.algebra.floats import fraction_meant
from rbbm.algebra.syntax import (
    Call,
    Node,
    Power,
    Product,
    Sum,
    names_in,
    number_text,
    parse,
    quoted,
)

_T = TypeVar("_T")


def is_single(formulas: object) -> bool:
    several = isinstance(formulas, Iterable) or getattr(formulas, "is_Matrix", False)
    return isinstance(formulas, str) or not several


def listed(formulas: Any) -> list[Any]:
    return [formulas] if is_single(formulas) else list(formulas)


def parts_of(f: object) -> list[Any]:
    """A function's one formula, or the several whose squares it sums."""
    if isinstance(f, bytes | Mapping):
        raise TypeError(f"expected a formula, a SymPy expression or a list of them, not {f!r}")
    if not (parts := listed(f)):
        raise ValueError("the list of formulas is empty")
    return parts


def read(formula: object, symbols: dict[str, Any]) -> Node:
    """A SymPy expression's symbols are added to ``symbols``, by name."""
    if isinstance(formula, str):
        return parse(formula)
    if isinstance(formula, int | Fraction) and not isinstance(formula, bool):
        return parse(number_text(formula))
    if isinstance(formula, numbers.Real) and not hasattr(formula, "is_Number"):
        return fraction_meant(formula) or parse(str(formula))
    from rbbm.algebra.symbolic import tree_of

    return tree_of(formula, symbols)


def read_names(variables: object, symbols: dict[str, Any]) -> list[str]:
    """From a list, or from one string such as ``"x y z"``."""
    words = variables.replace(",", " ").split() if isinstance(variables, str) else listed(variables)
    names = []
    for word in words:
        if not isinstance(name := read(word, symbols), str):
            raise ValueError(f"{word!r} is not the name of a variable")
        names.append(name)
    return names


def by_name(given: Mapping[Any, _T], symbols: dict[str, Any], what: str) -> dict[str, _T]:
    """A name has several spellings, so two keys of a mapping can be the same variable."""
    names = read_names(list(given), symbols)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{what} gives {visible(twice[0])} twice")
    return dict(zip(names, given.values(), strict=True))


def read_number(value: object, what: str) -> Fraction:
    if not isinstance(number := read(value, {}), Fraction):
        raise ValueError(f"expected a rational number for {what}, not {value!r}")
    return number


def read_constant(value: object, what: str) -> Node:
    if names_in(tree := read(value, {})):
        raise ValueError(f"expected a rational number or a constant for {what}, not {value!r}")
    return tree


def text_of(formula: object, symbols: dict[str, Any]) -> str:
    return formula if isinstance(formula, str) else written(read(formula, symbols))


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
    return quoted(node) if isinstance(node, str) else number_text(node)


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
