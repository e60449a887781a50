"""Tr H⁻¹D for band matrices, by eliminating one run of components after another.

Runs are at least as long as the band, so each overlaps only its neighbours, and H is block
tridiagonal. The trace is the derivative of log det(H + tD) at t = 0, which is the sum of
Tr S⁻¹S′ over the Schur complements S. One sweep gives it, with a few blocks in memory at a time.
"""

from typing import NamedTuple

import numpy as np

from rbbm.kernels.checks import Array
from rbbm.kernels.curvature import (
    SINGULAR,
    curvature,
    eigensystem,
    is_clearly_positive,
    mass_units,
    singular,
)
from rbbm.kernels.passes import SecondOrder

# A run has about this many parameters at least, or Python's overhead would take most of the time.
_LEAST_RUN = 96


class _Complement(NamedTuple):
    """What the runs so far subtract from the next one's H, D, border a, and derivative of a."""

    H: Array | float = 0.0
    D: Array | float = 0.0
    a: Array | float = 0.0
    a_slope: Array | float = 0.0


def _rows_of(band: Array, start: int, stop: int, columns: int) -> Array:
    """Rows of the upper triangle as a dense matrix, with the columns from ``start`` on."""
    length, width = stop - start, band.shape[1]
    padded = np.zeros((length, max(columns, length + width) + 1))
    padded[:, :width] = band[start:stop]
    # Reading it back in rows that are one shorter shifts row i to the right by i places.
    return padded.ravel()[:-length].reshape(length, -1)[:, :columns]


def _inverse(S: Array) -> tuple[Array, int]:
    """The inverse of a symmetric matrix, and how many of its eigenvalues are negative."""
    if is_clearly_positive(S):
        return np.linalg.inv(S).astype(float, copy=False), 0
    values, vectors = eigensystem(S)
    return vectors / values @ vectors.T, int((values < 0).sum())


def banded_trace_ratio(sums: SecondOrder, weights: Array) -> tuple[float, bool]:
    """As ``trace_ratio``, for the sums of ``banded_second_order``.

    Weights are kept on the simplex, aᵀδ = 0, by a border of H with the vector a. That adds
    log aᵀH⁻¹a to the determinant, and one negative eigenvalue if all is well.
    """
    k, size, _ = sums.moments.shape
    side, width = len(sums.outer), len(sums.outer) // k
    unit, border = mass_units(sums, weights, width), np.zeros(side)
    has_weights = width == size
    if has_weights:
        border[::width] = weights / unit[::width]
    # A run is a whole number of components.
    run = max(max(sums.outer.shape[1], _LEAST_RUN) // width, 1) * width
    # The corner is aᵀH⁻¹a. Each "slope" is a derivative in t.
    trace = corner = corner_slope = 0.0
    taken, n_negative = _Complement(), 0
    for start in range(0, side, run):
        stop, end = min(start + run, side), min(start + 2 * run, side)
        rows = _rows_of(sums.outer, start, stop, end - start)
        own, scale = rows[:, : stop - start], unit[start:stop, None]

        # This run's Schur complement adds its term to the trace.
        D = own + np.triu(own, 1).T
        H = curvature(SecondOrder(0.0, sums.moments[start // width : stop // width], D))
        inverse, count = _inverse(H / scale / scale.T - taken.H)
        D = D / scale / scale.T - taken.D
        trace += float((inverse * D).sum())
        n_negative += count

        # Its part of the border adds to the corner.
        a, a_slope = border[start:stop] - taken.a, np.zeros(stop - start) - taken.a_slope
        y = inverse @ a
        y_slope = a_slope - D @ y
        corner += float(a @ y)
        corner_slope += float((a_slope + y_slope) @ y)

        # It is then eliminated from the next run. Off the diagonal blocks, H equals D.
        link = rows[:, stop - start :] / scale / unit[stop:end]
        gain = inverse @ link
        through = link.T @ gain
        taken = _Complement(
            H=through,
            D=2 * through - gain.T @ (D @ gain),
            a=link.T @ y,
            a_slope=link.T @ y + gain.T @ y_slope,
        )
    if not has_weights:
        return trace, n_negative == 0
    if abs(corner) <= SINGULAR:
        raise singular()
    return trace + corner_slope / corner, n_negative == int(corner < 0)
