"""Formulas as a graph in which nothing is expanded, and that graph near a point.

Each node is a polynomial in earlier nodes, or a function of one. A polynomial's symbols are the
numbers of nodes. The parameters come first, and then the inputs. A kink |u| is written s·u, where
the node s is the sign of u, and so has the derivative 0.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

from flint import arb, arb_mat, fmpq

from rbbm.algebra.atoms import INVERSE, ROOT, slope_of
from rbbm.algebra.balls import sign_of_ball
from rbbm.algebra.design import Design
from rbbm.algebra.limits import MAX_UNFOLDED, LimitError, require
from rbbm.algebra.sparse import ZERO, Sparse, derivatives
from rbbm.algebra.syntax import Call, Node, Power, Product, Sum, parse
from rbbm.algebra.text import read_names

LEAF, POLYNOMIAL, SIGN = "leaf", "polynomial", "sign"

Known = Mapping[int, fmpq]  # the nodes that are rational constants near the point


class Gate(NamedTuple):
    function: str
    argument: Sparse
    degree: int  # of a root
    height: int  # the length of the longest path from a leaf
    is_active: bool  # whether it depends on a parameter
    is_feature: bool  # whether it depends on an input or on a sign


class Circuit:
    """``partials[n]`` has the derivative of node n in each active node that it is made of.

    A parameter that is ``fixed`` keeps its node, but the formulas have its value instead.
    """

    def __init__(
        self, design: Design, parameters: Sequence[str], fixed: Known | None = None
    ) -> None:
        inputs = read_names(design["inputs"], {})
        self.n_parameters, self.n_leaves = len(parameters), len(parameters) + len(inputs)
        self.gates = [Gate(LEAF, ZERO, 0, 0, is_active=True, is_feature=False)] * len(parameters)
        self.gates += [Gate(LEAF, ZERO, 0, 0, is_active=False, is_feature=True)] * len(inputs)
        self.partials: list[dict[int, Sparse]] = [{} for _ in self.gates]
        self._polynomials: dict[object, Sparse] = {}
        self._calls: dict[object, Sparse] = {}
        self._named: dict[str, Sparse] = {}
        for n, name in enumerate([*parameters, *inputs]):
            self._define(
                name, Sparse.number(fixed[n]) if fixed and n in fixed else Sparse.symbol(n)
            )
        for word, text in design["definitions"]:
            (name,) = read_names([word], {})
            self._define(name, self._node(self._read(parse(text))))
        self.outputs = [self._add(POLYNOMIAL, self._read(parse(x))) for x in design["outputs"]]
        self.users: list[list[int]] = [[] for _ in self.gates]
        for n, partials in enumerate(self.partials):
            for part in partials:
                self.users[part].append(n)

    def _define(self, name: str, value: Sparse) -> None:
        if name in self._named:
            raise ValueError(f"{name} is defined twice")
        self._named[name] = value

    def _read(self, tree: Node) -> Sparse:
        match tree:
            case Fraction():
                return Sparse.number(fmpq(tree.numerator, tree.denominator))
            case str() if tree in self._named:
                return self._named[tree]
            case Sum(terms):
                return Sparse.total(map(self._read, terms))
            case Product(factors):
                parts = list(map(self._read, factors))
                if sum(part.rational is None for part in parts) > 1:
                    parts = list(map(self._node, parts))
                return reduce(mul, parts)
            case Power(base, exponent):
                x = self._node(self._read(base))
                x = self._call(ROOT, x, exponent.denominator) if exponent.denominator > 1 else x
                return (x if exponent >= 0 else self._call(INVERSE, x)) ** abs(exponent.numerator)
            case Call("abs", argument):
                x = self._read(argument)
                return self._call(SIGN, x) * x
            case Call(function, argument):
                return self._call(function, self._read(argument))
        raise ValueError(f"{tree} is neither a variable nor defined")

    def _add(self, function: str, argument: Sparse, degree: int = 0) -> int:
        parts = [self.gates[s] for s in argument.symbols]
        height = 1 + max((part.height for part in parts), default=0)
        is_active = any(part.is_active for part in parts)
        is_feature = function == SIGN or any(part.is_feature for part in parts)
        self.gates.append(Gate(function, argument, degree, height, is_active, is_feature))
        slopes = derivatives(argument) if function != SIGN else {}
        self.partials.append({s: p for s, p in slopes.items() if self.gates[s].is_active})
        return len(self.gates) - 1

    def _node(self, p: Sparse) -> Sparse:
        """The polynomial, as a multiple of one node unless it is a number."""
        if p.rational is not None or [len(monomial) for monomial in p.terms] == [1]:
            return p
        if (key := p.scaled(1 / p.lead).key) not in self._polynomials:
            n = self._add(POLYNOMIAL, p)
            self._polynomials[key] = Sparse.symbol(n).scaled(1 / p.lead)
        return self._polynomials[key].scaled(p.lead)

    def _call(self, function: str, x: Sparse, degree: int = 0) -> Sparse:
        x = self._node(x)
        if function == INVERSE and x.rational:
            return Sparse.number(1 / x.rational)
        if (key := (function, degree, x.key)) not in self._calls:
            n = self._add(function, x, degree)
            self._calls[key] = y = Sparse.symbol(n)
            if self.partials[n]:
                slope = slope_of(function, x, y, degree, self._call)
                self.partials[n] = {s: slope * p for s, p in self.partials[n].items()}
        return self._calls[key]

    def unfolded(self, p: Sparse, known: Known, floor: int) -> Sparse:
        """p times a function that is not 0, with the nodes above a height written out.

        The highest go first, so that terms cancel early. A negative symbol is a constant.
        """
        while True:
            p = p.given(known)
            require(len(p.terms), MAX_UNFOLDED, "the number of terms in a rate")
            gates = {s: self.gates[s] for s in sorted(p.symbols) if s >= 0}
            gates = {s: g for s, g in gates.items() if g.function in (POLYNOMIAL, INVERSE)}
            height = max((gate.height for gate in gates.values()), default=0)
            if height <= max(floor, 0):
                return p
            definitions = {}
            for s, gate in gates.items():
                if gate.height == height and gate.function == POLYNOMIAL:
                    definitions[s] = gate.argument.given(known)
                elif gate.height == height:
                    p = cleared(p, s, gate.argument)
            p = p.substituted(definitions.get)


def cleared(p: Sparse, symbol: int, x: Sparse) -> Sparse:
    """p times a power of x, without the symbol, which stands for 1/x."""
    return Sparse.total(c * x**k for k, c in enumerate(reversed(p.by_power(symbol))))


class Row:
    """Enclosures of the nodes for one input, at parameters that are given as balls.

    A sign that the balls do not decide is *open*. It is enclosed by [−1, 1], so that each
    derivative is enclosed on both sides of the kink.
    """

    def __init__(self, circuit: Circuit, point: Sequence[Any], inputs: Sequence[fmpq]) -> None:
        self._circuit = circuit
        self.values = [*point, *map(arb, inputs)]
        self.known = dict(enumerate(inputs, len(point)))
        self.open: list[int] = []
        for n in range(circuit.n_leaves, len(circuit.gates)):
            gate = circuit.gates[n]
            x = gate.argument.given(self.known)
            if (constant := self._constant(gate.function, x)) is not None:
                self.known[n] = fmpq(constant)
                self.values.append(arb(constant))
            elif gate.function == SIGN:
                self.open.append(n)
                self.values.append(arb(0, 1))
            else:
                self.values.append(_applied(gate, self.value(x)))
            if not self.values[n].is_finite():
                raise LimitError("a function is not shown to be analytic at the point")

    def _constant(self, function: str, x: Sparse) -> fmpq | int | None:
        """The function's value, if that is shown to be one rational near the point."""
        if function == POLYNOMIAL:
            return x.rational
        if function != SIGN:
            return 0 if not x and function in (ROOT, "tanh", "sin", "erf") else None
        if sign := sign_of_ball(self.value(x)):
            return sign
        with suppress(LimitError):  # The sign of a function that is 0 everywhere does not matter.
            if not self._circuit.unfolded(x, self.known, 0):
                return 0
        return None

    def value(self, p: Sparse) -> Any:
        total = arb(0)
        for monomial, c in p.terms.items():
            term: Any = c
            for s in monomial:
                term = self.values[s] * term
            total += term
        return total

    def adjoints(self, nodes: Sequence[int]) -> dict[int, Any]:
        """For each node that reaches these, their derivatives in it, as a matrix of one row."""
        found = {n: arb_mat([[int(n == other) for other in nodes]]) for n in nodes}
        for n in range(max(nodes), self._circuit.n_leaves - 1, -1):
            if n not in found:
                continue
            for part, slope in self._circuit.partials[n].items():
                term = found[n] * self.value(slope)
                found[part] = found[part] + term if part in found else term
        return found

    def gradients(self, nodes: Sequence[int], parameters: Sequence[int]) -> list[tuple[Any, ...]]:
        """A row for each node, with its derivatives in the parameters."""
        found, zeros = self.adjoints(nodes), [arb(0)] * len(nodes)
        return list(
            zip(*(found[i].entries() if i in found else zeros for i in parameters), strict=True)
        )


def _applied(gate: Gate, x: Any) -> Any:
    if gate.function in (POLYNOMIAL, INVERSE):
        return x if gate.function == POLYNOMIAL else 1 / x
    return x.root(gate.degree) if gate.function == ROOT else getattr(x, gate.function)()
