"""Proven enclosures: the values and the gradients of formulas, in arb's ball arithmetic."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, Protocol

from flint import arb, fmpq

from rbbm.algebra.syntax import CHANGE, Call, Node, Power, Product, Sum

# Bits. The minors of a trained network can need two thousand.
PRECISIONS = 128, 640, 2_304, 6_400


class Arithmetic(Protocol):
    def number(self, value: fmpq) -> Any: ...

    def call(self, function: str, x: Any) -> Any: ...

    def root(self, x: Any, degree: int) -> Any: ...


class Balls:
    """Outside a function's domain the result is a ball that holds every number."""

    def number(self, value: fmpq) -> Any:
        return arb(value)

    def call(self, function: str, x: Any) -> Any:
        return abs(x) if function == "abs" else getattr(x, function)()

    def root(self, x: Any, degree: int) -> Any:
        return x.root(degree)


BALLS = Balls()


def sign_of_ball(x: Any) -> int:
    """0 where the ball holds 0, which proves nothing."""
    return int(x > 0) - int(x < 0)


def raised_ball(x: Any, exponent: int) -> Any:
    """By products, since arb's own power of a ball around 0 can be undefined."""
    if exponent < 0:
        return 1 / raised_ball(x, -exponent)
    if exponent < 2:
        return x if exponent else x * 0 + 1
    half = raised_ball(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _slope(arithmetic: Arithmetic, function: str, x: Any, y: Any) -> Any:
    """The derivative at x of a function whose value there is y."""
    match function:
        case "exp":
            return y
        case "log":
            return 1 / x
        case "atan":
            return 1 / (1 + x * x)
        case "tan" | "tanh":
            return 1 + y * y if function == "tan" else 1 - y * y
        case "abs":  # on a kink, the ball holds the slope of either side
            return sign_of_ball(x) or arb(0, 1)
        case "erf":  # The factor 2/√π is 1/√atan(1).
            quarter_pi = arithmetic.call("atan", arithmetic.number(fmpq(1)))
            return arithmetic.call("exp", -x * x) / arithmetic.root(quarter_pi, 2)
        case "cos":
            return -arithmetic.call("sin", x)
    return arithmetic.call({"sin": "cos", "sinh": "cosh", "cosh": "sinh"}[function], x)


def gradient(
    tree: Node, point: Mapping[str, Any], arithmetic: Arithmetic = BALLS
) -> tuple[Any, dict[str, Any]]:
    """The value and the partial derivatives of a formula, in reverse mode."""
    known: dict[int, Any] = {}
    tape: list[tuple[Node, list[tuple[Node, Any]]]] = []  # each branch, with its parts' slopes

    def value(node: Node) -> Any:
        if type(node) is str:
            return point[node]
        if type(node) is Fraction:
            return arithmetic.number(fmpq(node.numerator, node.denominator))
        if id(node) not in known:
            known[id(node)], slopes = branch(node)  # type: ignore[arg-type]
            tape.append((node, slopes))
        return known[id(node)]

    def branch(node: Sum | Product | Power | Call) -> tuple[Any, list[tuple[Node, Any]]]:
        match node:
            case Sum(terms):
                return sum(map(value, terms)), [(term, 1) for term in terms]
            case Product((left, right)):
                x, y = value(left), value(right)
                return x * y, [(left, y), (right, x)]
            case Product(factors):
                values, before, after, slopes = list(map(value, factors)), [1], 1, []
                for x in values:
                    before.append(before[-1] * x)
                for j in reversed(range(len(factors))):
                    slopes.append((factors[j], before[j] * after))
                    after = after * values[j]
                return before[-1], slopes
            case Power(base, exponent):
                x, (p, q) = value(base), exponent.as_integer_ratio()
                r = x if q == 1 else arithmetic.root(x, q)
                slope = raised_ball(r, p - q) * p / q if p else 0
                return raised_ball(r, p), [(base, slope)]
            case Call(function, argument):
                x = value(argument)
                if function == CHANGE:
                    return x * 0, [(argument, 1)]
                y = arithmetic.call(function, x)
                return y, [(argument, _slope(arithmetic, function, x, y))]

    result = value(tree)
    partials: dict[str, Any] = {tree: result * 0 + 1} if isinstance(tree, str) else {}
    adjoints = {id(tree): arithmetic.number(fmpq(1))}
    for node, slopes in reversed(tape):
        adjoint = adjoints.pop(id(node))
        for part, slope in slopes:
            if isinstance(part, str):
                partials[part] = partials.get(part, 0) + adjoint * slope
            elif type(part) is not Fraction:
                adjoints[id(part)] = adjoints.get(id(part), 0) + adjoint * slope
    return result, partials
