"""Formulas as trees, and the parser that reads them. Nothing here evaluates a string."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add, mul
from typing import NamedTuple, NoReturn

from rbbm.algebra.limits import (
    MAX_BITS,
    MAX_CHARACTERS,
    MAX_DEGREE,
    MAX_NESTING,
    MAX_NODES,
    require,
)

FUNCTIONS = ("abs", "atan", "cos", "cosh", "exp", "log", "sin", "sinh", "sqrt", "tan", "tanh")
# These are written in the others. Unless a bracket follows, each is an ordinary name.
SHORTHANDS = ("max", "min", "relu", "sigmoid", "softplus")
_CALLABLE = (*FUNCTIONS, *SHORTHANDS, "erf")  # The last is an ordinary name in the same way.
_KNOWN = ", ".join(sorted(_CALLABLE))
CHANGE = "change"  # a function minus its value at the point, which no formula can spell


@dataclass(frozen=True)
class Sum:
    terms: tuple["Node", ...]


@dataclass(frozen=True)
class Product:
    factors: tuple["Node", ...]


@dataclass(frozen=True)
class Power:
    base: "Node"
    exponent: Fraction


@dataclass(frozen=True)
class Call:
    function: str
    argument: "Node"


Node = Fraction | str | Sum | Product | Power | Call  # a number, a variable's name, or a branch


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Power):
        return (node.base,)
    if isinstance(node, Product):
        return node.factors
    if isinstance(node, Sum):
        return node.terms
    return (node.argument,) if isinstance(node, Call) else ()


def branches(trees: Iterable[Node]) -> list[Node]:
    """Every node that has parts. One that is shared comes once."""
    seen: dict[int, Node] = {}
    waiting = list(trees)
    while waiting:
        if not isinstance(node := waiting.pop(), str | Fraction) and id(node) not in seen:
            seen[id(node)] = node
            waiting += children(node)
    return list(seen.values())


def names_in(node: Node) -> set[str]:
    parts = (part for branch in branches([node]) for part in children(branch))
    return {part for part in (node, *parts) if isinstance(part, str)}


def functions_in(trees: Iterable[Node]) -> set[str]:
    """A fractional power counts as sqrt."""
    return {
        node.function if isinstance(node, Call) else "sqrt"
        for node in branches(trees)
        if isinstance(node, Call) or (isinstance(node, Power) and node.exponent.denominator > 1)
    }


def rebuilt(trees: Iterable[Node], change: Callable[[Node], Node]) -> tuple[Node, ...]:
    """With ``change`` applied to each node, after its parts. What was shared stays shared."""
    known: dict[int, Node] = {}

    def visit(node: Node) -> Node:
        if type(node) is Fraction:
            return node
        if type(node) is str:
            return change(node)
        if id(node) not in known:
            if type(node) is Product:
                new: Node = Product(tuple(map(visit, node.factors)))
            elif type(node) is Sum:
                new = Sum(tuple(map(visit, node.terms)))
            elif type(node) is Power:
                new = Power(visit(node.base), node.exponent)
            else:
                assert isinstance(node, Call)
                new = Call(node.function, visit(node.argument))
            known[id(node)] = change(new)
        return known[id(node)]

    return tuple(map(visit, tuple(trees)))


def _count(node: Node, known: dict[int, int]) -> int:
    if id(node) not in known:
        known[id(node)] = 1 + sum(_count(part, known) for part in children(node))
    return known[id(node)]


def spelt_out(shorthand: str, arguments: Sequence[Node]) -> Node:
    """One of ``SHORTHANDS``, by max(u, v) = (u + v + |u − v|)/2."""
    if (len(arguments) > 1) != (shorthand in ("max", "min")):
        count = "two or more arguments" if len(arguments) == 1 else "one argument"
        raise ValueError(f"{shorthand} takes {count}")
    u, *others = arguments
    if shorthand == "sigmoid":
        return Power(Sum((Fraction(1), Call("exp", Product((Fraction(-1), u))))), Fraction(-1))
    if shorthand == "softplus":
        return Call("log", Sum((Fraction(1), Call("exp", u))))
    side = Fraction(-1 if shorthand == "min" else 1)
    for v in others or [Fraction()]:
        gap = Call("abs", Sum((u, Product((Fraction(-1), v)))) if others else u)
        u = Product((Fraction(1, 2), Sum((u, v, Product((side, gap))))))
    require(_count(u, {}), MAX_NODES // 10, "the number of operations in a formula")
    return u


def degree_of(node: Node) -> float:
    """A bound on the total degree, with each function counted as its argument."""
    if isinstance(node, str):
        return 1
    if isinstance(node, Power):
        return degree_of(node.base) * abs(float(node.exponent))
    if isinstance(node, Product):
        return sum(map(degree_of, node.factors))
    return max(map(degree_of, children(node)), default=0)


def power(base: Node, exponent: Fraction) -> Node:
    require(max(abs(exponent.numerator), exponent.denominator), MAX_DEGREE, "an exponent")
    if type(base) is not Fraction or exponent.denominator > 1:
        return Power(base, exponent)
    if base == 0 and exponent < 0:
        raise ValueError("the formula divides by zero")
    require((_bits(base) - 1) * abs(int(exponent)), MAX_BITS, "the number of bits in a number")
    return _bounded(base ** int(exponent))


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _bounded(number: Fraction) -> Fraction:
    require(_bits(number), MAX_BITS, "the number of bits in a number")
    return number


def _joined(kind: type[Sum] | type[Product], parts: list[Node]) -> Node:
    """A sum or a product, worked out at once where all its parts are numbers."""
    if len(parts) == 1:
        return parts[0]
    numbers = [part for part in parts if type(part) is Fraction]
    if len(numbers) < len(parts):
        return kind(tuple(parts))
    return reduce(lambda a, b: _bounded((add if kind is Sum else mul)(a, b)), numbers)


_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_RAISED + "⁻", "0123456789-")
_SPELLINGS = {"**": "^", "−": "-", "–": "-", "·": "*", "⋅": "*", "×": "*", "÷": "/"}
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
       | (?P<raised>⁻?[{_RAISED}]+)
       | (?P<power>[a-zA-Z][a-zA-Z0-9_]*(?:\^|\*\*)[0-9]{{1,4}}(?=\s*(?:[-+/)]|\*(?!\*)|$)))
       | (?P<name>`[^`]+`|[^\W\d{_RAISED}¼-¾⅐-⅞][^\W{_RAISED}¼-¾⅐-⅞]*)
       | \*\* | \S""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str  # "number", "raised", "power" (as x^2), "name", "end", or the operator itself
    text: str
    place: int


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._depth = 0
        found = [
            _Token(m.lastgroup or _SPELLINGS.get(m[0], m[0]), m[0], m.start())
            for m in _TOKEN.finditer(text)
        ]
        self._tokens = [_Token("end", "", len(text)), *reversed(found)]

    def formula(self) -> Node:
        node = self._sum()
        if self._tokens[-1].kind != "end":
            self._unexpected()
        return node

    def _take(self, *kinds: str) -> _Token | None:
        return self._tokens.pop() if self._tokens[-1].kind in kinds else None

    def _fail(self, message: str, token: _Token) -> NoReturn:
        at = token.place
        before, after = self._text[max(0, at - 30) : at], self._text[at : at + 20]
        excerpt = re.sub(r"\s", " ", f"{before}▶{after}")
        raise ValueError(f"{message} at character {at + 1}: {excerpt}")

    def _unexpected(self) -> NoReturn:
        token = self._tokens[-1]
        if token.kind in ("name", "power", "number", "("):
            self._fail("an operator such as * is missing", token)
        self._fail(f"unexpected {token.text!r}" if token.text else "the formula ends early", token)

    def _sum(self) -> Node:
        terms = [self._product()]
        while self._tokens[-1].kind in ("+", "-"):
            terms.append(self._product())
        return _joined(Sum, terms)

    def _product(self) -> Node:
        factors = [self._signed()]
        while operator := self._take("*", "/"):
            factor = self._signed()
            factors.append(factor if operator.kind == "*" else power(factor, Fraction(-1)))
        return _joined(Product, factors)

    def _signed(self) -> Node:
        if self._tokens[-1].kind == "power":  # most of a long polynomial, so read in one step
            token = self._tokens.pop()
            node = _plain_power(token.text)
            if node.base in FUNCTIONS:
                self._fail(f"{node.base} needs its argument in brackets", token)
            return node
        require(self._depth, MAX_NESTING, "the depth of nesting")
        negative = False
        while sign := self._take("+", "-"):
            negative ^= sign.kind == "-"
        self._depth += 1
        inner = self._signed() if self._tokens[-1].kind == "power" else self._power()
        self._depth -= 1
        return _joined(Product, [Fraction(-1), inner]) if negative else inner

    def _power(self) -> Node:
        base = self._atom()
        if raised := self._take("raised"):
            return power(base, _number(raised.text.translate(_LOWERED)))
        if not self._take("^"):
            return base
        start = self._tokens[-1]
        exponent = self._signed()
        if not isinstance(exponent, Fraction):
            self._fail("an exponent must be a rational number (for e^x write exp(x))", start)
        return power(base, exponent)

    def _atom(self) -> Node:
        if number := self._take("number"):
            return _number(number.text.replace("−", "-"))
        name = self._take("name")
        opening = self._take("(")
        if name and not opening:
            if name.text in FUNCTIONS:
                self._fail(f"{name.text} needs its argument in brackets", name)
            return name.text.strip("`")
        if not opening:
            self._unexpected()
        if name and name.text not in _CALLABLE:
            self._fail(
                f"* is missing, or {name.text} is none of {_KNOWN}",
                name,
            )
        inner, others = self._sum(), []
        while name and name.text in SHORTHANDS and self._take(","):
            others.append(self._sum())
        if self._tokens[-1].kind == "end":
            self._fail("this bracket is never closed", opening)
        if not self._take(")"):
            self._unexpected()
        if name and name.text in SHORTHANDS:
            return spelt_out(name.text, [inner, *others])
        if name and name.text == "sqrt":
            return power(inner, Fraction(1, 2))
        return Call(name.text, inner) if name else inner


@lru_cache(maxsize=4_096)
def _plain_power(text: str) -> Power:
    name, exponent = re.split(r"\^|\*\*", text)
    return Power(name, Fraction(int(exponent)))


def _number(text: str) -> Fraction:
    """By way of ``Decimal``, since ``int`` refuses a text of more than 4,300 digits."""
    digits, _, scale = text.lower().partition("e")
    # More digits, or a larger exponent, than the limit has bits cannot stay within it.
    require(
        max(len(digits), int(scale.lstrip("+-0")[:20] or 0)),
        MAX_BITS,
        "the number of bits in a number",
    )
    return _bounded(
        Fraction(int(text)) if text.isdecimal() and len(text) < 99 else Fraction(Decimal(text))
    )


def number_text(number: Fraction | int) -> str:
    """``str`` refuses a number of more than 4,300 digits."""
    top, bottom = _bounded(Fraction(number)).as_integer_ratio()
    return str(Decimal(top)) if bottom == 1 else f"{Decimal(top)}/{Decimal(bottom)}"


def decimals_in(text: str) -> list[str]:
    """The numbers of a formula that have a decimal point."""
    tokens = _TOKEN.finditer(text[:MAX_CHARACTERS]) if "." in text else ()
    return [m[0].replace("−", "-") for m in tokens if m["number"] and "." in m[0]]


def quoted(name: str) -> str:
    """A name as the parser reads it back. An odd one, such as x_{1}, stands between backticks."""
    token = _TOKEN.fullmatch(name)
    if "`" in name or not name:
        raise ValueError(f"{name!r} cannot be the name of a variable")
    return name if token and token.lastgroup == "name" and name not in FUNCTIONS else f"`{name}`"


def parse(text: str) -> Node:
    """The tree of a formula. A syntax error raises ``ValueError`` and points at its place."""
    require(len(text), MAX_CHARACTERS, "the number of characters in a formula")
    return _Parser(text).formula()
