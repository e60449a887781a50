"""A problem as text, checked and turned into a model for the sampler."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb

from rbbm.algebra.balls import gradient
from rbbm.algebra.design import Design
from rbbm.algebra.expansion import exact
from rbbm.algebra.problem import Problem
from rbbm.algebra.syntax import (
    Call,
    Node,
    Power,
    Product,
    Sum,
    children,
    names_in,
    number_text,
    quoted,
)
from rbbm.algebra.text import read_number
from rbbm.kernels.checks import Array
from rbbm.sampling.tempering import Model
from rbbm.singular import worker
from rbbm.singular.tape import as_float, compile_tape

_MOST_BOXES = 200
RADIUS = Fraction(1, 4)  # of the box around a point


class Integrand:
    """exp(−n|H|) φ on a box, cut down by constraints. An open end of a range is at ±``reach``."""

    def __init__(self, problem: Mapping[str, Any], reach: int | None = None) -> None:
        bounds, prior = problem["bounds"] or {}, problem["prior"]
        f = Design(problem["f"]) if isinstance(problem["f"], dict) else problem["f"]
        read = Problem(f, problem["variables"], problem["at"], irrational=True)
        self.names = read.space.names
        place = dict(zip(self.names, read.place, strict=True))
        trees, scale = read.trees, Fraction(1)
        if isinstance(f, Design):  # the Kullback information under noise of variance 1
            outputs = [tree.argument for tree in trees if isinstance(tree, Call)]
            truth = _rounded("outputs_of", (f, place))
            trees = [Sum((y, -x)) for y, x in zip(outputs, truth, strict=True)]
            scale /= 2 * len(f["rows"])
        squares = Sum(tuple(Power(tree, Fraction(2)) for tree in trees))
        function = (
            (squares if scale == 1 else Product((scale, squares))) if read.squared else trees[0]
        )
        density = None if prior is None else read.tree(prior, "the prior")
        self._density = density
        constraints = [
            read.tree(constraint, "a constraint") for constraint in problem["constraints"]
        ]
        given = read.by_known_name(bounds, "bounds")
        signed = read.known_names(problem["nonnegative"], "nonnegative")
        point = (
            x if isinstance(x, Fraction) else _rounded("constants_of", [x])[0] for x in read.place
        )
        centres = [None if problem["at"] is None else x for x in point]
        ranges = [
            _range(name, given.get(name), centre, name in signed, reach)
            for name, centre in zip(self.names, centres, strict=True)
        ]
        self._ranges = dict(zip(map(quoted, self.names), ranges, strict=True))
        self._low, self._high = np.array([list(map(as_float, ends)) for ends in ranges]).T.copy()
        self.model = Model(
            compile_tape(function, density, constraints, self.names, self._low, self._high),
            self._draw,
            start=(0.0 if constraints else math.inf, 1.0 if density is None else 0.0),
            prior=(math.inf, 1.0),
            logits=density is not None,
        )

    def may_have_pole(self) -> bool:
        """False only if the prior divides by nothing, or is bounded on each part of the box."""
        if self._density is None or not _divides(self._density):
            return False
        used = sorted(names_in(self._density))
        boxes = [{w: [*map(exact, self._ranges[quoted(w)])] for w in used}]
        for _ in range(_MOST_BOXES):
            box = boxes.pop()
            balls = {w: arb(low).union(high) for w, (low, high) in box.items()}
            if not gradient(self._density, balls)[0].is_finite():
                if not used:
                    break
                low, high = box[widest := max(used, key=lambda w: balls[w].rad())]
                halves = [low, (low + high) / 2], [(low + high) / 2, high]
                boxes += (box | {widest: half} for half in halves)
            if not boxes:
                return False
        return True

    def prior_problem(self, problem: Mapping[str, Any]) -> dict[str, Any]:
        """A global problem with this region and prior, and any function."""
        names = list(self._ranges)
        bounds = {name: list(map(number_text, ends)) for name, ends in self._ranges.items()}
        return {**problem, "f": names[0], "variables": names, "at": None, "bounds": bounds}

    def _draw(self, rng: np.random.Generator, size: int) -> Array:
        points = rng.uniform(self._low, self._high, (size, len(self.names)))
        return np.clip(points, np.nextafter(self._low, np.inf), np.nextafter(self._high, -np.inf))


def _rounded(function: str, job: object) -> list[Fraction]:
    """The floats that a function of ``rbbm.singular.values`` gives, as rationals."""
    values = worker.run("rbbm.singular.values", function, job, None).report
    if not all(map(math.isfinite, values)):
        raise ValueError("a value at the point is undefined, or beyond the range of float64")
    return list(map(Fraction, values))


def _divides(node: Node) -> bool:
    return (
        (isinstance(node, Power) and node.exponent < 0)
        or (isinstance(node, Call) and node.function == "tan")
        or any(map(_divides, children(node)))
    )


def _range(
    name: str,
    ends: list[str | None] | None,
    centre: Fraction | None,
    signed: bool,
    reach: int | None,
) -> tuple[Fraction, Fraction]:
    """The part of the line that every argument allows."""
    lows, highs = ([] if x is None else [read_number(x, name)] for x in ends or (None, None))
    if signed:
        lows.append(Fraction())
    far = reach if ends else 1
    if centre is not None:
        if not max(lows, default=centre) <= centre <= min(highs, default=centre):
            raise ValueError(f"the point has {name} = {centre}, which is outside its range")
        lows, highs = [*lows, centre - RADIUS], [*highs, centre + RADIUS]
    elif far is not None:
        lows, highs = lows or [Fraction(-far)], highs or [Fraction(far)]
    if not lows or not highs:
        raise ValueError(f"the bounds of {name} must be two finite numbers")
    low, high = as_float(max(lows)), as_float(min(highs))
    if not (math.nextafter(low, math.inf) < high and high - low < 1e150):
        raise ValueError(
            f"the range of {name} must have low < high, less than 1e150 apart, not ({low}, {high})"
        )
    return max(lows), min(highs)
