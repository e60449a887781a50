"""A linear network as a list of matrices, whose pair follows from their ranks.

A large one is never written out as formulas. A layer of low rank within rounding becomes the exact
product of two matrices of floats.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from rbbm.algebra.limits import MAX_VARIABLES, LimitError, require
from rbbm.algebra.syntax import quoted
from rbbm.models.point import check_tolerance
from rbbm.models.precision import Array, Rounded, finite_array, with_errors
from rbbm.singular.chains import Chain
from rbbm.singular.model import Model
from rbbm.singular.names import Block, Names
from rbbm.singular.result import Move

MAX_ENTRIES = 5_000_000  # of all the matrices together
# An n × n matrix of independent errors has a norm of about 2√n times their size.
_SPREAD_OF_ERRORS = 2
# A singular value of a product in floats counts as 0 below this share of the largest.
_NEGLIGIBLE = 1e-12


class Tensor(NamedTuple):
    """``precision`` is that of the format from which the values were widened, if it is known."""

    name: str
    values: NDArray[Any]
    precision: int | None = None


class Affine(NamedTuple):
    """x ↦ Wx + b. All its numbers are parameters."""

    weight: Tensor
    bias: Tensor | None


def has_normal_form(layers: Sequence[Affine]) -> bool:
    """Whether the last layer has a bias, or no layer has one.

    A bias in the last layer absorbs all the others. Without it, they would act as further inputs.
    """
    return bool(layers) and (layers[-1].bias is not None or not any(x.bias for x in layers))


def size_of(layers: Sequence[Affine]) -> int:
    return sum(tensor.values.size for layer in layers for tensor in layer if tensor)


def is_large(layers: Sequence[Affine]) -> bool:
    """Whether it has a normal form, and is too large for a resolution to add anything."""
    return has_normal_form(layers) and size_of(layers) > MAX_VARIABLES


def chain_at(layers: Sequence[Affine], at: Mapping[str, str], rows: Any, loss: str) -> Chain:
    """The ``Chain`` of a small network, whose exact weights ``at`` and input ``rows`` are known."""

    def exact(weight: Tensor) -> list[list[str]]:
        m, n = weight.values.shape
        return [[at[quoted(f"{weight.name}_{i}_{j}")] for j in range(n)] for i in range(m)]

    matrices = [[exact(layer.weight)] for layer in layers]
    vectors = rows.reshape(-1, layers[0].weight.values.shape[1]).tolist()
    inputs = [list(map(str, vector)) for vector in vectors]
    floats = [np.vectorize(lambda x: float(Fraction(x)))(matrix) for (matrix,) in matrices]
    start = _shows_from(floats, np.array(vectors, dtype=float), layers, loss)
    return Chain(_problem(layers, matrices, inputs, loss), None, start)


def _shows_from(
    matrices: Sequence[Array], inputs: Array, layers: Sequence[Affine], loss: str
) -> float | None:
    """1/σ², for the least eigenvalue σ² > 0 of the information in the first and the last matrix.

    Let P be the product after the first, Q the one before the last, and Σ the inputs' second
    moments. That information has the eigenvalues of p·Σ + Σ^½ QᵀQ Σ^½, for each eigenvalue p of
    PPᵀ. Under a softmax it has no such form.
    """

    def sizes(matrix: Array) -> Array:
        found = np.linalg.svd(matrix, compute_uv=False)
        return np.asarray(found[found > _NEGLIGIBLE * found.max(initial=0)])

    if loss == "cross_entropy":
        return None
    centred = inputs - inputs.mean(axis=0) if layers[-1].bias else inputs
    root = np.asarray(np.linalg.qr(centred, mode="r")).T / math.sqrt(len(inputs))
    with np.errstate(all="ignore"):
        before = reduce(lambda x, matrix: matrix @ x, matrices[:-1], root)
        after = reduce(lambda x, matrix: matrix @ x, matrices[1:], np.eye(len(matrices[0])))
    if not (np.isfinite(before).all() and np.isfinite(after).all()):
        return math.inf
    gains = sizes(after)
    found = [*sizes(np.vstack([gains[-1] * root, before]))] if len(gains) else []
    if len(gains) < len(after):  # Then PPᵀ has the eigenvalue p = 0 too.
        found += [*sizes(before)]
    with np.errstate(over="ignore"):
        return float(min(found) ** -2) if found else None


def _problem(layers: Sequence[Affine], matrices: Any, inputs: Any, loss: str) -> dict[str, Any]:
    kind = {"bias": layers[-1].bias is not None, "logits": loss == "cross_entropy"}
    return {"layers": matrices, "inputs": inputs, **kind}


def _noise(given: Rounded) -> float:
    """The least singular value that stands clear of the rounding."""
    squares = np.square(given.errors)
    largest = max(squares.sum(axis=0).max(), squares.sum(axis=1).max())
    return _SPREAD_OF_ERRORS * float(np.sqrt(largest))


def _factors(values: Array, least: float) -> list[Array]:
    """Matrices whose product has only the singular values above ``least``."""
    rank = int(np.sum(linalg.svdvals(values) > least))
    if rank == min(values.any(axis=0).sum(), values.any(axis=1).sum()):
        return [values]
    if not rank:
        return [np.zeros_like(values)]
    u, sizes, v = linalg.svd(values, full_matrices=False)
    return [u[:, :rank] * sizes[:rank], v[:rank]]


def _largest_move(name: str, values: Array, factors: Sequence[Array]) -> dict[str, Move]:
    """The entry that differs most from the product of the one or two factors, if any does."""
    i, j = np.unravel_index(np.abs(values - reduce(np.matmul, factors)).argmax(), values.shape)
    if len(factors) == 1:
        used = Fraction(factors[0][i, j])
    else:
        pairs = zip(factors[0][i], factors[1][:, j], strict=True)
        used = sum((Fraction(x) * Fraction(y) for x, y in pairs), Fraction())
    return {f"{name}_{i}_{j}": Move(float(values[i, j]), used)} if used != values[i, j] else {}


def _spanning(inputs: Rounded, is_affine: bool) -> tuple[Array, Array]:
    """Rows that span all the inputs within rounding, and an orthonormal basis of that span.

    An affine span is measured from the last input, which then ends the rows.
    """
    vectors = inputs.values - inputs.values[-1] if is_affine else inputs.values
    rank = int(np.sum(linalg.svdvals(vectors) > _noise(inputs)))
    basis, _, order = linalg.qr(vectors.T, mode="economic", pivoting=True)
    chosen = [*order[:rank], -1] if is_affine else [*order[:rank]]
    return inputs.values[chosen], basis[:, :rank]


def large_model(layers: Sequence[Affine], inputs: Tensor, loss: str, tolerance: float) -> Model:
    """A model that has only the ``Chain`` of these layers, each cut to its numerical rank."""
    check_tolerance(tolerance)
    require(size_of(layers), MAX_ENTRIES, "the number of parameters")
    width = layers[0].weight.values.shape[1]
    vectors = finite_array(inputs.values, "inputs")
    vectors = vectors[:, None] if vectors.ndim == 1 else vectors
    if vectors.ndim > 2 and vectors[0].size == width:
        vectors = vectors.reshape(-1, width)
    if vectors.ndim < 2 or not vectors.size or vectors.shape[-1] != width:
        raise ValueError(
            f"a layer takes {width} values, and the inputs have the shape {vectors.shape}"
        )
    given = with_errors(vectors.reshape(-1, width), inputs.precision)
    rows, image = _spanning(given, layers[-1].bias is not None)
    spanning = None if image.shape[1] == width else rows.tolist()

    matrices, floats, moved, blocks = [], [], dict[str, Move](), []
    for k, ((name, values, precision), bias) in enumerate(layers):
        weight = with_errors(finite_array(values, name, MAX_ENTRIES), precision)
        if values.shape[1] != len(image):
            raise ValueError(f"a layer takes {values.shape[1]} values, and gets {len(image)}")
        factors = _factors(weight.values, max(_noise(weight), tolerance))
        matrices.append([factor.tolist() for factor in factors])
        floats.append(reduce(np.matmul, factors))
        moved |= _largest_move(name, weight.values, factors)
        blocks.append(Block(f"{name}_", *values.shape))
        if bias:
            blocks.append(Block(f"{bias.name}_", len(finite_array(bias.values, bias.name))))
        # The image of the product is followed too, to find a rank that only the product loses.
        for factor in reversed(factors):
            image = factor @ image
        if loss == "cross_entropy" and k == len(layers) - 1:
            image = image - image.mean(axis=0)
        u, sizes, _ = np.linalg.svd(image, full_matrices=False)
        image = u[:, sizes > _noise(weight)]

    def formulas() -> list[str]:
        raise LimitError("a linear network of this size has no formulas, and only its own pair")

    start = _shows_from(floats, given.values, layers, loss)
    names = Names(tuple(blocks), start=0)
    return Model(
        f"linear network of {len(names)} parameters, "
        f"for inputs drawn from the {len(vectors)} given",
        formulas,
        names,
        None,
        moved=moved,
        _chain=Chain(_problem(layers, matrices, spanning, loss), image.shape[1], start),
    )
