"""The pair of a linear network from its ranks alone, as docs/network-proofs.md proves."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from operator import mul
from typing import Any, NamedTuple

from flint import fmpq, fmpq_mat, nmod_mat

from rbbm.singular.families import ClosedForm
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import demand
from rbbm.singular.proof.codec import exactly, typed

_PRIME = 2**61 - 1


class Bounds(NamedTuple):
    lower: Pair
    is_exact: bool
    rank: int  # of the whole product
    form: ClosedForm | None  # the closed form that ``lower`` rests on
    has_few_inputs: bool  # whether they span less than the first layer takes


def _matrix(rows: Any) -> Any:
    """Each entry is a float, which stands for the rational that it is, or a fraction as text."""

    def entry(x: Any) -> fmpq:
        is_float = type(x) is float and math.isfinite(x)
        return fmpq(*(x if is_float else typed(x, Fraction)).as_integer_ratio())

    demand(typed(rows, list) and typed(rows[0], list), "a matrix is empty")
    return fmpq_mat([list(map(entry, typed(row, list))) for row in rows])


def _rank(factors: Sequence[Any]) -> int:
    """Of the product. It is at least the rank modulo a prime, and at most each factor's size."""
    most = min(min(factor.nrows(), factor.ncols()) for factor in factors)
    residues = (nmod_mat(factor.numer_denom()[0], _PRIME) for factor in factors)
    return most if reduce(mul, residues).rank() == most else int(reduce(mul, factors).rank())


def _on_span(inputs: Any, layer: list[Any]) -> list[Any] | None:
    """The first layer as a map on the span of the inputs, or ``None`` if they are all 0."""
    width, rank = inputs.ncols(), _rank([inputs])
    if rank == width:
        return layer
    basis = inputs if rank == inputs.nrows() else fmpq_mat(inputs.rref()[0].tolist()[:rank])
    return [*layer, basis.transpose()] if rank else None


def _differences(matrix: Any) -> Any:
    """Each row but the last, less the last."""
    *rows, last = matrix.tolist()
    demand(rows, "differences need two rows")
    return fmpq_mat(rows) - fmpq_mat([last] * len(rows))


def bounds_of(problem: Mapping[str, Any]) -> Bounds:
    """``layers`` run from the input on, and each is the product of a list of matrices.

    With a ``bias``, the last layer has one, and the others may. Only the differences of ``logits``
    count. ``inputs`` has a row for each input, or is ``None`` if they span the whole space.
    """
    exactly(problem, "layers", "inputs", "bias", "logits")
    layers = [list(map(_matrix, typed(x, list))) for x in typed(problem["layers"], list)]
    demand(layers and all(layers), "a layer is missing")
    if typed(problem["logits"], bool):
        layers[-1][0] = _differences(layers[-1][0])
    regular = layers[-1][0].nrows() if typed(problem["bias"], bool) else 0
    n_inputs = layers[0][-1].ncols()
    if problem["inputs"] is not None:
        inputs = _matrix(problem["inputs"])
        demand(inputs.ncols() == n_inputs, "the inputs do not fit the first layer")
        first = _on_span(_differences(inputs) if regular else inputs, layers[0])
        demand(first, "the inputs span nothing")
        layers[0] = first or []
    factors = [factor for layer in reversed(layers) for factor in layer]
    demand(all(a.ncols() == b.nrows() for a, b in pairwise(factors)), "the layers do not fit")
    widths = [layers[0][-1].ncols(), *(layer[0].nrows() for layer in layers)]
    rank = _rank(factors)
    ranks, has_few_inputs = [_rank(layer) for layer in layers], widths[0] < n_inputs

    # An invertible layer is a change of basis, and goes into its neighbour.
    for k in reversed(range(len(ranks))):
        if len(ranks) > 1 and ranks[k] == widths[k] == widths[k + 1]:
            del ranks[k], widths[k]

    # With one layer, or a product of full rank, the true parameters form a manifold.
    m, n = widths[0], widths[-1]
    if len(ranks) == 1 or rank == min(widths):
        least = min(widths)
        pair = Pair(Fraction(regular + least * (m + n - least), 2), 1)
        return Bounds(pair, True, rank, None, has_few_inputs)

    # The closed form is the pair at the deepest true parameter, and so a lower bound at any other.
    is_exact = len(ranks) == 2 or max(ranks) == rank
    sizes: dict[str, Any] = {"widths": widths, "true_rank": rank}
    if len(ranks) == 2:  # Elimination leaves regular coordinates, and a smaller network at 0.
        a, b = ranks[0] - rank, ranks[1] - rank
        rest = [m - rank - a, widths[1] - rank - a - b, n - rank - b]
        regular += rank * (m + n - rank) + a * (n - rank) + b * (m - rank) - a * b
        if not min(rest):
            pair = Pair(Fraction(regular, 2), 1)
            return Bounds(pair, True, rank, None, has_few_inputs)
        sizes = {"widths": rest, "true_rank": 0}
    form = ClosedForm("deep linear", sizes)
    lower = Pair(Fraction(regular, 2) + form.pair().value, form.pair().multiplicity)
    return Bounds(lower, is_exact, rank, form, has_few_inputs)
