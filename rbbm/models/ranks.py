"""Linear dependence that holds within rounding, made to hold exactly.

Read as the rationals that they are, the floats of an outer product have full rank, and λ depends on
the rank. Each function here finds a dependence in the ``given`` floats, and imposes it on the
``current`` rationals, which earlier steps may have moved. A matrix that has it already is returned
as it is.

The numerical rank is the number of pivots of Gaussian elimination that exceed their own error. A
matrix is given that rank by its skeleton decomposition on those pivots.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, nmod_mat
from numpy.typing import NDArray

from rbbm.models.precision import Array, Rounded

Rationals = NDArray[Any]  # of fmpq

_PRIME = 2**61 - 1


class Factor(NamedTuple):
    """A matrix as it was given, and as it is now."""

    given: Rounded
    current: Rationals


class Pivots(NamedTuple):
    rows: list[int]
    columns: list[int]


def rationals(values: Array) -> Rationals:
    entries = [fmpq(*x.as_integer_ratio()) for x in values.ravel().tolist()]
    return np.array(entries, dtype=object).reshape(values.shape)


def without_noise(given: Rounded) -> Array:
    """The values, with 0 for each that is only noise, such as cos(π/2) in a rotation."""
    return np.where(np.abs(given.values) <= given.noise, 0.0, given.values)


def with_proportional_rows(given: Rounded, current: Rationals) -> Rationals:
    """Each row that is a multiple of a larger one within rounding becomes an exact multiple."""
    values, errors, noise = given.normalised()
    current = current.copy()
    sizes = np.abs(values).max(axis=1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    peaks = np.abs(values).argmax(axis=1)
    for position, row in enumerate(order):
        larger = order[:position]
        peak = peaks[larger]
        factors = (values[row, peak] / values[larger, peak])[:, None]

        # The factors 1 and −1 come first, since they make copies of a unit for any activation.
        gaps = np.abs(values[row] - np.sign(factors) * values[larger])
        is_copy = (gaps <= np.hypot(noise[row], noise[larger])).all(axis=1)
        if is_copy.any():
            k = is_copy.argmax()
            current[row] = int(np.sign(factors[k, 0])) * current[larger[k]]
            continue

        # The factor is read from one column, whose errors therefore reach all the others.
        variances = errors[row] ** 2 + (factors * errors[larger]) ** 2
        shapes = values[larger] / values[larger, peak][:, None]
        variances += shapes**2 * variances[np.arange(position), peak][:, None]
        gaps = np.abs(values[row] - factors * values[larger])
        is_multiple = (gaps <= np.sqrt(variances)).all(axis=1)
        if is_multiple.any():
            k = is_multiple.argmax()
            if divisor := current[larger[k], peak[k]]:
                current[row] = current[larger[k]] * (current[row, peak[k]] / divisor)
    return current


def with_numerical_rank(given: Rounded, current: Rationals) -> Rationals:
    """The matrix, with no more rank than its numerical rank.

    Exact dependences among its rows and among its columns, such as copies and zeros, still hold.
    """
    if _is_far_from_singular(given):
        return current
    pivots = _numerical_pivots([Factor(given, current)])
    if len(pivots.rows) == min(current.shape) or len(pivots.rows) >= _rank(current):
        return current
    return _skeleton(current, pivots)


def without_small_singular_values(
    given: Rounded, current: Rationals, tolerance: float
) -> Rationals:
    """The matrix, with no more rank than the given one has singular values above the tolerance."""
    rank = int(np.sum(np.linalg.svd(given.values, compute_uv=False) > tolerance))
    if rank >= _rank(current):
        return current
    rows, columns = _significant_pivots([given._replace(values=current.astype(np.float64))])
    return _skeleton(current, Pivots(rows[:rank], columns[:rank]))


def with_numerical_ranks_of_products(last: Factor, earlier: Sequence[Factor]) -> Rationals:
    """The last matrix W, moved so that no product W Q has more rank than its numerical rank.

    Q is ``earlier[0]``, or ``earlier[0] @ earlier[1]``, and so on. None of those is moved.
    """
    weights, dimension = last.current, last.current.shape[1]
    if _rank(weights) == dimension:
        return weights
    # The images of the Q are nested, and only a smaller image can give a new rank.
    products = []
    for length, inner in enumerate(accumulate((f.current for f in earlier), np.matmul), 1):
        if (rank := _rank(inner)) < dimension:
            products.append((earlier[:length], inner))
            dimension = rank
    # What W maps to 0 stays so, provided that the smallest image is treated first.
    for factors, inner in reversed(products):
        product = weights @ inner
        pivots = _numerical_pivots([Factor(last.given, weights), *factors])
        if len(pivots.rows) < _rank(product):
            residual = product - _skeleton(product, pivots)
            rows, columns = _numerical_pivots(factors)
            weights = weights.copy()
            weights[:, rows] -= residual[:, columns] @ _inverse(inner[np.ix_(rows, columns)])
    return weights


def _is_far_from_singular(matrix: Rounded) -> bool:
    """A quick test that spares most matrices the elimination. It rests on Weyl's inequality."""
    values, errors, _ = matrix.normalised()
    return bool(np.linalg.svd(values, compute_uv=False)[-1] > np.linalg.norm(errors))


