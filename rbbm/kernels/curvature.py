"""H from the sums of a pass, and Tr H⁻¹D for dense matrices."""

from contextlib import suppress

import numpy as np

from rbbm.kernels.checks import Array
from rbbm.kernels.passes import SecondOrder

# Rounding leaves about 1e-16 in each entry of H, on a scale where a lone cluster has curvature 1.
SINGULAR = 1e-13
# A component that no sample reaches has no mass, so this share of its weight is its unit.
LEAST_MASS = 1e-6


def singular() -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        "H is singular, so the NIC is not defined: the likelihood is flat in some direction, "
        "as it is at a transition or for a kernel that no sample reaches"
    )


def is_clearly_positive(H: Array) -> bool:
    """Whether every eigenvalue is above 1e-6. This test costs far less than finding them."""
    try:
        np.linalg.cholesky(H - 1e-6 * np.eye(len(H)))
    except np.linalg.LinAlgError:
        return False
    return True


def eigensystem(H: Array) -> tuple[Array, Array]:
    """The rising eigenvalues of H, and its eigenvectors. It raises if H is singular."""
    values, vectors = np.linalg.eigh(H)
    if np.abs(values).min() <= SINGULAR * max(1.0, np.abs(values).max()):
        raise singular()
    return values, vectors


def mass_units(sums: SecondOrder, weights: Array, width: int) -> Array:
    """Measure each component against its own mass, so that a light one does not look flat."""
    return np.repeat(np.sqrt(np.maximum(sums.moments[:, 0, 0], LEAST_MASS * weights)), width)


def curvature(sums: SecondOrder) -> Array:
    """H in the layout of ``sums.outer``, for relative changes of weight and steps of 2√β·w.

    In these coordinates the score is r (1, u), so D is ``sums.outer`` itself, and H adds the
    block ⟨r [[0, −uᵀ], [−u, I/2 − u uᵀ]]⟩ for each component.
    """
    k, size, _ = sums.moments.shape
    width = len(sums.outer) // k
    H, moments = sums.outer.copy(), sums.moments.copy()
    moments[:, 0, 0] = 0
    # Each einsum gives a view, first of H's diagonal blocks and then of their diagonals.
    blocks = np.einsum("iaib->iab", H.reshape(k, width, k, width))
    # The subtraction comes first, since for a lone cluster its terms cancel.
    blocks -= moments[:, -width:, -width:]
    np.einsum("iaa->ia", blocks)[:, 1 - size :] += sums.moments[:, :1, 0] / 2
    return H


def means_only(sums: SecondOrder) -> SecondOrder:
    """The same sums without the rows and columns of the weights."""
    k, size, _ = sums.moments.shape
    outer = sums.outer.reshape(k, size, k, size)[:, 1:, :, 1:]
    return sums._replace(outer=outer.reshape(k * (size - 1), -1))


def on_simplex(matrix: Array, weights: Array, pivot: int) -> Array:
    """``matrix`` for relative changes of the other weights, which weight ``pivot`` offsets."""
    width = len(matrix) // len(weights)
    ratios = weights / weights[pivot]
    matrix = matrix.copy()
    matrix[::width] -= np.outer(ratios, matrix[pivot * width])
    matrix[:, ::width] -= np.outer(matrix[:, pivot * width], ratios)
    others = np.delete(np.arange(len(matrix)), pivot * width)
    return matrix[np.ix_(others, others)]


def trace_ratio(sums: SecondOrder, weights: Array) -> tuple[float, bool]:
    """Tr H⁻¹D, and whether H is positive definite. Raises ``LinAlgError`` if it is singular."""
    k, size, _ = sums.moments.shape
    H, D = curvature(sums), sums.outer
    width = len(H) // k
    unit = mass_units(sums, weights, width)
    if width == size:
        pivot = int(weights.argmax())
        H, D = on_simplex(H, weights, pivot), on_simplex(D, weights, pivot)
        unit = np.delete(unit, pivot * width)
    return _solved_trace(H / unit / unit[:, None], D / unit / unit[:, None])


def trace_on_simplex(H: Array, D: Array, border: Array | None) -> tuple[float, bool]:
    """``trace_ratio`` for matrices in units of mass, over the steps δ with ``border``·δ = 0."""
    if border is not None:
        H, D = (on_simplex(matrix, border, int(border.argmax())) for matrix in (H, D))
    return _solved_trace(H, D) if len(H) else (0.0, True)


def _solved_trace(H: Array, D: Array) -> tuple[float, bool]:
    """Tr H⁻¹D, and whether H is positive definite."""
    if is_clearly_positive(H):  # This is the usual case, and costs a third of the other.
        with suppress(np.linalg.LinAlgError):
            return float(np.linalg.solve(H, D).trace()), True
    values, vectors = eigensystem(H)
    return float(((vectors * (D @ vectors)).sum(axis=0) / values).sum()), bool(values[0] > 0)
