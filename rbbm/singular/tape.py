"""From the trees of formulas to straight-line code that the sampler runs."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from rbbm._native.sampling import Operation, Tape
from rbbm.algebra.syntax import Call, Node, Power, Product, Sum
from rbbm.kernels.checks import Array


class _Step(NamedTuple):
    operation: Operation
    operands: tuple[int, ...]  # the positions of earlier steps
    number: float


def as_float(number: Fraction) -> float:
    try:
        value = float(number)
    except OverflowError:
        value = 0.0
    if number and not value:
        raise ValueError("a number is beyond the range of float64")
    return value


class _Writer:
    """A value is the position of the step that makes it. Equal steps are written once."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._known: dict[int, tuple[Node, int]] = {}
        self.steps: dict[_Step, int] = {}

    def step(self, operation: Operation, *operands: int, number: float = 0.0) -> int:
        return self.steps.setdefault(_Step(operation, operands, number), len(self.steps))

    def constant(self, number: float) -> int:
        return self.step(Operation.CONSTANT, number=number)

    def fold(self, operation: Operation, values: Iterable[int]) -> int:
        return reduce(lambda a, b: self.step(operation, a, b), values)

    def value(self, node: Node) -> int:
        """A shared branch is visited once. It is held, so that no other takes its address."""
        if id(node) not in self._known:
            self._known[id(node)] = node, self._value(node)
        return self._known[id(node)][1]

    def _value(self, node: Node) -> int:
        match node:
            case Fraction():
                return self.constant(as_float(node))
            case str():
                return self.step(Operation.VARIABLE, number=self._names.index(node))
            case Sum(terms):
                return self.fold(Operation.ADD, map(self.value, terms))
            case Product(factors):
                return self.fold(Operation.MULTIPLY, map(self.value, factors))
            case Power(base, exponent):
                return self._power(self.value(base), exponent)
            case Call("erf", _):
                raise ValueError("the sampler has no erf, and so no exact GELU")
            case Call(function, argument):
                return self.step(Operation[function.upper()], self.value(argument))

    def _power(self, base: int, exponent: Fraction) -> int:
        if exponent < 0:
            return self.step(Operation.DIVIDE, self.constant(1), self._power(base, -exponent))
        if exponent.denominator == 2:
            return self._power(self.step(Operation.SQRT, base), 2 * exponent)
        if exponent.denominator > 1:
            return self.step(Operation.POWER, base, number=float(exponent))
        if exponent <= 1:
            return base if exponent else self.constant(1)
        half = self._power(base, Fraction(exponent // 2))
        return self.fold(Operation.MULTIPLY, [half, half, base] if exponent % 2 else [half, half])

    def log_size(self, node: Node) -> int:
        """log|node|, factor by factor: nothing overflows, and a power may have a negative base."""
        match node:
            case Product(factors):
                return self.fold(Operation.ADD, map(self.log_size, factors))
            case Power(base, exponent):
                scale = self.constant(float(exponent))
                return self.step(Operation.MULTIPLY, scale, self.log_size(base))
            case Call("exp", argument):
                return self.value(argument)
            case Call("abs", argument):
                return self.log_size(argument)
        return self.step(Operation.LOG, self.step(Operation.ABS, self.value(node)))


def _registers(steps: Sequence[_Step]) -> list[int]:
    """A register for each step, reused after its last reader, so that the work stays in cache."""
    last_reader = {operand: i for i, step in enumerate(steps) for operand in step.operands}
    registers: list[int] = []
    free: list[int] = []
    fresh = iter(range(len(steps)))
    for i, step in enumerate(steps):
        registers.append(free.pop() if free else next(fresh))
        free += [registers[j] for j in dict.fromkeys(step.operands) if last_reader[j] == i]
    return registers


def compile_tape(
    function: Node,
    prior: Node | None,
    constraints: Sequence[Node],
    names: Sequence[str],
    low: Array,
    high: Array,
) -> Tape:
    """Three energies: by how much the constraints fail, −log|prior|, and |function|."""
    writer = _Writer(names)
    zero, slacks = writer.constant(0), [writer.value(node) for node in constraints]
    failures = [writer.step(Operation.SHORTFALL, slack) for slack in slacks]
    energies = (
        writer.fold(Operation.ADD, failures or [zero]),
        zero if prior is None else writer.step(Operation.SUBTRACT, zero, writer.log_size(prior)),
        writer.step(Operation.ABS, writer.value(function)),
    )
    for term, energy in enumerate(energies):
        writer.step(Operation.OUTPUT, energy, number=term)
    slack = writer.fold(Operation.MINIMUM, [writer.constant(np.inf), *slacks])
    steps = list(writer.steps)
    registers = _registers(steps)
    code = [
        [step.operation, register, *(registers[j] for j in step.operands), 0, 0][:4]
        for step, register in zip(steps, registers, strict=True)
    ]
    numbers = np.array([step.number for step in steps], float)
    return Tape(np.array(code, np.intc), numbers, len(energies), registers[slack], low, high)
