"""The arguments of ``free_energy``, checked and turned into a model for the sampler."""

import math
import numbers
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from rbbm.kernels.checks import Array
from rbbm.kernels.tempering import Model
from rbbm.newton.problem import Formula, Variables
from rbbm.newton.syntax import Node, Power, Sum, names_in, parse
from rbbm.singular.tape import as_float, compile_tape

Bounds = Mapping[Any, Iterable[Any]]


def _is_list(formula: object) -> bool:
    listed = isinstance(formula, Iterable) or getattr(formula, "is_Matrix", False)
    return listed and not isinstance(formula, str | bytes | Mapping)


class Integrand:
    """exp(−n|H|) φ on a box, cut down by constraints."""

    def __init__(
        self,
        f: Formula,
        bounds: Bounds | None,
        prior: Formula | None,
        constraints: Formula,
        variables: Variables | None,
    ) -> None:
        self._symbols: dict[str, Any] = {}
        function = self._function(f)
        density = None if prior is None else self._tree(prior)
        walls = [self._tree(c) for c in (constraints if _is_list(constraints) else [constraints])]
        self.names = self._ordered(variables, function)
        self._require_known(names_in(function), "the formula")
        self._require_known(names_in(density or Fraction()), "the prior")
        self._require_known(names_in(Sum(tuple(walls))), "a constraint")
        self._low, self._high = self._box({} if bounds is None else bounds)
        self.model = Model(
            compile_tape(function, density, walls, self.names, self._low, self._high),
            self._draw,
            start=(0.0 if walls else math.inf, 1.0 if density is None else 0.0),
            prior=(math.inf, 1.0),
            logits=density is not None,
        )

    def _draw(self, rng: np.random.Generator, size: int) -> Array:
        points = rng.uniform(self._low, self._high, (size, len(self.names)))
        return np.clip(points, np.nextafter(self._low, np.inf), np.nextafter(self._high, -np.inf))

    def _tree(self, formula: object) -> Node:
        if isinstance(formula, str):
            return parse(formula)
        if isinstance(formula, numbers.Real) and not hasattr(formula, "is_Number"):
            return parse(str(formula))  # a float means the decimal that it prints as
        from rbbm.newton.symbolic import tree_of

        return tree_of(formula, self._symbols)

    def _function(self, f: Formula) -> Node:
        if not _is_list(f):
            return self._tree(f)
        if squares := tuple(Power(self._tree(part), Fraction(2)) for part in f):
            return Sum(squares)
        raise ValueError("the list of formulas is empty")

    def _name(self, variable: object) -> str:
        if isinstance(name := self._tree(variable), str):
            return name
        raise ValueError(f"{variable!r} is not the name of a variable")

    def _ordered(self, variables: Variables | None, function: Node) -> list[str]:
        if variables is None:
            variables = sorted(names_in(function))
        elif isinstance(variables, str):
            variables = variables.replace(",", " ").split()
        names = [self._name(v) for v in (variables if _is_list(variables) else [variables])]
        if len(set(names)) < len(names):
            raise ValueError("variables names a variable twice")
        if not names:
            raise ValueError("the function has no variables")
        return names

    def _require_known(self, used: Iterable[str], where: str) -> None:
        if unknown := sorted(set(used) - set(self.names)):
            known = ", ".join(self.names)
            raise ValueError(f"{where} names {unknown[0]}, but the variables are {known}")

    def _box(self, bounds: Bounds) -> tuple[Array, Array]:
        if not isinstance(bounds, Mapping):
            raise TypeError(f"bounds must map names to (low, high), not be {bounds!r}")
        given = {self._name(variable): pair for variable, pair in bounds.items()}
        self._require_known(given, "bounds")
        low, high = np.array([self._range(name, given) for name in self.names]).T.copy()
        return low, high

    def _range(self, name: str, given: Bounds) -> tuple[float, float]:
        # SymPy simplifies by a symbol's assumptions, so its formula holds only under them.
        signed = name in self._symbols and self._symbols[name].is_nonnegative
        pair = given.get(name, (0 if signed else -1, 1))
        ends = [None if end is None else self._tree(end) for end in pair] if _is_list(pair) else []
        finite = [as_float(end) for end in ends if isinstance(end, Fraction)]
        if not len(ends) == len(finite) == 2:
            raise ValueError(f"the bounds of {name} must be two finite numbers, not {pair!r}")
        low, high = finite
        if not (math.nextafter(low, math.inf) < high and high - low < 1e150):
            raise ValueError(
                f"the bounds of {name} must have low < high, less than 1e150 apart, not {pair!r}"
            )
        if signed and low < 0:
            raise ValueError(f"the SymPy symbol {name} is non-negative, but starts at {low}")
        return low, high
