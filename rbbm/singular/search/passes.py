"""A circuit's values and derivatives for many inputs at once, in floats or modulo a prime.

Every array has a row for each node or parameter, and a column for each input of the batch.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from flint import fmpq

from rbbm.algebra.atoms import INVERSE, ROOT
from rbbm.algebra.circuit import POLYNOMIAL, SIGN, Circuit, Gate
from rbbm.algebra.sparse import Sparse
from rbbm.singular.search.modular import PRIME, Matrix, reciprocal

# A batch holds at most this many values, which bounds the memory.
_ENTRIES = 30_000_000


class Floats:
    dtype: Any = np.float64

    def number(self, x: fmpq) -> Any:
        return float(x)

    def reduced(self, x: Any) -> Any:
        return x

    def call(self, gate: Gate, x: Any) -> Any:
        if gate.function in (INVERSE, ROOT):
            return x ** (1 / gate.degree if gate.degree else -1)
        if gate.function == "erf":
            from scipy.special import erf

            return erf(x)
        return getattr(np, gate.function.replace("atan", "arctan"))(x)


class Residues:
    """Each function takes arbitrary values, which keep only its symmetry and its value at 0."""

    dtype: Any = np.int64

    def number(self, x: fmpq) -> Any:
        return int(x.p) * pow(int(x.q), -1, PRIME) % PRIME

    def reduced(self, x: Any) -> Any:
        return x % PRIME

    def call(self, gate: Gate, x: Any) -> Any:
        if gate.function == INVERSE:
            return reciprocal(x)
        salt = sum(gate.function.encode()) + gate.degree
        if gate.function in ("log", ROOT):
            return np.where(x == 1, int(gate.function == ROOT), _scrambled(x, salt))
        size = np.minimum(x, PRIME - x)
        y = _scrambled(size, salt)
        if gate.function == "exp":
            return np.where(x == 0, 1, np.where(x == size, y, reciprocal(y)))
        if gate.function in ("cos", "cosh"):
            return np.where(x == 0, 1, y)
        return np.where(x == 0, 0, np.where(x == size, y, PRIME - y))


def _scrambled(x: Any, salt: int) -> Any:
    """A hash of the residues that is never 0. Each function has a ``salt`` of its own."""
    for shift in 7, 13, 17:
        x = ((x ^ (x >> shift)) * 1_664_525 + salt) % PRIME
    return np.maximum(x, 1)


FLOATS, RESIDUES = Floats(), Residues()


class Pass:
    """The forward pass, which leaves each node's value in ``values``.

    ``signs`` gives the value of each kink's sign. Without it they are read from the floats.
    """

    def __init__(
        self,
        circuit: Circuit,
        arithmetic: Floats | Residues,
        parameters: Matrix,
        inputs: Matrix,
        signs: Mapping[int, Matrix] | None = None,
    ) -> None:
        self._circuit, self._arithmetic = circuit, arithmetic
        self.values = np.empty((len(circuit.gates), inputs.shape[1]), arithmetic.dtype)
        self.values[: circuit.n_parameters] = parameters
        self.values[circuit.n_parameters : circuit.n_leaves] = inputs
        with np.errstate(all="ignore"):
            for n in range(circuit.n_leaves, len(circuit.gates)):
                gate = circuit.gates[n]
                if gate.function == SIGN and signs is not None:
                    self.values[n] = signs[n]
                    continue
                if gate.function == "exp" and arithmetic is RESIDUES:
                    self.values[n] = self._exponential(gate)
                    continue
                self.values[n] = self.value(gate.argument)
                if gate.function != POLYNOMIAL:
                    self.values[n] = arithmetic.call(gate, self.values[n])

    def _exponential(self, gate: Gate) -> Any:
        """That of a difference is a quotient, so a softmax ignores the order of its scores."""
        terms = [gate.argument]
        if gate.argument.symbols:
            inner = self._circuit.gates[min(gate.argument.symbols)]
            if inner.function == POLYNOMIAL and len(inner.argument.terms) == 2:
                whole = inner.argument.scaled(gate.argument.lead)
                terms = [Sparse({monomial: c}) for monomial, c in whole.terms.items()]
        factors = [RESIDUES.call(gate, np.asarray(self.value(term), np.int64)) for term in terms]
        return math.prod(factors) % PRIME

    def value(self, p: Sparse) -> Any:
        reduced, terms = self._arithmetic.reduced, []
        for monomial, c in p.terms.items():
            factors = [self.values[s] for s in monomial]
            term = factors.pop() if factors and c == 1 else self._arithmetic.number(c)
            for factor in factors:
                term = reduced(term * factor)
            terms.append(term)
        return terms[0] if len(terms) == 1 else reduced(sum(terms))

    def adjoints(self, nodes: Matrix) -> Matrix:
        """The derivatives, in every node, of one node for each input."""
        circuit, reduced = self._circuit, self._arithmetic.reduced
        adjoints = np.zeros_like(self.values)
        adjoints[nodes, np.arange(len(nodes))] = 1
        for n in range(int(nodes.max()), circuit.n_leaves - 1, -1):
            if circuit.partials[n] and (adjoint := reduced(adjoints[n])).any():
                for part, slope in circuit.partials[n].items():
                    adjoints[part] += reduced(adjoint * self.value(slope))
        return np.asarray(reduced(adjoints))

    def rates(self, direction: Matrix, moved: Matrix | None = None) -> tuple[Matrix, Matrix]:
        """Each node's derivative along the direction, and whether a part that moves acts on it.

        The direction has the parameters' rates, or what is added to the rate of each node for each
        input. The parameters ``moved`` count as moving, whatever their rate.
        """
        circuit, reduced = self._circuit, self._arithmetic.reduced
        rates = np.zeros_like(self.values)
        rates[: len(direction)] = direction.reshape(len(direction), -1)
        moves, touched = rates != 0, np.zeros(rates.shape, bool)
        moves[[] if moved is None else moved] = True
        waiting = np.zeros(len(rates), bool)
        moving = set(np.flatnonzero(moves.any(axis=1)).tolist())
        for n in range(len(rates)):
            if waiting[n]:
                for part in moving.intersection(circuit.partials[n]):
                    slope = self.value(circuit.partials[n][part])
                    rates[n] += reduced(slope * rates[part])
                    touched[n] |= moves[part] & (slope != 0)
                rates[n] = reduced(rates[n])
                moves[n] = rates[n] != 0
                if moves[n].any():
                    moving.add(n)
            if n in moving:
                waiting[circuit.users[n]] = True
        return rates, touched


def in_batches(
    circuit: Circuit, work: Callable[[Matrix], Matrix], items: Sequence[int] | Matrix
) -> Matrix:
    """``work`` gives a row for each item, and gets as many items as the memory allows."""
    size = max(1, _ENTRIES // len(circuit.gates))
    return np.vstack([work(np.asarray(items[i : i + size])) for i in range(0, len(items), size)])
