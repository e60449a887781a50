"""Formulas at a point, as floats. Nothing is expanded, so the work is that of their length.

This runs in the worker, since FLINT's working precision is global to a process.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
from flint import ctx, fmpq

from rbbm.algebra.balls import PRECISIONS, gradient
from rbbm.algebra.circuit import Circuit
from rbbm.algebra.design import Design
from rbbm.algebra.syntax import Call, Node
from rbbm.algebra.text import read_names
from rbbm.singular.search.modular import Matrix
from rbbm.singular.search.passes import FLOATS, Pass, in_batches


def _floats(trees: Iterable[Node], place: Mapping[str, Node]) -> list[float]:
    """``place`` gives each variable as a formula with no variable. An undefined value is NaN."""
    with ctx.workprec(PRECISIONS[1]):
        point = {name: gradient(x, {})[0] for name, x in place.items()}
        return [float(gradient(tree, point)[0]) for tree in trees]


def constants_of(trees: Iterable[Node], _report: Callable[..., None]) -> list[float]:
    """The values of formulas with no variable."""
    return _floats(trees, {})


def outputs_of(job: tuple[Design, Mapping[str, Node]], _report: Callable[..., None]) -> list[float]:
    """A network's outputs at given weights, row by row, each rounded from an enclosure."""
    design, weights = job
    return _floats((tree.argument for tree in design.trees() if isinstance(tree, Call)), weights)


def outputs_at(
    job: tuple[Design, list[str], list[list[float]]], _report: Callable[..., None]
) -> Matrix:
    """A network's outputs by float arithmetic, as (points, rows, outputs). This is far quicker."""
    design, names, points = job
    circuit = Circuit(design, read_names(names, {}))
    inputs = np.array([[float(fmpq(x)) for x in row] for row in design["rows"]]).T

    def at(point: list[float], rows: Matrix) -> Matrix:
        values = Pass(circuit, FLOATS, np.array(point)[:, None], inputs[:, rows]).values
        return np.asarray(values[circuit.outputs].T)

    return np.array([in_batches(circuit, partial(at, x), range(inputs.shape[1])) for x in points])