def _rank(matrix: Rationals) -> int:
    """A full rank shows modulo a prime, which is far quicker."""
    whole = fmpq_mat(matrix.tolist()).numer_denom()[0]
    is_full = nmod_mat(whole, _PRIME).rank() == min(matrix.shape)
    return min(matrix.shape) if is_full else int(whole.rank())


def _inverse(matrix: Rationals) -> Rationals:
    entries = fmpq_mat(matrix.tolist()).inv().tolist() if matrix.size else []
    return np.array(entries, dtype=object).reshape(matrix.shape)


def _skeleton(matrix: Rationals, pivots: Pivots) -> Rationals:
    """A[:, J] A[I, J]⁻¹ A[I, :]. It has the rank |I|, and keeps the rows I and the columns J."""
    rows, columns = pivots
    if not rows:
        return rationals(np.zeros(matrix.shape))
    block = fmpq_mat(matrix[np.ix_(rows, columns)].tolist())
    coefficients = block.solve(fmpq_mat(matrix[rows].tolist()))
    return np.array((fmpq_mat(matrix[:, columns].tolist()) * coefficients).tolist(), dtype=object)


def _numerical_pivots(factors: Sequence[Factor]) -> Pivots:
    """Pivots of the current product, as many as the lesser of its numerical rank and the given's.

    A ``tolerance`` moves entries by more than their rounding, and that must not add to the rank.
    """
    given = [factor.given for factor in factors]
    current = [f.given._replace(values=f.current.astype(np.float64)) for f in factors]
    pivots = _significant_pivots(given)
    if all(np.array_equal(x.values, y.values) for x, y in zip(given, current, strict=True)):
        return pivots
    rank = len(pivots.rows)
    rows, columns = _significant_pivots(current)
    return Pivots(rows[:rank], columns[:rank])


def _significant_pivots(factors: Sequence[Rounded]) -> Pivots:
    """Gaussian elimination of the product with complete pivoting, until a pivot is only error."""
    factors = [factor.normalised() for factor in factors]
    if len(factors) == 1:
        remainder = factors[0].values
    else:
        # A product can be so ill-conditioned that float64 would lose a pivot that is no error.
        remainder = reduce(np.matmul, (rationals(factor.values) for factor in factors))
    product = remainder.astype(np.float64)
    scale = _equilibration(factors)
    rows: list[int] = []
    columns: list[int] = []
    while len(rows) < min(product.shape):
        sizes = np.abs(remainder.astype(np.float64)) / scale
        sizes[rows, :] = sizes[:, columns] = 0
        i, j = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
        if sizes[i, j] == 0:
            break
        # The pivot is left @ product @ right, and to first order these two vectors have no error.
        left, right = np.zeros(product.shape[0]), np.zeros(product.shape[1])
        left[i] = right[j] = 1
        block = product[np.ix_(rows, columns)]
        left[rows] = -np.linalg.lstsq(block.T, product[i, columns], rcond=0)[0]
        right[columns] = -np.linalg.lstsq(block, product[rows, j], rcond=0)[0]
        if abs(float(remainder[i, j])) <= _error_of(left, factors, right):
            break
        remainder = remainder - np.outer(remainder[:, j], remainder[i] / remainder[i, j])
        rows.append(i)
        columns.append(j)
    return Pivots(rows, columns)


def _error_of(left: Array, factors: Sequence[Rounded], right: Array) -> float:
    """The error of left @ product @ right, if the entries of the factors err independently."""
    rights = [right]
    for factor in reversed(factors[1:]):
        rights.append(factor.values @ rights[-1])
    variance = 0.0
    for factor, after in zip(factors, reversed(rights), strict=True):
        variance += float(left**2 @ factor.errors**2 @ after**2)
        left = left @ factor.values
    return float(np.sqrt(variance))


def _equilibration(factors: Sequence[Rounded]) -> Array:
    """A scale for each row times one for each column, in which the product's errors are alike."""
    product, errors = factors[0].values, factors[0].errors
    for factor in factors[1:]:
        errors = errors @ np.abs(factor.values) + np.abs(product) @ factor.errors
        product = product @ factor.values
    rows = errors.max(axis=1, keepdims=True)
    rows[rows == 0] = 1
    columns = (errors / rows).max(axis=0, keepdims=True)
    return np.asarray(np.maximum(rows * columns, np.finfo(np.float64).tiny))
