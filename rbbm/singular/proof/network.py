"""A network near a point, as a circuit, and proofs that matrices of balls are not singular."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx, fmpq

from rbbm.algebra.balls import PRECISIONS, sign_of_ball
from rbbm.algebra.circuit import Circuit, Known, Row
from rbbm.algebra.design import Design
from rbbm.algebra.expansion import exact
from rbbm.algebra.folding import Folding
from rbbm.algebra.identities import UndecidedError
from rbbm.algebra.limits import MAX_CIRCUIT, require
from rbbm.algebra.linear import Vector
from rbbm.algebra.text import read_names, read_number
from rbbm.singular.proof.case import demand

Table = Sequence[Sequence[Any]]  # of balls


class Network:
    """The circuit on each row of inputs.

    The ``loose`` parameters range within ``radius``, and the ``fixed`` ones are constants.
    """

    def __init__(
        self,
        design: Design,
        point: Mapping[str, str],
        loose: Collection[int] = (),
        radius: Fraction = Fraction(0),
        fixed: Collection[int] = (),
    ) -> None:
        self.names = tuple(read_names(list(point), {}))
        self.point = list(map(read_number, point.values(), self.names))
        self._design, self._place, self._smaller = design, point, dict[Vector, Network]()
        self.demand_parameters(fixed)
        self.circuit = Circuit(design, self.names, {i: exact(self.point[i]) for i in fixed})
        size = sum(len(gate.argument.terms) for gate in self.circuit.gates) * len(design["rows"])
        require(size, MAX_CIRCUIT, "the number of operations over all the inputs")
        self.inputs = [[exact(read_number(x, "an input")) for x in row] for row in design["rows"]]
        widths = {len(row) for row in self.inputs}
        demand(widths == {len(design["inputs"])}, "a row needs one value for each input")
        self._radii = [exact(radius) if i in loose else fmpq() for i in range(len(self.point))]
        self.checked: dict[Any, Any] = {}  # the steps and minors that hold, with any conditions
        self._balls: dict[int, list[Any]] = {}
        self._rows: dict[tuple[int, int], Row] = {}
        # Each row shows that the network is defined there, whether or not a proof uses it.
        with ctx.workprec(PRECISIONS[0]):
            self.rows = list(map(self.row, range(len(self.inputs))))

    def row(self, index: int) -> Row:
        """At the working precision."""
        demand(0 <= index < len(self.inputs), "there is no such row")
        if ctx.prec not in self._balls:
            ends = zip(map(exact, self.point), self._radii, strict=True)
            self._balls[ctx.prec] = [arb(x - r).union(arb(x + r)) if r else arb(x) for x, r in ends]
        if (key := (index, ctx.prec)) not in self._rows:
            self._rows[key] = Row(self.circuit, self._balls[ctx.prec], self.inputs[index])
        return self._rows[key]

    def fixing(self, parameters: Vector) -> "Network":
        """The network at the point in which these parameters are constants."""
        if parameters and parameters not in self._smaller:
            self._smaller[parameters] = Network(self._design, self._place, fixed=parameters)
        return self._smaller.get(parameters, self)

    @cached_property
    def common(self) -> Known:
        """The nodes that are the same constant on every row, such as a unit that is always off."""
        first = self.rows[0].known
        return {n: c for n, c in first.items() if all(row.known.get(n) == c for row in self.rows)}

    @cached_property
    def folding(self) -> Folding:
        return Folding(self.circuit, self.common)

    def demand_parameters(self, parameters: Iterable[int]) -> None:
        demand(all(0 <= i < len(self.names) for i in parameters), "there is no such parameter")

    def jacobian(self, nodes: Sequence[tuple[int, int]], parameters: Sequence[int]) -> Table:
        """The derivatives of nodes, each of which is given as its row and its number."""
        self.demand_parameters(parameters)
        by_row: dict[int, list[int]] = {}
        for index, n in dict.fromkeys(nodes):
            demand(0 <= n < len(self.circuit.gates), "there is no such node")
            by_row.setdefault(index, []).append(n)
        found = {
            (index, n): slopes
            for index, group in by_row.items()
            for n, slopes in zip(group, self.row(index).gradients(group, parameters), strict=True)
        }
        return [found[node] for node in nodes]


def midpoints(table: Table) -> Any:
    return np.array([list(map(float, row)) for row in table])


def is_near_identity(matrix: Any) -> bool:
    """Whether each row of the matrix less the identity has entries whose sizes sum to under 1."""
    rows = matrix.tolist()
    for i, row in enumerate(rows):
        row[i] -= 1
    return all(sum(map(abs, row)) < 1 for row in rows)


def demand_invertible(table_at_precision: Callable[[], Table]) -> None:
    """Every matrix within the balls is invertible. An inverse in floats serves only as a guess."""
    for precision in PRECISIONS:
        with ctx.workprec(precision):
            table = table_at_precision()
            demand(all(len(row) == len(table) for row in table), "the minor is not square")
            if not table:
                return
            matrix = arb_mat(list(map(list, table)))
            with suppress(np.linalg.LinAlgError):
                if is_near_identity(arb_mat(np.linalg.inv(midpoints(table)).tolist()) * matrix):
                    return
            if sign_of_ball(matrix.det()):
                return
    raise UndecidedError(f"{PRECISIONS[-1]:,} bits do not show that a minor is not 0")
