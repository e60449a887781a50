"""Formulas at a point, as floats. Nothing is expanded, so the work is that of their length.

This runs in the worker, since FLINT's working precision is global to a process.
"""

from collections.abc import Callable, Iterable, Mapping

from flint import ctx

from rbbm.algebra.balls import PRECISIONS, gradient
from rbbm.algebra.design import Design
from rbbm.algebra.syntax import Call, Node


def _floats(trees: Iterable[Node], place: Mapping[str, Node]) -> list[float]:
    """``place`` gives each variable as a formula with no variable. An undefined value is NaN."""
    with ctx.workprec(PRECISIONS[1]):
        point = {name: gradient(x, {})[0] for name, x in place.items()}
        return [float(gradient(tree, point)[0]) for tree in trees]


def constants_of(trees: Iterable[Node], _report: Callable[..., None]) -> list[float]:
    """The values of formulas with no variable."""
    return _floats(trees, {})


def outputs_of(job: tuple[Design, Mapping[str, Node]], _report: Callable[..., None]) -> list[float]:
    """A network's outputs at given weights, row by row."""
    design, weights = job
    return _floats((tree.argument for tree in design.trees() if isinstance(tree, Call)), weights)
